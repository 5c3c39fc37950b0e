"""The figures of one set of loans, such as a period's. Each is NaN where the loans are too few.

Counts are of rows. Sampling weights shape all else, and tests take the effective number of loans.
"""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.special import betaincinv

from loan_analytics.counts.outcomes import OutcomeCounts
from loan_analytics.evaluation.risk_counts import RiskCounts
from loan_analytics.evaluation.stability import Drift
from loan_analytics.validation.evaluation_backtests import jeffreys_p

FEWEST_OUTCOMES = 30  # for a test of the rate, or an AUC
FEWEST_OF_EACH = 5  # defaults, and repaid loans, for an AUC
IMMATURE_SHARE = 0.1  # above this share of loans with no outcome


@dataclass(frozen=True, eq=False)
class Cohort:
    name: str
    counts: RiskCounts
    grades: OutcomeCounts
    drift: Drift | None = None  # of the risks
    column_drift: dict[str, Drift] = field(default_factory=dict)
    shifts: dict[str, float] = field(default_factory=dict)  # in mean points, since training
    cutoff: float | None = None

    @cached_property
    def totals(self) -> OutcomeCounts:
        """As one group."""
        return self.counts.outcomes.regrouped(np.zeros(len(self.counts.risks), int), 1)

    @property
    def approval_rate(self) -> float:
        return math.nan if self.cutoff is None else self.counts.share_up_to(self.cutoff)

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
        return float(self.totals.open[0] / self.totals.total[0])

    @property
    def immature(self) -> bool:
        return self.open_share > IMMATURE_SHARE

    @property
    def rate(self) -> float:
        return float(self.totals.rate[0])

    def rate_at(self, level: float) -> float:
        """A quantile of Jeffreys' distribution for the true rate."""
        if self.outcomes < FEWEST_OUTCOMES:
            return math.nan
        loans, defaults, _ = self.totals.effective()
        return float(betaincinv(defaults + 0.5, loans - defaults + 0.5, level)[0])

    @cached_property
    def risk(self) -> float:
        """The mean over the loans that have an outcome, or over all if none has."""
        return self.counts.mean_risk() if self.outcomes else self.risk_of_all

    @property
    def risk_of_all(self) -> float:
        return float(((self.totals.expected + self.totals.open_expected) / self.totals.total)[0])

    @property
    def rate_so_far(self) -> float:
        """If every open loan is repaid."""
        return float(self.totals.bads[0] / self.totals.total[0])

    @property
    def jeffreys_p(self) -> float:
        if self.outcomes < FEWEST_OUTCOMES:
            return math.nan
        loans, defaults, _ = self.totals.effective()
        return float(jeffreys_p(loans, defaults, self.risk)[0])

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
