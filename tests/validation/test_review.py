"""Labels, weights, segments, approval rates and the comparison of two models."""

import json

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import loan_analytics as la

GRADES = {"A": 0.2, "B": 0.5, "C": 1}


@pytest.fixture
def table(book):
    X, y = book
    return X.assign(TARGET=y, loan=np.arange(len(X)), year=np.repeat([2020, 2021], len(X) // 2))


def saved(path, table, columns, **policy):
    card = la.Scorecard().fit(table[columns], table["TARGET"])
    la.save_model(card, path, **policy)
    return card.predict_proba(table)[:, 1]


def sample(rows, seed=0):
    """Every default is kept, and a tenth of the repaid loans."""
    random = np.random.default_rng(seed)
    risk = expit(random.normal(-3, 1, rows))
    loans = pd.DataFrame({"pd": risk, "TARGET": 1 * (random.random(rows) < risk)})
    loans = loans[(loans["TARGET"] == 1) | (random.random(rows) < 0.1)]
    return loans.assign(w=10 - 9 * loans["TARGET"])


def test_a_month_with_labels_segments_and_approval_rates(table, cli, tmp_path, blank_charts):
    risk = saved(tmp_path / "a.model", table, ["rate", "home"], cutoff=0.3)
    table.drop(columns="TARGET").to_csv(tmp_path / "loans.csv", index=False)
    table[["loan", "TARGET"]].query("loan < 2000").to_csv(tmp_path / "labels.csv", index=False)
    flags = [
        "--labels",
        tmp_path / "labels.csv",
        "--by",
        "branch",
        "employed",
        "--out",
        tmp_path / "o",
    ]
    flags += ["--by-time", "year", "--period", "year", "--blocksize", "50kB"]
    assert cli("validate", tmp_path / "a.model", tmp_path / "loans.csv", *flags)[0] == 0
    periods, segments = (
        pd.read_csv(tmp_path / f"o/tables/{n}.csv") for n in ("periods", "segments")
    )
    table = table.assign(risk=risk, approved=risk <= 0.3)
    assert periods["outcomes"].tolist() == [2000, 0]
    np.testing.assert_allclose(periods["approval_rate"], table.groupby("year")["approved"].mean())
    branches, known = segments.query("column == 'branch'"), table[:2000].groupby("branch")
    np.testing.assert_allclose(
        branches["approval_rate"], table.groupby("branch")["approved"].mean()
    )
    np.testing.assert_allclose(branches["auc"], [roc_auc_score(g.TARGET, g.risk) for _, g in known])
    assert len(segments) - len(branches) == 10
    # The card knows nothing of the branch that defaults most, though half its loans are open.
    reason = json.loads((tmp_path / "o/summary.json").read_text())["reasons"]["calibration"]
    assert "Where branch is 03" in reason


def test_weights_shape_all_but_counts_at_any_scale(client):
    loans = sample(40_000)
    lazy = dd.from_pandas(loans.assign(w=loans["w"] / 1000), 3)
    found, scaled = (la.validate(each, risk="pd", weight="w") for each in (loans, lazy))
    summary = found.summary
    assert set(summary["verdicts"].values()) == {"green", None} and summary["loans"] == len(loans)
    assert summary["rate"] == pytest.approx(np.average(loans["TARGET"], weights=loans["w"]))
    assert summary["auc"] == pytest.approx(
        roc_auc_score(loans.TARGET, loans.pd, sample_weight=loans.w)
    )
    for name in ("grades", "periods"):
        pd.testing.assert_frame_equal(found.tables[name], scaled.tables[name])
    assert la.validate(loans, risk="pd").summary["verdicts"]["calibration"] == "red"


def test_weighted_tests_do_not_alarm_more_than_they_should():
    found = [la.validate(sample(10_000, seed), risk="pd", weight="w").summary for seed in range(20)]
    assert sum(not 0.025 < each["jeffreys_p"] < 0.975 for each in found) <= 2
    assert sum(each["hosmer_lemeshow_p"] < 0.05 for each in found) <= 3


@pytest.mark.parametrize(("fault", "question"), [("times", "calibration"), ("slope", "ranking")])
def test_only_a_segment_that_is_clearly_worse_reaches_the_verdict(fault, question):
    random = np.random.default_rng(0)
    risk, shop = expit(random.normal(-2.5, 1, 40_000)), random.integers(0, 20, 40_000)
    worse = (1.6 * risk if fault == "times" else random.permutation(risk)).clip(0, 1)
    for true, colour in [(risk, "green"), (np.where(shop == 7, worse, risk), "amber")]:
        loans = pd.DataFrame({"pd": risk, "shop": shop, "TARGET": random.random(40_000) < true})
        summary = la.validate(loans, risk="pd", by="shop").summary
        assert summary["verdicts"][question] == colour
        assert ("where shop is 7" in summary["reasons"][question]) == (colour == "amber")


def test_shifts_that_cancel_out_are_not_green(table):
    card = la.Scorecard().fit(table[["rate"]], table["TARGET"])
    year = np.where(table.index >= 3000, 2022, np.where(table["rate"] > 15, 2020, 2021))
    summary = la.validate(
        table.assign(year=year), model=card, by_time="year", period="year"
    ).summary
    assert summary["psi"] < 0.01 and summary["verdicts"]["stability"] == "amber"
    assert "in 2 of 3 periods" in summary["reasons"]["stability"]


def check_comparison(summary, tables, labels, ours, its, cutoffs):
    known, found = labels.notna(), summary["against"]
    aucs = [roc_auc_score(labels[known], risk[known]) for risk in (ours, its)]
    assert (found["auc"], found["auc_difference"]) == pytest.approx((aucs[1], aucs[0] - aucs[1]))
    now, before = ours <= cutoffs[0], its <= cutoffs[1]
    assert found["approval_rate"] == pytest.approx(before.mean())
    swaps = tables["swap_set"].query("benchmark == 'against'").set_index("set")
    assert swaps["share"]["newly approved"] == pytest.approx((now & ~before).mean())
    assert swaps["defaults"]["newly declined"] == labels[~now & before].sum()
    new, old = (pd.cut(risk, [0, *GRADES.values()], labels=list(GRADES)) for risk in (ours, its))
    moves = tables["migration"].set_index(["from", "to"])["loans"].to_dict()
    assert moves == pd.Series(zip(old, new, strict=True)).value_counts().to_dict()
    assert found["changed_grade"] == (old != new).sum()


def test_validate_against_a_saved_model(table, tmp_path, client):
    ours = saved(tmp_path / "a.model", table, ["rate", "home"], cutoff=0.3)
    its = saved(tmp_path / "b.model", table, ["rate", "employed"], cutoff=0.4, grades=GRADES)
    table["TARGET"] = table["TARGET"].mask(table["loan"] % 7 == 0)
    models = {"model": tmp_path / "a.model", "against": tmp_path / "b.model"}
    found = la.validate(dd.from_pandas(table, 3), **models)
    check_comparison(found.summary, found.tables, table["TARGET"], ours, its, (0.3, 0.4))
    assert "added: 'home'" in " ".join(str(found).split())
    unlabelled = la.validate(table.drop(columns="TARGET"), **models).summary["against"]
    assert unlabelled["auc"] is None
    assert unlabelled["changed_grade"] == found.summary["against"]["changed_grade"]


def test_a_study_against_its_last_round(table, cli, tmp_path, blank_charts):
    table.to_csv(path := tmp_path / "loans.csv", index=False)
    flags = ["run", path, "--model", "scorecard", "--id", "loan"]
    flags += ["--grades", "A=0.2,B=0.5,C=1", "--benchmark", "employed"]
    assert cli(*flags, "--cutoff", 0.4, "--out", tmp_path / "last")[0] == 0
    its = pd.read_parquet(tmp_path / "last/predictions.parquet")["scorecard"]
    against = ["--against", tmp_path / "last/models/scorecard.model", "--out", tmp_path / "o"]
    assert cli(*flags, "--cutoff", 0.3, "--drop", "home", *against)[0] == 0
    summary = json.loads((tmp_path / "o/summary.json").read_text())
    tables = {n: pd.read_csv(tmp_path / f"o/tables/{n}.csv") for n in ("swap_set", "migration")}
    now = pd.read_parquet(tmp_path / "o/predictions.parquet")
    check_comparison(summary, tables, now["TARGET"], now["scorecard"], its, (0.3, 0.4))
    assert set(tables["swap_set"]["benchmark"]) == {"employed", "against"}
    assert "Columns removed: &#39;home&#39;" in (tmp_path / "o/report.html").read_text("utf-8")


def test_each_model_draws_its_own_features_from_a_history(table):
    rows = pd.DataFrame(
        {"loan": table["loan"], "a": table["rate"], "b": 2.0, "c": table["loan"] % 7}
    )
    telling, useless = (
        {"h": la.History(rows, key="loan", columns=["x"], rules={"x": {"ratio": [name, "b"]}})}
        for name in "ac"
    )
    loans, options = table.drop(columns="rate"), {"models": "scorecard", "id": "loan"}
    first = la.run_study(loans, history=telling, **options)
    old, auc = first.models["scorecard"], first.summary["models"]["scorecard"]["auc"]
    second = la.run_study(loans, history=useless, against=old, folds=2, **options)
    assert second.summary["against"]["auc"] == pytest.approx(auc)
    tested = loans[loans["loan"].isin(first.predictions["loan"])]
    found = la.validate(tested, model=second.models["scorecard"], against=old, history={"h": rows})
    assert found.summary["against"]["auc"] == pytest.approx(auc)


def test_a_recalibrated_model_is_compared_with_the_old(table, cli, tmp_path, blank_charts):
    old, new = tmp_path / "a.model", tmp_path / "b.model"
    its = saved(old, table, ["rate", "home"], cutoff=0.3, grades=GRADES)
    table["TARGET"] = table["TARGET"].mask(table["loan"] % 2 == 0, 0)
    table.to_csv(tmp_path / "loans.csv", index=False)
    flags = ["--recalibrate", new, "--out", tmp_path / "o"]
    assert "Approvals go from" in " ".join(
        cli("validate", old, tmp_path / "loans.csv", *flags)[1].split()
    )
    summary = json.loads((tmp_path / "o/summary.json").read_text())
    tables = {n: pd.read_csv(tmp_path / f"o/tables/{n}.csv") for n in ("swap_set", "migration")}
    ours = la.load_model(new).predict_proba(table)[:, 1]
    check_comparison(summary, tables, table["TARGET"], ours, its, (0.3, 0.3))
