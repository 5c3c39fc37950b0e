"""A sum of terms, each a table over the bins of one column or two."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from loan_analytics.binning.bins import BinNumbers, Bins


class Lines(NamedTuple):
    labels: list[str]
    values: np.ndarray
    counts: np.ndarray  # a row of (goods, bads) for each


@dataclass(frozen=True, eq=False)
class Term:
    bins: tuple[Bins, ...]
    table: np.ndarray  # an axis for each column
    counts: np.ndarray  # the training rows in each cell, with a last axis of (goods, bads)

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(bins.name for bins in self.bins)

    @property
    def name(self) -> str:
        return " × ".join(self.columns)

    @cached_property
    def varies(self) -> bool:
        return bool(np.ptp(self.table))

    @property
    def rows(self) -> np.ndarray:
        return self.counts.sum(axis=-1)

    @property
    def mean(self) -> float:
        """Over the training rows."""
        return float(np.average(self.table, weights=self.rows))

    def as_printed(self) -> Lines:
        """A line for each cell, in the order of `table.ravel()`, as in `Bins.as_printed`."""
        labels = [" × ".join(cell) for cell in product(*(bins.labels() for bins in self.bins))]
        counts = self.bins[0].as_printed(self.counts).reshape(-1, 2)
        return Lines(labels[: len(counts)], self.table.ravel()[: len(counts)], counts)

    def evaluate(self, found: BinNumbers) -> np.ndarray:
        """Each row's entry. A column whose table is flat is never looked at."""
        if not self.varies:
            return np.full(found.rows, self.table.flat[0])
        return self.table[tuple(found[bins] for bins in self.bins)]


@dataclass(frozen=True, eq=False)
class AdditiveModel:
    """offset + slope * (start + the terms). The first two turn whole points into log-odds."""

    start: float
    terms: list[Term]
    offset: float = 0.0
    slope: float = 1.0

    @property
    def bins(self) -> list[Bins]:
        """Those that make a difference."""
        return list(dict.fromkeys(bins for term in self.terms if term.varies for bins in term.bins))

    def evaluate(self, found: BinNumbers) -> np.ndarray:
        return self.offset + self.slope * self._total(found)

    def risks(self, found: BinNumbers) -> np.ndarray:
        """Each row's probability of default, where the model gives log-odds."""
        return self.risk_at(self._total(found))

    def risk_at(self, total: Any) -> Any:
        """The logistic link, from `start` plus the terms: of one row, or an array of many."""
        return expit(self.offset + self.slope * total)

    def _total(self, found: BinNumbers) -> np.ndarray:
        """Adds term by term, so that a row gets the same bits alone as in a batch."""
        total = np.full(found.rows, self.start)
        for term in self.terms:
            total += term.evaluate(found)
        return total

    def by_term(self, block: pd.DataFrame) -> pd.DataFrame:
        found = BinNumbers(block)
        return pd.DataFrame(
            {term.name: term.evaluate(found) for term in self.terms}, index=block.index
        )


def probabilities(names: list[str], log_odds: AdditiveModel, block: pd.DataFrame) -> pd.DataFrame:
    risk = log_odds.risks(BinNumbers(block))
    return pd.DataFrame(np.column_stack([1 - risk, risk]), index=block.index, columns=names)
