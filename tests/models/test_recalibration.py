"""`recalibrate` against scikit-learn's logistic regression."""

import numpy as np
import pandas as pd
import pytest
from helpers import partitioned
from scipy.special import logit
from sklearn.linear_model import LogisticRegression

import loan_analytics as la
from loan_analytics import recalibrate

MODELS = {
    "card": la.Scorecard,
    "whole points": lambda: la.Scorecard(whole_points=True),
    "fine": lambda: la.FineScorecard(pairs=1),
    "bayes": la.BinnedBayes,
    "neighbours": lambda: la.RiskKNN(30),
}


@pytest.fixture(scope="module")
def book():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(2000, 2)), columns=["a", "b"])
    noise = random.logistic(size=2000)
    return X, (X["a"] + X["b"] + noise > 2).astype(int), (X["a"] + noise > 0.5).astype(int)


@pytest.fixture(scope="module")
def card(book):
    return la.Scorecard().fit(*book[:2])


@pytest.mark.parametrize("kind", MODELS)
def test_the_copy_has_the_likeliest_line_and_saves(kind, book, tmp_path):
    X, then, now = book
    model = MODELS[kind]().fit(X, then)
    before = model.predict_proba(X)[:, 1]
    la.save_model(recalibrate(model, X, now), tmp_path / "new.model")
    after = la.load_model(tmp_path / "new.model").predict_proba(X)[:, 1]
    log_odds = logit(before)[:, None]
    oracle = LogisticRegression(C=1e12, tol=1e-10).fit(log_odds, now)
    np.testing.assert_allclose(after, oracle.predict_proba(log_odds)[:, 1], atol=1e-6)
    assert np.diff(after[np.argsort(before)]).min() > -1e-12
    np.testing.assert_array_equal(model.predict_proba(X)[:, 1], before)


def test_partitions_on_a_cluster_give_the_same(card, book, client):
    X, _, now = book
    lazy = partitioned(X.assign(y=now))
    found, wanted = recalibrate(card, lazy[["a", "b"]], lazy["y"]), recalibrate(card, X, list(now))
    np.testing.assert_allclose(found.predict_proba(X), wanted.predict_proba(X))


def test_what_gives_no_sound_line_is_refused(card, book):
    X, then, now = book
    risks = card.predict_proba(X)[:, 1]
    cases = {
        "slope is not positive": (card, X, 1 - now),
        "both outcomes": (card, X, 0 * now),
        "infinite": (card, X, risks > 0.3),
        "one risk": (card, 0 * X, now),
        "has a blank": (card, X, now.where(now.index > 0)),
        "has 'bad'": (card, X, now.map({0: "0", 1: "bad"})),
        "no log-odds": (la.KNNClassifier().fit(X, then), X, now),
    }
    for message, arguments in cases.items():
        with pytest.raises(la.InputError, match=message):
            recalibrate(*arguments)
