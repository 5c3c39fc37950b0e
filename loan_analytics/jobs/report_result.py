"""The result of a job that writes a report."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

import pandas as pd

from loan_analytics.findings import Findings
from loan_analytics.output import PathLike, whole_folder, write_rows
from loan_analytics.progress import step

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
        """
        owned = ["summary.json", "report.html", *self._OTHER_FILES]
        owned += [f"tables/{name}.csv" for name in self._TABLES]
        with step("Writing the results"), whole_folder(folder, owned) as draft:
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
