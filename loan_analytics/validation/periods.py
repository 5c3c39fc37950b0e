"""Put loans into periods in one pass, though only the whole column shows how dates are written.

A block files each loan under a stand-in: a date of the same period, which leaves open just what
the block cannot know. There are at most 144 of them to a year, however many dates there are.
"""

import re
from collections.abc import Hashable, Iterable

import numpy as np
import pandas as pd

from loan_analytics.core.columns import BLANK
from loan_analytics.core.date_parts import DateParts
from loan_analytics.core.dates import (
    PERIODS,
    DateClues,
    DateStyle,
    month_numbers,
    period_labels,
    to_dates,
    without_clock,
)
from loan_analytics.core.notes import remark
from loan_analytics.core.values import TEXT, factorize, to_text

_MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"]
_COUNT = r"-\d{1,5}|\d{1,3}|1[0-7]\d\d"  # of months, as on a tape: unlike a year or a date
_LEAP_CENTURY = 2099  # in which 29-Feb-00 is a date


def stand_ins(column: pd.Series, period: str) -> tuple[np.ndarray, list[str], DateClues]:
    """Each row's place in a list of stand-ins, where "" is that of a blank."""
    if isinstance(column.array, pd.arrays.DatetimeArray):
        clues, rows = DateClues.from_column(column), np.arange(len(column))
        months = month_numbers(to_dates(column, DateStyle()))
        short = first = np.zeros(len(column))
    else:
        rows, text = _days(column)
        if (text.str.fullmatch(_COUNT) | (text == "")).all():
            firsts = [each and str(int(each) - int(each) % PERIODS[period]) for each in text]
            codes, keys = pd.factorize(np.array(firsts, object))
            return codes[rows], list(keys), DateClues.from_column(text[:0])
        clues, parts = DateClues.from_column(text), DateParts.from_text(text)
        orders = [kind == "day first" for kind in clues.examples if kind.endswith(" first")]
        dates = parts.dates(orders[0] if orders else True, _LEAP_CENTURY)
        months, short = month_numbers(pd.Series(dates)), ~np.isnan(parts.short_year)
        first = np.where(parts.ambiguous & (not orders), parts.first, 0)
    starts = np.where(first, months, months - months % PERIODS[period])
    codes, keys = pd.factorize(np.nan_to_num((starts * 13 + first) * 2 + short, nan=-1))
    return codes[rows], [_written(int(key)) for key in keys], clues


def periods_of(written: list[str], style: DateStyle, period: str, column: Hashable) -> list[str]:
    """The label of each stand-in's period. Whole numbers of months go by the period's first."""
    if all(re.fullmatch(r"-?\d*", each) for each in written):
        if any(written):
            remark(f"The numbers in {column!r} are read as counts of months.")
        return [each or BLANK for each in written]
    dates = to_dates(pd.Series(written, dtype=TEXT, name=column), style)
    return period_labels(dates, period).fillna(BLANK).tolist()


def in_time_order(labels: Iterable[str]) -> list[str]:
    """Blanks come last."""
    return sorted(
        labels,
        key=lambda each: (each == BLANK, int(each) if re.fullmatch(r"-?\d+", each) else 0, each),
    )


def _days(column: pd.Series) -> tuple[np.ndarray, pd.Series]:
    """Each row's place among the distinct days, as text. A blank is one of them."""
    rows, distinct = factorize(column)
    text = pd.Series(distinct) if distinct.dtype == TEXT else to_text(pd.Series(distinct))
    places, days = pd.factorize(without_clock(text))
    return np.append(places, -1)[rows], pd.Series([*days, ""], dtype=TEXT)


def _written(key: int) -> str:
    if key < 0:
        return ""
    (months, first), short = divmod(key // 2, 13), key % 2
    year, month = divmod(months, 12)
    digits = f"{year % 100:02}" if short else f"{year:04}"
    return f"{first}/{month + 1}/{digits}" if first else f"{_MONTHS[month]}-{digits}"
