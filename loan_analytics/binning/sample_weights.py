"""How much evidence a row's weight stands for.

A whole weight counts that many loans. Any other is a sampling weight: it says how much of the book
the row represents, and each outcome counts only for Kish's effective sample size.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from loan_analytics.core.columns import LABEL, WEIGHT
from loan_analytics.core.errors import InputError
from loan_analytics.core.numbers import to_floats
from loan_analytics.counts.labels import count_classes


@dataclass(frozen=True, eq=False)
class SampleWeights:
    total: float  # of all weights
    mean: float  # of the rows' weights
    effective_per_weight: np.ndarray  # effective sample size per unit of weight: goods, then bads
    regression_scale: float  # multiplies a regression's weights, so its penalty keeps its sense
    timed: bool = False  # a bin's goods are then its months at risk, and no number of loans

    def loans_in(self, counts: np.ndarray) -> np.ndarray:
        """By weight, in each bin that `learn_binning` has counted."""
        return (counts[:, 2:] if self.timed else counts[:, :2]).sum(axis=1)

    @classmethod
    def from_sums(cls, sums: pd.DataFrame, sampled: bool) -> "SampleWeights":
        """`sums` are those of `sum_weights`, goods first. `sampled` holds for whole weights too."""
        total = float(sums["weight"].sum())
        if not sampled and not sums["fractions"].any():
            return cls(total, 1.0, np.ones(2), 1.0)
        effective = (sums["weight"] / sums["squares"]).to_numpy()
        rarer = float(effective[(sums["weight"] * effective).argmin()])
        scale = rarer if sampled else max(rarer, 1)
        return cls(total, total / sums["rows"].sum(), effective, scale)


def weights_of(block: pd.DataFrame) -> np.ndarray | None:
    if WEIGHT not in block:
        return None
    weights = to_floats(block[WEIGHT])
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError("Every row's weight (sample_weight) must be a number, and not negative.")
    return weights


def sum_weights(block: pd.DataFrame) -> pd.DataFrame:
    """A line for each label."""
    labels, weights = block[LABEL], weights_of(block)
    if weights is None:
        rows = count_classes(labels)
        return pd.DataFrame({"weight": rows, "squares": rows, "rows": rows, "fractions": 0})
    parts = {
        "weight": weights,
        "squares": weights**2,
        "rows": weights > 0,
        "fractions": weights % 1,
    }
    index = count_classes(labels, weights).index
    sums = {
        n: count_classes(labels, part).reindex(index, fill_value=0) for n, part in parts.items()
    }
    return pd.DataFrame(sums)
