import os
import sqlite3
import uuid
from contextlib import closing

import duckdb
import pandas as pd
import pg8000.dbapi
import pymysql
import pytest
from helpers import port_of

TYPES = {"f": "DOUBLE PRECISION", "i": "BIGINT", "b": "BOOLEAN"}
SPARK_TYPES = {"DOUBLE PRECISION": "DOUBLE", "FLOAT(24)": "FLOAT"}
# Spark takes minutes, so only `make test-spark` asks for it.
DIALECTS = os.environ.get("TEST_DIALECTS", "duckdb sqlite postgres mysql").split()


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


class Spark:
    """Rows go in through Parquet, which needs no Python workers."""

    dialect = "spark"

    def __init__(self, session, folder):
        self.session, self.folder = session, folder

    def load(self, frame, types=(), table="applications"):
        plain = frame.set_axis([f"c{n}" for n in range(frame.shape[1])], axis=1)
        plain.to_parquet(path := str(self.folder / uuid.uuid4().hex), index=False)
        casts = dict(types)
        columns = [
            f"CAST(c{n} AS {SPARK_TYPES.get(casts[name], casts[name])})"
            if name in casts
            else f"c{n}"
            for n, name in enumerate(frame)
        ]
        rows = self.session.read.parquet(path).selectExpr(*columns).toDF(*frame)
        rows.createOrReplaceTempView("`" + table.replace("`", "``") + "`")

    def query(self, sql):
        found = self.session.sql(sql)
        return pd.DataFrame(list(map(list, found.collect())), columns=found.columns)


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    from pyspark.sql import SparkSession

    folder = tmp_path_factory.mktemp("spark")
    settings = {"spark.ui.enabled": False, "spark.sql.warehouse.dir": str(folder)}
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    session = SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()
    yield Spark(session, folder)
    session.stop()


@pytest.fixture(scope="module", params=DIALECTS)
def database(request):
    dialect, own = request.param, f"test_{uuid.uuid4().hex}"
    if dialect == "spark":
        yield request.getfixturevalue("spark")
        return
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
