"""A column as categories."""

from typing import Any

import numpy as np
import pandas as pd

TEXT = pd.StringDtype("pyarrow", na_value=np.nan)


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
