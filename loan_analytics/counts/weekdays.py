"""The weekday of a name or a date."""

from collections.abc import Hashable

import pandas as pd

from loan_analytics.core.dates import DateClues, DateStyle, lacks_day, to_dates, without_clock
from loan_analytics.core.errors import InputError
from loan_analytics.core.values import TEXT, key_of

WEEKDAYS = ["MONDAY", "TUESDAY", "WEDNESDAY", "THURSDAY", "FRIDAY", "SATURDAY", "SUNDAY"]
_BY_PREFIX = {day[:n]: day for day in WEEKDAYS for n in range(2, len(day) + 1)} | {
    "WEDS": "WEDNESDAY"
}


def as_days(spellings: pd.Index) -> pd.Index:
    """Drop the time of day, which would make every row a key of its own."""
    return pd.Index(without_clock(pd.Series(spellings)))


def weekdays_of(days: pd.Index, column: Hashable) -> pd.Index:
    """The weekday of each of a column's distinct values."""
    weekdays, dates = _names_and_dates(days, column)
    if len(dates):
        weekdays[dates.index] = to_dates(dates, _style(dates)).dt.day_name().str.upper()
    return pd.Index(weekdays)


def note_on_dates(days: pd.Index, column: Hashable) -> str:
    """Any choice that `weekdays_of` had to make."""
    dates = _names_and_dates(days, column)[1]
    return _style(dates).note if len(dates) else ""


def _names_and_dates(days: pd.Index, column: Hashable) -> tuple[pd.Series, pd.Series]:
    text = pd.Series(as_days(days), name=column)
    keys = pd.Series([key_of(day).upper().rstrip(".") for day in text], dtype=TEXT)
    weekdays = keys.map(_BY_PREFIX).astype(TEXT)
    return weekdays, text[weekdays.isna() & (keys != "")]


def _style(dates: pd.Series) -> DateStyle:
    if (no_day := lacks_day(dates)).any():
        raise InputError(
            f"{dates[no_day].iloc[0]!r} in {dates.name!r} has no day, so it gives no weekday. "
            "Choose another column."
        )
    clues = DateClues.from_column(dates)
    if clues.misfit:
        raise InputError(
            f"{clues.misfit!r} in {dates.name!r} is neither a weekday's English name nor a date. "
            "Correct it, or choose another column (--weekday)."
        )
    return clues.style(dates.name)
