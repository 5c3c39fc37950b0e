import numpy as np
import pandas as pd
import pytest
from helpers import partitioned
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import loan_analytics as la
from loan_analytics.models.fitted import Fitted


def test_coefficients_equal_a_regression_by_hand(book):
    X, y = book[0].assign(near=book[0]["rate"] + 9 * book[0]["guarantor"]), book[1]
    card = la.Scorecard(penalty=1e-6).fit(partitioned(X), partitioned(y))
    found = card.coefficients().set_index("column")
    woe = la.WoEBinner().set_output(transform="pandas").fit_transform(X, y)[found.index]
    fitted = LogisticRegression(C=1e6, solver="newton-cholesky", tol=1e-12).fit(-woe, y)
    design, risk = np.column_stack([np.ones(len(y)), woe]), fitted.predict_proba(-woe)[:, 1]
    errors = np.sqrt(np.linalg.inv(design.T * risk * (1 - risk) @ design).diagonal()[1:])
    expected = {
        "coefficient": fitted.coef_[0],
        "standard_error": errors,
        "p_value": 2 * norm.sf(fitted.coef_[0] / errors),
        "vif": np.linalg.inv(woe.corr()).diagonal(),
        "iv": card.information_values_[found.index],
    }
    pd.testing.assert_frame_equal(found, pd.DataFrame(expected, found.index), rtol=1e-4)


@pytest.mark.parametrize("most", [1, 3])
def test_selection_equals_forward_steps_by_hand(book, most):
    X, y = book
    woe, chosen = la.WoEBinner().set_output(transform="pandas").fit_transform(X, y), []

    def loss(name):
        rows = woe[[*chosen, name]]
        return log_loss(y, LogisticRegression(C=0.2).fit(rows, y).predict_proba(rows))

    for _ in range(most):
        chosen.append(min(woe.columns.difference(chosen), key=loss))
    card = la.Scorecard(max_columns=most).fit(partitioned(X), partitioned(y))
    assert set(card.coefficients()["column"]) == set(chosen)
    alone = la.Scorecard().fit(X[chosen], y)
    np.testing.assert_allclose(card.predict_proba(X), alone.predict_proba(X), atol=1e-7)


def test_each_column_off_the_card_has_its_true_fate(book):
    X, y = book
    card = la.Scorecard(max_columns=4).fit(X.assign(again=X["rate"] * 2, flat=1), y)
    exclusion_reasons = Fitted(card).exclusion_reasons
    assert (exclusion_reasons.pop("again"), exclusion_reasons.pop("flat")[:7]) == (
        "nearly repeats rate",
        "no link",
    )
    assert list(exclusion_reasons.values()) == ["beyond max_columns"]
    assert {*exclusion_reasons, *card.coefficients()["column"]} == set(X)


def test_whole_points_are_the_model(xy):
    X, y = xy
    card = la.Scorecard(whole_points=True, base_score=500.5, pdo=30).fit(X, y)
    points, risk = card.points(X).sum(axis=1), card.predict_proba(X)[:, 1]
    assert (card.table()["points"] % 1 == 0).all()
    np.testing.assert_allclose(risk, 1 / (1 + 50 * 2 ** ((points - 500.5) / 30)), rtol=1e-12)
    assert (pd.Series(risk).groupby(points).nunique() == 1).all()
    assert risk.mean() == pytest.approx(y.mean(), rel=0.015)


def test_reasons_are_shortfalls_from_the_average_and_can_share_words(book):
    X, y = book
    words = {"home": "Housing", "branch": "Housing", "rate": "Dear"}
    card = la.Scorecard(rules={name: {"reason": text} for name, text in words.items()}).fit(X, y)
    points = card.points(X)
    lost = (points.mean() - points).rename(columns=words).T.groupby(level=0).sum().T
    for row, reasons in card.reasons(X[:100]).iterrows():
        assert (
            reasons.dropna().tolist() == lost.loc[row][lambda s: s > 0].nlargest(4).index.tolist()
        )


@pytest.mark.parametrize(
    "model", [la.Scorecard(), la.Scorecard(whole_points=True), la.RiskKNN()], ids=str
)
def test_recalibration_is_a_line_in_the_log_odds_of_a_copy(book, model):
    X, y = book
    before = np.diff(np.log(model.fit(X, y).predict_proba(X)))
    after = np.diff(np.log(Fitted(model).recalibrated(0.3, 0.8).predict_proba(X)))
    np.testing.assert_allclose(after, 0.3 + 0.8 * before, atol=1e-9)
    np.testing.assert_array_equal(np.diff(np.log(model.predict_proba(X))), before)
