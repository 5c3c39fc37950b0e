import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from helpers import cuts, partitioned, refused, told
from hypothesis import given, settings
from scipy.stats import binomtest

import loan_analytics as la


def counts_of(function, values, **options):
    frame = pd.DataFrame({"TARGET": values, "WEEKDAY_APPR_PROCESS_START": values})
    counts = function(partitioned(frame), **options).compute()
    return [("blank" if pd.isna(key) else key, count) for key, count in counts.items()]


@given(cuts)
def test_counts_equal_pandas(loans, shares):
    lazy = partitioned(loans, shares)
    assert la.default_counts(lazy).compute().to_dict() == loans["TARGET"].value_counts().to_dict()
    weekdays = la.weekday_counts(lazy).compute()
    assert weekdays.to_dict() == loans["WEEKDAY_APPR_PROCESS_START"].value_counts().to_dict()
    assert weekdays.is_monotonic_decreasing


def test_label_spellings_and_blanks():
    values = ["1.0", ".00", "TRUE", " no", "Yes", "0", None]
    assert counts_of(la.default_counts, values) == [(0, 3), (1, 3), ("blank", 1)]
    assert counts_of(la.default_counts, [True, False, False]) == [(0, 2), (1, 1)]
    assert counts_of(la.default_counts, ["Paid", "Late", "Paid"]) == [("Late", 1), ("Paid", 2)]


@pytest.mark.parametrize(
    "values",
    [
        ["thu", "Thurs.", " WEDNESDAY", None],
        ["2015-12-03", "2015-12-03T23:30:00-08:00", "2015/03/25", None],
        ["12/03/2015", "12/3/15 9:00", "03/25/2015", None],
        ["03.12.2015", "3 Dec 2015", "25.03.2015", None],
        ["Dec 3, 2015", "03-Dec-15", "20150325", None],
        pd.to_datetime(["2015-12-03", "2015-12-03", "2015-03-25", None]),
    ],
)
def test_weekdays(values):
    assert counts_of(la.weekday_counts, values) == [("THURSDAY", 2), ("WEDNESDAY", 1), ("blank", 1)]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["01/02/2015", "03/04/2015"], "ambiguous"),
        (["25/02/2015", "03/25/2015"], "one way"),
        (["Dec-2015"], "no day"),
        (["Funday"], "neither"),
        (["2015-02-30"], "neither"),
        ([1, 2], "neither"),
    ],
)
def test_values_that_give_no_weekday(values, message):
    with pytest.raises(la.InputError, match=message):
        counts_of(la.weekday_counts, values)


def test_label_defaults():
    frame = pd.DataFrame({"status": ["Charged Off", "fully paid", "Current", None, "Default"]})
    options = {"target": "STATUS", "bad": ["charged off", "Default"]}
    both = la.label_defaults(partitioned(frame), **options, good="Fully Paid").compute()
    assert both["status"].to_dict() == {0: 1, 1: 0, 4: 1}
    assert la.label_defaults(frame.drop(2), **options)["status"].tolist() == [1, 0, 1]
    with refused("unnamed-outcomes", "'Current'"):
        la.label_defaults(frame, **options)


def test_default_rates_equal_pandas_and_scipy(loans):
    rates = la.default_rates(partitioned(loans), "NAME_EDUCATION_TYPE")
    expected = loans.groupby("NAME_EDUCATION_TYPE")["TARGET"].agg(["size", "sum", "mean"])
    np.testing.assert_allclose(rates[["count", "defaults", "rate"]], expected)
    for row in rates.itertuples():
        interval = binomtest(row.defaults, row.count).proportion_ci(method="wilson")
        assert (row.low, row.high) == pytest.approx(tuple(interval))
    bands = la.default_rates(loans, "AMT_CREDIT")
    assert 8 <= len(bands) <= 11 and bands["count"].sum() == len(loans)
    assert la.default_rates(loans, "DEF_30_CNT_SOCIAL_CIRCLE").index[-1] == "(blank)"


SPLITS = [{}, {"key": "SK_ID_CURR"}, {"stratify": "TARGET"}, {"by_time": "DAYS_BIRTH"}]


@settings(max_examples=15)
@pytest.mark.parametrize("options", SPLITS, ids=str)
@given(shares=cuts)
def test_the_split_ignores_the_partitioning(loans, options, shares):
    loans = loans[["SK_ID_CURR", "TARGET", "DAYS_BIRTH"]]
    train, test = la.train_test_split(partitioned(loans, shares), **options)
    rows = test["SK_ID_CURR"].compute()
    assert rows.equals(la.train_test_split(loans, **options)[1]["SK_ID_CURR"])
    assert sorted([*train["TARGET"].compute().index, *rows.index]) == list(loans.index)
    assert len(rows) / len(loans) == pytest.approx(0.2, abs=0.02)


def test_stored_splits_stay_reproducible():
    test = la.train_test_split(pd.DataFrame({"id": range(30)}), key="id")[1]
    assert test["id"].tolist() == [0, 20, 28]


def test_seeds_and_later_steps(loans):
    test = la.train_test_split(partitioned(loans))[1]
    expected = test.compute()
    assert not expected.index.equals(la.train_test_split(loans, seed=48)[1].index)
    assert test[test["TARGET"] == 1].compute().equals(expected[expected["TARGET"] == 1])
    assert test.partitions[-1].compute().equals(expected.loc[3200:])


def test_equal_ids_hash_alike():
    ids = pd.Series(np.arange(-50, 500))
    forms = [
        ids,
        ids.astype(float),
        ids.astype(str),
        ids.astype("Int32"),
        ids.map(" {:.1f}".format),
    ]
    sides = [la.train_test_split(form.to_frame("id"), key="id")[1].index for form in forms]
    assert all(side.equals(sides[0]) for side in sides)


@pytest.mark.parametrize("stratify", [None, "TARGET"])
def test_a_borrower_stays_on_one_side(loans, stratify):
    frame = loans.assign(borrower=[f"B{n % 700}" for n in range(len(loans))])
    train, test = la.train_test_split(frame, key="borrower", stratify=stratify)
    assert len(test) and not set(train["borrower"]) & set(test["borrower"])


def test_a_stratified_split_is_exact(loans):
    test = la.train_test_split(loans, stratify="TARGET")[1]
    assert (test["TARGET"].value_counts() - 0.2 * loans["TARGET"].value_counts()).abs().max() <= 1


def test_splits_by_time():
    days = pd.Series(pd.date_range("2014-12-01", periods=200)).sample(frac=1, random_state=0)
    frame = pd.DataFrame({"true": days, "day": days.dt.strftime("%d/%m/%Y")})
    for column in frame:
        train, test = la.train_test_split(frame, by_time=column)
        assert len(test) == 40 and train["true"].max() < test["true"].min()
    months = pd.DataFrame({"month": ["Dec-2015"] * 900 + ["Nov-2015"] * 100})
    with told("covers 90% of the rows"):
        test = la.train_test_split(months, by_time="month")[1]
    assert set(test["month"]) == {"Dec-2015"} and 160 < len(test) < 240
    with pytest.raises(la.InputError, match="no place in time"):
        la.train_test_split(pd.DataFrame({"t": [1, 2, None]}), by_time="t")


@pytest.mark.parametrize("reader", [la.read_loans, dd.read_parquet])
@pytest.mark.parametrize("key", [None, "SK_ID_CURR"])
def test_x_and_y_stay_together_over_many_parquet_files(loans, tmp_path, reader, key):
    dd.from_pandas(loans, npartitions=16).to_parquet(tmp_path, write_index=False)
    train, test = la.train_test_split(reader(tmp_path), key=key)
    expected = la.train_test_split(loans, key=key)[1]
    assert test["TARGET"].compute().tolist() == expected["TARGET"].tolist()
    assert test[["AMT_CREDIT"]].compute()["AMT_CREDIT"].tolist() == expected["AMT_CREDIT"].tolist()
    for rows in (train, reader(tmp_path)):
        model = la.KNNClassifier(1).fit(rows[["SK_ID_CURR", "CNT_CHILDREN"]], rows["TARGET"])
        assert model.score(rows, rows["TARGET"]) == 1
        assert la.evaluate(rows["TARGET"], model.predict_proba(rows)["1"]).auc == 1
