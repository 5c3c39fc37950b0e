import numpy as np
import pandas as pd
import pytest
from helpers import partitioned, told

import loan_analytics as la
from loan_analytics.models.fitted import Fitted

MODELS = [la.Scorecard, la.BinnedBayes, la.RiskKNN]


def lines(model, column):
    return model.table().query("column == @column").set_index("bin")


def test_given_bins(book):
    rules = {
        "RATE": {"edges": [20, 10]},
        "home": {"groups": [["own", "Hypothèque"]]},
        "guarantor": {"groups": [[True], [0]]},
    }
    binner = la.WoEBinner(rules=rules).fit(*book)
    X = book[0]
    assert lines(binner, "rate")["count"].tolist() == [*np.bincount(X["rate"].astype(int) // 10), 0]
    assert lines(binner, "home")["count"].tolist() == [*np.bincount(X["home"] == "Rent"), 0]
    assert lines(binner, "guarantor")["count"].iloc[0] == X["guarantor"].sum()
    with told("'Rnt', which no training row has. Did you mean 'Rent'"):
        la.WoEBinner(rules={"home": {"groups": [["Rnt"], ["Own"]]}}).fit(*book)


@pytest.mark.parametrize("edges", [None, list(range(500, 9000, 500))])
@pytest.mark.parametrize("trend", ["rising", "falling"])
@pytest.mark.filterwarnings("ignore:.*break the .* trend")
def test_a_trend_holds_on_learnt_and_given_bins(book, trend, edges):
    binner = la.WoEBinner(rules={"employed": {"trend": trend, "edges": edges}}).fit(*book)
    woe = lines(binner, "employed")["woe"].iloc[:-1]
    assert woe.is_monotonic_decreasing if trend == "rising" else woe.is_monotonic_increasing
    assert trend == "rising" or np.ptp(woe) > 1
    assert edges is None or len(woe) == len(edges) + 1


def test_limits_on_learnt_bins(book):
    rules = {"rate": {"max_bins": 3}, "employed": {"min_share": 0.3}, "home": {"max_bins": 2}}
    table = la.WoEBinner(rules=rules).fit(*book).table().query("count > 0").groupby("column")
    assert table.size()[["rate", "home"]].tolist() == [3, 2]
    assert table["count"].min()["employed"] >= 1200 and table.size()["employed"] > 1


@pytest.mark.parametrize("kind", MODELS)
def test_what_blanks_and_other_categories_earn(book, kind):
    X, y = book[0][["rate", "home"]].copy(), book[1]
    X.loc[y[y == 0].index[:200], "rate"] = np.nan  # the safest of all
    new = pd.DataFrame({"rate": [np.nan, 24.9, 15, 15], "home": ["Own", "Own", "Typo", "Rent"]})
    rules = {"rate": {"blank": "worst"}, "home": {"other": "worst"}}
    blank, highest, typo, rent = kind(rules=rules).fit(X, y).predict_proba(new)[:, 1]
    assert blank == highest and typo == rent
    assert kind().fit(X, y).predict_proba(new)[0, 1] < 0.2
    neutral = la.WoEBinner(rules={"rate": {"blank": "neutral"}}).fit(X, y)
    assert neutral.transform(new)[0, 0] == 0


@pytest.mark.parametrize("kind", [la.WoEBinner, *MODELS])
def test_derived_columns_equal_those_made_by_hand(book, kind):
    (X, y), rng = book, np.random.default_rng(0)
    start = pd.Series(
        pd.Timestamp("1995-01-01") + pd.to_timedelta(rng.integers(999, size=len(X)), "D")
    )
    end = (start + pd.to_timedelta(X["employed"], "D")).where(X.index > 50)
    raw = pd.DataFrame({"a": X["rate"], "b": rng.choice([0, 1, 2, 999], len(X))})
    b = raw["b"].replace(999, np.nan)
    whole_months = [
        np.nan if pd.isna(z) else 12 * (z.year - a.year) + z.month - a.month - (z.day < a.day)
        for a, z in zip(start, end, strict=True)
    ]
    by_hand = raw.assign(
        r=raw["a"] / b.replace(0, np.nan),
        d=raw["a"] - b,
        days=(end - start).dt.days,
        m=whole_months,
    )
    rules = {"r": {"ratio": ["a", "B"]}, "d": {"difference": ["a", "b"]}}
    rules |= {"days": {"days": ["start", "end"]}, "m": {"months": ["start", "end"]}}
    raw = raw.assign(start=start.dt.strftime("%d/%m/%Y"), end=end)
    model = kind(rules=rules, special_codes={"b": 999}).fit(partitioned(raw), partitioned(y))
    expected = kind(special_codes={"b": 999}).fit(by_hand, y)
    method = "transform" if kind is la.WoEBinner else "predict_proba"
    found = getattr(model, method)(raw)
    np.testing.assert_allclose(found, getattr(expected, method)(by_hand), atol=1e-9)
    assert (getattr(model, method)(raw[77:78]) == found[77]).all()
    if kind is la.WoEBinner:
        assert list(model.set_output(transform="pandas").transform(raw)) == list(by_hand)


@pytest.mark.parametrize("kind", MODELS)
def test_keep_forces_a_column_in(book, kind):
    X, y = book[0].assign(noise=np.random.default_rng(5).random(4000)), book[1]
    assert "noise" in Fitted(kind().fit(X, y)).exclusion_reasons
    assert "noise" in Fitted(kind(rules={"noise": {"keep": True}}).fit(X, y)).inputs.columns


def test_learnt_bins_as_rules_give_the_same_card(xy):
    steering = {"DAYS_BIRTH": {"trend": "rising"}, "ORGANIZATION_TYPE": {"other": "worst"}}
    card = la.Scorecard(rules=steering, max_columns=6).fit(*xy)
    rules = Fitted(card).binning.as_rules(card.coefficients()["column"])
    rules = {name: rules.get(name, {}) | steering.get(name, {}) for name in rules | steering}
    assert la.Scorecard(rules=rules, max_columns=6).fit(*xy).table().equals(card.table())


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"rte": {}}, "Did you mean 'rate'"),
        ({"rate": {"edge": [1]}}, "rules.rate.edge` is unknown. Did you mean 'edges'"),
        ({"rate": {"trend": "raising"}}, "rules.rate.trend.*Did you mean 'rising'"),
        ({"rate": {"edges": [1, 1]}}, "distinct numbers"),
        ({"rate": {"min_share": 5}}, "less than 1"),
        ({"rate": [1, 2]}, "valid dictionary"),
        ({"rate": {"ratio": ["rate", "employed"]}}, "a name of its own"),
        ({"new": {"ratio": ["rate", "employd"]}}, "Did you mean 'employed'"),
        ({"new": {"ratio": "rate"}}, "two columns"),
        ({"new": {"days": ["home", "home"]}}, "not a date"),
        ({"home": {"groups": ["Own", "Rent"]}}, "lists of categories"),
        ({"home": {"groups": [["Own"], ["OWN"]]}}, "another group"),
        ({"home": {"trend": "rising"}}, "'home' must hold numbers"),
        ({"rate": {"keep": True}, "home": {"keep": True}}, "max_columns is 1"),
    ],
)
def test_mistakes(book, rules, message):
    with pytest.raises(la.InputError, match=message):
        la.Scorecard(rules=rules, max_columns=1).fit(*book)
