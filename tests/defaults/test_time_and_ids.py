"""A history never sees the future, and each loan and borrower is counted once."""

import re
import sqlite3
from contextlib import closing
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from helpers import command

import loan_analytics as la

pytestmark = pytest.mark.filterwarnings("ignore::loan_analytics.InputWarning")


def attempt(work):
    """Its result and no words, or None and the words of its refusal. A warning is no fix."""
    try:
        return work(), ""
    except la.InputError as error:
        return None, str(error)


def features(rows, applications, **options):
    options = {"key": "customer", "time": "booked", "as_of": "applied"} | options
    rows, applications = pd.DataFrame(rows), pd.DataFrame(applications)
    return attempt(lambda: la.History(rows, **options).features(applications))


def gives(found, column, values):
    return found is not None and np.allclose(found[column], values, equal_nan=True)


def lifetimes(rows=2000):
    random = np.random.default_rng(0)
    x = random.normal(size=rows).round(2)
    default, repaid = random.geometric(0.01 * np.exp(x)), random.geometric(0.02, rows)
    age = np.minimum(np.minimum(default, repaid), random.integers(1, 49, rows))
    label = np.select([default == age, repaid == age], [1, 0], np.nan)
    return pd.DataFrame({"loan_id": range(rows), "x": x, "age": age, "TARGET": label})


def lifetime_model():
    loans = lifetimes()
    return la.LifetimeScorecard().fit(loans[["x"]], loans.TARGET, age=loans.age)


def sqlite_column(values, kind, **options):
    with closing(sqlite3.connect("book.db")) as database, database:
        database.execute(f"CREATE TABLE loans (ratio {kind})")
        database.executemany("INSERT INTO loans VALUES (?)", [(each,) for each in values])
    query = "SELECT * FROM loans"
    return la.read_loans("sqlite:///book.db", query=query, **options).compute()["ratio"]


# A history lets the future in


def test_zones_that_agree_only_in_winter_let_no_later_row_in():
    # In July, 11:30 in UTC is 12:30 in London: after the application.
    booked = pd.to_datetime(["2023-01-10 09:00", "2023-07-10 11:30"], utc=True)
    applied = pd.to_datetime(["2023-01-10 12:00", "2023-07-10 12:00"]).tz_localize("Europe/London")
    found, said = features(
        {"customer": [1, 2], "booked": booked, "owed": 50}, {"customer": [1, 2], "applied": applied}
    )
    assert gives(found, "count", [1, 0]) or "applied" in said


def test_unix_seconds_against_milliseconds_let_no_later_row_in():
    rows = {"customer": 1, "booked": [1_590_000_000, 1_690_000_000], "owed": [10, 900]}
    found, said = features(rows, {"customer": [1], "applied": 1_600_000_000_000})
    assert gives(found, "count", [1]) or "applied" in said


def test_the_first_day_of_1970_as_no_date_does_not_tell_who_never_pays():
    # When they applied, neither of the first two had settled. Only the first ever would.
    rows = {
        "customer": [1, 2, 3],
        "booked": "2022-03-01",
        "settled": ["2023-05-01", "1970-01-01", "2022-12-22"],
    }
    found, said = features(rows, {"customer": [1, 2, 3], "applied": "2023-01-01"})
    assert gives(found, "settled_last", [np.nan, np.nan, 10]) or "settled" in said


def test_a_quarter_that_is_not_over_does_not_count():
    # A row for the month 2023-05 would not count either.
    rows = {"customer": 1, "booked": ["2023Q1", "2023Q2"], "arrears": [0, 700]}
    found, said = features(rows, {"customer": [1], "applied": "2023-05-15"})
    assert gives(found, "arrears_max", [0]) or "booked" in said


# A window is not as long as was asked


def test_a_window_on_dates_of_six_digits_is_in_days():
    rows = {"customer": 1, "booked": [970105, 971120, 971230], "owed": [1, 2, 4]}
    found, said = features(rows, {"customer": [1], "applied": 980110}, windows=[90])
    assert gives(found, "count_90", [2]) or "booked" in said


def test_a_window_of_three_months_is_not_one_of_three_days():
    rows = {"customer": [1], "booked": "2023-05-01", "owed": 5}
    applications = {"customer": [1], "applied": "2023-06-01"}
    found, said = features(rows, applications, windows=[np.timedelta64(3, "M")])
    if found is None:
        assert "window" in said
    else:
        assert found.filter(regex="^count_").iloc[0].tolist() == [1]


# One borrower gets another's rows


def test_a_key_of_two_columns_is_not_taken_for_a_pair_of_names():
    keys = {"branch": [1, 1, 2, 2], "customer": [1, 2, 1, 2]}
    found, said = features(
        keys | {"booked": "2022-01-01", "owed": [1, 2, 4, 8]},
        keys | {"applied": "2023-01-01"},
        key=["branch", "customer"],
    )
    assert gives(found, "owed_sum", [1, 2, 4, 8]) or ("branch" in said and "customer" in said)


def test_keys_that_differ_in_case_are_not_merged():
    keys = {"customer": ["k7Qp000012xTb", "k7Qp000012xTB"]}
    found, said = features(
        keys | {"booked": "2022-01-01", "owed": [0, 900]}, keys | {"applied": "2023-01-01"}
    )
    assert gives(found, "owed_sum", [0, 900]) or re.search("(?i)customer|k7qp", said)


# Lifetimes


def test_lifetime_notices_a_row_for_each_month_of_a_loan():
    loans = lifetimes()
    months = loans.loc[loans.index.repeat(loans.age)].reset_index(drop=True)
    seen = months.groupby("loan_id").cumcount() + 1
    months.assign(age=seen, TARGET=months.TARGET.where(seen == months.age)).to_csv(
        "months.csv", index=False
    )
    done = command("lifetime months.csv --id loan_id --age age --out out")
    if not (done.returncode == 2 and "loan_id" in done.stderr):
        model = la.load_model("out/models/lifetime-scorecard.model")
        truth = la.default_curve(loans)["incidence"][24]
        assert np.mean(model.cumulative_risk(loans, [24])) == pytest.approx(truth, rel=0.15)


def test_ages_in_another_order_meet_their_own_loans():
    # They do if X is a dask frame.
    loans = lifetimes()
    X, ages = loans[["x"]], loans.age.sort_values()
    model, said = attempt(lambda: la.LifetimeScorecard().fit(X, loans.TARGET, age=ages))
    if not re.search("(?i)index|order", said):
        right = lifetime_model().cumulative_risk(X, [12])
        assert np.allclose(model.cumulative_risk(X, [12]), right)


def test_forecast_takes_a_decimal_as_a_number():
    model, book = lifetime_model(), lifetimes()[:3]
    terms = {"age": 6, "balance": 1000, "remaining": 24}
    found = la.forecast(model, book, lgd=Decimal("0.45"), rate=Decimal("0.07"), **terms)
    assert np.allclose(found, la.forecast(model, book, lgd=0.45, rate=0.07, **terms))


def test_lifetime_on_a_wide_table_prints_no_warning_of_pandas():
    loans = lifetimes()
    noise = np.random.default_rng(1).normal(size=(len(loans), 120))
    wide = pd.DataFrame(noise + loans[["x"]].to_numpy()).round(2).add_prefix("bureau_")
    loans.join(wide).to_csv("wide.csv", index=False)
    done = command("lifetime wide.csv --id loan_id --age age --out out")
    assert done.returncode == 0
    assert "PerformanceWarning" not in done.stderr


# Cross-validation


def test_a_stratified_study_spreads_few_defaults_over_the_folds():
    # Twelve defaults are left to train on: two or more for each fold.
    x = np.random.default_rng(0).normal(size=500).round(2)
    loans = pd.DataFrame({"x": x, "TARGET": 0})
    loans.loc[loans.x.nlargest(90).index[::6], "TARGET"] = 1
    for seed in range(3):
        found = la.run_study(loans, models="scorecard", stratify=True, folds=5, seed=seed)
        assert 0 <= found.summary["models"]["scorecard"]["cv_auc"] <= 1


# Files and databases that state their types


def test_days_that_pandas_saved_as_periods_keep_their_weekday():
    monday = pd.PeriodIndex(["2023-03-06"] * 4, freq="D")
    pd.DataFrame({"applied": monday, "TARGET": [0, 1, 0, 0]}).to_parquet("loans.parquet")
    done = command("counts loans.parquet --weekday applied")
    assert "monday" in done.stdout.lower() or (done.returncode == 2 and "applied" in done.stderr)


def test_a_word_for_a_blank_far_down_a_sqlite_column_is_read_as_it_is_near_the_top():
    found = sqlite_column([0.25] * 40_000 + ["NaN"], "REAL")
    assert pd.to_numeric(found, errors="coerce").sum() == 10_000


def test_integers_that_sqlite_kept_as_bytes_are_not_taken_for_categories():
    # Python's sqlite3 stores NumPy's integers so.
    values = [np.int64(each).tobytes() for each in (610, 700, 655)]
    found, said = attempt(lambda: sqlite_column(values, "INTEGER"))
    assert "ratio" in said or found.tolist() == [610, 700, 655]
