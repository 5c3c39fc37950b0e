"""`Result`, which every job returns, and the files that it writes."""

import json
import math
import re
import shlex
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from loan_analytics.cluster.computing import concat_filled
from loan_analytics.core.errors import InputError, check_choice
from loan_analytics.core.notes import Note
from loan_analytics.core.output import whole_file, whole_folder, write_blocks
from loan_analytics.core.overwriting import CONFIG, REPORT, SUMMARY, PathLike, job_files, will_read
from loan_analytics.core.progress import step
from loan_analytics.core.urls import place
from loan_analytics.modelfile.archive import MODEL_FILE
from loan_analytics.modelfile.saving import save_model
from loan_analytics.report.chart import Chart, plot_named
from loan_analytics.report.page import Findings, Section, page_html, repeat_section

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

WORKBOOK = "tables.xlsx"


@dataclass(kw_only=True)
class Outputs:
    """What a job shows and writes, besides its summary, tables and models."""

    job: str  # a folder's record keeps this name, so it never changes
    title: str
    text: str
    charts: dict[str, Chart] = field(default_factory=dict)
    sections: Callable[[], list[Section]] = list  # of the report
    display: Callable[[], Section] | None = None  # for a notebook, in place of the text
    main_chart: str | None = None
    # Tables that may outgrow the client, by file name: each gives its blocks.
    frames: dict[str, Callable[[], Iterable[pd.DataFrame]]] = field(default_factory=dict)
    files: dict[str, Callable[[Path], Any]] = field(default_factory=dict)  # each writes itself
    command: list[str] | None = None  # the words that repeat the run, where it writes a config
    table_file: str = "tables/{}.csv"
    model_file: str = "models/{}.model"
    models_elsewhere: dict[str, PathLike] = field(default_factory=dict)  # outside the folder
    unsaved_models: list[str] = field(default_factory=list)


class Result:
    """What a job found. It displays in a notebook, and prints as the command's text.

    Attributes
    ----------
    summary : dict
        The main figures, as in summary.json.
    tables : dict
        From name to DataFrame, as in the folder `tables`.
    notes : list of str
        What the job has to say of its input, with the warnings first. Each note also has a
        `severity`, and a `code` that stays the same when its wording changes.
    models : dict
        From name to fitted model.

    Examples
    --------
    >>> from loan_analytics import make_loans, run_study
    >>> result = run_study(make_loans(1000), models="scorecard", features=["DAYS_BIRTH"])
    >>> result.summary["rows"], len(result.predictions) == result.summary["test_rows"]
    (1000, True)
    """

    def __init__(
        self,
        findings: Findings,
        summary: dict[str, Any],
        tables: dict[str, pd.DataFrame],
        models: dict[str, Any],
        outputs: Outputs,
    ) -> None:
        self._findings, self._outputs = findings, outputs
        self.notes: list[Note] = findings.notes.texts
        told = {
            "notes": list(map(str, self.notes)),
            "warnings": list(map(str, findings.notes.warnings)),
        }
        self.summary: dict[str, Any] = summary | told
        self.tables, self.models = tables, models

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """A study's test rows with their risks, or the labels that naive Bayes gives new texts."""
        return self.frame("predictions")

    def frame(self, name: str) -> pd.DataFrame:
        """Bring into memory one of the large tables that `save` writes block by block.

        Parameters
        ----------
        name : str
            The file's name without its ending, such as "labels" of a portfolio, or "loans" of a
            forecast. Those two jobs keep their rows on the cluster, which must still be open.

        Returns
        -------
        pandas.DataFrame
            All its rows.
        """
        frames = {Path(file).stem: blocks for file, blocks in self._outputs.frames.items()}
        check_choice("The frame's name", name, list(frames))
        return concat_filled(list(frames[name]())).reset_index(drop=True)

    def figures(self) -> dict[str, "Figure"]:
        """Draw all the report's charts, in the report's style.

        Returns
        -------
        dict
            From each chart's name to its Matplotlib figure.
        """
        return {name: chart.figure() for name, chart in self._outputs.charts.items()}

    def plot(self, name: str, *, ax: "Axes | None" = None) -> "Axes":
        """Draw one of the report's charts, in your own Matplotlib style.

        Parameters
        ----------
        name : str
            The chart, such as "roc" or "vintages". The error for a wrong name lists them all.
        ax : matplotlib.axes.Axes, optional
            Where to draw it. By default, in a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that it drew on.
        """
        return plot_named(self._outputs.charts, name, ax)

    def save(self, folder: PathLike, *, excel: bool = False) -> None:
        """Write the report, the summary, the tables, the models and any other results.

        Parameters
        ----------
        folder : str or path
            A local folder or an fsspec URL, such as s3://bucket/out. It is made if need be. The
            results of an earlier run are replaced once all the new ones are complete. Other files
            stay.
        excel : bool, default False
            Also write the tables as one workbook, tables.xlsx.

        Raises
        ------
        InputError
            If a result would replace an input, a file of yours or another kind of job's results.
        """
        outputs = self._outputs
        with step("Writing the results"), job_files(), ExitStack() as drafts:
            will_read(*self._findings.notes.files_read)
            models = {n: each for n, each in self.models.items() if n not in outputs.unsaved_models}
            for name, file in outputs.models_elsewhere.items():
                save_model(models.pop(name), drafts.enter_context(whole_file(file, MODEL_FILE)))
            draft = drafts.enter_context(whole_folder(folder, outputs.job))
            summary = json.dumps(self.summary, indent=2, allow_nan=False)
            (draft / SUMMARY).write_text(summary + "\n", encoding="utf-8")
            (draft / REPORT).write_text(self._page(folder, excel), encoding="utf-8")
            for name, table in self.tables.items():
                (path := draft / outputs.table_file.format(name)).parent.mkdir(exist_ok=True)
                write_blocks([table], path)
            for name, model in models.items():
                save_model(model, draft / outputs.model_file.format(name))
            for name, blocks in outputs.frames.items():
                write_blocks(blocks(), draft / name)
            for name, write in outputs.files.items():
                write(draft / name)
            if excel:
                write_workbook(self.tables, draft / WORKBOOK)

    def _page(self, folder: PathLike, excel: bool) -> str:
        outputs, command = self._outputs, None
        if outputs.command is not None:
            config = ["--config", str(place(folder) / CONFIG)] * (outputs.command != ["demo"])
            words = [*outputs.command, *config, "--out", str(place(folder)), *["--excel"] * excel]
            command = shlex.join(["loan-analytics", *words])
        sections = outputs.sections() or [self._as_text()]
        return page_html(outputs.title, [*sections, repeat_section(self._findings, command)])

    def _as_text(self) -> Section:
        return Section("text.html", {"text": self._outputs.text})

    def __repr__(self) -> str:
        return self._outputs.text

    def _repr_html_(self) -> str:
        outputs = self._outputs
        shown = {"answer": (outputs.display or self._as_text)(), "notes": self.notes}
        chart = outputs.charts.get(outputs.main_chart or "")
        return Section("notebook.html", shown | {"chart": chart}).html()


# Tables as an Excel workbook, in which text stays text.

_MOST_ROWS, _WIDEST = 2**20 - 1, 60
# What XML cannot hold, and what Excel would take for its own way to spell that.
_UNWRITABLE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


def check_workbooks() -> None:
    if find_spec("openpyxl") is None:
        raise InputError("`excel` needs an extra: pip install 'loan-analytics[excel]'.")


def write_workbook(tables: dict[str, pd.DataFrame], path: Path) -> None:
    """Write a sheet for each table."""
    check_workbooks()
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
        raise InputError(f"The table {long[0]!r} is too long for a sheet. Leave out `excel`.")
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
