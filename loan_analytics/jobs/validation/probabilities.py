"""Read anyone's column of probabilities."""

from typing import NoReturn

import numpy as np
import pandas as pd

from loan_analytics.errors import InputError
from loan_analytics.values.categories import TEXT
from loan_analytics.values.numbers import as_written, is_numeric

_IN_PERCENT = "It seems to be in percent: divide it by 100."


def to_risks(column: pd.Series) -> np.ndarray:
    """With NaN for blanks."""
    if not is_numeric(column.dtype):
        text = column.astype(TEXT)
        if (signed := text.str.contains("%", regex=False, na=False)).any():
            _refuse(column, text[signed].iloc[0][:80], f"{_IN_PERCENT[:-1]}, and drop the sign.")
        column = text.str.replace(",", ".", regex=False)  # a probability has no thousands
    risks = as_written(column)
    lowest, highest = (f.reduce(risks, initial=0) for f in (np.fmin, np.fmax))
    if lowest < 0:
        _refuse(column, f"{lowest:g}", "Turn log-odds into probabilities, and a code into a blank.")
    if highest > 100:
        _refuse(column, f"{highest:g}", "Turn a score into probabilities, and a code into a blank.")
    if highest > 1:
        _refuse(column, f"{highest:.12g}", _IN_PERCENT)
    return risks


def _refuse(column: pd.Series, value: str, remedy: str) -> NoReturn:
    raise InputError(
        f"Column {column.name!r} must hold probabilities from 0 to 1, but has {value}. {remedy}"
    )
