"""Tables as an Excel workbook, in which text stays text."""

import math
import re
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pandas as pd

from loan_analytics.core.errors import InputError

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
