"""`Scorecard`."""

import math
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from loan_analytics.binning.bins import look_up
from loan_analytics.cluster.partitions import Rows
from loan_analytics.errors import check_between
from loan_analytics.evaluation.risk_counts import RiskCounts
from loan_analytics.models.additive.points_sql import sum_of_cases
from loan_analytics.models.additive.terms import reasons
from loan_analytics.models.binned_rows import PENALTY, BinnedRows
from loan_analytics.models.risk_model import AdditiveModel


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
        tables = self._points()
        return self._apply(partial(look_up, self._binning.bins, tables), X)

    def reasons(self, X: Any) -> Rows:
        """`reason_1` to `reason_4`: the columns where a row falls furthest below the best bin."""
        losses = [
            table[counts.any(axis=1)].max() - table
            for table, counts in zip(self._points(), self._binning.counts, strict=True)
        ]
        return self._apply(partial(reasons, self._binning.bins, losses), X)

    def table(self) -> pd.DataFrame:
        """`WoEBinner.table()`, with the `points` of each bin."""
        points = np.concatenate(self._points())
        return self._binning.table().assign(points=points)

    def to_sql(self) -> str:
        """One standard SQL expression for the score, over columns with the training names."""
        tables = self._points()
        return sum_of_cases(self._binning.bins, tables, self._reading["special_codes"])

    def _check_options(self) -> None:
        check_between("base_score", self.base_score, -math.inf)
        for option in ("base_odds", "pdo", "penalty"):
            check_between(option, getattr(self, option), 0)

    def _learn(self, rows: BinnedRows) -> RiskCounts:
        self._intercept, coefficients = rows.regress(self.penalty)
        self._tables = [-c * woe for c, woe in zip(coefficients, rows.binning.woe(), strict=True)]
        return rows.count_risks(self._intercept, self._tables)

    def _score_at(self, log_odds: float) -> float:
        """The score of an applicant with these log-odds of default."""
        return self.base_score - self.pdo * (math.log(self.base_odds) + log_odds) / math.log(2)

    def _points(self) -> list[np.ndarray]:
        """The columns that count share the base points equally."""
        check_is_fitted(self)
        factor = self.pdo / math.log(2)
        counting = np.array([table.any() for table in self._tables])
        counting |= not counting.any()
        shares = self._score_at(self._intercept) * counting / counting.sum()
        return [share - factor * table for share, table in zip(shares, self._tables, strict=True)]
