"""Cut the text of dates into year, month, day and clock, as far as each shows them by itself."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from loan_analytics.core.values import TEXT

_MONTHS = pa.array(
    ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
)
_NAME = (
    r"(?P<name>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_YEAR = r"(?:(?P<year>\d{4})|(?P<short_year>\d\d))"
_RECENT = r"(?P<year>(?:19|20)\d\d)"
_MONTH = r"(?P<month>0[1-9]|1[0-2])"
_WEEKDAY = r"(?:[a-z]+,? )?"
# No text fits two of these.
_FORMS = [
    r"(?P<year>\d{4})[./-](?P<month>\d\d?)[./-](?P<day>\d\d?)",
    rf"(?P<first>\d\d?)[./-](?P<second>\d\d?)[./-]{_YEAR}",
    rf"{_WEEKDAY}{_DAY}[ /-]?{_NAME},?[ /-]?{_YEAR}",
    rf"{_WEEKDAY}{_NAME} {_DAY}(?:, ?|[ -]){_YEAR}",
    rf"{_NAME}[ /-]?{_YEAR}",
    rf"{_RECENT}[ /-]?{_NAME}",
    r"(?P<year>\d{4})(?:[/_-]|[ -]?m)(?P<month>\d\d?)",
    r"(?P<month>\d\d?)[/_-](?P<year>\d{4})",
    rf"{_RECENT}\.{_MONTH}",
    rf"{_MONTH}\.?{_RECENT}",
    rf"{_RECENT}[ -]?q(?P<quarter>[1-4])",
    rf"q(?P<quarter>[1-4])[ /-]?{_RECENT}",
    rf"{_RECENT}(?:(?P<month>\d\d)(?P<day>\d\d)?)?(?:\.0*)?",
    r"(?P<serial>[1-6]\d{4}(?:\.\d*)?)",  # Excel's days, for 1927 to 2091
]
CLOCK = r"(?:[ tT]+|:)\d{1,2}:\d\d.*$"
_TIME = (
    r"^.*?[ t:](?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<seconds>\d\d(?:\.\d+)?))? ?(?P<half>[ap]m)?"
    r" ?(?:z|[a-z]{3,4})?(?:[+-]\d\d(?::?\d\d)?)?$"
)
_EXCEL_EPOCH = np.datetime64("1899-12-30", "us")
_DAY_SECONDS = 86_400


class DateParts(NamedTuple):
    """An array for each part, with NaN where a text does not have it."""

    year: np.ndarray
    short_year: np.ndarray
    month: np.ndarray
    day: np.ndarray
    first: np.ndarray  # day and month, in either order
    second: np.ndarray
    serial: np.ndarray
    clock: np.ndarray  # seconds since midnight

    @classmethod
    def from_text(cls, text: pd.Series) -> "DateParts":
        whole = pa.array(text.astype(TEXT).fillna(""), pa.large_string())
        whole = whole.combine_chunks() if isinstance(whole, pa.ChunkedArray) else whole
        whole = pc.utf8_lower(pc.utf8_trim_whitespace(whole))
        days = pc.replace_substring_regex(whole, CLOCK, "")
        parts = {name: np.full(len(text), np.nan) for name in cls._fields}
        left = np.arange(len(text))
        for form in _FORMS:
            found = pc.extract_regex(days.take(left), f"^{form}$")
            fits = np.asarray(found.is_valid())
            found = found.filter(fits)
            for group in found.type:
                part, numbers = _part(group.name, found.field(group.name))
                parts[part][left[fits]] = numbers
            if not len(left := left[~fits]):
                break
        timed = np.asarray(pc.not_equal(whole, days))
        parts["clock"][~timed] = 0
        parts["clock"][timed] = _seconds(whole.filter(timed))
        return cls(**parts)

    @property
    def has_year(self) -> np.ndarray:
        return ~np.isnan(self.year) | ~np.isnan(self.short_year)

    @property
    def ambiguous(self) -> np.ndarray:
        return (np.maximum(self.first, self.second) <= 12) & (self.first != self.second)

    def dates(self, day_first: bool | None, last_year: int) -> np.ndarray:
        """NaT for what is no date, or has an order that neither it nor `day_first` shows."""
        leads = self.first > 12 if day_first is None else day_first
        year = np.fmax(self.year, last_year - (last_year - self.short_year) % 100)
        month = np.fmax(self.month, np.where(leads, self.second, self.first))
        day = np.fmax(self.day, np.where(leads, self.first, self.second))
        month, day = np.nan_to_num(month, nan=1), np.nan_to_num(day, nan=1)
        months = (np.nan_to_num(year - 1970) * 12 + month - 1).astype(int).astype("datetime64[M]")
        days = months.astype("datetime64[D]") + (day - 1).astype(int)
        real = (year > 0) & (month >= 1) & (month <= 12) & (days.astype(months.dtype) == months)
        if day_first is None:
            real &= ~self.ambiguous
        dates = np.where(real, days + _span(self.clock), np.datetime64("NaT", "us"))
        from_excel = _EXCEL_EPOCH + _span(np.round(self.serial * _DAY_SECONDS))
        return np.where(np.isnan(self.serial), dates, from_excel)


def _part(group: str, text: pa.Array) -> tuple[str, np.ndarray]:
    if group == "name":
        return "month", np.asarray(pc.index_in(pc.utf8_slice_codeunits(text, 0, 3), _MONTHS)) + 1
    return ("month", _numbers(text) * 3 - 2) if group == "quarter" else (group, _numbers(text))


def _numbers(text: pa.Array) -> np.ndarray:
    numbers = pc.if_else(pc.equal(text, ""), None, text).cast(pa.float64())
    return numbers.to_numpy(zero_copy_only=False)


def _seconds(text: pa.Array) -> np.ndarray:
    """The local clock: a time zone is ignored."""
    hours, minutes, seconds, half = pc.extract_regex(text, _TIME).flatten()
    hour, minute, second = _numbers(hours), _numbers(minutes), np.nan_to_num(_numbers(seconds))
    am, pm = (np.asarray(pc.equal(half, word).fill_null(False)) for word in ("am", "pm"))
    real = (hour < 24) & (minute < 60) & (second < 61)
    hour = np.where(am | pm, hour % 12 + 12 * pm, hour)
    return np.where(real, hour * 3600 + minute * 60 + second, np.nan)


def _span(seconds: np.ndarray) -> np.ndarray:
    return np.round(seconds * 1e6).astype("timedelta64[us]")
