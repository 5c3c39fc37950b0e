"""`History.features` on generated earlier loans, against DuckDB's SQL and featuretools."""

import json
import subprocess
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from harness import OURS, in_fresh_process, main

WINDOW, ROWS_PER_FILE = 90, 500_000
PRODUCTS = ["card", "car", "cash"]
NUMBERS = ["amount", "days_late"]
WORKERS = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": "2GB"}
_START, _DAY = np.datetime64("2023-01-01", "s"), 86_400


def applications_of(count: int) -> tuple[pd.DataFrame, np.ndarray]:
    """One for each customer, and each customer's hidden tendency to pay late."""
    random = np.random.default_rng(0)
    frailty, income = random.normal(size=count), random.lognormal(8, 0.4, count).round(-1)
    applied = _START + random.integers(365, 730, count) * _DAY
    defaulted = random.logistic(size=count) < -1.8 + 1.2 * frailty - np.log(income / 3000)
    columns = {"customer": 1000 + np.arange(count), "applied": applied, "income": income}
    return pd.DataFrame(columns | {"TARGET": defaulted.astype(int)}), frailty


def earlier_loans(frailty: np.ndarray, rows: int, seed: int, heavy: float = 0) -> pd.DataFrame:
    """In no order, and some from after the application. One customer has the `heavy` share."""
    random = np.random.default_rng([1, seed])
    who = np.where(random.random(rows) < heavy, 0, random.integers(0, len(frailty), rows))
    return pd.DataFrame(
        {
            "customer": 1000 + who,
            "opened": _START + random.integers(0, 640 * _DAY, rows),
            "product": pd.Categorical.from_codes(random.integers(0, 3, rows), PRODUCTS).astype(str),
            "amount": random.lognormal(7, 0.6, rows).round(2),
            "days_late": (random.exponential(3, rows) * np.exp(frailty[who])).round() - 3,
        }
    )


def write_samples(folder: str) -> None:
    """The two files in `data/`."""
    applications, frailty = applications_of(1500)
    applications.to_csv(f"{folder}/returning.csv", index=False)
    rows = earlier_loans(frailty, 5000, 0).sort_values(["customer", "opened"])
    rows["opened"] = rows["opened"].dt.normalize()
    rows["due"] = rows["opened"] + pd.Timedelta(days=30)
    rows["repaid"] = rows["due"] + pd.to_timedelta(rows.pop("days_late"), "D")
    rows.to_csv(f"{folder}/earlier-loans.csv", index=False)


def generate(folder: Path, rows: int, applicants: int, heavy: float) -> None:
    (folder / "rows").mkdir(parents=True)
    applications, frailty = applications_of(applicants)
    applications.to_parquet(folder / "applications.parquet")
    for n, start in enumerate(range(0, rows, ROWS_PER_FILE)):
        part = earlier_loans(frailty, min(ROWS_PER_FILE, rows - start), n, heavy)
        part.to_parquet(folder / "rows" / f"{n:03}.parquet", index=False)


def digest(sums: Any) -> dict[str, str]:
    return {name: f"{sums[name]:.6g}" for name in sorted(sums.keys())}


def ours(folder: str, cluster: bool) -> tuple[float, Any]:
    """From the files to the features in memory, once the kernels are loaded."""
    from contextlib import nullcontext

    from scale import peak_bytes

    import loan_analytics as la

    warnings.simplefilter("ignore", UserWarning)  # the notes on rows that came too late

    def features(rows: Any, applications: Any) -> Any:
        options = {"key": "customer", "time": "opened", "as_of": "applied", "windows": [WINDOW]}
        return la.History(rows, **options).features(applications)

    with la.connect(**WORKERS) if cluster else nullcontext() as client:
        workers = set(client.nthreads()) if client else set()
        applications, frailty = applications_of(50)
        features(earlier_loans(frailty, 500, 0), applications)
        started = time.perf_counter()
        rows = la.read_loans(f"{folder}/rows")
        found = features(rows, la.read_loans(f"{folder}/applications.parquet")).persist()
        len(found.map_partitions(len).compute())
        seconds, remark = time.perf_counter() - started, ""
        if client:
            peaks = client.run(peak_bytes)
            remark = f"largest worker {max(peaks.values()) / 1e9:.2f} GB, "
            remark += f"restarts {len(workers - set(peaks))}"
        return seconds, [digest(found.sum().compute()), remark]


def with_duckdb(folder: str) -> tuple[float, Any]:
    """It has the memory of both workers. Its sums depend on the order of the rows."""
    import duckdb

    age = "epoch(applied - opened) / 86400"
    features = {"since_last": f"min({age})", "since_first": f"max({age})"}
    features |= {f"{n}_last": f"arg_max({n}, opened)" for n in NUMBERS}
    recent = f" FILTER (opened >= applied - INTERVAL {WINDOW} DAY)"
    for suffix, within in {"": "", f"_{WINDOW}": recent}.items():
        features[f"count{suffix}"] = f"count(opened){within}"
        for how in "mean", "min", "max", "sum":
            features |= {f"{n}_{how}{suffix}": f"{how}({n}){within}" for n in NUMBERS}
        for name in PRODUCTS:
            features[f"product_{name}_share{suffix}"] = f"mean((product = '{name}')::INT){within}"
    with tempfile.TemporaryDirectory() as spill:
        settings = {"threads": 2, "memory_limit": "4GB", "temp_directory": spill}
        database = duckdb.connect(config=settings)
        database.execute("SET enable_progress_bar = false")
        started = time.perf_counter()
        database.execute(
            f"CREATE TABLE f AS SELECT {', '.join(f'{v} AS {n}' for n, v in features.items())} "
            f"FROM '{folder}/rows/*.parquet' r RIGHT JOIN '{folder}/applications.parquet' a "
            "ON r.customer = a.customer AND opened < applied GROUP BY a.customer, applied"
        )
        seconds = time.perf_counter() - started
        return seconds, [digest(database.sql("SELECT sum(COLUMNS(*)) FROM f").df().iloc[0]), ""]


def with_featuretools(folder: str) -> tuple[float, Any]:
    """A cut-off time for each application, and a second call for the window."""
    import featuretools as ft

    started = time.perf_counter()
    applications = pd.read_parquet(f"{folder}/applications.parquet")
    rows = pd.read_parquet(f"{folder}/rows").astype({"opened": "datetime64[ns]"})
    tables = ft.EntitySet()
    tables.add_dataframe(applications[["customer"]].copy(), "customers", index="customer")
    tables.add_dataframe(rows, "loans", index="n", make_index=True, time_index="opened")
    tables.add_relationship("customers", "customer", "loans", "customer")
    tables.add_interesting_values(dataframe_name="loans", values={"product": PRODUCTS})
    tables.add_last_time_indexes()
    times = applications[["customer", "applied"]].set_axis(["instance_id", "time"], axis=1)
    shared = {"entityset": tables, "target_dataframe_name": "customers", "trans_primitives": []}
    shared |= {"cutoff_time": times.astype({"time": "datetime64[ns]"}), "max_depth": 1}
    shared |= {"include_cutoff_time": False, "where_primitives": ["count"]}
    windowed = ["count", "mean", "min", "max", "sum"]
    others = ["last", "time_since_last", "time_since_first"]
    whole = ft.dfs(agg_primitives=windowed + others, **shared)[0]
    recent = ft.dfs(agg_primitives=windowed, training_window=f"{WINDOW} days", **shared)[0]
    sums = {"count": whole["COUNT(loans)"].sum(), "amount_max": whole["MAX(loans.amount)"].sum()}
    sums[f"amount_min_{WINDOW}"] = recent["MIN(loans.amount)"].sum()
    return time.perf_counter() - started, [digest(sums), ""]


def benchmark(rows: int, applicants: int, heavy: float, keep: Path | None, peers: Any) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = (keep or Path(scratch)) / f"{rows}-{applicants}-{heavy}"
        if not folder.exists():
            generate(folder, rows, applicants, heavy)
        runs = {OURS: in_fresh_process(ours, folder, True)}
        for peer in peers:
            if peer == "duckdb":
                runs[peer] = in_fresh_process(with_duckdb, folder)
            elif peer == "threads":
                runs["ours, with no cluster"] = in_fresh_process(ours, folder, False)
            else:
                call = json.dumps(["with_featuretools", str(folder)])
                output = subprocess.check_output([peer, __file__, "--call", call], text=True)
                seconds, result = json.loads(output.splitlines()[-1])
                runs["featuretools"] = {"seconds": seconds, "result": result}
    print(f"{rows:,} rows, {applicants:,} applicants, {heavy:.0%} of the rows in one key")
    for name, run in runs.items():
        sums, remark = run["result"]
        differing = [n for n in sums if sums[n] != runs[OURS]["result"][0][n]]
        print(f"  {name:24}{run['seconds']:8.2f} s  {remark}  sums that differ: {differing}")


if __name__ == "__main__":
    main(
        benchmark,
        rows={"type": int, "default": 5_000_000},
        applicants={"type": int, "default": 100_000},
        heavy={"type": float, "default": 0.0, "help": "the share of the rows that one key holds"},
        keep={"type": Path, "help": "a folder in which to keep the generated tables"},
        peers={
            "type": lambda typed: list(filter(None, typed.split(","))),
            "default": ["duckdb"],
            "help": "duckdb, threads, or the path of a Python that has featuretools and psutil",
        },
    )
