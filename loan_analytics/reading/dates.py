"""Read dates as people write them. A whole column decides what one value leaves open."""

import datetime
import re
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from loan_analytics.cluster.partitions import Rows, tally
from loan_analytics.core.errors import InputError, check_choice
from loan_analytics.core.values import BLANK_NUMBERS, TEXT, factorize, matches

# Cut the text of dates into year, month, day and clock, as far as each shows them by itself.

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
    r" ?(?P<zone>z|[a-z]{3,4})?(?:(?P<sign>[+-])(?P<ahead>\d\d)(?::?(?P<and>\d\d))?)?$"
)
_EXCEL_EPOCH = np.datetime64("1899-12-30", "us")
_DAY_SECONDS = 86_400
_NO_DATE = np.datetime64("NaT", "us")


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
    quarter: np.ndarray
    offset: np.ndarray  # seconds ahead of UTC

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
        parts["clock"][timed], parts["offset"][timed] = _clock_and_offset(whole.filter(timed))
        return cls(**parts)

    @property
    def has_year(self) -> np.ndarray:
        return ~np.isnan(self.year) | ~np.isnan(self.short_year)

    @property
    def ambiguous(self) -> np.ndarray:
        return (np.maximum(self.first, self.second) <= 12) & (self.first != self.second)

    def dates(self, day_first: bool | None, last_year: int) -> np.ndarray:
        """Give the dates, with NaT for what is none, or has an order that nothing shows."""
        leads = self.first > 12 if day_first is None else day_first
        year = np.fmax(self.year, last_year - (last_year - self.short_year) % 100)
        month = np.fmax(self.month, np.where(leads, self.second, self.first))
        day = np.fmax(self.day, np.where(leads, self.first, self.second))
        month = np.fmax(month, 3 * self.quarter - 2)
        month, day = np.nan_to_num(month, nan=1), np.nan_to_num(day, nan=1)
        months = (np.nan_to_num(year - 1970) * 12 + month - 1).astype(int).astype("datetime64[M]")
        days = months.astype("datetime64[D]") + (day - 1).astype(int)
        real = (year > 0) & (month >= 1) & (month <= 12) & (days.astype(months.dtype) == months)
        if day_first is None:
            real &= ~self.ambiguous
        dates = np.where(real, days + _span(self.clock), _NO_DATE)
        from_excel = _EXCEL_EPOCH + _span(np.round(self.serial * _DAY_SECONDS))
        return np.where(np.isnan(self.serial), dates, from_excel)


def _part(group: str, text: pa.Array) -> tuple[str, np.ndarray]:
    if group == "name":
        return "month", np.asarray(pc.index_in(pc.utf8_slice_codeunits(text, 0, 3), _MONTHS)) + 1
    return group, _numbers(text)


def _numbers(text: pa.Array) -> np.ndarray:
    numbers = pc.if_else(pc.equal(text, ""), None, text).cast(pa.float64())
    return numbers.to_numpy(zero_copy_only=False)


def _clock_and_offset(text: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    hours, minutes, seconds, half, zone, sign, ahead, and_minutes = pc.extract_regex(
        text, _TIME
    ).flatten()
    hour, minute, second = _numbers(hours), _numbers(minutes), np.nan_to_num(_numbers(seconds))
    am, pm = (np.asarray(pc.equal(half, word).fill_null(False)) for word in ("am", "pm"))
    real = (hour < 24) & (minute < 60) & (second < 61)
    hour = np.where(am | pm, hour % 12 + 12 * pm, hour)
    offset = 3600 * _numbers(ahead) + 60 * np.nan_to_num(_numbers(and_minutes))
    offset[matches(sign, "-")] *= -1
    offset[matches(zone, "^(z|utc|gmt)$") & np.isnan(offset)] = 0
    return np.where(real, hour * 3600 + minute * 60 + second, np.nan), offset


def _span(seconds: np.ndarray) -> np.ndarray:
    return np.round(seconds * 1e6).astype("timedelta64[us]")


PERIODS = {"month": 1, "quarter": 3, "year": 12}  # their lengths in months
_LONGEST_TERM = 40  # years: no loan matures later than this from now
_USUAL_LAST_YEAR = 2068
EPOCHS = ["1970-01-01", "1900-01-01", "1899-12-30", "0001-01-01"]  # which systems write for no date


@dataclass(frozen=True)
class DateStyle:
    """How a column's dates are written. `DateStyle(**asdict(style))` takes it through JSON."""

    day_first: bool | None = None  # None if no value is written like 25/03/2015
    last_year: int = _USUAL_LAST_YEAR  # two-digit years fall in the hundred years up to this one
    note: str = ""  # what to tell the user about a choice that could be wrong
    # What they mean. A date is an instant by the local clock, and a period its first day, unless:
    utc: bool = False  # a time that states its zone is that instant in UTC
    whole_days: bool = False  # the clock is dropped
    quarter_end: bool = False  # a quarter is its last month, since only then is it known
    no_epochs: bool = False  # each of `EPOCHS` is a blank

    @classmethod
    def infer(cls, column: Rows) -> "DateStyle":
        """Infer the style of a named Series. A lazy one takes one pass."""
        return tally(DateClues.from_column, column).style(column.name)

    @classmethod
    def of_periods(cls, column: pd.Series, day_first: bool | None = None) -> "DateStyle":
        """Infer the style of months or quarters. In 08/01/2007, their day is what never changes."""
        clues = DateClues.from_column(column)
        readings = {order: parse_dates(column, order) for order in (True, False)}
        if all(dates.notna().all() for dates in readings.values()):
            fitting = [order for order, dates in readings.items() if dates.dt.day.nunique() == 1]
            chosen = fitting[0] if day_first is None and len(fitting) == 1 else day_first
            if chosen is not None:
                proof = {"day first" if chosen else "month first": "the periods"}
                clues = replace(clues, examples=clues.examples | proof)
        return clues.style(column.name)


@dataclass(frozen=True)
class DateClues:
    """What some of a column's values show of its style. `tally` can add them up."""

    years: frozenset[int]
    short_years: frozenset[int]
    examples: dict[str, str]  # the least value of each telling kind

    @classmethod
    def from_column(cls, column: pd.Series) -> "DateClues":
        if _holds_datetimes(column):
            times = column.dt.tz_localize(None).to_numpy()
            times = times[~np.isnat(times)] if column.hasnans else times
            clock = any((part != part.astype("datetime64[D]")).any() for part in (times[:9], times))
            shown = {"zone": column.dt.tz is not None, "clock": clock}
            examples = {kind: "" for kind, is_shown in shown.items() if is_shown}
            years = np.array([column.min().year, column.max().year], float)
            return cls(_whole(years), frozenset(), examples)
        text = _distinct(column)[1]
        parts = DateParts.from_text(text)
        # 2000 was a leap year, so 29-Feb-00 passes.
        real = ~np.isnat(parts.dates(True, 2099)) | ~np.isnat(parts.dates(False, 2099))
        kinds = {
            "no date": ~real & (text != "").to_numpy(),
            "day first": parts.first > 12,
            "month first": parts.second > 12,
            "ambiguous": parts.ambiguous,
            "zone": ~np.isnan(parts.offset),
            "clock": parts.clock > 0,
            "serial": ~np.isnan(parts.serial),
            "month and year": text.str.fullmatch(r"1[0-2](19|20)\d\d").to_numpy(bool),
        }
        examples = {kind: text[which].min() for kind, which in kinds.items() if which.any()}
        return cls(_whole(parts.year), _whole(parts.short_year), examples)

    @classmethod
    def merged(cls, parts: list["DateClues"]) -> "DateClues":
        examples = sorted((pair for part in parts for pair in part.examples.items()), reverse=True)
        return cls(
            frozenset().union(*(part.years for part in parts)),
            frozenset().union(*(part.short_years for part in parts)),
            dict(examples),
        )

    @property
    def misfit(self) -> str | None:
        """A value that is no date, whichever of day and month comes first."""
        return self.examples.get("no date")

    def style(self, column: Hashable) -> DateStyle:
        if self.misfit:
            raise _no_date(self.misfit, column)
        notes = [self.century_note(column)]
        if serial := self.examples.get("serial"):
            if month := self.examples.get("month and year"):
                raise InputError(
                    f"Column {column!r} has the month {month!r}, so {serial!r} may be one that has "
                    "lost its leading zero. Write the months with six digits, or as 2020-01."
                )
            day = parse_dates(pd.Series([serial]), None).iloc[0]
            notes.append(
                f"The numbers in {column!r} are read as Excel's dates: {serial} is {day:%Y-%m-%d}."
            )
        return DateStyle(self.day_first(column), self.last_year(), " ".join(notes).strip())

    def century_note(self, column: Hashable) -> str:
        """Say how two-digit years are read, unless they all fall between 2000 and now."""
        last = self.last_year()
        read = sorted(last - (last - year) % 100 for year in self.short_years)
        if not read or 2000 <= read[0] <= read[-1] <= _this_year():
            return ""
        return (
            f"The two-digit years in {column!r} are read as {read[0]} to {read[-1]}. If that is "
            "wrong, write them with four digits."
        )

    def day_first(self, column: Hashable) -> bool | None:
        one, other = self.examples.get("day first"), self.examples.get("month first")
        if one and other:
            raise InputError(
                f"Column {column!r} has the day first in {one!r} and the month first in {other!r}. "
                "Write all its dates one way."
            )
        if one or other:
            return bool(one)
        if "ambiguous" in self.examples:
            raise _ambiguous(self.examples["ambiguous"], column)
        return None

    def last_year(self) -> int:
        """Give the end of a century with the column in its middle, so that later rows fit too."""
        if self.short_years:
            first, last = _span_of(self.short_years, _this_year())
            return last + (99 - (last - first)) // 2
        return int(np.median(list(self.years))) + 50 if self.years else _USUAL_LAST_YEAR


def to_dates(column: pd.Series, style: DateStyle) -> pd.Series:
    """Read text, numbers, periods or datetimes as `datetime64[us]`, with NaT for blanks."""
    if _holds_datetimes(column):
        zoned = style.utc and column.dt.tz is not None
        naive = column.dt.tz_convert(None) if zoned else column.dt.tz_localize(None)
        dates = naive.astype("datetime64[us]").to_numpy()
    else:
        codes, text = _distinct(column)
        parts = DateParts.from_text(text)
        if style.quarter_end:
            parts = parts._replace(month=np.fmax(parts.month, 3 * parts.quarter))
        if style.utc:
            parts = parts._replace(clock=parts.clock - np.nan_to_num(parts.offset))
        dates = parts.dates(style.day_first, style.last_year)
        if (misfits := np.isnat(dates) & (text != "").to_numpy()).any():
            at = misfits.argmax()
            undecided = style.day_first is None and parts.ambiguous[at]
            raise (_ambiguous if undecided else _no_date)(text.iloc[at], column.name)
        dates = np.append(dates, _NO_DATE)[codes]
    if style.whole_days:
        dates = dates.astype("datetime64[D]").astype(dates.dtype)
    if style.no_epochs and (dates < np.datetime64(max(EPOCHS)) + 1).any():
        days = dates.astype("datetime64[D]")
        dates = np.where(np.isin(days, np.array(EPOCHS, days.dtype)), _NO_DATE, dates)
    return pd.Series(dates, index=column.index, name=column.name)


def month_numbers(dates: pd.Series) -> np.ndarray:
    """Give twelve times the year, plus the months since January, or NaN for blanks."""
    return (dates.dt.year * 12 + dates.dt.month - 1).to_numpy(dtype=np.float64, na_value=np.nan)


def period_label(month_number: int, period: str) -> str:
    """Label a period as `2015-03`, `2015Q1` or `2015`. As text, these sort in time order."""
    check_choice("period", period, list(PERIODS))
    year, month = divmod(int(month_number), 12)
    within = {"month": f"-{month + 1:02}", "quarter": f"Q{month // 3 + 1}", "year": ""}
    return f"{year:04}{within[period]}"


def period_labels(dates: pd.Series, period: str) -> pd.Series:
    """Give the `period_label` of each date, with blanks kept."""
    codes, months = pd.factorize(month_numbers(dates))
    labels = pd.array([period_label(month, period) for month in months], dtype=TEXT)
    return pd.Series(labels.take(codes, allow_fill=True), index=dates.index, name=dates.name)


def are_compact_dates(numbers: Iterable[float]) -> bool:
    """Tell whether distinct numbers are all dates like 20200131, or all months like 202001.

    Amounts fail, since few numbers end in a month and a day.
    """
    values = pd.Series(
        numbers if isinstance(numbers, np.ndarray) else list(numbers), dtype=np.float64
    ).dropna()
    lengths = (values.between(190001, 209912), values.between(19000101, 20991231))
    if values.empty or not any(fits.all() for fits in lengths):
        return False
    return bool(parse_dates(_distinct(values)[1], None).notna().all())


def looks_like_date(text: pd.Series) -> pd.Series:
    """Tell whether a value looks like a date. Unasked, an Excel serial number does not."""
    if not text.str.contains("[0-9]").any():  # on a wide table, parsing every column takes seconds
        return pd.Series(False, index=text.index)
    parts = DateParts.from_text(text)
    return pd.Series(parts.has_year & ~(parts.month > 12) & (parts.month != 0), index=text.index)


def lacks_day(text: pd.Series) -> pd.Series:
    parts = DateParts.from_text(text)
    return pd.Series(parts.has_year & np.isnan(parts.day) & np.isnan(parts.first), index=text.index)


def without_clock(text: pd.Series) -> pd.Series:
    return text.astype(TEXT).str.strip().str.replace(CLOCK, "", regex=True)


def parse_dates(
    text: pd.Series, day_first: bool | None, last_year: int = _USUAL_LAST_YEAR
) -> pd.Series:
    """Read texts as dates, with NaT for whatever is no date."""
    return pd.Series(DateParts.from_text(text).dates(day_first, last_year), index=text.index)


def _span_of(short_years: frozenset[int], now: int) -> tuple[int, int]:
    """Give the first and last year, which are past unless they run on through the present."""
    years = np.sort([now - (now - year) % 100 for year in short_years])
    if years[0] + 100 > now + 2:
        return int(years[0]), int(years[-1])
    # The widest gap between them is then where the column ends.
    end = int(np.diff(years, append=years[0] + 100).argmax())
    first, last = int(np.append(years, years[0] + 100)[end + 1]), int(years[end]) + 100
    return (first, last) if last <= now + _LONGEST_TERM else (first - 100, last - 100)


def _this_year() -> int:
    return datetime.date.today().year


def _holds_datetimes(column: pd.Series) -> bool:
    return isinstance(column.array, pd.arrays.DatetimeArray)


def _distinct(column: pd.Series) -> tuple[np.ndarray, pd.Series]:
    """Give each row's index into the distinct values as text; -1 or "" for a blank."""
    codes, values = factorize(column)
    if values.dtype != TEXT:
        values = [_written(value) for value in values.tolist()]
    text = pd.Series(values, dtype=TEXT).str.strip()
    return codes, text.mask(text.str.lower().isin(BLANK_NUMBERS), "")


def _written(value: Any) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _whole(numbers: np.ndarray) -> frozenset[int]:
    return frozenset(np.unique(numbers[~np.isnan(numbers)]).astype(int).tolist())


def _no_date(value: str, column: Hashable) -> InputError:
    return InputError(
        f"{value[:80]!r} in {column!r} is not a date, or not in the order of the others. "
        "Correct it, or make it blank."
    )


def _ambiguous(value: str, column: Hashable) -> InputError:
    return InputError(
        f"Column {column!r} is ambiguous: in {value!r} the day or the month could come first. "
        f"Say which with `dtypes`, as {column}=date-dmy or date-mdy.",
        "ambiguous-date",
    )


def month_of(value: Any, option: str) -> int:
    """Read one date as `month_numbers` does. A quarter is its last month, and a year too."""
    text = pd.Series(
        [f"{value}-12" if re.fullmatch(r"\d{4}", str(value)) else str(value)], name=option
    )
    return int(month_numbers(to_dates(text, replace(DateStyle.infer(text), quarter_end=True)))[0])
