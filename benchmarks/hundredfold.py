"""`run`, `score` and `validate` on 3 and on 30 million rows, on two workers of 2 GB each."""

import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from harness import main
from scale import measure

import loan_analytics as la

_FILES = 10


def write_part(folder: Path, rows: int, number: int) -> None:
    """Fresh loans over 36 months, since copies would make every chance pattern look real."""
    loans = la.make_loans(rows, seed=number).compute(scheduler="sync")
    months = np.arange("2021-01", "2024-01", dtype="M8[M]").astype("M8[s]")
    loans = loans.assign(
        SK_ID_CURR=loans["SK_ID_CURR"] + number * rows, GRANTED=np.resize(months, rows)
    )
    loans.to_parquet(folder / f"part-{number}.parquet", index=False, row_group_size=10**6)


def benchmark(rows: int) -> None:
    with tempfile.TemporaryDirectory() as work:
        book, out = Path(work) / "book", Path(work) / "out"
        book.mkdir()
        with ProcessPoolExecutor(2) as pool:
            list(pool.map(partial(write_part, book, rows // _FILES), range(_FILES)))
        model, totals = out / "models" / "fine-scorecard.model", []
        for size, loans in {rows // _FILES: book / "part-0.parquet", rows: book}.items():
            print(f"\n{size:,} generated loans, as Parquet", flush=True)
            by_month = ["--by-time=GRANTED", "--period=month"]
            commands = [
                ["run", loans, "--out", out, "--model=scorecard", "--model=fine-scorecard"],
                ["score", model, loans, "--out", out / "scores.parquet"],
                ["validate", model, loans, "--out", out / "validation", *by_month],
            ]
            totals.append(sum(measure(command[0], command) for command in commands))
        print(f"  The larger takes {totals[1] / totals[0]:.1f} times as long.")


if __name__ == "__main__":
    main(benchmark, rows={"type": int, "default": 30_000_000})
