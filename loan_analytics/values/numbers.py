"""A column as numbers."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.errors import InputError


def is_numeric(dtype: Any) -> bool:
    return pd.api.types.is_numeric_dtype(dtype) and not pd.api.types.is_complex_dtype(dtype)


def to_floats(column: pd.Series) -> np.ndarray:
    """The values as float64, with NaN for blanks."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return column.to_numpy(dtype=np.float64)
    if not is_numeric(column.dtype):
        values = column.astype(object)
        numbers = pd.to_numeric(values.where(values.notna(), np.nan), errors="coerce")
        misfits = values[numbers.isna() & values.notna()]
        if len(misfits):
            raise InputError(
                f"Column {column.name!r} must hold numbers, but has {str(misfits.iloc[0])!r}. "
                "Leave the column out, or use a model that takes text, such as Scorecard."
            )
        column = numbers
    return column.to_numpy(dtype=np.float64, na_value=np.nan)


def to_finite(column: pd.Series) -> np.ndarray:
    """As `to_floats`, refusing values that no distance or range can be taken of."""
    values = to_floats(column)
    if not _in_range(values):
        raise InputError(
            f"Column {column.name!r} holds an infinite value (inf, or beyond 1e150). "
            "Make it blank, or leave the column out."
        )
    return values


def to_matrix(frame: pd.DataFrame) -> np.ndarray:
    """`to_finite` for all columns. It may be a view of the frame."""
    if (frame.dtypes == np.float64).all() and _in_range(values := frame.to_numpy()):
        return values
    return np.array([to_finite(column) for _, column in frame.items()]).T


def _in_range(values: np.ndarray) -> bool:
    lowest, highest = (f.reduce(values, axis=None, initial=0) for f in (np.fmin, np.fmax))
    return bool(lowest >= -1e150 and highest <= 1e150)


def numeric_codes(codes: Iterable[Any]) -> np.ndarray:
    numbers = pd.to_numeric(pd.Series(list(codes), dtype=object), errors="coerce")
    return np.unique(numbers.dropna().to_numpy(dtype=np.float64))
