"""A workbook's sheet as the CSV that Excel would save, but with every digit."""

import csv
import datetime
import io
import re
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import closing
from decimal import Decimal
from functools import lru_cache
from typing import IO, Any

from loan_analytics.core.errors import InputError, listing
from loan_analytics.reading.sources import Source

_LITERALS = re.compile(r'"[^"]*"|[\\_*].|\[[^]]*\]')
_NO_RESULT = re.compile(rb"(?:</(?:\w+:)?f>|<f [^>]*/>)\s*(?:</|<(?:\w+:)?v ?(?:/>|></))")


def xlsx_as_csv(source: Source, raw: IO[bytes], mark: str) -> Iterator[str]:
    openpyxl = source.library("openpyxl", "excel")
    try:
        options = {"read_only": True, "data_only": True, "keep_links": False}
        with closing(openpyxl.load_workbook(raw, **options)) as book:
            sheets = {sheet.title: sheet for sheet in book.worksheets}
            filled = [name for name in sheets if any(map(any, _xlsx_rows(sheets[name], mark)))]
            name = source.choose_member(filled, "sheet", "sheets")
            if name and (pending := _pending_results(raw)):
                with closing(openpyxl.load_workbook(raw, read_only=True)) as formulas:
                    _refuse_formulas(source, formulas[name], sheets[name], pending)
            return _as_csv(_xlsx_rows(sheets[name], mark) if name else [])
    except InputError:
        raise
    except (KeyError, ValueError, SyntaxError, TypeError, zipfile.BadZipFile) as error:
        raise _unreadable(source, error) from error


def xls_as_csv(source: Source, raw: IO[bytes], mark: str) -> Iterator[str]:
    xlrd = source.library("xlrd", "excel")
    try:
        book = xlrd.open_workbook(
            file_contents=raw.read(), formatting_info=True, logfile=io.StringIO()
        )
    except Exception as error:  # a damaged file ends in any kind of error
        raise _unreadable(source, error) from error
    patterns = [
        getattr(book.format_map.get(style.format_key), "format_str", "") for style in book.xf_list
    ]

    def spelt(cell: Any) -> str:
        value = cell.value
        if cell.ctype == xlrd.XL_CELL_DATE:
            value = xlrd.xldate_as_datetime(value, book.datemode)
            if re.match(r"(?i)\[[hms]+\]", patterns[cell.xf_index]):
                value = cell.value  # a duration, in days
            elif cell.value < 1:
                value = value.time()
        elif cell.ctype == xlrd.XL_CELL_ERROR:
            value = xlrd.error_text_from_code[value]
        elif cell.ctype == xlrd.XL_CELL_BOOLEAN:
            value = bool(value)
        return _spelt(value, patterns[cell.xf_index], mark)

    filled = [
        sheet.name for sheet in book.sheets() if any(c.value != "" for row in sheet for c in row)
    ]
    name = source.choose_member(filled, "sheet", "sheets")
    return _as_csv(list(map(spelt, row)) for row in (book.sheet_by_name(name) if name else []))


def _pending_results(raw: IO[bytes]) -> list[int | None]:
    """Give what stands for the results of formulas that no spreadsheet has worked out.

    This quick look spares most workbooks a second reading.
    """
    with zipfile.ZipFile(raw) as archive:
        parts = [archive.read(name) for name in archive.namelist() if name.endswith(".xml")]
    pending: list[int | None] = [None] if any(map(_NO_RESULT.search, parts)) else []
    if any(b'fullCalcOnLoad="1"' in part for part in parts):
        pending += [0] * any(b"</f><v>0</v>" in part for part in parts)
    return pending


def _refuse_formulas(source: Source, formulas: Any, results: Any, pending: list[Any]) -> None:
    formulas.reset_dimensions()
    titles: dict[int, Any] = {}
    cells: dict[int, str] = {}
    for written, shown in zip(formulas.rows, results.rows, strict=True):
        for place, (formula, result) in enumerate(zip(written, shown, strict=True)):
            is_text = result.data_type in ("s", "str")  # a result of "" is read as None too
            if formula.data_type == "f" and result.value in pending and not is_text:
                cells.setdefault(place, f"{titles.get(place, '')} at {formula.coordinate}")
            elif result.value is not None:
                titles.setdefault(place, result.value)
    if cells:
        raise InputError(
            f"{source.name} has formulas that were never worked out: {listing(cells.values())}. "
            "Open it in a spreadsheet, and save it.",
            "unworked-formulas",
        )


def _xlsx_rows(sheet: Any, mark: str) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # some programs write wrong ones
    for row in sheet.rows:
        yield ["" if c.value is None else _spelt(c.value, c.number_format, mark) for c in row]


def _spelt(value: Any, pattern: str | None, mark: str) -> str:
    if isinstance(value, datetime.timedelta):
        value = value / datetime.timedelta(days=1)
    if type(value) not in (int, float):
        return str(value)
    if _is_percent(pattern):
        percent = Decimal(f"{value:.15g}").scaleb(2)  # Excel keeps 15 digits
        return f"{percent:f}%".replace(".", mark)
    return str(int(value) if value % 1 == 0 else value).replace(".", mark)


@lru_cache(maxsize=256)
def _is_percent(pattern: str | None) -> bool:
    return "%" in _LITERALS.sub("", pattern or "")


def _as_csv(rows: Iterable[list[str]]) -> Iterator[str]:
    """Write CSV. Every line gets as many fields as the longest, so all are held until the end."""
    lines = []
    writer = csv.writer(_Echo())
    for cells in rows:
        while cells and not cells[-1]:
            cells.pop()
        lines.append((writer.writerow(cells).removesuffix("\r\n"), max(1, len(cells))))
    width = max((fields for _, fields in lines), default=0)
    return (line + "," * (width - fields) + "\n" for line, fields in lines)


class _Echo:
    def write(self, line: str) -> str:
        return line


def _unreadable(source: Source, error: Exception) -> InputError:
    return InputError(
        f"{source.name} is not a readable workbook ({error}). If it has a password, or is another "
        "format under this ending, open it in Excel and save it as xlsx or CSV."
    )
