import errno
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import brute_force, partitioned, refused
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.preprocessing import MinMaxScaler

import loan_analytics as la

MODELS = ["knn", "binned-bayes", "scorecard", "risk-knn", "fine-scorecard"]
OPTIONS = {"protected": "CODE_GENDER", "gain": 1, "loss": 8, "rates_by": "AMT_CREDIT"}


@pytest.fixture(scope="module")
def study(loans):
    return la.run_study(partitioned(loans), **OPTIONS, models=MODELS, keep_stages=True)


@pytest.fixture(scope="module")
def out(study, tmp_path_factory):
    folder = tmp_path_factory.mktemp("study") / "out"
    study.save(folder)
    return folder


def test_the_summary_follows_from_the_predictions(loans, out):
    summary = json.loads((out / "summary.json").read_text())
    predictions = pd.read_parquet(out / "predictions.parquet")
    test = la.train_test_split(loans, key="SK_ID_CURR")[1]
    assert list(predictions) == ["SK_ID_CURR", "TARGET", *MODELS]
    assert predictions.iloc[:, :2].equals(test[["SK_ID_CURR", "TARGET"]].reset_index(drop=True))
    assert (summary["rows"], summary["train_rows"], summary["test_rows"]) == (
        4000,
        4000 - len(test),
        len(test),
    )
    assert summary["default_counts"] == loans["TARGET"].astype(str).value_counts().to_dict()
    for name in MODELS:
        risk, at_cutoff = predictions[name], summary["at_cutoff"][name]
        assert summary["models"][name]["auc"] == pytest.approx(roc_auc_score(test["TARGET"], risk))
        assert at_cutoff["f1"] == pytest.approx(
            f1_score(test["TARGET"], risk > at_cutoff["threshold"])
        )
        saved = la.load_model(out / "models" / f"{name}.model")
        assert saved.predict_proba(test)[:, 1].tolist() == risk.tolist()
        assert not {"CODE_GENDER", "SK_ID_CURR", "TARGET"} & set(saved.feature_names_in_)


def test_knn_and_its_stages_equal_a_job_by_hand(loans, out):
    train, test = la.train_test_split(loans, key="SK_ID_CURR")
    features = list(train.drop(columns=["SK_ID_CURR", "TARGET"]).select_dtypes("number"))
    scaler = MinMaxScaler().fit(train[features])
    stages = out / "stages"
    extremes = pd.read_csv(stages / "min_max.tsv", sep="\t")
    assert extremes["column"].tolist() == features
    np.testing.assert_allclose(extremes[["min", "max"]].T, [scaler.data_min_, scaler.data_max_])
    scaled = [
        pd.read_parquet(stages / f"scaled_{side}.parquet")[features] for side in ("train", "test")
    ]
    np.testing.assert_array_equal(scaled[1], scaler.transform(test[features]))
    rows = brute_force(*(side.fillna(scaled[0].mean()).to_numpy() for side in scaled), 5)[1]
    risk = train["TARGET"].to_numpy()[rows].mean(axis=1)
    assert pd.read_parquet(out / "predictions.parquet")["knn"].tolist() == risk.tolist()
    lines = [f"{id}\t{int(r > 0.5)}" for id, r in zip(test["SK_ID_CURR"], risk, strict=True)]
    assert (stages / "predicted.tsv").read_text().splitlines() == lines
    assert (
        (stages / "default_counts.tsv")
        .read_text()
        .startswith(f"0\t{(loans['TARGET'] == 0).sum()}\n")
    )


def test_the_cutoff_makes_most_profit_on_the_training_rows(loans, study):
    train = la.train_test_split(loans, key="SK_ID_CURR")[0]
    risk = study.models["scorecard"].predict_proba(train)[:, 1]

    def profit(cutoff):
        return np.where(train["TARGET"], -8, 1)[risk <= cutoff].sum()

    chosen = study.summary["at_cutoff"]["scorecard"]["threshold"]
    assert profit(chosen) >= max(map(profit, np.arange(1, 1000) / 1000))


def test_results_by_group(loans, study):
    test = la.train_test_split(loans, key="SK_ID_CURR")[1]
    declined = (
        study.predictions["scorecard"].to_numpy()
        > study.summary["at_cutoff"]["scorecard"]["threshold"]
    )
    men, bad = test["CODE_GENDER"] == "M", test["TARGET"] == 1
    row = study.tables["groups"].set_index(["model", "group"]).loc["scorecard", "M"]
    expected = [
        men.sum(),
        (~declined[men]).mean(),
        declined[men & ~bad].mean(),
        (~declined[men & bad]).mean(),
    ]
    assert row[
        ["count", "approval_rate", "goods_declined", "bads_approved"]
    ].tolist() == pytest.approx(expected)


def test_nothing_is_fitted_or_chosen_on_test_labels(loans, study):
    tested = loans["SK_ID_CURR"].isin(study.predictions["SK_ID_CURR"])
    flipped = loans.assign(TARGET=loans["TARGET"].mask(tested, 1 - loans["TARGET"]))
    other = la.run_study(partitioned(flipped), **OPTIONS)
    assert other.predictions[MODELS].equals(study.predictions[MODELS])
    assert other.tables["comparison"]["cutoff"].equals(study.tables["comparison"]["cutoff"])
    assert other.tables["bins"].equals(study.tables["bins"])
    assert other.summary["models"]["scorecard"]["auc"] == pytest.approx(
        1 - study.summary["models"]["scorecard"]["auc"]
    )


def test_the_text_is_read_once(loans_csv, reads):
    loans = la.read_loans(loans_csv, blocksize="600kB").drop(columns="SK_ID_CURR")
    reads.clear()
    la.run_study(loans)
    assert sum(reads) == pytest.approx(loans_csv.stat().st_size, rel=0.1)


def test_ids_texts_dates_and_leaks(loans):
    rows = np.arange(len(loans))
    table = loans[["DAYS_BIRTH"]].assign(
        member_id=rows[::-1],
        serial=2 * rows,
        note=[f"called about {n}" for n in rows],
        issued=np.where(rows % 2, "Dec-2015", "Nov-2015"),
        income=np.where(rows % 10, rows % 97, "unknown"),
        recovered=loans["TARGET"] * 100.0,
        status=np.where(rows % 7, loans["TARGET"].map({0: "Paid", 1: "Lost"}), "Current"),
    )
    options = {"target": "status", "bad": "Lost", "good": "Paid", "models": "scorecard"}
    with pytest.raises(la.InputError, match="'income' has 'unknown'"):
        la.run_study(table, **options)
    options["special_codes"] = {"income": "unknown"}
    with refused("leak", "'recovered'"):
        la.run_study(table, **options)
    study = la.run_study(partitioned(table), **options, rules={"recovered": {"keep": True}})
    notes = " ".join(study.summary["notes"])
    assert list(study.models["scorecard"].feature_names_in_) == [
        "DAYS_BIRTH",
        "income",
        "recovered",
    ]
    for said in [
        "'member_id' (looks like an id",
        "'serial' (looks",
        "'note' (free text",
        "'issued' (dates",
        "Current 572",
    ]:
        assert said in notes
    assert study.summary["left_out"] == {"Current": 572} and "weekday" not in notes
    labels = table["status"].iloc[study.predictions["row"]]
    assert (labels == "Lost").tolist() == study.predictions["status"].astype(bool).tolist()


def test_users_text_stays_text(loans, tmp_path):
    name, value = "<script>alert(1)</script> $x^$ 列", "=cmd|<img src=x onerror=alert(1)>"
    table = loans[["TARGET", "DAYS_BIRTH"]].assign(
        **{name: np.where(loans["DAYS_BIRTH"] % 4 < 1 + loans["TARGET"], value, "@b")}
    )
    study = la.run_study(table, models="scorecard", rates_by=name)
    study.save(tmp_path)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert (
        "&lt;script&gt;" in page
        and "<script" not in page + study._repr_html_()
        and "<img src=x" not in page
    )
    assert "its risk as <code>cutoff</code>" in page and "`" not in page
    assert not re.search(r"(src|href)=\"(?!data:)|url\(|@import", page)
    assert {f"'{value}", "'@b"} <= set(pd.read_csv(tmp_path / "tables" / "scorecard.csv")["bin"])


def test_displays(study):
    assert (
        "not beat the baseline" in " ".join(repr(study).split()) and "<table" in study._repr_html_()
    )
    figures = study.figures()
    assert set(figures) >= {
        "defaults",
        "weekdays",
        "weekday_rates",
        "profit",
        "roc",
        "calibration",
        "gains",
        "cutoff",
        "strongest",
    }
    assert figures["roc"]._repr_png_().startswith(b"\x89PNG")


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
@pytest.mark.parametrize(("method", "at"), [("write_text", 2), ("replace", 8), ("replace", 35)])
@pytest.mark.usefixtures("blank_charts")
def test_a_failed_save_keeps_the_earlier_result(study, out, monkeypatch, failure, method, at):
    before, calls, original = snapshot(out), [], getattr(Path, method)

    def failing(*args, **kwargs):
        calls.append(1)
        if len(calls) == at:
            raise failure
        return original(*args, **kwargs)

    monkeypatch.setattr(Path, method, failing)
    monkeypatch.setitem(study.summary, "rows", 0)
    with pytest.raises(type(failure)):
        study.save(out)
    assert snapshot(out) == before


@pytest.mark.usefixtures("blank_charts")
def test_a_new_result_replaces_the_old_one_and_nothing_else(loans, study, tmp_path):
    study.save(tmp_path)
    (tmp_path / "models" / "mine.txt").write_text("keep")
    la.run_study(loans, models="knn").save(tmp_path)
    assert sorted(path.name for path in (tmp_path / "models").iterdir()) == [
        "knn.model",
        "mine.txt",
    ]
    assert not (tmp_path / "stages").exists()
