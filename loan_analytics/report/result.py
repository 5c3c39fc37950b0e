"""The result of a job that writes a report."""

import json
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

import pandas as pd

from loan_analytics.core.output import whole_folder, write_rows
from loan_analytics.core.overwriting import PathLike, check_folder, job_files, will_read
from loan_analytics.core.progress import step
from loan_analytics.report.findings import Findings

if TYPE_CHECKING:
    from matplotlib.figure import Figure

F = TypeVar("F", bound=Findings)


class ReportResult(Generic[F]):
    """A subclass draws the charts and the page, and may write files of its own."""

    # All that such a result can have, so that saving removes those of an earlier one.
    _TABLES: ClassVar[list[str]]
    _OTHER_FILES: ClassVar[list[str]] = []

    def __init__(
        self, findings: F, summary: dict[str, Any], tables: dict[str, pd.DataFrame]
    ) -> None:
        self._findings, self.summary, self.tables = findings, summary, tables

    def figures(self) -> dict[str, "Figure"]:
        """Draw the report's charts.

        Returns
        -------
        dict
            From each chart's name to its Matplotlib figure.
        """
        return dict(self._charts())

    def save(self, folder: PathLike) -> None:
        """Write the report, the summary, the tables and any other results.

        Parameters
        ----------
        folder : str or path
            It is made if need be. The results of an earlier run are replaced once all the new ones
            are complete. Other files stay.

        Raises
        ------
        InputError
            If a result would replace an input, a file of yours or another kind of job's results.
        """
        job, owned = _job_and_files(type(self))
        with step("Writing the results"), job_files(), whole_folder(folder, job, owned) as draft:
            will_read(*self._findings.notes.files_read)
            summary = json.dumps(self.summary, indent=2, allow_nan=False)
            (draft / "summary.json").write_text(summary + "\n", encoding="utf-8")
            (draft / "report.html").write_text(self._page(Path(folder)), encoding="utf-8")
            (draft / "tables").mkdir()
            for name, table in self.tables.items():
                write_rows(table, draft / "tables" / f"{name}.csv", ",")
            self._write_other_files(draft)

    def _charts(self) -> dict[str, Any]:
        raise NotImplementedError

    def _page(self, folder: Path) -> str:
        raise NotImplementedError

    def _write_other_files(self, draft: Path) -> None:
        pass


def check_results_folder(
    folder: PathLike, result: type[ReportResult[Any]], without: Collection[str] = ()
) -> None:
    """Refuse before the work what `save` would refuse after it. `without` will not be written."""
    job, owned = _job_and_files(result)
    check_folder(folder, job, [name for name in owned if name not in without])


def _job_and_files(result: type[ReportResult[Any]]) -> tuple[str, list[str]]:
    """Folders record the job's name, so a class that is renamed must keep its old one here."""
    tables = [f"tables/{name}.csv" for name in result._TABLES]
    return result.__name__.lower(), ["summary.json", "report.html", *result._OTHER_FILES, *tables]
