"""How far new rows have drifted from a model's training rows."""

from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc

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

    @property
    def risk_counts(self) -> np.ndarray:
        """The training rows in each decile of their risks."""
        return np.add.reduceat(self.risks.rows, np.append(0, self.risks.band_ends(10)[:-1] + 1))

    def deciles_of(self, risks: Any) -> np.ndarray:
        return np.searchsorted(self.risks.risks[self.risks.band_ends(10)[:-1]], risks)

    def count_risks(self, risks: Any) -> np.ndarray:
        return np.bincount(self.deciles_of(risks), minlength=len(self.risk_counts))

    def risk_psi(self, counts: np.ndarray) -> float:
        return psi(self.risk_counts, counts)

    def bins_of(self, found: BinNumbers, bins: Bins) -> np.ndarray:
        """Each row's bin, once the model has filled its blanks."""
        if not self.fill:
            return found[bins]
        filled = bins.assign(pd.Series([self.fill[bins.name]]))
        return np.where(found[bins] == len(bins) - 1, filled, found[bins])

    def count_columns(self, found: BinNumbers) -> list[np.ndarray]:
        return [np.bincount(self.bins_of(found, bins), minlength=len(bins)) for bins in self.bins]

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


class Drift(NamedTuple):
    psi: float
    p: float  # the chance of so high a PSI between two samples of one population

    @classmethod
    def from_counts(cls, expected: np.ndarray, actual: np.ndarray, expected_rows: float) -> "Drift":
        """By chance alone, PSI / (1 / one sample's rows + 1 / the other's) is about chi-squared."""
        index, freedom = psi(expected, actual), max(1, np.count_nonzero(expected + actual) - 1)
        return cls(index, float(chdtrc(freedom, index / (1 / expected_rows + 1 / actual.sum()))))
