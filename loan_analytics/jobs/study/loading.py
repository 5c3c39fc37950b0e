"""Parse the input once, and keep it compactly in the workers' memory."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from dask.dataframe.utils import clear_known_categories

from loan_analytics.book.labels import Outcomes
from loan_analytics.cluster.computing import persist
from loan_analytics.cluster.partitions import (
    Rows,
    as_lazy,
    map_blocks,
    map_objects,
    meta_of,
    tally,
    transform_blocks,
    unboxing,
    with_positions,
)
from loan_analytics.columns import POSITION
from loan_analytics.values.categories import TEXT
from loan_analytics.values.numbers import as_written, is_numeric, is_short


def load(loans: Rows, id_column: Any) -> Rows:
    """Without an id, rows get their position."""
    if id_column is None:
        loans = with_positions(_numbered, loans, _numbered(meta_of(loans), np.arange(0)))
    # Each block takes its narrowest types, and only then can all agree on common ones.
    (blocks,) = persist(map_objects(partial(_compact, id_column or POSITION), loans))
    meta = tally(unboxing(_empty), blocks, merge=_common_meta)
    return map_blocks(unboxing(partial(_as_typed, meta)), blocks, meta=meta)


def with_outcomes(table: Rows, target: str, id_column: Any, outcomes: Outcomes) -> Rows:
    """The rows that have an outcome, labelled 0 or 1 and indexed by their id."""
    keep = partial(_with_outcome, target, POSITION if id_column is None else id_column, outcomes)
    return transform_blocks(keep, as_lazy(table).clear_divisions())


def _numbered(block: pd.DataFrame, positions: np.ndarray) -> pd.DataFrame:
    # Not `assign`, which warns on a wide table.
    return pd.concat([block, pd.DataFrame({POSITION: positions}, block.index)], axis=1)


def _empty(block: pd.DataFrame) -> pd.DataFrame:
    return _common_meta([block])


def _common_meta(metas: list[pd.DataFrame]) -> pd.DataFrame:
    """The widest of each column's types. Categories differ by block, which dask calls unknown."""
    widest = {
        name: max(dtypes, key=lambda dtype: (dtype != np.int8, dtype != np.float32))
        for name, *dtypes in zip(metas[0], *(meta.dtypes for meta in metas), strict=True)
    }
    return clear_known_categories(pd.DataFrame({n: pd.Series(dtype=t) for n, t in widest.items()}))


def _as_typed(meta: pd.DataFrame, block: pd.DataFrame) -> pd.DataFrame:
    pairs = zip(meta, meta.dtypes, block.dtypes, strict=True)
    wider = {name: dtype for name, dtype, own in pairs if own.name != dtype.name}
    return block.astype(wider) if wider else block


def _compact(id_column: Any, block: pd.DataFrame) -> pd.DataFrame:
    columns = {
        n: column.array if n == id_column else _narrow(column) for n, column in block.items()
    }
    return pd.DataFrame(columns, index=block.index)


def _narrow(column: pd.Series) -> Any:
    if column.dtype == TEXT:
        return pd.Categorical.from_codes(*pd.factorize(column), validate=False)
    if not is_numeric(column.dtype) or column.dtype.kind == "b":
        return column.array
    values = as_written(column)
    with np.errstate(invalid="ignore"):
        if np.array_equal(small := values.astype(np.int8), values):
            return small
    if is_short(values).all():
        return values.astype(np.float32)
    return column.array if column.dtype.kind in "iu" else values


def _with_outcome(target: str, id_column: Any, outcomes: Outcomes, block: pd.DataFrame) -> Any:
    labels = outcomes.of_rows(block[target])
    known = ~np.isnan(labels)
    block = (block if known.all() else block[known]).assign(**{target: labels[known].astype(int)})
    return block.set_axis(pd.Index(block[id_column].array))
