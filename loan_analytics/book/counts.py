"""Defaults and applications per weekday."""

from collections.abc import Hashable
from functools import partial

import numpy as np
import pandas as pd

from loan_analytics.book.labels import NAME_TARGET, Outcomes, spells_binary
from loan_analytics.cluster.partitions import Rows, as_lazy, lazy_tally
from loan_analytics.columns import TEXT, find_column, to_categories
from loan_analytics.errors import InputError
from loan_analytics.reading.dates import is_day_first, lacks_day, parse_dates, without_clock

_FEW_KEYS = 100
WEEKDAY_COLUMN = "WEEKDAY_APPR_PROCESS_START"
WEEKDAYS = ["MONDAY", "TUESDAY", "WEDNESDAY", "THURSDAY", "FRIDAY", "SATURDAY", "SUNDAY"]
_BY_PREFIX = {day[:n]: day for day in WEEKDAYS for n in range(2, len(day) + 1)} | {
    "WEDS": "WEDNESDAY"
}


def default_counts(loans: Rows, *, target: str = "TARGET") -> Rows:
    """A lazy Series of the rows with each label: 0 (repaid), 1 (default), and blank if any are.

    A column with no 0 or 1 in any spelling, such as a loan status, is counted as it is written.
    """
    loans = as_lazy(loans)
    target = find_column(loans.columns, target, NAME_TARGET)
    meta = _named(pd.Series([], index=pd.Index([], dtype=object)), target)
    return lazy_tally(count_values, loans[target], partial(_by_label, target), meta)


def weekday_counts(loans: Rows, *, column: str = WEEKDAY_COLUMN) -> Rows:
    """A lazy Series of the rows on each weekday, largest first, from weekday names or dates."""
    loans = as_lazy(loans)
    column = find_column(loans.columns, column, "Name it with column= (--weekday).")
    meta = _named(pd.Series([], index=pd.Index([], dtype=TEXT)), column)
    return lazy_tally(count_days, loans[column], partial(by_weekday, column), meta)


def count_values(column: pd.Series) -> pd.Series:
    """The rows with each spelling, under "" for blanks."""
    codes, spellings = to_categories(column)
    counts = np.bincount(codes + 1, minlength=len(spellings) + 1)
    return pd.Series(counts, index=pd.Index(["", *spellings], dtype=TEXT))[counts > 0]


def count_days(column: pd.Series) -> pd.Series:
    counts = count_values(column)
    return counts.groupby(as_days(counts.index)).sum() if len(counts) > _FEW_KEYS else counts


def as_days(spellings: pd.Index) -> pd.Index:
    """Drop the time of day, which would make every row a key of its own."""
    return pd.Index(without_clock(pd.Series(spellings)))


def by_weekday(column: Hashable, days: pd.Series) -> pd.Series:
    counts = days.groupby(weekdays_of(days.index, column), dropna=False).sum()
    counts = counts.iloc[np.argsort(pd.Index(WEEKDAYS).get_indexer(counts.index) % 8)]
    return _named(counts.sort_values(ascending=False, kind="stable"), column)


def weekdays_of(days: pd.Index, column: Hashable) -> pd.Index:
    """The weekday of each of a column's distinct values."""
    text = pd.Series(as_days(days))
    weekdays = text.str.upper().str.rstrip(".").map(_BY_PREFIX).astype(TEXT)
    dates = text[weekdays.isna() & (text != "")]
    if len(dates):
        if (no_day := lacks_day(dates)).any():
            raise InputError(
                f"{dates[no_day].iloc[0]!r} in {column!r} has no day, so it gives no weekday. "
                "Choose another column."
            )
        parsed = parse_dates(dates, is_day_first(dates, column))
        if parsed.isna().any():
            raise InputError(
                f"{dates[parsed.isna()].iloc[0]!r} in {column!r} is neither a weekday's English "
                "name nor a date. Correct it, or choose another column (--weekday)."
            )
        weekdays[dates.index] = parsed.dt.day_name().str.upper()
    return pd.Index(weekdays)


def _by_label(column: Hashable, counts: pd.Series) -> pd.Series:
    written = counts.drop("", errors="ignore")
    if any(map(spells_binary, written.index)):
        written = written.groupby(Outcomes().read(list(written.index), column).astype(int)).sum()
    keys, totals = written.index.tolist(), written.tolist()
    if "" in counts:
        keys, totals = [*keys, np.nan], [*totals, counts[""]]
    return _named(pd.Series(totals, index=pd.Index(keys, dtype=object)), column)


def _named(counts: pd.Series, column: Hashable) -> pd.Series:
    return counts.astype("int64").rename("count").rename_axis(index=column)
