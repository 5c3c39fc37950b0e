"""What `run_study` returns."""

import json
import shutil
import tempfile
from dataclasses import asdict
from typing import Any

import pandas as pd

from loan_analytics.jobs.study.stages import STAGE_FILES
from loan_analytics.modelfile.saving import save_model
from loan_analytics.models.kinds import STUDIED
from loan_analytics.output import PathLike, whole_folder, write_rows
from loan_analytics.progress import step
from loan_analytics.report.study.charts import draw_all
from loan_analytics.report.study.findings import Findings
from loan_analytics.report.study.sections import notebook_html, report_html
from loan_analytics.report.study.text import study_text

_TABLES = ["comparison", "gains", "calibration", "cutoffs", "stability", "columns", "bins"]
_TABLES += ["default_rates", "groups", "scorecard"]
_OWNED = [
    "summary.json",
    "predictions.parquet",
    "report.html",
    *(f"{name}.sql" for name, kind in STUDIED.items() if "sql" in kind.exports),
    *(f"models/{name}.model" for name in STUDIED),
    *(f"tables/{name}.csv" for name in _TABLES),
    *(f"stages/{name}" for name in STAGE_FILES),
]


class Study:
    """The results of one run. It needs no cluster any more.

    Attributes
    ----------
    summary : the contents of summary.json.
    tables : name to DataFrame, as in the folder `tables`.
    predictions : each test row's id, label and risks.
    models : name to fitted model.
    """

    def __init__(
        self,
        findings: Findings,
        predictions: pd.DataFrame,
        models: dict[str, Any],
        stages: tempfile.TemporaryDirectory[str] | None,
    ) -> None:
        self._findings, self._stages = findings, stages
        self.predictions, self.models, self.tables = predictions, models, findings.tables
        self.summary: dict[str, Any] = findings.census.fields() | {
            "train_rows": findings.train_rows,
            "test_rows": findings.test_rows,
            "models": {name: asdict(result) for name, result in findings.results.items()},
            "at_cutoff": {name: asdict(result) for name, result in findings.at_cutoff.items()},
            "synthetic": "synthetic" in findings.origin,
            "notes": findings.notes,
        }

    def figures(self) -> dict[str, Any]:
        """Name to Matplotlib figure, for each chart of the report."""
        return draw_all(self._findings)

    def save(self, folder: PathLike) -> None:
        """Write the results, replacing those of an earlier run only once all are complete."""
        with step("Writing the results"), whole_folder(folder, _OWNED) as draft:
            summary = json.dumps(self.summary, indent=2, allow_nan=False)
            (draft / "summary.json").write_text(summary + "\n", encoding="utf-8")
            self.predictions.to_parquet(draft / "predictions.parquet", index=False)
            (draft / "tables").mkdir()
            for name, table in self.tables.items():
                write_rows(table, draft / "tables" / f"{name}.csv", ",")
            for name, model in self.models.items():
                save_model(model, draft / "models" / f"{name}.model")
                if "sql" in STUDIED[name].exports:
                    (draft / f"{name}.sql").write_text(model.to_sql() + "\n", encoding="utf-8")
            if self._stages is not None:
                shutil.copytree(self._stages.name, draft / "stages")
                (draft / "stages").chmod((draft / "tables").stat().st_mode)
            (draft / "report.html").write_text(report_html(self._findings), encoding="utf-8")

    def __repr__(self) -> str:
        return study_text(self._findings)

    def _repr_html_(self) -> str:
        return notebook_html(self._findings)
