"""Thin evidence and noise count for little, and strong evidence is never thrown away."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2_contingency, false_discovery_control
from sklearn.metrics import roc_auc_score

import loan_analytics as la
from loan_analytics.binning.evidence import association_p_value, benjamini_hochberg


def risks(model, **columns):
    return model.predict_proba(pd.DataFrame(columns))[:, 1]


@pytest.mark.parametrize("kind", [la.Scorecard, la.BinnedBayes, la.RiskKNN])
def test_columns_of_noise_cost_next_to_nothing(kind):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(12_000, 150))).add_prefix("x")
    y = rng.random(len(X)) < 1 / (1 + np.exp(2 - X.iloc[:, :4].to_numpy() @ [0.7, 0.6, 0.5, 0.4]))
    aucs = [
        roc_auc_score(y[5000:], kind().fit(rows[:5000], y[:5000]).predict_proba(rows[5000:])[:, 1])
        for rows in (X, X.iloc[:, :4])
    ]
    assert aucs[0] > aucs[1] - 0.005


def test_the_screen_equals_scipy():
    counts = np.array([[90.0, 10], [70, 20], [40, 4]])
    expected = chi2_contingency(counts, lambda_="log-likelihood").pvalue
    assert association_p_value(counts, ranges=0) == pytest.approx(expected)
    chances = np.append(np.geomspace(1e-4, 0.05, 10), np.linspace(0.51, 1, 30))
    assert (benjamini_hochberg(chances) == (false_discovery_control(chances) <= 0.1)).all()


@pytest.mark.parametrize(
    ("usual", "rare"),
    [(lambda n: 0 * n, 1), (lambda n: n % 500, 999), (lambda n: [*"abc"] * (len(n) // 3), "z")],
    ids=["flag", "code", "category"],
)
def test_a_rare_value_with_strong_evidence_gets_a_bin(usual, rare):
    rows = np.arange(30_000)
    column = pd.Series(usual(rows)).mask(rows < 120, rare)
    y = np.random.default_rng(2).random(len(rows)) < 0.05 + 0.5 * (rows < 120)
    plain, flagged = risks(la.Scorecard().fit(column.to_frame("x"), y), x=[column[200], rare])
    assert flagged > 0.4 > 0.07 > plain


@pytest.mark.parametrize("kind", [la.Scorecard, la.BinnedBayes])
def test_thin_bins_are_shrunk_and_a_typo_earns_no_more_than_neutral(kind):
    job = ["safe"] * 2000 + ["risky"] * 2000 + [f"rare {n}" for n in range(11)] + [None] * 11
    y = [1] * 100 + [0] * 1900 + [1] * 220 + [0] * 1780 + [0] * 22
    model = kind().fit(pd.DataFrame({"job": job}), y)
    safe, blank, typo, risky = risks(model, job=["safe", None, "sfae", "risky"])
    assert safe < blank < typo < risky and typo == pytest.approx(np.mean(y), rel=0.02)


def test_a_small_bin_that_stands_out_keeps_its_evidence():
    X = pd.DataFrame({"value": [1.0] * 5848 + [np.nan] * 112})
    y = [1] * 1084 + [0] * 4764 + [1] * 105 + [0] * 7
    assert risks(la.Scorecard().fit(X, y), value=[np.nan])[0] > 0.88


@pytest.mark.parametrize("scale", [1e-9, 1 / 4000, 0.1])
def test_small_weights_give_the_same_model(book, scale):
    expected = la.Scorecard().fit(*book).predict_proba(book[0])
    card = la.Scorecard().fit(*book, sample_weight=np.full(4000, scale))
    np.testing.assert_allclose(card.predict_proba(book[0]), expected, atol=1e-8)


def test_large_sampling_weights_are_no_evidence(book):
    rng, (X, y) = np.random.default_rng(0), book
    noise = pd.DataFrame(rng.random((4000, 30))).add_prefix("noise")
    weights = np.where(y, 100.5, 900.5)
    card = la.Scorecard().fit(X.join(noise), y, sample_weight=weights)
    assert len(card.coefficients()) <= X.shape[1] + 2
    mean = np.average(card.predict_proba(X.join(noise))[:, 1], weights=weights)
    assert mean == pytest.approx(np.average(y, weights=weights))
