"""A tape's months as small numbers, counted from the earliest, and back."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.core.dates import (
    PERIODS,
    DateClues,
    DateStyle,
    lacks_day,
    month_numbers,
    parse_dates,
    period_label,
    to_dates,
)
from loan_analytics.core.errors import InputError
from loan_analytics.core.values import TEXT, key_of

MOST_MONTHS = 2400
MONTH_BITS = MOST_MONTHS.bit_length()
_COUNT = re.compile(r"-?\d{1,5}")
_MONTH_AND_YEAR = r"(0?[1-9]|1[0-2])(19|20)\d\d"
_SHORTEST_MONTH = 28  # days


@dataclass(frozen=True)
class Calendar:
    dated: bool  # or else the tape counts its months in whole numbers
    origin: int  # what the tape calls month 0
    first: int  # the months of the tape's first and last rows
    last: int
    notes: tuple[str, ...]
    has_days: bool  # whether the rows' months are whole dates, unlike 202403, 2024-03 or counts
    day_first: bool | None  # of those dates, if they are written like 08/01/2007

    def name(self, month: int) -> str:
        number = self.origin + int(month)
        return period_label(number, "month") if self.dated else str(number)

    def values(self, months: np.ndarray) -> np.ndarray:
        """First days of months, or the tape's own numbers."""
        numbers = months.astype(np.int64) + self.origin
        if not self.dated:
            return numbers
        return (numbers - 1970 * 12).astype("datetime64[M]").astype("datetime64[us]")

    def cohorts(self, months: np.ndarray, period: str) -> np.ndarray:
        """Labels such as 2015Q1 or, for whole numbers, the period's first month."""
        numbers = months.astype(np.int64) + self.origin
        if not self.dated:
            return numbers - numbers % PERIODS[period]
        distinct, positions = np.unique(numbers, return_inverse=True)
        return np.array([period_label(each, period) for each in distinct], object)[positions]


def read_months(
    columns: dict[str, Any], spellings: Mapping[str, Iterable[str]]
) -> tuple[Calendar, dict[str, dict[str, int]]]:
    """The calendar, and the month of each spelling in the roles `month` and `start`."""
    texts: dict[str, pd.Series] = {
        role: pd.Series(sorted(spellings[role]), dtype=TEXT, name=columns[role])
        for role in ("month", "start")
        if role in columns
    }
    padded = {role: _with_leading_zeros(text) for role, text in texts.items()}
    dated = not _counts_months(padded["month"])
    styles: list[DateStyle] = []
    numbers = {}
    for role, text in padded.items():
        if dated:
            styles.append(_style(text, styles[0].day_first if styles else None))
            numbers[role] = month_numbers(to_dates(text, styles[-1])).astype(np.int64)
        else:
            numbers[role] = _whole_numbers(text, columns["month"])
    values = [
        (int(number), spelling, str(columns[role]))
        for role in texts
        for number, spelling in zip(numbers[role], texts[role], strict=True)
    ]
    origin, earliest, earliest_column = min(values)
    end, latest, latest_column = max(values)
    if end - origin > MOST_MONTHS:
        raise InputError(
            f"The tape runs from {earliest!r} in {earliest_column!r} to {latest!r} in "
            f"{latest_column!r}, which is more than {MOST_MONTHS:,} months. Correct the one that "
            "is wrong. Months are dates, YYYYMM, or whole numbers of months."
        )
    months = {
        role: dict(zip(texts[role], (numbers[role] - origin).tolist(), strict=True))
        for role in texts
    }
    first, last = min(months["month"].values()), max(months["month"].values())
    notes = tuple(style.note for style in styles if style.note)
    has_days = dated and not lacks_day(padded["month"]).all()
    day_first = styles[0].day_first if dated else None
    return Calendar(dated, origin, first, last, notes, has_days, day_first), months


def _with_leading_zeros(text: pd.Series) -> pd.Series:
    """As numbers, months such as 082009 lose theirs. A spreadsheet's dates start alike."""
    are_months = text.str.fullmatch(_MONTH_AND_YEAR).all() and text.str[:-4].nunique() > 1
    return text.str.zfill(6) if are_months else text


def _counts_months(text: pd.Series) -> bool:
    """Numbers of five digits that all lie a month's days apart are a spreadsheet's dates."""
    keys = [key_of(each) for each in text]
    if not all(map(_COUNT.fullmatch, keys)) or text.str.fullmatch(r"0[1-9](19|20)\d\d").all():
        return False
    numbers = np.unique(np.array(keys, np.int64))
    return len(numbers) < 2 or numbers[0] < 10_000 or np.diff(numbers).min() < _SHORTEST_MONTH


def _whole_numbers(text: pd.Series, month: Any) -> np.ndarray:
    keys = [key_of(each) for each in text]
    for spelling, key in zip(text, keys, strict=True):
        if not _COUNT.fullmatch(key):
            raise InputError(
                f"{month!r} holds whole numbers of months, but {text.name!r} has "
                f"{spelling[:80]!r}. Write both as dates, or both as numbers of months."
            )
    return np.array(keys, np.int64)


def _style(text: pd.Series, day_first: bool | None) -> DateStyle:
    """A tape settles 08/01/2007 where others cannot: its day is the part that never changes."""
    clues = DateClues.from_column(text)
    readings = {order: parse_dates(text, order) for order in (True, False)}
    if all(dates.notna().all() for dates in readings.values()):
        fitting = [order for order, dates in readings.items() if dates.dt.day.nunique() == 1]
        chosen = fitting[0] if day_first is None and len(fitting) == 1 else day_first
        if chosen is not None:
            proof = {"day first" if chosen else "month first": "the tape"}
            clues = replace(clues, examples=clues.examples | proof)
    return clues.style(text.name)
