"""Find each row's nearest training rows: `map_partitions` with scattered shards."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import dask
import numpy as np
import pandas as pd
from dask.system import CPU_COUNT
from scipy.special import expit

from loan_analytics.cluster.computing import (
    Shared,
    concat_filled,
    cores,
    current_client,
    persist,
    results_of,
    share,
)
from loan_analytics.cluster.dask_internals import is_shuffled
from loan_analytics.cluster.partitions import (
    Lazy,
    Rows,
    add_up,
    is_lazy,
    map_blocks,
    map_objects,
    meta_of,
    stream_objects,
    unboxing,
    with_task_boundary,
)
from loan_analytics.core.columns import LABEL, POSITION
from loan_analytics.core.compiled import kernel
from loan_analytics.core.output import Spool
from loan_analytics.core.values import to_finite, to_matrix
from loan_analytics.neighbours.nearest import Heaps, empty_heaps, search_tree, sort_neighbours
from loan_analytics.neighbours.tree import Tree, build_tree, chunks_of, in_threads
from loan_analytics.split import draws

# The training rows of a kNN model, held by the client in shards, each with its k-d tree.

_SHARD_SETTING = "loan-analytics.shard-size"
_SHARD_SIZE = "192MiB"
_CACHED_ROWS = 1000  # no power of two, whose columns would compete for the same lines of cache

# A list of columns, or a matrix with a row for each.
ColumnArrays = list[np.ndarray] | np.ndarray


@dataclass(frozen=True, eq=False)
class Shards:
    held: list[Shared[Tree]]  # on the client's disk, if there are several
    fill: np.ndarray  # each column's mean; NaN for one that is all blank, and so ignored
    rows: int

    @classmethod
    def collect(cls, blocks: Iterable[ColumnArrays], width: int) -> "Shards":
        """Index, in this process, blocks that may have blanks."""
        parts: list[Any] = []
        totals, rows = np.zeros((2, width)), 0
        for columns, is_last in _regroup(blocks, width):
            totals += _sums_and_counts(columns)
            parts.append((rows, columns) if is_last else Spool([(rows, columns)]))
            rows += len(columns[0])
        trees = (_tree_of(_means(totals), CPU_COUNT, *_loaded(part)) for part in parts)
        return cls([Shared(tree, on_disk=len(parts) > 1) for tree in trees], _means(totals), rows)

    @classmethod
    def on_workers(cls, blocks: Lazy, lengths: list[int], width: int) -> "Shards":
        """Index the workers' blocks where they are. The client only gets a copy of each tree."""
        starts, size = np.cumsum([0, *lengths]), _shard_rows(width)

        def shards() -> Iterator[tuple[int, Any]]:
            parts = blocks.to_delayed(optimize_graph=False)
            for first in range(0, starts[-1], size):
                own = np.flatnonzero((starts[1:] > first) & (starts[:-1] < first + size))
                boxes = [parts[place] for place in own]
                yield first, dask.delayed(_cut_out)(first - starts[own[0]], size, *boxes)

        sums = results_of(lambda: [dask.delayed(_sums_and_counts)(each) for _, each in shards()])
        fill = _means(add_up([totals for _, totals in sums]))
        trees = results_of(lambda: [dask.delayed(_tree_of)(fill, 1, *each) for each in shards()])
        return cls([Shared(tree, True, sent) for sent, tree in trees], fill, int(starts[-1]))

    def trees(self) -> Iterator[Tree]:
        return (tree.value() for tree in self.held)

    def free_workers(self) -> None:
        for tree in self.held:
            tree.free_workers()

    def take(self, rows: np.ndarray) -> np.ndarray:
        """Take these training rows, whose positions must be ascending."""
        parts = []
        for tree in self.trees():
            own = rows[(rows >= tree.first_row) & (rows < tree.first_row + len(tree))]
            parts.append(tree.take(own - tree.first_row))
        return np.vstack(parts)

    def state(self) -> dict[str, Any]:
        """Store the rows, and not the trees, so that the search stays free to change."""
        return {"fill": self.fill, "rows": (tree.matrix() for tree in self.trees())}

    @classmethod
    def restore(cls, state: dict[str, Any], width: int) -> "Shards":
        def checked(matrix: np.ndarray) -> np.ndarray:
            # The kernels do not check their bounds.
            if matrix.shape[1:] != (width,) or not -1e150 <= matrix.min() <= matrix.max() <= 1e150:
                raise ValueError("training rows of the wrong shape or size")
            return np.ascontiguousarray(matrix, float)

        fill = state["fill"].astype(float).reshape(width)
        checked(np.nan_to_num(fill, posinf=np.inf, neginf=-np.inf)[None])
        held, rows = [], 0
        for matrix in map(checked, state["rows"]):
            tree = build_tree(matrix, rows, CPU_COUNT)
            held.append(Shared(tree, on_disk=len(state["rows"]) > 1))
            rows += len(tree)
        return cls(held, fill, rows)


def compact_columns(block: pd.DataFrame) -> list[np.ndarray]:
    """Store each column as bytes where that loses nothing, since most are flags."""
    columns = []
    for _, column in block.items():
        values = to_finite(column)
        with np.errstate(invalid="ignore"):
            small = values.astype(np.uint8)
        columns.append(small if np.array_equal(small, values) else values)
    return columns


def indexed(rows: Rows, width: int) -> tuple[Shards, pd.Series]:
    """Index the training rows, and give their labels, which are their last column."""
    if not is_lazy(rows):
        return Shards.collect([to_matrix(rows.iloc[:, :-1]).T], width), rows[LABEL]
    blocks, most, labels = map_objects(_training_block, rows), math.inf, []
    # A shuffled block that is lost may come back in another order than its labels.
    if current_client() and not is_shuffled(rows):
        (blocks,), most = persist(blocks), _shard_rows(width) / rows.npartitions

    def features() -> Iterator[Any]:
        for columns, own in stream_objects(unboxing(partial(_if_few, most)), lambda: blocks):
            labels.append(own)
            yield columns

    # One shard is built sooner on all the client's cores than on one worker.
    parts = features() if most == math.inf else list(features())
    if most < max(map(len, labels), default=0):
        return Shards.on_workers(blocks, list(map(len, labels)), width), concat_filled(labels)
    return Shards.collect(parts, width), concat_filled(labels)


def _training_block(block: pd.DataFrame) -> tuple[list[np.ndarray], pd.Series]:
    return compact_columns(block.drop(columns=LABEL)), block[LABEL].reset_index(drop=True)


def _if_few(most: float, block: tuple[Any, pd.Series]) -> tuple[Any, pd.Series]:
    return block if len(block[1]) <= most else (None, block[1])


def _cut_out(start: int, size: int, *boxes: pd.Series) -> ColumnArrays:
    return _rows(_joined([box.iloc[0][0] for box in boxes]), start, start + size)


def _shard_rows(width: int) -> int:
    size = dask.utils.parse_bytes(dask.config.get(_SHARD_SETTING, _SHARD_SIZE))
    return max(1, size // (8 * width))


def _means(totals: np.ndarray) -> np.ndarray:
    return totals[0] / np.where(totals[1] > 0, totals[1], np.nan)


def _regroup(blocks: Iterable[ColumnArrays], width: int) -> Iterator[tuple[ColumnArrays, bool]]:
    """Yield shards of a fixed size, whatever the blocks were, and whether each is the last."""
    capacity = _shard_rows(width)
    pieces: list[ColumnArrays] = []
    room = capacity
    for columns in blocks:
        while len(columns[0]):
            if not room:
                yield _joined(pieces), False
                pieces, room = [], capacity
            pieces.append(_rows(columns, 0, room))
            columns = _rows(columns, room, None)
            room -= len(pieces[-1][0])
    if pieces:
        yield _joined(pieces), True


def _joined(pieces: list[ColumnArrays]) -> ColumnArrays:
    return pieces[0] if len(pieces) == 1 else list(map(np.concatenate, zip(*pieces, strict=True)))


def _rows(columns: ColumnArrays, start: int, stop: int | None) -> ColumnArrays:
    if isinstance(columns, list):
        return [column[start:stop] for column in columns]
    return columns[:, start:stop]


def _sums_and_counts(columns: ColumnArrays) -> np.ndarray:
    """Add up and count the filled values. Another order would move the means' last bits."""
    sums, counts = np.zeros(len(columns)), np.full(len(columns), len(columns[0]))
    for start in range(0, len(columns[0]), _CACHED_ROWS):
        _add_rows(np.asarray(_rows(columns, start, start + _CACHED_ROWS), float), sums)
    for place in np.flatnonzero(np.isnan(sums)):
        values = columns[place][~np.isnan(columns[place])]
        sums[place], counts[place] = values.sum(), len(values)
    return np.array([sums, counts])


@kernel
def _add_rows(columns: np.ndarray, sums: np.ndarray) -> None:
    for row in range(columns.shape[1]):
        for column in range(len(sums)):
            sums[column] += columns[column, row]


def _tree_of(fill: np.ndarray, threads: int, first_row: int, columns: ColumnArrays) -> Tree:
    matrix, means = np.empty((len(columns[0]), len(columns))), np.nan_to_num(fill)

    def copy(chunk: slice) -> None:
        for start in range(chunk.start, chunk.stop, _CACHED_ROWS):
            stop = min(start + _CACHED_ROWS, chunk.stop)
            _transpose(np.asarray(_rows(columns, start, stop), float), means, matrix[start:stop])

    in_threads(copy, chunks_of(len(matrix), threads), threads)
    return build_tree(matrix, first_row, threads)


@kernel
def _transpose(columns: np.ndarray, means: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(out)):
        for column in range(len(means)):
            value = columns[column, row]
            out[row, column] = means[column] if np.isnan(value) else value


def _loaded(held: Any) -> Any:
    return held[0] if isinstance(held, Spool) else held


# Makes a frame from the queries' index, their neighbours' distances and row numbers, and `targets`:
# what is known of each training row, such as its label.
Vote = Callable[[pd.Index, np.ndarray, np.ndarray, Any], Any]

# The most neighbours held at once, which bounds memory when k is large.
_MAX_PAIRS = 2**22
_MOST_PIECES = 8


class Unordered(partial[Any]):
    """A `Vote` that needs only which rows are nearest, which spares sorting them."""


@dataclass(frozen=True, eq=False)
class _QueryBlock:
    """A block of queries on its way through the shards."""

    index: pd.Index
    queries: np.ndarray
    heaps: Heaps | None

    def __sizeof__(self) -> int:
        return self.queries.nbytes + sum(array.nbytes for array in self.heaps or ())


def search(shards: Shards, frame: Rows, k: int, aggregate: Vote, targets: Any) -> Rows:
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
    # Cores that would have no block share each block's queries.
    pieces, targets = min(_MOST_PIECES, max(1, cores() // frame.npartitions)), share(targets)
    found = [
        map_blocks(
            unboxing(partial(_last_shard, k, aggregate, 1, piece=piece, pieces=pieces)),
            searches, last, targets, meta=meta,
        )
        for piece in range(pieces)
    ]  # fmt: skip
    return found[0] if pieces == 1 else map_blocks(_stacked, *found, meta=meta)


def _stacked(*pieces: Any) -> Any:
    return concat_filled(list(pieces))


def search_leave_one_out(
    shards: Shards, rows: np.ndarray, values: np.ndarray, k: int, aggregate: Vote, targets: Any
) -> Any:
    """Search in this process for training rows, none of which is its own neighbour."""
    queries = _QueryBlock(pd.Index(rows), values, None)
    return _search_locally(shards, queries, k + 1, partial(_without_self, aggregate), targets)


def as_pairs(index: pd.Index, distances: np.ndarray, rows: np.ndarray, _: Any) -> pd.DataFrame:
    """Give a row for each query and neighbour."""
    k = rows.shape[1]
    ranks = np.tile(np.arange(1, k + 1), len(rows))
    pairs = {"rank": ranks, "distance": distances.ravel(), "neighbor": rows.ravel()}
    return pd.DataFrame(pairs, index=index.repeat(k))


def _search_locally(
    shards: Shards, state: _QueryBlock, k: int, aggregate: Vote, targets: Any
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
    k: int,
    aggregate: Vote,
    threads: int,
    state: _QueryBlock,
    tree: Tree,
    targets: Any,
    piece: int = 0,
    pieces: int = 1,
) -> Any:
    step = max(1, _MAX_PAIRS // k)
    first, end = (len(state.index) * each // pieces for each in (piece, piece + 1))
    parts = [slice(at, min(end, at + step)) for at in range(first, max(end, first + 1), step)]
    results = []
    for part in parts:
        queries, heaps = _slice_of(state, k, part)
        search_tree(tree, queries, heaps, threads)
        ranked = heaps if isinstance(aggregate, Unordered) else sort_neighbours(heaps, threads)
        results.append(aggregate(state.index[part], *ranked, targets))
    return results[0] if len(results) == 1 else pd.concat(results)


def _slice_of(state: _QueryBlock, k: int, part: slice) -> tuple[np.ndarray, Heaps]:
    """Take some queries, with heaps of their own: a task may run again on the same input."""
    queries = np.require(state.queries[part], requirements=["C", "A", "W"])
    if state.heaps is None:
        return queries, empty_heaps(len(queries), k)
    return queries, (state.heaps[0][part].copy(), state.heaps[1][part].copy())


def _without_self(
    aggregate: Vote, index: pd.Index, distances: np.ndarray, rows: np.ndarray, targets: Any
) -> Any:
    others = rows != index.to_numpy()[:, None]
    others[others.all(axis=1), -1] = False  # earlier duplicates crowded the row itself out
    shape = (len(rows), rows.shape[1] - 1)
    return aggregate(index, distances[others].reshape(shape), rows[others].reshape(shape), targets)


# The block steps of the kNN models: from neighbours to class shares, risks and past loans.


def class_shares(
    names: list[str], by_distance: bool, index: pd.Index, distances: np.ndarray, rows: np.ndarray,
    labels: np.ndarray,
) -> pd.DataFrame:  # fmt: skip
    weights = None
    if by_distance:
        # Where some neighbours coincide with the query, they alone vote.
        coincide = distances == 0
        inverse = 1 / np.where(coincide, 1, distances)
        weights = np.where(coincide[:, :1], coincide, inverse).ravel()
    cells = (np.arange(len(rows))[:, None] * len(names) + labels[rows]).ravel()
    votes = np.bincount(cells, weights, len(rows) * len(names)).reshape(len(rows), len(names))
    return pd.DataFrame(votes / votes.sum(axis=1, keepdims=True), index=index, columns=names)


def defaults_among(
    ks: np.ndarray, index: pd.Index, _: np.ndarray, rows: np.ndarray, labels: np.ndarray
) -> pd.DataFrame:
    """Give the defaults among the nearest, for each number of neighbours."""
    return pd.DataFrame(np.cumsum(labels[rows], axis=1, dtype=np.int32)[:, ks - 1], index=index)


def neighbour_log_odds(defaults: np.ndarray, k: int) -> np.ndarray:
    return np.log((defaults + 0.5) / (k - defaults + 0.5))


def calibrated_risk(
    names: list[str], calibration: np.ndarray, index: pd.Index, _: np.ndarray, rows: np.ndarray,
    labels: np.ndarray,
) -> pd.DataFrame:  # fmt: skip
    k = rows.shape[1]
    risk = expit(calibration[0] + calibration[1] * neighbour_log_odds(np.arange(k + 1), k))[
        labels[rows].sum(1)
    ]
    return pd.DataFrame(np.column_stack([1 - risk, risk]), index=index, columns=names)


def past_loans(
    index: pd.Index, distances: np.ndarray, rows: np.ndarray, loans: Any
) -> pd.DataFrame:
    pairs = as_pairs(index, distances, rows, None)[["rank", "distance"]]
    return pd.concat([pairs, loans.iloc[rows.ravel()].set_axis(pairs.index)], axis=1)


def bernoulli_sample(
    share: float, seed: int, block: pd.DataFrame, positions: np.ndarray
) -> pd.DataFrame:
    kept = draws(positions, seed) < share
    return block[kept].assign(**{POSITION: positions[kept]})
