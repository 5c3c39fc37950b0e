"""A made-up book that lives through a recession, for tests, the benchmark and the examples."""

from pathlib import Path

import numpy as np
import pandas as pd

MONTHS = pd.period_range("2014-01", "2025-12", freq="M")
# What one point of unemployment adds to the log of each hazard, and to the log-odds of loss.
EFFECTS = {"default": 0.2, "repayment": -0.1, "loss": 0.15}
_FIRST_LOAN, _PEAK = 12, 80  # places among the months


def unemployment(peak=_PEAK):
    """It rises by five points within a year, and falls back more slowly."""
    since = np.arange(len(MONTHS)) - peak
    rates = 4.5 + 5 * np.exp(-((since / np.where(since < 0, 8, 18)) ** 2))
    return pd.DataFrame({"date": MONTHS.astype(str), "unemployment": rates.round(1)})


def make_book(loans, seed=0, peaks=None):
    """`peaks` gives each region a recession of its own. Young workouts are still open."""
    rng, peaks = np.random.default_rng(seed), peaks or {"all": _PEAK}
    rates = np.array([unemployment(peak)["unemployment"] for peak in peaks.values()]) - 4.5
    region, weakness = rng.integers(len(peaks), size=loans), rng.normal(size=loans)
    secured, term = rng.random(loans) < 0.4, rng.choice([36, 60], loans)
    start = rng.integers(_FIRST_LOAN, len(MONTHS), loans)
    rate = (0.1 + 0.015 * weakness + rng.normal(0, 0.02, loans)).clip(0.03).round(3)
    amount = np.exp(rng.normal(9.2, 0.5, loans)).round(-2)
    ages, outcome = len(MONTHS) - 1 - start, np.full(loans, "open", object)
    for age in range(1, 61):
        slump = rates[region, (start + age).clip(max=len(MONTHS) - 1)]
        default = 0.0025 * min(1, age / 6) * np.exp(0.8 * weakness + EFFECTS["default"] * slump)
        repaid = np.where(age >= term, 1, 0.012 * np.exp(EFFECTS["repayment"] * slump))
        draw = rng.random(loans)
        ends = (outcome == "open") & (age <= ages) & (draw < default + repaid)
        ages[ends], outcome[ends] = age, np.where(draw < default, "default", "repaid")[ends]
    end, defaulted = start + ages, outcome == "default"
    share = 1 / (1 + np.exp(-0.6 + 1.5 * secured - EFFECTS["loss"] * rates[region, end]))
    owed = (amount * _share_owed(rate, term, ages - defaulted)).round()
    lost = (owed * rng.beta(4 * share, 4 * (1 - share))).round()
    book = {
        "loan_id": np.arange(1, loans + 1),
        "bureau_score": (660 - 45 * weakness).round().astype(int),
        "secured": np.where(secured, "yes", "no"),
        "region": np.array(list(peaks))[region],
        "amount": amount.astype(int),
        "term": term,
        "rate": rate,
        "start": MONTHS[start].astype(str),
        "end": MONTHS[end].astype(str),
        "outcome": outcome.astype(str),
        "exposure": np.where(defaulted, owed, np.nan),
        "lost": np.where(defaulted & (end < len(MONTHS) - 6), lost, np.nan),
    }
    return pd.DataFrame(book).drop(columns=["region"] * (len(peaks) == 1))


def _share_owed(rate, term, payments):
    return ((1 + rate / 12) ** term - (1 + rate / 12) ** payments) / ((1 + rate / 12) ** term - 1)


def ages_of(book):
    start, end = (pd.PeriodIndex(book[name], freq="M").asi8 for name in ("start", "end"))
    return pd.Series(end - start, book.index)


def open_loans(book):
    loans = book[book["outcome"] == "open"]
    age, rng = ages_of(loans), np.random.default_rng(0)
    return loans.drop(columns=["start", "end", "outcome", "exposure", "lost"]).assign(
        age=age,
        remaining=loans["term"] - age,
        balance=(loans["amount"] * _share_owed(loans["rate"], loans["term"], age)).round(),
        days_past_due=rng.choice([0, 15, 45, 120], len(loans), p=[0.9, 0.05, 0.04, 0.01]),
    )


def scenario(rise):
    quarters = pd.period_range("2026Q1", periods=12, freq="Q")
    rates = 4.5 + rise * np.sin(np.linspace(0.3, 2.6, len(quarters)))
    return pd.DataFrame({"date": quarters.astype(str), "unemployment": rates.round(1)})


def samples():
    book = make_book(6000)
    tables = {"book": book, "open-loans": open_loans(book), "unemployment": unemployment()}
    tables |= {"baseline": scenario(0.3), "recession": scenario(4.5)}
    return {
        f"{name}.csv": table.to_csv(index=False, float_format="%g")
        for name, table in tables.items()
    }


if __name__ == "__main__":
    for name, text in samples().items():
        (Path(__file__).parents[1] / "data" / name).write_text(text, "utf-8")
