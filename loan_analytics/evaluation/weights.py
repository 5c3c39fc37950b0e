"""Sampling weights. They shape every figure but counts of rows, and their scale does not matter.

An interval is as wide as the rows' effective number makes it, however many loans they stand for.
"""

from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.counting.rates import with_rates
from loan_analytics.errors import InputError
from loan_analytics.values.numbers import to_floats

# Of the goods and of the bads in a group: their weight, their rows, and their squared weights.
SUMS = ["goods", "bads", "good_rows", "bad_rows", "good_squares", "bad_squares"]


def to_weights(column: pd.Series, what: str) -> np.ndarray:
    weights = to_floats(column)
    if not (valid := np.isfinite(weights) & (weights >= 0)).all():
        wrong = weights[~valid][0]
        raise InputError(
            f"{what} must be a number of at least 0 in every row, but one is "
            f"{'blank' if np.isnan(wrong) else f'{wrong:g}'}. Correct such rows, or leave them out."
        )
    return weights


def sums_by(groups: np.ndarray, size: int, labels: np.ndarray, weights: Any = None) -> np.ndarray:
    """A line for each of `SUMS` and a column for each group. The sums of blocks add up."""
    cells = (labels == 1) * size + groups.astype(np.intp, copy=False)
    kinds = [None] * 3 if weights is None else [weights, weights > 0, weights**2]
    rows = np.bincount(cells, kinds[1], 2 * size)
    sums = [rows if kind is None else np.bincount(cells, kind, 2 * size) for kind in kinds]
    return np.concatenate(sums, dtype=float).reshape(len(SUMS), size)


def rates_of(sums: np.ndarray) -> pd.DataFrame:
    """Each group's `count` and `defaults`, in rows, and its weighted `rate`, `low` and `high`."""
    goods, bads, good_rows, bad_rows, good_squares, bad_squares = sums
    with np.errstate(invalid="ignore", divide="ignore"):
        rate = bads / (goods + bads)
        # As many equal rows would give this rate the same variance. Kish's number stands in where
        # a group has one outcome only.
        effective = np.where(
            goods * bads > 0,
            goods * bads / (bad_squares * (1 - rate) ** 2 + good_squares * rate**2),
            (goods + bads) ** 2 / (good_squares + bad_squares),
        )
    bounds = with_rates(pd.DataFrame({"count": effective, "defaults": rate * effective}))
    rows = {"count": good_rows + bad_rows, "defaults": bad_rows}
    table = pd.DataFrame(rows).round().astype(int)
    return table.assign(
        rate=rate, low=np.minimum(bounds["low"], rate), high=np.maximum(bounds["high"], rate)
    )
