"""A card of 20 columns: one applicant against optbinning, and `score` against `counts`."""

import sys
import tempfile
from pathlib import Path
from typing import Any

import pandas as pd
from command import typical
from harness import FILE, OURS, in_fresh_process, loan_file, main, report, timed
from scorecard import NOT_FEATURES, OWN_BIN_FOR_BLANKS, optbinning_scorecard

COLUMNS, TRAINING_ROWS = 20, 30_000


def fit(file: str, model: str) -> tuple[float, list[str]]:
    import loan_analytics as la

    loans = pd.read_csv(file, nrows=TRAINING_ROWS)
    X, y = loans.drop(columns=NOT_FEATURES), loans["TARGET"]
    strongest = la.WoEBinner().fit(X, y).information_values_.nlargest(COLUMNS).index
    card = la.Scorecard(rules={name: {"keep": True} for name in strongest}).fit(X[strongest], y)
    la.save_model(card, model, cutoff=0.2)
    return 0, card.coefficients()["column"].tolist()


def applicants(file: str, columns: list[str], rows: int) -> list[dict[str, Any]]:
    return pd.read_csv(file, nrows=rows, usecols=columns).to_dict("records")


def ours(file: str, columns: list[str], model: str) -> tuple[float, Any]:
    import loan_analytics as la

    card, rows = la.load_model(model), applicants(file, columns, 5000)
    return timed(lambda: [la.score(card, row) for row in rows])[0] / len(rows), None


def with_optbinning(file: str, columns: list[str]) -> tuple[float, Any]:
    """It takes only frames, and gives points without reasons."""
    loans, rows = pd.read_csv(file, nrows=TRAINING_ROWS), applicants(file, columns, 50)
    X, y = loans[columns], loans["TARGET"]
    card = optbinning_scorecard(X).fit(X, y, **OWN_BIN_FOR_BLANKS)
    return timed(lambda: [card.score(pd.DataFrame([row])) for row in rows])[0] / len(rows), None


def benchmark(file: Path | None) -> None:
    with loan_file(file) as (path, name), tempfile.TemporaryDirectory() as folder:
        model = Path(folder) / "card.model"
        columns = in_fresh_process(fit, path, model)["result"]
        print(f"One applicant, {len(columns)} columns: {name}")
        for who, run in {
            OURS: in_fresh_process(ours, path, columns, model),
            "optbinning": in_fresh_process(with_optbinning, path, columns),
        }.items():
            print(f"  {who:26}{run['seconds'] * 1e6:10,.0f} µs")
        command = [sys.executable, "-m", OURS]
        counts = typical([*command, "counts", path])
        for out in "scores.csv", "scores.parquet":
            scoring = typical([*command, "score", model, path, "--out", Path(folder) / out])
            report(f"score into {out}: {name}", {OURS: scoring, "counts": counts})


if __name__ == "__main__":
    main(benchmark, file=FILE)
