import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from helpers import refused
from simulated_lifetimes import loan_months, simulate, true_risks

import loan_analytics as la


@pytest.mark.parametrize("parts", [1, 7])
def test_it_matches_brute_force_on_loan_months(parts):
    loans = simulate(600, seed=parts)
    found = la.default_curve(dd.from_pandas(loans, parts), entry="entry", by="home")
    for home, own in loans.groupby("home"):
        labels = loan_months(own).groupby("age")["TARGET"]
        at_risk, defaults, ended = labels.size(), labels.sum(), labels.count()
        survival = (1 - ended / at_risk).cumprod().shift(fill_value=1)
        curve = found[found["home"] == home].set_index("age").loc[at_risk.index]
        assert curve["at_risk"].tolist() == at_risk.tolist()
        assert curve["repaid"].tolist() == (ended - defaults).tolist()
        np.testing.assert_allclose(curve["incidence"], (survival * defaults / at_risk).cumsum())


def test_late_entry_and_repayment_leave_the_true_curve():
    loans = simulate(20_000, late=0.7)
    curve = la.default_curve(loans, entry="entry").set_index("age")
    for age in (6, 24, 48):
        truth = true_risks(simulate(20_000, late=0), age).mean()
        assert curve.loc[age, "low"] < truth < curve.loc[age, "high"]


def test_words_mean_what_bad_and_good_say():
    loans = pd.DataFrame({"age": [1, 1, 2, 2], "end": ["Paid", "late", "Lost", None], "term": 36})
    found = la.default_curve(loans, target="end", bad="lost", good="paid", by="term")
    assert found[["term", "incidence"]].iloc[-1].tolist() == [36, 0.375]
    with refused("unnamed-outcomes"):
        la.default_curve(loans, target="end", bad="lost")
    with pytest.raises(la.InputError, match="No row has 'Lots'"):
        la.default_curve(loans, target="end", bad="Lots", good="paid")


@pytest.mark.parametrize(
    ("value", "words"),
    [
        (None, "'months' has a blank"),
        (-1, "has -1"),
        (2.5, "has 2.5"),
        (9999, "9999"),
        (1, "entry"),
    ],
)
def test_an_impossible_age_is_refused(value, words):
    loans = pd.DataFrame({"months": [5, value], "seen": 2, "TARGET": [0, 1]})
    with pytest.raises(la.InputError, match=words):
        la.default_curve(loans, age="months", entry="seen")


def test_days_do_not_pass_for_months_nor_a_number_for_a_column():
    loans = pd.DataFrame({"age": [3, 4], "held": pd.to_timedelta([90, 120], "D"), "TARGET": [0, 1]})
    with pytest.raises(la.InputError, match="'held' has days"):
        la.default_curve(loans, age="held")
    with pytest.raises(la.InputError, match="There is no column 0"):
        la.default_curve(loans, entry=0)
