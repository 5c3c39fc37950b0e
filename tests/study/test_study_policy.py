"""Weights, amounts, grades, benchmarks and protected groups, against pandas and scikit-learn."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import partitioned
from scipy.stats.contingency import association
from sklearn.metrics import roc_auc_score

import loan_analytics as la
from loan_analytics.evaluation.risk_counts import ScoredLoans, count_scores
from loan_analytics.jobs.against import swap_set
from loan_analytics.models.fitted import Fitted

GRADES = {"A": 0.05, "B": 0.15, "C": 1}
RATINGS = ["AAA", "AA", "A", "BBB"]


@pytest.fixture(scope="module")
def book():
    rng, rows = np.random.default_rng(0), 6000
    a, b, c, noise = rng.normal(size=(4, rows))
    bad = rng.random(rows) < 1 / (1 + np.exp(1 - a - 0.7 * b))
    rated = a + rng.normal(size=rows)
    table = {
        "a": a,
        "b": b,
        "flat": 1,
        "noise": noise,
        "size": rng.integers(1, 50, rows) * 100.0,
        "age": (45 - 10 * b + 3 * c).round(),
        "bureau": np.where(rng.random(rows) < 0.1, 9999, (600 - 30 * rated).round()),
        "letter": pd.cut(rated, [-9, -1, 0, 1, 9], labels=["B10", "B9", "B2", "A"]).astype(str),
        "rating": pd.cut(rated, [-9, -1, 0, 1, 9], labels=RATINGS).astype(str),
        "month": pd.date_range("2015", "2018", rows).strftime("%b-%Y"),
        "w": np.where(bad, 1, rng.choice([2, 4.5], rows)),
        "TARGET": bad.astype(int),
    }
    return pd.DataFrame(table)


@pytest.fixture(scope="module")
def study(book):
    return run(book)


def run(book):
    return la.run_study(
        partitioned(book),
        models=["knn", "scorecard"],
        by_time="month",
        test_from="2017-01",
        weight="w",
        amount="size",
        gain=0.1,
        loss=0.6,
        grades=GRADES,
        whole_points=True,
        benchmark=["bureau", "letter", "rating"],
        special_codes={"bureau": 9999},
        protected="age",
        rates_by="rating",
    )


@pytest.fixture(scope="module")
def test(book, study):
    rows = book.loc[study.predictions["row"]].assign(risk=study.predictions["scorecard"].array)
    return rows.assign(approved=rows["risk"] <= study.summary["policy"]["cutoff"])


def mean(rows, column="TARGET"):
    return np.average(rows[column], weights=rows["w"])


def auc(rows, values):
    return roc_auc_score(rows["TARGET"], values, sample_weight=rows["w"])


def profit(rows):
    return (np.where(rows["TARGET"], -0.6, 0.1) * rows["size"] * rows["w"]).sum()


def test_weights_shape_every_figure_but_counts(book, study, test):
    summary, train = study.summary, book.drop(test.index)
    assert set(test["month"].str[-4:]) == {"2017", "2018"} and summary["test_rows"] == len(test)
    assert list(study.models) == ["scorecard"] and "knn is skipped" in str(summary["notes"])
    assert summary["models"]["scorecard"]["auc"] == pytest.approx(auc(test, test["risk"]))
    risk = study.models["scorecard"].predict_proba(train)[:, 1]
    assert summary["train_auc"]["scorecard"] == pytest.approx(auc(train, risk), abs=1e-3)
    assert np.average(risk, weights=train["w"]) == pytest.approx(mean(train), rel=0.03)
    for row in study.tables["default_rates"].itertuples():
        own = book[book["rating"] == row.segment]
        assert (row.count, row.rate) == pytest.approx((len(own), mean(own)))
    assert ["four-fifths" in each for each in summary["warnings"]] == [True]


def test_the_cutoff_makes_most_money_on_the_training_rows(book, study, test):
    policy, train, model = study.summary["policy"], book.drop(test.index), study.models["scorecard"]
    risk = model.predict_proba(train)[:, 1]
    best = max(profit(train[risk <= cutoff]) for cutoff in np.unique(risk))
    assert profit(train[risk <= policy["cutoff"]]) == pytest.approx(best)
    approved = test[test["approved"]]
    assert (model.points(test).sum(axis=1) >= policy["points"]).equals(test["approved"])
    assert [policy[n] for n in ("approval_rate", "default_rate", "profit", "profit_before")] == (
        pytest.approx([mean(test, "approved"), mean(approved), profit(approved), profit(test)])
    )
    for row in study.tables["cutoffs"][::9].itertuples():
        own = test[test["risk"] <= row.cutoff]
        expected = (len(own), profit(own), own["size"] @ own["w"])
        assert (row.approved, row.profit, row.amount_approved) == pytest.approx(expected)


def test_the_policy_and_the_test_results_are_saved(study, test, tmp_path):
    study.save(tmp_path)
    saved = Fitted(la.load_model(tmp_path / "models" / "scorecard.model"))
    assert (saved.policy.cutoff, saved.policy.grades) == (study.summary["policy"]["cutoff"], GRADES)
    result, then = study.summary["models"]["scorecard"], saved.development
    assert then.auc == result["auc"]
    assert then.auc + 1.959964 * then.auc_standard_error == pytest.approx(result["auc_high"])
    grade = pd.cut(test["risk"], [0, *GRADES.values()], labels=list(GRADES))
    shares = test["w"].groupby(grade, observed=True).sum() / test["w"].sum()
    assert saved.development.grade_mix == pytest.approx(shares.to_dict())
    for row in study.tables["grades"].itertuples():
        own = test[grade == row.grade]
        expected = (len(own), mean(own), mean(own, "risk"))
        assert (row.count, row.rate, row.mean_risk) == pytest.approx(expected)
    assert json.loads((tmp_path / "summary.json").read_text()) == study.summary


def test_benchmarks_take_their_direction_from_the_training_rows(study, test):
    found, rated = study.summary["benchmarks"], test[test["bureau"] != 9999]
    assert found["bureau"]["auc"] == pytest.approx(auc(rated, -rated["bureau"]))
    lead = auc(rated, rated["risk"]) - found["bureau"]["auc"]
    assert found["bureau"]["auc_difference"] == pytest.approx(lead)
    assert 0 < found["bureau"]["difference_low"] < lead and found["bureau"]["rows"] == len(rated)
    expected = pytest.approx(auc(test, test["rating"].map(RATINGS.index)))
    assert found["letter"]["auc"] == expected and found["rating"]["auc"] == expected
    assert found["rating"]["direction"].endswith("AAA, AA, A, BBB")
    assert study.tables["comparison"]["model"].tolist() == ["scorecard", *found]
    swaps = study.tables["swap_set"].set_index(["set", "benchmark"])["share"]
    np.testing.assert_allclose(swaps["newly approved"], swaps["newly declined"])


def test_a_swap_set_shares_out_the_grade_on_the_boundary():
    risks = np.array([0.1, 0.9] * 3)
    values, labels = np.array([0.0, 0, 1, 1, 2, 2]), np.array([0, 1, 0, 1, 1, 1])
    batches = [ScoredLoans([risks, values], labels)]
    swaps = swap_set(batches, count_scores(batches, 0), count_scores(batches, 1), 0.5)
    assert (6 * swaps["share"]).tolist() == pytest.approx([1.5, 1.5, 1.5, 1.5])
    assert swaps["rate"].tolist() == pytest.approx([0, 1 / 1.5, 1, 1])


def test_protected_groups_are_banded_compared_and_traced(study, test):
    groups = study.tables["groups"]
    starts = [float(label.strip("[≥ ").split(",")[0]) for label in groups["group"][1:]]
    band = np.searchsorted(starts, test["age"], "right")
    rates = np.array([mean(test[band == n], "approved") for n in range(len(groups))])
    assert len(groups) == 10
    np.testing.assert_allclose(groups["approval_ratio"], rates / rates.max())
    assert groups["ratio_low"][0] < groups["approval_ratio"][0] < groups["ratio_high"][0] < 1
    proxy, other = study.tables["proxies"].iloc[0], study.tables["proxies"].iloc[1]
    points = study.models["scorecard"].points(test)["b"]
    crossed = pd.crosstab(band, points, 2 * test["w"], aggfunc="sum").fillna(0).astype(int)
    assert proxy["card_column"] == "b" and other["cramers_v"] < 0.05
    assert proxy["cramers_v"] == pytest.approx(association(crossed), abs=0.01)
    assert proxy["fewest_points"] == groups["group"][0]


def test_the_results_are_the_same_when_the_client_sees_few_rows_at_a_time(
    book, study, monkeypatch, tmp_path
):
    monkeypatch.setattr("loan_analytics.study.sides.BATCH_ROWS", 100)
    monkeypatch.setattr("loan_analytics.core.output._IN_MEMORY", 100)
    book = book.sample(frac=1, random_state=0)  # so that every partition has test rows
    other = pickle.loads(pickle.dumps(run(book)))
    for name in ("comparison", "cutoffs", "grades", "groups", "swap_set"):
        pd.testing.assert_frame_equal(other.tables[name], study.tables[name])
    other.save(tmp_path)
    pd.testing.assert_frame_equal(
        pd.read_parquet(tmp_path / "predictions.parquet"), other.predictions
    )


def test_too_many_risks_share_cells_with_a_note_and_the_policy_stays_exact(
    book, study, monkeypatch
):
    monkeypatch.setattr("loan_analytics.evaluation.risk_counts.MOST_SCORES", 40)
    other = run(book)
    (note,) = set(other.summary["notes"]) - set(study.summary["notes"])
    assert "count as ties" in note
    found, exact = (each.summary["models"]["scorecard"] for each in (other, study))
    assert 0 < abs(found["auc"] - exact["auc"]) < float(note.split()[-1].rstrip("."))
    assert other.summary["policy"] == pytest.approx(study.summary["policy"])
    for name in ("grades", "groups"):
        pd.testing.assert_frame_equal(other.tables[name], study.tables[name])


def test_each_columns_fate(study):
    columns = study.tables["columns"].set_index("column")
    used = columns.index[columns["left_out"].isna()].tolist()
    assert used == study.tables["coefficients"]["column"].tolist() == ["a", "b"]
    assert columns.index[columns["used_by"] == "scorecard"].tolist() == used
    assert columns["left_out"][["w", "bureau"]].tolist() == ["the weight", "a benchmark"]


@pytest.mark.parametrize("part", ["weight", "amount"])
def test_a_blank_weight_or_amount_is_refused(book, part):
    with pytest.raises(la.InputError, match=f"The {part} 'w' must be .* blank"):
        la.run_study(book.assign(w=book["w"].mask(book.index == 7)), **{part: "w"})


def test_neighbours_choose_a_cutoff_in_money_too(book):
    table, options = book[["a", "b", "TARGET"]][:1500], {"models": "knn", "neighbors": 25}
    sizes = table.assign(size=np.where(table["TARGET"], 300, 100))
    shares = la.run_study(sizes, **options, drop="size", amount="size", gain=0.1, loss=0.1)
    sums = la.run_study(table, **options, gain=10, loss=30)
    for field in ("cutoff", "profit"):
        assert shares.summary["policy"][field] == pytest.approx(sums.summary["policy"][field])
