"""The supervisors' tests against published figures and SciPy, and the sketch behind the AUC."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import roc_auc_score

from loan_analytics.evaluation.risk_counts import RiskCounts
from loan_analytics.validation import backtests


def test_the_published_figures():
    grade = (406, 55, 0.10342906086898267)
    assert backtests.jeffreys_p(*grade) == pytest.approx(0.01995857, abs=1e-8)
    assert backtests.binomial_p(*grade) == pytest.approx(0.02389227, abs=1e-8)
    loans, defaults, risks = np.array([grade, (480, 41, 0.099524), (114, 10, 0.095719)]).T
    assert round(backtests.hosmer_lemeshow_p(loans, defaults, loans * risks), 3) == 0.130
    assert round(backtests.herfindahl(np.array([13, 14, 23, 20, 11, 10, 9])), 3) == 0.057


@given(st.integers(1, 10**7), st.floats(0, 1), st.floats(0, 1))
def test_the_tests_of_a_rate_agree_with_scipy(loans, rate, risk):
    defaults, risk = round(loans * rate), round(risk, 6)
    jeffreys = stats.beta.cdf(risk, defaults + 0.5, loans - defaults + 0.5)
    assert backtests.jeffreys_p(loans, defaults, risk) == pytest.approx(jeffreys)
    binomial = stats.binom.sf(defaults - 1, loans, risk)
    assert backtests.binomial_p(loans, defaults, risk) == pytest.approx(binomial)


def test_a_risk_of_zero_is_refuted_by_one_default_only():
    loans, expected = np.array([50.0, 100, 0]), np.array([0.0, 10, 0])
    assert backtests.hosmer_lemeshow_p(loans, np.array([0.0, 10, 0]), expected) == 1
    assert backtests.hosmer_lemeshow_p(loans, np.array([1.0, 10, 0]), expected) == 0


@given(st.integers(0, 99), st.lists(st.integers(0, 3000), max_size=4), st.sampled_from([64, 4000]))
def test_risk_counts_are_bounded_and_the_same_however_the_rows_are_cut(seed, cuts, cells):
    random = np.random.default_rng(seed)
    risks = np.append(random.beta(2, 5, 2996), [0, -0.0, 0.5, 1])
    labels = (random.random(3000) < risks).astype(float)
    whole = RiskCounts.from_risks(risks, labels, most_cells=cells)
    pieces = [np.split(line, sorted(cuts)) for line in (risks, labels)]
    parts = [RiskCounts.from_risks(r, y, most_cells=cells) for r, y in zip(*pieces, strict=True)]
    merged = RiskCounts.merged([RiskCounts.merged(parts[:2]), *parts[2:]])
    np.testing.assert_array_equal(merged.risks, whole.risks)
    for name, counted in whole.outcomes.counted.items():
        np.testing.assert_allclose(merged.outcomes.counted[name], counted)
    assert len(whole.risks) <= cells and (whole.auc_error() > 0) == (cells < 3000)
    assert abs(whole.auc() - roc_auc_score(labels, risks)) <= whole.auc_error() + 1e-12
    assert whole.up_to([0.5]).total[0] == (risks <= 0.5).sum()
