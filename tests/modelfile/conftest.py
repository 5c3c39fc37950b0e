import os
import sqlite3
import uuid
from contextlib import closing

import duckdb
import pandas as pd
import pg8000.dbapi
import pymysql
import pytest

TYPES = {"f": "DOUBLE PRECISION", "i": "BIGINT", "b": "BOOLEAN"}


class Database:
    """Loads rows as parameters, so that nothing here shares the export's quoting of text."""

    def __init__(self, dialect, connection):
        self.dialect, self.cursor = dialect, connection.cursor()

    def load(self, frame, types=(), table="applications"):
        quote = "`" if self.dialect == "mysql" else '"'
        mark = "?" if self.dialect in ("duckdb", "sqlite") else "%s"

        def quoted(name):
            return quote + name.replace(quote, 2 * quote) + quote

        types = {n: TYPES.get(t.kind, "TEXT") for n, t in frame.dtypes.items()} | dict(types)
        columns = ", ".join(f"{quoted(name)} {kind}" for name, kind in types.items())
        self.cursor.execute(f"DROP TABLE IF EXISTS {quoted(table)}")
        self.cursor.execute(f"CREATE TABLE {quoted(table)} ({columns})")
        row = f"({', '.join([mark] * frame.shape[1])})"
        values = frame.astype(object).where(frame.notna(), None).to_numpy().ravel().tolist()
        self.cursor.execute(
            f"INSERT INTO {quoted(table)} VALUES {', '.join([row] * len(frame))}", values
        )

    def query(self, sql):
        self.cursor.execute(sql)
        names = [column[0] for column in self.cursor.description]
        return pd.DataFrame(list(map(list, self.cursor.fetchall())), columns=names)


def port_of(server):
    if not (port := os.environ.get(f"TEST_{server.upper()}_PORT")):
        pytest.skip(f"no {server} server: `.ci/databases` starts one and sets TEST_*_PORT")
    return int(port)


@pytest.fixture(scope="module", params=["duckdb", "sqlite", "postgres", "mysql"])
def database(request):
    dialect, own = request.param, f"test_{uuid.uuid4().hex}"
    if dialect == "postgres":
        connection = pg8000.dbapi.connect("postgres", host="127.0.0.1", port=port_of("Postgres"))
        connection.autocommit = True
        connection.cursor().execute("SET search_path TO pg_temp")
    elif dialect == "mysql":
        connection = pymysql.connect(host="127.0.0.1", port=port_of("MariaDB"), user="root")
        connection.cursor().execute(f"CREATE DATABASE {own}")
        connection.select_db(own)
    else:
        connection = {"duckdb": duckdb, "sqlite": sqlite3}[dialect].connect(":memory:")
    with closing(connection):
        yield Database(dialect, connection)
        if dialect == "mysql":
            connection.cursor().execute(f"DROP DATABASE {own}")
