"""`Scorecard`."""

import math
from typing import Any, Self

import numpy as np
import pandas as pd

from loan_analytics.cluster.partitions import Rows
from loan_analytics.errors import check_between
from loan_analytics.evaluation.risk_counts import RiskCounts
from loan_analytics.models.additive.card import Card, Scale
from loan_analytics.models.additive.model import AdditiveModel
from loan_analytics.models.additive.points_sql import sum_of_cases
from loan_analytics.models.binned_rows import PENALTY, BinnedRows


class Scorecard(AdditiveModel):
    """Logistic regression on weights of evidence, told as points. More points mean less risk.

    No coefficient may be negative, so a column's safer bins never score less than its riskier ones.

    Parameters
    ----------
    base_score, base_odds : an applicant with `base_odds` to one of repaying scores `base_score`.
    pdo : the points that double those odds.
    penalty : the strength of the L2 penalty; 1 / C in scikit-learn's terms.
    edges, special_codes : as for `WoEBinner`.
    """

    def __init__(
        self,
        *,
        base_score: float = 600,
        base_odds: float = 50,
        pdo: float = 20,
        penalty: float = PENALTY,
        edges: dict[str, Any] | None = None,
        special_codes: dict[str, Any] | None = None,
    ) -> None:
        self.base_score = base_score
        self.base_odds = base_odds
        self.pdo = pdo
        self.penalty = penalty
        self.edges = edges
        self.special_codes = special_codes

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """A weight of 2 counts as two rows."""
        return self._fit(X, y, sample_weight)

    def points(self, X: Any) -> Rows:
        """A frame of each row's points for each column. `.sum(axis=1)` is the score."""
        return self._apply(self._card().points.by_term, X)

    def reasons(self, X: Any) -> Rows:
        """`reason_1` to `reason_4`: the columns where a row falls furthest below the best bin."""
        return self._apply(self._card().reasons_of, X)

    def table(self) -> pd.DataFrame:
        """`WoEBinner.table()`, with the `points` of each bin."""
        points = np.concatenate([term.table for term in self._card().points.terms])
        return self._binning.table().assign(points=points)

    def to_sql(self) -> str:
        """One standard SQL expression for the score, over columns with the training names."""
        return sum_of_cases(self._card().points, self._blanked)

    def _check_options(self) -> None:
        check_between("base_score", self.base_score, -math.inf)
        for option in ("base_odds", "pdo", "penalty"):
            check_between(option, getattr(self, option), 0)

    def _learn(self, rows: BinnedRows) -> RiskCounts:
        intercept, coefficients = rows.regress(self.penalty)
        tables = [-c * woe for c, woe in zip(coefficients, rows.binning.woe(), strict=True)]
        self._sum = rows.sum_of(intercept, tables)
        return rows.count_risks(self._sum)

    def _card(self) -> Card:
        scale = Scale(self.base_score, self.base_odds, self.pdo)
        return Card.of(self._log_odds(), self._baseline().counts, scale)
