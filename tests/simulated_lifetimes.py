"""Loans whose true hazards are known, and brute force on their loan-months."""

import numpy as np
import pandas as pd

FEATURES = ["score", "home", "rate", "noise"]


def true_hazards(loans, age):
    """Of default and of repayment. Those who are likeliest to default also repay soonest."""
    rent, score = (loans["home"] == "rent").to_numpy(), loans["score"].to_numpy()
    default = 0.008 * (age / 12) * np.exp(1 - age / 12) + 0.001
    default = default * np.exp(-0.7 * score + 0.6 * rent)
    repayment = (0.008 + 0.0004 * age) * np.exp(12 * (loans["rate"].to_numpy() - 0.1) + 0.4 * rent)
    return default.clip(max=0.4), repayment.clip(max=0.4)


def true_risks(loans, last_age, first_age=0):
    risk, survival = np.zeros(len(loans)), np.ones(len(loans))
    for age in range(first_age, last_age + 1):
        default, repayment = true_hazards(loans, age)
        risk, survival = risk + survival * default, survival * (1 - default - repayment)
    return risk


def simulate(rows, seed=0, late=0.4):
    """A share `late` is first seen at a later age, and never if it has ended by then."""
    rng = np.random.default_rng(seed)
    loans = pd.DataFrame(
        {
            "loan": np.arange(rows),
            "score": rng.normal(size=rows).round(2),
            "home": rng.choice(["own", "rent"], rows),
            "rate": rng.integers(40, 160, rows) / 1000,
            "noise": rng.random(rows).round(3),
        }
    )
    entry = rng.integers(1, 30, rows) * (rng.random(rows) < late)
    ages, label = entry + rng.integers(3, 50, rows), np.full(rows, np.nan)
    for age in range(ages.max() + 1):
        (default, repayment), draw = true_hazards(loans, age), rng.random(rows)
        ends = np.isnan(label) & (age <= ages) & (draw < default + repayment)
        ages[ends], label[ends] = age, (draw < default)[ends]
    return loans.assign(entry=entry, age=ages, TARGET=label)[ages >= entry].reset_index(drop=True)


def loan_months(loans):
    """A row for each loan and age at which it is at risk, with its label only at the last."""
    months = loans.loc[loans.index.repeat(loans["age"] - loans["entry"] + 1)]
    now = months["entry"] + months.groupby(level=0).cumcount()
    return months.assign(age=now, TARGET=months["TARGET"].where(now == months["age"]))
