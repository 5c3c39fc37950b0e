"""`run`, `score` and `validate` on 3 and on 30 million rows, on two workers of 2 GB each."""

import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
from harness import FILE, FULL_SIZE, loan_file, main
from scale import measure

_ID = "SK_ID_CURR"


def write_copies(source: Path, folder: Path, copies: int) -> None:
    """Parquet files with row groups of a million rows, each with new ids and 36 months."""
    table = pyarrow.csv.read_csv(source)
    months = np.arange("2021-01", "2024-01", dtype="M8[M]").astype("M8[D]")
    table = table.append_column("GRANTED", pa.array(np.resize(months, len(table))))
    folder.mkdir()
    for copy in range(copies):
        ids = pc.add(table[_ID], copy * len(table))
        own = table.set_column(table.column_names.index(_ID), _ID, ids)
        pq.write_table(own, folder / f"part-{copy}.parquet", row_group_size=10**6)


def benchmark(file: Path | None, copies: int) -> None:
    with loan_file(file, 10 * FULL_SIZE) as (source, name), tempfile.TemporaryDirectory() as work:
        book, out = Path(work) / "book", Path(work) / "out"
        write_copies(source, book, copies)
        model, totals = out / "models" / "fine-scorecard.model", []
        for title, loans in {name: book / "part-0.parquet", f"{copies} copies": book}.items():
            print(f"\n{title}, as Parquet")
            by_month = ["--by-time=GRANTED", "--period=month"]
            commands = [
                ["run", loans, "--out", out, "--model=scorecard", "--model=fine-scorecard"],
                ["score", model, loans, "--out", out / "scores.parquet"],
                ["validate", model, loans, "--out", out / "validation", *by_month],
            ]
            totals.append(sum(measure(command[0], command) for command in commands))
        print(f"  The larger takes {totals[1] / totals[0]:.1f} times as long.")


if __name__ == "__main__":
    main(benchmark, file=FILE, copies={"type": int, "default": 10})
