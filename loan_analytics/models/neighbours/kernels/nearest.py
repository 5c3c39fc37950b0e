"""Search one shard, by whichever path a few trial queries show to be faster."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from loan_analytics.models.neighbours.kernels.dense import Tile, fits_float32, tile_ranges
from loan_analytics.models.neighbours.kernels.heap import Best, sort_heaps
from loan_analytics.models.neighbours.kernels.tree import Tree
from loan_analytics.models.neighbours.kernels.walk import visiting_order, walk

_TRIALS = 16
_FEW_QUERIES = 64
# The product handles a row about this many times faster than the walk does.
_DENSE_ADVANTAGE = 7


def improve(tree: Tree, queries: np.ndarray, best: Best, threads: int) -> None:
    """Let this shard's rows into each query's heap."""
    order = visiting_order(tree, queries)
    if len(queries) >= _FEW_QUERIES:
        trials = order[np.linspace(0, len(order) - 1, _TRIALS, dtype=int)]
        copies = best[0][trials], best[1][trials]
        scanned = walk(tree, queries[trials], np.arange(_TRIALS), copies) / _TRIALS
        if scanned * _DENSE_ADVANTAGE > len(tree) and fits_float32(tree, queries):
            shares = _shares(len(queries), threads)
            with threadpool_limits(1, "blas") if len(shares) > 1 else nullcontext():
                for start, end in tile_ranges(tree):
                    _in_threads(
                        partial(Tile.from_tree(tree, start, end).search, queries, best),
                        shares,
                        threads,
                    )
            return
    # Some regions take far longer than others, so threads draw many small shares.
    shares = _shares(len(queries), threads if threads == 1 else 8 * threads)
    _in_threads(lambda share: walk(tree, queries, order[share], best), shares, threads)


def in_order(best: Best, threads: int) -> Best:
    """Turn heaps into distances and rows, nearest first."""
    squares, rows = best
    _in_threads(
        lambda share: sort_heaps(squares[share], rows[share]), _shares(len(rows), threads), threads
    )
    return np.sqrt(squares, out=squares), rows


def _shares(queries: int, threads: int) -> list[slice]:
    count = max(1, min(threads, queries // _FEW_QUERIES))
    return [slice(a, b) for a, b in pairwise(queries * i // count for i in range(count + 1))]


def _in_threads(work: Callable[[slice], Any], shares: Sequence[slice], threads: int) -> None:
    if len(shares) == 1:
        work(shares[0])
        return
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(work, shares))
