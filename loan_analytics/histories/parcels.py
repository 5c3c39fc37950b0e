"""Cut a history's rows into a parcel for each bucket of keys, and read them back."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from loan_analytics.binning.derived import Derived
from loan_analytics.cluster.by_key import KeyIndex
from loan_analytics.cluster.memory import release_memory
from loan_analytics.cluster.partitions import add_up
from loan_analytics.core.notes import remark
from loan_analytics.core.numbers import as_written, is_numeric, is_short
from loan_analytics.core.special_codes import blank_out
from loan_analytics.core.values import TEXT, factorize, spell, to_keys, to_text
from loan_analytics.estimators.history_definition import HistoryDefinition
from loan_analytics.histories.survey import (
    Survey,
    as_datetimes,
    number_among_words,
    to_months,
    to_times,
)

_KEY = "__key__"
_EXAMPLES = 3


@dataclass(frozen=True)
class Applications:
    """The key and date of each. Key number n falls in bucket n % `buckets`."""

    index: KeyIndex
    ids: pd.Series  # as they are spelt, by key number
    keys: np.ndarray  # each one's key number; all blanks share one, which no row has
    as_of: np.ndarray  # as from `to_times`; a blank is -inf, so that nothing is before it
    buckets: int

    @classmethod
    def from_rows(cls, history: HistoryDefinition, buckets: int, rows: Any) -> "Applications":
        ids = rows[history.application_key]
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
    time: Survey | None

    @classmethod
    def merged(cls, parts: list["Matches"]) -> "Matches":
        rows, matched, time = add_up([(each.rows, each.matched, each.time) for each in parts])
        strangers = sorted({key for each in parts for key in each.strangers})
        return cls(rows, matched, strangers[:_EXAMPLES], time)


@dataclass(frozen=True)
class Parcel:
    rows: Any  # an Arrow table of history, or a frame of features
    counts: Any  # of the block or bucket that it comes from

    def __sizeof__(self) -> int:
        return self.rows.__sizeof__()


def pack(
    history: HistoryDefinition, columns: list[str], block: pd.DataFrame, box: pd.Series
) -> list[Parcel]:
    """A parcel for each bucket, of the rows whose key has an application."""
    release_memory()
    applications, ids = box.iloc[0], block[history.key]
    keys = applications.index.positions(ids).astype(np.int32)
    strangers = pd.Series(ids[keys < 0].dropna().unique()).sort_values(key=to_text)[:_EXAMPLES]
    block = blank_out(block, history.special_codes)
    time = None
    if history.time is not None and not history.features:  # else it is known
        time = Survey.from_column(block[history.time])
    matches = Matches(len(block), int((keys >= 0).sum()), list(map(spell, strangers)), time)

    table = pa.table({_KEY: keys} | {name: _to_arrow(block[name]) for name in columns})
    buckets = np.where(keys < 0, applications.buckets, keys % applications.buckets)
    order = np.argsort(buckets.astype(np.uint16), kind="stable")
    ends = np.cumsum(np.bincount(buckets, minlength=applications.buckets + 1))
    return [Parcel(table.take(own), matches) for own in np.split(order, ends[:-1])[:-1]]


def _to_arrow(column: pd.Series) -> pa.Array:
    """Numbers, datetimes or text, as narrow as they can be without loss."""
    if is_numeric(column.dtype):
        numbers = as_written(column)
        return pa.array(numbers.astype(np.float32) if is_short(numbers).all() else numbers)
    if isinstance(column.array, pd.arrays.DatetimeArray):
        return pa.array(column.dt.tz_localize(None).astype("datetime64[us]"))
    text = pa.array(column if column.dtype == TEXT else to_text(column), pa.large_string())
    text = text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text
    coded = text.dictionary_encode()
    if len(coded.dictionary) > np.iinfo(np.int8).max:
        return text  # every parcel would carry the whole dictionary
    return coded.cast(pa.dictionary(pa.int8(), pa.large_string()))


def _joined(parts: list[pa.ChunkedArray]) -> pa.ChunkedArray:
    """A column of several parcels, in a type that holds them all."""
    kind = parts[0].type
    if pa.types.is_floating(kind):
        kind = pa.float64()
    elif pa.types.is_dictionary(kind) or kind == pa.large_string():
        kind = pa.dictionary(pa.int32(), pa.large_string())
    return pa.chunked_array([chunk for part in parts for chunk in part.cast(kind).chunks], kind)


class Rows:
    """The rows of some parcels that count for an application. A column is unpacked when used."""

    def __init__(self, history: HistoryDefinition, parcels: pd.DataFrame, box: pd.Series) -> None:
        release_memory()
        self.history, self.applications = history, box.iloc[0]
        self._tables = [parcel.rows for parcel in parcels["parcel"]]
        keys, as_of = self._column(_KEY).to_numpy(), self.applications.as_of
        times = np.full(len(keys), -np.inf)
        if history.time is not None:
            times = to_times(
                self._column(history.time).to_pandas().rename(history.time),
                history.dates.get(history.time),
            )
            times = self.on_clock(times)
        latest = np.full(len(self.applications.ids) + 1, -np.inf)
        np.maximum.at(latest, self.applications.keys, as_of)
        self._counts = times < self.on_clock(latest)[keys]
        self.undated = int(np.isnan(times).sum())
        self.late = len(keys) - int(self._counts.sum()) - self.undated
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
        """Dates are negated seconds, as `as_ages` takes them. Words among numbers are blanks."""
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
) -> dict[str, Survey]:
    """`columns` says of each whether it must hold dates. Future rows have no say."""
    rows = Rows(history, parcels, box)
    return {name: Survey.from_column(rows[name], dated) for name, dated in columns.items()}
