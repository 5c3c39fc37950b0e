"""The command `validate`."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from helpers import REAL, needs_real_data

import loan_analytics as la
from loan_analytics import recalibrate, validate


@pytest.fixture(scope="module")
def card(xy, tmp_path_factory):
    path = tmp_path_factory.mktemp("card") / "card.model"
    la.save_model(la.Scorecard().fit(*xy), path, grades={"A": 0.05, "B": 1})
    return path


def summary_in(folder):
    return json.loads((folder / "summary.json").read_text("utf-8"))


def test_it_starts_and_ends_its_own_cluster(card, loans_csv, tmp_path):
    call = [sys.executable, "-m", "loan_analytics", "validate", card, loans_csv, "--out=out"]
    done = subprocess.run(call, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "") and "Calibration: GREEN." in done.stdout
    assert list(pd.read_csv(tmp_path / "out" / "tables" / "grades.csv")["grade"]) == ["A", "B"]


def test_it_recalibrates_on_the_mature_periods(card, loans, cli, tmp_path):
    status = np.where((loans["TARGET"] == 1) | (loans.index % 10 == 0), "Lost", "Paid")
    late = loans.index >= 3000
    status[late & (status == "Paid")] = "Open"
    book = loans.assign(TARGET=status, day=np.where(late, "Jan-2021", "Dec-2020"))
    book.to_csv(tmp_path / "book.csv", index=False)
    flags = ["--bad=Lost", "--good=Paid", "--by-time=day", "--recalibrate", tmp_path / "new.model"]
    code, printed, errors = cli("validate", card, tmp_path / "book.csv", "--out", tmp_path, *flags)
    assert code == 0 and "Calibration: RED." in printed and "Immature: 2021Q1" in errors
    wanted = recalibrate(la.load_model(card), loans[~late], status[~late] == "Lost")
    found = la.load_model(tmp_path / "new.model")
    np.testing.assert_allclose(found.predict_proba(loans), wanted.predict_proba(loans))
    assert summary_in(tmp_path)["recalibration"]["slope"] > 0
    assert (tmp_path / "report.html").read_text("utf-8").count("<img") == 5


def test_files_of_risks_as_a_spreadsheet_saves_them(cli, write, tmp_path):
    head = "PD;Rating;Default\n"
    first = write(head + "0,125;<b>x</b>;no\n1,000;=1+1;yes\n" * 20, "a.csv")
    second = write(head + "0,125;<B>X</B>;yes\n", "b.csv")
    flags = ["--risk=pd", "--grade=rating", "--target=default", "--out", tmp_path / "out"]
    assert cli("validate", first, second, *flags)[0] == 0
    grades = pd.read_csv(tmp_path / "out" / "tables" / "grades.csv")
    assert grades[["grade", "loans", "risk"]].to_numpy().tolist() == [
        ["<b>x</b>", 21, 0.125],
        ["'=1+1", 20, 1],
    ]
    page = (tmp_path / "out" / "report.html").read_text("utf-8")
    assert "&lt;b&gt;x" in page and "<b>x" not in page


def test_a_mistake_gets_a_message_and_writes_nothing(card, loans_csv, cli, write, tmp_path):
    percent, new = write("pd,TARGET\n0.5%,0\n0.9%,1\n"), tmp_path / "new.model"
    cases = {
        "either a model": [percent],
        "one thing": [card, percent, "--risk=pd"],
        "lacks these columns": [card, percent],
        "needs one of our models": [percent, "--risk=pd", "--recalibrate", new],
        "would overwrite": [card, loans_csv, "--recalibrate", card],
        "is a folder": [card, loans_csv, "--recalibrate", tmp_path / "out"],
        "slope is not positive": [card, loans_csv, "--bad=0", "--recalibrate", new],
    }
    for message, arguments in cases.items():
        code, _, errors = cli("validate", *arguments, "--out", tmp_path / "out")
        assert code == 2 and message in errors
    assert list(tmp_path.iterdir()) == [percent]


@needs_real_data
def test_a_card_from_2013_does_not_foresee_the_later_defaults(cli, tmp_path):
    loans = pd.read_csv(REAL / "lending-club-2007-2018.csv")
    early = loans["issue_d"].str[-4:] <= "2013"
    X, y = loans.drop(columns=["issue_d", "loan_status"]), loans["loan_status"] == "Charged Off"
    la.save_model(la.Scorecard().fit(X[early], y[early]), tmp_path / "card.model")
    loans[~early].to_csv(tmp_path / "late.csv", index=False)
    flags = ["--target=loan_status", "--bad=Charged Off", "--by-time=issue_d", "--out", tmp_path]
    assert cli("validate", tmp_path / "card.model", tmp_path / "late.csv", *flags)[0] == 0
    found = summary_in(tmp_path)
    assert (found["verdicts"]["ranking"], found["verdicts"]["calibration"]) == ("green", "red")
    assert "21.3%" in found["reasons"]["calibration"]


def test_a_model_from_a_study_is_compared_with_its_test_rows(loans):
    few = loans[["DAYS_BIRTH", "AMT_CREDIT", "TARGET"]]
    study = la.run_study(few, models=["scorecard"], grades={"A": 0.08, "B": 1})
    model = study.models["scorecard"]
    result = validate(few, model=model)
    assert result.summary["development_auc"] == study.summary["models"]["scorecard"]["auc"]
    assert list(result.tables["grades"]["development_share"]) == list(
        study.tables["grades"]["share"]
    )
    anew = validate(few, model=recalibrate(model, few, few["TARGET"])).summary
    assert anew["auc_p"] == pytest.approx(result.summary["auc_p"]) and "grade_psi" not in anew


def test_the_dates_of_the_periods_may_also_feed_the_model(cli, tmp_path):
    random = np.random.default_rng(0)
    granted = pd.Series(pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(600), "D"))
    months = random.integers(1, 60, 600)
    dates = {"granted": granted, "opened": granted - pd.to_timedelta(31 * months, "D")}
    X = pd.DataFrame({name: days.dt.strftime("%d/%m/%Y") for name, days in dates.items()})
    y = (random.random(600) < 0.6 - months / 100).astype(int)
    model = la.Scorecard(rules={"known": {"months": ["opened", "granted"]}}).fit(X, y)
    la.save_model(model, tmp_path / "m.model")
    X.assign(TARGET=y).rename(columns=str.upper).to_csv(tmp_path / "new.csv", index=False)
    files = [tmp_path / "m.model", tmp_path / "new.csv"]
    assert cli("validate", *files, "--by-time=granted", "--period=year", "--out", tmp_path)[0] == 0
    wanted = pd.Series(model.predict_proba(X)[:, 1]).groupby(granted.dt.year).mean()
    np.testing.assert_allclose(pd.read_csv(tmp_path / "tables" / "periods.csv")["risk"], wanted)
