import numpy as np
import pandas as pd
import pytest
from helpers import partitioned, told

import loan_analytics as la

DAYS = pd.Series(pd.date_range("2014-11-20", periods=90)).sample(frac=1, random_state=0)
FORMS = {
    "datetimes": DAYS + pd.to_timedelta(np.arange(90), unit="min"),
    "text": DAYS.dt.strftime("%d/%m/%Y"),
    "categories": DAYS.dt.strftime("%d-%b-%y %H:%M").astype("category"),
    "objects": DAYS.dt.date,
    "numbers": DAYS.dt.strftime("%Y%m%d").astype(int),
}


def rates(values, labels=None):
    frame = pd.DataFrame({"by": values})
    frame["TARGET"] = np.arange(len(frame)) % 2 if labels is None else labels
    return la.default_rates(partitioned(frame), "by")


@pytest.mark.parametrize("form", FORMS)
def test_many_dates_go_by_month(form):
    labels = DAYS.dt.day % 2
    found = rates(FORMS[form].reindex([*DAYS.index, -1]), [*labels, 1])
    expected = labels.groupby(DAYS.dt.strftime("%Y-%m")).agg(["size", "sum"])
    assert list(found.index) == [*expected.index, "(blank)"]
    assert found[["count", "defaults"]][:-1].to_numpy().tolist() == expected.to_numpy().tolist()


@pytest.mark.parametrize(
    "segments",
    [
        ["Nov-2014", "Dec-2014", "Jan-2015", "Feb-2015"],
        ["31/12/2014", "01/02/2015", "15/02/2015"],
        ["Q4 2014", "Q1 2015"],
        list(pd.period_range("2014-01", periods=30, freq="M").strftime("%b %Y")),
    ],
)
def test_few_dates_and_months_stay_as_written_in_time_order(segments):
    assert list(rates(segments[::-1]).index) == segments


def test_doubts_about_dates_are_told():
    with told("1999 to 2001"):
        assert list(rates(["Jan-01", "Jan-99"]).index) == ["Jan-99", "Jan-01"]
    with told("ambiguous.*not in time order"):
        assert len(rates(["01/02/2015", "02/01/2015"])) == 2


def test_spellings_of_one_value_are_one_segment():
    found = rates(["rent", "Rent", "Own", "Rent ", "N/A", None], [1, 0, 1, None, 0, 1])
    assert found["count"].to_dict() == {"Own": 1, "Rent": 2, "(blank)": 2}
    assert rates(["1 Jan 2015", "2015-01-01", "2015-01-01"])["count"].to_dict() == {"2015-01-01": 3}
    statuses = pd.DataFrame({"TARGET": ["Paid", "paid", "Paid", "Late"]})
    assert la.default_counts(partitioned(statuses)).compute().to_dict() == {"Late": 1, "Paid": 3}


def test_strata_ignore_spelling():
    homes = pd.Series(["Rent", "Own"] * 200)
    mixed = homes.mask(homes.index % 3 == 0, homes.str.upper())
    one, other = (la.train_test_split(c.to_frame("h"), stratify="h")[1] for c in (homes, mixed))
    assert one.index.equals(other.index)


def test_numbers_keep_their_order():
    assert list(rates([10, 2, np.inf, -1]).index) == ["-1", "2", "10", "inf"]
    assert list(rates(pd.to_timedelta([10, 2], unit="D")).index.str[:2]) == ["2 ", "10"]


def test_columns_with_no_value():
    for blanks in [np.nan] * 3, [None] * 3, pd.to_datetime([None] * 3):
        assert rates(blanks)["count"].to_dict() == {"(blank)": 3}


def test_weekdays_of_old_and_numeric_dates():
    days = pd.Series(pd.date_range("1962-02-28", "2011-01-01", freq="400D"))
    expected = days.dt.day_name().str.upper().value_counts().to_dict()
    serials = (days - pd.Timestamp("1899-12-30")).dt.days + 0.5
    for column in days.dt.strftime("%d-%b-%y"), serials, days.dt.strftime("%Y%m%d").astype(float):
        counts = la.weekday_counts(partitioned(column.to_frame("day")), column="day")
        assert counts.compute().to_dict() == expected
