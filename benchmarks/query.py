"""Loading a query's rows into one pandas frame, against pandas.read_sql.

It makes the table benchmark_loans if that is not there, so give it a database for scratch work.
"""

import resource
import time
from typing import Any

import sqlalchemy
from harness import OURS, in_fresh_process, main, report

QUERY = "SELECT * FROM benchmark_loans"
DRIVERS = {"postgresql": "postgresql+psycopg2", "mysql": "mysql+pymysql", "sqlite": "sqlite"}
TABLE = """CREATE TABLE benchmark_loans (id BIGINT, amount DECIMAL(12, 2), rate DOUBLE PRECISION,
    term INTEGER, home VARCHAR(10), issued DATE, target INTEGER)"""
ROWS = """INSERT INTO benchmark_loans
    WITH RECURSIVE n (i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 999)
    SELECT i, i % 99991 * 0.25, i % 9973 / 397.0, NULLIF(i % 60, 0),
        CASE i % 3 WHEN 0 THEN 'rent' WHEN 1 THEN 'own' ELSE 'mortgage' END,
        CASE i % 2 WHEN 0 THEN DATE('2015-03-01') ELSE DATE('2016-07-15') END, i % 13 / 12
    FROM (SELECT {start} + 1000 * a.i + b.i AS i FROM n a, n b) AS numbers"""


def engine_of(url: str) -> sqlalchemy.Engine:
    scheme, _, rest = url.partition(":")
    return sqlalchemy.create_engine(f"{DRIVERS[scheme]}:{rest}")


def fill(url: str, millions: int) -> None:
    with engine_of(url).begin() as connection:
        if not sqlalchemy.inspect(connection).has_table("benchmark_loans"):
            for sql in [TABLE, *(ROWS.format(start=n * 10**6) for n in range(millions))]:
                connection.execute(sqlalchemy.text(sql))


def load(library: str, url: str) -> tuple[float, Any]:
    import pandas as pd

    from loan_analytics import read_loans

    started, peak = time.perf_counter(), None
    if library == OURS:
        lazy = read_loans(url, query=QUERY)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        loans = lazy.compute()
    else:
        loans = pd.read_sql(QUERY, engine_of(url))
    return time.perf_counter() - started, [len(loans), float(loans["amount"].sum()), peak]


def benchmark(url: str, millions: int) -> None:
    fill(url, millions)
    runs = {each: in_fresh_process(load, each, url) for each in (OURS, "pandas.read_sql")}
    rows, total, peak = runs[OURS]["result"]
    assert [rows, total] == runs["pandas.read_sql"]["result"][:2]
    report(
        f"{rows:,} rows from {url.partition(':')[0]}; the query peaks at {peak / 1e9:.2f} GB", runs
    )


if __name__ == "__main__":
    main(benchmark, url={"nargs": None}, millions={"type": int, "default": 10})
