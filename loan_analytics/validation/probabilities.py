"""Read anyone's column of probabilities."""

from typing import NoReturn

import numpy as np
import pandas as pd

from loan_analytics.core.errors import InputError
from loan_analytics.core.numbers import to_fractions

_WORDS = "probabilities from 0 to 1"


def to_risks(column: pd.Series) -> np.ndarray:
    """With NaN for blanks."""
    risks = to_fractions(column, _WORDS)
    lowest, highest = (f.reduce(risks, initial=0) for f in (np.fmin, np.fmax))
    if lowest < 0:
        _refuse(column, f"{lowest:g}", "Turn log-odds into probabilities, and a code into a blank.")
    if highest > 100:
        _refuse(column, f"{highest:g}", "Turn a score into probabilities, and a code into a blank.")
    if highest > 1:
        _refuse(column, f"{highest:.12g}", "It seems to be in percent: divide it by 100.")
    return risks


def _refuse(column: pd.Series, value: str, remedy: str) -> NoReturn:
    raise InputError(f"Column {column.name!r} must hold {_WORDS}, but has {value}. {remedy}")
