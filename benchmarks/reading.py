"""Reading a large CSV plus both counts, against dask's own reader, pandas, DuckDB and Polars."""

from pathlib import Path
from typing import Any

from harness import FILE, FULL_SIZE, OURS, in_fresh_process, loan_file, main, report, timed

COLUMNS = ["TARGET", "WEEKDAY_APPR_PROCESS_START"]


def count(library: str, file: str) -> tuple[float, Any]:
    if library in (OURS, "dask read_csv"):
        import dask
        import dask.dataframe as dd

        import loan_analytics as la

        def work() -> Any:
            if library == OURS:
                loans = la.read_loans(file)
                return dask.compute(la.default_counts(loans), la.weekday_counts(loans))
            loans = dd.read_csv(file)
            return dask.compute(*(loans[column].value_counts() for column in COLUMNS))

        with la.connect():
            seconds, counts = timed(work)
    else:
        seconds, counts = timed(lambda: PEERS[library](file))
    return seconds, [sorted(map(int, each)) for each in counts]


def with_pandas(file: str) -> Any:
    import pandas as pd

    loans = pd.read_csv(file, usecols=COLUMNS)
    return [loans[column].value_counts() for column in COLUMNS]


def with_duckdb(file: str) -> Any:
    import duckdb

    pairs = duckdb.read_csv(file).aggregate(f"{', '.join(COLUMNS)}, count(*) AS n").df()
    return [pairs.groupby(column)["n"].sum() for column in COLUMNS]


def with_polars(file: str) -> Any:
    import polars as pl

    pairs = pl.scan_csv(file).group_by(COLUMNS).len().collect()
    return [pairs.group_by(column).agg(pl.col("len").sum())["len"] for column in COLUMNS]


PEERS = {"pandas": with_pandas, "DuckDB": with_duckdb, "Polars": with_polars}


def benchmark(file: Path | None) -> None:
    with loan_file(file, 10 * FULL_SIZE) as (path, name):
        runs = {
            each: in_fresh_process(count, each, path) for each in (OURS, "dask read_csv", *PEERS)
        }
        assert all(run["result"] == runs[OURS]["result"] for run in runs.values())
        report(f"Read and count: {name}, {path.stat().st_size / 1e6:.0f} MB; counts agree", runs)


if __name__ == "__main__":
    main(benchmark, file=FILE)
