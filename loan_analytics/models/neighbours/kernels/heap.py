"""Each query's k best (squared distance, row) pairs so far, with the worst on top."""

import numpy as np
from numba import njit

from loan_analytics.compiled import kernel

Best = tuple[np.ndarray, np.ndarray]


def empty_heaps(queries: int, k: int) -> Best:
    return np.full((queries, k), np.inf), np.full((queries, k), np.iinfo(np.int64).max)


@njit(inline="always")
def is_before(distance: float, row: int, other_distance: float, other_row: int) -> bool:
    return (distance < other_distance) | ((distance == other_distance) & (row < other_row))


@kernel
def replace_top(
    distances: np.ndarray, rows: np.ndarray, size: int, distance: float, row: int
) -> None:
    _sink(distances, rows, size, distance, row, 0)


@kernel
def make_heap(distances: np.ndarray, rows: np.ndarray) -> None:
    for place in range(len(rows) // 2 - 1, -1, -1):
        _sink(distances, rows, len(rows), distances[place], rows[place], place)


@njit(inline="always")
def _sink(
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
    """Nearest first."""
    for query in range(len(all_rows)):
        distances, rows = all_distances[query], all_rows[query]
        for last in range(len(rows) - 1, 0, -1):
            distance, row = distances[last], rows[last]
            distances[last], rows[last] = distances[0], rows[0]
            replace_top(distances, rows, last, distance, row)
