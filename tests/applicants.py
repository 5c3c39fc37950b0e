"""Cards with every sort of column, and applicants who sit on their edges."""

from functools import cache

import numpy as np
import pandas as pd

import loan_analytics as la
from loan_analytics.core.values import blank_out
from loan_analytics.models.fitted import Fitted
from loan_analytics.models.policy import Policy

ODD_NAME = 'o\'k "x" \\ `y` [z] <&>; --'
ODD_VALUES = ["O'Brien", 'say "no"', "back\\slash\\", "'); DROP TABLE t; --", "a<b & 50%", "é", "e"]
FEATURES = ["rate", "employed", "income", "debt", "home", "branch", "guarantor", ODD_NAME]
FEATURES += ["opened", "applied"]
CODES = {"employed": 365243, "home": "XNA"}
POLICY = Policy(cutoff=0.3, grades={"A": 0.1, "B'": 0.4, "C": 1})


@cache
def history():
    rng, rows = np.random.default_rng(3), 5000
    opened = pd.Timestamp("2012-01-01") + pd.to_timedelta(rng.integers(0, 1500, rows), "D")
    waited = rng.integers(0, 900, rows)
    X = pd.DataFrame(
        {
            "rate": rng.integers(50, 250, rows) / 10,
            "employed": np.where(rng.random(rows) < 0.1, 365243.0, rng.integers(0, 9000, rows)),
            "income": np.where(rng.random(rows) < 0.1, -1.0, rng.integers(500, 5000, rows)),
            "debt": rng.integers(0, 3000, rows),
            "home": rng.choice(["Rent", "Own home", "Hypothèque", "XNA"], rows),
            "branch": rng.choice(["00", "01", "03", "030", "0A"], rows),
            "guarantor": rng.random(rows) < 0.4,
            ODD_NAME: rng.choice(ODD_VALUES, rows),
            "opened": opened.strftime("%Y-%m-%d"),
            "applied": (opened + pd.to_timedelta(waited, "D")).strftime("%Y-%m-%d"),
        }
    )
    odds = (X["rate"] - 15) / 5 - X["employed"].clip(0, 9000) / 4000 - X["guarantor"] - waited / 400
    odds += (
        X["home"].map({"Rent": 1, "Hypothèque": -1}).fillna(0) + X["debt"] / X["income"].abs() % 3
    )
    odds += X["branch"].isin(["00", "03"]) + X[ODD_NAME].isin(ODD_VALUES[1::2]) - 1.0
    odds += 2.5 * ((X["rate"] > 15) == (X["home"] == "Rent")) + (X["income"] < 0) - 1
    return X, (rng.random(rows) < 1 / (1 + np.exp(-odds))).astype(int)


@cache
def card_of(kind, time="months"):
    """A "plain", "whole" or "fine" card. Do not change it: the tests share it."""
    rules = {
        "burden": {"ratio": ["debt", "income"], "keep": True, "reason": "Debts & 'income'"},
        "spare": {"difference": ["income", "debt"], "keep": True, "reason": "Debts & 'income'"},
        "income": {"reason": "Low income", "reasons": {-1: "No income"}},
        "rate": {"reason": "A high rate", "reasons": {"(blank)": "Details are missing"}},
        "home": {"reason": "Your home", "reasons": {"(blank)": "Details are missing"}},
        "branch": {"groups": [["00", "03"], ["01", "(blank)"], ["030", "0A"]], "reason": "Branch"},
    }
    rules |= {"waited": {time: ["opened", "applied"], "keep": True}} if time else {}
    options = {"rules": rules, "special_codes": {"income": -1}, "whole_points": kind == "whole"}
    options["reasons_against"] = "best" if kind == "whole" else "average"
    card = la.FineScorecard(pairs=2, **options) if kind == "fine" else la.Scorecard(**options)
    X, y = history()
    card.fit(blank_out(X, {name: [code] for name, code in CODES.items()}), y)
    card._codes_as_blanks = {name: [str(code)] for name, code in CODES.items()}  # as old files have
    return Fitted(card).with_policy(policy=POLICY)


def applicants(card, seed, rows=300):
    rng = np.random.default_rng(seed)
    new = history()[0].sample(rows, random_state=seed).reset_index(drop=True)
    odd = {
        "employed": [365243, 0, np.nan],
        "income": [-1, 0, np.nan, 1000, 2000],
        "debt": [0, 500, 1000],
        "rate": [np.nan, 1e300, -1e300],
        "home": ["RENT", " own  HOME ", "own\u00a0home", "HYPOTHÈQUE", "Hypotheque", "xna", "N/A"],
        "branch": ["3", "3.0", "003", "30", "0", "0.0", "A", "0a", "true", ".", "", None],
        ODD_NAME: ["o'brien", "É", "E", "back\\slash", "a<b & 50", "  ", None],
        "opened": ["2012-02-29", "2011-12-31", "2013-01-31", None],
    }
    for bins in Fitted(card).log_odds.bins:
        if bins.name in ("rate", "employed", "income"):
            odd[bins.name] += [*bins.edges, *np.nextafter(bins.edges, -np.inf)]
    for name, values in odd.items():
        chosen = np.flatnonzero(rng.random(rows) < 0.4)
        new.loc[chosen, name] = [values[n] for n in rng.integers(0, len(values), len(chosen))]
    return new.assign(guarantor=new["guarantor"].astype("boolean").mask(rng.random(rows) < 0.1))


def assert_same_answers(found, expected):
    """Of another engine, whose last bits may differ."""
    for name in found:
        if name in ("risk", "points"):
            np.testing.assert_allclose(found[name].astype(float), expected[name], rtol=1e-12)
        else:
            assert found[name].fillna("").tolist() == expected[name].fillna("").tolist(), name
