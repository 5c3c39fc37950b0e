"""`FineScorecard.fit` on a warm cluster, against LightGBM and interpret's EBM at their defaults."""

import multiprocessing
import time
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import psutil
from harness import FILE, FULL_SIZE, OURS, in_fresh_process, loan_file, main, report, timed
from scorecard import NOT_FEATURES


def with_categories(X: Any) -> Any:
    """Text columns as LightGBM and the EBM take them."""
    return X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))


def lightgbm() -> Any:
    from lightgbm import LGBMClassifier

    return LGBMClassifier(verbose=-1)


def ebm() -> Any:
    from interpret.glassbox import ExplainableBoostingClassifier

    return ExplainableBoostingClassifier()


def ours(file: str) -> tuple[float, Any]:
    import loan_analytics as la

    with la.connect():
        loans = la.read_loans(file).persist()
        X, y = loans.drop(columns=NOT_FEATURES), loans["TARGET"]
        return timed(lambda: la.FineScorecard().fit(X, y))[0], None


def in_memory(file: str) -> tuple[Any, Any]:
    import pandas as pd

    loans = pd.read_csv(file)
    return with_categories(loans.drop(columns=NOT_FEATURES)), loans["TARGET"]


def with_lightgbm(file: str) -> tuple[float, Any]:
    X, y = in_memory(file)
    return timed(lambda: lightgbm().fit(X, y))[0], None


def fit_ebm(file: str, news: Any) -> None:
    model, rows = ebm(), in_memory(file)
    news.send("started")
    model.fit(*rows)
    news.send("finished")


def with_ebm(file: str, minutes: float) -> tuple[float, bool]:
    """One fit, in a process that can be stopped. The result says whether it finished."""
    news, sender = multiprocessing.Pipe(duplex=False)
    fitting = multiprocessing.get_context("spawn").Process(target=fit_ebm, args=(file, sender))
    fitting.start()
    sender.close()  # so that a crash ends the wait, with an error
    news.recv()
    started = time.perf_counter()
    finished = news.poll(60 * minutes) and news.recv() == "finished"
    seconds = time.perf_counter() - started
    with suppress(psutil.NoSuchProcess):
        for worker in psutil.Process(fitting.pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                worker.kill()
    fitting.kill()
    fitting.join()
    return seconds, finished


def benchmark(file: Path | None, rows: int, minutes: float) -> None:
    with loan_file(file, rows) as (path, name):
        runs = {OURS: in_fresh_process(ours, path)}
        if find_spec("lightgbm"):
            runs["LightGBM"] = in_fresh_process(with_lightgbm, path)
        if find_spec("interpret") and minutes:
            run = in_fresh_process(with_ebm, path, minutes)
            runs["EBM" if run["result"] else "EBM, stopped unfinished"] = run
        report(f"FineScorecard.fit: {name}", runs)


if __name__ == "__main__":
    main(
        benchmark,
        file=FILE,
        rows={"type": int, "default": FULL_SIZE, "help": "to generate, without a file"},
        minutes={"type": float, "default": 20, "help": "when to stop the EBM; 0 leaves it out"},
    )
