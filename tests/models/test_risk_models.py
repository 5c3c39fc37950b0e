import sqlite3

import numpy as np
import pandas as pd
import pytest
from helpers import brute_force, partitioned, refused, told
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import CategoricalNB

import loan_analytics as la

MODELS = [la.Scorecard, la.RiskKNN, la.BinnedBayes]
FEW = ["DAYS_BIRTH", "REGION_RATING_CLIENT", "NAME_EDUCATION_TYPE", "DAYS_LAST_PHONE_CHANGE"]


@pytest.mark.parametrize("kind", MODELS)
def test_models_rank_and_are_calibrated(kind):
    train, test = la.train_test_split(la.make_loans(20_000, seed=2).compute())
    model = kind().fit(train.drop(columns=["SK_ID_CURR", "TARGET"]), train["TARGET"])
    risk = model.predict_proba(test)[:, 1]
    assert la.evaluate(test["TARGET"], risk).auc > 0.63
    assert abs(risk.mean() - test["TARGET"].mean()) < 2.5 * test["TARGET"].sem()


@pytest.mark.parametrize("kind", MODELS)
def test_a_cluster_gives_what_pandas_gives(client, xy, kind):
    X, y = xy
    expected = kind().fit(X, y).predict_proba(X)
    model = kind().fit(partitioned(X), partitioned(y))
    np.testing.assert_allclose(model.predict_proba(partitioned(X)).compute(), expected, atol=1e-9)
    assert (model.predict_proba(X[7:8]) == model.predict_proba(X)[7]).all()


@pytest.mark.parametrize("kind", MODELS)
def test_columns_that_tell_nothing_give_the_default_rate(kind):
    X = pd.DataFrame({"same": 1.0, "blank": np.nan, "text": "x"}, index=range(100))
    risk = kind().fit(X, [0, 0, 0, 1] * 25).predict_proba(X)[:, 1]
    assert risk == pytest.approx(0.25)


@pytest.mark.parametrize("model", [la.Scorecard, la.BinnedBayes, la.KNNClassifier])
def test_a_label_that_would_be_learnt_in_reverse_is_refused(xy, model):
    X, y = xy[0][["AMT_CREDIT"]], xy[1]
    for labels in np.where(y, "Bad", "Good"), np.where(y, "Charged Off", "Fully Paid"):
        with refused("reversed-label"):
            model().fit(X, labels)


def test_the_regression_equals_scikit_learn(xy):
    X, y = xy[0][FEW], xy[1]
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    woe = la.WoEBinner().fit_transform(X, y, sample_weight=weights)
    expected = LogisticRegression(C=1 / 3, solver="newton-cholesky", tol=1e-12).fit(woe, y, weights)
    card = la.Scorecard(penalty=3).fit(X, y, sample_weight=weights)
    np.testing.assert_allclose(card.predict_proba(X), expected.predict_proba(woe), atol=1e-7)


def test_points_and_reasons(xy):
    X, y = xy
    card = la.Scorecard(base_score=500, base_odds=20, pdo=40, reasons_against="best").fit(X, y)
    points, (good, bad) = card.points(partitioned(X)).compute(), card.predict_proba(X).T
    np.testing.assert_allclose(points.sum(axis=1), 500 + 40 * np.log2(good / bad / 20))
    table = card.table()
    assert all(set(points[name]) <= set(rows["points"]) for name, rows in table.groupby("column"))
    assert all(
        rows.sort_values("woe")["points"].is_monotonic_increasing
        for _, rows in table.groupby("column")
    )
    lost, reasons = points.max() - points, card.reasons(partitioned(X)).compute()
    for row in range(50):
        assert reasons.loc[row].tolist() == lost.loc[row].nlargest(4).index.tolist()

    one_column = la.Scorecard(reasons_against="best").fit(X[FEW[:1]], y)
    lost_any = one_column.points(X).iloc[:, 0] < one_column.points(X).iloc[:, 0].max()
    assert one_column.reasons(X).notna().sum(axis=1).equals(lost_any.astype(int))


def test_sql_gives_the_same_scores(xy, tmp_path):
    X, y = xy
    names = {
        "DAYS_BIRTH": 'age "in" days',
        "NAME_EDUCATION_TYPE": "select; --",
        "AMT_CREDIT": "montant €",
    }
    X = X.rename(columns=names).replace(
        {"Secondary": "O'Brien's \\ \"x\"", "Higher education": "'); DROP"}
    )
    X.to_csv(tmp_path / "loans.csv", index=False)
    train = la.read_loans(tmp_path / "loans.csv")
    card = la.Scorecard(special_codes={"DAYS_EMPLOYED": 365243, "ORGANIZATION_TYPE": "XNA"}).fit(
        train, y
    )
    X.loc[:9, "select; --"] = ["new", None, "", " '); DROP ", "  "] * 2
    X.loc[5:20, "montant €"] = np.nan
    with sqlite3.connect(":memory:") as database:
        X.to_sql("loans", database)
        la.export_model(card, tmp_path / "card.sql", dialect="sqlite", table="loans")
        scores = pd.read_sql((tmp_path / "card.sql").read_text("utf-8"), database)["points"]
    np.testing.assert_allclose(scores, card.points(X).sum(axis=1), rtol=1e-12)


def test_similar_loans_are_the_nearest_in_weighted_woe(xy):
    X, y = xy[0][FEW].set_axis(xy[0].index + 1000), xy[1]
    model = la.RiskKNN().fit(X, y)
    similar = model.similar_loans(partitioned(X[:40]), n=200).compute()
    points = la.Scorecard().fit(X, y).points(X).to_numpy() * np.log(2) / 20
    distances = brute_force(points, points[:40], 200)[0]
    np.testing.assert_allclose(similar["distance"], distances.ravel(), atol=1e-3)
    assert similar.index.equals(X.index[:40].repeat(200))
    assert similar["defaulted"].tolist() == y.to_numpy()[similar["loan"] - 1000].tolist()
    assert similar[FEW].to_numpy().tolist() == X.loc[similar["loan"]].to_numpy().tolist()


def test_risk_knn_says_when_it_samples(xy):
    X, y = xy[0][FEW], xy[1]
    with told("sample of 500 of the 4,000"):
        local = la.RiskKNN(max_rows=500).fit(X, y)
        lazy = la.RiskKNN(max_rows=500).fit(partitioned(X), partitioned(y))
    assert local.n_indexed_ == 500 and local.similar_loans(X).equals(lazy.similar_loans(X))
    assert la.RiskKNN(7, max_rows=None).fit(X, y).n_indexed_ == 4000


def test_binned_bayes_is_naive_bayes_without_the_duplicates(xy):
    X, y = xy[0][FEW], xy[1]
    table = la.WoEBinner().fit(X, y).table().query("count > 0")
    solid = table.groupby("column")["defaults"].min() >= 10  # thinner bins are shrunk
    X = X[solid.index[solid]]
    assert X.shape[1] > 1
    codes = pd.DataFrame(la.WoEBinner().fit_transform(X, y)).rank(method="dense").astype(int) - 1
    expected = CategoricalNB(alpha=1e-9).fit(codes, y).predict_log_proba(codes)
    repeated = X.assign(again=X["DAYS_BIRTH"])
    found = np.log(la.BinnedBayes().fit(repeated, y).predict_proba(repeated))
    # Calibration is a straight line in the log-odds.
    assert np.corrcoef(np.diff(found).ravel(), np.diff(expected).ravel())[0, 1] > 1 - 1e-9
