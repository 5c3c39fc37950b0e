"""Survey a history's columns, and cut its rows into a parcel for each bucket of keys."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from loan_analytics.binning.bins import Derived
from loan_analytics.cluster.by_key import KeyIndex, check_one_case
from loan_analytics.cluster.connection import release_memory
from loan_analytics.cluster.partitions import add_up
from loan_analytics.core.notes import remark
from loan_analytics.core.values import (
    BLANK_NUMBERS,
    TEXT,
    Numerals,
    as_written,
    blank_out,
    factorize,
    is_numeric,
    is_short,
    numeric_codes,
    spell,
    to_categories,
    to_keys,
    to_text,
)
from loan_analytics.counts.sketches import CategorySketch
from loan_analytics.estimators.inputs import HistoryDefinition
from loan_analytics.reading.dates import DateClues, DateStyle, lacks_day, looks_like_date, to_dates

# What a history's columns hold: dates, numbers or words.

_NO_CLUES = DateClues(frozenset(), frozenset(), {})
_NO_CATEGORIES = CategorySketch(pd.Series(index=pd.Index([], TEXT), dtype=int), Numerals.WHOLE)
_MOST_PLACEHOLDERS = 2


@dataclass(frozen=True)
class ColumnSurvey:
    """What one column of a history holds. `tally` can add these up."""

    values: int  # that are not blank
    dates: int  # that look like dates
    months: int  # dates with no day, such as 202403
    clues: DateClues
    categories: CategorySketch  # of text
    others: dict[Any, int]  # a few of the values that are no dates

    @classmethod
    def from_column(cls, column: pd.Series, must_be_dates: bool = False) -> "ColumnSurvey":
        parsed = as_datetimes(column)
        if parsed.dtype.kind == "M":
            filled = int(parsed.count())
            return cls(
                filled,
                filled,
                0,
                replace(DateClues.from_column(parsed), years=frozenset()),
                _NO_CATEGORIES,
                {},
            )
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
        others |= _a_few(words.to_numpy())
        return cls(filled + rows.sum(), rows[dated].sum(), months, clues, categories, others)

    @property
    def holds_digits(self) -> bool:
        """Whether it is text, with a few whole numbers in it and nothing else."""
        counts = self.categories.counts
        return (
            self.categories.numerals == Numerals.WHOLE and counts is not None and not counts.empty
        )

    def style(self, name: str) -> DateStyle | None:
        """Give the style of its dates, if it has any. As words, later ones would pass unseen.

        So a stray word does not hide them, nor does a mark for no date, such as 0, in most rows.
        """
        by_chance = self.dates == self.months < min(3, self.values / 100)  # as an amount of 200010
        among_placeholders = self.dates and not by_chance and len(self.others) <= _MOST_PLACEHOLDERS
        if self.dates > self.values / 2 or among_placeholders:
            return self.clues.style(name)
        return None


def _a_few(values: np.ndarray) -> dict[Any, int]:
    """Pick enough distinct values to tell whether there are more than placeholders."""
    distinct = pd.unique(values[:100])
    if len(distinct) <= _MOST_PLACEHOLDERS:
        distinct = pd.unique(values)
    return dict.fromkeys(distinct[: _MOST_PLACEHOLDERS + 1], 1)


def to_times(column: pd.Series, style: DateStyle | None) -> np.ndarray:
    """Turn dates into seconds since 1970, and blanks into NaN. Other numbers stay as they are."""
    if style is None:
        return as_written(column)
    dates = to_dates(as_datetimes(column), style).to_numpy()
    return np.where(np.isnat(dates), np.nan, dates.view(np.int64) / 1e6)


def number_among_words(value: Any) -> float:
    """Read a value as a number, or as NaN if it is a word."""
    return float(next(iter(numeric_codes([value])), np.nan))


def to_months(seconds: np.ndarray) -> np.ndarray:
    """Turn times into whole months since 1970."""
    known = np.isfinite(seconds)
    dates = np.where(known, seconds, 0).astype(np.int64).view("datetime64[s]")
    return np.where(known, dates.astype("datetime64[M]").view(np.int64), seconds)


def as_datetimes(column: pd.Series) -> pd.Series:
    """Parse text like 2024-03-31 12:00:00, which Arrow reads far faster than `to_dates`."""
    if is_numeric(column.dtype) or column.dtype.kind == "M":
        return column
    codes, distinct = factorize(column)
    with suppress(pa.ArrowInvalid):
        dates = pa.array(distinct.astype(TEXT)).cast(pa.timestamp("us"))
        values = np.append(np.asarray(dates), np.datetime64("NaT", "us"))[codes]
        return pd.Series(values, column.index, name=column.name)
    return column


_KEY = "__key__"
_EXAMPLES = 3
_MICRO = np.int64(10**6)


@dataclass(frozen=True)
class Applications:
    """The key and date of each. Key number n falls in bucket n % `buckets`."""

    index: KeyIndex
    ids: pd.Series  # as they are spelt, by key number
    keys: np.ndarray  # each one's key number; all blanks share one, which no row has
    as_of: np.ndarray  # as from `to_times`; a blank is -inf, so that nothing is before it
    buckets: int

    @cached_property
    def latest(self) -> np.ndarray:
        """Give the date of each key's last application."""
        latest = np.full(len(self.ids) + 1, -np.inf)
        np.maximum.at(latest, self.keys, self.as_of)
        return latest

    @classmethod
    def from_rows(cls, history: HistoryDefinition, buckets: int, rows: Any) -> "Applications":
        ids = _ids(rows, [history.application_key, *history.more_keys])
        numbers, keys = pd.factorize(to_keys(ids))
        found, firsts = np.unique(numbers, return_index=True)
        as_of = np.zeros(len(rows))
        if history.as_of is not None:
            as_of = to_times(rows[history.as_of], history.as_of_style)
        return cls(
            KeyIndex(pd.Series(keys)),
            ids.iloc[firsts[found >= 0]],
            np.where(numbers < 0, len(keys), numbers),
            np.where(np.isnan(as_of), -np.inf, as_of),
            buckets,
        )

    def __sizeof__(self) -> int:
        return 4 * self.keys.nbytes


@dataclass(frozen=True)
class Matches:
    """How the rows of some blocks met the applications."""

    rows: int
    matched: int
    strangers: list[str]  # a few keys that match nothing
    time: ColumnSurvey | None

    @classmethod
    def merged(cls, parts: list["Matches"]) -> "Matches":
        rows, matched, time = add_up([(each.rows, each.matched, each.time) for each in parts])
        strangers = sorted({key for each in parts for key in each.strangers})
        return cls(rows, matched, strangers[:_EXAMPLES], time)


@dataclass(frozen=True)
class HistoryParcel:
    rows: Any  # an Arrow table of history, or a frame of features
    counts: Any  # of the block or bucket that it comes from

    def __sizeof__(self) -> int:
        return self.rows.__sizeof__()


def _ids(rows: pd.DataFrame, names: list[str]) -> pd.Series:
    """Give one key for each row, joined from several columns if need be."""
    for name in names:
        check_one_case(rows[name])
    if len(names) == 1:
        return rows[names[0]]
    first, *others = (to_keys(rows[name]) for name in names)
    return first.str.cat(others, sep="|")


def pack(
    history: HistoryDefinition, columns: list[str], block: pd.DataFrame, box: pd.Series
) -> list[HistoryParcel]:
    """Make a parcel for each bucket, of the rows whose key has an application."""
    release_memory()
    applications, ids = box.iloc[0], _ids(block, history.keys)
    keys = applications.index.positions(ids).astype(np.int32)
    strangers = pd.Series(ids[keys < 0].dropna().unique()).sort_values(key=to_text)[:_EXAMPLES]
    block = blank_out(block, history.special_codes)
    for name in history.known:
        history.check_known(name, to_categories(block[name])[1])
    time = None
    if history.time is not None and not history.features:  # else it is known
        time = ColumnSurvey.from_column(block[history.time])
    matches = Matches(len(block), int((keys >= 0).sum()), list(map(spell, strangers)), time)

    table = pa.table({_KEY: keys} | {name: _to_arrow(block[name]) for name in columns})
    buckets = np.where(keys < 0, applications.buckets, keys % applications.buckets)
    order = np.argsort(buckets.astype(np.uint16), kind="stable")
    ends = np.cumsum(np.bincount(buckets, minlength=applications.buckets + 1))
    return [HistoryParcel(table.take(own), matches) for own in np.split(order, ends[:-1])[:-1]]


def _to_arrow(column: pd.Series) -> pa.Array:
    """Make a column as narrow as it can be: signed integers are cents, and unsigned seconds."""
    if is_numeric(column.dtype):
        numbers = as_written(column)
        if is_short(numbers[:99]).all() and is_short(numbers).all():
            return pa.array(numbers.astype(np.float32))
        with np.errstate(invalid="ignore", over="ignore"):
            cents = np.rint(100 * numbers).astype(np.int32)
        return pa.array(cents if np.array_equal(cents / 100, numbers) else numbers)
    if isinstance(column.array, pd.arrays.DatetimeArray):
        moments = pa.array(column.dt.as_unit("us"))
        if column.dt.tz is None and not moments.null_count:
            seconds = ((ticks := moments.to_numpy().view(np.int64)) // _MICRO).astype(np.uint32)
            return pa.array(seconds) if np.array_equal(seconds * _MICRO, ticks) else moments
        return moments
    text = pa.array(column if column.dtype == TEXT else to_text(column), pa.large_string())
    text = text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text
    coded = text.dictionary_encode()
    if len(coded.dictionary) > np.iinfo(np.int8).max:
        return text  # every parcel would carry the whole dictionary
    return coded.cast(pa.dictionary(pa.int8(), pa.large_string()))


def _widened(part: pa.ChunkedArray) -> pa.ChunkedArray:
    if part.type == pa.uint32():
        return pa.chunked_array([(part.to_numpy() * _MICRO).view("datetime64[us]")])
    if part.type == pa.int32():
        return pa.chunked_array([part.to_numpy() / 100])
    return part.cast(pa.float64()) if part.type == pa.float32() else part


def _joined(parts: list[pa.ChunkedArray]) -> pa.ChunkedArray:
    """Join a column of several parcels, in a type that holds them all."""
    parts = list(map(_widened, parts))
    kind = parts[0].type
    if pa.types.is_dictionary(kind) or kind == pa.large_string():
        kind = pa.dictionary(pa.int32(), pa.large_string())
    return pa.chunked_array([chunk for part in parts for chunk in part.cast(kind).chunks], kind)


class KeyedRows:
    """The rows of some parcels that count for an application. A column is unpacked when used."""

    def __init__(self, history: HistoryDefinition, parcels: pd.DataFrame, box: pd.Series) -> None:
        release_memory()
        self.history, self.applications = history, box.iloc[0]
        self._tables = [parcel.rows for parcel in parcels["parcel"]]
        keys = np.concatenate([table[_KEY].to_numpy() for table in self._tables])
        times = np.full(len(keys), -np.inf)
        if history.time is not None:
            times = to_times(
                self._column(history.time).to_pandas().rename(history.time),
                history.dates.get(history.time),
            )
            times = self.on_clock(times)
        self._counts = times < self.on_clock(self.applications.latest)[keys]
        self.undated = int(np.isnan(times).sum())
        self.late = len(keys) - int(self._counts.sum()) - self.undated
        if history.distinct and self._counts.any():
            columns = {
                name: self._column(name).to_pandas() for name in self._tables[0].column_names
            }
            self._counts &= ~pd.DataFrame(columns).duplicated().to_numpy()
        self.keys, self.times = keys[self._counts], times[self._counts]

    def on_clock(self, times: np.ndarray) -> np.ndarray:
        return to_months(times) if self.history.unit == "months" else times

    def _column(self, name: str) -> pa.ChunkedArray:
        return _joined([table[name] for table in self._tables])

    def __getitem__(self, name: str) -> pd.Series:
        values = self._column(name).to_pandas().array
        return pd.Series(values[self._counts], name=name, copy=False)

    def dates(self, name: str) -> np.ndarray:
        return to_times(self[name], self.history.dates[name])

    def numbers(self, name: str) -> np.ndarray:
        """Read numbers. Dates are negated seconds, as `as_ages` takes them; words are blanks."""
        history = self.history
        if name in history.rules:
            how, a, b = history.rules[name]
            columns = pd.DataFrame({each: as_datetimes(self[each]) for each in (a, b)}, copy=False)
            values = Derived(how, (a, b), {}, history.styles_for(name)).evaluate(columns)
        elif history.counts_days(name):
            values = -self.dates(name)
        elif name in history.text:
            codes, distinct = factorize(self[name])
            values = np.array([*map(number_among_words, distinct), np.nan])[codes]
        else:
            values = as_written(self[name])
        if (infinite := np.isinf(values)).any():
            remark(f"The infinite values in the history's {name!r} count as blanks.")
            values = np.where(infinite, np.nan, values)
        return values


def survey_rows(
    history: HistoryDefinition, columns: dict[str, bool], parcels: pd.DataFrame, box: pd.Series
) -> dict[str, ColumnSurvey]:
    """Survey the past rows. `columns` says of each column whether it must hold dates."""
    rows = KeyedRows(history, parcels, box)
    return {name: ColumnSurvey.from_column(rows[name], dated) for name, dated in columns.items()}
