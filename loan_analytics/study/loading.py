"""Parse the input once, and keep one copy of it in the workers' memory for all that follows."""

import pickle
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from dask.dataframe.utils import UNKNOWN_CATEGORIES

from loan_analytics.cluster.alignment import in_order_of_content, row_hashes, with_positions
from loan_analytics.cluster.computing import persist
from loan_analytics.cluster.partitions import (
    Lazy,
    Rows,
    map_blocks,
    map_objects,
    meta_of,
    tally,
    transform_blocks,
    unboxing,
    with_columns,
)
from loan_analytics.core.columns import POSITION
from loan_analytics.core.errors import ClusterError
from loan_analytics.core.values import TEXT, as_written, is_numeric, is_short
from loan_analytics.counts.labels import Outcomes

# A block of the table as a worker keeps it: column by column, in the narrowest types.

_CODEC = pa.Codec("zstd", 1)


@dataclass(frozen=True, eq=False)
class Packed:
    """Once dask has had to spill or move one, it stays compressed, at about a quarter of its size.

    So a table that outgrows the workers' memory fits again, and is not spilled on every pass.
    """

    columns: dict[str, Any]  # arrays, or `_Compressed` ones; of text, the codes
    categories: dict[str, pd.CategoricalDtype]
    checksum: int

    @classmethod
    def from_block(cls, id_column: str, block: pd.DataFrame) -> "Packed":
        columns, categories = {}, {}
        for name, column in block.items():
            values = _own(column) if name == id_column else _narrow(column)
            if isinstance(values, pd.Categorical):
                values, categories[name] = values.codes, values.dtype
            columns[name] = values
        checksum = 0
        for values in columns.values():
            if isinstance(values, np.ndarray) and values.dtype != object:
                checksum = zlib.crc32(np.ascontiguousarray(values).view(np.uint8).data, checksum)
        return cls(columns, categories, checksum)

    def dtypes(self) -> dict[str, Any]:
        own = {name: values.dtype for name, values in self.columns.items()}
        return own | dict.fromkeys(self.categories, pd.CategoricalDtype())  # they differ by block

    def column(self, name: str, dtype: Any, rows: np.ndarray | None) -> Any:
        """Give these rows of a column, or all, in the type that all blocks have agreed on."""
        values = self.columns[name]
        values = values.array() if isinstance(values, _Compressed) else values
        values = values if rows is None else values.take(rows)
        if name in self.categories:
            return pd.Categorical.from_codes(values, dtype=self.categories[name], validate=False)
        return values if values.dtype == dtype else _own(pd.Series(values).astype(dtype))

    def __sizeof__(self) -> int:
        return self._size

    @cached_property
    def _size(self) -> int:
        parts = [*self.columns.values(), *(each.categories for each in self.categories.values())]
        return sum(part.nbytes for part in parts)

    def __reduce__(self) -> Any:
        columns = {name: _Compressed.from_array(values) for name, values in self.columns.items()}
        return Packed, (columns, self.categories, self.checksum)


def widest(blocks: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Give each column the widest of its types in these blocks."""
    return {name: max((own[name] for own in blocks), key=_width) for name in blocks[0]}


@dataclass(frozen=True, eq=False)
class _Compressed:
    dtype: Any
    pickled: bytes
    buffers: list[tuple[bytes, int]]  # each with its full size

    @classmethod
    def from_array(cls, values: Any) -> "_Compressed":
        if isinstance(values, cls):
            return values
        held: list[pickle.PickleBuffer] = []
        pickled = pickle.dumps(values, 5, buffer_callback=held.append)
        raw = [buffer.raw() for buffer in held]
        return cls(values.dtype, pickled, [(_CODEC.compress(r, asbytes=True), len(r)) for r in raw])

    @property
    def nbytes(self) -> int:
        return len(self.pickled) + sum(len(data) for data, _ in self.buffers)

    def array(self) -> Any:
        return pickle.loads(self.pickled, buffers=[_CODEC.decompress(*b) for b in self.buffers])


def _width(dtype: Any) -> tuple[bool, bool]:
    return dtype != np.int8, dtype != np.float32


def _own(column: pd.Series) -> Any:
    """Copy the values, since a view would keep its neighbours in the frame alive."""
    return column.to_numpy(copy=True) if isinstance(column.dtype, np.dtype) else column.array


def _narrow(column: pd.Series) -> Any:
    if column.dtype == TEXT:
        return pd.Categorical.from_codes(*pd.factorize(column), validate=False)
    if not is_numeric(column.dtype) or column.dtype.kind == "b":
        return _own(column)
    values = as_written(column)
    with np.errstate(invalid="ignore"):
        if np.array_equal(small := values.astype(np.int8), values):
            return small
    if is_short(values).all():
        return values.astype(np.float32)
    return _own(column) if column.dtype.kind in "iu" else values.copy()


_PLACE = f"{POSITION} in its block"
_TRAINING, _TEST = 1, 2


@dataclass(frozen=True, eq=False)
class PackedTable:
    """`table[names]` is a lazy frame, or column, that unpacks no others."""

    blocks: Lazy  # of `Packed`
    dtypes: dict[str, Any]
    id: str
    checksum: int

    @classmethod
    def load(
        cls, loans: Rows, id_column: str | None, meanwhile: Callable[[], None] | None = None
    ) -> "PackedTable":
        """Pack the loans, with positions if they have no id. `meanwhile` runs as they load."""
        if id_column is None:
            loans = with_positions(_numbered, loans, _numbered(meta_of(loans), np.arange(0)))
        else:
            loans = in_order_of_content(loans)
        (blocks,) = persist(map_objects(partial(Packed.from_block, id_column or POSITION), loans))
        if meanwhile:
            meanwhile()
        # Each block takes its narrowest types, and only then can all agree on common ones.
        dtypes, checksum = tally(unboxing(_described), blocks, _described_together)
        return cls(blocks, dtypes, id_column or POSITION, checksum)

    def check_unchanged(self) -> None:
        """Check that a lost block came back as it was, since rows meet their sides by position."""
        if tally(unboxing(_checksum), self.blocks) != self.checksum:
            raise ClusterError(
                "A worker was lost, and its rows came back changed or in another order, as they "
                "can after a sort. Run again, or write the table to Parquet and read that."
            )

    def with_hash_of(self, columns: list[str], name: str) -> "PackedTable":
        """Add a column that is equal in the rows that are equal in all of these."""
        add = unboxing(partial(_with_hash, {each: self.dtypes[each] for each in columns}, name))
        (blocks,) = persist(map_objects(add, self.blocks))
        return replace(self, blocks=blocks, dtypes=self.dtypes | {name: np.dtype(np.uint64)})

    def __getitem__(self, names: Any) -> Rows:
        if not isinstance(names, list):
            return self[[names]][names]
        return self._frame({name: self.dtypes[name] for name in names})

    def _frame(self, dtypes: dict[str, Any]) -> Rows:
        return map_blocks(unboxing(partial(_all_rows, dtypes)), self.blocks, meta=_empty(dtypes))

    def labelled(self, target: str, outcomes: Outcomes, *others: str | None) -> Rows:
        """Give a few columns of the rows that have an outcome, labelled 0 or 1, for `sides`."""
        names = [name for name in dict.fromkeys([target, *others]) if name is not None]
        return transform_blocks(partial(_with_outcome, target, outcomes), self[names])

    def sides(self, target: str, train: Rows, test: Rows) -> tuple["Subset", "Subset", "Subset"]:
        """Give the training rows, the test rows and both, given a split of `labelled`."""
        (assignments,) = persist(map_objects(partial(_assign, target), train, test))
        dtypes = self.dtypes | {target: np.dtype(int)}
        side = partial(Subset, self.blocks, dtypes, self.id, self.checksum, assignments, target)
        return side(_TRAINING), side(_TEST), side(_TRAINING | _TEST)


@dataclass(frozen=True, eq=False)
class Subset(PackedTable):
    """Some of the rows, labelled 0 or 1 and indexed by their id."""

    assignments: Lazy  # each row's side, times two, plus its label
    target: str
    which: int  # `_TRAINING`, `_TEST`, or both bits

    def _frame(self, dtypes: dict[str, Any]) -> Rows:
        id = self.id, self.dtypes[self.id]
        meta = _empty(dtypes, pd.Index(_nothing(id[1])))
        unpack = partial(_assigned_rows, dtypes, id, self.target, self.which)
        return map_blocks(unboxing(unpack), self.blocks, self.assignments, meta=meta)

    def divided(
        self, key: str | None, is_test: Callable[[pd.Series], np.ndarray]
    ) -> tuple["Subset", "Subset"]:
        """Split these rows again, by a column or by their position."""
        assign = unboxing(partial(_assign_again, self.which, is_test))
        (again,) = persist(map_objects(assign, self.assignments, self[key or self.id]))
        side = partial(replace, self, assignments=again)
        return side(which=_TRAINING), side(which=_TEST)


def _checksum(block: Packed) -> int:
    return block.checksum


def _described(block: Packed) -> tuple[dict[str, Any], int]:
    return block.dtypes(), block.checksum


def _described_together(parts: list[tuple[dict[str, Any], int]]) -> tuple[dict[str, Any], int]:
    dtypes, checksums = zip(*parts, strict=True)
    return widest(dtypes), sum(checksums)


def _numbered(block: pd.DataFrame, positions: np.ndarray) -> pd.DataFrame:
    return with_columns(block, {POSITION: positions})


def _nothing(dtype: Any) -> Any:
    if isinstance(dtype, pd.CategoricalDtype):
        return pd.Categorical([], [UNKNOWN_CATEGORIES])
    return pd.Series(dtype=dtype).array


def _empty(dtypes: dict[str, Any], index: pd.Index | None = None) -> pd.DataFrame:
    arrays = {dtype: _nothing(dtype) for dtype in set(dtypes.values())}
    return pd.DataFrame({name: arrays[dtype] for name, dtype in dtypes.items()}, index)


def _all_rows(dtypes: dict[str, Any], block: Packed) -> pd.DataFrame:
    return pd.DataFrame(
        {n: block.column(n, dtype, None) for n, dtype in dtypes.items()}, copy=False
    )


def _with_hash(dtypes: dict[str, Any], name: str, block: Packed) -> Packed:
    return replace(block, columns=block.columns | {name: row_hashes(_all_rows(dtypes, block))})


def _with_outcome(target: str, outcomes: Outcomes, block: pd.DataFrame) -> pd.DataFrame:
    labels = outcomes.of_rows(block[target])
    known = ~np.isnan(labels)
    found = {target: labels[known].astype(int), _PLACE: np.flatnonzero(known)}
    return (block if known.all() else block[known]).assign(**found)


def _assign(target: str, train: pd.DataFrame, test: pd.DataFrame) -> np.ndarray:
    places = [side[_PLACE].to_numpy() for side in (train, test)]
    assignments = np.zeros(1 + max(own.max(initial=0) for own in places), np.int8)
    for own, side, which in zip(places, (train, test), (_TRAINING, _TEST), strict=True):
        assignments[own] = 2 * which + side[target].to_numpy()
    return assignments


def _assign_again(
    which: int, is_test: Callable[[pd.Series], np.ndarray], earlier: np.ndarray, keys: pd.Series
) -> np.ndarray:
    rows, assignments = np.flatnonzero(earlier & 2 * which), np.zeros_like(earlier)
    assignments[rows] = 2 * np.where(is_test(keys), _TEST, _TRAINING) + (earlier[rows] & 1)
    return assignments


def _assigned_rows(
    dtypes: dict[str, Any], id: tuple[str, Any], target: str, which: int, block: Packed,
    assigned: pd.Series,
) -> pd.DataFrame:  # fmt: skip
    assignments = assigned.iloc[0]
    rows = np.flatnonzero((assignments & 2 * which) > 0)
    columns = {}
    for name, dtype in dtypes.items():
        if name == target:
            columns[name] = (assignments[rows] & 1).astype(dtype)
        else:
            columns[name] = block.column(name, dtype, rows)
    return pd.DataFrame(columns, pd.Index(block.column(*id, rows), copy=False), copy=False)
