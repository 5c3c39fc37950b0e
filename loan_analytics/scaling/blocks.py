"""The block steps of min-max scaling."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from loan_analytics.core.values import to_finite


class Extremes(NamedTuple):
    rows: int
    minimum: np.ndarray  # of each column; NaN if it is all blank
    maximum: np.ndarray

    @classmethod
    def merged(cls, parts: list["Extremes"]) -> "Extremes":
        rows, minima, maxima = zip(*parts, strict=True)
        return cls(sum(rows), np.fmin.reduce(minima), np.fmax.reduce(maxima))


def find_extremes(block: pd.DataFrame) -> Extremes:
    low, high = np.empty((2, block.shape[1]))
    for position, (_, column) in enumerate(block.items()):
        values = to_finite(column)
        low[position] = np.fmin.reduce(values, initial=np.nan)
        high[position] = np.fmax.reduce(values, initial=np.nan)
    return Extremes(len(block), low, high)


def scale(low: np.ndarray, high: np.ndarray, block: pd.DataFrame) -> pd.DataFrame:
    # Rounded step for step as scikit-learn does, so that ties in distance fall the same way.
    span = high - low
    factors = 1 / np.where(span < 10 * np.finfo(float).eps, 1, span)
    scaled = np.empty(block.shape[::-1])
    for out, factor, least, (_, column) in zip(scaled, factors, low, block.items(), strict=True):
        np.multiply(to_finite(column), factor, out=out)
        out += 0 - least * factor
    return pd.DataFrame(scaled.T, index=block.index, columns=block.columns, copy=False)
