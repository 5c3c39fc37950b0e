import datetime

import pandas as pd
import pytest
from helpers import partitioned, told

import loan_analytics as la

DAYS = pd.Series(pd.date_range("2016-01-13", periods=100, freq="5D")).sample(frac=1, random_state=0)
TIMES = pd.DataFrame(
    {
        "dates": DAYS,
        "zoned": DAYS.dt.tz_localize("Asia/Tokyo"),
        "text": DAYS.dt.strftime("%d/%m/%y"),
        "months": DAYS.dt.strftime("%b-%Y").astype("category"),
        "compact": DAYS.dt.strftime("%Y%m%d").astype(int),
        "compact months": DAYS.dt.strftime("%Y%m").astype(int),
    }
)
LATER = DAYS.index[DAYS >= "2017"].tolist()


def later(frame, column, start):
    train, test = la.train_test_split(frame, by_time=column, test_from=start)
    assert len(train) + len(test) == len(frame)
    return list(test.index)


@pytest.mark.parametrize("column", TIMES)
def test_testing_from_a_date(column):
    for start in "2017-01", datetime.date(2017, 1, 1), 2017, 201701:
        assert later(TIMES, column, start) == LATER
    assert later(partitioned(TIMES), column, "2017-01-01") == LATER


def test_serial_numbers_and_plain_numbers():
    serial = (DAYS - pd.Timestamp("1899-12-30")).dt.days
    frame = pd.DataFrame({"serial": serial, "days": serial - 42736})
    with told("Excel's dates"):
        assert later(frame, "serial", "2017-01") == LATER
    assert later(frame, "serial", 42736) == later(frame, "days", 0) == LATER
    assert later(frame, "days", "0") == LATER
    with pytest.raises(la.InputError, match="as a number"):
        later(frame, "days", "2017-01")


@pytest.mark.parametrize(
    ("column", "start", "message"),
    [
        ("text", "2016-01-13", "no training rows: 'text' runs from 2016-01-13 to 2017-05-22"),
        ("compact", "2018", "no test rows"),
        ("dates", "soon", "'soon' in 'test_from"),
        (None, "2017", "by_time"),
    ],
)
def test_a_start_that_gives_no_split(column, start, message):
    with pytest.raises(la.InputError, match=message):
        later(TIMES, column, start)


def test_two_digit_years_do_not_lie_in_the_future():
    years = [f"28-Feb-{year % 100:02}" for year in range(1962, 2012)]
    with told("read as 1962 to 2011"):
        test = la.train_test_split(partitioned(pd.DataFrame({"day": years})), by_time="day")[1]
    assert test["day"].compute().tolist() == years[-10:]
