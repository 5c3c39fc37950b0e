"""How far new rows have drifted from a model's training rows."""

from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.binning.bins import BinNumbers, Bins
from loan_analytics.errors import InputError
from loan_analytics.evaluation.risk_counts import RiskCounts

SHIFTED = 0.25
_EMPTY_SHARE = 1e-4


@dataclass(frozen=True, eq=False)
class Baseline:
    """How a model's training rows spread over each column's bins and over its risks."""

    bins: list[Bins]
    counts: list[np.ndarray]
    risks: RiskCounts
    fill: dict[str, float] = field(default_factory=dict)  # what the model puts in place of blanks

    def within(self, columns: list[str]) -> "Baseline":
        """Only the bins that these raw columns fill."""
        has = set(columns)
        kept = [has.issuperset(bins.inputs) for bins in self.bins]
        return replace(
            self, bins=[*compress(self.bins, kept)], counts=[*compress(self.counts, kept)]
        )

    def count_risks(self, risks: Any) -> np.ndarray:
        edges = self.risks.risks[self.risks.band_ends(10)[:-1]]
        return np.bincount(np.searchsorted(edges, risks), minlength=len(edges) + 1)

    def risk_psi(self, counts: np.ndarray) -> float:
        starts = np.append(0, self.risks.band_ends(10)[:-1] + 1)
        return psi(np.add.reduceat(self.risks.rows, starts), counts)

    def count_columns(self, found: BinNumbers) -> list[np.ndarray]:
        counts = [np.bincount(found[bins], minlength=len(bins)) for bins in self.bins]
        for bins, own in zip(self.bins, counts, strict=True) if self.fill else []:
            blanks, own[-1] = own[-1], 0
            own[bins.assign(pd.Series([self.fill[bins.name]]))] += blanks
        return counts

    def count_block(self, block: pd.DataFrame) -> list[np.ndarray]:
        return self.count_columns(BinNumbers(block))

    def column_psi(self, counts: list[np.ndarray]) -> pd.Series:
        if counts and not counts[0].sum():
            raise InputError("There are no rows to compare with the training rows.")
        values = [psi(*pair) for pair in zip(self.counts, counts, strict=True)]
        return pd.Series(values, index=[bins.name for bins in self.bins], name="psi", dtype=float)


def psi(expected: np.ndarray, actual: np.ndarray) -> float:
    """A bin's share counts as at least 0.01%, which keeps the sum finite."""
    before, after = (np.maximum(c / c.sum(), _EMPTY_SHARE) for c in (expected, actual))
    return float((after - before) @ np.log(after / before))
