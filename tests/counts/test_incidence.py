import numpy as np
import pytest
from scipy.stats import binomtest

from loan_analytics.counts.outcomes import cumulative_incidence


def test_loans_that_are_all_followed_give_the_plain_share_and_wilsons_interval():
    defaults, repaid = np.array([0, 3, 0, 7, 2]), np.array([5, 10, 20, 0, 53])
    at_risk = 100 - np.cumsum([0, *(defaults + repaid)])[:-1]
    curve = cumulative_incidence(at_risk, defaults, repaid)
    for row, so_far in zip(curve.itertuples(), np.cumsum(defaults), strict=True):
        interval = binomtest(so_far, 100).proportion_ci(method="wilson")
        assert (row.incidence, row.low, row.high) == pytest.approx((so_far / 100, *interval))


def test_the_interval_covers_the_truth_when_loans_join_late_and_vanish():
    random, ages = np.random.default_rng(0), np.arange(12)[:, None]
    truth, covered = 0.02 / 0.07 * (1 - 0.93**12), 0
    for _ in range(400):
        entry, lost = random.integers(-3, 4, 600), random.integers(4, 16, 600)
        end, bad = random.geometric(0.07, 600) - 1, random.random(600) < 2 / 7
        at_risk = (entry <= ages) & (ages <= np.minimum(end, lost))
        ends = at_risk & (end == ages)
        counts = (each.sum(axis=1) for each in (at_risk, ends & bad, ends & ~bad))
        last = cumulative_incidence(*counts).iloc[-1]
        covered += last["low"] <= truth <= last["high"]
    assert 0.92 < covered / 400 < 0.98


def test_nothing_happens_at_an_age_with_no_loan_at_risk():
    curve = cumulative_incidence(np.array([0, 4, 0, 2]), np.array([0, 1, 0, 1]), np.zeros(4))
    assert curve["incidence"].tolist() == [0, 0.25, 0.25, 0.625]
