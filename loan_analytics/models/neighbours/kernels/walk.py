"""Search a tree, nearer child first, skipping every box that lies beyond the k-th best."""

import numpy as np
from numba import njit

from loan_analytics.compiled import kernel
from loan_analytics.models.neighbours.kernels.heap import (
    Best,
    admit,
    is_before,
    kth_ceiling,
    replace_top,
)
from loan_analytics.models.neighbours.kernels.lanes import (
    LANES,
    STRIP,
    squares_outside,
    sum_squares,
)
from loan_analytics.models.neighbours.kernels.tree import (
    COLUMN,
    END,
    LEAF_ROWS,
    LEFT,
    OFFSET,
    PADDING,
    START,
    Tree,
)

# Box distances are added in any order, so they may round above a row's distance by this much.
_SLACK = 1 + 1e-11
# From this k on, a heap costs more than the scan, so rows wait in a pool that is thinned in bulk.
_POOL_FROM = 16


def visiting_order(tree: Tree, queries: np.ndarray) -> np.ndarray:
    """Queries that fall in nearby leaves go together, and find those leaves in cache."""
    return np.argsort(_home_leaves(tree.nodes, tree.cuts, queries))


def walk(tree: Tree, queries: np.ndarray, chosen: np.ndarray, best: Best) -> int:
    """Improve the heaps of the chosen queries. Returns how many rows were scanned."""
    arrays = (tree.nodes, tree.boxes, tree.values, tree.order)
    return _walk(*arrays, tree.first_row, queries, chosen, *best)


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
def _to_box(boxes: np.ndarray, node: int, point: np.ndarray) -> float:
    width = len(point)
    total = squares_outside(point, width // LANES, boxes, 2 * node * width, (2 * node + 1) * width)
    for column in range(width - width % LANES, width):
        gap = point[column] - min(
            max(point[column], boxes[node, 0, column]), boxes[node, 1, column]
        )
        total += gap * gap
    return total


@kernel
def _walk(
    nodes: np.ndarray,
    boxes: np.ndarray,
    values: np.ndarray,
    order: np.ndarray,
    first_row: int,
    queries: np.ndarray,
    chosen: np.ndarray,
    all_distances: np.ndarray,
    all_rows: np.ndarray,
) -> int:
    waiting, bounds = np.empty(len(nodes) + 1, np.int64), np.empty(len(nodes) + 1)
    sums = np.empty(STRIP)
    targets, offsets = np.empty(queries.shape[1]), np.empty(queries.shape[1], np.int64)
    k, scanned = all_rows.shape[1], 0
    pool, pool_rows = np.empty(len(order)), np.empty(len(order), np.int64)
    for query in chosen:
        point, distances, rows = queries[query], all_distances[query], all_rows[query]
        waiting[0], bounds[0], depth = 0, 0.0, 1
        limit, pooled, due = distances[0], 0, k
        while depth:
            depth -= 1
            node = waiting[depth]
            if bounds[depth] > limit * _SLACK:
                continue
            left = nodes[node, LEFT]
            if left:
                to_left, to_right = _to_box(boxes, left, point), _to_box(boxes, left + 1, point)
                right_first = to_right < to_left
                waiting[depth], bounds[depth] = left + 1 - right_first, max(to_left, to_right)
                waiting[depth + 1], bounds[depth + 1] = left + right_first, min(to_left, to_right)
                depth += 2
                continue

            start, size = nodes[node, START], nodes[node, END] - nodes[node, START]
            offset, terms = nodes[node, OFFSET], 0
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
            if pooled >= due:
                limit, pooled = _thin(pool[:pooled], pool_rows, k)
                due = pooled + pooled // 2
        if pooled > k:
            pooled = _thin(pool[:pooled], pool_rows, k)[1]
        if pooled:
            admit(distances, rows, pool[:pooled], pool_rows)
    return scanned


@kernel
def _thin(pool: np.ndarray, rows: np.ndarray, k: int) -> tuple[float, int]:
    """Move to the front all rows within a distance that holds k. Returns it, and how many."""
    limit, kept = kth_ceiling(pool, k), 0
    for place in range(len(pool)):
        distance = pool[place]
        pool[np.uint64(kept)], rows[np.uint64(kept)] = distance, rows[place]
        kept += distance <= limit
    return limit, kept
