"""`Tape` against the definitions, followed loan by loan in plain Python and pandas."""

from collections import Counter

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from helpers import REAL, cuts, needs_real_data, partitioned, told
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from simulated_tape import make_tape

import loan_analytics as la
from loan_analytics.cluster import by_key
from loan_analytics.core.errors import InputError
from loan_analytics.tapes import labels as frames
from loan_analytics.tapes import tables
from loan_analytics.tapes.tape import Tape

COLUMNS = {"id": "loan", "month": "month", "status": "status"}
RULES = {"bad": ["W"], "bad_from": 2, "closed": ["C"], "exit": "exit", "exit_bad": ["loss"]}
RULES["vanished"] = "unknown"


@pytest.fixture(autouse=True)
def small_tapes_take_the_path_of_large_ones(monkeypatch):
    monkeypatch.setattr(by_key, "_ROWS_PER_TASK", 5)
    with dask.config.set(scheduler="sync"):
        yield


def tape_of(text, columns=("loan", "month", "status"), **options):
    rows = pd.DataFrame([row.split(",") for row in text.split()], columns=list(columns))
    return Tape(partitioned(rows), **COLUMNS | options)


def random_tape(seed):
    random, rows = np.random.default_rng(seed), []
    for loan in range(random.integers(1, 25)):
        first, status = random.integers(0, 15), "0"
        start = first + random.choice([0, 0, -3, 1, np.nan])
        for month in range(first, first + random.integers(1, 14)):
            if random.random() < 0.3:
                status = random.choice(["0", "0", "1", "1", "2", "10", "-1", "C", "X", "W", None])
            exit = random.choice([None, "sold", "loss"], p=[0.96, 0.02, 0.02])
            if month == first or random.random() < 0.9:
                rows.append((7 * loan, month, status, exit, start))
    return pd.DataFrame(rows, columns=["loan", "month", "status", "exit", "start"])


def by_hand(rows, months, length, with_start):
    end, labelled, left_out, cohorts, transitions = (
        rows["month"].max(),
        [],
        Counter(),
        {},
        Counter(),
    )
    outcomes = Counter()
    for loan, own in rows.fillna({"status": "(blank)", "exit": ""}).groupby("loan"):
        given_start = own["start"].iloc[0]
        start = own["month"].min() if not with_start or pd.isna(given_start) else int(given_start)
        bad = own["month"][own["status"].isin(["2", "10", "W"]) | (own["exit"] == "loss")]
        closed = own["month"][(own["status"] == "C") | (own["exit"] == "sold")]
        ages = [min(each, default=np.inf) - start for each in (bad, closed)]
        cohorts.setdefault(start // length * length, []).append((start, *ages))
        if start + months > end:
            left_out["too_young"] += 1
        elif own["month"].min() > start + min(months, 2):
            left_out["joined_late"] += 1
        elif ages[0] <= months or len(closed) or own["month"].max() >= start + months:
            labelled.append([loan, start, int(ages[0] <= months)])
        else:
            left_out["vanished"] += 1
        status = dict(zip(own["month"], own["status"], strict=True))
        transitions.update((status[m], status[m + 1]) for m in status if m + 1 in status)
        for name, since in own.groupby("status")["month"].min().items():
            outcomes[name, "loans"] += 1
            outcomes[name, "defaults"] += (bad >= since).any()
            outcomes[name, "cures"] += any(m > since and s == "0" for m, s in status.items())
            outcomes[name, "closes"] += (closed >= since).any()
    vintages = [
        [cohort, age, len(loans), *(sum(loan[i] <= age for loan in loans) for i in (1, 2))]
        for cohort, loans in sorted(cohorts.items())
        for age in range(end - max(loans)[0] + 1)
    ]
    return labelled, left_out, vintages, transitions, outcomes


ORDERS = {
    "loan": lambda rows: rows,
    "latest first": lambda rows: rows[::-1],
    "month": lambda rows: rows.sort_values("month"),
    "none, with repeats": lambda rows: pd.concat([rows, rows[::3]]).sample(frac=1, random_state=0),
}


@pytest.mark.filterwarnings("ignore::loan_analytics.core.errors.InputWarning")
@settings(max_examples=20)
@given(
    seed=st.integers(0, 10**6),
    shares=cuts,
    order=st.sampled_from(list(ORDERS)),
    months=st.integers(0, 12),
    period=st.sampled_from([("month", 1), ("quarter", 3), ("year", 12)]),
    with_start=st.booleans(),
    ids=st.sampled_from(["int64", "Int32", "float64", "str", "string", "object", "category"]),
)
def test_results_follow_the_definitions(seed, shares, order, months, period, with_start, ids):
    rows = random_tape(seed)
    assume((rows["status"] == "2").any() and rows.drop_duplicates("loan")["exit"].isna().all())
    labelled, left_out, vintages, transitions, outcomes = by_hand(
        rows, months, period[1], with_start
    )
    rows = ORDERS[order](rows).astype({"loan": ids}).reset_index(drop=True)
    tape = Tape(
        partitioned(rows, shares), **COLUMNS, **RULES, start="start" if with_start else None
    )

    found = tape.labels(months).compute()
    assert found["loan"].is_monotonic_increasing
    assert sorted(found.astype({"loan": int}).to_numpy().tolist()) == labelled
    assert +Counter(found.attrs) == left_out
    table = tape.vintages(period[0])
    assert table.drop(columns=["rate", "incidence"]).to_numpy().tolist() == vintages
    assert table["rate"].tolist() == [row[3] / row[2] for row in vintages]
    rolls = tape.roll_rates()
    assert rolls.set_index(["from", "to"])["loans"].to_dict() == transitions
    assert np.allclose(rolls.groupby("from")["share"].sum(), 1)
    if (rows["status"] == "0").any():
        statuses = tables.bands(tape._scan()).set_index("band")
        assert statuses[["loans", "defaults", "cures", "closes"]].stack().to_dict() == outcomes


@pytest.mark.parametrize("ids", ["int64", "str"])
def test_labels_of_many_loans_stay_in_several_sorted_partitions(ids, client, monkeypatch):
    rows = make_tape(300).astype({"loan_id": ids})
    options = {"id": "loan_id", "month": "month", "status": "status"}
    whole = Tape(rows, **options, bad_from=2, closed="C").labels().compute()
    for limit in ("_MOST_ROWS_IN_ONE", "_ROWS_PER_PARTITION"):
        monkeypatch.setattr(frames, limit, 100)
    parts = Tape(partitioned(rows), **options, bad_from=2, closed="C").labels()
    assert parts.npartitions == 3 and parts.dtypes.equals(whole.dtypes)
    pd.testing.assert_frame_equal(parts.compute(scheduler=client).reset_index(drop=True), whole)


def test_many_files_that_dask_fuses_as_it_reads(tmp_path):
    rows = make_tape(100, months=20).assign(balance=1.5, note="wide")
    for month, part in rows.groupby("month"):
        part.to_parquet(tmp_path / f"{month}.parquet")
    options = {"id": "loan_id", "month": "month", "status": "status", "bad_from": 2, "closed": "C"}
    whole, parts = Tape(rows, **options), Tape(dd.read_parquet(tmp_path), **options)
    pd.testing.assert_frame_equal(parts.labels().compute(), whole.labels().compute())
    pd.testing.assert_frame_equal(parts.roll_rates(), whole.roll_rates())


@pytest.mark.parametrize(
    "write",
    [
        lambda dates: dates,
        lambda dates: dates.dt.tz_localize("Asia/Tokyo"),
        lambda dates: dates.dt.date,
        lambda dates: dates.dt.to_period("M"),
        lambda dates: dates + pd.offsets.MonthEnd(0),
        lambda dates: dates.dt.strftime("%Y%m").astype(int),
        lambda dates: dates.dt.strftime("%Y%m%d").astype(float),
        lambda dates: dates.dt.strftime("%m/%d/%Y"),
        lambda dates: dates.dt.strftime("%d.%m.%Y"),
        lambda dates: dates.dt.strftime("%b-%Y"),
        lambda dates: dates.dt.strftime("%Y-%m-%d 10:30"),
    ],
)
def test_months_as_they_are_written(write):
    dates = pd.Series(pd.date_range("2015-11-01", periods=4, freq="MS"))
    rows = pd.DataFrame({"loan": 1, "month": write(dates), "status": [0, 0, 1, 2]})
    tape = Tape(rows, **COLUMNS, bad_from=2)
    assert tape.labels(3).compute().to_numpy().tolist() == [[1, pd.Timestamp("2015-11-01"), 1]]
    assert tape.vintages()[["cohort", "defaults"]].to_numpy().tolist() == [
        ["2015Q4", defaults] for defaults in (0, 0, 0, 1)
    ]


def test_a_spreadsheets_day_numbers_are_no_count_of_months():
    with told("42005 is 2015-01-01"):
        assert tape_of("a,42005,0 a,42036,1").roll_rates()["loans"].tolist() == [1]


def test_spellings_of_one_value_are_one():
    text = "007,1,00 7,2,1.0 7,2,01 7,3,c AB,1,0 AB,2,1 AB,3,C x,3,C x,2,N/A"
    tape = tape_of(text, bad=[1.0], closed="c")
    with told(r"rows: '\(blank\)' \(1\)"):
        assert tape.labels(2).compute()["loan"].tolist() == ["007", "AB"]
    assert tape.roll_rates().drop(columns="share").to_numpy().tolist() == [
        ["0", "1", 2],
        ["1", "C", 2],
        ["(blank)", "C", 1],
    ]


@pytest.mark.parametrize("ids", [[-(2**63), 2**63 - 1, 5], [2**64 - 1, 2**63, 2**53 + 1]])
def test_long_ids_stay_exact(ids):
    rows = pd.DataFrame({"loan": ids * 2, "month": [1, 1, 1, 2, 2, 2], "status": 1})
    found = Tape(rows, **COLUMNS, bad=1).labels(1).compute()
    assert found["loan"].tolist() == sorted(ids)


def test_a_number_that_is_named_as_closed_is_not_bad():
    tape = tape_of("a,1,0 a,2,99 b,1,0 b,2,3", bad_from=3, closed=[99])
    assert tape.labels(1).compute()["TARGET"].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("a,1,3 a,2,Repaid", {"bad": 3, "closed": "Repayd"}, "Did you mean 'Repaid'"),
        ("a,1,0 a,2,2", {"bad_from": 90}, "No row is a default"),
        ("a,1,3 b,1,0 b,2,Lost", {"bad": 3}, "Loans end in the status 'Lost'"),
    ],
)
def test_a_definition_that_does_not_fit_is_refused(text, options, message):
    with pytest.raises(InputError, match=message):
        tape_of(text, **options).labels()


@pytest.mark.parametrize(
    ("text", "options", "note"),
    [
        ("a,201501,0 a,201502,0 b,205102,0", {}, "no row in 431 of those months: '2015-03'"),
        ("a,1,0 a,2,0", {"closed": "C"}, "No row has 'C'"),
        ("a,201503,0 b,201504,0", {}, "two rows running"),
    ],
)
def test_signs_of_missing_rows_are_told(text, options, note):
    with told(note):
        tape_of(text, **options).roll_rates()


def test_a_code_for_no_exit_is_refused():
    with pytest.raises(InputError, match="exit_closed"):
        tape_of("a,1,0,0 a,2,3,0", [*COLUMNS.values(), "exit"], exit="exit", bad_from=3).labels()


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("a,1,0 b,1,0 b,2,0 a,1,X", {}, "loan a in month 1 has status '0' and status 'X'"),
        ("a,1,1 a,2,1 a,3,1 a,2,0", {}, "loan a in month 2 has status '0' and status '1'"),
        ("a,1,0, a,1,0,9", {"exit": "x"}, "status '0' with exit '9' and status '0'"),
        ("a,5,0,1 a,6,0,2", {"start": "x"}, "loan a has 1 and 2"),
        ("a,5,0,2015-01", {"start": "x"}, "Write both as dates"),
        ("a,1,0 ,2,0", {}, "'loan' is blank in 1 of the 2 rows"),
        ("a,1,0 a,,0", {}, "'month' is blank in 1 of the 2 rows"),
        ("a,201512,0 a,201513,0", {}, "'201513' in 'month' is not a date"),
        ("a,01/02/2015,0 a,03/04/2015,0", {}, "ambiguous"),
        ("a,1,0 a,9999,0", {}, "more than 2,400 months"),
        ("", {}, "no rows"),
        ("a,1,0", {"status": "state"}, "no column 'state'"),
        ("a,1,0", {"status": "month"}, "only one part"),
        ("a,1,0", {"bad": "c", "closed": "C"}, "`bad` and `closed`"),
        ("a,1,0", {"closed": "U", "inactive": "u"}, "`closed` and `inactive`"),
        ("a,1,0,9", {"exit": "x", "exit_bad": 9, "exit_closed": "09"}, "`exit_bad` and `exit_cl"),
        ("a,1,0", {"exit_closed": "9"}, "the column of exits"),
        ("a,1,0", {"indeterminate_from": 0}, "below `bad_from`"),
        ("a,1,0", {"bands": ["late"]}, "must be a valid number"),
        ("a,1,0,5 a,2,0,5 a,1,0,6", {"balance": "x"}, "differ in 'x'.*loan a in month 1"),
        ("a,1,0,much", {"balance": "x"}, "must hold numbers"),
        ("a,1,0", {"exit_bad": "9"}, "the column of exits"),
        ("a,1,0", {"bad_from": None}, "Say what counts as a default"),
    ],
)
def test_refusals(text, options, message):
    columns = [*COLUMNS.values(), *(["x"] if "x" in options.values() else [])]
    with pytest.raises(InputError, match=message):
        tape_of(text, columns, **{"bad_from": 0} | options).labels()


def test_a_column_of_balances_is_no_status():
    rows = pd.DataFrame({"loan": 1, "month": 1, "status": np.arange(10_001)})
    with pytest.raises(InputError, match="more than 10,000 different values"):
        Tape(rows, **COLUMNS).roll_rates()


@needs_real_data
def test_the_card_tape():
    rows = la.read_loans(REAL / "card-tape.zip", blocksize="4MB")
    tape = Tape(rows, id="ID", month="MONTHS_BALANCE", status="STATUS", bad_from=2, closed=["C"])
    with told(r"'X' \(209,230\)"):
        found = tape.labels().compute()
    rolls = tape.roll_rates().set_index(["from", "to"])["loans"]
    assert (len(found), found["TARGET"].sum()) == (31_720, 431)
    assert (rolls.sum(), rolls["0", "1"]) == (1_002_590, 7057)


@needs_real_data
def test_the_mortgage_tape():
    rows = la.read_loans(REAL / "mortgage-tape.txt", header=False)
    columns = {"id": "column_1", "month": "column_2", "status": "column_11", "exit": "column_13"}
    tape = Tape(rows, **columns, bad_from=3, exit_bad=["02", "03", "09"])
    with told("No row has '02'"):
        found = tape.labels(36).compute()
    assert (len(found), found["TARGET"].sum()) == (176, 15)
