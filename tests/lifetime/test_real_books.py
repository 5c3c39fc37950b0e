"""The figures of docs/benchmarks.md for the economy, losses and prices."""

import numpy as np
import pandas as pd
import pytest
from helpers import REAL, needs_real_data

import loan_analytics as la

pytestmark = [needs_real_data, pytest.mark.filterwarnings("ignore::loan_analytics.InputWarning")]


def test_lending_club_with_the_change_in_unemployment():
    jobs = la.Driver(
        REAL / "UNRATE.csv", date="DATE", value="UNRATE", trend="rising", form="change"
    )
    options = {"target": "outcome", "bad": "Charged Off", "good": "Fully Paid", "id": "id"}
    options |= {"start": "issue_d", "end": "ended", "term": "term"}
    options |= {"exposure": "exposure", "lost": "lost", "backtest": "2009-12,2010-12,2011-12"}
    loans = pd.read_csv(REAL / "lending-club-lives.csv.gz")
    past = la.run_lifetime(loans, **options, economy={"jobs": jobs})
    year = past.tables["backtest"].query("months == 12")
    assert past.summary["yearly_error"] <= 0.06 and year["defaults"].tolist() == [475, 857, 1710]
    np.testing.assert_allclose(year["predicted"], year["defaults"], rtol=0.15)

    futures = {
        name: pd.read_csv(REAL / f"fed-{name}.csv").rename(columns={"Unemployment rate": "UNRATE"})
        for name in ("baseline", "severe")
    }
    terms = {"age": 6, "balance": "funded_amnt", "remaining": 30, "as_of": "2025-12"}
    terms |= {"scenarios": futures, "weights": dict.fromkeys(futures, 0.5)}
    losses = la.forecast(past.models["lifetime-scorecard"], loans, **terms).sum()
    assert losses["loss_lifetime_severe"] > 1.2 * losses["loss_lifetime_baseline"]


def test_multifamily_from_its_tape_to_a_forecast(blank_charts, tmp_path):
    tape = {"id": "lnno", "month": "quarter", "status": "mrtg_status", "start": "dt_fund"}
    tape |= {"bad": [200, 300, 450], "closed": 500, "balance": "amt_upb_endg"}
    la.run_portfolio(REAL / "multifamily-tape.zip", **tape).save(tmp_path)
    series = {"date": "DATE", "value": "UR", "trend": "rising", "region": {"code_st": "State"}}
    past = la.run_lifetime(
        loans := REAL / "multifamily-loans.csv",
        labels=tmp_path / "lifetimes.parquet",
        id="lnno",
        age="age",
        start="dt_fund",
        term="dt_mty",
        economy={"jobs": la.Driver(REAL / "state-unemployment.csv", **series)},
    )
    assert past.summary["yearly_error"] <= 0.45
    terms = {"age": "age", "balance": "balance", "remaining": "dt_mty", "lgd": 0.3}
    terms |= {
        "amortisation": "cnt_amtn_per",
        "as_of": "2016-03",
        "labels": tmp_path / "open.parquet",
    }
    ahead = la.run_forecast(past.models["lifetime-scorecard"], loans, **terms)
    assert (ahead.summary["loans"], ahead.summary["warnings"]) == (past.summary["open"], [])


def test_mortgage_losses():
    table = pd.read_csv(REAL / "mortgage-losses.csv")
    X, y, predicted = table.iloc[:, :2], table["lgd_time"], np.zeros(len(table))
    for test in (table.index % 5 == fold for fold in range(5)):
        predicted[test] = la.LossScorecard().fit(X[~test], y[~test]).predict(X[test])
    assert 1 - ((y - predicted) ** 2).mean() / y.var(ddof=0) >= 0.19


def test_approving_by_expected_profit_beats_the_best_cutoff():
    loans = pd.read_csv(REAL / "lending-club-lives.csv.gz")
    start, end = (pd.PeriodIndex(loans[name], freq="M").asi8 for name in ("issue_d", "ended"))
    age, y = pd.Series(end - start), loans["outcome"] == "Charged Off"
    X = loans.drop(columns=["id", "issue_d", "ended", "outcome", "exposure", "lost"])
    offer = {"amount": "funded_amnt", "term": "term", "rate": "int_rate", "cost_of_funds": 0.07}
    parts = []
    for test in (loans.index % 5 == fold for fold in range(5)):
        model = la.LifetimeScorecard().fit(X[~test], y[~test], age=age[~test], term="term")
        parts.append(la.price(model, X[test], **offer, lgd=0.92))
    prices = pd.concat(parts).sort_index()

    # A loan pays until the month of its end, and then repays or loses what it owes.
    rate, lent, discount = loans["int_rate"] / 12, loans["funded_amnt"], 1 / (1 + 0.07 / 12)
    payment, paid = (
        lent * rate / (1 - (1 + rate) ** -loans["term"]),
        (age - y).clip(0, loans["term"]),
    )
    owed = lent * (1 + rate) ** paid - payment * ((1 + rate) ** paid - 1) / rate
    earned = payment * discount * (1 - discount**paid) / (1 - discount) - lent
    earned += owed * np.where(y, 0.08 * discount**age, discount**paid)
    approved = prices["expected_profit"] > 0
    assert (
        earned[approved].sum()
        >= 10.5e6
        > 9e6
        > earned[prices["risk_lifetime"].argsort()].cumsum().max()
    )
    assert abs((prices["expected_profit"] - earned)[approved].sum()) < 0.01 * lent[approved].sum()
