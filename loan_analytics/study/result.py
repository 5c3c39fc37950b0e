"""What `run_study` returns."""

import hashlib
import os
import shlex
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from numbers import Integral, Real
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import tomlkit

from loan_analytics.binning.rules import read_rules
from loan_analytics.core.columns import as_list
from loan_analytics.core.errors import listing
from loan_analytics.core.options import Option
from loan_analytics.core.output import PathLike, write_blocks
from loan_analytics.core.overwriting import CONFIG
from loan_analytics.modelfile.saving import save_model
from loan_analytics.models.fitted import Fitted
from loan_analytics.models.kinds import STUDIED
from loan_analytics.reading.options import DatabaseUrl, ReadingOptions
from loan_analytics.report.result import ReportResult, write_workbook
from loan_analytics.split import draws, keys_of
from loan_analytics.study.answer import study_text
from loan_analytics.study.config import HISTORY, READING, RULES
from loan_analytics.study.findings import StudyFindings
from loan_analytics.study.inputs import reading_of
from loan_analytics.study.options import StudyOptions
from loan_analytics.study.sides import STAGE_FILES, Holdout, Predictions

# Remember which bins in a study's rules were learnt, and which rows they were kept from.
#
# The option `learnt_on` maps a digest of the test rows to digests of the bins that were learnt
# without them. Bins that the analyst has written or edited have no digest there.


def rows_digest(holdout: Holdout) -> str:
    """Of the test rows' ids and labels, in any order."""
    total = 0
    for block in holdout.outcomes:
        keys = 2 * keys_of(block.index.to_series()) + holdout.roles.labels(block).astype(np.uint64)
        total += int((draws(keys, 0) * 2**32).astype(np.int64).sum())
    return f"rows-{total % 2**32:08x}"


def warning(options: StudyOptions, test_rows: str, binned: list[str]) -> str | None:
    learnt = _learnt(options)
    if not (names := [name for name in binned if learnt.get(name, test_rows) != test_rows]):
        return None
    return (
        f"The bins of {listing(names)} in the rules were learnt on another split or other data, so "
        "they may have seen these test rows, which flatters the test AUC. Delete their edges and "
        "groups to have them learnt again."
    )


def without_learnt_bins(options: StudyOptions) -> StudyOptions:
    rules = dict(options.rules or {})
    for name in _learnt(options):
        rules[name] = rules[name] | {"edges": None, "groups": None}
    return replace(options, rules=rules)


def with_rules(options: StudyOptions, rules: dict[str, Any], test_rows: str) -> StudyOptions:
    """With these rules, whose new bins are recorded as learnt."""
    earlier, given = _learnt(options), _digests(options.rules)
    record: dict[str, list[str]] = {}
    for name, digest in _digests(rules).items():
        if name in earlier or name not in given:
            record.setdefault(earlier.get(name, test_rows), []).append(digest)
    learnt_on = {rows: " ".join(sorted(digests)) for rows, digests in sorted(record.items())}
    return replace(options, rules=rules, learnt_on=learnt_on)


def _learnt(options: StudyOptions) -> dict[str, str]:
    """From each column whose rule holds learnt bins, to the digest of the test rows then."""
    record = options.learnt_on or {}
    rows = {each: rows for rows, line in record.items() for each in str(line).split()}
    return {name: rows[each] for name, each in _digests(options.rules).items() if each in rows}


def _digests(rules: Any) -> dict[str, str]:
    return {
        name: hashlib.sha256(repr((name, rule.edges, rule.groups)).encode()).hexdigest()[:6]
        for name, rule in read_rules(rules).items()
        if rule.gives_bins
    }


# Write a study's file, laid out for a person to edit.

_WIDTH, _HELP_AT = 100, 36
_FIRST_GROUPS = ["columns", "split", "models", "cards", "decisions"]
_OPENING = """\
# A study of loan-analytics. Edit it, and run it again:
#
#     loan-analytics {command} FILE --config config.toml --out DIR
#
# To set an option that starts with #, remove the # and fill in its value. Each run writes this
# file anew in its DIR, so keep comments of your own in a copy."""
_ON_RULES = """\
# Rules: the bins of each column on the card. Change its edges or groups, or delete that line to
# have them learnt again. A group can hold "(blank)". A column can also have:
#
#     order = ["low", "high"]     its categories, of which only neighbours then merge
#     trend = "rising"            of risk as the number grows; or "falling", "peak", "valley"
#     max_bins = 4                limits on learnt bins, with min_share = 0.05, min_defaults = 20
#     blank = "worst"             what a blank earns: "own", "neutral" or "worst"
#     other = "worst"             the same, for a rare or unseen category
#     keep = true                 forces it onto the card
#     reason = "Debts are high"   the words for it among the reasons
#     reasons = {"(blank)" = "No debts are stated"}   the same, for its blank and special codes
#     ratio = ["a", "b"]          defines a new column; or difference, days, months
#
# Under [rules."*"], the limits, blank and other hold for all columns that do not say otherwise."""


def config_text(options: StudyOptions, reading: ReadingOptions, command: str = "run") -> str:
    parts = [_OPENING.format(command=command)]
    groups: dict[str, list[Option]] = {group: [] for group in _FIRST_GROUPS}
    for each in options.described():
        if each.name not in (RULES, HISTORY):  # which come last, as tables
            groups.setdefault(each.group or "other", []).append(each)
    parts += [
        _lines(f"# {name.title()}", own, vars(options)) for name, own in groups.items() if own
    ]
    # What reading leaves to its defaults stays open. Storage options hold secrets.
    own = [each for each in reading.described() if each.name != "storage_options"]
    given = {o.name: v for o in own if (v := getattr(reading, o.name)) != o.default}
    parts += [_lines(f"[{READING}]", own, given), *_tables(HISTORY, options.history)]
    parts += [_ON_RULES, *_tables(RULES, options.rules or {})]
    return "\n\n".join(parts) + "\n"


def _tables(title: str, tables: Mapping[str, Any]) -> Iterator[str]:
    for name, table in tables.items():
        lines = [_line(key, value) for key, value in table.items() if value is not None]
        yield "\n".join([f"[{title}.{tomlkit.key(name).as_string()}]", *lines])


def _lines(title: str, options: list[Option], values: dict[str, Any]) -> str:
    lines = [title]
    for each in options:
        value, stored = values.get(each.name), each.form.stored
        value = stored.none if value is None else value
        if as_list(value):
            line = _line(each.name, value)
        elif each.flag:
            placeholder = each.form.settings.get("metavar", each.name.upper())
            line = f"# {each.name} = {stored.sample.format(placeholder)}"
        else:
            continue
        help = each.help.replace("; repeatable", "")
        lines.append(f"{line:{_HELP_AT}}  # {help}" if "\n" not in line else line)
    return "\n".join(lines)


def _line(key: str, value: Any) -> str:
    item = _item(value)
    if isinstance(item, tomlkit.items.Array) and len(key + item.as_string()) > _WIDTH - 3:
        item.multiline(True)
    return f"{key} = {item.as_string()}"


def _item(value: Any) -> Any:
    if isinstance(value, Mapping):
        table = tomlkit.inline_table()
        table.update({str(key): _item(each) for key, each in value.items()})
        return table
    if isinstance(value, bool | np.bool_):
        return tomlkit.item(bool(value))
    if isinstance(value, Real):
        return tomlkit.item(int(value) if isinstance(value, Integral) else float(value))
    if isinstance(value, str) or not isinstance(value, Iterable):
        return tomlkit.item(str(value))
    array = tomlkit.array()
    array.extend(map(_item, value))
    return array


_CARDS = [name for name, kind in STUDIED.items() if "sql" in kind.exports]


@dataclass(frozen=True)
class Invocation:
    """How a study was started: what the command line adds to its options."""

    name: str = "run"
    files: list[str] | None = None  # as they were typed; None for a table from Python
    blocksize: Any = ReadingOptions.blocksize
    excel: bool = False

    def repeating(self, folder: PathLike, origin: dict[str, Any]) -> str:
        words = ["loan-analytics", self.name]
        if self.name == "run":
            typed = [str(DatabaseUrl.parse(each) or each) for each in self.files or []]
            words += typed or [file["name"] for file in origin.get("files", [])] or ["FILE"]
            words += ["--config", str(Path(folder, CONFIG))]
        return shlex.join([*words, "--out", os.fspath(folder), *["--excel"] * self.excel])


class Study(ReportResult[StudyFindings]):
    """The results of one run. It needs no cluster any more.

    Attributes
    ----------
    summary : dict
        The contents of summary.json.
    tables : dict
        From name to DataFrame, as in the folder `tables`.
    models : dict
        From name to fitted model.
    predictions : pandas.DataFrame
        Each test row's id, label and risks.
    """

    _TABLES: ClassVar = [
        *["comparison", "gains", "calibration", "cutoffs", "stability", "columns", "bins"],
        *["default_rates", "groups", "proxies", "grades", "swap_set", "coefficients", *_CARDS],
        *["histories", "migration"],
    ]
    _OTHER_FILES: ClassVar = [
        "predictions.parquet",
        "tables.xlsx",
        CONFIG,
        *(f"{name}.sql" for name in _CARDS),
        *(f"models/{name}.model" for name in STUDIED),
        *(f"stages/{name}" for name in STAGE_FILES),
    ]

    def __init__(
        self,
        findings: StudyFindings,
        predictions: Predictions,
        fitted: dict[str, Fitted],
        options: StudyOptions,
        stages: tempfile.TemporaryDirectory[str] | None,
        invocation: Invocation,
        test_rows: str,
    ) -> None:
        super().__init__(findings, _summary(findings), findings.tables)
        self._predictions, self._stages, self._invocation = predictions, stages, invocation
        if stages is not None:  # left to itself, it would go with a ResourceWarning
            weakref.finalize(self, stages.cleanup)
        card = fitted.get(findings.choice.card or "")
        self._options = with_rules(options, _learnt_rules(card, options.rules or {}), test_rows)
        self.models = {name: each.model for name, each in fitted.items()}

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """Each test row's id, label and risks. They come into memory only when first asked for."""
        return pd.concat(self._predictions.blocks(), ignore_index=True)

    def _charts(self) -> dict[str, Any]:
        from loan_analytics.study.charts import draw_all

        return draw_all(self._findings)

    def _page(self, folder: Path) -> str:
        from loan_analytics.study.report import report_html

        invocation = self._invocation
        command = invocation.repeating(folder, self._findings.origin)
        from_python = invocation.name == "run" and invocation.files is None
        return report_html(self._findings, command, from_python)

    def _write_other_files(self, draft: Path) -> None:
        reading = replace(reading_of(self._findings.origin), blocksize=self._invocation.blocksize)
        (draft / CONFIG).write_text(config_text(self._options, reading), encoding="utf-8")
        held = "predictions" in vars(self)  # and perhaps changed by the caller
        blocks = [self.predictions] if held else self._predictions.blocks()
        write_blocks(blocks, draft / "predictions.parquet")
        if self._invocation.excel:
            write_workbook(self.tables, draft / "tables.xlsx")
        for name, model in self.models.items():
            save_model(model, draft / "models" / f"{name}.model")
            if name in _CARDS:
                (draft / f"{name}.sql").write_text(model.to_sql() + "\n", encoding="utf-8")
        if self._stages is not None:
            shutil.copytree(self._stages.name, draft / "stages")
            (draft / "stages").chmod((draft / "tables").stat().st_mode)

    def __repr__(self) -> str:
        return study_text(self._findings)

    def _repr_html_(self) -> str:
        from loan_analytics.study.report import notebook_html

        return notebook_html(self._findings)


def _learnt_rules(model: Fitted | None, given: dict[str, Any]) -> dict[str, Any]:
    """The given rules, with the bins of the card's columns. The strongest come first."""
    if model is None or model.binning is None:
        return given
    # Bins in a rule vouch for a column, so one that did not pass by itself must get none.
    columns = [
        c
        for c in model.binning.columns
        if c.admitted and c.bins.name not in model.exclusion_reasons
    ]
    columns.sort(key=lambda column: -column.iv.sum())
    learnt = model.binning.as_rules(column.bins.name for column in columns)
    for name, rule in given.items():
        own = {key: value for key, value in rule.items() if value is not None}
        learnt[name] = own | learnt.get(name, {}) | own
    return learnt


def _summary(findings: StudyFindings) -> dict[str, Any]:
    results = findings.results
    models = {name: asdict(result.evaluation) for name, result in results.items()}
    for name, aucs in findings.folds.items():
        models[name] |= {"cv_auc": float(aucs.mean()), "cv_auc_sd": float(aucs.std())}
    summary = findings.census.fields() | {
        "train_rows": findings.train_rows,
        "test_rows": findings.test_rows,
        "models": models,
        "at_cutoff": {name: asdict(result.at_cutoff) for name, result in results.items()},
        "synthetic": "synthetic" in findings.origin,
        "notes": findings.notes.texts,
        "warnings": findings.notes.warnings,
        "recommended": findings.shown if findings.beats_chance else None,
        "train_auc": {name: result.train_auc for name, result in results.items()},
        "policy": {"model": findings.shown, "points": findings.points} | findings.result.effect,
        "benchmarks": {
            name: each.figures
            | {"rows": each.rows, "direction": each.direction}
            | each.difference.fields()
            for name, each in findings.benchmarks.items()
        },
    }
    return summary | {"against": findings.against.summary()} if findings.against else summary
