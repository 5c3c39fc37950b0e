"""The weekday of a name or a date."""

from collections.abc import Hashable

import pandas as pd

from loan_analytics.errors import InputError
from loan_analytics.reading.dates import is_day_first, lacks_day, parse_dates, without_clock
from loan_analytics.values.categories import TEXT

WEEKDAYS = ["MONDAY", "TUESDAY", "WEDNESDAY", "THURSDAY", "FRIDAY", "SATURDAY", "SUNDAY"]
_BY_PREFIX = {day[:n]: day for day in WEEKDAYS for n in range(2, len(day) + 1)} | {
    "WEDS": "WEDNESDAY"
}


def as_days(spellings: pd.Index) -> pd.Index:
    """Drop the time of day, which would make every row a key of its own."""
    return pd.Index(without_clock(pd.Series(spellings)))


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
