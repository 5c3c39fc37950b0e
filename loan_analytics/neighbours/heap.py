"""A max-heap for each query: its k nearest (squared distance, row) pairs so far."""

import numpy as np
from numba import njit

from loan_analytics.core.compiled import kernel

Heaps = tuple[np.ndarray, np.ndarray]  # squared distances and rows, each queries × k
_NO_ROW = np.iinfo(np.int64).max


def empty_heaps(queries: int, k: int) -> Heaps:
    return np.full((queries, k), np.inf), np.full((queries, k), _NO_ROW)


@njit(inline="always")
def is_before(distance: float, row: int, other_distance: float, other_row: int) -> bool:
    return (distance < other_distance) | ((distance == other_distance) & (row < other_row))


@kernel
def replace_top(
    distances: np.ndarray, rows: np.ndarray, size: int, distance: float, row: int
) -> None:
    _sift_down(distances, rows, size, distance, row, 0)


@kernel
def push_all(
    distances: np.ndarray, rows: np.ndarray, found: np.ndarray, numbers: np.ndarray
) -> None:
    """Offer one heap the rows with these numbers, at the distances found."""
    k = len(rows)
    taken = k if len(found) >= k and rows.min() == _NO_ROW else 0
    for place in range(taken):  # an empty heap is quicker filled at once
        distances[place], rows[place] = found[place], numbers[place]
    for place in range(taken // 2 - 1, -1, -1):
        _sift_down(distances, rows, k, distances[place], rows[place], place)
    for place in range(taken, len(found)):
        if is_before(found[place], numbers[place], distances[0], rows[0]):
            _sift_down(distances, rows, k, found[place], numbers[place], 0)


@kernel
def kth_upper_bound(values: np.ndarray, k: int) -> float:
    """A value that at least k values do not exceed, and few more than k. Bisection vectorises."""
    low = high = values[0]
    for value in values:
        low, high = min(low, value), max(high, value)
    for _ in range(24):
        middle = values.dtype.type((low + high) / 2)
        within = 0
        for place in range(len(values)):
            within += values[place] <= middle
        if within < k:
            low = middle
        else:
            high = middle
            if within <= k + k // 32:
                break
    return high


@njit(inline="always")
def _sift_down(
    distances: np.ndarray, rows: np.ndarray, size: int, distance: float, row: int, place: int
) -> None:
    child = 2 * place + 1
    while child < size:
        if child + 1 < size:
            child += is_before(distances[child], rows[child], distances[child + 1], rows[child + 1])
        if not is_before(distance, row, distances[child], rows[child]):
            break
        distances[place], rows[place] = distances[child], rows[child]
        place, child = child, 2 * child + 1
    distances[place], rows[place] = distance, row


@kernel
def sort_heaps(all_distances: np.ndarray, all_rows: np.ndarray) -> None:
    """Heapsort, nearest first."""
    for query in range(len(all_rows)):
        distances, rows = all_distances[query], all_rows[query]
        for last in range(len(rows) - 1, 0, -1):
            distance, row = distances[last], rows[last]
            distances[last], rows[last] = distances[0], rows[0]
            replace_top(distances, rows, last, distance, row)
