"""The seam between a fitted model and the jobs that use it."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

import loan_analytics as la
from loan_analytics.binning.bins import BinNumbers
from loan_analytics.binning.fitting import learn_binning
from loan_analytics.core.columns import LABEL
from loan_analytics.estimators.inputs import Inputs
from loan_analytics.evaluation.stability import Drift
from loan_analytics.models.binned_rows import BinnedRows
from loan_analytics.models.fitted import Fitted
from loan_analytics.models.policy import Policy
from loan_analytics.models.risk_model import fit_on_bins
from loan_analytics.validation.backtests import RED, check_drift


@pytest.fixture(scope="module")
def book():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(600, 2)), columns=["a", "b"])
    return X, (X["a"] - X["b"] + rng.logistic(size=600) > 1).astype(int)


@pytest.mark.parametrize("scaled", [False, True])
@pytest.mark.parametrize("kind", [la.Scorecard, la.BinnedBayes, la.KNNClassifier])
def test_both_predictors_give_the_models_own_risks(book, kind, scaled):
    X, y = book
    model = (make_pipeline(la.MinMaxScaler(), kind()) if scaled else kind()).fit(X, y)
    fitted, expected = Fitted(model), model.predict_proba(X)[:, 1].tolist()
    assert fitted.predictor.risks(BinNumbers(fitted.rows(X))).tolist() == expected
    assert fitted.raw_predictor.risks(BinNumbers(fitted.raw_rows(X))).tolist() == expected
    assert fitted.raw_rows(X)[["a", "b"]].equals(X)


def test_a_saved_card_scores_and_exports_with_no_scikit_learn_numba_or_cluster(book, tmp_path):
    cards = {"plain": la.Scorecard(whole_points=True), "fine": la.FineScorecard()}
    for name, card in cards.items():
        la.save_model(card.fit(*book), tmp_path / name, cutoff=0.3)
    book[0].to_parquet(tmp_path / "loans.parquet")
    script = (
        "import sys, loan_analytics.cli\n"
        "loan_analytics.connect = None\n"
        "for name in 'plain', 'fine':\n"
        "    for call in 'score {0} loans.parquet --out={0}.parquet', 'export {0} --out={0}.sql':\n"
        "        assert loan_analytics.cli.main(call.format(name).split()) == 0\n"
        "assert not {'sklearn', 'numba'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    for name in cards:
        loaded = la.load_model(tmp_path / name)
        expected = la.score(loaded, book[0])
        pd.testing.assert_frame_equal(
            pd.read_parquet(tmp_path / f"{name}.parquet")[list(expected)],
            expected,
            check_dtype=False,
            check_exact=True,
        )
        la.export_model(loaded, tmp_path / "expected.sql")
        assert (tmp_path / f"{name}.sql").read_text() == (tmp_path / "expected.sql").read_text()


def test_models_on_shared_bins_are_those_that_fit_gives(book):
    X, y = book
    rows = X.assign(**{LABEL: y})
    binned = BinnedRows.from_raw(rows, learn_binning(rows))
    for kind in la.Scorecard, la.BinnedBayes:
        model = kind()
        fit_on_bins(model, binned, Inputs(["a", "b"], id="loan"))
        assert model.predict_proba(X).tolist() == kind().fit(X, y).predict_proba(X).tolist()
        assert Fitted(model).inputs.id == "loan"


@pytest.mark.parametrize("kind", [la.Scorecard, la.KNNClassifier])
def test_a_new_fit_forgets_the_policy(book, kind):
    model = Fitted(kind().fit(*book)).with_policy(policy=Policy(cutoff=0.2))
    assert Fitted(model).policy.cutoff == 0.2
    assert Fitted(model.fit(*book)).policy.cutoff is None


@pytest.mark.parametrize("rows", [5, 30, 100, 300, 5000])
def test_a_shift_is_validations_red_and_rare_by_chance(rows):
    rng, training = np.random.default_rng(rows), np.full(10, 1000)

    def drifts(shares):
        batches = rng.multinomial(rows, shares / shares.sum(), 500)
        return [Drift.from_counts(training, batch, training.sum()) for batch in batches]

    same, moved = drifts(training), drifts(np.arange(1, 11) ** 2)
    assert all(each.is_shift == (check_drift(each).significant == RED) for each in same + moved)
    assert np.mean([each.is_shift for each in same]) < 0.02
    assert all(each.is_shift == (rows >= 100) for each in moved)
