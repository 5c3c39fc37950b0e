"""Describe what a release offers: its signatures, flags, defaults and results."""

import inspect
import json
from argparse import SUPPRESS

import pandas as pd
from helpers import ROOT

import loan_analytics as la
from loan_analytics.cli.flags import build_parser
from loan_analytics.core.options import Options


def signature(function):
    return [
        [each.name, each.kind.name, None if each.default is each.empty else repr(each.default)]
        for each in inspect.signature(function).parameters.values()
    ]


def signatures():
    found = {}
    for name in set(la.__all__) - {"InputError"}:
        public = getattr(la, name)
        found[name] = signature(public)
        for member, value in inspect.getmembers(public) if inspect.isclass(public) else []:
            ours = str(getattr(value, "__module__", "")).startswith("loan_analytics")
            if inspect.isfunction(value) and ours and not member.startswith("_"):
                found[f"{name}.{member}"] = signature(value)
    return found


def flags():
    """For each command and flag, how many values follow it."""
    commands = build_parser()._subparsers._group_actions[0].choices
    return {
        name: {
            flag: action.nargs
            for action in command._actions
            for flag in action.option_strings or [action.metavar]
        }
        for name, command in commands.items()
    }


def defaults():
    """For each command and flag, the value that holds when it is not typed."""
    found = {}
    for name, command in build_parser()._subparsers._group_actions[0].choices.items():
        module = vars(command.get_default("command")).values()
        classes = [each for each in module if inspect.isclass(each) and issubclass(each, Options)]
        described = {each.flag: each.default for cls in classes for each in cls.described()}
        found[name] = {
            flag: str(described[flag] if action.default is SUPPRESS else action.default)
            for action in command._actions
            for flag in action.option_strings[:1]
            if action.default is not SUPPRESS or flag in described
        }
    return found


def results(folder, cli):
    """What the result objects offer, and the files, keys and columns that each job writes."""
    loans = pd.read_csv(ROOT / "data" / "sample.csv")
    loans["day"] = pd.date_range("2020-01-01", "2020-12-31", len(loans)).normalize()
    study = la.run_study(
        loans,
        models="scorecard",
        gain=0.1,
        loss=0.6,
        amount="AMT_CREDIT",
        grades={"A": 0.05, "B": 1},
        protected="CODE_GENDER",
        benchmark="AMT_INCOME_TOTAL",
        rates_by="CNT_CHILDREN",
    )
    validation = la.validate(loans, model=study.models["scorecard"], by_time="day")
    study.save(folder / "run")
    validation.save(folder / "validate")
    tape = [
        "--id",
        "loan_id",
        "--month",
        "month",
        "--status",
        "status",
        "--bad-from",
        "3",
        "--closed",
        "C",
    ]
    assert cli("portfolio", ROOT / "data/tape.csv", *tape, "--out", folder / "portfolio")[0] == 0

    objects = {"run_study": study, "validate": validation}
    objects["evaluate"] = la.evaluate([0, 1], [0.2, 0.6])
    found = {name: [m for m in dir(each) if m[0] != "_"] for name, each in objects.items()}
    found |= {f"{name}.figures": list(objects[name].figures()) for name in list(objects)[:2]}
    for path in sorted(path for path in folder.rglob("*") if path.is_file()):
        found[path.relative_to(folder).as_posix()] = _contents(path)
    return found


def _contents(path):
    if path.suffix == ".json":
        return list(_keys(json.loads(path.read_text())))
    readers = {".csv": pd.read_csv, ".parquet": pd.read_parquet}
    return list(readers[path.suffix](path)) if path.suffix in readers else []


def _keys(mapping, prefix=""):
    for key, value in mapping.items():
        yield prefix + key
        if isinstance(value, dict):
            yield from _keys(value, f"{prefix}{key}.")
