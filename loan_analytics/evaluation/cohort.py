"""The figures of one set of loans, such as a period's. Each is NaN where the loans are too few."""

import math
from dataclasses import dataclass
from functools import cached_property

from scipy.special import betaincinv

from loan_analytics.counting.outcome_counts import OutcomeCounts
from loan_analytics.evaluation.backtests import jeffreys_p
from loan_analytics.evaluation.risk_counts import RiskCounts
from loan_analytics.evaluation.stability import Drift

FEWEST_OUTCOMES = 30  # for a test of the rate, or an AUC
FEWEST_OF_EACH = 5  # defaults, and repaid loans, for an AUC
IMMATURE_SHARE = 0.1  # above this share of loans with no outcome


@dataclass(frozen=True, eq=False)
class Cohort:
    name: str
    counts: RiskCounts
    grades: OutcomeCounts
    drift: Drift | None  # of the risks
    column_drift: dict[str, Drift]
    shifts: dict[str, float]  # of each column's mean points, since training

    @cached_property
    def loans(self) -> int:
        return self.outcomes + round(self.counts.outcomes.open_rows.sum())

    @cached_property
    def outcomes(self) -> int:
        return round(self.counts.outcomes.known_rows.sum())

    @cached_property
    def defaults(self) -> int:
        return round(self.counts.outcomes.bad_rows.sum())

    @property
    def open_share(self) -> float:
        return (self.loans - self.outcomes) / self.loans

    @property
    def immature(self) -> bool:
        return self.open_share > IMMATURE_SHARE

    @property
    def rate(self) -> float:
        return self.defaults / self.outcomes if self.outcomes else math.nan

    def rate_at(self, level: float) -> float:
        """A quantile of Jeffreys' distribution for the true rate."""
        if self.outcomes < FEWEST_OUTCOMES:
            return math.nan
        return float(betaincinv(self.defaults + 0.5, self.outcomes - self.defaults + 0.5, level))

    @cached_property
    def risk(self) -> float:
        """The mean over the loans that have an outcome, or over all if none has."""
        return self.counts.mean_risk() if self.outcomes else self.risk_of_all

    @property
    def risk_of_all(self) -> float:
        cells = self.counts.outcomes
        return float((cells.expected + cells.open_expected).sum() / cells.total.sum())

    @property
    def jeffreys_p(self) -> float:
        if self.outcomes < FEWEST_OUTCOMES:
            return math.nan
        return float(jeffreys_p(self.outcomes, self.defaults, self.risk))

    @property
    def ranks(self) -> bool:
        rarer = min(self.defaults, self.outcomes - self.defaults)
        return self.outcomes >= FEWEST_OUTCOMES and rarer >= FEWEST_OF_EACH

    @cached_property
    def auc(self) -> float:
        return self.counts.auc() if self.ranks else math.nan

    @cached_property
    def auc_standard_error(self) -> float:
        return self.counts.auc_variance() ** 0.5 if self.ranks else math.nan

    @property
    def auc_interval(self) -> tuple[float, float]:
        return self.counts.auc_interval() if self.ranks else (math.nan, math.nan)

    @property
    def psi(self) -> float:
        return math.nan if self.drift is None else self.drift.psi

    def column_psi(self, name: str) -> float:
        return self.column_drift[name].psi if self.column_drift else math.nan
