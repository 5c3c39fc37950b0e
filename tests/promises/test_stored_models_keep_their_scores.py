"""Files that earlier releases wrote, with the scores that they gave. Never write them again."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT

import loan_analytics as la

SAVED = ROOT / "tests" / "saved"


def named(path):
    return f"{path.parent.name}/{path.name}"


@pytest.mark.parametrize("path", sorted(SAVED.glob("*/*.model")), ids=named)
def test_from_python(path):
    model, rows = la.load_model(path), la.read_loans(path.with_name("rows.csv")).compute()
    if isinstance(model, la.NaiveBayes):
        rows = rows["ORGANIZATION_TYPE"]
    if isinstance(model, la.LifetimeScorecard):
        found = model.cumulative_risk(rows, [12, 120], age=3)
    elif isinstance(model, la.LossScorecard):
        found = model.predict(rows)
    else:
        found = (
            model.predict_proba(rows) if hasattr(model, "predict_proba") else model.transform(rows)
        )
    expected = json.loads(path.with_name("expected.json").read_text())[path.stem]
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize("path", sorted(SAVED.glob("*/*.scores.csv")), ids=named)
def test_from_the_command(cli, path, tmp_path):
    model, out = str(path).replace(".scores.csv", ".model"), tmp_path / "scores.csv"
    assert cli("score", model, path.with_name("rows.csv"), "--cutoff", 0.1, "--out", out)[0] == 0
    expected = pd.read_csv(path)
    if "decision" in expected:  # a value that the model has never seen now goes to a person
        expected["decision"] = expected["decision"].mask(
            pd.read_csv(out)["unfamiliar"].notna(), "refer"
        )
    found = pd.read_csv(out).iloc[:, : expected.shape[1]]  # new columns go after the old ones
    pd.testing.assert_frame_equal(found, expected, rtol=1e-12)


def test_a_stored_economy_terms_and_losses_give_the_same_provision():
    folder = SAVED / "version-3"
    terms = {name: name for name in ("age", "balance", "remaining", "rate", "days_past_due")}
    model, rows = la.load_model(folder / "economy.model"), pd.read_csv(folder / "rows.csv")
    found = la.forecast(model, rows, **terms, as_of="2020-06")
    pd.testing.assert_frame_equal(found, pd.read_csv(folder / "provisions.csv"), rtol=1e-10)
