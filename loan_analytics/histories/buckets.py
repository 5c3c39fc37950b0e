"""The block steps: cut a history's rows into buckets of keys, and aggregate each bucket."""

from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, pairwise
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from loan_analytics.binning.derived import Derived
from loan_analytics.cluster.by_key import KeyIndex
from loan_analytics.cluster.partitions import add_up
from loan_analytics.errors import InputError, listing
from loan_analytics.histories import kernels
from loan_analytics.histories.aggregates import LATEST, SECONDS_PER_DAY, Totals, as_ages, finish
from loan_analytics.histories.survey import Survey, to_months, to_times
from loan_analytics.notes import remark
from loan_analytics.preprocessing.history_definition import Feature, HistoryDefinition
from loan_analytics.values.categories import TEXT, factorize, key_of, spell, to_keys, to_text
from loan_analytics.values.numbers import as_written, is_numeric, numeric_codes
from loan_analytics.values.special_codes import blank_out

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
    return [Parcel(_compact(table.take(own)), matches) for own in np.split(order, ends[:-1])[:-1]]


def _to_arrow(column: pd.Series) -> pa.Array:
    """In one of three types, so that all blocks agree."""
    if is_numeric(column.dtype):
        return pa.array(as_written(column))
    if isinstance(column.array, pd.arrays.DatetimeArray):
        return pa.array(column.dt.tz_localize(None).astype("datetime64[us]"))
    return pa.array(column if column.dtype == TEXT else to_text(column), pa.large_string())


def _compact(table: pa.Table) -> pa.Table:
    own = [c.dictionary_encode() if c.type == pa.large_string() else c for c in table.columns]
    return pa.table(own, table.column_names)


class Rows:
    """The rows of some parcels that count for an application. A column is unpacked when used."""

    def __init__(self, history: HistoryDefinition, parcels: pd.DataFrame, box: pd.Series) -> None:
        self.history, self.applications = history, box.iloc[0]
        self._table = pa.concat_tables(parcel.rows for parcel in parcels["parcel"])
        keys, as_of = self._table[_KEY].to_numpy(), self.applications.as_of
        times = np.full(len(keys), -np.inf)
        if history.time is not None:
            times = to_times(self._table[history.time].to_pandas(), history.dates.get(history.time))
            times = self.on_clock(times)
        latest = np.full(len(self.applications.ids) + 1, -np.inf)
        np.maximum.at(latest, self.applications.keys, as_of)
        self._counts = times < self.on_clock(latest)[keys]
        self.undated = int(np.isnan(times).sum())
        self.late = len(keys) - int(self._counts.sum()) - self.undated
        self.keys, self.times = keys[self._counts], times[self._counts]

    def on_clock(self, times: np.ndarray) -> np.ndarray:
        return to_months(times) if self.history.unit == "months" else times

    def __getitem__(self, name: str) -> pd.Series:
        column = self._table[name]
        if self.late or self.undated:
            column = column.filter(self._counts)
        return column.to_pandas().rename(name)

    def dates(self, name: str) -> np.ndarray:
        return to_times(self[name], self.history.dates[name])

    def numbers(self, name: str) -> np.ndarray:
        """Dates are negated seconds, as `as_ages` takes them. Words among numbers are blanks."""
        history = self.history
        if name in history.rules:
            how, *inputs = history.rules[name]
            columns = {each: self[each] for each in inputs}
            styles = tuple(history.dates[each] for each in inputs if each in history.dates)
            values = Derived(how, (inputs[0], inputs[1]), {}, styles).evaluate(
                pd.DataFrame(columns, copy=False)
            )
        elif history.counts_days(name):
            values = -self.dates(name)
        elif name in history.text:
            codes, distinct = factorize(self[name])
            numbers = [[*numeric_codes([each]), np.nan][0] for each in distinct]
            values = np.array([*numbers, np.nan])[codes]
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


class Bucket:
    """A bucket's rows, and its applications in order of key and date."""

    def __init__(self, rows: Rows, number: int) -> None:
        self.rows, self.history, everyone = rows, rows.history, rows.applications
        own = np.flatnonzero(everyone.keys % everyone.buckets == number)
        self.positions = own[np.lexsort((everyone.as_of[own], everyone.keys[own]))]
        self._as_of = everyone.as_of[self.positions]
        self._now = rows.on_clock(self._as_of)
        self._unit = SECONDS_PER_DAY if self.history.unit == "days" else 1.0
        self._keys = rows.keys // everyone.buckets
        per_key = np.bincount(everyone.keys[self.positions] // everyone.buckets)
        self._starts = np.append(0, np.cumsum(per_key))
        self._first = self._first_above(self._now, rows.times)
        self._ends: dict[float | None, np.ndarray] = {}
        self._ends[None] = self._starts.astype(np.int32)[self._keys + 1]

    def _first_above(self, limits: np.ndarray, times: np.ndarray) -> np.ndarray:
        return kernels.first_above(limits, self._starts, self._keys, times)

    def _first_known(self, column: str | None) -> np.ndarray:
        first = self._first
        for name in self.history.dates_behind(column):
            first = np.maximum(first, self._first_above(self._as_of, self.rows.dates(name)))
        return first

    def _totals(self, values: np.ndarray, first: np.ndarray, window: float | None) -> Totals:
        if window not in self._ends:
            assert window is not None
            self._ends[window] = self._first_above(self._now - window * self._unit, self.rows.times)
        times = self.rows.times if self.history.time else np.zeros(len(values))
        nodes = kernels.accumulate(first, self._ends[window], values, times, len(self.positions))
        rows = nodes[:, kernels.ROWS].copy()
        nodes[rows == 0] = np.nan
        total = nodes[:, kernels.SUM] + nodes[:, kernels.ERROR]
        return Totals(rows, total, *nodes[:, [kernels.MIN, kernels.MAX, kernels.LAST]].T)

    @cached_property
    def without_rows(self) -> int:
        covered = np.bincount(self._first, minlength=len(self.positions) + 1)
        covered -= np.bincount(self._ends[None], minlength=len(covered))
        return int((np.cumsum(covered)[:-1] == 0).sum())

    def features(self) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for column, features in groupby(self.history.features, lambda each: each.column):
            own = list(features)
            found |= self._latest(own[0]) if own[0].aggregate == LATEST else self._of(column, own)
        return found

    def _of(self, column: str | None, features: list[Feature]) -> dict[str, np.ndarray]:
        first = self._first_known(column)
        found: dict[str, np.ndarray] = {}
        if column is not None and any(each.category for each in features):
            codes, distinct = factorize(self.rows[column])
            categories = np.array([*map(key_of, distinct), ""])
        for category, of_category in groupby(features, lambda each: each.category):
            if category is not None:
                values = (categories == key_of(category)).astype(float)[codes]
            else:
                values = -self.rows.times if column is None else self.rows.numbers(column)
            for window, in_window in groupby(of_category, lambda each: each.window):
                totals = self._totals(values, first, window)
                if column is None and self.history.time is not None:
                    totals = as_ages(totals, self._now, self._unit)
                elif self.history.counts_days(column):
                    totals = as_ages(totals, self._as_of, SECONDS_PER_DAY)
                found |= {each.name: finish(each.aggregate, totals) for each in in_window}
        return found

    def _latest(self, feature: Feature) -> dict[str, Any]:
        name, rows = str(feature.column), self._latest_rows
        if name in self.history.text:
            return {feature.name: to_text(self.rows[name]).array.take(rows, allow_fill=True)}
        values = np.append(self.rows.numbers(name), np.nan)[rows]
        known = np.append(self._first_known(name), 0)[rows] <= np.arange(len(rows))
        if self.history.counts_days(name):
            values = (self._as_of + values) / SECONDS_PER_DAY
        return {feature.name: np.where(known, values, np.nan)}

    @cached_property
    def _latest_rows(self) -> np.ndarray:
        """Each application's latest row, or -1. Rows that are alike share the first one's place."""
        columns = pd.DataFrame({name: self.rows[name] for name in self.history.columns})
        contents = pd.util.hash_pandas_object(columns, index=False).to_numpy()
        _, firsts, alike = np.unique(contents, return_index=True, return_inverse=True)
        places = firsts[alike].astype(float)
        highest = self._totals(places, self._first, None).last
        lowest = -self._totals(-places, self._first, None).last
        if (tied := highest > lowest).any():
            everyone = self.rows.applications
            ids = everyone.ids.iloc[np.unique(everyone.keys[self.positions[tied]])]
            one, other = (columns.iloc[int(each[tied][0])] for each in (lowest, highest))
            raise tie_error(list(ids), dict(one), dict(other))
        return np.nan_to_num(highest, nan=-1).astype(int)


def tie_error(ids: list[Any], one: dict[str, Any], other: dict[str, Any]) -> InputError:
    """`one` and `other` are two latest rows of the first id."""
    name = next(name for name in one if spell(one[name]) != spell(other[name]))
    return InputError(
        f"The history has latest rows that differ, for keys such as {listing(map(spell, ids))}: "
        f"the first has {spell(one[name])!r} and {spell(other[name])!r} in {name!r}. Keep one "
        "row for each, or name a time that tells them apart."
    )


def aggregate(
    history: HistoryDefinition, ends: np.ndarray, parcels: pd.DataFrame, box: pd.Series
) -> list[Parcel]:
    """A bucket's features, as a parcel for each block of applications, which have these `ends`."""
    rows = Rows(history, parcels, box)
    bucket = Bucket(rows, parcels.index[0])
    with np.errstate(invalid="ignore"):  # of applications with no date
        features = pd.DataFrame(bucket.features(), bucket.positions).sort_index()
    counts = {"late": rows.late, "undated": rows.undated, "without": bucket.without_rows}
    cuts = features.index.searchsorted(np.append(0, ends))
    return [Parcel(features.iloc[a:b].copy(), counts) for a, b in pairwise(cuts)]


def assemble(block: pd.DataFrame, parcels: pd.DataFrame) -> pd.DataFrame:
    """The features of a block of applications, under its index."""
    features = pd.concat([parcel.rows for parcel in parcels["parcel"]])
    return features.sort_index().set_axis(block.index)
