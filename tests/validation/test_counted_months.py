"""A tape may count its months in whole numbers, which `portfolio` then writes as `start`."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import loan_analytics as la


def validated(starts, period):
    loans = pd.DataFrame({"start": np.repeat(starts, 10), "pd": 0.5})
    loans = dd.from_pandas(loans.assign(TARGET=loans.index % 2), len(starts))
    return la.validate(loans, risk="pd", by_time="start", period=period).tables["periods"]


def test_counted_months_fall_into_periods_in_their_order():
    periods = validated([100, -13, -24, 0, 11, -1, 24, np.nan], "year")
    assert periods["period"].tolist() == ["-24", "-12", "0", "24", "96", "(blank)"]
    assert periods["loans"].tolist() == [20, 10, 20, 10, 10, 10]


def test_counted_months_and_dates_do_not_mix():
    with pytest.raises(la.InputError, match="not a date"):
        validated(["3", "2020-01"], "month")
