"""SQLite always, and PostgreSQL and MariaDB where `.ci/databases` has started them."""

import gc
import json
import os
import sqlite3
import traceback
import uuid
from contextlib import closing
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any, NamedTuple
from urllib.parse import quote

import pandas as pd
import pg8000.dbapi
import pyarrow as pa
import pyarrow.parquet as pq
import pymysql
import pytest
from helpers import port_of

import loan_analytics as la
from loan_analytics.cluster.computing import persist
from loan_analytics.reading import databases as drivers
from loan_analytics.reading import databases as query
from loan_analytics.reading.options import DatabaseUrl

PASSWORD = "s3cr@t/#?:x"
IN_A_URL = "s3cr@t%2F%23%3F:x"


class Server(NamedTuple):
    kind: str
    url: str
    cursor: Any

    def load(self, columns, rows):
        marks = ", ".join(["?" if self.kind == "sqlite" else "%s"] * len(rows[0]))
        self.cursor.execute("DROP TABLE IF EXISTS loans")
        self.cursor.execute(f"CREATE TABLE loans ({columns})")
        values = ", ".join([f"({marks})"] * len(rows))
        self.cursor.execute(f"INSERT INTO loans VALUES {values}", [v for row in rows for v in row])

    def read(self, sql="SELECT * FROM loans", **options):
        loans = la.read_loans(self.url, query=sql, **options)
        return loans.compute(scheduler="sync").reset_index(drop=True)


@pytest.fixture(scope="module", params=["sqlite", "postgresql", "mysql"])
def server(request, tmp_path_factory):
    kind, own = request.param, f"test_{uuid.uuid4().hex}"
    if kind == "sqlite":
        path = tmp_path_factory.mktemp("a b#") / "book.db"
        connection, url = sqlite3.connect(path, isolation_level=None), f"sqlite:///{path}"
    elif kind == "postgresql":
        port = port_of("Postgres")
        connection = pg8000.dbapi.connect("postgres", host="127.0.0.1", port=port)
        connection.autocommit = True
        connection.cursor().execute(f"CREATE SCHEMA {own}; SET search_path TO {own}")
        url = f"postgresql://postgres@127.0.0.1:{port}/postgres?options=-csearch_path%3D{own}"
    else:
        port = port_of("MariaDB")
        connection = pymysql.connect(host="127.0.0.1", port=port, user="root", autocommit=True)
        connection.cursor().execute(f"CREATE DATABASE {own}")
        connection.select_db(own)
        url = f"mysql://root@127.0.0.1:{port}/{own}"
    with closing(connection):
        yield Server(kind, url, connection.cursor())
        if kind != "sqlite":
            connection.cursor().execute(f"DROP SCHEMA {own}" + " CASCADE" * (kind != "mysql"))


@pytest.fixture
def book_in(server, book):
    table = book[0][:1500].assign(TARGET=book[1], guarantor=book[0]["guarantor"].astype(int))
    columns = "rate DECIMAL(5, 2), employed DOUBLE PRECISION, home CHAR(12), branch TEXT"
    rows = table.assign(home=table["home"].str.ljust(12), n=table.index).astype(object)
    server.load(f"{columns}, guarantor INT, target INT, n INT", rows.to_numpy().tolist())
    return table.rename(columns=str.lower)


def test_types_mean_what_they_do_in_parquet(server, tmp_path):
    if server.kind == "sqlite":
        pytest.skip("SQLite has no such types")
    zoned, flag = ("TIMESTAMPTZ", "BOOLEAN") if server.kind != "mysql" else ("DATETIME", "BIT(1)")
    at = datetime(2020, 1, 1, 23, 30, tzinfo=UTC if server.kind != "mysql" else None)
    columns = {
        "amount DECIMAL(12, 2)": [Decimal("13.10"), Decimal("0.07"), None],
        "id DECIMAL(18)": [Decimal(10**17 + 1), Decimal(2), Decimal(3)],
        "rate FLOAT(24)": pa.array([9.9, 1234.5677, None], pa.float32()),
        "term SMALLINT": [36, 60, None],
        "due DATE": [date(9999, 12, 31), date(2020, 2, 29), None],
        f"applied {zoned}": [at, at, None],
        f"flag {flag}": [True, False, None],
        "home CHAR(6)": ["own", "Zürich", None],
        "nothing_known TEXT": pa.nulls(3, pa.string()),
    }
    table = pa.table({name.split()[0]: values for name, values in columns.items()})
    server.load(", ".join(columns), [list(row.values()) for row in table.to_pylist()])
    pq.write_table(table, tmp_path / "t.parquet")
    expected = la.read_loans(tmp_path / "t.parquet").compute(scheduler="sync")
    pd.testing.assert_frame_equal(server.read(), expected, check_exact=True)


@pytest.mark.parametrize("value", ["1::money", "'infinity'::date", "'-infinity'::timestamptz"])
def test_what_would_be_misread_is_refused_by_name(value):
    url = f"postgresql://postgres@127.0.0.1:{port_of('Postgres')}/postgres"
    with pytest.raises(la.InputError, match="Column 'odd'"):
        la.read_loans(url, query=f"SELECT {value} AS odd")


def test_sqlite_may_show_a_column_s_type_late(tmp_path, monkeypatch):
    monkeypatch.setattr(drivers, "_CELLS_AT_A_TIME", 8)
    with closing(sqlite3.connect(tmp_path / "t.db", isolation_level=None)) as connection:
        server = Server("sqlite", f"sqlite:///{tmp_path}/t.db", connection.cursor())
        rows = [[5, None, "", 1]] * 4 + [[5.5, "own", 7, "x"]]
        server.load("a DECIMAL, b TEXT, c INT, d INT", rows)
    found = server.read("SELECT a, b, c FROM loans")
    assert found["a"].tolist() == [5] * 4 + [5.5] and found.loc[4, ["b", "c"]].tolist() == [
        "own",
        7,
    ]
    assert found.loc[:3, ["b", "c"]].isna().all(axis=None) and found["c"].dtype == "Int64"
    assert server.read()["d"].tolist() == ["1"] * 4 + ["x"]


@pytest.mark.usefixtures("blank_charts")
def test_a_study_equals_that_of_a_file_and_keeps_no_password(
    server, book_in, cli, tmp_path, monkeypatch
):
    book_in.to_parquet(tmp_path / "t.parquet")
    runs, run = [], query._run
    monkeypatch.setattr(query, "_run", lambda *given: runs.append(1) or run(*given))
    url = server.url.replace("@", f":{IN_A_URL}@", 1)
    sql = f"SELECT {', '.join(book_in)} FROM loans ORDER BY n; -- all of them"
    source = [url, "--query", sql]
    for out, words in ("file", [tmp_path / "t.parquet"]), ("query", source):
        status, text, errors = cli("run", *words, "--model", "scorecard", "--out", tmp_path / out)
        assert status == 0 and "s3cr" not in text + errors, errors
    file, found = (
        json.loads((tmp_path / n / "summary.json").read_text()) for n in ("file", "query")
    )
    assert file == found
    written = [path for path in (tmp_path / "query").rglob("*") if path.is_file()]
    assert not [path for path in written if b"s3cr" in path.read_bytes()]
    assert f'query = "{sql}"' in (tmp_path / "query" / "config.toml").read_text()
    model = tmp_path / "query" / "models" / "scorecard.model"
    assert cli("score", model, *source, "--out", tmp_path / "s.csv")[0] == 0
    assert len(pd.read_csv(tmp_path / "s.csv")) == len(book_in) and len(runs) == 2


def test_every_pass_sees_the_same_rows_and_a_new_read_sees_new_ones(server):
    server.load("x INT", [[1], [2]])
    loans = la.read_loans(server.url, query="SELECT x FROM loans")
    server.cursor.execute("INSERT INTO loans VALUES (4)")
    assert loans["x"].sum().compute(scheduler="sync") == 3
    assert server.read("SELECT x FROM loans")["x"].sum() == 7


def test_a_database_is_only_read(server):
    server.load("x INT", [[1]])
    statements = [
        "DELETE FROM loans",
        "SELECT x FROM loans; COMMIT; DELETE FROM loans",
        "WITH gone AS (DELETE FROM loans RETURNING x) SELECT * FROM gone",
        "WITH one AS (SELECT 1) DELETE FROM loans RETURNING x",
    ]
    if server.kind != "sqlite":
        server.cursor.execute("CREATE SEQUENCE numbers")
        name = "numbers" if server.kind == "mysql" else "'numbers'"
        statements.append(f"SELECT NEXTVAL({name})")
    for sql in statements:
        with pytest.raises(la.InputError):
            server.read(sql)
    assert server.read()["x"].tolist() == [1]


def test_each_fault_is_one_line_and_leaves_nothing(server, cli, tmp_path):
    server.load("x INT", [[1]])
    many = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 600) "
    rows = "FROM (SELECT a.i * b.i AS i FROM n a, n b) AS m"
    midway = {
        "sqlite": f"SELECT ABS(-9223372036854775807 - (i = 360000)) {rows}",
        "postgresql": f"SELECT i < 360000 OR PG_TERMINATE_BACKEND(PG_BACKEND_PID()) {rows}",
        "mysql": f"SELECT EXP(1000 * (i = 360000)) {rows}",
    }
    for words, message in [
        (["--query", "SELECT nope FROM loans"], "nope"),
        (["--query", "SELECT x FROM loans WHERE x > 1"], "no rows"),
        (["--query", "SELECT x, x FROM loans"], "several columns named 'x'"),
        (["--query", many + midway[server.kind]], "no rows were kept"),
        ([], "Say what to read with"),
    ]:
        status, _, errors = cli("run", server.url, *words, "--out", tmp_path / "out")
        (line,) = [line for line in errors.splitlines() if not line.startswith("Querying")]
        assert status == 2 and message in line and not (tmp_path / "out").exists()


def test_a_password_may_come_from_the_url_or_the_environment(monkeypatch):
    port = port_of("Postgres")
    with closing(pg8000.dbapi.connect("postgres", host="127.0.0.1", port=port)) as connection:
        connection.autocommit = True
        connection.cursor().execute("DROP ROLE IF EXISTS guarded")
        connection.cursor().execute(f"CREATE ROLE guarded LOGIN PASSWORD '{PASSWORD}'")

    def read(login, options=""):
        url = f"postgresql://{login}@127.0.0.1:{port}/postgres{options}"
        return len(la.read_loans(url, query="SELECT 1 AS x").columns)

    coded = quote(PASSWORD, safe="")
    assert read(f"guarded:{IN_A_URL}") == read(f"guarded:{coded}") == 1
    assert read("guarded", f"?password={coded}") == 1
    wrong = f"guarded:{IN_A_URL}y"
    with pytest.raises(la.InputError, match="password authentication failed") as caught:
        read(wrong)
    assert "s3cr" not in "".join(traceback.format_exception(caught.value))
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    assert read("guarded") == 1
    monkeypatch.setenv("MYSQL_PWD", "a/b")
    assert DatabaseUrl.parse("mariadb://me@host/db").for_driver() == "mysql://me:a%2Fb@host/db"


def test_a_url_in_the_wrong_place_shows_no_password(cli, loans_csv, tmp_path):
    url, out = f"postgresql://me:{PASSWORD}@127.0.0.1/db", ["--out", tmp_path / "s.csv"]
    for words in [
        ["score", url, loans_csv, *out, "--verbose"],
        ["run", loans_csv, *out, "--qery", url],
        ["run", loans_csv, url, *out, "--query", "SELECT 1", "--verbose"],
        ["run", url, *out, "--verbose"],
    ]:
        status, text, errors = cli(*words)
        assert status and "s3cr" not in text + errors and "t/#" not in errors


def test_an_sqlite_file_is_an_input_and_is_never_made(tmp_path):
    with pytest.raises(la.InputError, match="unable to open"):
        la.read_loans(f"sqlite:///{tmp_path}/none.db", query="SELECT 1")
    assert not list(tmp_path.iterdir())


@pytest.mark.usefixtures("forked_workers")
def test_workers_without_the_client_s_disk_get_the_rows_even_after_a_loss(tmp_path):
    def on_another_machine():
        from loan_analytics.reading.sources import Scratch

        Scratch.read = lambda *place: None

    with closing(sqlite3.connect(tmp_path / "t.db")) as connection:
        pd.DataFrame({"x": range(5000)}).to_sql("loans", connection, index=False)
    sql = "SELECT x, RANDOM() % 1000 AS y FROM loans"
    loans = la.read_loans(f"sqlite:///{tmp_path}/t.db", query=sql, blocksize=10_000)
    expected = loans.compute(scheduler="sync")
    os.remove(tmp_path / "t.db")
    with la.connect(n_workers=1) as client:
        client.register_worker_callbacks(on_another_machine)
        (held,) = persist(loans)  # the scheduler, being in this process, finds this very frame
        pd.testing.assert_frame_equal(held.compute(), expected)
        pd.testing.assert_frame_equal(loans.compute(), expected)
        del held
        kept = loans.persist()
        del loans
        gc.collect()
        pd.testing.assert_frame_equal(kept.compute(), expected)
        client.restart_workers(list(client.nthreads()))
        pd.testing.assert_frame_equal(kept.compute(), expected)
        assert kept.npartitions > 4


@pytest.mark.usefixtures("blank_charts")
def test_a_history_may_be_a_query(server, cli, tmp_path):
    late = [[n, n % 3 * 10 + n % 7] for n in range(600)]
    server.load("id INT, days_late INT", late)
    pd.DataFrame(late, columns=["id", "days_late"]).to_csv(tmp_path / "late.csv", index=False)
    outcomes = [int(days > 18 if n % 4 > 1 else n % 8 < 2) for n, days in late]
    loans = pd.DataFrame({"id": range(600), "x": [1, 2] * 300, "TARGET": outcomes})
    loans.to_csv(tmp_path / "loans.csv", index=False)
    url = server.url.replace("@", f":{IN_A_URL}@", 1)
    sources = {"file": tmp_path / "late.csv", "query": f'{url}"\nquery = "SELECT * FROM loans'}
    for name, source in sources.items():
        config = tmp_path / f"{name}.toml"
        config.write_text(f'id = "id"\n[history.late]\nkey = "id"\nfiles = "{source}"')
        flags = ["--config", config, "--model", "scorecard", "--out", tmp_path / name]
        status, _, errors = cli("run", tmp_path / "loans.csv", *flags)
        assert status == 0, errors
    file, found = (json.loads((tmp_path / n / "summary.json").read_text()) for n in sources)
    assert found["models"] == file["models"] and found["models"]["scorecard"]["auc"] > 0.65
    assert not [path for path in (tmp_path / "query").rglob("*.*") if b"s3cr" in path.read_bytes()]
