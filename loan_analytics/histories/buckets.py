"""Aggregate the rows of one bucket of keys, for the applications that have those keys."""

from functools import cached_property
from itertools import groupby, pairwise
from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.cluster.connection import release_memory
from loan_analytics.core.compiled import kernel
from loan_analytics.core.values import factorize, key_of, to_text
from loan_analytics.estimators.inputs import (
    LATEST,
    SECONDS_PER_DAY,
    Feature,
    HistoryDefinition,
    Totals,
    as_ages,
    finish,
)
from loan_analytics.histories.choosing import tie_error
from loan_analytics.histories.parcels import HistoryParcel, KeyedRows

# Add rows up for applications, without pairing the two.
#
# The applications are sorted by key and date, so those for which a row counts are neighbours: a
# span. A row is added to the few nodes of a segment tree that cover its span, so the work does not
# multiply where a key has many rows and many applications. KeyedRows may come in any order.

ROWS, SUM, ERROR, MIN, MAX, TIME, LAST = range(7)  # a node's fields


@kernel
def first_above(
    limits: np.ndarray, starts: np.ndarray, keys: np.ndarray, times: np.ndarray
) -> np.ndarray:
    """Find, for each row, the first application of its key whose limit is above its time."""
    found = np.empty(len(keys), np.int32)
    for row in range(len(keys)):
        low, high = starts[keys[row]], starts[keys[row] + 1]
        while low < high:
            middle = (low + high) // 2
            above = limits[middle] > times[row]
            low, high = (low if above else middle + 1), (middle if above else high)
        found[row] = low
    return found


@kernel
def accumulate(
    first: np.ndarray, end: np.ndarray, values: np.ndarray, times: np.ndarray, applications: int
) -> np.ndarray:
    """Make a node for each application. A row counts from its `first` to just before its `end`."""
    nodes = np.zeros((2 * applications, 7))
    nodes[:, MIN], nodes[:, MAX], nodes[:, TIME] = np.inf, -np.inf, -np.inf
    for row in range(len(values)):
        value, time = values[row], times[row]
        if np.isnan(value):
            continue
        low, high = first[row] + applications, end[row] + applications
        while low + 1 < high:
            if low % 2:
                _merge(nodes, low, 1.0, value, 0.0, value, value, time, value)
            if high % 2:
                _merge(nodes, high - 1, 1.0, value, 0.0, value, value, time, value)
            low, high = (low + 1) // 2, high // 2
        if low < high:
            _merge(nodes, low, 1.0, value, 0.0, value, value, time, value)
    for node in range(2, 2 * applications):
        if nodes[node // 2, ROWS]:
            rows, total, error, least, most, time, last = nodes[node // 2]
            _merge(nodes, node, rows, total, error, least, most, time, last)
    return nodes[applications:]


@kernel
def _merge(
    nodes: np.ndarray, node: int, rows: float, total: float, error: float, least: float,
    most: float, time: float, last: float,
) -> None:  # fmt: skip
    # Knuth's two-sum keeps what rounding loses, so that the order of the rows does not show.
    before = nodes[node, SUM]
    after = before + total
    added = after - before
    nodes[node, ERROR] += (before - (after - added)) + (total - added) + error
    nodes[node, SUM] = after
    nodes[node, ROWS] += rows
    nodes[node, MIN] = min(nodes[node, MIN], least)
    nodes[node, MAX] = max(nodes[node, MAX], most)
    later = (time > nodes[node, TIME]) | ((time == nodes[node, TIME]) & (last > nodes[node, LAST]))
    nodes[node, LAST] = last if later else nodes[node, LAST]
    nodes[node, TIME] = max(nodes[node, TIME], time)


class Bucket:
    """A bucket's rows, and its applications in order of key and date."""

    def __init__(self, rows: KeyedRows, number: int) -> None:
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
        return first_above(limits, self._starts, self._keys, times)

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
        nodes = accumulate(first, self._ends[window], values, times, len(self.positions))
        rows = nodes[:, ROWS].copy()
        nodes[rows == 0] = np.nan
        total = nodes[:, SUM] + nodes[:, ERROR]
        return Totals(rows, total, *nodes[:, [MIN, MAX, LAST]].T)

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
        """Each application's latest row, or -1. A key's equal rows share the first one's place."""
        columns = pd.DataFrame({name: self.rows[name] for name in self.history.columns})
        for name in columns.select_dtypes("category"):  # so that spaces make no difference
            columns[name] = to_text(columns[name])
        contents = pd.util.hash_pandas_object(columns.set_axis(self.rows.keys)).to_numpy()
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


def aggregate(
    history: HistoryDefinition, ends: np.ndarray, parcels: pd.DataFrame, box: pd.Series
) -> list[HistoryParcel]:
    """Make a bucket's features, as a parcel for each block of applications with these `ends`."""
    rows = KeyedRows(history, parcels, box)
    bucket = Bucket(rows, parcels.index[0])
    with np.errstate(invalid="ignore"):  # of applications with no date
        features = pd.DataFrame(bucket.features(), bucket.positions).sort_index()
    counts = {"late": rows.late, "undated": rows.undated, "without": bucket.without_rows}
    cuts = features.index.searchsorted(np.append(0, ends))
    return [HistoryParcel(features.iloc[a:b].copy(), counts) for a, b in pairwise(cuts)]


def assemble(block: pd.DataFrame, parcels: pd.DataFrame) -> pd.DataFrame:
    """Give the features of a block of applications, under its index."""
    release_memory()
    features = pd.concat([parcel.rows for parcel in parcels["parcel"]])
    return features.sort_index().set_axis(block.index)
