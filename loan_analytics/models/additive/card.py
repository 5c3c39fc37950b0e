"""An additive model told in points, with the reasons for a low score."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.binning.bins import BinNumbers
from loan_analytics.models.additive.terms import Sum, Term
from loan_analytics.values.categories import TEXT

REASONS = [f"reason_{rank}" for rank in range(1, 5)]


@dataclass(frozen=True)
class Scale:
    base_score: float
    base_odds: float
    pdo: float

    def score_at(self, log_odds: float) -> float:
        """The score of an applicant with these log-odds of default."""
        return self.base_score - self.pdo * (math.log(self.base_odds) + log_odds) / math.log(2)


@dataclass(frozen=True, eq=False)
class Card:
    scale: Scale
    points: Sum
    shortfalls: list[Term]  # how far each bin falls below the best

    @classmethod
    def of(cls, log_odds: Sum, counts: list[np.ndarray], scale: Scale) -> "Card":
        """`counts` has each term's training rows. The terms that count share the base points."""
        counting = np.array([term.table.any() for term in log_odds.terms])
        counting |= not counting.any()
        shares = scale.score_at(log_odds.start) * counting / counting.sum()
        points = [
            replace(term, table=share - scale.pdo / math.log(2) * term.table)
            for share, term in zip(shares, log_odds.terms, strict=True)
        ]
        shortfalls = [
            replace(term, table=term.table[rows > 0].max() - term.table)
            for term, rows in zip(points, counts, strict=True)
        ]
        return cls(scale, Sum(0.0, points), shortfalls)

    def reasons(self, found: BinNumbers) -> dict[str, Any]:
        """The columns on which each row lost most points, worst first."""
        lost = np.column_stack([term.of(found) for term in self.shortfalls])
        names = pd.array([term.name for term in self.shortfalls], dtype=TEXT)
        rows, ranked = np.arange(found.rows), {}
        for reason in REASONS:
            worst = lost.argmax(axis=1)
            ranked[reason] = names.take(
                np.where(lost[rows, worst] > 1e-9, worst, -1), allow_fill=True
            )
            lost[rows, worst] = 0
        return ranked

    def reasons_of(self, block: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame(self.reasons(BinNumbers(block)), index=block.index)
