"""Databases, URLs and remote workers behave as their own docs say, and no secret is kept."""

import asyncio
import contextlib
import functools
import http.server
import os
import sqlite3
import threading
from importlib.metadata import requires
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import sqlglot
from helpers import command, port_of
from packaging.requirements import Requirement
from sqlglot import exp
from sqlglot.optimizer.annotate_types import annotate_types
from sqlglot.optimizer.normalize_identifiers import normalize_identifiers
from sqlglot.optimizer.qualify import qualify

import loan_analytics as la

pytestmark = pytest.mark.filterwarnings("ignore::loan_analytics.InputWarning")

SECRET = "hunter2"


@pytest.fixture
def postgres():
    return f"postgresql://postgres@127.0.0.1:{port_of('Postgres')}/postgres"


def outcomes(log_odds):
    return (np.random.default_rng(1).random(len(log_odds)) < 1 / (1 + np.exp(-log_odds))) * 1


def loans(rows=600):
    x = np.random.default_rng(0).normal(20, 8, rows).round(1)
    return pd.DataFrame({"x": x, "TARGET": outcomes(x / 7 - 4)})


def read(url, query, **options):
    return la.read_loans(url, query=query, **options).compute(scheduler="sync")


def with_option(url, option):
    return f"{url}{'&' if '?' in url else '?'}{option}"


def exported(card, dialect):
    la.export_model(card, "card.sql", dialect=dialect)
    return Path("card.sql").read_text("utf-8")


def files_with_the_secret(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return [path.name for path in files if SECRET.encode() in path.read_bytes()]


# Wrong values, with no message


@pytest.mark.parametrize("dtypes", [None, {"id": "id"}])
def test_long_ids_in_a_numeric_with_places_stay_apart(postgres, dtypes):
    query = "SELECT (9007199254740992 + n)::numeric(38, 10) AS id FROM generate_series(1, 5) n"
    found = read(postgres, query, dtypes=dtypes)["id"]
    assert [int(each) for each in found] == [2**53 + n for n in range(1, 6)]


@pytest.mark.parametrize("odd", ["NaN", "Infinity"])
def test_whole_numerics_beside_a_nan_or_an_infinity_are_numbers(postgres, odd):
    found = read(postgres, f"SELECT * FROM (VALUES (1::numeric), (20), ('{odd}')) AS t(x)")
    assert pd.api.types.is_numeric_dtype(found["x"])


def test_an_output_s_url_is_not_taken_for_a_local_folder(tmp_path):
    loans().to_csv("loans.csv", index=False)
    la.save_model(la.Scorecard().fit(loans()[["x"]], loans().TARGET), "card.model")
    done = command(
        "", "score", "card.model", "loans.csv", "--out", (tmp_path / "scores.csv").as_uri()
    )
    assert done.returncode != 0 or (tmp_path / "scores.csv").exists()


# Secrets


@pytest.mark.parametrize("url", ["me:{secret}@{host}/loans.csv", "{host}/loans.csv?sig={secret}"])
def test_a_report_keeps_no_secret_of_a_web_address(url, tmp_path):
    pytest.importorskip("aiohttp")
    loans().to_csv("loans.csv", index=False)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as web:
        threading.Thread(target=web.serve_forever, daemon=True).start()
        url = "http://" + url.format(secret=SECRET, host=f"127.0.0.1:{web.server_port}")
        done = command("", "run", url, "--model", "scorecard", "--out", "out")
        web.shutdown()
    assert done.returncode == 0, done.stderr
    assert files_with_the_secret("out") == []


def test_a_report_keeps_no_password_of_a_client_s_key(postgres):
    query = 'SELECT n % 17 AS x, (n % 29 < n % 17)::int AS "TARGET" FROM generate_series(1, 900) n'
    url = with_option(postgres, f"sslpassword={SECRET}")
    done = command("", "run", url, "--query", query, "--model", "scorecard", "--out", "out")
    assert done.returncode == 0, done.stderr
    assert files_with_the_secret("out") == []


def test_an_at_sign_in_an_option_does_not_start_the_host(postgres):
    name = f"etl@{urlsplit(postgres).hostname}:{urlsplit(postgres).port}"
    url = with_option(postgres, f"application_name={name}")
    assert read(url, "SELECT current_setting('application_name') AS x")["x"].tolist() == [name]


# Workers that cannot see the client's temporary file: on other machines, or not on Linux


@pytest.mark.parametrize("where", ["in a notebook", "with a client that is not the default"])
def test_far_workers_get_a_query_s_rows(where):
    from distributed import Client

    def hide_other_processes():
        stat = os.stat

        def without_their_files(path, *rest, **options):
            if str(path).startswith("/proc/") and "/fd/" in str(path):
                raise FileNotFoundError(path)
            return stat(path, *rest, **options)

        os.stat = without_their_files

    with contextlib.closing(sqlite3.connect("book.db")) as connection:
        loans().to_sql("loans", connection, index=False)
    local = {"n_workers": 1, "host": "127.0.0.1", "dashboard_address": None}
    with Client(**local, set_as_default=where == "in a notebook") as client:
        client.run(hide_other_processes)

        def rows():
            frame = la.read_loans("sqlite:///book.db", query="SELECT * FROM loans")
            return len(client.compute(frame).result(timeout=30))

        async def cell():  # Jupyter runs each one inside an event loop
            return rows()

        assert (asyncio.run(cell()) if where == "in a notebook" else rows()) == 600


# A card with histories, as SQL

KINDS = ["Loan for purchase of shares (margin lending)", "Car loan"]
COLUMNS = {"id": "INT", "opened": "DATE", "amount": "FLOAT", "CREDIT_TYPE": "VARCHAR"}
SCHEMA = {"applications": {"id": "INT", "applied": "DATE"}, "bureau": COLUMNS, "other": COLUMNS}


def card_with(features, histories=("bureau",)):
    random, count = np.random.default_rng(0), 1500
    applications = pd.DataFrame({"id": range(count), "applied": "2024-06-01"})
    log_odds, given = np.zeros(count), {}
    for name in histories:
        ago = pd.to_timedelta(random.integers(1, 300, 5 * count), "D")
        rows = {
            "id": random.integers(0, count, 5 * count),
            "opened": (pd.Timestamp("2024-06-01") - ago).strftime("%Y-%m-%d"),
            "amount": random.integers(1, 100, 5 * count),
            "CREDIT_TYPE": random.choice(KINDS, 5 * count),
        }
        options = {"key": "id", "time": "opened", "as_of": "applied", "windows": [90]}
        given[name] = la.History(pd.DataFrame(rows), **options)
        found = given[name].features(applications)[features]
        log_odds += ((found - found.mean()) / found.std()).fillna(0).sum(axis=1).to_numpy()
    rules = {f"{name}_{each}": {"keep": True} for name in histories for each in features}
    table = applications.assign(TARGET=outcomes(log_odds - 1))
    study = la.run_study(table, models="scorecard", id="id", history=given, rules=rules)
    return study.models["scorecard"]


def resolved(sql, dialect):
    """With every name looked up by the dialect's rules, among tables that were made with quotes."""

    def quoted(name):
        return exp.to_identifier(name, quoted=True).sql(dialect)

    schema = {quoted(t): {quoted(n): kind for n, kind in own.items()} for t, own in SCHEMA.items()}
    tree = qualify(sqlglot.parse_one(sql, dialect), dialect=dialect, schema=schema)
    return annotate_types(tree, dialect=dialect, schema=schema)


@pytest.mark.parametrize("dialect", ["snowflake", "oracle"])
def test_a_query_finds_its_own_steps_where_bare_names_are_capitals(dialect):
    sql = exported(card_with(["count"], ["bureau", "other"]), dialect)
    tree = normalize_identifiers(sqlglot.parse_one(sql, dialect), dialect=dialect)
    steps = {step.alias for step in tree.find_all(exp.CTE)}
    assert {table.name for table in tree.find_all(exp.Table)} - steps == set(SCHEMA)
    resolved(sql, dialect)  # and their columns


def test_bigquery_is_not_asked_to_partition_by_a_float():
    tree = resolved(exported(card_with(["amount_last"]), "bigquery"), "bigquery")
    keys = [key for each in tree.find_all(exp.Window) for key in each.args["partition_by"]]
    assert [key.name for key in keys if key.is_type(*exp.DataType.FLOAT_TYPES)] == []


def test_postgres_tells_apart_features_whose_first_63_bytes_are_alike(postgres):
    adbc = pytest.importorskip("adbc_driver_postgresql.dbapi")
    card = card_with([f"CREDIT_TYPE_{KINDS[0]}_share", f"CREDIT_TYPE_{KINDS[0]}_share_90"])
    with adbc.connect(postgres) as connection, connection.cursor() as cursor:
        for table in "applications", "bureau":
            columns = ", ".join(f'"{name}" {kind}' for name, kind in SCHEMA[table].items())
            cursor.execute(f"CREATE TEMPORARY TABLE {table} ({columns})")
        cursor.execute("INSERT INTO applications VALUES (1, '2024-06-01')")
        cursor.execute(exported(card, "postgres"))
        found = cursor.fetch_arrow_table()["points"].to_pylist()
    expected = la.score(card, {"id": 1, "applied": "2024-06-01"}, history={"bureau": []})
    assert found == [pytest.approx(expected["points"])]


def test_no_sqlglot_is_allowed_that_writes_greatest_for_sqlite():
    """SQLite has no such function, and sqlglot writes its MAX only from release 30 on."""
    (needed,) = [r for r in map(Requirement, requires("loan-analytics")) if r.name == "sqlglot"]
    assert "29.0.1" not in needed.specifier


# Sound input that is refused


def test_an_arrow_file_with_categories_as_polars_writes_them():
    kinds = pa.DictionaryArray.from_arrays(
        pa.array([0, 1, 0], pa.uint32()), pa.array(["own", "rent"], pa.string_view())
    )
    table = pa.table({"home": kinds})
    with pa.ipc.new_file("loans.arrow", table.schema) as file:
        file.write_table(table)
    found = la.read_loans("loans.arrow").compute(scheduler="sync")
    assert found["home"].tolist() == ["own", "rent", "own"]


def test_ids_beyond_64_bits_may_follow_many_blanks(postgres):
    ids = "CASE WHEN n > 700000 THEN 1e20 + n END"
    found = read(postgres, f"SELECT {ids} AS id, md5(n::text) FROM generate_series(1, 700001) n")
    assert found["id"].dropna().tolist() == [str(10**20 + 700_001)]


def test_a_list_of_numerics_is_read_or_refused_by_name(postgres):
    try:
        read(postgres, "SELECT ARRAY[1.5, 2] AS payments")
    except la.InputError as error:
        assert "payments" in str(error)


@pytest.mark.parametrize("comment", ["-- the bank's loans", "/* all loans */"])
def test_a_comment_may_follow_the_semicolon(postgres, comment):
    assert read(postgres, f"SELECT 1 AS x; {comment}")["x"].tolist() == [1]
