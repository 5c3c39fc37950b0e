"""Tell the total lines below a table from last rows that merely start with a word like "Total"."""

import math
import re
from contextlib import suppress

from loan_analytics.core.numerals import read_number
from loan_analytics.reading.cells import looks_like_number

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
    """Where the totals start among these last rows, which may be the `whole` table.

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
    """A short row may be a loan that is cut off, which is an error."""
    opening, *others = filter(None, row)
    if after_gap or not _REMARK.match(opening):
        return after_gap
    named = _LIKE_A_NAME.fullmatch(opening) and not all(_CODE.fullmatch(r[0]) for r in body)
    return not named or not others


def _is_full_total(row: Cells, body: list[Cells], after_gap: bool, whole: bool) -> bool | None:
    """It could be a loan, so it needs a sign that it is none. None if that is in doubt."""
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
    """Whether these are their columns' sums, as far as the rows in view can show."""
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
