"""Number rows, and pair them with outside values.

After a shuffle, a partition's rows can come in another order each time that it is computed.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.cluster.computing import collect, persist
from loan_analytics.cluster.dask_internals import (
    inputs_shuffled_differently,
    is_shuffled,
    is_sorted,
    meta_with_origin,
)
from loan_analytics.cluster.partitions import (
    Lazy,
    Rows,
    is_lazy,
    map_blocks,
    meta_of,
    tally,
    transform_blocks,
)
from loan_analytics.core.errors import InputError
from loan_analytics.core.values import factorize

_APART = (
    "The rows and their labels do not line up. Take both from one frame, as in "
    "frame[columns] and frame['TARGET']."
)
_SHUFFLED = (
    "After a merge, sort or shuffle, a table's rows come in no fixed order, so they cannot meet "
    "values from outside it. Make those a column of the table, and take both from that one frame, "
    "as in frame[columns] and frame['TARGET']."
)


def in_fixed_order(frame: Lazy) -> Lazy:
    """Give the rows one order, however often they are computed. Shuffled ones are persisted."""
    return persist(in_order_of_content(frame))[0] if is_shuffled(frame) else frame


def in_order_of_content(frame: Rows) -> Rows:
    """Give shuffled rows an order that follows from their values, unless they are sorted."""
    if not is_lazy(frame) or not is_shuffled(frame) or is_sorted(frame):
        return frame
    return map_blocks(_sort_by_content, frame, meta=meta_with_origin(frame))


def with_positions(function: Callable[..., Any], data: Rows, meta: Any) -> Any:
    """Apply `function(block, positions)`, where positions number the rows of the whole table.

    A shuffled table that is to be numbered twice alike must go through `in_fixed_order` first.
    """
    if not is_lazy(data):
        return function(data, np.arange(len(data)))
    data = in_order_of_content(data)
    # Both steps take whole blocks, so the optimiser cannot partition them differently.
    ends = map_blocks(_length, data, meta=pd.Series([], dtype="int64")).cumsum()
    return map_blocks(partial(_positioned, function), data, ends, meta=meta)


def with_column(frame: Rows, name: str, values: Any) -> Rows:
    """Add a column that holds `values` row for row, however each is partitioned.

    Objects whose indexes have the same labels meet by index, and any others by position.
    """
    has_index = is_lazy(values) or isinstance(values, pd.Series)
    values = values if has_index else pd.Series(np.asarray(values))
    meta = meta_of(frame).assign(**{name: meta_of(values).array})
    if is_lazy(frame) and is_lazy(values):
        return _paired(frame, name, values, meta)
    lazy = values if is_lazy(values) else frame  # or pandas, if both are
    shuffled = is_lazy(lazy) and is_shuffled(lazy)
    if is_lazy(values):
        # pandas numbers the rows of an array of risks or features, and that index says nothing.
        has_index = not _is_numbered(frame)
        values = collect(lambda: lazy)
    if shuffled and not (has_index and lazy.known_divisions):
        raise InputError(_SHUFFLED)
    if not has_index:
        _check_lengths(tally(len, frame), len(values))
    elif _meet_by_index(index := _index_of(frame), values.index, fixed_order=not shuffled):
        if shuffled:
            return map_blocks(partial(_take_by_index, name, values.sort_index()), frame, meta=meta)
        values = values.reindex(index)
    return with_positions(partial(_take_by_position, name, values), frame, meta)


def _paired(frame: Lazy, name: str, values: Lazy, meta: pd.DataFrame) -> Rows:
    indexed = frame.known_divisions and values.known_divisions
    if values.divisions != frame.divisions:
        if indexed:
            values = values.repartition(divisions=frame.divisions, force=True)
        elif values.npartitions != frame.npartitions:
            raise InputError(_APART)
    paired = map_blocks(partial(_take_in_order, name), frame, values, meta=meta)
    # A merge numbers each partition's rows anew, so equal indexes prove nothing.
    if not indexed and inputs_shuffled_differently(paired):
        raise InputError(_SHUFFLED)
    return paired


def _is_numbered(frame: Any) -> bool:
    return isinstance(frame.index, pd.RangeIndex) and frame.index.equals(pd.RangeIndex(len(frame)))


def _index_of(frame: Any) -> pd.Index:
    if is_lazy(frame):
        return collect(lambda: transform_blocks(_no_columns, frame)).index
    return frame.index


def _no_columns(block: pd.DataFrame) -> pd.DataFrame:
    return block.iloc[:, :0]


def _take_by_index(name: str, values: pd.Series, block: pd.DataFrame) -> pd.DataFrame:
    # `reindex` would fill a hash table on first use, which is not safe in a worker's threads.
    return block.assign(**{name: values.array.take(values.index.searchsorted(block.index))})


def _take_by_position(
    name: str, values: pd.Series, block: pd.DataFrame, positions: np.ndarray
) -> pd.DataFrame:
    return block.assign(**{name: values.array.take(positions)})


def _take_in_order(name: str, block: pd.DataFrame, values: pd.Series) -> pd.DataFrame:
    if len(block) != len(values) or (len(block) and not block.index.equals(values.index)):
        raise InputError(_APART)
    return block.assign(**{name: values.array})


def _length(block: Any) -> pd.Series:
    return pd.Series([len(block)])


def _positioned(function: Callable[..., Any], block: Any, end: pd.Series) -> Any:
    return function(block, np.arange(len(block)) + (int(end.iloc[0]) - len(block)))


def _sort_by_content(block: Any) -> Any:
    """Put the rows in an order that follows from their values alone."""
    return block.iloc[np.argsort(row_hashes(block), kind="stable")]


def row_hashes(block: Any) -> np.ndarray:
    """Hash each row, so that rows of equal values agree in any block of one table."""
    hashes = np.zeros(len(block), np.uint64)
    for _, column in pd.DataFrame(block).items():
        if column.dtype.kind == "f":  # the last bits of a sum depend on the order of its terms
            with np.errstate(over="ignore"):
                values = column.to_numpy(np.float32, na_value=np.nan)
            own = pd.util.hash_array(np.where(np.isnan(values), np.nan, values + 0))
        elif isinstance(column.dtype, np.dtype) and column.dtype.kind in "iu":
            own = pd.util.hash_array(column.to_numpy())
        else:
            codes, distinct = factorize(column)
            own = np.append(pd.util.hash_array(distinct.to_numpy()), np.uint64(0))[codes]
        hashes = hashes * np.uint64(1_000_003) ^ own
    return hashes


def _check_lengths(rows: int, values: int) -> None:
    if rows != values:
        raise InputError(f"There are {rows:,} rows but {values:,} values to go with them.")


def _meet_by_index(rows: pd.Index, values: pd.Index, fixed_order: bool) -> bool:
    """Tell whether values meet rows by index, because both have the same labels."""
    _check_lengths(len(rows), len(values))
    if fixed_order and rows.equals(values):
        return False
    alike = rows.nlevels == values.nlevels and rows.isin(values).all() and values.isin(rows).all()
    if alike and rows.is_unique:
        return True
    if not fixed_order:
        raise InputError(_SHUFFLED)
    if alike:
        raise InputError(
            "The rows and their labels have the same index in different orders, and it has "
            "repeats. Take both from one frame, as in frame[columns] and frame['TARGET']."
        )
    return False
