import dataclasses

import numpy as np
import pandas as pd
import pytest
from helpers import cuts, partitioned
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ks_2samp
from sklearn import metrics
from sklearn.pipeline import make_pipeline

import loan_analytics as la
from loan_analytics.evaluation import risk_counts as scored
from loan_analytics.evaluation.risk_counts import RiskCounts


def auc_difference(y, first, second, weights=None):
    batches = [scored.ScoredLoans([np.asarray(first), np.asarray(second)], np.asarray(y), weights)]
    return scored.auc_difference(
        batches, *(scored.count_scores(batches, place) for place in (0, 1))
    )


def outcomes(seed=0, digits=2, rows=500):
    rng = np.random.default_rng(seed)
    risk = rng.beta(2, 4, rows).round(digits)
    return pd.Series(rng.random(rows) < risk).astype(int), pd.Series(risk)


@given(st.integers(0, 99), st.sampled_from([0, 1, 9]), st.sampled_from([0, 0.3, 0.5, 1]), cuts)
def test_metrics_equal_scikit_learn(seed, digits, threshold, shares):
    y, risk = outcomes(seed, digits)
    result = la.evaluate(partitioned(y, shares), partitioned(risk, shares), threshold=threshold)
    predicted = risk > threshold
    expected = {
        "auc": metrics.roc_auc_score(y, risk),
        "gini": 2 * metrics.roc_auc_score(y, risk) - 1,
        "ks": ks_2samp(risk[y == 0], risk[y == 1]).statistic,
        "brier": metrics.brier_score_loss(y, risk),
        "accuracy": metrics.accuracy_score(y, predicted),
        "baseline_accuracy": 1 - y.mean(),
        "precision": metrics.precision_score(y, predicted, zero_division=0),
        "recall": metrics.recall_score(y, predicted),
        "f1": metrics.f1_score(y, predicted),
    }
    assert {name: getattr(result, name) for name in expected} == pytest.approx(expected)
    counts = [
        result.true_negatives,
        result.false_positives,
        result.false_negatives,
        result.true_positives,
    ]
    assert counts == metrics.confusion_matrix(y, predicted).ravel().tolist()
    assert result == la.evaluate(y.tolist(), risk.to_numpy(), threshold=threshold)


def test_intervals_equal_delong_by_pairs():
    y, risk = (each.to_numpy() for each in outcomes())
    other = outcomes(1)[1].to_numpy()

    def wins(risks):
        return (np.sign(risks[y == 1, None] - risks[y == 0]) + 1) / 2

    def margin(pairs):
        return 1.959964 * np.sqrt(
            sum(pairs.mean(a).var(ddof=1) / pairs.shape[1 - a] for a in (0, 1))
        )

    result = la.evaluate(y, risk)
    assert [result.auc - result.auc_low, result.auc_high - result.auc] == pytest.approx(
        [margin(wins(risk))] * 2
    )
    lead = wins(risk) - wins(other)
    assert auc_difference(y, risk, other) == pytest.approx((lead.mean(), margin(lead)))


@given(st.integers(0, 99), st.sampled_from([1e-4, 1, 50]), cuts)
def test_weighted_metrics_equal_scikit_learn_at_any_scale(seed, scale, shares):
    y, risk = outcomes(seed)
    weight = pd.Series(np.random.default_rng(seed).integers(0, 5, len(y)))
    y_, risk_, weight_ = (partitioned(each, shares) for each in (y, risk, weight * scale))
    result = la.evaluate(y_, risk_, sample_weight=weight_)
    for name, metric, given_ in [
        ("auc", metrics.roc_auc_score, risk),
        ("brier", metrics.brier_score_loss, risk),
        ("accuracy", metrics.accuracy_score, risk > 0.5),
        ("precision", metrics.precision_score, risk > 0.5),
        ("f1", metrics.f1_score, risk > 0.5),
    ]:
        assert getattr(result, name) == pytest.approx(metric(y, given_, sample_weight=weight))
    assert result.true_positives == (y & (risk > 0.5) & (weight > 0)).sum()
    assert result.auc_low == pytest.approx(la.evaluate(y, risk, sample_weight=weight).auc_low)
    for row in result.gains().itertuples():
        band, above = risk.between(row.risk_from, row.risk_to), risk >= row.risk_from
        assert row.count == (band & (weight > 0)).sum()
        assert row.rate == pytest.approx(np.average(y[band], weights=weight[band]))
        assert row.share_of_rows == pytest.approx(np.average(above, weights=weight))


def test_weighted_intervals_match_the_spread_of_samples():
    rng, found = np.random.default_rng(0), []
    for _ in range(300):
        y = (rng.random(600) < 0.3).astype(int)
        first, second = (1 / (1 + np.exp(rng.normal(-y * shift))) for shift in (1, 0.5))
        weight = rng.choice([1, 8], 600) * np.where(y, 1, 5.0)
        counts = RiskCounts.from_risks(first, y, weight)
        rate = counts.bands(1).iloc[0]
        found.append(
            [
                (counts.auc(), counts.auc_interval()[1] - counts.auc()),
                auc_difference(y, first, second, weight),
                (rate["rate"], (rate["high"] - rate["low"]) / 2),
            ]
        )
    values, margins = np.transpose(found)
    np.testing.assert_allclose(margins.mean(axis=1), 1.96 * values.std(axis=1), rtol=0.12)


@pytest.mark.parametrize(
    ("weight", "message"),
    [([1, -1], "one is -1"), ([1, None], "blank"), ([1, 0], "both outcomes"), (2, "one column")],
)
def test_bad_weights(weight, message):
    with pytest.raises(la.InputError, match=message):
        la.evaluate([0, 1], [0.1, 0.2], sample_weight=weight)


def test_tables_equal_brute_force():
    y, risk = outcomes(digits=3, rows=2000)
    result = la.evaluate(y, risk)
    cutoffs = result.cutoffs(gain=1, loss=3)
    profit = {c: np.where(y, -3, 1)[risk <= c].sum() for c in risk.unique()}
    assert cutoffs["profit"].max() == max(profit.values())
    for row in cutoffs.itertuples():
        approved = risk <= row.cutoff
        expected = (approved.mean(), y[approved].mean(), profit[row.cutoff])
        assert (row.approval_rate, row.default_rate, row.profit) == pytest.approx(expected)
    assert len(result.gains()) == len(result.calibration()) == 10
    for row in result.gains().itertuples():
        assert row.share_of_defaults == pytest.approx(y[risk >= row.risk_from].sum() / y.sum())
    for row in result.calibration().itertuples():
        band = risk.between(row.risk_from, row.risk_to)
        assert (row.mean_risk, row.rate) == pytest.approx((risk[band].mean(), y[band].mean()))
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.auc = 1


@pytest.mark.parametrize(
    ("y", "risk", "message"),
    [
        ([1, 1], [0.1, 0.2], "both outcomes"),
        ([0, 2], [0.1, 0.2], "'2'"),
        ([0, 1], [0.1, np.nan], "probability"),
        ([0, 1, 1], [0.1, 0.2], "2 rows but 3"),
        ([0, 1], np.ones((2, 2)), "one column"),
    ],
)
def test_bad_input(y, risk, message):
    with pytest.raises(la.InputError, match=message):
        la.evaluate(y, risk)


def test_stability(xy):
    X, y = xy
    card = la.Scorecard(edges={"DAYS_BIRTH": [-15_000]}).fit(X, y)
    assert la.stability(card, partitioned(X)).max() < 1e-9
    older = X.assign(DAYS_BIRTH=X["DAYS_BIRTH"] - 3000)
    before, after = ((f["DAYS_BIRTH"] < -15_000).value_counts(normalize=True) for f in (X, older))
    psi = la.stability(card, older)
    assert psi["DAYS_BIRTH"] == pytest.approx(((after - before) * np.log(after / before)).sum())
    assert psi["score"] > 0 and psi["AMT_CREDIT"] == 0
    assert 1 < la.stability(card, X.assign(DAYS_BIRTH=np.nan))["DAYS_BIRTH"] < np.inf

    knn = make_pipeline(la.MinMaxScaler(), la.KNNClassifier()).fit(
        X[:3000].select_dtypes("number"), y[:3000]
    )
    assert la.stability(knn, partitioned(X[3000:])).max() < 0.05
    assert la.stability(knn, older).idxmax() == "DAYS_BIRTH"
