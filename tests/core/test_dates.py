import datetime
import json
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
from helpers import cuts, partitioned
from hypothesis import given

import loan_analytics as la
from loan_analytics.reading import dates
from loan_analytics.reading.dates import DateStyle, are_compact_dates, period_labels, to_dates

DAYS = pd.Series(pd.date_range("1962-02-28", "2011-12-31", freq="97D", unit="us"), name="day")
WRITTEN = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%y", "%d-%b-%y", "%d%b%Y", "%A, %B %d, %Y"]
FORMS = {form: DAYS.dt.strftime(form) for form in WRITTEN} | {
    "compact": DAYS.dt.strftime("%Y%m%d").astype(int),
    "compact floats": DAYS.dt.strftime("%Y%m%d").astype(float),
    "serial": (DAYS - pd.Timestamp("1899-12-30")).dt.days,
    "objects": DAYS.dt.date,
    "arrow": DAYS.dt.date.astype("date32[pyarrow]"),
    "zoned": DAYS.dt.tz_localize("Asia/Tokyo"),
    "categories": DAYS.dt.strftime("%d %b %y").astype("category"),
}


def read(*values):
    column = pd.Series(values, name="day")
    return to_dates(column, DateStyle.infer(column)).tolist()


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_dates_and_keeps_blanks(form):
    column = FORMS[form].reindex(range(len(DAYS) + 1))
    style = DateStyle(**json.loads(json.dumps(asdict(DateStyle.infer(column)))))
    pd.testing.assert_series_equal(to_dates(column, style), DAYS.reindex(column.index))
    assert to_dates(column[:0], style).dtype == DAYS.dtype


@given(cuts)
def test_the_style_ignores_the_partitioning(shares):
    column = FORMS["%d.%m.%y"]
    style = DateStyle.infer(partitioned(column.to_frame(), shares)["day"])
    assert style == DateStyle.infer(column) and "1962 to 2011" in style.note


@pytest.mark.parametrize(
    ("first", "last"), [(1962, 2011), (1925, 2008), (1930, 1960), (2007, 2026), (2020, 2056)]
)
def test_the_column_chooses_the_century(monkeypatch, first, last):
    monkeypatch.setattr(dates, "_this_year", lambda: 2026)
    years = list(range(first, last + 1))
    column = pd.Series([f"Feb-{year % 100:02}" for year in years])
    style = DateStyle.infer(column)
    assert to_dates(column, style).dt.year.tolist() == years
    later = pd.Series([f"Feb-{(last + 5) % 100:02}"])
    assert to_dates(later, style).dt.year.tolist() == [last + 5]


def test_months_and_clocks():
    april = read("Apr-2015", "2015-04", "4/2015", 201504, "2015Q2", "Q2 2015", "April 15")
    assert set(april) == {datetime.datetime(2015, 4, 1)}
    evening = ["2015-04-01T18:00:00-08:00", "1 Apr 2015 6:00 PM", "01APR2015:18:00:00", 42095.75]
    assert set(read(*evening)) == {datetime.datetime(2015, 4, 1, 18)}


@pytest.mark.parametrize("value", ["soon", "2015-02-30", 20151301, 7, "2015-01-01 25:00"])
def test_what_is_no_date_is_named(value):
    with pytest.raises(la.InputError, match=f"'{value}' in 'day' is not a date"):
        read("2015-01-01", value)


def test_blank_words_are_blanks():
    assert pd.isna(read("2015-01-01", "N/A", " ", "#VALUE!", "-")[1:]).all()


def test_later_rows_are_not_read_in_another_order():
    with pytest.raises(la.InputError, match="ambiguous"):
        to_dates(pd.Series(["03/04/2015"]), DateStyle())
    with pytest.raises(la.InputError, match="03/25/2015"):
        to_dates(pd.Series(["03/25/2015"]), DateStyle(day_first=True))


def test_numbers_that_are_dates():
    assert are_compact_dates(FORMS["compact"]) and are_compact_dates([201912, 202001, np.nan])
    for numbers in [], [20200131, 20200132], [200000, 200100], [2015], FORMS["serial"], [202001.5]:
        assert not are_compact_dates(numbers)


@pytest.mark.parametrize("period", ["month", "quarter", "year"])
def test_period_labels_equal_pandas(period):
    labels = period_labels(DAYS.reindex(range(len(DAYS) + 1)), period)
    expected = DAYS.dt.to_period({"month": "M", "quarter": "Q", "year": "Y"}[period]).astype(str)
    assert labels[:-1].tolist() == expected.tolist() == sorted(expected)
    assert pd.isna(labels.iloc[-1])
