"""A column as numbers."""

import math
from collections.abc import Iterable
from contextlib import suppress
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from loan_analytics.core.errors import InputError
from loan_analytics.core.numerals import decimal_marks, read_number
from loan_analytics.core.values import TEXT, factorize, scalars

_DAY = pd.Timedelta(days=1)


def is_numeric(dtype: Any) -> bool:
    """Booleans count, and so do durations, which are numbers of days."""
    real = pd.api.types.is_numeric_dtype(dtype) and not pd.api.types.is_complex_dtype(dtype)
    return real or dtype.kind == "m"


def number_of(value: Any, column: Any) -> float:
    """One value as `as_written` reads it: NaN for a blank."""
    try:
        if isinstance(value, str):
            return read_number(value)
        if isinstance(value, np.float32 | np.float16):
            return float(str(value))
        if value is None or value is pd.NA or value is pd.NaT:
            return math.nan
        if isinstance(value, timedelta | np.timedelta64):
            return math.nan if pd.isna(value) else pd.Timedelta(value) / _DAY
        return float(value)
    except (TypeError, ValueError, OverflowError) as error:
        why = error if isinstance(value, str) else "which is no number"
        raise InputError(
            f"Column {column!r} must hold numbers, but has {str(value)[:80]!r}, {why}. Correct it, "
            "or leave the column out."
        ) from None


def to_floats(column: pd.Series) -> np.ndarray:
    """The values as float64, with NaN for blanks."""
    kind = column.dtype.kind
    if isinstance(column.dtype, np.dtype) and kind in "biuf":
        return column.to_numpy(dtype=np.float64)
    if kind in "biuf":
        return column.to_numpy(dtype=np.float64, na_value=np.nan)
    if kind == "m":
        return (column / _DAY).to_numpy(dtype=np.float64, na_value=np.nan)
    codes, distinct = factorize(column)
    numbers = None
    if isinstance(column.dtype, pd.StringDtype):
        with suppress(pa.ArrowInvalid):  # plain numbers need no look at each
            numbers = np.asarray(pa.array(distinct).cast(pa.float64()))
    if numbers is None:
        values = scalars(distinct)
        numbers = np.array([number_of(value, column.name) for value in values], float)
        texts = [value for value in values if isinstance(value, str)]
        if any("," in text or text.count(".") > 1 for text in texts):
            check_one_mark(decimal_marks(texts), column.name)
    return np.append(numbers, np.nan)[codes]


def check_one_mark(marks: dict[str, str], column: Any) -> None:
    """Beside 850,25 a 1.200 is not 1.2, but a value must not change with its neighbours."""
    if len(marks) > 1:
        raise InputError(
            f"Column {column!r} has {marks[','][:80]!r}, with a decimal comma, and "
            f"{marks['.'][:80]!r}, which by itself has a decimal point. Turn the column into "
            "numbers first, as read_loans does with its decimal and special_codes options."
        )


def as_written(column: pd.Series) -> np.ndarray:
    """As `to_floats`, but a float32 is the decimal that it shows: 9.9, and not 9.8999996."""
    values = to_floats(column)
    if column.dtype.kind != "f" or column.dtype.itemsize >= 8:
        return values
    if len(rough := np.flatnonzero(~is_short(values))):
        narrow = values[rough].astype(f"f{column.dtype.itemsize}")
        shown = pa.array(narrow if narrow.itemsize == 4 else narrow.astype(str)).cast(pa.string())
        values[rough] = shown.cast(pa.float64()).to_numpy()
    return values


def to_fractions(column: pd.Series, words: str) -> np.ndarray:
    """As `as_written`, where 0.9% must not pass for 0.9. `words` say what the column must hold."""
    if not is_numeric(column.dtype):
        text = column.astype(TEXT)
        if (signed := text.str.contains("%", regex=False, na=False)).any():
            raise InputError(
                f"Column {column.name!r} must hold {words}, but has {text[signed].iloc[0][:80]}. "
                "It seems to be in percent: divide it by 100, and drop the sign."
            )
        column = text.str.replace(",", ".", regex=False)  # a fraction has no thousands
    return as_written(column)


def is_short(values: np.ndarray) -> np.ndarray:
    """Whether each is blank, or a half or whole number that a float32 both holds and shows."""
    doubled = 2 * values
    return ((doubled == np.rint(doubled)) & (np.abs(values) < 2**23)) | np.isnan(values)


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
    """Those of the values that are numbers, in order."""
    numbers = []
    for code in codes:
        with suppress(InputError):
            numbers.append(number_of(code, None))
    return np.unique([number for number in numbers if not math.isnan(number)]).astype(float)
