"""The block steps of min-max scaling."""

import numpy as np
import pandas as pd

from loan_analytics.values.numbers import to_finite

Extremes = tuple[int, np.ndarray, np.ndarray]


def find_extremes(block: pd.DataFrame) -> Extremes:
    """The number of rows, and each column's minimum and maximum: NaN if it is all blank."""
    low, high = np.empty((2, block.shape[1]))
    for position, (_, column) in enumerate(block.items()):
        values = to_finite(column)
        low[position] = np.fmin.reduce(values, initial=np.nan)
        high[position] = np.fmax.reduce(values, initial=np.nan)
    return len(block), low, high


def merge_extremes(parts: list[Extremes]) -> Extremes:
    rows, lows, highs = zip(*parts, strict=True)
    return sum(rows), np.fmin.reduce(lows), np.fmax.reduce(highs)


def scale(low: np.ndarray, high: np.ndarray, block: pd.DataFrame) -> pd.DataFrame:
    # Rounded step for step as scikit-learn does, so that ties in distance fall the same way.
    span = high - low
    factors = 1 / np.where(span < 10 * np.finfo(float).eps, 1, span)
    scaled = np.empty(block.shape[::-1])
    for out, factor, least, (_, column) in zip(scaled, factors, low, block.items(), strict=True):
        np.multiply(to_finite(column), factor, out=out)
        out += 0 - least * factor
    return pd.DataFrame(scaled.T, index=block.index, columns=block.columns, copy=False)
