"""Add rows up for applications, without pairing the two.

The applications are sorted by key and date, so those for which a row counts are neighbours: a span.
A row is added to the few nodes of a segment tree that cover its span, so the work does not multiply
where a key has many rows and many applications. Rows may come in any order.
"""

import numpy as np

from loan_analytics.core.compiled import kernel

ROWS, SUM, ERROR, MIN, MAX, TIME, LAST = range(7)  # a node's fields


@kernel
def first_above(
    limits: np.ndarray, starts: np.ndarray, keys: np.ndarray, times: np.ndarray
) -> np.ndarray:
    """For each row, the first application of its key whose limit is above the row's time."""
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
    """A node for each application. A row counts from its `first` to just before its `end`."""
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
