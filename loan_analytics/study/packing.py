"""A block of the table as a worker keeps it: column by column, in the narrowest types."""

import pickle
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from loan_analytics.core.numbers import as_written, is_numeric, is_short
from loan_analytics.core.values import TEXT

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
        """These rows, or all, in the type that all blocks have agreed on."""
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
    """Of each column's types."""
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
    """A copy, since a view would keep its neighbours in the frame alive."""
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
