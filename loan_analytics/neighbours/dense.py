"""Brute force, where the tree cannot prune: a float32 matrix product filters, and float64 ranks.

The product form cancels badly, so it only gives a lower bound on each distance. Rounding the inputs
to float32 and adding d + 2 products errs by less than (d + 8) * 2^-23 * (|query|^2 + |row|^2). The
bound subtracts twice that.
"""

from dataclasses import dataclass

import numpy as np

from loan_analytics.core.compiled import kernel
from loan_analytics.neighbours.heap import Heaps, kth_upper_bound, push_all
from loan_analytics.neighbours.tree import Tree

TILE_QUERIES = 256
_TILE_ROWS = 2**16
_TILE_CELLS = 2**23
_UNDERFLOW = 1e-30
_LARGEST = 1e12  # in scaled units; beyond it, float32 squares could overflow


@dataclass(frozen=True, eq=False)
class Tile:
    """A run of training rows, ready to be multiplied by queries."""

    exact: np.ndarray
    row_numbers: np.ndarray
    centre: np.ndarray
    scale: float
    single: np.ndarray  # a row is (-2 * scaled values, its squared length less the error, 1)
    errors: np.ndarray  # how far above its lower bound a row's part of the distance can lie

    @classmethod
    def from_tree(cls, tree: Tree, start: int, end: int) -> "Tile":
        exact = tree.take(tree.order[start:end])
        centre, scale = exact.mean(axis=0), _scale(tree)
        single, errors = _to_single_precision(exact, centre, scale, for_queries=False)
        row_numbers = tree.first_row + tree.order[start:end].astype(np.int64)
        return cls(exact, row_numbers, centre, scale, single, errors)

    def search(self, queries: np.ndarray, heaps: Heaps, chunk: slice) -> None:
        bounds = np.empty((TILE_QUERIES, len(self.exact)), np.float32)
        for start in range(chunk.start, chunk.stop, TILE_QUERIES):
            part = slice(start, min(chunk.stop, start + TILE_QUERIES))
            single, errors = _to_single_precision(
                queries[part], self.centre, self.scale, for_queries=True
            )
            np.matmul(single, self.single.T, out=bounds[: len(single)])
            _rank(
                bounds, errors, self.errors, self.scale**2, queries[part], self.exact,
                self.row_numbers, heaps[0][part], heaps[1][part],
            )  # fmt: skip


def tile_ranges(tree: Tree) -> list[tuple[int, int]]:
    size = max(1024, min(_TILE_ROWS, _TILE_CELLS // tree.boxes.shape[2]))
    return [(start, min(len(tree), start + size)) for start in range(0, len(tree), size)]


def fits_float32(tree: Tree, queries: np.ndarray) -> bool:
    scale = _scale(tree)
    return 1e-100 < scale < 1e100 and np.abs(queries - tree.boxes[0, 0]).max() * scale < _LARGEST


def _scale(tree: Tree) -> float:
    """A power of two that brings the widest column's range near 1."""
    exponent = np.frexp((tree.boxes[0, 1] - tree.boxes[0, 0]).max())[1]
    return 2.0 ** -max(int(exponent), -1000)


def _to_single_precision(
    matrix: np.ndarray, centre: np.ndarray, scale: float, for_queries: bool
) -> tuple[np.ndarray, np.ndarray]:
    width = matrix.shape[1]
    single = np.ones((len(matrix), width + 2), np.float32)
    scaled = single[:, :width]
    np.multiply(matrix - centre, scale, out=scaled, casting="same_kind")
    lengths = np.einsum("ij,ij->i", scaled, scaled, dtype=np.float64)
    errors = lengths * (width + 8) * 2.0**-22 + _UNDERFLOW
    single[:, width + for_queries] = lengths - errors
    if not for_queries:
        scaled *= -2
    return single, (2 * errors).astype(np.float32)


@kernel
def _rank(
    lower_bounds: np.ndarray,
    query_errors: np.ndarray,
    row_errors: np.ndarray,
    squared_scale: float,
    queries: np.ndarray,
    exact: np.ndarray,
    row_numbers: np.ndarray,
    all_distances: np.ndarray,
    all_rows: np.ndarray,
) -> None:
    size, k = len(exact), all_rows.shape[1]
    groups = min(size, max(512, 4 * k))
    lowest, upper_bounds = np.empty(groups, np.float32), np.empty(groups, np.float32)
    group_errors = np.zeros(groups, np.float32)
    for row in range(size):
        group_errors[row % groups] = max(group_errors[row % groups], row_errors[row])
    shortlist, measured = np.empty(size + 1, np.int64), np.empty(size)
    for query in range(len(queries)):
        bounds, point = lower_bounds[query], queries[query]
        distances, rows = all_distances[query], all_rows[query]
        # Row r is in group r % groups. At least k rows lie within the k-th least upper bound.
        for group in range(groups):
            lowest[group] = bounds[group]
        for start in range(groups, size, groups):
            stretch = bounds[start : start + groups]
            for group in range(len(stretch)):
                lowest[group] = stretch[group] if stretch[group] < lowest[group] else lowest[group]
        limit = distances[0] * squared_scale
        if k <= groups:
            for group in range(groups):
                upper_bounds[group] = lowest[group] + group_errors[group]
            limit = min(limit, kth_upper_bound(upper_bounds, k) + query_errors[query])
        listed = 0
        for group in range(groups):
            if lowest[group] <= limit:
                for row in range(group, size, groups):
                    shortlist[listed] = row
                    listed += bounds[row] <= limit
        # Apart from the heap's branches, so that the sums of several rows overlap.
        for place in range(listed):
            values, distance = exact[shortlist[place]], 0.0
            for column in range(len(point)):
                gap = point[column] - values[column]
                distance += gap * gap
            measured[place], shortlist[place] = distance, row_numbers[shortlist[place]]
        push_all(distances, rows, measured[:listed], shortlist)
