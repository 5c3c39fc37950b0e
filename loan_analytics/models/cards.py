"""An additive model told in points, with the reasons for a low score."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from loan_analytics.binning.bins import Binning, BinNumbers, Bins
from loan_analytics.binning.rules import Rule
from loan_analytics.core.columns import BLANK
from loan_analytics.core.values import TEXT

# A sum of terms, each a table over the bins of one column or two.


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
        """Average the term over the training rows."""
        return float(np.average(self.table, weights=self.rows))

    def as_printed(self) -> Lines:
        """Give a line for each cell, in the order of `table.ravel()`, as in `Bins.as_printed`."""
        labels = [" × ".join(cell) for cell in product(*(bins.labels() for bins in self.bins))]
        counts = self.bins[0].as_printed(self.counts).reshape(-1, 2)
        return Lines(labels[: len(counts)], self.table.ravel()[: len(counts)], counts)

    def evaluate(self, found: BinNumbers) -> np.ndarray:
        """Give each row's entry. A column whose table is flat is never looked at."""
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
        """List the bins that make a difference."""
        return list(dict.fromkeys(bins for term in self.terms if term.varies for bins in term.bins))

    def evaluate(self, found: BinNumbers) -> np.ndarray:
        return self.offset + self.slope * self._total(found)

    def risks(self, found: BinNumbers) -> np.ndarray:
        """Give each row's probability of default, where the model gives log-odds."""
        return self.risk_at(self._total(found))

    def risk_at(self, total: Any) -> Any:
        """Apply the logistic link to `start` plus the terms, for one row or an array of many."""
        return expit(self.offset + self.slope * total)

    def _total(self, found: BinNumbers) -> np.ndarray:
        """Add term by term, so that a row gets the same bits alone as in a batch."""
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


REASONS = [f"reason_{rank}" for rank in range(1, 5)]
LEAST_SHORTFALL = 1e-9  # less is rounding, and no reason


@dataclass(frozen=True)
class Scale:
    base_score: float
    base_odds: float
    pdo: float

    @property
    def factor(self) -> float:
        """The points that one unit of log-odds is worth."""
        return self.pdo / math.log(2)

    def score_at(self, log_odds: float) -> float:
        """Give the score of an applicant with these log-odds of default."""
        return self.base_score - self.pdo * (math.log(self.base_odds) + log_odds) / math.log(2)

    def log_odds_of(self, points: AdditiveModel) -> AdditiveModel:
        return replace(points, offset=self.score_at(0) / self.factor, slope=-1 / self.factor)

    def points_of(self, log_odds: AdditiveModel) -> AdditiveModel:
        """Give each term's points. The terms that count share the base points equally."""
        sharing = _sharing_base(log_odds.terms)
        shares = self.score_at(log_odds.start) * sharing / sharing.sum()
        terms = [
            replace(term, table=share - self.factor * term.table)
            for share, term in zip(shares, log_odds.terms, strict=True)
        ]
        return AdditiveModel(0.0, terms)

    def whole_points_of(self, log_odds: AdditiveModel) -> AdditiveModel:
        """Give the points as integers. The base makes up for what rounding does to the mean."""
        exact = [replace(term, table=-self.factor * term.table) for term in log_odds.terms]
        whole = [replace(term, table=term.table.round()) for term in exact]
        whole = [term if term.varies else replace(term, table=0 * term.table) for term in whole]
        lost = sum(a.mean - b.mean for a, b in zip(exact, whole, strict=True))
        base_points = round(self.score_at(log_odds.start) + lost)
        sharing = _sharing_base(whole)
        each, remainder = divmod(base_points, int(sharing.sum()))
        shares = sharing * (each + (np.cumsum(sharing) <= remainder))
        terms = [
            replace(term, table=term.table + share + 0.0)  # adding 0.0 turns -0.0 into 0.0
            for share, term in zip(shares, whole, strict=True)
        ]
        return AdditiveModel(0.0, terms)


@dataclass(frozen=True, eq=False)
class Card:
    scale: Scale
    points: AdditiveModel
    against: str  # shortfalls are from each term's "average" points, or from its "best"
    rules: dict[str, Rule]  # of each column, for the words of its reasons
    feature_words: dict[str, str]  # what each feature of a history is

    def words_for(self, bins: Bins) -> list[str]:
        """Give each bin's reason. A column's `reason` would be untrue of its codes and blank."""
        rule, name = self.rules[bins.name], self.feature_words.get(bins.name, bins.name)
        apart = [rule.reasons.get(value, name) for value in (*bins.specials, BLANK)]
        return [rule.reason or name] * bins.first_special + apart

    def level(self, term: Term) -> float:
        """Give the points from which a term's shortfall is measured."""
        return term.mean if self.against == "average" else float(term.table[term.rows > 0].max())

    @cached_property
    def shortfalls(self) -> dict[str, list[Term]]:
        """Give each reason's terms, which add up to its lost points. A pair gives half to each.

        A term holds 0 for the bins whose reason is another.
        """
        found: dict[str, list[Term]] = {}
        for term in self.points.terms:
            if not term.varies:
                continue
            lost = (self.level(term) - term.table) / len(term.bins)
            for bins, numbers in zip(term.bins, np.indices(lost.shape), strict=True):
                words = self.words_for(bins)
                for reason in dict.fromkeys(words):
                    applies = np.array([each == reason for each in words])[numbers]
                    share = replace(term, table=np.where(applies, lost, 0.0))
                    found.setdefault(reason, []).append(share)
        return found

    def reasons(self, found: BinNumbers) -> dict[str, Any]:
        """Tell where each row lost most points, worst first. Ties go to the earlier column."""
        lost = np.zeros((found.rows, max(1, len(self.shortfalls))))
        for place, terms in enumerate(self.shortfalls.values()):
            lost[:, place] = AdditiveModel(0.0, terms).evaluate(found)
        names = pd.array(list(self.shortfalls), dtype=TEXT)
        rows = np.arange(found.rows)
        ranked = {}
        for reason in REASONS:
            worst = lost.argmax(axis=1)
            chosen = np.where(lost[rows, worst] > LEAST_SHORTFALL, worst, -1)
            ranked[reason] = names.take(chosen, allow_fill=True)
            lost[rows, worst] = 0
        return ranked

    def reasons_of(self, block: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame(self.reasons(BinNumbers(block)), index=block.index)


def _sharing_base(terms: list[Term]) -> np.ndarray:
    """Pick the terms that share the base points: those that count, or all if none does."""
    used = np.array([term.table.any() for term in terms])
    return used if used.any() else ~used


def terms_on(binning: Binning, tables: list[Any]) -> list[Term]:
    """Make a term of each column's stored table."""
    return [
        Term((column.bins,), np.array(table, float).reshape(len(column.bins)), column.counts)
        for column, table in zip(binning.columns, tables, strict=True)
    ]
