"""Published counts of public tables, and the quality that the docs claim for them."""

import json
import re

import numpy as np
import pytest
from helpers import REAL, needs_real_data, refused

import loan_analytics as la

pytestmark = needs_real_data
LENDING_CLUB = ["--target", "loan_status", "--bad", "Charged Off", "--good", "Fully Paid"]


@pytest.mark.parametrize(
    ("name", "flags", "rows", "defaults"),
    [
        ("home-credit-60.csv", [], 30_752, 2449),
        ("home-credit-122.csv.gz", [], 30_752, 2449),
        ("home-credit-head.zip", [], 5000, None),
        ("home-credit-index-column.csv", [], 1000, None),
        ("taiwan.csv", ["--target", "default_payment_next_month"], 30_000, 6636),
        ("hmeq.csv", ["--target", "BAD"], 5960, 1189),
        ("german.data", ["--no-header", "--target", "column_21", "--bad", "2"], 1000, 300),
        ("thomas-semicolons.csv", ["--target", "BAD"], 1225, 323),
        ("lending-club-2007-2011.csv", LENDING_CLUB, 39_786, 5670),
        ("lending-club-2015.csv", LENDING_CLUB, 50_000, 9027),
    ],
)
def test_every_table_runs(cli, tmp_path, name, flags, rows, defaults):
    counts = json.loads(cli("counts", REAL / name, "--json", *flags)[1])
    assert counts["rows"] == rows and defaults in (None, counts["default_counts"]["1"])
    assert cli("run", REAL / name, "--out", tmp_path, *flags)[0] == 0
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert counts.items() <= summary.items() and summary["models"]["scorecard"]["auc"] > 0.55
    assert "--drop" not in str(summary["warnings"])  # no alarm of a leak


def test_leaks_are_named_until_the_rest_is_plausible():
    loans = la.read_loans(REAL / "lending-club-151.csv").compute()
    options = {"target": "loan_status", "bad": "Charged Off", "good": "Fully Paid"}
    with refused("leak") as caught:
        la.run_study(loans, **options, models="scorecard")
    named = set(re.findall(r"'(\w+)'", str(caught.value)))
    assert "total_rec_prncp" in named and not named & {"term", "int_rate", "grade"}
    rest = la.run_study(loans, **options, models="scorecard", drop=named).summary
    assert rest["models"]["scorecard"]["auc"] < 0.85


def test_weights_undo_the_oversampling_of_defaults():
    loans = la.read_loans(REAL / "auto-loans-weighted.csv").compute()
    study = la.run_study(loans, target="bad", weight="weight", models="scorecard", id="app_id")
    risk = study.models["scorecard"].predict_proba(loans)[:, 1]
    assert np.average(risk, weights=loans["weight"]) == pytest.approx(0.05146, abs=0.002)


def test_lending_clubs_own_grade_as_a_benchmark():
    options = {"target": "loan_status", "bad": "Charged Off", "benchmark": "grade"}
    options |= {"by_time": "issue_d", "test_from": "2017-01", "models": "scorecard"}
    summary = la.run_study(la.read_loans(REAL / "lending-club-2007-2018.csv"), **options).summary
    assert summary["test_rows"] == 1510
    assert summary["benchmarks"]["grade"]["auc"] == pytest.approx(0.6762, abs=5e-5)


def test_home_credit_weekdays():
    counts = la.weekday_counts(la.read_loans(REAL / "home-credit-60.csv")).compute()
    assert (
        counts.tolist() == [5391, 5204, 5113, 5027, 4943, 3499, 1575]
        and counts.index[0] == "TUESDAY"
    )


@pytest.mark.parametrize(
    ("kind", "least"), [(la.Scorecard, 0.908), (la.RiskKNN, 0.891), (la.BinnedBayes, 0.881)]
)
def test_quality_on_hmeq(kind, least):
    X = la.read_loans(REAL / "hmeq.csv").compute()
    y, folds = X.pop("BAD"), np.arange(len(X)) % 5
    models = [kind().fit(X[folds != fold], y[folds != fold]) for fold in range(5)]
    aucs = [
        la.evaluate(y[folds == f], m.predict_proba(X[folds == f])[:, 1]).auc
        for f, m in enumerate(models)
    ]
    assert np.mean(aucs) > least


def test_banking77(cli):
    files = [REAL / "banking77-train.csv", "--predict", REAL / "banking77-test.csv"]
    printed = cli("bayes", *files, "--text", "text", "--target", "category")[1]
    assert "Distinct words: 2320" in printed and "Accuracy: 0.7958" in printed
