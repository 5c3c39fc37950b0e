"""An additive model told in points, with the reasons for a low score."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.binning.bins import BinNumbers, Bins
from loan_analytics.binning.rules import Rule
from loan_analytics.core.columns import BLANK
from loan_analytics.core.values import TEXT
from loan_analytics.models.terms import AdditiveModel, Term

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
        """The score of an applicant with these log-odds of default."""
        return self.base_score - self.pdo * (math.log(self.base_odds) + log_odds) / math.log(2)

    def log_odds_of(self, points: AdditiveModel) -> AdditiveModel:
        return replace(points, offset=self.score_at(0) / self.factor, slope=-1 / self.factor)

    def points_of(self, log_odds: AdditiveModel) -> AdditiveModel:
        """The terms that count share the base points equally."""
        sharing = _sharing_base(log_odds.terms)
        shares = self.score_at(log_odds.start) * sharing / sharing.sum()
        terms = [
            replace(term, table=share - self.factor * term.table)
            for share, term in zip(shares, log_odds.terms, strict=True)
        ]
        return AdditiveModel(0.0, terms)

    def whole_points_of(self, log_odds: AdditiveModel) -> AdditiveModel:
        """As `points_of`, in integers. The base makes up for what rounding does to the mean."""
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

    def words_for(self, bins: Bins) -> list[str]:
        """Each bin's reason. A column's `reason` would be untrue of its codes and its blank."""
        rule = self.rules[bins.name]
        apart = [rule.reasons.get(value, bins.name) for value in (*bins.specials, BLANK)]
        return [rule.reason or bins.name] * bins.first_special + apart

    def level(self, term: Term) -> float:
        """The points from which a term's shortfall is measured."""
        return term.mean if self.against == "average" else float(term.table[term.rows > 0].max())

    @cached_property
    def shortfalls(self) -> dict[str, list[Term]]:
        """For each reason, the terms that add up to its lost points. A pair gives half to each.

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
        """Where each row lost most points, worst first. Ties go to the earlier column."""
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
    """Which terms get a part of the base points: those that count, or all if none does."""
    used = np.array([term.table.any() for term in terms])
    return used if used.any() else ~used
