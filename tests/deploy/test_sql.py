import copy
import re
import sqlite3
from contextlib import suppress
from functools import cache

import numpy as np
import pandas as pd
import pytest
import sqlglot
from applicants import ODD_NAME, applicants, assert_same_answers, card_of
from helpers import ROOT

import loan_analytics as la
from loan_analytics.cli import main
from loan_analytics.deploy.export import export_model
from loan_analytics.deploy.options import DIALECTS
from loan_analytics.models.fitted import Fitted
from loan_analytics.models.policy import Policy

pytestmark = pytest.mark.filterwarnings("ignore:Column .* is far off its training range")


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    path = tmp_path_factory.mktemp("exported") / "card.sql"

    @cache
    def exported(card, dialect, **options):
        export_model(card, path, dialect=dialect, **options)
        return path.read_text("utf-8")

    return exported


@pytest.fixture
def check(database, exported):
    def check(card, new):
        expected = la.score(card, new).drop(columns="unfamiliar")
        found = database.query(exported(card, database.dialect))
        assert list(found) == list(expected)
        assert_same_answers(found, expected)

    return check


@pytest.mark.parametrize("kind", [("plain",), ("whole", "days"), ("fine",)], ids=lambda k: k[0])
def test_the_database_agrees_with_python(database, check, kind):
    card = card_of(*kind)
    new = applicants(card, seed=len(kind[0]))
    database.load(new, {"applied": "DATE"})
    check(card, new)


@pytest.mark.parametrize("whole", [False, True])
def test_a_recalibrated_card_exports_like_any_other(database, check, book, whole):
    X, y = book
    card = la.Scorecard(whole_points=whole).fit(X, y)
    harsher = la.recalibrate(card, X, y.where(X.index % 5 > 0, 1))
    assert la.score(harsher, X)["risk"].mean() > la.score(card, X)["risk"].mean() + 0.05
    database.load(X[:100])
    check(harsher, X[:100])


def test_other_types_for_the_same_values(database, check, book):
    X, y = book
    card = la.Scorecard(edges={"rate": [9.9, 13.7, 20.1]}).fit(X, y)
    new = X[:40].assign(rate=[9.9, 13.7, 20.1, 5] * 10, branch=X["branch"].astype(float))
    new.loc[:3, ["employed", "branch"]] = np.nan
    has_nan = database.dialect in ("duckdb", "postgres")
    doubles = dict.fromkeys(["employed", "branch"], "DOUBLE PRECISION")
    database.load(
        new.astype(dict.fromkeys(doubles, object)).fillna("NaN") if has_nan else new, doubles
    )
    check(card, new)
    database.load(new, {"rate": "FLOAT(24)", "employed": "DECIMAL(9, 2)", "branch": "DECIMAL(4)"})
    check(card, new)
    new = X[:3].assign(rate=["13.70%", "", "n/a"], guarantor=["TRUE", "false", "1"])
    database.load(new)
    check(card, new)
    card = la.Scorecard().fit(X.astype({"guarantor": str}), y)
    database.load(X[:20])
    check(card, X[:20])


def test_what_cannot_be_read_gets_no_answer(database, exported):
    card = card_of("plain")
    for name, value in ("rate", "$1,200"), ("opened", "03/04/2015"):
        database.load(applicants(card, 0, 1).assign(**{name: value}))
        try:
            found = database.query(exported(card, database.dialect))
        except Exception as error:
            assert database.dialect in ("duckdb", "postgres")
            assert "convert" in str(error) or "invalid input" in str(error)
        else:
            assert found.isna().all(axis=None)
    database.load(applicants(card, 0, 1).drop(columns="home"))
    with pytest.raises(Exception, match="home"):
        database.query(exported(card, database.dialect))


def test_a_risk_on_a_limit_is_within_it(database, check, book):
    X, y = book[0][["home", "branch"]], book[1]
    card = la.Scorecard().fit(X, y)
    risks = np.unique(la.score(card, X)["risk"])
    grades = {f"g{n}": risk for n, risk in enumerate([*risks, 1])}
    database.load(X[:60])
    check(Fitted(card).with_policy(policy=Policy(cutoff=risks[3], grades=grades)), X[:60])


@cache
def wide():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(0, 3, (1500, 200)).astype(float)).add_prefix("c")
    y = X.sum(axis=1) > 200
    X[X.columns[::10]] = X[X.columns[::10]].map(lambda n: "abc"[int(n)])
    rules = {
        name: {"keep": True} | ({"edges": [1, 2]} if n % 10 else {}) for n, name in enumerate(X)
    }
    return la.Scorecard(rules=rules, whole_points=True, reasons_against="best").fit(X, y), X[:20]


@pytest.mark.filterwarnings("ignore:The rules keep")
def test_two_hundred_columns(database, check):
    card, new = wide()
    assert len(Fitted(card).inputs.columns) >= 195
    database.load(new)
    check(card, new)


def test_a_format_1_card_keeps_its_id(database, exported):
    folder = ROOT / "tests" / "saved" / "version-1-coded"
    card = la.load_model(folder / "run-scorecard.model")
    inputs = Fitted(card).inputs
    new = la.read_loans(folder / "rows.csv").compute()[[inputs.id, *inputs.columns]]
    database.load(new, table=ODD_NAME)
    found = database.query(exported(card, database.dialect, table=ODD_NAME))
    assert found.pop(inputs.id).tolist() == new[inputs.id].tolist()
    assert_same_answers(found, la.score(card, new))


@pytest.mark.parametrize("dialect", DIALECTS[4:])
def test_other_dialects_parse_with_text_kept_as_text(exported, dialect):
    (query,) = sqlglot.parse(exported(card_of("plain"), dialect, table="risk.new"), dialect)
    assert query.named_selects[:2] == ["risk", "points"]
    assert ODD_NAME in {column.name for column in query.find_all(sqlglot.exp.Column)}
    texts = {literal.name for literal in query.find_all(sqlglot.exp.Literal)}
    assert {ODD_NAME, "'); drop table t; --", "back\\slash\\", "B'"} <= texts


def test_the_command_and_its_refusals(tmp_path, capsys, exported, book):
    def export(model, out, *flags):
        la.save_model(model, tmp_path / "m")
        status = main(["export", str(tmp_path / "m"), "--out", str(tmp_path / out), *flags])
        return status, capsys.readouterr().err

    card = la.Scorecard().fit(*book)
    assert export(card, "q.sql", "--dialect", "mysql", "--table", "new") == (0, "")
    assert (tmp_path / "q.sql").read_text("utf-8") == exported(card, "mysql", table="new")
    clashing = copy.copy(card)
    clashing._id = "Risk"
    for model, arguments, message in [
        (la.KNNClassifier().fit(book[0][["rate"]], book[1]), ["x.sql"], "export a KNNClassifier"),
        (la.BinnedBayes().fit(*book), ["x.pmml"], "export a BinnedBayes"),
        (card, ["x.txt"], ".sql or .pmml"),
        (card, ["x.sql", "--dialect", "postgresql"], "Did you mean 'postgres'"),
        (card, ["x.sql", "--table", ""], "must be a name"),
        (card, ["x.pmml", "--check", str(tmp_path / "x.sql")], "both must end in .sql"),
        (card, ["x.sql", "--check", str(tmp_path / "x.sql")], "Choose another name"),
        (clashing, ["x.sql"], "cannot be called 'Risk'"),
    ]:
        status, error = export(model, *arguments)
        assert status == 2 and message in error and not list(tmp_path.glob("x.*"))


@pytest.mark.parametrize("how", ["days", "months"])
def test_every_count_of_time_is_the_same(database, check, how):
    rng = np.random.default_rng(0)
    start = pd.Timestamp("1999-11-01") + pd.to_timedelta(rng.integers(0, 600, 400), "D")
    X = pd.DataFrame({"a": start, "b": start + pd.to_timedelta(rng.integers(-3, 70, 400), "D")})
    rules = {"gap": {how: ["a", "b"], "edges": list(range(-1, 70)), "keep": True}}
    card = la.Scorecard(rules=rules).fit(X, rng.random(400) < (X["b"] - X["a"]).dt.days / 70)
    assert "gap" in set(card.coefficients()["column"])
    database.load(X.astype(str), {"a": "DATE", "b": "DATE"})
    check(card, X)


def test_two_spellings_with_a_bin_each_as_format_1_had(database, check, book):
    card = la.Scorecard().fit(book[0][["home"]], book[1])
    state = card._state()
    state["binning"]["columns"][0]["groups"] = [["rent"], ["Own"], ["Rent"]]
    card._restore(state)
    new = pd.DataFrame({"home": ["rent", "Rent ", "RENT", "own"]})
    assert la.score(card, new)["risk"].nunique() == 3
    database.load(new)
    check(card, new)


def test_a_card_on_which_no_column_counts(database, check):
    X = pd.DataFrame({"x": [1] * 100})
    card = la.Scorecard().fit(X, [0, 0, 0, 1] * 25)
    assert la.score(card, {})["risk"] == pytest.approx(0.25)
    database.load(X)
    check(card, X)


def test_the_card_has_a_line_for_each_bin_and_no_reading(exported, book):
    card = la.Scorecard().fit(*book)
    text = exported(card, "postgres")
    lines = text[text.index("scoring_card AS") : text.index("scoring_points AS")].splitlines()
    lines = [line for line in lines if line.lstrip().startswith(("WHEN", "ELSE"))]
    table = card.table()
    table = table[table["column"].isin(card.coefficients()["column"])]
    assert not any(word in "".join(lines) for word in ("LOWER", "TRIM", "REPLACE"))
    written = [float(re.findall(r"(?:THEN|ELSE) (\S+)", line)[0]) for line in lines]
    assert set(written) == set(table["points"]) and len(lines) <= len(table) + 1


def test_a_dotted_capital_i_is_no_plain_one(database, check):
    cities = pd.DataFrame({"city": ["İstanbul"] * 200 + ["Izmir"] * 200 + ["Ankara"] * 200})
    card = la.Scorecard().fit(cities, np.arange(600) % 200 < np.repeat([20, 50, 120], 200))
    new = pd.DataFrame({"city": ["İstanbul", "İSTANBUL", "istanbul", "İzmir", "IZMIR"]})
    assert la.score(card, new)["risk"].nunique() == 3
    database.load(new)
    check(card, new)


def answers_or_none(database, sql):
    """The first row's points, or None if the query stops or gives NULL."""
    try:
        points = database.query(sql)["points"][0]
    except Exception as error:
        assert database.dialect in ("duckdb", "postgres", "spark"), error
        return None
    return None if pd.isna(points) else float(points)


def test_odd_text_among_numbers_gets_our_score_or_none(database, exported, book):
    card = la.Scorecard().fit(book[0][["rate"]], book[1])
    sql = exported(card, database.dialect)
    for text in "-", "inf", "30-", "1.200.000", "1-2", ".", "e5", "--30", "%", "1,200", "2e1", "0":
        allowed = [None] * (text not in ("2e1", "0"))
        with suppress(la.InputError):
            allowed.append(pytest.approx(la.score(card, {"rate": text})["points"]))
        database.load(pd.DataFrame({"rate": [text]}))
        assert answers_or_none(database, sql) in allowed, text


def test_an_impossible_date_gets_no_score(database, exported):
    card = card_of("plain")
    row = applicants(card, 0, 1)
    days = ["0000-00-00", "2015-02-29", "1900-02-29", "2015-04-31", "2015-13-01"]
    for text in [*days, "2015-1x-03", "2015-12-031", "20151203"]:
        database.load(row.assign(opened=text))
        assert answers_or_none(database, exported(card, database.dialect)) is None, text


def test_types_and_settings_of_one_database(database, check, book):
    X, y = book
    if database.dialect == "postgres":
        card = card_of("plain")
        new = applicants(card, 1, 30)
        database.load(new, {"opened": "DATE", "applied": "TIMESTAMP"})
        database.cursor.execute("SET DateStyle = German")
        try:
            check(card, new)
        finally:
            database.cursor.execute("RESET DateStyle")
    if database.dialect == "mysql":
        for flags in X, X.astype({"guarantor": str}):
            database.load(X[:20], {"guarantor": "BIT(1)"})
            check(la.Scorecard().fit(flags, y), X[:20])


def test_a_float32_is_the_decimal_that_it_shows(database, check):
    edges = [0.1234567, 9.9, 1234.5677, 100000.45, 1234567.0, 16777216.0]
    X = pd.DataFrame({"x": np.repeat([0, *edges], 100)})
    card = la.Scorecard(edges={"x": edges}).fit(X, np.arange(700) % 100 < X.index // 100 * 10 + 10)
    on = np.float32(edges)
    new = pd.DataFrame({"x": np.concatenate([on, np.nextafter(on, 0), np.nextafter(on, 2 * on)])})
    if database.dialect != "sqlite":  # which has none
        database.load(new, {"x": "FLOAT(24)"})
        check(card, new)


def check_query(card, dialect, folder):
    export_model(card, folder / "card.sql", dialect=dialect, check=folder / "check.sql")
    return (folder / "check.sql").read_text("utf-8")


@pytest.mark.parametrize("kind", [("whole", "days"), ("fine",)], ids=lambda k: k[0])
def test_the_check_finds_no_fault_in_a_sound_database(database, tmp_path, kind):
    assert database.query(check_query(card_of(*kind), database.dialect, tmp_path)).empty


def test_the_check_notices_a_change_to_any_line_of_the_card(tmp_path):
    text = check_query(card_of("plain"), "sqlite", tmp_path)
    start, end = text.index("scoring_card AS"), text.index("scoring_doubts AS")
    changes = {r"(THEN|ELSE) ": r"\1 1 + ", r" < ": " <= ", r" < (\S+)": r" < \1 - 1"}
    connection, changed = sqlite3.connect(":memory:"), 0
    for pattern, replacement in changes.items():
        for found in re.compile(pattern).finditer(text, start, end):
            line = text[text.rindex("\n", 0, found.start()) : found.end()]
            if "IN ('.')" not in line.partition("numeral")[0]:  # a lone point is no category
                faulty = text[: found.start()] + found.expand(replacement) + text[found.end() :]
                assert connection.execute(faulty).fetchall(), line
                changed += 1
    connection.close()
    assert changed > 100


@pytest.mark.parametrize("dialect", DIALECTS[4:])
def test_the_check_parses_and_reads_no_table(tmp_path, dialect):
    query = sqlglot.parse_one(check_query(card_of("plain"), dialect, tmp_path), dialect)
    tables = {table.name for table in query.find_all(sqlglot.exp.Table)}
    assert tables - {step.alias for step in query.ctes} <= {"DUAL"}
