"""What `run_study` returns."""

import os
import shlex
import shutil
import tempfile
import weakref
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd

from loan_analytics.core.output import PathLike, write_blocks
from loan_analytics.core.overwriting import CONFIG
from loan_analytics.modelfile.saving import save_model
from loan_analytics.models.fitted import Fitted
from loan_analytics.models.kinds import STUDIED
from loan_analytics.reading.options import ReadingOptions
from loan_analytics.reading.urls import DatabaseUrl
from loan_analytics.report.result import ReportResult
from loan_analytics.report.workbook import write_workbook
from loan_analytics.study.files import reading_of
from loan_analytics.study.findings import StudyFindings
from loan_analytics.study.holdout import Predictions
from loan_analytics.study.learnt_bins import with_rules
from loan_analytics.study.options import StudyOptions
from loan_analytics.study.stages import STAGE_FILES
from loan_analytics.study.text import study_text
from loan_analytics.study.writing import config_text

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
