"""Each loan's own gain and loss, protected groups, and the search for fairer cards."""

import numpy as np
import pandas as pd
import pytest
from helpers import REAL, needs_real_data, partitioned, refused
from sklearn.metrics import roc_auc_score

import loan_analytics as la

AGES = {"protected": "age", "rules": {"age": {"edges": [30, 50]}}, "cutoff": 0.2, "id": "loan"}


@pytest.fixture(scope="module")
def table():
    """Time in a job stands in for age, and says little of default."""
    rng, rows = np.random.default_rng(0), 8000
    age, debt = rng.integers(20, 70, rows), rng.normal(size=rows).round(2)
    years = ((age - 19) * rng.uniform(0.5, 1, rows)).round()
    default = rng.logistic(size=rows) < 1.2 * debt - years / 25 - 1.3
    columns = {"age": age, "years": years, "debt": debt, "TARGET": default.astype(int)}
    columns |= {"margin": rng.uniform(0.04, 0.5, rows).round(2), "lent": rng.integers(1, 9, rows)}
    return pd.DataFrame(columns).reset_index(names="loan")


@pytest.fixture(scope="module")
def study(table):
    return la.run_study(partitioned(table), models="scorecard", **AGES)


def held_out(table, study):
    return study.predictions[["loan", "scorecard"]].merge(table)


def test_groups_follow_a_rules_edges_and_show_predicted_beside_observed_risk(table, study):
    rows = held_out(table, study).assign(approved=lambda own: own["scorecard"] <= 0.2)
    wanted = rows.groupby(np.digitize(rows["age"], [30, 50]))[["TARGET", "scorecard", "approved"]]
    found = study.tables["groups"][["default_rate", "mean_risk", "approval_rate"]]
    np.testing.assert_allclose(found, wanted.mean())
    assert study.notes[0].code == "four-fifths"


def test_a_fairer_card_is_had_by_dropping_its_columns(table, study):
    own, fairer = study.tables["alternatives"].itertuples()
    assert (own.without, fairer.without) == ("", "years") and "alternatives" in study.figures()
    assert own.approval_ratio == pytest.approx(study.tables["groups"]["approval_ratio"].min())
    chosen = la.run_study(table, models="scorecard", drop="years", **AGES)
    rows = held_out(table, chosen)
    assert fairer.auc == pytest.approx(roc_auc_score(rows["TARGET"], rows["scorecard"]))
    assert fairer.approval_ratio > 0.9 and "alternatives" not in chosen.tables
    assert "age" not in chosen.models["scorecard"].feature_names_in_


@needs_real_data
def test_the_search_on_home_credit():
    options = {"models": "scorecard", "protected": "DAYS_BIRTH", "cutoff": 0.115}
    cards = la.run_study(REAL / "home-credit-122.csv.gz", **options).tables["alternatives"]
    near = cards[cards["auc"] >= cards["auc"][0] - 0.015]
    assert near["approval_ratio"].max() >= cards["approval_ratio"][0] + 0.15


@pytest.mark.parametrize("amount", [None, "lent"])
@pytest.mark.parametrize(("gain", "loss"), [("margin", 0.9), ("margin", "margin"), (0.1, "margin")])
def test_each_loan_is_valued_as_it_is(table, amount, gain, loss, blank_charts, tmp_path):
    options = {"gain": gain, "loss": loss, "amount": amount, "id": "loan", "features": "debt"}
    study = la.run_study(partitioned(table), models="scorecard", **options)
    rows = held_out(table, study)
    worth = np.where(rows["TARGET"], -rows.get(loss, loss), rows.get(gain, gain))
    for row in study.tables["cutoffs"].itertuples():
        profit = (worth * rows.get(amount, 1))[rows["scorecard"] <= row.cutoff].sum()
        assert row.profit == pytest.approx(profit)
    study.save(tmp_path)
    assert "its margin" in (tmp_path / "report.html").read_text("utf-8")


def test_losses_written_as_negative_numbers_are_refused(table):
    with refused("other-units"):
        la.run_study(table.assign(lost=-0.9), models="scorecard", gain="margin", loss="lost")
