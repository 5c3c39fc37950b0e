"""What a history's columns hold: dates, numbers or words."""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from loan_analytics.core.blanks import BLANK_NUMBERS
from loan_analytics.core.dates import DateClues, DateStyle, lacks_day, looks_like_date, to_dates
from loan_analytics.core.numbers import as_written, is_numeric, numeric_codes
from loan_analytics.core.numerals import Numerals
from loan_analytics.core.values import TEXT, factorize, to_keys, to_text
from loan_analytics.counts.sketches import CategorySketch

_NO_CLUES = DateClues(frozenset(), frozenset(), {})
_NO_CATEGORIES = CategorySketch(pd.Series(index=pd.Index([], TEXT), dtype=int), Numerals.WHOLE)
_MOST_PLACEHOLDERS = 2
_OFFSET = r":\d\d(?:\.\d+)? ?(?:[Zz]|UTC|([+-]\d\d):?(\d\d)?)$"


@dataclass(frozen=True)
class Survey:
    """Of one column. `tally` can add them up."""

    values: int  # that are not blank
    dates: int  # that look like dates
    months: int  # dates with no day, such as 202403
    clues: DateClues
    categories: CategorySketch  # of text
    others: dict[Any, int]  # a few of the values that are no dates
    offsets: dict[float, int]  # hours ahead of UTC, of the dates that have a time zone

    @classmethod
    def from_column(cls, column: pd.Series, must_be_dates: bool = False) -> "Survey":
        parsed = as_datetimes(column)
        if parsed.dtype.kind == "M":
            filled = int(parsed.count())
            return cls(filled, filled, 0, _NO_CLUES, _NO_CATEGORIES, {}, _offsets(parsed))
        filled, categories, others = 0, _NO_CATEGORIES, {}
        if not is_numeric(column.dtype):
            categories = CategorySketch.from_column(column)
        elif not must_be_dates:  # only numbers like 202403 and 20240331 need a closer look
            numbers = as_written(column)
            compact = (numbers > 190_000) & (numbers < 210_000)
            compact |= (numbers > 19_000_000) & (numbers < 21_000_000)
            plain = numbers[~np.isnan(numbers) & ~compact]
            filled, others, column = len(plain), _a_few(plain), column[compact]
        codes, distinct = factorize(column)
        text = to_text(pd.Series(distinct))
        rows = np.bincount(codes + 1, minlength=len(text) + 1)[1:] * to_keys(text).notna()
        # Four digits are as likely a limit or a postcode as a year.
        dated = (
            must_be_dates
            | (looks_like_date(text) & ~text.str.fullmatch(r"\d{4}(\.0*)?")).to_numpy()
        )
        months = rows[dated][lacks_day(text[dated]).to_numpy()].sum() if dated.any() else 0
        clues = DateClues.from_column(text) if dated.any() else _NO_CLUES
        words = text[~dated & (rows > 0).to_numpy() & ~text.str.lower().isin(BLANK_NUMBERS)]
        others, offsets = others | _a_few(words.to_numpy()), _offsets(text[dated])
        return cls(
            filled + rows.sum(), rows[dated].sum(), months, clues, categories, others, offsets
        )

    @property
    def holds_digits(self) -> bool:
        """Whether it is text, with a few whole numbers in it and nothing else."""
        counts = self.categories.counts
        return (
            self.categories.numerals == Numerals.WHOLE and counts is not None and not counts.empty
        )

    def style(self, name: str) -> DateStyle | None:
        """None unless it holds dates. As words or numbers, later ones would pass unseen.

        So a stray word does not hide them, nor does a mark for no date, such as 0, in most rows.
        """
        among_placeholders = self.dates and len(self.others) <= _MOST_PLACEHOLDERS
        if self.dates > self.values / 2 or among_placeholders:
            return self.clues.style(name)
        return None


def _a_few(values: np.ndarray) -> dict[Any, int]:
    """Enough distinct values to tell whether there are more than placeholders."""
    distinct = pd.unique(values[:100])
    if len(distinct) <= _MOST_PLACEHOLDERS:
        distinct = pd.unique(values)
    return dict.fromkeys(distinct[: _MOST_PLACEHOLDERS + 1], 1)


def _offsets(dates: pd.Series) -> dict[float, int]:
    if isinstance(dates.dtype, pd.DatetimeTZDtype):
        hours = (dates.dt.tz_localize(None) - dates.dt.tz_convert(None)) / pd.Timedelta(hours=1)
        return dict.fromkeys(hours.dropna().unique(), 1)
    if dates.dtype.kind == "M":
        return {}
    written = dates[dates.str.count(_OFFSET) > 0].str.extract(_OFFSET).fillna("0").drop_duplicates()
    return {float(h) + math.copysign(float(m), float(h)) / 60: 1 for h, m in written.to_numpy()}


def to_times(column: pd.Series, style: DateStyle | None) -> np.ndarray:
    """Dates as seconds since 1970, and other numbers as they are. NaN for blanks."""
    if style is None:
        return as_written(column)
    dates = to_dates(as_datetimes(column), style).to_numpy()
    return np.where(np.isnat(dates), np.nan, dates.view(np.int64) / 1e6)


def number_among_words(value: Any) -> float:
    """NaN for a word."""
    return float(next(iter(numeric_codes([value])), np.nan))


def to_months(seconds: np.ndarray) -> np.ndarray:
    """Whole months since 1970."""
    known = np.isfinite(seconds)
    dates = np.where(known, seconds, 0).astype(np.int64).view("datetime64[s]")
    return np.where(known, dates.astype("datetime64[M]").view(np.int64), seconds)


def as_datetimes(column: pd.Series) -> pd.Series:
    """If it is text like 2024-03-31 12:00:00, which Arrow reads far faster than `to_dates`."""
    if is_numeric(column.dtype) or column.dtype.kind == "M":
        return column
    codes, distinct = factorize(column)
    with suppress(pa.ArrowInvalid):
        dates = pa.array(distinct.astype(TEXT)).cast(pa.timestamp("us"))
        values = np.append(np.asarray(dates), np.datetime64("NaT", "us"))[codes]
        return pd.Series(values, column.index, name=column.name)
    return column
