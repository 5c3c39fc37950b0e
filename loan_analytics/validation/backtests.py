"""Green, amber or red. A gap counts when it is both large enough to matter and beyond chance.

Size alone would alarm on a few loans, and a p-value alone on any trivial gap in a million.
"""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import betainc, betaincinv, chdtrc, ndtr

from loan_analytics.counts.outcomes import OutcomeCounts
from loan_analytics.evaluation.risk_counts import RiskCounts
from loan_analytics.evaluation.stability import SHIFTED, SIGNIFICANT, Drift

# The tests of the ECB's instructions for reporting validation results (2019, section 2.5).
#
# A small p means that the model is optimistic. NaN means that the counts allow no test.


def jeffreys_p(loans: Any, defaults: Any, risk: Any) -> Any:
    """
    >>> round(float(jeffreys_p(406, 55, 0.10342906086898267)), 8)
    0.01995857
    """
    return betainc(defaults + 0.5, loans - defaults + 0.5, risk)


def binomial_p(loans: Any, defaults: Any, risk: Any) -> Any:
    """Give the chance of at least this many defaults."""
    tail = betainc(np.maximum(defaults, 1), loans - defaults + 1, risk)
    return np.where((defaults == 0) & ~np.isnan(risk), 1.0, tail)


def hosmer_lemeshow_p(loans: np.ndarray, defaults: np.ndarray, expected: np.ndarray) -> float:
    """Test the grades, with a degree of freedom for each that has loans. Gaps count either way."""
    loans, defaults, expected = (line[loans > 0] for line in (loans, defaults, expected))
    squares, variances = (defaults - expected) ** 2, (expected * (1 - expected / loans)).clip(0)
    with np.errstate(divide="ignore"):  # a risk of 0 or 1 is refuted by a single loan
        statistic = (squares[squares > 0] / variances[squares > 0]).sum()
    return float(chdtrc(len(loans), statistic)) if len(loans) else math.nan


def auc_p(then: float, now: float, error: float) -> float:
    """Test the AUC for a fall. `error` is the standard error of the AUC now."""
    return float(ndtr((now - then) / max(error, 1e-12))) if math.isfinite(error) else math.nan


def herfindahl(loans: np.ndarray) -> float:
    """Give 0 if the grades hold equal shares of the loans, and 1 if one holds them all."""
    if len(loans) < 2:
        return math.nan
    return max(0.0, 1 + math.log(((loans / loans.sum()) ** 2).sum()) / math.log(len(loans)))


# The figures of one set of loans, such as a period's. Each is NaN where the loans are too few.
#
# Counts are of rows. Sampling weights shape all else, and tests take the effective number of loans.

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
        """Count the loans as one group."""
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
        """Give a quantile of Jeffreys' distribution for the true rate."""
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
        """The default rate if every open loan is repaid."""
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


GREEN, AMBER, RED = COLOURS = ("green", "amber", "red")


class Limits(NamedTuple):
    amber: float
    red: float


CHANCE = Limits(0.05, SIGNIFICANT)
LOW_AUC = Limits(0.6, 0.55)
AUC_FALL = Limits(0.02, 0.05)
RATE_GAP = Limits(0.1, 0.2)
GRADE_GAP = Limits(0.15, 0.3)
PSI = Limits(0.1, SHIFTED)

_Z = 1.6448536269514722  # one-sided 95%
_FEWEST_EXPECTED = 5


class Check(NamedTuple):
    gap: float  # more is worse
    p: float  # the chance of such a gap where there is none
    limits: Limits
    worst: float = -math.inf  # the largest gap that the loans leave likely

    @property
    def significant(self) -> str:
        """The colour of the gap, as far as it is beyond chance."""
        if self.gap >= self.limits.red and self.p < CHANCE.red:
            return RED
        return AMBER if self.gap >= self.limits.amber and self.p < CHANCE.amber else GREEN

    @property
    def unsure(self) -> bool:
        """Whether nothing is significant, but the loans are too few to rule out red."""
        return self.significant == GREEN and self.worst >= self.limits.red

    @property
    def colour(self) -> str:
        return AMBER if self.unsure else self.significant

    @property
    def highly_significant(self) -> str:
        """The colour for one of many checks, so that they do not add up to false alarms."""
        return self.significant if self.p < CHANCE.red else GREEN

    def among(self, checks: int) -> str:
        """Colour the worst of so many periods or segments: amber at most, by Bonferroni's rule."""
        return GREEN if self._replace(p=self.p * checks).highly_significant == GREEN else AMBER


def worst_of(*colours: str) -> str:
    return max(colours, key=COLOURS.index)


def check_level(loans: Cohort) -> Check:
    """Check the AUC itself. The gap is how far it falls short of the amber limit."""
    gap, error = LOW_AUC.amber - loans.auc, max(loans.auc_standard_error, 1e-12)
    limits = Limits(0, LOW_AUC.amber - LOW_AUC.red)
    return Check(gap, float(ndtr(-gap / error)), limits, gap + _Z * error)


def check_fall(loans: Cohort, then: float, error_then: float | None) -> Check:
    """Check the AUC's fall. The AUC then may have been luck, so `worst` leaves this out."""
    fall, error = then - loans.auc, loans.auc_standard_error
    p = auc_p(then, loans.auc, math.hypot(error, error_then or 0.0))
    return Check(fall, p, AUC_FALL, fall + _Z * error)


def check_rate(loans: Cohort) -> Check:
    """Check the gap, which is by how much the larger of rate and risk exceeds the smaller."""
    p = 2 * min(loans.jeffreys_p, 1 - loans.jeffreys_p)
    if loans.rate == loans.risk:  # Jeffreys' test would reject a risk of 0 that came true
        p = 1.0
    smaller, larger = sorted([loans.rate, loans.risk])
    return Check(_excess(larger, smaller), p, RATE_GAP, _excess(loans.rate_at(0.95), smaller))


def check_rate_so_far(loans: Cohort) -> Check:
    """An immature rate is biased, so only what holds if every open loan is repaid can count."""
    everyone, defaults, _ = loans.totals.with_open_as_repaid().effective()
    p = float(jeffreys_p(everyone, defaults, loans.risk_of_all)[0])
    return Check(_excess(loans.rate_so_far, loans.risk_of_all), p, RATE_GAP)


def check_grades(loans: Cohort) -> Check:
    """Check the root mean square of the grades' relative gaps, less what chance would give."""
    outcomes, defaults, expected = _pooled(loans.grades).effective()
    if len(outcomes) < 2:
        return Check(0.0, 1.0, GRADE_GAP)
    excess = ((defaults - expected) ** 2 / expected - (1 - expected / outcomes)).sum()
    gap = math.sqrt(max(0.0, excess) / expected.sum())
    return Check(gap, hosmer_lemeshow_p(outcomes, defaults, expected), GRADE_GAP)


def check_drift(drift: Drift) -> Check:
    return Check(drift.psi, drift.p, PSI, drift.psi)


def _excess(larger: float, smaller: float) -> float:
    if not smaller:
        return math.inf if larger else 0.0
    return larger / smaller - 1


def _pooled(grades: OutcomeCounts) -> OutcomeCounts:
    """Join neighbouring grades until each expects enough defaults for a chi-squared test."""
    pools, full, held = [], 0, 0.0
    for expected in grades.effective()[2]:
        pools.append(full)
        held += expected
        if held >= _FEWEST_EXPECTED:
            full, held = full + 1, 0.0
    size = max(full, 1)  # grades that are left over join the last full pool
    return grades.regrouped(np.minimum(pools, size - 1), size)
