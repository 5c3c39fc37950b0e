"""How far new rows have drifted from a model's training rows."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from loan_analytics.binning.bins import BinnedColumn, BinNumbers, Bins
from loan_analytics.core.errors import InputError
from loan_analytics.core.values import key_of
from loan_analytics.evaluation.risk_counts import RiskCounts

SHIFTED = 0.25
SIGNIFICANT = 0.01
FEWEST_LOANS = 100  # for a PSI: fewer leave bins empty by chance
_EMPTY_SHARE = 1e-4


@dataclass(frozen=True, eq=False)
class ColumnBaseline:
    """What a model saw of one column in training."""

    bins: Bins
    counts: np.ndarray  # the training rows in each bin
    blank_share: float  # 1 where a rule provides for blanks
    rare: frozenset[str] | None = None  # the keys of the categories in "other", if they are known
    fill: float | None = None  # what the model puts in place of a blank
    limits: tuple[float, ...] = ()  # as in `NumberSketch.limits`

    @classmethod
    def from_binned(cls, column: BinnedColumn) -> "ColumnBaseline":
        counts = column.counts.sum(axis=1)
        rare = None if column.rare is None else frozenset(map(key_of, column.rare))
        blank_share = 1.0 if column.blank_is_ruled else counts[-1] / counts.sum()
        return cls(column.bins, counts, blank_share, rare, limits=column.limits)

    def assign(self, found: BinNumbers) -> np.ndarray:
        """Give each row's bin, once the model has filled its blanks."""
        numbers = found[self.bins]
        if self.fill is None:
            return numbers
        filled = self.bins.assign(pd.Series([self.fill]))
        return np.where(numbers == len(self.bins) - 1, filled, numbers)


@dataclass(frozen=True, eq=False)
class Baseline:
    """How a model's training rows spread over each column's bins and over its risks."""

    columns: list[ColumnBaseline]
    risks: RiskCounts

    @property
    def bins(self) -> list[Bins]:
        return [column.bins for column in self.columns]

    @property
    def counts(self) -> list[np.ndarray]:
        return [column.counts for column in self.columns]

    def within(self, names: list[str]) -> "Baseline":
        """Keep only the columns that these raw ones give."""
        has = set(names)
        return Baseline([c for c in self.columns if has.issuperset(c.bins.inputs)], self.risks)

    @property
    def risk_counts(self) -> np.ndarray:
        """The training rows in each decile of their risks."""
        return np.add.reduceat(self.risks.known, np.append(0, self.risks.band_ends(10)[:-1] + 1))

    def decile_limits(self) -> dict[str, float]:
        """Give the deciles' highest risks, in the form of a policy's grades."""
        deciles = self.risks.deciles()
        return {str(rank): limit for rank, limit in enumerate([*deciles[deciles < 1], 1.0], 1)}

    def deciles_of(self, risks: Any) -> np.ndarray:
        return np.searchsorted(self.risks.deciles(), risks)

    def risk_psi(self, counts: np.ndarray) -> float:
        return psi(self.risk_counts, counts)

    def count(self, found: BinNumbers, risks: np.ndarray) -> list[np.ndarray]:
        """Count a block's rows in each decile of the training risks, and in each column's bins."""
        counts = [np.bincount(self.deciles_of(risks), minlength=len(self.risk_counts))]
        for column in self.columns:
            counts.append(np.bincount(column.assign(found), minlength=len(column.bins)))
        return counts

    def drifts(self, counts: list[np.ndarray]) -> list["Drift"]:
        """Give the drift of the risks, and then of each column, from the sums of `count`."""
        if not counts[0].sum():
            raise InputError("There are no rows to compare with the training rows.")
        training = [self.risk_counts, *self.counts]
        rows = self.risk_counts.sum()
        return [Drift.from_counts(*pair, rows) for pair in zip(training, counts, strict=True)]


def psi(expected: np.ndarray, actual: np.ndarray) -> float:
    """Compute the PSI. A bin's share counts as at least 0.01%, which keeps the sum finite."""
    before, after = (np.maximum(c / c.sum(), _EMPTY_SHARE) for c in (expected, actual))
    return float((after - before) @ np.log(after / before))


class Drift(NamedTuple):
    psi: float
    p: float  # the chance of so high a PSI between two samples of one population

    @classmethod
    def from_counts(cls, expected: np.ndarray, actual: np.ndarray, expected_rows: float) -> "Drift":
        bins = int(np.count_nonzero(expected + actual))
        return cls.from_psi(psi(expected, actual), bins, expected_rows, actual.sum())

    @classmethod
    def from_psi(cls, index: float, bins: int, expected_rows: float, rows: float) -> "Drift":
        """Judge a PSI. By chance, PSI / (1 / n + 1 / m) is about chi-squared, for n and m rows."""
        if rows < FEWEST_LOANS:
            return cls(index, 1.0)
        return cls(index, float(chdtrc(max(1, bins - 1), index / (1 / expected_rows + 1 / rows))))

    @property
    def is_shift(self) -> bool:
        """Whether the drift is large and beyond chance, so that validation shows it as red."""
        return self.psi >= SHIFTED and self.p < SIGNIFICANT
