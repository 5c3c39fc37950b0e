"""Green, amber or red. A gap counts when it is both large enough to matter and beyond chance.

Size alone would alarm on a few loans, and a p-value alone on any trivial gap in a million.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from loan_analytics.counts.outcomes import OutcomeCounts
from loan_analytics.evaluation.stability import SHIFTED, SIGNIFICANT, Drift
from loan_analytics.validation.cohort import Cohort
from loan_analytics.validation.evaluation_backtests import auc_p, hosmer_lemeshow_p, jeffreys_p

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
        """Nothing is significant, but the loans are too few to rule out red."""
        return self.significant == GREEN and self.worst >= self.limits.red

    @property
    def colour(self) -> str:
        return AMBER if self.unsure else self.significant

    @property
    def highly_significant(self) -> str:
        """For a check that is one of many, so that they do not add up to false alarms."""
        return self.significant if self.p < CHANCE.red else GREEN

    def among(self, checks: int) -> str:
        """For the worst of this many periods or segments: amber at most, by Bonferroni's rule."""
        return GREEN if self._replace(p=self.p * checks).highly_significant == GREEN else AMBER


def worst_of(*colours: str) -> str:
    return max(colours, key=COLOURS.index)


def check_level(loans: Cohort) -> Check:
    """Of the AUC itself. Its gap is how far it falls short of the amber limit."""
    gap, error = LOW_AUC.amber - loans.auc, max(loans.auc_standard_error, 1e-12)
    limits = Limits(0, LOW_AUC.amber - LOW_AUC.red)
    return Check(gap, float(ndtr(-gap / error)), limits, gap + _Z * error)


def check_fall(loans: Cohort, then: float, error_then: float | None) -> Check:
    """The AUC then may have been luck. No new loans can mend that, so `worst` leaves it out."""
    fall, error = then - loans.auc, loans.auc_standard_error
    p = auc_p(then, loans.auc, math.hypot(error, error_then or 0.0))
    return Check(fall, p, AUC_FALL, fall + _Z * error)


def check_rate(loans: Cohort) -> Check:
    """The gap is by how much the larger of rate and risk exceeds the smaller."""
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
    """The root mean square of the grades' relative gaps, less what chance would give."""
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
    """Neighbouring grades join until each expects enough defaults for a chi-squared test."""
    pools, full, held = [], 0, 0.0
    for expected in grades.effective()[2]:
        pools.append(full)
        held += expected
        if held >= _FEWEST_EXPECTED:
            full, held = full + 1, 0.0
    size = max(full, 1)  # grades that are left over join the last full pool
    return grades.regrouped(np.minimum(pools, size - 1), size)
