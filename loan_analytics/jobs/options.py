"""Options that several jobs share."""

import datetime
from argparse import ArgumentTypeError
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

from loan_analytics.binning.rules import read_rules
from loan_analytics.core.columns import (
    ID_COLUMN,
    NAME_TARGET,
    WEEKDAY_COLUMN,
    as_list,
    match_column,
)
from loan_analytics.core.errors import InputError, check_choice, check_whole, nearest
from loan_analytics.core.options import (
    NAMES,
    NUMBER,
    TABLE,
    VALUES,
    WORDS,
    Form,
    Options,
    column,
    option,
)
from loan_analytics.models.kinds import STUDIED
from loan_analytics.models.policy import Policy

_option = partial(option, group="columns")


@dataclass(frozen=True, kw_only=True)
class LabelOptions(Options):
    target: str = _option("TARGET", column(NAME_TARGET), "the column of the label")
    bad: Any = _option(None, VALUES, "a label that means default; repeatable")
    good: Any = _option(None, VALUES, "a label that means repaid; repeatable")


@dataclass(frozen=True, kw_only=True)
class CountOptions(LabelOptions):
    id: str | None = _option(
        None, column(), f"the column of loan or borrower ids (default: {ID_COLUMN}, if there)"
    )
    weekday: str | None = _option(
        None, column(), f"a column of weekdays or dates (default: {WEEKDAY_COLUMN})"
    )

    def located(self, columns: Sequence[Any]) -> Self:
        found = super().located(columns)
        usual: Any = {"id": ID_COLUMN, "weekday": WEEKDAY_COLUMN}
        usual = {key: getattr(found, key) or match_column(columns, n) for key, n in usual.items()}
        return replace(found, **usual)


# The sorts of option that only a study has. It imports nothing slow.

_ALL = "all"


def _model_names(label: str, names: Any) -> list[str]:
    for name in as_list(names):
        try:
            check_choice(f"Each of {label}", name, list(STUDIED))
        except InputError as error:
            raise InputError(f"{error}{nearest(name, STUDIED)}") from None
    return list(dict.fromkeys(as_list(names)))


def _typed_cap(typed: str) -> int | None:
    if typed != _ALL and not typed.isdecimal():
        raise ArgumentTypeError(f"{typed!r} is neither a number of rows nor {_ALL!r}")
    return None if typed == _ALL else int(typed)


def _cap(label: str, rows: Any) -> Any:
    if rows is None or rows == _ALL:
        return None
    check_whole(label, rows, 2)
    return rows


def _grades(label: str, given: Any) -> dict[str, float] | None:
    """A mapping, or as flags have them: A=0.1, with spaces or commas between."""
    if given is not None and not isinstance(given, Mapping):
        typed = [each for item in as_list(given) for each in str(item).split(",") if each]
        try:
            given = {name.strip(): float(risk) for name, risk in (t.split("=") for t in typed)}
        except ValueError:
            given = {}
        if len(given) != len(typed):
            raise InputError(
                f"{label} must name each grade once with its highest risk, as in A=0.1 B=0.3 C=1."
            )
    return Policy(grades=given).grades


def _rules(label: str, given: Any) -> Any:
    read_rules(given)
    return given


MODELS = Form(
    {"action": "append", "metavar": "NAME"},
    _model_names,
    stored=NAMES,
    type_name="str or list of str",
)
CAP = Form(
    {"type": _typed_cap, "metavar": "N"},
    _cap,
    stored=replace(NUMBER, types=(int, str), none=_ALL),
    type_name="int or None",
)
GRADES = Form(
    {"action": "extend", "nargs": "+", "metavar": "GRADE=RISK"},
    _grades,
    stored=replace(TABLE, sample="{{ A = 0.05, B = 0.15, C = 1 }}"),
    type_name="dict",
)
RULES = Form(clean=_rules, stored=TABLE, type_name="dict")
DIGESTS = Form(stored=TABLE, type_name="dict")
SAVED_MODEL = Form({"metavar": "MODEL"}, type_name="path or estimator")
TIME = Form(
    {"metavar": "DATE"},
    stored=replace(WORDS, types=(str, int, float, datetime.date, datetime.datetime)),
    type_name="str, date or number",
)
FILES = Form(
    {"metavar": "FILE"}, stored=replace(WORDS, types=(str, list)), type_name="path or DataFrame"
)
