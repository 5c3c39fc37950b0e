"""The oracles are JPMML, which is the reference engine, and pypmml. Both run on Java."""

import json
import shutil
from itertools import product

import numpy as np
import pandas as pd
import pytest
from applicants import applicants, assert_same_answers, card_of
from helpers import ROOT

import loan_analytics as la
from loan_analytics.core.values import blank_out
from loan_analytics.deploy.export import export_model

pytestmark = pytest.mark.filterwarnings("ignore:Column .* is far off its training range")


@pytest.fixture(scope="module", params=["jpmml", "pypmml"])
def engine(request):
    """A function from a file and a frame of applicants to a frame of answers."""
    if not shutil.which("java"):
        pytest.skip("the PMML engines need Java")
    if request.param == "jpmml":
        from jpmml_evaluator import make_evaluator
        from jpmml_evaluator.py4j import Py4JBackend

        backend = Py4JBackend()  # in a process of its own, where Java takes none of our signals

        def evaluate(path, new):
            evaluator = make_evaluator(str(path), backend=backend).verify()
            rows = new.astype(object).where(new.notna(), None).to_dict("records")
            found = pd.DataFrame([evaluator.evaluate(row) for row in rows])
            return found[[field.getName() for field in evaluator.getOutputFields()]]

        yield evaluate
        with backend.gateway.java_process as java:  # py4j leaves its pipes open
            Py4JBackend.destroyGateway()
            java.kill()
    else:
        from pypmml import Model

        def predict(path, new):
            # Its own way with a frame rounds numbers to ten digits.
            rows = new.astype(object).where(new.notna(), None).to_dict("split", index=False)
            found = pd.DataFrame(**json.loads(Model.fromFile(str(path)).predict(json.dumps(rows))))
            reasons = found.filter(like="reason")  # it repeats the last where there are under four
            found[reasons.columns] = reasons.mask(reasons == reasons.shift(axis=1))
            return found

        yield predict
        Model.close()


@pytest.fixture
def check(engine, tmp_path):
    def check(card, new):
        export_model(card, tmp_path / "card.pmml")
        found = engine(tmp_path / "card.pmml", new)
        assert list(found) == ["points", "risk", *(f"reason_{n}" for n in range(1, 5))]
        assert_same_answers(found, la.score(card, new))

    return check


@pytest.mark.parametrize("kind", ["plain", "whole", "fine"])
def test_the_engine_agrees_with_python(check, kind):
    card = card_of(kind, time=None)
    check(card, applicants(card, seed=5, rows=150))


def test_a_format_1_card(check):
    folder = ROOT / "tests" / "saved" / "version-1-coded"
    check(la.load_model(folder / "scorecard.model"), la.read_loans(folder / "rows.csv").compute())


def test_what_pmml_cannot_express_is_refused_by_name(tmp_path, book):
    X, y = book
    for card, message in [
        (card_of("plain"), "'waited', the months between"),
        (la.Scorecard().fit(X.rename(columns={"rate": "risk"}), y), "'risk'"),
        (la.Scorecard().fit(X.replace({"home": {"Own": "O\x01"}}), y), r"'o\\x01'"),
        (la.Scorecard().fit(pd.DataFrame({"x": [1] * len(y)}), y), "no column counts"),
    ]:
        with pytest.raises(la.InputError, match=message):
            export_model(card, tmp_path / "card.pmml")
    assert not list(tmp_path.iterdir())


def test_a_flag_may_be_blank_or_have_a_code(check, book):
    X, y = book
    new = X[:5].assign(guarantor=[True, 0, 1.0, None, "NaN"], rate=[9, 9, None, 9, 9])
    check(la.Scorecard().fit(X, y), new)
    coded = X.assign(guarantor=X["guarantor"].astype(int).mask(X.index % 9 == 0, 9))
    card = la.Scorecard().fit(blank_out(coded, {"guarantor": [9]}), y)
    check(card, X[:4].assign(guarantor=[0, 1, 9, None]))


def test_blanks_in_a_pair_of_text_columns(check):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({name: rng.choice(["a", "b"], 2000) for name in "xy"})
    card = la.FineScorecard(pairs=1).fit(X, rng.random(2000) < 0.1 + 0.6 * (X["x"] == X["y"]))
    assert "x × y" in set(card.table()["column"])
    check(card, pd.DataFrame(list(product(["a", "b", None], repeat=2)), columns=["x", "y"]))
