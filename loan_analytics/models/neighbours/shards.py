"""The training rows of a kNN model, held by the client in shards, each with its k-d tree."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import dask
import numpy as np
import pandas as pd

from loan_analytics.models.neighbours.kernels.tree import Tree, build_tree
from loan_analytics.spool import Spool
from loan_analytics.values.numbers import to_finite

_SHARD_SETTING = "loan-analytics.shard-size"
_SHARD_SIZE = "192MiB"
_CACHED_ROWS = 1024

# A list of columns, or a matrix with a row for each.
Columns = list[np.ndarray] | np.ndarray


@dataclass(frozen=True, eq=False)
class Shards:
    held: list[Tree | Spool[Tree]]  # on disk, if there are several
    fill: np.ndarray  # each column's mean; NaN for one that is all blank, and so ignored
    rows: int

    @classmethod
    def collect(cls, blocks: Iterable[Columns], width: int) -> "Shards":
        """From blocks of columns, which may have blanks."""
        matrices: list[Any] = []
        sums, counts = np.zeros(width), np.zeros(width)
        for matrix, is_last in _regroup(blocks, width):
            blank = np.isnan(totals := matrix.sum(axis=0))
            filled = np.full(width, len(matrix))
            for column in np.flatnonzero(blank):
                values = matrix[:, column][~np.isnan(matrix[:, column])]
                totals[column], filled[column] = values.sum(), len(values)
            sums, counts = sums + totals, counts + filled
            matrices.append((matrix if is_last else Spool([matrix]), np.flatnonzero(blank)))
        fill = sums / np.where(counts > 0, counts, np.nan)
        several = len(matrices) > 1

        def without_blanks() -> Iterator[np.ndarray]:
            while matrices:
                held, blank_columns = matrices.pop(0)
                matrix = _loaded(held)
                for column in blank_columns:
                    matrix[np.isnan(matrix[:, column]), column] = np.nan_to_num(fill[column])
                yield matrix

        return cls.from_matrices(without_blanks(), fill, on_disk=several)

    @classmethod
    def from_matrices(
        cls, matrices: Iterable[np.ndarray], fill: np.ndarray, on_disk: bool
    ) -> "Shards":
        held: list[Tree | Spool[Tree]] = []
        rows = 0
        for matrix in matrices:
            tree = build_tree(matrix, rows)
            held.append(Spool([tree]) if on_disk else tree)
            rows += len(matrix)
        return cls(held, fill, rows)

    def trees(self) -> Iterator[Tree]:
        return map(_loaded, self.held)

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
            return matrix

        fill = state["fill"].astype(float).reshape(width)
        checked(np.nan_to_num(fill, posinf=np.inf, neginf=-np.inf)[None])
        return cls.from_matrices(map(checked, state["rows"]), fill, on_disk=len(state["rows"]) > 1)


def compact_columns(block: pd.DataFrame) -> list[np.ndarray]:
    """Each column as bytes where that loses nothing: most are flags, and all go to the client."""
    columns = []
    for _, column in block.items():
        values = to_finite(column)
        with np.errstate(invalid="ignore"):
            small = values.astype(np.uint8)
        columns.append(small if np.array_equal(small, values) else values)
    return columns


def _regroup(blocks: Iterable[Columns], width: int) -> Iterator[tuple[np.ndarray, bool]]:
    """Row-major matrices of a fixed size, whatever the blocks were, and whether each is last."""
    size = dask.utils.parse_bytes(dask.config.get(_SHARD_SETTING, _SHARD_SIZE))
    capacity = max(1, size // (8 * width))
    matrix, used = np.empty((capacity, width)), 0
    for columns in blocks:
        start = 0
        while start < len(columns[0]):
            if used == capacity:
                yield matrix, False
                matrix, used = np.empty((capacity, width)), 0
            count = min(_CACHED_ROWS, capacity - used, len(columns[0]) - start)
            part = slice(start, start + count)
            if isinstance(columns, list):
                piece = np.array([column[part] for column in columns])
            else:
                piece = columns[:, part]
            matrix[used : used + count] = piece.T
            start, used = start + count, used + count
    if used:
        yield matrix[:used], True


def _loaded(held: Any) -> Any:
    return held[0] if isinstance(held, Spool) else held
