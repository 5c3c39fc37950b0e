"""Ordered words, categories without their luck, and limits on bins."""

import numpy as np
import pandas as pd
import pytest
from helpers import partitioned, told
from scipy.special import expit, logit

import loan_analytics as la
from loan_analytics.binning.fine_bins import evident_order

YEARS = ["< 1 year", "1 year", *(f"{n} years" for n in range(2, 10)), "10+ years"]
SUB_GRADES = [letter + digit for letter in "ABCDEFG" for digit in "12345"]
WORDS = ["poor", "fair", "good", "fine", "superb"]
STATES = [f"state {a}{b}" for a in "abcde" for b in "abcdefghij"]


def loans(names, effects, seed=0, rows=8000, shares=None):
    rng = np.random.default_rng(seed)
    places = rng.choice(len(names), rows, p=shares)
    defaulted = rng.random(rows) < expit(np.asarray(effects)[places] - 1.5)
    return pd.DataFrame({"x": np.array(names, object)[places]}), defaulted.astype(int)


def groups_of(model):
    labels = model.table().query("column == 'x'")["bin"]
    return [label.split(" | ") for label in labels if label not in ("(other)", "(blank)")]


@pytest.mark.parametrize(
    "order",
    [
        YEARS,
        SUB_GRADES,
        ["6 weeks", "3 months", "36 months", "5 years"],
        ["<18", "18-25", "26 - 35", "65+"],
        ["Under $10k", "$10k-$20k", "$25,000-49,999", "$100,000 or more"],
        ["(-inf, -5]", "(-5, 0]", "(0, 10]", "(10, inf]"],
        ["< 1.000", "1.000-4.999", "5.000+"],
        ["AAA", "AA+", "AA", "AA-", "A", "BBB"],
    ],
)
def test_evident_orders(order):
    assert evident_order([*order[::-1], "unknown"]) == order


@pytest.mark.parametrize(
    "codes",
    [
        ["A11", "A12", "A14"],
        ["860xx", "309xx"],
        ["Type 1", "Type 2"],
        ["F", "M"],
        ["01", "02", "03"],
        ["2015-01", "2016-02"],
        ["1y", "6m", "3m"],
        ["< 500", "500-999", "1.000-4.999", "5.000+"],
        ["up to 750 €", "up to 3.000 €"],
        ["Car 12 months", "Home 36 months"],
    ],
)
def test_codes_have_none(codes):
    assert evident_order(codes) == []


@pytest.mark.parametrize("model", [la.Scorecard, la.FineScorecard])
@pytest.mark.parametrize("names", [YEARS, SUB_GRADES, WORDS])
def test_only_neighbours_merge_and_a_trend_holds(model, names):
    rng = np.random.default_rng(1)
    shares = np.append(np.full(len(names) - 1, 0.999 / (len(names) - 1)), 0.001)
    X, y = loans(
        names, np.linspace(0, 1, len(names)) + rng.normal(0, 0.3, len(names)), 1, 8000, shares
    )
    rule = {"order": names} if names is WORDS else {}
    groups = groups_of(model(rules={"x": rule}).fit(partitioned(X), y))
    assert [name for group in groups for name in group] == names and len(groups) > 1
    card = model(rules={"x": rule | {"trend": "rising"}}).fit(X, y)
    points = card.points(pd.DataFrame({"x": names}))["x"]
    assert points.is_monotonic_decreasing and np.ptp(points) > 5


def test_words_outside_the_order_stay_apart():
    X, y = loans([*YEARS, "Retired"], [*np.linspace(1, 0, 11), -1.5])
    binner = la.WoEBinner(rules={"x": {"trend": "falling", "max_bins": 4}}).fit(X, y)
    assert groups_of(binner)[3:] == [["Retired"]] and binner.table()["woe"][3] > 1
    with told("order leaves out 'Retired'"):
        la.WoEBinner(rules={"x": {"order": YEARS}}).fit(X, y)


def test_letters_are_grades_unless_their_rates_deny_it():
    graded = la.WoEBinner().fit(*loans(list("ABCDE"), [0, 0.5, 1, 0.9, 0.95]))
    assert "".join(map("".join, groups_of(graded))) == "ABCDE"
    coded = la.WoEBinner(rules={"x": {"max_bins": 2}}).fit(*loans(list("ABCD"), [0, 1, 0, 1]))
    assert groups_of(coded) == [["A", "C"], ["B", "D"]]


@pytest.mark.parametrize("spread", [0.2, 0.6])
def test_many_categories_are_weighed_as_new_rows_will_bear_out(spread):
    fitted, true = [], []
    for seed in range(8):
        effects = np.random.default_rng(100 + seed).normal(0, spread, len(STATES))
        card = la.Scorecard().fit(*loans(STATES, effects, seed))
        log_odds = logit(card.predict_proba(pd.DataFrame({"x": STATES}))[:, 1])
        fitted += list(log_odds - log_odds.mean())
        true += list(effects)
    assert np.polyfit(fitted, true, 1)[0] == pytest.approx(1, abs=0.2)


def test_one_bad_category_stands_out_from_noise():
    X, y = loans(STATES, [1.5] + [0] * 49)
    card = la.Scorecard().fit(partitioned(X), y)
    log_odds = logit(card.predict_proba(pd.DataFrame({"x": STATES}))[:, 1])
    assert log_odds[0] - log_odds[1:].mean() == pytest.approx(1.5, abs=0.4)
    assert log_odds[1:].std() < 0.05


def test_given_groups_are_shrunk_only_if_they_are_mostly_the_learnt_ones():
    X, y = loans(STATES, np.random.default_rng(1).normal(0, 0.3, 50))
    learnt = la.Scorecard().fit(X, y)
    again = la.Scorecard(rules={"x": {"groups": groups_of(learnt)}}).fit(X, y)
    np.testing.assert_array_equal(again.predict_proba(X), learnt.predict_proba(X))
    own = la.WoEBinner(rules={"x": {"groups": [STATES[:25], STATES[25:]]}}).fit(X, y).table()[:2]
    np.testing.assert_allclose(own["woe"], logit(y.mean()) - logit(own["rate"]))


@pytest.mark.parametrize("weights", [None, 7.5])
def test_rules_for_all_columns_yield_to_a_columns_own(book, weights):
    rules = {"*": {"min_defaults": 80, "max_bins": 3, "blank": "worst"}, "rate": {"max_bins": 2}}
    table = la.WoEBinner(rules=rules).fit(*book, sample_weight=weights).table()
    learnt = table[~table["bin"].isin(["(other)", "(blank)"])]
    assert learnt["defaults"].min() >= 80 * (weights or 1)
    sizes = learnt.groupby("column").size()
    assert sizes["rate"] == 2 and sizes.max() == 3
    by_column = table.groupby("column")["woe"]
    pd.testing.assert_series_equal(by_column.last(), by_column.min())


@pytest.mark.parametrize("model", [la.Scorecard, la.FineScorecard, la.BinnedBayes, la.RiskKNN])
def test_a_blank_earns_what_its_group_does(model):
    X, y = loans(["own", "rent", "board", None], [0, 1, 2, 1.5], rows=2000)
    rules = {"x": {"groups": [["own", "(blank)"], ["rent", "board"]]}, "*": {"blank": "worst"}}
    fitted = model(rules=rules).fit(X, y)
    risks = fitted.predict_proba(pd.DataFrame({"x": ["own", None, "N/A", "rent"]}))[:, 1]
    assert risks[0] == risks[1] == risks[2] < risks[3]
    if hasattr(fitted, "table"):
        table, joined = fitted.table().set_index("bin"), ~X["x"].isin(["rent", "board"])
        (line,) = (label for label in table.index if "(blank)" in label)
        assert "own" in line and table["count"].sum() == len(X)
        assert table["woe"][line] == pytest.approx(logit(y.mean()) - logit(y[joined].mean()))


@pytest.mark.parametrize(
    "rules, message",
    [
        ({"*": {"trend": "rising"}}, "can hold only"),
        ({"home": {"order": ["Own"]}}, "must list 2 to 250"),
        ({"home": {"order": ["Own", "own"]}}, "cannot hold 'own'"),
        ({"home": {"order": ["Own", "Rent"], "edges": [1]}}, "keys for numbers or"),
        ({"home": {"groups": [["Own"], ["Rent"]], "trend": "rising"}}, "Give one as order"),
        ({"rate": {"min_defaults": 0.5}}, "min_defaults"),
        ({"rate": {"reasons": "No rate"}}, "valid dictionary"),
        ({"rate": {"reasons": {999: "No rate"}}}, "add it to special_codes"),
    ],
)
def test_mistakes(book, rules, message):
    with pytest.raises(la.InputError, match=message):
        la.WoEBinner(rules=rules).fit(*book)
