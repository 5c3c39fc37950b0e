"""`price`, against a sum over all the ways in which a loan can end."""

import numpy as np
import pandas as pd
import pytest
from helpers import partitioned
from hypothesis import given, settings
from hypothesis import strategies as st
from simulated_economy import scenario

import loan_analytics as la

ONE = pd.DataFrame({"home": ["own"]})
OFFER = {"amount": "amount", "term": "term", "cost_of_funds": 0.05, "cost": 50, "as_of": "2025-12"}
OFFER |= {"scenarios": {"a": scenario(0), "b": scenario(4)}, "weights": {"a": 0.6, "b": 0.4}}


def profit_by_each_end(default, repayment, rate, term, lgd, funds):
    payment = rate / 12 / (1 - (1 + rate / 12) ** -term)
    owed, paid, running, profit = 1.0, 0.0, 1.0, -1.0
    for month in range(1, term + 1):
        discount = (1 + funds / 12) ** -month
        profit += running * default * (paid + discount * (1 - lgd) * owed)
        owed, paid = owed * (1 + rate / 12) - payment, paid + discount * payment
        profit += running * repayment * (paid + discount * owed)
        running *= 1 - default - repayment
    return profit + running * paid


@settings(max_examples=10)
@given(st.floats(1e-4, 0.03), st.floats(0, 0.05), st.floats(0.01, 0.5), st.integers(1, 90))
def test_the_profit_is_the_mean_over_all_ends(flat, default, repayment, rate, term):
    terms = {"amount": 1000, "term": term, "cost_of_funds": 0.06, "lgd": 0.7, "cost": 3}
    found = la.price(flat(default, repayment), ONE, **terms, rate=rate).iloc[0]
    wanted = 1000 * profit_by_each_end(default, repayment, rate, term, 0.7, 0.06) - 3
    assert found["expected_profit"] == pytest.approx(wanted, abs=1e-7)


def test_at_the_break_even_rate_the_profit_is_0(cyclical, still_open):
    even = la.price(cyclical, still_open, **OFFER)["break_even_rate"]
    assert even.between(0.05, 0.5).all()
    found = la.price(cyclical, partitioned(still_open.assign(even=even)), **OFFER, rate="even")
    np.testing.assert_allclose(found.compute()["expected_profit"], 0, atol=1e-6)


def test_a_loan_that_no_rate_pays_for_gets_a_blank(flat):
    found = la.price(flat(0.2), ONE, amount=1000, term=12, cost_of_funds=0.05, lgd=0.9)
    assert found["break_even_rate"].isna().all()
    assert list(found) == ["risk_lifetime", "expected_loss", "break_even_rate"]


def test_a_price_has_the_risk_and_loss_of_a_forecast(cyclical, still_open):
    shared = {name: OFFER[name] for name in ("as_of", "scenarios", "weights")} | {"rate": 0.05}
    priced = la.price(cyclical, still_open, **OFFER | shared)
    ahead = la.forecast(cyclical, still_open, age=0, balance="amount", remaining="term", **shared)
    np.testing.assert_allclose(priced.iloc[:, :2], ahead[["risk_lifetime", "loss_lifetime"]])


def test_the_command_compares_policies(cyclical, still_open, cli, blank_charts, tmp_path):
    la.save_model(cyclical, model := tmp_path / "a.model")
    still_open.to_csv(offers := tmp_path / "offers.csv", index=False)
    flags = "--amount amount --term term --rate rate --cost-of-funds 0.05 --as-of 2025-12"
    assert cli("price", model, offers, *flags.split(), "--out", tmp_path / "out")[0] == 0
    rows = pd.read_parquet(tmp_path / "out/prices.parquet").sort_values("risk_lifetime")
    profits = rows["expected_profit"]
    best = profits.groupby(rows["risk_lifetime"]).sum().cumsum().max()
    policies = pd.read_csv(tmp_path / "out/tables/policies.csv")["expected_profit"]
    assert policies.tolist() == pytest.approx([profits.sum(), best, profits.clip(0).sum()])
