"""What drivers add to a fit, and scenarios and prices to a forecast, on generated loans."""

import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from command import typical
from harness import OURS, in_fresh_process, main, report, timed
from lifetime import FEATURES, TERMS, write_loans

MONTHS = pd.period_range("1995-01", "2025-12", freq="M")


def series(months: pd.PeriodIndex, swing: float = 2) -> pd.DataFrame:
    wave = np.sin(months.asi8 / 20)
    values = {"unemployment": 6 + swing * wave, "prices": 100 + 0.1 * months.asi8 - 5 * wave}
    return pd.DataFrame({"date": months.astype(str)} | values)


def fitted(loans: Any, with_drivers: bool) -> Any:
    import loan_analytics as la

    economy = {
        "jobs": la.Driver(series(MONTHS), date="date", value="unemployment", trend="rising"),
        "homes": la.Driver(
            series(MONTHS), date="date", value="prices", trend="falling", form="since_start"
        ),
    }
    dated = {"start": "start", "economy": economy} if with_drivers else {}
    X = loans[[*FEATURES, "entry", "age", *["start"] * with_drivers]]
    return la.LifetimeScorecard().fit(X, loans["outcome"], age="age", entry="entry", **dated)


def fit(folder: str, with_drivers: bool, in_memory: bool) -> tuple[float, Any]:
    import loan_analytics as la

    with la.connect(n_workers=2, memory_limit="2GB"):
        loans = la.read_loans(folder)
        loans = loans.persist() if in_memory else loans
        few = loans.partitions[:2]
        return timed(lambda: fitted(loans, with_drivers), lambda: fitted(few, with_drivers))[
            0
        ], None


def benchmark(rows: int) -> None:
    import loan_analytics as la

    with tempfile.TemporaryDirectory() as name:
        work, small = Path(name), rows <= 1_000_000
        (loans := work / "loans").mkdir()
        write_loans(loans, rows)
        runs = {OURS: in_fresh_process(fit, loans, True, small)}
        runs |= {"without drivers": in_fresh_process(fit, loans, False, small)} if small else {}
        report(f"LifetimeScorecard.fit with two drivers: {rows:,} loans", runs)

        past, futures = pd.read_parquet(loans / "000.parquet"), ["--as-of", "2025-12"]
        la.save_model(fitted(past, False), work / "plain.model")
        la.save_model(fitted(past, True), work / "cyclical.model")
        for swing, weight in (1, 0.5), (2, 0.3), (3, 0.2):
            series(MONTHS[:120] + len(MONTHS), swing).to_csv(work / f"{swing}.csv", index=False)
            futures += [
                f"--scenarios=s{swing}={work / f'{swing}.csv'}",
                f"--weights=s{swing}={weight}",
            ]
        offer = [
            "--amount=balance",
            "--term=360",
            "--lgd=0.4",
            "--rate=0.08",
            "--cost-of-funds=0.05",
        ]
        commands = {
            OURS: ["forecast", work / "plain.model", *TERMS],
            "with three scenarios": ["forecast", work / "cyclical.model", *TERMS, *futures],
            "price": ["price", work / "plain.model", *offer],
        }
        runs = {
            title: typical(
                [sys.executable, "-m", OURS, job, model, loans, *flags, "--out", work / title]
            )
            for title, (job, model, *flags) in commands.items()
        }
        report("The command forecast, for 360 months", runs)


if __name__ == "__main__":
    main(benchmark, rows={"type": int, "default": 1_000_000})
