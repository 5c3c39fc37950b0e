"""Search one shard, by its k-d tree or by brute force, whichever trial queries show is faster."""

from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial

import numpy as np
from numba import njit
from threadpoolctl import threadpool_limits

from loan_analytics.core.compiled import kernel
from loan_analytics.neighbours.tree import (
    COLUMN,
    END,
    LANES,
    LEAF_ROWS,
    LEFT,
    OFFSET,
    PADDING,
    START,
    STRIP,
    VARYING,
    Tree,
    chunks_of,
    in_threads,
    squares_outside,
    sum_squares,
)

# Branch and bound on the k-d tree: nearer child first, and no box beyond the k-th nearest row.

# A max-heap for each query: its k nearest (squared distance, row) pairs so far.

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
    """Find a value that at least k values do not exceed, and few more. Bisection vectorises."""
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
    """Sort each heap, nearest first."""
    for query in range(len(all_rows)):
        distances, rows = all_distances[query], all_rows[query]
        for last in range(len(rows) - 1, 0, -1):
            distance, row = distances[last], rows[last]
            distances[last], rows[last] = distances[0], rows[0]
            replace_top(distances, rows, last, distance, row)


# Box distances are added in any order, so they may round above a row's distance by this much.
_SLACK = 1 + 1e-11
# From this k on, a heap costs more than the scan, so rows wait in a pool that is pruned in bulk.
_POOL_FROM = 16


def visiting_order(tree: Tree, queries: np.ndarray) -> np.ndarray:
    """Order the queries so that those in nearby leaves go together, and find them in cache."""
    return np.argsort(_home_leaves(tree.nodes, tree.cuts, queries))


def walk(tree: Tree, queries: np.ndarray, chosen: np.ndarray, heaps: Heaps) -> int:
    """Update the heaps of the chosen queries. Returns how many rows were scanned."""
    arrays = (tree.nodes, tree.boxes, tree.varying, tree.values, tree.order)
    return _walk(*arrays, tree.first_row, queries, chosen, *heaps)


@kernel
def _home_leaves(nodes: np.ndarray, cuts: np.ndarray, queries: np.ndarray) -> np.ndarray:
    starts = np.empty(len(queries), np.int64)
    for query in range(len(queries)):
        node = 0
        while nodes[node, LEFT]:
            node = nodes[node, LEFT] + (queries[query, nodes[node, COLUMN]] > cuts[node])
        starts[query] = nodes[node, START]
    return starts


@njit(inline="always")
def _box_distance(boxes: np.ndarray, node: int, point: np.ndarray) -> float:
    width = len(point)
    total = squares_outside(point, width // LANES, boxes, 2 * node * width, (2 * node + 1) * width)
    for column in range(width - width % LANES, width):
        gap = point[column] - min(
            max(point[column], boxes[node, 0, column]), boxes[node, 1, column]
        )
        total += gap * gap
    return total


@njit(inline="always")
def _has_the_constants(boxes: np.ndarray, node: int, point: np.ndarray) -> bool:
    """Tell whether the point equals the box wherever that is constant. The loop vectorises."""
    differs = False
    for column in range(len(point)):
        low = boxes[node, 0, column]
        differs |= (low == boxes[node, 1, column]) & (point[column] != low)
    return not differs


@kernel
def _walk(
    nodes: np.ndarray,
    boxes: np.ndarray,
    varying: np.ndarray,
    values: np.ndarray,
    order: np.ndarray,
    first_row: int,
    queries: np.ndarray,
    chosen: np.ndarray,
    all_distances: np.ndarray,
    all_rows: np.ndarray,
) -> int:
    stack, bounds = np.empty(len(nodes) + 1, np.int64), np.empty(len(nodes) + 1)
    is_farther = np.zeros(len(stack), np.bool_)
    sums = np.empty(STRIP)
    targets, offsets = np.empty(queries.shape[1]), np.empty(queries.shape[1], np.int64)
    k, scanned = all_rows.shape[1], 0
    pool, pool_rows = np.empty(len(order)), np.empty(len(order), np.int64)
    for query in chosen:
        point, distances, rows = queries[query], all_distances[query], all_rows[query]
        stack[0], bounds[0], depth = 0, 0.0, 1
        limit, pooled, prune_at = distances[0], 0, k
        while depth:
            depth -= 1
            node = stack[depth]
            if bounds[depth] > limit * _SLACK:
                continue
            left, bound = nodes[node, LEFT], bounds[depth]
            # A nearer child is seldom ruled out, so its box is measured only if it is a leaf.
            if is_farther[depth] or not left:
                bound = _box_distance(boxes, node, point)
                if bound > limit * _SLACK:
                    continue
            if left:
                column = nodes[node, COLUMN]
                value = point[column]
                to_left = value - boxes[left, 1, column]
                to_right = boxes[left + 1, 0, column] - value
                right_first = to_right < to_left
                # In this column, the gap to the farther child takes the place of the parent's.
                gap = max(to_left, to_right)
                own = value - min(max(value, boxes[node, 0, column]), boxes[node, 1, column])
                stack[depth], bounds[depth] = left + 1 - right_first, bound + gap * gap - own * own
                stack[depth + 1], bounds[depth + 1] = left + right_first, bound
                is_farther[depth], is_farther[depth + 1] = True, False
                depth += 2
                continue

            start, size = nodes[node, START], nodes[node, END] - nodes[node, START]
            offset, terms = nodes[node, OFFSET], 0
            if _has_the_constants(boxes, node, point):
                terms = nodes[node, VARYING]
                for term in range(terms):
                    targets[term], offsets[term] = point[varying[node, term]], offset + term * size
            else:
                # A constant column is its gap against zeros, and no term at all if that gap is 0.
                for column in range(len(point)):
                    value, low = point[column], boxes[node, 0, column]
                    varies = low < boxes[node, 1, column]
                    targets[np.uint64(terms)] = value if varies else value - low
                    offsets[np.uint64(terms)] = offset if varies else len(values) - PADDING
                    terms += varies | (value != low)
                    offset += size * varies
            # Only identical rows make a larger leaf. They ascend, so just the first k can win.
            identical = size > LEAF_ROWS
            size = min(size, k) if identical else size
            scanned += size
            for first in range(0, size, STRIP):
                place = 0 if identical else first
                if not sum_squares(sums, limit, terms, targets, offsets, values, place):
                    continue
                for lane in range(min(STRIP, size - first)):
                    row = first_row + order[np.uint64(start + first + lane)]
                    if k >= _POOL_FROM:
                        pool[np.uint64(pooled)], pool_rows[np.uint64(pooled)] = sums[lane], row
                        pooled += sums[lane] <= limit
                    elif sums[lane] <= limit and is_before(sums[lane], row, limit, rows[0]):
                        replace_top(distances, rows, k, sums[lane], row)
                        limit = distances[0]
            if pooled >= prune_at:
                limit, pooled = _prune_pool(pool[:pooled], pool_rows, k)
                prune_at = pooled + pooled // 2
        if pooled > k:
            pooled = _prune_pool(pool[:pooled], pool_rows, k)[1]
        if pooled:
            push_all(distances, rows, pool[:pooled], pool_rows)
    return scanned


@kernel
def _prune_pool(pool: np.ndarray, rows: np.ndarray, k: int) -> tuple[float, int]:
    """Move to the front all rows within a distance that holds k. Returns it, and how many."""
    limit, kept = kth_upper_bound(pool, k), 0
    for place in range(len(pool)):
        distance = pool[place]
        pool[np.uint64(kept)], rows[np.uint64(kept)] = distance, rows[place]
        kept += distance <= limit
    return limit, kept


# Brute force, where the tree cannot prune: a float32 matrix product filters, and float64 ranks.
#
# The product form cancels badly, so it only gives a lower bound on each distance. Rounding the
# inputs to float32 and adding d + 2 products errs by less than (d + 8) * 2^-23 * (|query|^2 +
# |row|^2). The bound subtracts twice that.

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
    """Give a power of two that brings the widest column's range near 1."""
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


_TRIALS = 16
_FEW_QUERIES = 64
# The matrix product handles a row about this many times faster than the tree's walk does.
_DENSE_ADVANTAGE = 7


def search_tree(tree: Tree, queries: np.ndarray, heaps: Heaps, threads: int) -> None:
    """Update each query's heap with this shard's rows."""
    order = visiting_order(tree, queries)
    if len(queries) >= _FEW_QUERIES:
        trials = order[np.linspace(0, len(order) - 1, _TRIALS, dtype=int)]
        copies = heaps[0][trials], heaps[1][trials]
        scanned = walk(tree, queries[trials], np.arange(_TRIALS), copies) / _TRIALS
        if scanned * _DENSE_ADVANTAGE > len(tree) and fits_float32(tree, queries):
            chunks = chunks_of(len(queries), threads)
            with threadpool_limits(1, "blas") if len(chunks) > 1 else nullcontext():
                for start, end in tile_ranges(tree):
                    tile = Tile.from_tree(tree, start, end)
                    in_threads(partial(tile.search, queries, heaps), chunks, threads)
                    del tile  # before the next is built
            return
    # Some regions take far longer than others, so threads draw many small chunks.
    chunks = chunks_of(len(queries), threads if threads == 1 else 8 * threads)
    in_threads(lambda chunk: walk(tree, queries, order[chunk], heaps), chunks, threads)


def sort_neighbours(heaps: Heaps, threads: int) -> Heaps:
    """Turn heaps into distances and rows, nearest first."""
    squares, rows = heaps
    chunks = chunks_of(len(rows), threads)
    in_threads(lambda chunk: sort_heaps(squares[chunk], rows[chunk]), chunks, threads)
    return np.sqrt(squares, out=squares), rows
