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
    unfused,
)
from loan_analytics.models.neighbours.kernels.heap import Best, empty_heaps
from loan_analytics.models.neighbours.kernels.nearest import improve, in_order
from loan_analytics.models.neighbours.kernels.tree import Tree
from loan_analytics.models.neighbours.shards import Shards
from loan_analytics.values.numbers import to_matrix

# Makes a frame from the queries' index, their distances and training rows, and an `about` object.
Finish = Callable[[pd.Index, np.ndarray, np.ndarray, Any], Any]

# The most neighbours held at once, which bounds memory when k is large.
_MOST_PAIRS = 2**22


class Unordered(partial[Any]):
    """A `Finish` that needs only which rows are nearest, which spares sorting them."""


@dataclass(frozen=True, eq=False)
class _Search:
    """A block of queries on its way through the shards."""

    index: pd.Index
    queries: np.ndarray
    best: Best | None

    def __sizeof__(self) -> int:
        return self.queries.nbytes + sum(array.nbytes for array in self.best or ())


def search(shards: Shards, frame: Rows, k: int, finish: Finish, about: Any) -> Rows:
    """Apply `finish` to the k nearest of each row. `about` is what it needs to know of them."""
    start = partial(_start, shards.fill)
    if not is_lazy(frame):
        return _search_here(shards, start(frame), k, finish, about)
    meta = finish(meta_of(frame).index, *empty_heaps(0, k), about)
    # One shard goes to every worker. Of several, each stays on one, and the queries travel.
    *earlier, last = (share(tree, everywhere=len(shards.held) == 1) for tree in shards.trees())
    searches = map_objects(start, frame)
    for tree in earlier:
        searches = map_objects(unboxing(partial(_through_shard, k, 1)), searches, tree)
        searches = unfused(searches)  # or one task would need all the shards at once
    finishing = unboxing(partial(_last_shard, k, finish, 1))
    return map_blocks(finishing, searches, last, share(about), meta=meta)


def search_others(
    shards: Shards, rows: np.ndarray, values: np.ndarray, k: int, finish: Finish, about: Any
) -> Any:
    """As `search`, in this process, for training rows that may not be their own neighbours."""
    queries = _Search(pd.Index(rows), values, None)
    return _search_here(shards, queries, k + 1, partial(_without_self, finish), about)


def as_pairs(index: pd.Index, distances: np.ndarray, rows: np.ndarray, _: Any) -> pd.DataFrame:
    """A row for each query and neighbour."""
    k = rows.shape[1]
    ranks = np.tile(np.arange(1, k + 1), len(rows))
    pairs = {"rank": ranks, "distance": distances.ravel(), "neighbor": rows.ravel()}
    return pd.DataFrame(pairs, index=index.repeat(k))


def _search_here(shards: Shards, state: _Search, k: int, finish: Finish, about: Any) -> Any:
    trees = shards.trees()
    for _ in shards.held[:-1]:
        state = _through_shard(k, CPU_COUNT, state, next(trees))
    return _last_shard(k, finish, CPU_COUNT, state, next(trees), about)


def _start(fill: np.ndarray, block: pd.DataFrame) -> _Search:
    queries = np.array(to_matrix(block), order="C")
    np.copyto(queries, fill, where=np.isnan(queries))
    queries[:, np.isnan(fill)] = 0
    return _Search(block.index, queries, None)


def _through_shard(k: int, threads: int, state: _Search, tree: Tree) -> _Search:
    queries, best = _part(state, k, slice(None))
    improve(tree, queries, best, threads)
    return _Search(state.index, queries, best)


def _last_shard(
    k: int, finish: Finish, threads: int, state: _Search, tree: Tree, about: Any
) -> Any:
    step = max(1, _MOST_PAIRS // k)
    parts = [slice(start, start + step) for start in range(0, len(state.index) or 1, step)]
    results = []
    for part in parts:
        queries, best = _part(state, k, part)
        improve(tree, queries, best, threads)
        ranked = best if isinstance(finish, Unordered) else in_order(best, threads)
        results.append(finish(state.index[part], *ranked, about))
    return results[0] if len(results) == 1 else pd.concat(results)


def _part(state: _Search, k: int, part: slice) -> tuple[np.ndarray, Best]:
    """Some of the queries, with heaps of their own: a task may run again on the same input."""
    queries = np.require(state.queries[part], requirements=["C", "A", "W"])
    if state.best is None:
        return queries, empty_heaps(len(queries), k)
    return queries, (state.best[0][part].copy(), state.best[1][part].copy())


def _without_self(
    finish: Finish, index: pd.Index, distances: np.ndarray, rows: np.ndarray, about: Any
) -> Any:
    others = rows != index.to_numpy()[:, None]
    others[others.all(axis=1), -1] = False  # earlier duplicates crowded the row itself out
    shape = (len(rows), rows.shape[1] - 1)
    return finish(index, distances[others].reshape(shape), rows[others].reshape(shape), about)
