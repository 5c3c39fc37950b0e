"""Values that stand for "no value"."""

from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.core.columns import READING
from loan_analytics.core.numbers import as_written, is_numeric, numeric_codes
from loan_analytics.core.values import key_of, spell, to_categories


def blank_out(frame: pd.DataFrame, codes: dict[Any, list[Any]]) -> pd.DataFrame:
    """Turn special codes into blanks, and note on the frame that we did."""
    frame = frame.copy(deep=False)
    for name in frame.columns.intersection(list(codes)):
        column = frame[name]
        if is_numeric(column.dtype):
            values = as_written(column)
            frame[name] = np.where(np.isin(values, numeric_codes(codes[name])), np.nan, values)
        else:
            rows, spellings = to_categories(column)
            keys, numbers = set(map(key_of, codes[name])), set(numeric_codes(codes[name]))
            special = [
                key_of(each) in keys or bool(numbers and numbers & set(numeric_codes([each])))
                for each in spellings
            ]
            frame[name] = column.mask(np.array([*special, False])[rows])
    spelt = {name: [spell(code) for code in values] for name, values in codes.items()}
    frame.attrs = {READING: {"special_codes": spelt}}
    return frame
