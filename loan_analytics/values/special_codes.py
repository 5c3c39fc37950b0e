"""Values that stand for "no value"."""

from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.columns import READING
from loan_analytics.values.categories import spell, to_categories
from loan_analytics.values.numbers import is_numeric, numeric_codes, to_floats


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
