"""Search one shard, by whichever path a few trial queries show to be faster."""

from contextlib import nullcontext
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from loan_analytics.neighbours.dense import Tile, fits_float32, tile_ranges
from loan_analytics.neighbours.heap import Heaps, sort_heaps
from loan_analytics.neighbours.threads import chunks_of, in_threads
from loan_analytics.neighbours.tree import Tree
from loan_analytics.neighbours.walk import visiting_order, walk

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
