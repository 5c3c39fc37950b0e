"""Work out how a text file lays out its table: separator, titles, header and totals."""

import math
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from typing import Any, NamedTuple

from loan_analytics.core.errors import InputError, listing
from loan_analytics.core.notes import remark
from loan_analytics.core.values import read_number
from loan_analytics.reading.cells import looks_like_number
from loan_analytics.reading.delimited.records import Records, split_cells, split_rows
from loan_analytics.reading.plain_text import Text
from loan_analytics.reading.sources import MAX_COLUMNS

# Tell the total lines below a table from last rows that merely start with a word like "Total".

Cells = list[str]

_SUMMARY = r"(grand |sub-?)?totals?|sum(me|ma)?|gesamt(summe)?|合计|总计|average|mean|count"
_LABEL = re.compile(rf"(?i)({_SUMMARY}):?|.*:")
_LIKE_A_NAME = re.compile(rf"(?i)({_SUMMARY}) [^\d:]+")
_REMARK = re.compile(
    rf"(?i)({_SUMMARY}|rows|records|end of|generated|exported|printed|source:|page \d)"
    r"(\W|$)|#\s|\(?\d+ (rows?|records?|loans?)\b"
)
_PROSE = re.compile(r"[^\W\d]\W* \S")
_CODE = re.compile(r"\S*\d\S*( \S*\d\S*)*")  # an id or a date


def find_totals(rows: list[Cells], width: int, whole: bool) -> tuple[int, str | None]:
    """Find where the totals start among these last rows, which may be the `whole` table.

    Also the label of a row that stays although it could be one.
    """
    start = len(rows)
    while start and width > 1 and is_suspect(rows[start - 1]):
        start -= 1
    doubt = None
    for position, row in enumerate(rows[start:], start):
        if not any(row):
            continue
        above = [other for other in rows[:position] if len(other) == width or not any(other)]
        body = [other for other in above if any(other)]
        after_gap = bool(above) and not any(above[-1])
        if len(row) != width:
            verdict: bool | None = _is_short_total(row, body, after_gap)
        else:  # gaps between all rows set none apart
            verdict = _is_full_total(row, body, after_gap and len(above) < 2 * len(body), whole)
        if verdict:
            return position, doubt
        doubt = next(filter(None, row)) if verdict is None else doubt
    return len(rows), doubt


def is_suspect(row: Cells) -> bool:
    filled = list(filter(None, row))
    if not filled or any("\n" in cell or "\r" in cell for cell in filled):
        return not filled
    return bool(_REMARK.match(filled[0]) or (len(filled) == 1 and _PROSE.search(filled[0])))


def _is_short_total(row: Cells, body: list[Cells], after_gap: bool) -> bool:
    """Tell a short total from a loan that is cut off, which is an error."""
    opening, *others = filter(None, row)
    if after_gap or not _REMARK.match(opening):
        return after_gap
    named = _LIKE_A_NAME.fullmatch(opening) and not all(_CODE.fullmatch(r[0]) for r in body)
    return not named or not others


def _is_full_total(row: Cells, body: list[Cells], after_gap: bool, whole: bool) -> bool | None:
    """Tell a full row of totals from a loan, by a sign that it is none. Doubt gives None."""
    opening, *others = filter(None, row)
    columns = list(zip(*body, strict=True)) or [()] * len(row)
    own = [cell for cell in columns[row.index(opening)] if cell]
    if not _REMARK.match(opening):
        return after_gap and len(row) > 2
    if opening in own or _CODE.fullmatch(opening):
        return False
    among_codes = all(map(_CODE.fullmatch, own))
    if not others:
        return len(row) > 2 and (after_gap or among_codes or not _LIKE_A_NAME.fullmatch(opening))
    has_words = not all(map(looks_like_number, others))
    if has_words and 2 * (1 + len(others)) >= len(row):
        return False
    if body and all(map(looks_like_number, own)):
        return True

    numbers = [
        (number, [n for n in map(_number, column) if not math.isnan(n)])
        for number, column in zip(map(_number, row), columns, strict=True)
        if not math.isnan(number)
    ]
    flags = [number for number, column in numbers if column and {0, 1}.issuperset(column)]
    if _adds_up(numbers, whole):
        return True
    if any(flag in (0, 1) for flag in flags):  # as a loan's outcome would be
        return False
    if after_gap or _LIKE_A_NAME.fullmatch(opening):
        return after_gap
    gaps = [column for cell, column in zip(row, columns, strict=True) if not cell and all(column)]
    lacks_words = any(column and not looks_like_number(column[0]) for column in gaps)
    if lacks_words or (gaps and among_codes) or any(0 < flag < 1 for flag in flags):
        return True
    return None if gaps or (_LABEL.fullmatch(opening) and not whole) else False


def _adds_up(numbers: list[tuple[float, list[float]]], whole: bool) -> bool:
    """Tell whether these are their columns' sums, as far as the rows in view can show."""
    telling = [(total, column) for total, column in numbers if sum(map(bool, column)) > 1]
    if whole:
        sums = [math.isclose(t, sum(column), abs_tol=0.01) for t, column in telling or numbers]
        by_chance = all(total in (0, 1) and column for total, column in numbers)
        return any(sums) if telling else all(sums) and not by_chance
    large = [abs(total) >= sum(map(abs, column)) for total, column in telling]
    return any(large) and 2 * sum(large) >= len(large)


def _number(cell: str) -> float:
    with suppress(ValueError):
        return read_number(cell)
    return math.nan


_SEPARATORS = ",;\t|"
_EDGE_BYTES = 2**16
_HEAD_ROWS = 100
_TAIL_ROWS = 20
_LINE = re.compile(r"[^\r\n]+")
_UNNAMED = re.compile(r"|Unnamed: 0(\.\d+)?")


class _Row(NamedTuple):
    start: int
    end: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return list(filter(None, self.cells))


@dataclass(frozen=True)
class FileLayout:
    records: Records  # the data rows alone
    sep: str
    names: tuple[str | None, ...]  # None for a column that we skip
    first_header_cell: str | None

    @property
    def style(self) -> tuple[Any, ...]:
        """Files of one style can be parsed as one text."""
        return self.sep, self.names, self.first_header_cell


def find_layout(
    text: Text, sep: str | None, header: Any, separators: dict[str, str]
) -> FileLayout | None:
    """Find a file's layout, unless it is empty. `separators` remembers those found, by line."""
    name = text.source.name
    lines = Records(text, None, text.first_byte, text.size)
    sep = sep or _find_separator(lines, separators)
    whole = replace(lines, sep=sep)
    rows = _head(whole, sep)
    if not rows:
        return None

    widths = Counter(len(row.cells) for row in rows)
    width = max(widths, key=lambda count: (count > 1 and widths[count] > 1, widths[count], count))
    has_header = header is True or header == "infer"
    first = next((i for i in range(len(rows)) if not _is_title(rows[i:], width, has_header)), 0)
    titles, rows = rows[:first], rows[first:]
    if titles:
        skipped = listing(" ".join(row.filled) for row in titles)
        remark(f"{name}: skipped {len(titles)} title line(s) above the table: {skipped}.")

    if has_header:
        whole.check_quotes(rows[0].start, text.read(rows[0].start, rows[0].end))
        if header == "infer" and _looks_like_data(rows):
            raise text.fault(
                rows[0].start,
                "this looks like data, not column names. If the file has no header, turn "
                "`header` off; if this is it, turn `header` on.",
            )
        names, start, first_cell = _names(rows, name), rows[0].end, rows[0].cells[0]
    else:
        given = list(header or [f"column_{i + 1}" for i in range(len(rows[0].cells))])
        names, start, first_cell = [*map(str, given)], rows[0].start, None
    repeated = [column for column, times in Counter(names).items() if column and times > 1]
    if repeated:
        raise InputError(f"{name} has several columns named {listing(repeated)}. Rename them.")
    records = _without_totals(replace(whole, start=start), sep, len(names))
    records = replace(records, text=text.without_head())
    return FileLayout(records, sep, tuple(names), first_cell or None)


def _find_separator(lines: Records, known: dict[str, str]) -> str:
    offset, data = lines.block(lines.start, min(lines.end, lines.start + _EDGE_BYTES))
    sample = [line[0] for line in islice(_LINE.finditer(lines.text.decode(data, offset)), 40)]
    if sample and sample[0] in known:
        return known[sample[0]]
    candidates = [sep for sep in _SEPARATORS if any(sep in line for line in sample)]
    # Spaces fill any text, so they count only where nothing else separates most lines.
    if 2 * sum(any(sep in line for sep in candidates) for line in sample) < len(sample):
        candidates += [" "] * all(" " in line.strip() for line in sample[:2])
    if len(candidates) < 2:
        return candidates[0] if candidates else ","
    from clevercsv import Detector  # slow to import, and seldom needed

    text = "\n".join(line[:2000] for line in sample)
    dialect = Detector().detect(text, delimiters=candidates, method="consistency")
    if dialect is None or not dialect.delimiter:
        raise InputError(
            f"Cannot tell what separates the columns of {lines.text.source.name}. "
            "Name it with `sep`."
        )
    if dialect.delimiter in sample[0]:
        known[sample[0]] = dialect.delimiter
    return str(dialect.delimiter)


def _rows(records: Records, sep: str, start: int, end: int, keep: slice) -> list[_Row]:
    offset, data = records.block(start, end)
    rows = []
    for first, last in list(pairwise(split_rows(data, sep).tolist()))[keep]:
        cells = split_cells(records.text.decode(data[first:last], offset + first), sep)
        if len(cells) > MAX_COLUMNS:
            raise records.text.fault(
                offset + first, f"{len(cells):,} columns are above the limit of {MAX_COLUMNS:,}."
            )
        rows.append(_Row(offset + first, offset + last, cells))
    return rows


def _head(records: Records, sep: str) -> list[_Row]:
    """Give the first rows that hold anything."""
    rows: list[_Row] = []
    start = records.start
    for _ in range(20):
        more = _rows(records, sep, start, min(records.end, start + _EDGE_BYTES), slice(_HEAD_ROWS))
        rows += [row for row in more if any(row.cells)]
        if not more or len(rows) >= 10:
            break
        start = more[-1].end
    return rows


def _is_title(rest: list[_Row], width: int, has_header: bool) -> bool:
    """Tell whether the first row is a title, and not a header that lacks a name or two."""
    row = rest[0]
    if len(row.filled) == 1 and len(row.cells) != width:
        return True
    if not has_header or len(row.filled) == len(row.cells) == width:
        return False
    if len(row.filled) == 1:
        return width > 2 or bool(row.cells[0])  # ",x" is an index column and one name
    # Several cells are a title only if what follows is surely the header: full, and above numbers.
    below = next((other for other in rest[1:] if len(other.filled) > len(row.filled)), None)
    if len(row.cells) > width:
        below = next((other for other in rest if len(other.cells) == width), None)
    return (
        below is not None
        and len(below.filled) >= width - 1
        and not any(map(looks_like_number, below.cells))
        and (2 * len(row.filled) <= width or any(map(looks_like_number, rest[-1].cells)))
    )


def _looks_like_data(rows: list[_Row]) -> bool:
    """Tell whether the first row has a number wherever the next ones do."""
    first = rows[0].cells
    body = [row.cells for row in rows[1:10] if len(row.cells) == len(first)]
    above_numbers = (
        looks_like_number(cell)
        for position, cell in enumerate(first)
        if cell and body and all(looks_like_number(cells[position]) for cells in body)
    )
    return next(above_numbers, False) and all(above_numbers)


def _names(rows: list[_Row], file: str) -> list[str | None]:
    cells, body = rows[0].cells, [row.cells for row in rows[1:]]
    longer = [row for row in body if len(row) == len(cells) + 1 and not row[-1]]
    if longer and not any(len(row) == len(cells) for row in body):
        cells = [*cells, ""]  # a separator ends each row but the header
    names: list[str | None] = []
    for position, cell in enumerate(cells):
        below = (row[position] for row in body if len(row) > position)
        if _UNNAMED.fullmatch(cell) and not (any(below) and any(names)):
            remark(f"{file}: skipped column {position + 1}, which has no name.")
            names.append(None)
        else:
            names.append(cell or f"column_{position + 1}")
    return names


def _without_totals(records: Records, sep: str, width: int) -> Records:
    start = max(records.start, records.end - _EDGE_BYTES)
    last = _rows(records, sep, start, records.end, slice(-1, None))
    if last and not is_suspect(last[0].cells):
        return records
    rows = _rows(records, sep, start, records.end, slice(-_TAIL_ROWS, None))
    name, whole = records.text.source.name, not rows or rows[0].start == records.start
    first, doubt = find_totals([row.cells for row in rows], width, whole)
    if doubt:
        remark(
            f"{name}: the row near its end that starts with {doubt[:80]!r} is read as a loan. "
            "If it is a total line, remove it."
        )
    totals = [row for row in rows[first:] if row.filled]
    if not totals:
        return records
    skipped = listing(" ".join(row.filled) for row in totals)
    remark(f"{name}: skipped {len(totals)} total line(s) below the table: {skipped}.")
    return replace(records, end=totals[0].start)
