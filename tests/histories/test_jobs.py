"""A history travels with the model: from a study to `score`, `validate` and SQL."""

import json
import sqlite3
from contextlib import closing
from dataclasses import asdict, replace

import duckdb
import numpy as np
import pandas as pd
import pytest
from earlier_loans import OPTIONS, lazily, tables
from helpers import ROOT

import loan_analytics as la
from loan_analytics.core.notes import collect_notes
from loan_analytics.deploy.one_applicant import RowHistory
from loan_analytics.deploy.sql_bins import dialect_named
from loan_analytics.deploy.sql_check import check_query_of
from loan_analytics.deploy.sql_history import FAULTS, history_steps
from loan_analytics.estimators.inputs import HistoryDefinition, Inputs
from loan_analytics.histories.history import learn_features
from loan_analytics.models.fitted import Fitted

LOANS, ROWS = ROOT / "data/returning.csv", ROOT / "data/earlier-loans.csv"
EARLIER = {"key": "customer", "time": "opened", "as_of": "applied", "windows": [90]}
EARLIER["rules"] = {"days_late": {"days": ["due", "repaid"]}}


@pytest.fixture(autouse=True)
def quiet():
    with collect_notes():
        yield


@pytest.fixture(scope="module")
def frames():
    return pd.read_csv(LOANS), pd.read_csv(ROWS)


def study_of(loans, rows):
    history = {"earlier": la.History(rows, **EARLIER)}
    return la.run_study(loans, models="scorecard", id="customer", history=history)


@pytest.fixture(scope="module")
def study(frames):
    return study_of(*frames)


@pytest.fixture(scope="module")
def card(study, tmp_path_factory):
    la.save_model(study.models["scorecard"], path := tmp_path_factory.mktemp("card") / "a.model")
    return la.load_model(path)


def query(dialect, sql, **tables):
    if dialect == "duckdb":
        with duckdb.connect() as database:
            for name, table in tables.items():
                database.register(name, table)
            return database.sql(sql).df()
    with closing(sqlite3.connect(":memory:")) as database:
        for name, table in tables.items():
            table.to_sql(name, database, index=False)
        return pd.read_sql(sql, database)


def cases(kind):
    rows, applications = tables(3, 120)
    rows["amount"] = rows["amount"].round(1)
    rows["opened"] += pd.Timedelta(seconds=0.25) * (rows.index % 2)
    options = OPTIONS
    if kind == "months":
        rows = rows.assign(opened=pd.to_numeric(rows["opened"].dt.strftime("%Y%m")))
        options = options | {"windows": [2]}
    elif kind == "numbers":
        rows = rows.assign(opened=rows.index % 9 - 7, customer=rows["customer"].map("{:03}".format))
        options = {"key": "customer", "time": "opened", "windows": [3]}
        options["rules"] = {"r": {"ratio": ["amount", "opened"]}}
        rows["used"] = np.resize([0.5, np.inf, 0.25, -np.inf, 1], len(rows))
        rows["secured"] = np.resize([True, False, None], len(rows))
    elif kind == "latest":
        rows = pd.concat([rows.drop_duplicates(["customer", "opened"])] * 2, ignore_index=True)
        options = options | {"windows": (), "latest": True}
    return rows, applications.reset_index(drop=True), options


@pytest.mark.parametrize("kind", ["dates", "months", "numbers", "latest"])
def test_a_frame_a_dict_and_sql_give_the_same_features(kind, card):
    rows, applications, options = cases(kind)
    history = la.History(rows, **options)
    found = learn_features(history._rows, history._options, lazily(applications, 2), "h")
    expected = found.frame.compute()
    stored = HistoryDefinition.restore(json.loads(json.dumps(asdict(found.definition))))

    one, keys = RowHistory("h", stored), rows["customer"].astype(int)
    by_dict = [
        one(each, rows[keys == each["customer"]].to_dict("records"))
        for each in applications.to_dict("records")
    ]
    pd.testing.assert_frame_equal(pd.DataFrame(by_dict), expected, check_exact=True)

    inputs = Inputs(stored.names, id="n", histories={"h": stored})
    for dialect in "duckdb", "sqlite":
        steps, last = history_steps(inputs, dialect_named(dialect), "applications")
        sql = f"WITH {', '.join(steps)} SELECT * FROM {last} ORDER BY n"
        by_sql = query(dialect, sql, applications=applications.reset_index(names="n"), h=rows)
        assert not by_sql[FAULTS].any()
        by_sql = by_sql[stored.names].astype(expected.dtypes)
        pd.testing.assert_frame_equal(by_sql, expected, rtol=1e-10, atol=1e-12)
        model = Fitted(card).predictor
        model = replace(model, inputs=replace(model.inputs, histories={"h": stored}))
        assert query(dialect, check_query_of(model, model.card, dialect)).empty


def test_spaces_in_keys_and_narrow_floats_change_nothing():
    rows = pd.DataFrame({"id": ["ab  1", "AB\xa01", "ab 1\xa0"], "x": np.float32([0.1, 0.7, 0.3])})
    applications = pd.DataFrame({"id": ["AB 1"]})
    history = la.History(rows, key="id")
    stored = learn_features(history._rows, history._options, lazily(applications, 1)).definition
    assert RowHistory("h", stored)({"id": "AB 1"}, rows)["x_max"] == 0.7
    inputs = Inputs(stored.names, histories={"h": stored})
    for dialect in "duckdb", "sqlite":
        steps, last = history_steps(inputs, dialect_named(dialect), "applications")
        sql = f"WITH {', '.join(steps)} SELECT * FROM {last}"
        assert query(dialect, sql, applications=applications, h=rows)["count"].tolist() == [3]


def test_a_sum_of_decimals_stays_on_its_side_of_an_edge():
    rows = pd.DataFrame({"id": [1, 1, 2, 2, 2], "x": [0.1, 0.7, 0.1, 0.2, -0.3]})
    found = la.History(rows, key="id").features(pd.DataFrame({"id": [1, 2]}))
    assert found["x_sum"].tolist() == [0.8, 0]


def test_a_status_may_meet_its_first_word_after_training():
    rows = pd.DataFrame({"id": 1, "month": [-2, -1, 0], "status": ["0", "2", "C"]})
    history = la.History(rows, key="id", time="month")
    stored = learn_features(history._rows, history._options, lazily(rows[["id"]], 1)).definition
    later = rows.assign(month=rows["month"] - 1).to_dict("records")
    assert RowHistory("tape", stored)({}, later)["status_mean"] == 1


def test_the_card_gains_and_stores_only_what_it_uses(study, card):
    (line,) = study.tables["histories"].to_dict("records")
    assert line["auc"] == pytest.approx(study.summary["models"]["scorecard"]["auc"])
    assert line["auc"] > line["auc_without"] + 0.05
    stored = Fitted(card).inputs.histories["earlier"].names
    assert set(stored) == set(card.coefficients()["column"]) - {"income"}
    assert len(stored) < line["features"] / 3


def test_the_test_labels_choose_nothing(study, frames):
    loans, rows = frames
    tested = loans["customer"].isin(study.predictions["customer"])
    flipped = study_of(loans.assign(TARGET=loans["TARGET"] ^ tested), rows)
    pd.testing.assert_frame_equal(flipped.tables["scorecard"], study.tables["scorecard"])


def test_every_way_of_scoring_agrees(study, card, frames, tmp_path):
    loans, rows = frames
    scores = la.score(card, loans, history={"earlier": rows})
    risks = scores["risk"].set_axis(loans["customer"])
    assert np.allclose(risks[study.predictions["customer"]], study.predictions["scorecard"])

    lazy = la.score(card, lazily(loans, 3), history={"earlier": lazily(rows, 2)})
    pd.testing.assert_frame_equal(lazy.compute(), scores)
    features = la.History(rows, **EARLIER).features(loans).add_prefix("earlier_")
    pd.testing.assert_frame_equal(la.score(card, loans.join(features)), scores)
    for each in loans[:60].to_dict("records"):
        own = rows[rows["customer"] == each["customer"]].to_dict("records")
        assert la.score(card, each, history={"earlier": own})["risk"] == risks[each["customer"]]

    for dialect in "duckdb", "sqlite":
        la.export_model(card, path := tmp_path / f"{dialect}.sql", dialect=dialect)
        spoilt = rows.assign(opened=rows["opened"].mask(rows.index == 0, "soon"))
        by_sql = query(dialect, path.read_text(), applications=loans, earlier=spoilt)
        by_sql = by_sql.set_index("customer")["risk"][risks.index]
        assert np.allclose(by_sql, risks.mask(risks.index == rows["customer"][0]), equal_nan=True)
    la.export_model(card, tmp_path / "card.pmml")
    assert Fitted(card).inputs.histories["earlier"].names[0] in (tmp_path / "card.pmml").read_text()


def test_a_missing_history_says_how_to_give_it(card, frames):
    loans, rows = frames
    for applications in loans, loans.iloc[0].to_dict():
        with pytest.raises(la.InputError, match="under the name earlier"):
            la.score(card, applications)
        with pytest.raises(la.InputError, match="No row of the history 'earlier' matches"):
            la.score(card, applications, history={"earlier": rows.assign(customer=5)})
    with pytest.raises(la.InputError, match="the applicant needs 'customer'"):
        la.score(card, loans.iloc[0].drop("customer").to_dict(), history={"earlier": rows})
    alone = la.score(card, loans[:1], history={"earlier": []})["risk"][0]
    assert alone == la.score(card, loans.iloc[0], history={"earlier": []})["risk"]
    assert la.score(card, loans[:0], history={"earlier": rows}).empty


def test_the_commands(study, cli, tmp_path, blank_charts):
    study.save(tmp_path / "python")
    assert "days late in “earlier”" in (tmp_path / "python/report.html").read_text()
    run = ["run", LOANS, "--config", tmp_path / "python/config.toml", "--out", tmp_path / "again"]
    assert "needs files" in cli(*run)[2]
    flag = f"--history=earlier={ROWS}"
    config = tmp_path / "python/config.toml"
    table = "[history.earlier]\n"  # the flag's file also takes the place of a query
    assert table in config.read_text()
    config.write_text(config.read_text().replace(table, f'{table}query = "SELECT 1"\n'))
    assert cli(*run, flag)[0] == 0
    again = pd.read_parquet(tmp_path / "again/predictions.parquet")
    assert np.allclose(again["scorecard"], study.predictions["scorecard"])

    model = tmp_path / "again/models/scorecard.model"
    assert cli("score", model, LOANS, flag, "--out", tmp_path / "scores.csv")[0] == 0
    risks = pd.read_csv(tmp_path / "scores.csv", index_col="customer")["risk"]
    assert np.allclose(risks[again["customer"]], again["scorecard"])
    pd.read_csv(ROWS, nrows=0).to_csv(none := tmp_path / "none.csv", index=False)
    first_loans = ["--history", f"earlier={none}", "--out", tmp_path / "first.csv"]
    status, _, errors = cli("score", model, LOANS, *first_loans)
    assert status == 0 and "no application has any in the history 'earlier'" in errors
    assert cli("validate", model, LOANS, flag, "--out", tmp_path / "check")[0] == 0
    assert "under the name earlier" in cli("validate", model, LOANS, "--out", tmp_path / "no")[2]


def test_a_stored_model_keeps_its_features():
    saved = ROOT / "tests/saved/version-2-history"
    loans = pd.read_csv(saved / "rows.csv")[["customer", "applied", "income"]]
    history = {"earlier": pd.read_csv(saved / "earlier.csv")}
    risks = la.score(la.load_model(saved / "card.model"), loans, history=history)["risk"]
    expected = np.array(json.loads((saved / "expected.json").read_text())["card"])
    np.testing.assert_allclose(risks, expected[:, 1], rtol=0, atol=1e-12)
