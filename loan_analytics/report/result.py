"""The result of a job that writes a report."""

import json
import math
import re
from collections.abc import Collection
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

import pandas as pd

from loan_analytics.core.errors import InputError
from loan_analytics.core.notes import Notes
from loan_analytics.core.output import whole_folder, write_rows
from loan_analytics.core.overwriting import PathLike, check_folder, job_files, will_read
from loan_analytics.core.progress import step

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# What each job found, and the verdicts that follow from it.


@dataclass(frozen=True, kw_only=True, eq=False)
class Findings:
    """What every report tells of its run. Each job adds its own figures."""

    notes: Notes
    options: dict[str, Any]  # those that say anything
    origin: dict[str, Any]  # the files, and how they were read


# Tables as an Excel workbook, in which text stays text.

_MOST_ROWS, _WIDEST = 2**20 - 1, 60
# What XML cannot hold, and what Excel would take for its own way to spell that.
_UNWRITABLE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


def check_workbooks() -> None:
    if find_spec("openpyxl") is None:
        raise InputError("--excel needs an extra: pip install 'loan-analytics[excel]'.")


def write_workbook(tables: dict[str, pd.DataFrame], path: Path) -> None:
    """A sheet for each table."""
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.styles import Font
    from openpyxl.utils import get_column_letter

    def cell(value: Any, bold: bool = False) -> Any:
        if pd.isna(value):
            return None
        if not isinstance(value, str) and math.isfinite(value):
            return value
        text = WriteOnlyCell(sheet, _UNWRITABLE.sub(lambda c: f"_x{ord(c[0]):04X}_", str(value)))
        text.data_type, text.quotePrefix = "s", True  # no formula, even once it is edited
        if bold:
            text.font = Font(bold=True)
        return text

    if long := [name for name, table in tables.items() if len(table) > _MOST_ROWS]:
        raise InputError(f"The table {long[0]!r} is too long for a sheet. Leave out --excel.")
    book = Workbook(write_only=True)
    for name, table in tables.items():
        sheet = book.create_sheet(name)
        sheet.freeze_panes = "A2"
        for number, (title, column) in enumerate(table.items(), 1):
            texts = [title, *(value for value in column if isinstance(value, str))]
            width = min(_WIDEST, max(9, *map(len, texts)) + 2)
            sheet.column_dimensions[get_column_letter(number)].width = width
        sheet.append([cell(title, bold=True) for title in table.columns])
        for row in table.itertuples(index=False):
            sheet.append(list(map(cell, row)))
    book.save(path)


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
