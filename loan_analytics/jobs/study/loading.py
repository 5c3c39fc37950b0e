"""Parse the input once, and keep it compactly in the workers' memory."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.book.labels import Outcomes
from loan_analytics.cluster.computing import persist
from loan_analytics.cluster.partitions import (
    Rows,
    map_blocks,
    meta_of,
    transform_blocks,
    with_positions,
)
from loan_analytics.columns import POSITION, TEXT, is_numeric, to_floats


def load(loans: Rows, id_column: Any) -> Rows:
    """Without an id, rows get their position. Blocks may hold narrower types than `meta`."""
    meta = meta_of(loans)
    if id_column is None:
        table = with_positions(_numbered, loans, meta.assign(**{POSITION: 0}))
    else:
        table = map_blocks(partial(_compact, id_column), loans, meta=meta)
    return persist(table)[0]


def with_outcomes(table: Rows, target: str, id_column: Any, outcomes: Outcomes) -> Rows:
    """The rows that have an outcome, labelled 0 or 1 and indexed by their id."""
    keep = partial(_with_outcome, target, POSITION if id_column is None else id_column, outcomes)
    return transform_blocks(keep, table.clear_divisions())


def _numbered(block: pd.DataFrame, positions: np.ndarray) -> pd.DataFrame:
    return _compact(POSITION, block.assign(**{POSITION: positions}))


def _compact(id_column: Any, block: pd.DataFrame) -> pd.DataFrame:
    columns = {
        n: column.array if n == id_column else _narrow(column) for n, column in block.items()
    }
    return pd.DataFrame(columns, index=block.index)


def _narrow(column: pd.Series) -> Any:
    if column.dtype == TEXT:
        return pd.Categorical.from_codes(*pd.factorize(column), validate=False)
    if is_numeric(column.dtype) and not pd.api.types.is_bool_dtype(column.dtype):
        values = to_floats(column)
        with np.errstate(invalid="ignore", over="ignore"):
            for dtype in (np.int8, np.float32):
                narrow = values.astype(dtype)
                if np.array_equal(narrow, values, equal_nan=dtype is np.float32):
                    return narrow
    return column.array


def _with_outcome(target: str, id_column: Any, outcomes: Outcomes, block: pd.DataFrame) -> Any:
    labels = outcomes.of_rows(block[target])
    known = ~np.isnan(labels)
    block = (block if known.all() else block[known]).assign(**{target: labels[known].astype(int)})
    return block.set_axis(pd.Index(block[id_column].array))
