"""`validate` over 36 months against `score`, on the same file and two workers of 2 GB each."""

import json
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from harness import FILE, FULL_SIZE, OURS, loan_file, main, report, watch

import loan_analytics as la

_TRAINING_ROWS = 100_000


def add_dates(source: Path, target: Path) -> None:
    """Days of three years in no order, so that every block holds every period."""
    days = pd.date_range("2021-01-01", "2023-12-31").strftime("%Y-%m-%d,").tolist()
    days = np.random.default_rng(0).permutation(days).tolist()
    with source.open(encoding="utf-8") as lines, target.open("w", encoding="utf-8") as out:
        out.write(f"GRANTED,{next(lines)}")
        out.writelines(days[row % len(days)] + line for row, line in enumerate(lines))


def typical(command: list[Any], repeats: int) -> dict[str, Any]:
    runs = [watch([sys.executable, "-m", OURS, *command]) for _ in range(repeats)]
    return runs[0] | {"seconds": statistics.median(run["seconds"] for run in runs)}


def benchmark(file: Path | None, rows: int, repeats: int) -> None:
    with loan_file(file, rows) as (source, name), tempfile.TemporaryDirectory() as folder:
        out = Path(folder)
        loans, model = out / "dated.csv", out / "card.model"
        add_dates(source, loans)
        train = pd.read_csv(source, nrows=_TRAINING_ROWS).drop(columns="SK_ID_CURR")
        la.save_model(la.Scorecard().fit(train.drop(columns="TARGET"), train["TARGET"]), model)
        with la.connect(n_workers=2, memory_limit="2GB") as client:
            inputs = [model, loans, "--scheduler", client.scheduler.address, "--out"]
            by_month = ["--by-time", "GRANTED", "--period", "month"]
            commands = {
                OURS: ["validate", *inputs, out / "validation", *by_month],
                "score to CSV": ["score", *inputs, out / "scores.csv"],
                "score to Parquet": ["score", *inputs, out / "scores.parquet"],
            }
            typical(commands[OURS], 1)  # the workers import what they need
            runs = {title: typical(command, repeats) for title, command in commands.items()}
        report(f"validate over 36 months: {name} (memory is the client's)", runs)
        summary = json.loads((out / "validation" / "summary.json").read_text("utf-8"))
        print(f"  {summary['loans']:,} loans; the AUC is within {summary['auc_error']:.1e}")


if __name__ == "__main__":
    main(
        benchmark,
        file=FILE,
        rows={"type": int, "default": 10 * FULL_SIZE, "help": "of the generated file"},
        repeats={"type": int, "default": 3},
    )
