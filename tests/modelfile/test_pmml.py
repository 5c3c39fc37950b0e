"""The oracle is pypmml, which runs on Java."""

import json
import shutil

import pandas as pd
import pytest
from applicants import applicants, assert_same_answers, card_of
from helpers import ROOT

import loan_analytics as la
from loan_analytics.modelfile.export import export_model

pytestmark = pytest.mark.filterwarnings("ignore:Column .* is far off its training range")


@pytest.fixture(scope="module")
def engine():
    if not shutil.which("java"):
        pytest.skip("the PMML engine needs Java")
    from pypmml import Model

    yield Model
    Model.close()


@pytest.fixture
def check(engine, tmp_path):
    def check(card, new):
        export_model(card, tmp_path / "card.pmml")
        # Its own way with a frame rounds numbers to ten digits.
        rows = new.astype(object).where(new.notna(), None).to_dict("split", index=False)
        answer = engine.fromFile(str(tmp_path / "card.pmml")).predict(json.dumps(rows))
        found = pd.DataFrame(**json.loads(answer))
        assert list(found) == ["points", "risk", *(f"reason_{n}" for n in range(1, 5))]
        reasons = found.filter(like="reason")  # it repeats the last where there are under four
        found[reasons.columns] = reasons.mask(reasons == reasons.shift(axis=1))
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


def test_a_flag_and_a_number_may_be_nan(engine, book, tmp_path):
    card = la.Scorecard().fit(*book)
    export_model(card, tmp_path / "card.pmml")
    model = engine.fromFile(str(tmp_path / "card.pmml"))
    for flag in True, 0, 1.0, float("nan"):
        row = {"rate": float("nan"), "employed": 9, "home": "Own", "branch": 3, "guarantor": flag}
        assert model.predict(row)["points"] == pytest.approx(la.score(card, row)["points"])
