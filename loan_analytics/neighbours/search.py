"""Find each row's nearest training rows: `map_partitions` with scattered shards."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from dask.system import CPU_COUNT

from loan_analytics.cluster.computing import share
from loan_analytics.cluster.partitions import (
    Rows,
    is_lazy,
    map_blocks,
    map_objects,
    meta_of,
    unboxing,
    with_task_boundary,
)
from loan_analytics.core.numbers import to_matrix
from loan_analytics.neighbours.heap import Heaps, empty_heaps
from loan_analytics.neighbours.nearest import search_tree, sort_neighbours
from loan_analytics.neighbours.shards import Shards
from loan_analytics.neighbours.tree import Tree

# Makes a frame from the queries' index, their neighbours' distances and row numbers, and `targets`:
# what is known of each training row, such as its label.
Aggregate = Callable[[pd.Index, np.ndarray, np.ndarray, Any], Any]

# The most neighbours held at once, which bounds memory when k is large.
_MAX_PAIRS = 2**22


class Unordered(partial[Any]):
    """An `Aggregate` that needs only which rows are nearest, which spares sorting them."""


@dataclass(frozen=True, eq=False)
class _QueryBlock:
    """A block of queries on its way through the shards."""

    index: pd.Index
    queries: np.ndarray
    heaps: Heaps | None

    def __sizeof__(self) -> int:
        return self.queries.nbytes + sum(array.nbytes for array in self.heaps or ())


def search(shards: Shards, frame: Rows, k: int, aggregate: Aggregate, targets: Any) -> Rows:
    """Apply `aggregate` to the k nearest training rows of each row."""
    start = partial(_prepare_queries, shards.fill)
    if not is_lazy(frame):
        return _search_locally(shards, start(frame), k, aggregate, targets)
    meta = aggregate(meta_of(frame).index, *empty_heaps(0, k), targets)
    # One shard goes to every worker. Of several, each stays on one, and the queries travel.
    *earlier, last = (tree.stand_in(everywhere=len(shards.held) == 1) for tree in shards.held)
    searches = map_objects(start, frame)
    for tree in earlier:
        searches = map_objects(unboxing(partial(_through_shard, k, 1)), searches, tree)
        searches = with_task_boundary(searches)  # or one task would need all the shards at once
    aggregating = unboxing(partial(_last_shard, k, aggregate, 1))
    return map_blocks(aggregating, searches, last, share(targets), meta=meta)


def search_leave_one_out(
    shards: Shards, rows: np.ndarray, values: np.ndarray, k: int, aggregate: Aggregate, targets: Any
) -> Any:
    """As `search`, in this process, for training rows, none of which is its own neighbour."""
    queries = _QueryBlock(pd.Index(rows), values, None)
    return _search_locally(shards, queries, k + 1, partial(_without_self, aggregate), targets)


def as_pairs(index: pd.Index, distances: np.ndarray, rows: np.ndarray, _: Any) -> pd.DataFrame:
    """A row for each query and neighbour."""
    k = rows.shape[1]
    ranks = np.tile(np.arange(1, k + 1), len(rows))
    pairs = {"rank": ranks, "distance": distances.ravel(), "neighbor": rows.ravel()}
    return pd.DataFrame(pairs, index=index.repeat(k))


def _search_locally(
    shards: Shards, state: _QueryBlock, k: int, aggregate: Aggregate, targets: Any
) -> Any:
    trees = shards.trees()
    for _ in shards.held[:-1]:
        state = _through_shard(k, CPU_COUNT, state, next(trees))
    return _last_shard(k, aggregate, CPU_COUNT, state, next(trees), targets)


def _prepare_queries(fill: np.ndarray, block: pd.DataFrame) -> _QueryBlock:
    queries = np.array(to_matrix(block), order="C")
    np.copyto(queries, fill, where=np.isnan(queries))
    queries[:, np.isnan(fill)] = 0
    return _QueryBlock(block.index, queries, None)


def _through_shard(k: int, threads: int, state: _QueryBlock, tree: Tree) -> _QueryBlock:
    queries, heaps = _slice_of(state, k, slice(None))
    search_tree(tree, queries, heaps, threads)
    return _QueryBlock(state.index, queries, heaps)


def _last_shard(
    k: int, aggregate: Aggregate, threads: int, state: _QueryBlock, tree: Tree, targets: Any
) -> Any:
    step = max(1, _MAX_PAIRS // k)
    parts = [slice(start, start + step) for start in range(0, len(state.index) or 1, step)]
    results = []
    for part in parts:
        queries, heaps = _slice_of(state, k, part)
        search_tree(tree, queries, heaps, threads)
        ranked = heaps if isinstance(aggregate, Unordered) else sort_neighbours(heaps, threads)
        results.append(aggregate(state.index[part], *ranked, targets))
    return results[0] if len(results) == 1 else pd.concat(results)


def _slice_of(state: _QueryBlock, k: int, part: slice) -> tuple[np.ndarray, Heaps]:
    """Some of the queries, with heaps of their own: a task may run again on the same input."""
    queries = np.require(state.queries[part], requirements=["C", "A", "W"])
    if state.heaps is None:
        return queries, empty_heaps(len(queries), k)
    return queries, (state.heaps[0][part].copy(), state.heaps[1][part].copy())


def _without_self(
    aggregate: Aggregate, index: pd.Index, distances: np.ndarray, rows: np.ndarray, targets: Any
) -> Any:
    others = rows != index.to_numpy()[:, None]
    others[others.all(axis=1), -1] = False  # earlier duplicates crowded the row itself out
    shape = (len(rows), rows.shape[1] - 1)
    return aggregate(index, distances[others].reshape(shape), rows[others].reshape(shape), targets)
