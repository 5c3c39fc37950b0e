"""Branch and bound on the k-d tree: nearer child first, and no box beyond the k-th nearest row."""

import numpy as np
from numba import njit

from loan_analytics.core.compiled import kernel
from loan_analytics.neighbours.heap import Heaps, is_before, kth_upper_bound, push_all, replace_top
from loan_analytics.neighbours.lanes import LANES, STRIP, squares_outside, sum_squares
from loan_analytics.neighbours.tree import (
    COLUMN,
    END,
    LEAF_ROWS,
    LEFT,
    OFFSET,
    PADDING,
    START,
    VARYING,
    Tree,
)

# Box distances are added in any order, so they may round above a row's distance by this much.
_SLACK = 1 + 1e-11
# From this k on, a heap costs more than the scan, so rows wait in a pool that is pruned in bulk.
_POOL_FROM = 16


def visiting_order(tree: Tree, queries: np.ndarray) -> np.ndarray:
    """Queries that fall in nearby leaves go together, and find those leaves in cache."""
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
    """Whether the point equals the box wherever that is constant. This loop vectorises."""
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
                to_left, to_right = (
                    value - boxes[left, 1, column],
                    boxes[left + 1, 0, column] - value,
                )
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
