"""`portfolio` on a generated tape, against DuckDB's window query and plain dask."""

import json
import math
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from harness import OURS, in_fresh_process, main, watch
from scale import peak_bytes

import loan_analytics as la

LAYOUTS = ["sorted by loan", "a file per month"]
LOANS_PER_FILE = 200_000
AGE, BAD_FROM, CLOSED = 12, 3, "C"
FLAGS = ["--id=loan_id", "--month=month", "--status=status", f"--bad-from={BAD_FROM}"]
FLAGS += [f"--closed={CLOSED}", f"--months={AGE}"]
BALANCE_FLAGS = ["--balance=balance", f"--every={AGE}"]
WORKERS = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": "2GB"}


def generate(folder: Path, rows: int, loans: int, balances: bool) -> int:
    """Write one tape in both layouts, over as many months as give a little over `rows`."""
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    from simulated_tape import Simulation

    months = 2 * rows // loans
    for _ in range(3):  # a trial shows how many rows a loan gets, and leaves 2% to spare
        months = math.ceil(
            months * 1.02 * 10_000 * rows / loans / len(Simulation(10_000, months).rows())
        )
    tape = Simulation(loans, months)
    by_loan = [{"loans": slice(n, n + LOANS_PER_FILE)} for n in range(0, loans, LOANS_PER_FILE)]
    by_month = [{"months": slice(n, n + 1)} for n in range(months)]

    def write(layout: str, number: int, part: dict[str, slice]) -> int:
        frame = tape.rows(**part)
        if balances:
            months_on = frame["month"] // 100 * 12 + frame["month"] % 100 - 2015 * 12
            frame["balance"] = ((1000 + frame["loan_id"] % 40_000) * 0.99**months_on).round(2)
        table = pa.Table.from_pandas(frame, preserve_index=False)
        (folder / layout).mkdir(parents=True, exist_ok=True)
        # Without the schema, every reader sees the statuses as plain text.
        pq.write_table(table, folder / layout / f"{number:03}.parquet", store_schema=False)
        return len(table)

    parts = zip(LAYOUTS, (by_loan, by_month), strict=True)
    jobs = [(layout, *each) for layout, files in parts for each in enumerate(files)]
    with ThreadPoolExecutor(2) as pool:
        return sum(pool.map(write, *zip(*jobs, strict=True))) // 2


def digest(labels: pd.DataFrame, vintages: pd.DataFrame, rolls: pd.DataFrame) -> list[Any]:
    """Row counts and checksums, in which the order of the rows plays no part."""
    tables = [
        labels[["loan_id", "TARGET"]].astype("int64"),
        vintages[["cohort", "age", "loans", "defaults", "closed"]].astype(str),
        rolls[["from", "to", "loans"]].astype(str),
    ]
    return [[len(t), int(pd.util.hash_pandas_object(t, index=False).sum())] for t in tables]


def balance_digest(out: str, vintages: pd.DataFrame, rolls: pd.DataFrame) -> list[Any]:
    snapshots = pd.read_parquet(f"{out}/snapshots.parquet")[["loan_id", "age", "balance", "TARGET"]]
    checksum = pd.util.hash_pandas_object(snapshots.astype(float), index=False).sum()
    sums = [vintages["balance_rate"].sum(), (rolls["balance"] ** 0.5).sum()]
    return [len(snapshots), int(checksum), *(f"{each:.8g}" for each in sums)]


def has_balances(tape: Path | str) -> bool:
    return "balance" in pq.read_schema(Path(tape, "000.parquet")).names


def ours(tape: Path) -> dict[str, Any]:
    with la.connect(**WORKERS) as client, tempfile.TemporaryDirectory() as out:
        workers = set(client.nthreads())
        command = [sys.executable, "-m", OURS, "portfolio", tape, "--out", out, *FLAGS]
        command += BALANCE_FLAGS * has_balances(tape)
        run = watch([*command, "--scheduler", client.scheduler.address])
        peaks = client.run(peak_bytes)
        tables = [pd.read_csv(f"{out}/tables/{name}.csv") for name in ("vintages", "roll_rates")]
        result = digest(pd.read_parquet(f"{out}/labels.parquet"), *tables)
        result += balance_digest(out, *tables) if has_balances(tape) else []
    remark = (
        f"client {run['own'] / 1e9:.2f} GB, largest worker {max(peaks.values()) / 1e9:.2f} GB, "
        f"restarts {len(workers - set(peaks))}"
    )
    return {"seconds": run["seconds"], "result": result, "remark": remark}


QUERY = """
CREATE VIEW tape AS SELECT loan_id, month // 100 * 12 + month % 100 - 1 AS m, status{balance}
    FROM read_parquet('{tape}/*.parquet');
CREATE TABLE rolls AS SELECT before AS "from", status AS "to", count(*) AS loans{moved} FROM (
    SELECT status{earlier}, lag(status) OVER w AS before, m - lag(m) OVER w AS step
    FROM tape WINDOW w AS (PARTITION BY loan_id ORDER BY m)) WHERE step = 1 GROUP BY ALL;
CREATE TABLE loans AS SELECT loan_id, min(m) AS start, max(m) AS seen{ends},
    min(m) FILTER (try_cast(status AS INT) >= {bad_from}) AS defaulted,
    min(m) FILTER (status = '{closed}') AS closed FROM tape GROUP BY loan_id;
SET VARIABLE final = (SELECT max(seen) FROM loans);
COPY (SELECT loan_id, start, coalesce(defaulted <= start + {age}, false)::INT AS TARGET FROM loans
    WHERE start + {age} <= getvariable('final')
    AND (defaulted <= start + {age} OR closed IS NOT NULL OR seen >= start + {age})
    ) TO '{out}/labels.parquet';
CREATE TABLE vintages AS WITH events AS (
    SELECT start // 3 AS quarter, defaulted - start AS d, closed - start AS c, count(*) AS n{sums},
        max(start) AS latest FROM loans GROUP BY ALL),
    ages AS (SELECT quarter, unnest(range(getvariable('final') - max(latest) + 1)) AS age
        FROM events GROUP BY quarter)
    SELECT quarter // 4 || 'Q' || quarter % 4 + 1 AS cohort, age, sum(n)::BIGINT AS loans,
        coalesce(sum(n) FILTER (d <= age), 0)::BIGINT AS defaults,
        coalesce(sum(n) FILTER (c <= age), 0)::BIGINT AS closed{rate}
    FROM ages JOIN events USING (quarter) GROUP BY quarter, age;
{snapshots}
"""
WITH_BALANCES = {
    "balance": ", balance",
    "earlier": ", lag(balance) OVER w AS owed",
    "moved": ", sum(owed) AS balance",
    "ends": ", arg_min(balance, m) AS lent, "
    f"arg_min(balance, m) FILTER (try_cast(status AS INT) >= {BAD_FROM}) AS lost",
    "sums": ", sum(lent) AS lent, sum(lost) AS lost",
    "rate": ", coalesce(sum(lost) FILTER (d <= age), 0) / sum(lent) AS balance_rate",
    "snapshots": f"""
COPY (SELECT loan_id, m + 1 AS as_of, m - start AS age, status, balance,
        coalesce(defaulted <= m + {AGE}, false)::INT AS TARGET
    FROM tape JOIN loans USING (loan_id)
    WHERE m < getvariable('final') AND (getvariable('final') - m) % {AGE} = 0
    AND coalesce(least(defaulted, closed) > m, true)
    AND (least(defaulted, closed) <= m + {AGE} OR seen >= m + {AGE})
    ) TO '{{out}}/snapshots.parquet';""",
}


def with_duckdb(tape: str, limit: float) -> tuple[float, Any]:
    """It has the memory of both workers, and does not look for duplicates."""
    import duckdb

    with tempfile.TemporaryDirectory() as out:
        settings = {"threads": 2, "memory_limit": "4GB", "temp_directory": out}
        database = duckdb.connect(config=settings)
        database.execute("SET enable_progress_bar = false")
        more = {n: sql.format(out=out) * has_balances(tape) for n, sql in WITH_BALANCES.items()}
        query = QUERY.format(tape=tape, out=out, age=AGE, bad_from=BAD_FROM, closed=CLOSED, **more)
        alarm = threading.Timer(limit, database.interrupt)
        alarm.start()
        started = time.perf_counter()
        try:
            database.execute(query)
        except (duckdb.InterruptException, duckdb.OutOfMemoryException) as error:
            return time.perf_counter() - started, type(error).__name__
        finally:
            alarm.cancel()
        seconds = time.perf_counter() - started
        tables = [database.table(name).df() for name in ("vintages", "rolls")]
        result = digest(pd.read_parquet(f"{out}/labels.parquet"), *tables)
        return seconds, result + (balance_digest(out, *tables) if has_balances(tape) else [])


def with_plain_dask(tape: str, limit: float) -> tuple[float, Any]:
    """A `groupby` for the loans, and a `merge` of each month with the next."""
    import dask.dataframe as dd
    from distributed import KilledWorker, wait

    with la.connect(**WORKERS) as client:
        started = time.perf_counter()
        rows = dd.read_parquet(tape)
        rows = rows.assign(m=rows["month"] // 100 * 12 + rows["month"] % 100 - 1)
        bad = rows["status"].isin([str(late) for late in range(BAD_FROM, 10)])
        events = rows.assign(
            seen=rows["m"], d=rows["m"].where(bad), c=rows["m"].where(rows["status"] == CLOSED)
        )
        loans = events.groupby("loan_id").agg({"m": "min", "seen": "max", "d": "min", "c": "min"})
        after = rows[["loan_id", "m", "status"]].rename(columns={"status": "to"})
        before = after.assign(m=after["m"] + 1).rename(columns={"to": "from"})
        rolls = before.merge(after, on=["loan_id", "m"]).groupby(["from", "to"]).size()
        futures = client.compute([loans, rolls])
        try:
            wait(futures, timeout=limit)
            loans, rolls = client.gather(futures)
        except (TimeoutError, KilledWorker) as error:
            return time.perf_counter() - started, type(error).__name__
        tables = _labels_and_vintages(loans)
        return time.perf_counter() - started, digest(*tables, rolls.reset_index(name="loans"))


def _labels_and_vintages(loans: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    final, due = loans["seen"].max(), loans["m"] + AGE
    known = (loans["d"] <= due) | loans["c"].notna() | (loans["seen"] >= due)
    labels = loans.assign(TARGET=loans["d"] <= due)[known & (due <= final)].reset_index()
    lines = []
    for quarter, cohort in loans.groupby(loans["m"] // 3):
        ages = range(final - cohort["m"].max() + 1)
        so_far = [(cohort[n] - cohort["m"]).sort_values().searchsorted(ages, "right") for n in "dc"]
        name = f"{quarter // 4}Q{quarter % 4 + 1}"
        lines += [(name, age, len(cohort), *rest) for age, *rest in zip(ages, *so_far, strict=True)]
    return labels, pd.DataFrame(lines, columns=["cohort", "age", "loans", "defaults", "closed"])


PEERS = {"duckdb": with_duckdb, "dask": with_plain_dask}


def compare(tape: Path, title: str, peers: list[str], limit: float) -> float:
    own = ours(tape)
    print(f"\n{title}\n  {OURS:16}{own['seconds']:8.1f} s   {own['remark']}", flush=True)
    for name in peers:
        run = in_fresh_process(PEERS[name], tape, limit)
        verdict = f"{run['seconds'] / own['seconds']:.2f} x our time"
        if isinstance(run["result"], str):
            verdict = f"more than {verdict}: stopped by {run['result']}"
        elif run["result"] != own["result"]:
            sys.exit(f"{name} disagrees: {json.dumps([run['result'], own['result']])}")
        else:
            verdict += ", with the same results"
        print(f"  {name:16}{run['seconds']:8.1f} s   {verdict}", flush=True)
    return own["seconds"]


def benchmark(rows: int, loans: int, limit: float, peers: str, balances: bool) -> None:
    peers = peers.replace("dask", "") if balances else peers
    seconds = {}
    for share, rivals in ((10, []), (1, [name for name in PEERS if name in peers])):
        with tempfile.TemporaryDirectory() as folder:
            made = generate(Path(folder), rows // share, loans // share, balances)
            for layout in LAYOUTS:
                title = f"{made:,} rows of {loans // share:,} loans, {layout}"
                seconds[layout, share] = compare(Path(folder, layout), title, rivals, limit)
    print()
    for layout in LAYOUTS:
        growth = seconds[layout, 1] / seconds[layout, 10]
        print(f"Ten times the rows take {growth:.1f} times as long, {layout}.")


if __name__ == "__main__":
    main(
        benchmark,
        rows={"type": int, "default": 100_000_000, "help": "about; a tenth is run too"},
        loans={"type": int, "default": 2_000_000},
        limit={"type": float, "default": 60, "help": "seconds after which a peer is stopped"},
        peers={"default": "duckdb,dask", "help": "those to run, or 'none'"},
        balances={"action": "store_true", "help": "add a balance and yearly snapshots"},
    )
