"""Special codes and numbers as text mean the same from a command, a study and an estimator."""

import json

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import loan_analytics as la

pytestmark = pytest.mark.filterwarnings("ignore::loan_analytics.core.errors.InputWarning")

CODES = {"rate": ["unknown", 5], "home": "Own"}


@pytest.fixture
def worded(book):
    X = book[0][["rate", "home"]].round()
    return X.assign(rate=X["rate"].map("{:g}".format).mask(X.index % 10 == 0, "unknown")), book[1]


@pytest.mark.parametrize("partitions", [0, 3])
def test_a_word_is_a_blank_among_numbers_and_a_bin_among_categories(worded, tmp_path, partitions):
    X, y = worded
    clean = X.assign(rate=pd.to_numeric(X["rate"], errors="coerce"))
    expected = la.Scorecard(special_codes={"rate": 5, "home": "Own"}).fit(clean, y)
    rows = [dd.from_pandas(each, partitions) if partitions else each for each in worded]
    la.save_model(la.Scorecard(special_codes=CODES).fit(*rows), tmp_path / "a.model")
    card = la.load_model(tmp_path / "a.model")
    pd.testing.assert_frame_equal(card.table(), expected.table())
    assert {"5 (special)", "Own (special)"} < set(card.table()["bin"])
    np.testing.assert_allclose(card.predict_proba(X), expected.predict_proba(clean))
    blank = la.score(card, {"rate": None, "home": "Rent"})
    assert la.score(card, {"rate": "Unknown", "home": "Rent"}) == blank


@pytest.mark.usefixtures("blank_charts")
def test_a_study_takes_words_as_the_command_does(worded, cli, tmp_path):
    X, y = worded
    on = pd.Series(pd.date_range("2010-01-01", periods=len(X)).astype(str)).mask(X.index < 9, "-x-")
    path, typed, called = tmp_path / "a.csv", tmp_path / "typed", tmp_path / "called"
    X.assign(on=on, TARGET=y).to_csv(path, index=False)
    flags = [f"--special-code={each}" for each in ("rate=unknown", "rate=5", "home=Own", "on=-x-")]
    assert cli("run", path, *flags, "--model=scorecard", "--out", typed)[0] == 0
    codes = CODES | {"on": "-x-"}
    la.run_study(la.read_loans(path), models="scorecard", special_codes=codes).save(called)
    assert cli("run", path, "--config", called / "config.toml", "--out", tmp_path / "again")[0] == 0
    aucs = [
        json.loads((folder / "summary.json").read_text())["models"]["scorecard"]["auc"]
        for folder in (typed, called, tmp_path / "again")
    ]
    assert aucs[0] > 0.7 and aucs == pytest.approx([aucs[0]] * 3)
    bins = (called / "tables/bins.csv").read_text()
    assert bins == (typed / "tables/bins.csv").read_text() and "Own (special)" in bins
    assert "\non," not in bins


def test_a_lifetime_card_takes_words_too(worded):
    X, y = worded
    card = la.LifetimeScorecard(special_codes=CODES).fit(X, y, age=X.index % 20)
    new = pd.DataFrame({"rate": ["unknown", None, "24"], "home": "Rent"})
    word, blank, high = card.cumulative_risk(new, 12).iloc[:, 0]
    assert word == blank < high


def test_a_code_belongs_to_the_model_whatever_is_done_to_the_table(book, write):
    X = book[0][["employed"]].assign(id=range(4000))
    X["employed"] = X["employed"].mask(book[1].eq(0) & (X.index % 3 == 0), 365243)
    with pytest.warns(la.InputWarning, match="stay as they are"):
        read = la.read_loans(
            write(X.assign(y=book[1]).to_csv()), special_codes={"employed": 365243}
        )
    lazy, codes = read.merge(X[["id"]], on="id"), {"employed": 365243}
    for table in lazy, lazy.compute():
        card = la.Scorecard(special_codes=codes).fit(table[["employed"]], table["y"])
        assert la.score(card, codes)["risk"] < 0.01
        scaler = la.MinMaxScaler(special_codes=codes).fit(table[["employed"]])
        assert scaler.data_max_ < 9000 and np.isnan(scaler.transform(pd.DataFrame([codes])))


@pytest.mark.parametrize("partitions", [1, 2])
@pytest.mark.parametrize("model", [la.MinMaxScaler(), la.Scorecard()])
def test_numbers_as_text_have_one_decimal_mark(model, partitions):
    table = dd.from_pandas(pd.DataFrame({"a": ["1.200", "1.350,50"], "y": [0, 1]}), partitions)
    with pytest.raises(la.InputError, match="decimal comma"):
        model.fit(table[["a"]], table["y"])


def test_given_edges_that_a_trend_flattens_are_reported(book):
    with pytest.warns(UserWarning, match="'rate'.* break the falling trend"):
        la.Scorecard(rules={"rate": {"edges": [10, 20], "trend": "falling"}}).fit(*book)
