"""Whole commands on the same rows as many files, and on ten times the columns."""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from command import typical
from harness import OURS, main

import loan_analytics as la


def as_files(loans: pd.DataFrame, count: int, folder: Path) -> Path:
    folder.mkdir()
    for number, rows in enumerate(np.array_split(np.arange(len(loans)), count)):
        loans.iloc[rows].to_csv(folder / f"day-{number}.csv", index=False)
    return folder


def widened(loans: pd.DataFrame, columns: int) -> pd.DataFrame:
    """Further columns are the features again, in other orders of rows, so they are noise."""
    features, random = loans.drop(columns=["SK_ID_CURR", "TARGET"]), np.random.default_rng(0)
    copies = [
        features.iloc[random.permutation(len(loans))].set_axis(loans.index).add_suffix(f"_{n}")
        for n in range(columns // features.shape[1])
    ]
    return pd.concat([loans, *copies], axis=1).iloc[:, :columns]


def compare(title: str, command: list[Any], inputs: dict[str, Path]) -> list[dict[str, Any]]:
    print(f"\n{title}")
    runs: list[dict[str, Any]] = []
    for name, path in inputs.items():
        runs.append(run := typical([sys.executable, "-m", OURS, command[0], path, *command[1:]]))
        ratio = run["seconds"] / runs[0]["seconds"]
        line = f"{run['seconds']:8.2f} s {run['peak'] / 1e9:6.2f} GB {ratio:6.2f} x the first"
        print(f"  {name:26}{line}", flush=True)
    return runs


def benchmark(rows: int, files: int, columns: int) -> None:
    loans = la.make_loans(rows).compute().reset_index(drop=True)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def split(*counts: int) -> dict[str, Path]:
            place = Path(tempfile.mkdtemp(dir=folder))
            return {f"{n:,} file(s)": as_files(loans, n, place / str(n)) for n in counts}

        runs = compare(f"counts: {rows:,} rows", ["counts", "--json"], split(1, files))
        assert json.loads(runs[0]["output"]) == json.loads(runs[1]["output"])
        run = ["run", "--model", "scorecard", "--out", folder / "out"]
        title = f"run --model scorecard: {rows:,} rows"
        compare(title, run, split(1, files // 10))
        widths = {
            f"{n:,} columns": as_files(widened(loans, n), 1, folder / f"wide-{n}")
            for n in (columns // 10, columns)
        }
        compare(title, run, widths)


if __name__ == "__main__":
    main(
        benchmark,
        rows={"type": int, "default": 20_000},
        files={"type": int, "default": 1000, "help": "for counts; run gets a tenth"},
        columns={"type": int, "default": 2000, "help": "at least 600; compared with a tenth"},
    )
