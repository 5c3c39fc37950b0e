"""The training rows of a kNN model, held by the client in shards, each with its k-d tree."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import dask
import numpy as np
import pandas as pd
from dask.system import CPU_COUNT

from loan_analytics.cluster.computing import Shared, current_client, make_shared
from loan_analytics.core.compiled import kernel
from loan_analytics.core.numbers import to_finite
from loan_analytics.core.spool import Spool
from loan_analytics.neighbours.threads import chunks_of, in_threads
from loan_analytics.neighbours.tree import Tree, build_tree

_SHARD_SETTING = "loan-analytics.shard-size"
_SHARD_SIZE = "192MiB"
_CACHED_ROWS = 1000  # no power of two, whose columns would compete for the same lines of cache

# A list of columns, or a matrix with a row for each.
Columns = list[np.ndarray] | np.ndarray


@dataclass(frozen=True, eq=False)
class Shards:
    held: list[Shared[Tree]]  # on the client's disk, if there are several
    fill: np.ndarray  # each column's mean; NaN for one that is all blank, and so ignored
    rows: int

    @classmethod
    def collect(cls, blocks: Iterable[Columns], width: int, on_workers: bool = False) -> "Shards":
        """From blocks that may have blanks. `on_workers` applies if they make several shards."""
        parts: list[Any] = []
        totals, rows = np.zeros((2, width)), 0
        for columns, is_last in _regroup(blocks, width):
            totals += _sums_and_counts(columns)
            parts.append((rows, columns) if is_last else Spool([(rows, columns)]))
            rows += len(columns[0])
        sums, counts = totals
        fill = sums / np.where(counts > 0, counts, np.nan)
        loaded = partial(map, _loaded, parts)
        several = len(parts) > 1
        if several and on_workers and current_client():
            return cls(make_shared(partial(_tree_of, fill, 1), loaded), fill, rows)
        trees = map(partial(_tree_of, fill, CPU_COUNT), loaded())
        return cls([Shared(tree, on_disk=several) for tree in trees], fill, rows)

    def trees(self) -> Iterator[Tree]:
        return (tree.value() for tree in self.held)

    def free_workers(self) -> None:
        for tree in self.held:
            tree.free_workers()

    def take(self, rows: np.ndarray) -> np.ndarray:
        """These training rows, which must be ascending."""
        parts = []
        for tree in self.trees():
            own = rows[(rows >= tree.first_row) & (rows < tree.first_row + len(tree))]
            parts.append(tree.take(own - tree.first_row))
        return np.vstack(parts)

    def state(self) -> dict[str, Any]:
        """The rows, not the trees, so that the search stays free to change."""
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
    """Each column as bytes where that loses nothing: most are flags, and all go to the client."""
    columns = []
    for _, column in block.items():
        values = to_finite(column)
        with np.errstate(invalid="ignore"):
            small = values.astype(np.uint8)
        columns.append(small if np.array_equal(small, values) else values)
    return columns


def _regroup(blocks: Iterable[Columns], width: int) -> Iterator[tuple[Columns, bool]]:
    """Shards of a fixed size, whatever the blocks were, and whether each is the last."""
    size = dask.utils.parse_bytes(dask.config.get(_SHARD_SETTING, _SHARD_SIZE))
    capacity = max(1, size // (8 * width))
    pieces: list[Columns] = []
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


def _joined(pieces: list[Columns]) -> Columns:
    return pieces[0] if len(pieces) == 1 else list(map(np.concatenate, zip(*pieces, strict=True)))


def _rows(columns: Columns, start: int, stop: int | None) -> Columns:
    if isinstance(columns, list):
        return [column[start:stop] for column in columns]
    return columns[:, start:stop]


def _sums_and_counts(columns: Columns) -> np.ndarray:
    """Of the values that are not blank. Another order of adding would move the means' last bits."""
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


def _tree_of(fill: np.ndarray, threads: int, shard: tuple[int, Columns]) -> Tree:
    first_row, columns = shard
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
