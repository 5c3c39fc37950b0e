"""Read dates as people write them, without guessing between day and month."""

from collections.abc import Hashable

import pandas as pd

from loan_analytics.errors import InputError
from loan_analytics.values.categories import TEXT

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_EITHER_ORDER = r"^(\d{1,2})[./-](\d{1,2})[./-](\d{4}|\d\d)((?:[ T].*)?)$"
_NO_DAY = rf"{_MONTH}[ /-]?(?:\d{{4}}|\d\d)|\d{{4}}[/-]\d{{1,2}}|\d{{1,2}}/\d{{4}}|(?:19|20)\d\d"
_DAY = r"\d{1,2}(?:st|nd|rd|th|\.)?"
_WITH_DAY = (
    r"\d{4}[./-]\d{1,2}[./-]\d{1,2}|(?:19|20)\d{6}|\d{1,2}[./-]\d{1,2}[./-](?:\d{4}|\d\d)"
    rf"|(?:[a-z]+,? )?(?:{_DAY}[ -]?{_MONTH}|{_MONTH} {_DAY}),?[ -]?(?:\d{{4}}|\d\d)"
)
_CLOCK = r"[ tT]\d{1,2}:\d\d.*$"
_ZONE = r"(:\d\d(?:\.\d+)?) ?(?:Z|UTC|[+-]\d\d:?\d\d)$"


def looks_like_date(text: pd.Series) -> pd.Series:
    return _days(text).str.fullmatch(f"(?:{_WITH_DAY}|{_NO_DAY})")


def lacks_day(text: pd.Series) -> pd.Series:
    return _days(text).str.fullmatch(f"(?:{_NO_DAY})")


def without_clock(text: pd.Series) -> pd.Series:
    return text.astype(TEXT).str.strip().str.replace(_CLOCK, "", regex=True)


def is_day_first(text: pd.Series, column: Hashable) -> bool:
    """Tell 25/03/2015 from 03/25/2015 by all of a column's distinct values."""
    parts = text.astype(TEXT).str.strip().str.extract(_EITHER_ORDER).dropna()
    first, second = parts[0].astype(int), parts[1].astype(int)
    day_first, month_first = first > 12, second > 12
    if day_first.any() and month_first.any():
        one, other = text[day_first.idxmax()], text[month_first.idxmax()]
        raise InputError(
            f"Column {column!r} has the day first in {one!r} and the month first in {other!r}. "
            "Write all its dates one way."
        )
    if not day_first.any() and not month_first.any() and (first != second).any():
        raise InputError(
            f"Column {column!r} is ambiguous: in {text[(first != second).idxmax()]!r} the day or "
            f"the month could come first. Say which with the dtypes option (--type {column}="
            "date-dmy or date-mdy)."
        )
    return bool(day_first.any())


def parse_dates(text: pd.Series, day_first: bool) -> pd.Series:
    """Local clock times; the first of the month where there is no day; NaT for anything else."""
    text = text.astype(TEXT).str.strip().where(looks_like_date(text))
    text = text.str.replace(_ZONE, r"\1", regex=True)
    text = text.str.replace(r"^([A-Za-z]+)[ /-]?(\d\d|\d{4})$", r"1 \1 \2", regex=True)
    parts = text.str.extract(_EITHER_ORDER)
    day, month = (parts[0], parts[1]) if day_first else (parts[1], parts[0])
    century = (parts[2] < "69").map({True: "20", False: "19"}).astype(TEXT)
    year = parts[2].where(parts[2].str.len() == 4, century + parts[2])
    text = (year + "-" + month + "-" + day + parts[3]).fillna(text)
    dates = pd.to_datetime(text, format="mixed", errors="coerce", utc=True)
    return dates.dt.tz_localize(None).astype("datetime64[us]")


def _days(text: pd.Series) -> pd.Series:
    return without_clock(text).str.lower()
