"""The order of rows. After a shuffle, it can differ each time that a partition is computed."""

from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.errors import InputError
from loan_analytics.values.categories import factorize

SHUFFLED = (
    "After a merge, sort or shuffle, a table's rows come in no fixed order, so they cannot meet "
    "values from outside it. Make those a column of the table, and take both from that one frame, "
    "as in frame[columns] and frame['TARGET']."
)


def by_content(block: Any) -> Any:
    """The rows in an order that follows from their values alone."""
    hashes = np.zeros(len(block), np.uint64)
    for _, column in pd.DataFrame(block).items():
        if column.dtype.kind == "f":  # the last bits of a sum depend on the order of its terms
            with np.errstate(over="ignore"):
                values = column.to_numpy(np.float32, na_value=np.nan)
            own = pd.util.hash_array(np.where(np.isnan(values), np.nan, values + 0))
        else:
            codes, distinct = factorize(column)
            own = np.append(pd.util.hash_array(distinct.to_numpy()), np.uint64(0))[codes]
        hashes = hashes * np.uint64(1_000_003) ^ own
    return block.iloc[np.argsort(hashes, kind="stable")]


def check_lengths(rows: int, values: int) -> None:
    if rows != values:
        raise InputError(f"There are {rows:,} rows but {values:,} values to go with them.")


def meet_by_index(rows: pd.Index, values: pd.Index, fixed_order: bool) -> bool:
    """Whether values go with rows by index, because both have the same labels, or by position."""
    check_lengths(len(rows), len(values))
    if fixed_order and rows.equals(values):
        return False
    alike = rows.nlevels == values.nlevels and rows.isin(values).all() and values.isin(rows).all()
    if alike and rows.is_unique:
        return True
    if not fixed_order:
        raise InputError(SHUFFLED)
    if alike:
        raise InputError(
            "The rows and their labels have the same index in different orders, and it has "
            "repeats. Take both from one frame, as in frame[columns] and frame['TARGET']."
        )
    return False
