"""Find a column by name, and view its values as numbers or as categories."""

import re
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.errors import InputError, listing, nearest

TEXT = pd.StringDtype("pyarrow", na_value=np.nan)
BLANK = "(blank)"
ID_COLUMN = "SK_ID_CURR"
# Names for columns that travel beside the features.
LABEL, WEIGHT, POSITION = "__label__", "__weight__", "__position__"
# Where a frame's `attrs` tell how it was read: its files, skipped lines and special codes.
READING = "loan_analytics"

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|key)$|^(sk_)?id[\W_])|[a-z](Id|ID)$")


def match_column(columns: Iterable[Hashable], name: Hashable) -> Hashable | None:
    """The column called `name`, in any letter case, if there is just one."""
    columns = list(columns)
    if name in columns:
        return name
    wanted = str(name).strip().casefold()
    alike = [column for column in columns if str(column).strip().casefold() == wanted]
    return alike[0] if len(alike) == 1 else None


def find_column(columns: Iterable[Hashable], name: Hashable, remedy: str = "") -> Any:
    columns = list(columns)
    found = match_column(columns, name)
    if found is None:
        hint = nearest(name, columns) or f" The columns are {listing(columns)}."
        raise InputError(f"There is no column {name!r}.{hint} {remedy}".strip())
    return found


def find_columns(columns: Iterable[Hashable], names: Iterable[Hashable]) -> list[Any]:
    """As `find_column`, with one error for all that are missing."""
    columns = list(columns)
    exact = set(columns)
    found = {name: name if name in exact else match_column(columns, name) for name in names}
    missing = [name for name, column in found.items() if column is None]
    if missing:
        hint = nearest(missing[0], exact - set(found.values()))
        raise InputError(f"The table lacks these columns: {listing(missing, 200)}.{hint}")
    return list(found.values())


def as_list(values: Any) -> list[Any]:
    """Let an option take one value or several."""
    if values is None:
        return []
    return list(values) if pd.api.types.is_list_like(values) else [values]


def concat_filled(parts: list[Any]) -> Any:
    """Stack pandas objects, without letting an empty one change the types."""
    return pd.concat([part for part in parts if len(part)] or parts[:1])


def named_like_id(name: Hashable) -> bool:
    return _ID_NAME.search(str(name)) is not None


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


def spell(value: Any) -> str:
    """A value as a category: 3, 3.0 and ' 3' are all '3'."""
    if isinstance(value, float | np.floating) and value.is_integer() and abs(float(value)) < 2**53:
        return str(int(value))
    return str(value).strip(" ")


def to_categories(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Each row's index into a list of distinct spellings; -1 for a blank."""
    try:
        codes, distinct = pd.factorize(column)
    except TypeError:  # lists and the like
        codes, distinct = pd.factorize(column.map(str, na_action="ignore"))
    spellings = np.array([spell(value) or None for value in distinct.tolist()], dtype=object)
    merged, names = pd.factorize(spellings)
    return np.append(merged, -1)[codes], list(names)


def to_text(column: pd.Series) -> pd.Series:
    """The values as `to_categories` spells them."""
    codes, spellings = to_categories(column)
    values = pd.array(spellings, dtype=TEXT).take(codes, allow_fill=True)
    return pd.Series(values, index=column.index, name=column.name)


def blank_out(frame: pd.DataFrame, codes: dict[Any, list[Any]]) -> pd.DataFrame:
    """Turn special codes into blanks, and note on the frame that we did."""
    frame = frame.copy(deep=False)
    for name in frame.columns.intersection(list(codes)):
        column = frame[name]
        if is_numeric(column.dtype):
            values = to_floats(column)
            frame[name] = np.where(np.isin(values, numeric_codes(codes[name])), np.nan, values)
        else:
            rows, spellings = to_categories(column)
            special = np.isin(spellings, [spell(code) for code in codes[name]])
            frame[name] = column.mask(np.append(special, False)[rows])
    spelt = {name: [spell(code) for code in values] for name, values in codes.items()}
    frame.attrs = {READING: {"special_codes": spelt}}
    return frame


def numeric_codes(codes: Iterable[Any]) -> np.ndarray:
    numbers = pd.to_numeric(pd.Series(list(codes), dtype=object), errors="coerce")
    return np.unique(numbers.dropna().to_numpy(dtype=np.float64))
