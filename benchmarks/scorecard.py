"""`Scorecard.fit` on a warm cluster, against optbinning's."""

from pathlib import Path
from typing import Any

from harness import FILE, OURS, in_fresh_process, loan_file, main, report, timed

OWN_BIN_FOR_BLANKS = {"metric_missing": "empirical"}
NOT_FEATURES = ["SK_ID_CURR", "TARGET"]


def optbinning_scorecard(X: Any) -> Any:
    from optbinning import BinningProcess, Scorecard
    from sklearn.linear_model import LogisticRegression

    text = list(X.select_dtypes(exclude="number"))
    process = BinningProcess(list(X), categorical_variables=text)
    return Scorecard(process, LogisticRegression(max_iter=1000))


def ours(file: str) -> tuple[float, Any]:
    import loan_analytics as la

    with la.connect():
        loans = la.read_loans(file).persist()
        X, y = loans.drop(columns=NOT_FEATURES), loans["TARGET"]
        return timed(lambda: la.Scorecard().fit(X, y))[0], None


def with_optbinning(file: str) -> tuple[float, Any]:
    import pandas as pd

    loans = pd.read_csv(file)
    X, y = loans.drop(columns=NOT_FEATURES), loans["TARGET"]
    return timed(lambda: optbinning_scorecard(X).fit(X, y, **OWN_BIN_FOR_BLANKS))[0], None


def benchmark(file: Path | None) -> None:
    with loan_file(file) as (path, name):
        runs = {
            OURS: in_fresh_process(ours, path),
            "optbinning": in_fresh_process(with_optbinning, path),
        }
        report(f"Scorecard.fit: {name}", runs)


if __name__ == "__main__":
    main(benchmark, file=FILE)
