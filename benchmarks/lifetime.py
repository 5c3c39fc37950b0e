"""`LifetimeScorecard.fit` against lifelines' Cox model, and `forecast` against `score`."""

import json
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from harness import OURS, in_fresh_process, main, report, timed, watch

FEATURES = [f"x{place}" for place in range(20)]
BLOCK = 250_000
TERMS = ["--age=0", "--balance=balance", "--remaining=360", "--lgd=0.4", "--rate=0.05"]


def write_loans(folder: Path, rows: int) -> None:
    """Ten columns bear on each outcome. A third of the loans are first seen late."""
    for seed, start in enumerate(range(0, rows, BLOCK)):
        rng, size = np.random.default_rng(seed), min(BLOCK, rows - start)
        X = rng.normal(size=(size, len(FEATURES))).round(3)
        default = rng.weibull(1.3, size) * 400 * np.exp(-0.2 * X[:, :10].sum(axis=1))
        repaid = rng.weibull(1.2, size) * 70 * np.exp(-0.1 * X[:, 5:15].sum(axis=1))
        end = np.minimum(default, repaid)
        age = np.minimum(end, seen := rng.integers(0, 121, size)).astype(int)
        loans = pd.DataFrame(X, columns=FEATURES).assign(
            balance=rng.integers(10_000, 500_000, size),
            entry=(age * rng.random(size) * (rng.random(size) < 1 / 3)).astype(int),
            age=age,
            start=(np.datetime64("2025-12") - seen).astype("datetime64[s]"),
            outcome=np.where(end < seen + 1, default < repaid, np.nan),
        )
        loans.to_parquet(folder / f"{seed:03}.parquet")


def ours(folder: str, in_memory: bool) -> tuple[float, Any]:
    import loan_analytics as la

    with la.connect(n_workers=2, memory_limit="2GB"):
        loans = la.read_loans(folder)
        loans = loans.persist() if in_memory else loans

        def fit(rows: Any = loans) -> Any:
            X = rows[[*FEATURES, "entry", "age"]]
            return la.LifetimeScorecard().fit(X, rows["outcome"], age="age", entry="entry")

        return timed(fit, lambda: fit(loans.partitions[:2]))[0], None


def with_lifelines(folder: str, late: bool) -> tuple[float, Any]:
    """One model, of default. A curve that allows for repayment would need a second."""
    from lifelines import CoxPHFitter

    loans = pd.read_parquet(folder)
    ends = {"age": loans["age"] + 1, "defaulted": loans["outcome"] == 1}
    loans = loans[FEATURES + ["entry"] * late].assign(**ends)
    started = time.perf_counter()
    CoxPHFitter().fit(loans, "age", "defaulted", entry_col="entry" if late else None)
    return time.perf_counter() - started, None


def against_score(loans: Path, work: Path) -> None:
    import loan_analytics as la

    past = pd.read_parquet(loans / "000.parquet")
    X, y = past[FEATURES], past["outcome"]
    la.save_model(la.LifetimeScorecard().fit(X, y, age=past["age"]), work / "lifetime.model")
    la.save_model(la.Scorecard().fit(X, y == 1), work / "card.model")
    command = [sys.executable, "-m", "loan_analytics"]
    commands = {
        OURS: [*command, "forecast", work / "lifetime.model", loans, *TERMS, "--out", work / "out"],
        "score": [*command, "score", work / "card.model", loans, "--out", work / "scores.parquet"],
    }
    runs = {name: [watch(each) for _ in range(3)] for name, each in commands.items()}
    medians = {name: sorted(own, key=lambda run: run["seconds"])[1] for name, own in runs.items()}
    report("The command forecast, for 360 months", medians)


def at_each_horizon(name: str, loans: pd.DataFrame, horizons: list[int]) -> None:
    """Five folds. A horizon runs from a loan's entry, and the plain card is fitted for it alone."""
    from sklearn.metrics import roc_auc_score

    import loan_analytics as la

    X, y, entry = loans.drop(columns=["entry", "age", "TARGET"]), loans["TARGET"], loans["entry"]
    followed, fold = loans["age"] - entry, np.arange(len(loans)) % 5
    observed = la.default_curve(loans.assign(age=followed, entry=0))
    models = [
        la.LifetimeScorecard().fit(X[own], y[own], age=loans["age"][own], entry=entry[own])
        for own in (fold != each for each in range(5))
    ]
    print(f"\n{name}: months, our AUC, that of a Scorecard, mean risk, incidence, its interval")
    for months in horizons:
        known = (followed >= months) | y.notna()
        label, aucs, risks = (y == 1) & (followed <= months), [], pd.Series(0.0, loans.index)
        for each, model in enumerate(models):
            own, train, test = fold == each, known & (fold != each), known & (fold == each)
            risks[own] = model.cumulative_risk(X[own], months + 1, age=entry[own] - 1).iloc[:, 0]
            plain = la.Scorecard().fit(X[train], label[train]).predict_proba(X[test])[:, 1]
            aucs.append([roc_auc_score(label[test], found) for found in (risks[test], plain)])
        incidence = observed.loc[months, ["incidence", "low", "high"]]
        print(months, np.round([*np.mean(aucs, axis=0), risks.mean(), *incidence], 4))


def quality(data: Path) -> None:
    import loan_analytics as la

    auto = pd.read_csv(data / "auto-lifetimes.csv").drop(columns="loan")
    auto["TARGET"] = auto.pop("outcome").map({"default": 1, "repaid": 0})
    at_each_horizon("Auto loans", auto, [12, 24, 30, 35, 36, 42])
    early = auto.assign(age=auto["age"].clip(upper=auto["entry"] + 34))
    early["TARGET"] = auto["TARGET"].where(early["age"] == auto["age"])
    at_each_horizon("The same, seen for 34 months only", early, [12, 24, 30, 34])

    rows = la.read_loans(data / "card-tape.zip", dtypes={"STATUS": "text"})
    tape = la.Tape(rows, id="ID", month="MONTHS_BALANCE", status="STATUS", bad_from=2, closed="C")
    lifetimes = tape.lifetimes().compute().astype({"ID": int}).drop(columns="start")
    cards = pd.read_csv(data / "card-applications.zip").merge(lifetimes).drop(columns="ID")
    at_each_horizon("Cards", cards, [6, 12, 24, 36, 48])


def benchmark(
    rows: int, only: str | None, python: str, folder: Path | None, data: Path | None
) -> None:
    if data is not None:
        quality(data)
        return
    with tempfile.TemporaryDirectory() as work:
        loans = folder or Path(work, "loans")
        if not loans.exists():
            loans.mkdir()
            write_loans(loans, rows)
        if only in (None, "fit", "lifelines"):
            runs = {OURS: in_fresh_process(ours, loans, only != "fit")}
            for late, name in enumerate(
                ["lifelines, no late entry", "lifelines"] * (only != "fit")
            ):
                call = json.dumps([with_lifelines.__name__, str(loans), late])
                run = watch([python, __file__, "--call", call])
                runs[name] = run | {"seconds": json.loads(run["output"])[0]}
            report(f"LifetimeScorecard.fit: {rows:,} loans, {len(FEATURES)} columns", runs)
        if only in (None, "forecast"):
            against_score(loans, Path(work))


if __name__ == "__main__":
    main(
        benchmark,
        rows={"type": int, "default": 1_000_000},
        only={"choices": ["lifelines", "fit", "forecast"], "help": "fit is ours alone, from files"},
        python={"default": sys.executable, "help": "one that has lifelines, pyarrow and psutil"},
        data={"type": Path, "help": "measure quality instead, on the real tables in this folder"},
        folder={"type": Path, "help": "keep the generated loans here, or use those that are"},
    )
