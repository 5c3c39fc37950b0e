"""A sum of terms, each a table over the bins of one column or two."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

from loan_analytics.binning.bins import BinNumbers, Bins


@dataclass(frozen=True, eq=False)
class Term:
    bins: tuple[Bins, ...]
    table: np.ndarray  # an axis for each column

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(bins.name for bins in self.bins)

    @property
    def name(self) -> str:
        return " × ".join(self.columns)

    @property
    def varies(self) -> bool:
        return bool(np.ptp(self.table))

    def of(self, found: BinNumbers) -> np.ndarray:
        """Each row's entry. A column whose table is flat is never looked at."""
        if not self.varies:
            return np.full(found.rows, self.table.flat[0])
        return self.table[tuple(found[bins] for bins in self.bins)]


@dataclass(frozen=True, eq=False)
class Sum:
    start: float
    terms: list[Term]

    def of(self, found: BinNumbers) -> np.ndarray:
        """Adds term by term, so that a row gets the same bits alone as in a batch."""
        total = np.full(found.rows, self.start)
        for term in self.terms:
            total += term.of(found)
        return total

    def by_term(self, block: pd.DataFrame) -> pd.DataFrame:
        found = BinNumbers(block)
        return pd.DataFrame({term.name: term.of(found) for term in self.terms}, index=block.index)


def probabilities(names: list[str], log_odds: Sum, block: pd.DataFrame) -> pd.DataFrame:
    risk = expit(log_odds.of(BinNumbers(block)))
    return pd.DataFrame(np.column_stack([1 - risk, risk]), index=block.index, columns=names)
