"""Lifetimes, snapshots, balances and exclusions, against the definitions, loan by loan."""

from collections import Counter, defaultdict
from types import SimpleNamespace

import dask
import numpy as np
import pandas as pd
import pytest
from helpers import REAL, cuts, needs_real_data, partitioned, told
from hypothesis import given, settings
from hypothesis import strategies as st

import loan_analytics as la
from loan_analytics.cluster import by_key
from loan_analytics.tapes import labels as frames
from loan_analytics.tapes import tables

COLUMNS = {"id": "loan", "month": "month", "status": "status"}
RULES = {"bad_from": 90, "closed": "C", "exit": "exit", "exit_bad": "loss", "exit_closed": "paid"}
RULES["vanished"] = "unknown"
BANDS = {"5": "1 to 29", "20": "1 to 29", "30": "30 to 89", "45": "30 to 89", "90": "90 or more"}
quietly = pytest.mark.filterwarnings("ignore::loan_analytics.core.errors.InputWarning")


@pytest.fixture(autouse=True)
def small_tapes_take_the_path_of_large_ones(monkeypatch):
    monkeypatch.setattr(by_key, "_ROWS_PER_TASK", 20)
    with dask.config.set(scheduler="sync"):
        yield


def random_tape(seed):
    random, rows = np.random.default_rng(seed), []
    for loan in range(random.integers(1, 30)):
        first, status = random.integers(0, 10), random.choice(["0", "X"])
        start = first + random.choice([0, 0, -2, -9, 1])
        for month in range(first, first + random.integers(1, 16)):
            if random.random() < 0.25:
                status = random.choice(["0", "0", "X", "X", "C", *BANDS])
            exit = random.choice([None, "running", "paid", "loss"], p=[0.48, 0.48, 0.02, 0.02])
            balance = random.integers(-100, 10**6) / random.choice([100, 7], p=[0.99, 0.01])
            if month == first or random.random() < 0.85:
                balance = balance if random.random() < 0.8 else np.nan
                rows.append((3 * loan, month, status, exit, start, balance))
    return pd.DataFrame(rows, columns=["loan", "month", "status", "exit", "start", "balance"])


def loans_of(rows):
    for name, own in rows.groupby("loan"):
        by_month = {row.month: row for row in own.itertuples()}
        bad = [m for m, row in by_month.items() if row.status == "90" or row.exit == "loss"]
        closed = [m for m, row in by_month.items() if row.status == "C" or row.exit == "paid"]
        months = {"default": min(bad, default=np.inf), "closed": min(closed, default=np.inf)}
        yield SimpleNamespace(id=name, start=own["start"].iloc[0], rows=by_month, **months)


def outcome(loan, opens, ends, strict):
    seen = {row.status for month, row in loan.rows.items() if opens <= month <= ends}
    if min(loan.rows) > ends or (opens == -np.inf and min(loan.rows) > loan.start + 2):
        return "joined_late"
    if loan.default <= ends:
        return 1
    if loan.closed > ends and max(loan.rows) < ends:
        return "vanished"
    if strict and seen <= {"X", "C"}:
        return "inactive"
    return "indeterminate" if strict and seen & {"30", "45"} else 0


def lifetime(loan):
    month, target = max(loan.rows), np.nan
    if loan.default < np.inf:
        month, target = loan.default, 1
    elif loan.closed < np.inf:
        month, target = loan.closed, 0
    ages = (max(0, each - loan.start) for each in (min(loan.rows), month))
    return [loan.id, loan.start, *ages, target]


def running(loan, as_of):
    if (row := loan.rows.get(as_of - 1)) and min(loan.default, loan.closed) >= as_of:
        return [loan.id, as_of, max(0, row.month - loan.start), row.status, row.balance]
    return None


def cohort_lines(loans, last):
    lives, incidence, survival = [lifetime(loan)[2:] for loan in loans], 0, 1
    known = [{m: r.balance for m, r in a.rows.items() if pd.notna(r.balance)} for a in loans]
    lent = sum(balances[min(balances)] for balances in known if balances)
    for age in range(last - max(loan.start for loan in loans) + 1):
        at_risk = sum(entry <= age <= end for entry, end, _ in lives) or np.inf
        ended = Counter(target for _, end, target in lives if end == age)
        incidence += survival * ended[1] / at_risk
        survival *= 1 - (ended[0] + ended[1]) / at_risk
        lost = sum(
            balances.get(max((m for m in balances if m <= loan.default), default=None), 0)
            for loan, balances in zip(loans, known, strict=True)
            if loan.default - loan.start <= age
        )
        yield [incidence, lost / lent if lent else np.nan]


def assert_same(found, rows):
    expected = pd.DataFrame(rows, columns=found.columns)
    found = found.astype({"status": str}) if "status" in found else found
    pd.testing.assert_frame_equal(found.reset_index(drop=True), expected, check_dtype=False)


@quietly
@settings(max_examples=15)
@given(
    seed=st.integers(0, 10**6),
    shares=cuts,
    shuffled=st.booleans(),
    months=st.integers(1, 8),
    every=st.integers(1, 5),
    strict=st.booleans(),
)
def test_results_follow_the_definitions(seed, shares, shuffled, months, every, strict):
    rows = random_tape(seed)
    loans, last = list(loans_of(rows)), rows["month"].max()
    if shuffled:
        rows = pd.concat([rows, rows[::3]]).sample(frac=1, random_state=0, ignore_index=True)
    options = {"inactive": "X", "indeterminate_from": 30} if strict else {}
    options |= {"start": "start", "balance": "balance", "bands": [1, 30, 90]}
    tape = la.Tape(partitioned(rows, shares), **COLUMNS, **RULES, **options)

    assert_same(tape.lifetimes().compute(), list(map(lifetime, loans)))
    book = [running(loan, last + 1) for loan in loans]
    assert_same(tape.open_loans().compute(), list(filter(None, book)))
    snapshots = [
        [*row, target]
        for loan in loans
        for as_of in range(last - months + 1, -1, -every)[::-1]
        if (row := running(loan, as_of))
        and (target := outcome(loan, as_of, as_of + months - 1, strict)) in (0, 1)
    ]
    assert_same(tape.snapshots(months, every).compute(), snapshots)

    labelled = [
        [a.id, a.start, outcome(a, -np.inf, a.start + months, strict)]
        if a.start + months <= last
        else [a.id, a.start, "too_young"]
        for a in loans
    ]
    found = tape.labels(months).compute()
    assert_same(found, [row for row in labelled if row[2] in (0, 1)])
    assert +Counter(found.attrs) == Counter(row[2] for row in labelled if row[2] not in (0, 1))

    cohorts, moves = defaultdict(list), Counter()
    for loan in loans:
        cohorts[loan.start // 3].append(loan)
        for month, row in loan.rows.items():
            if after := loan.rows.get(month + 1):
                move = tuple(BANDS.get(each.status, each.status) for each in (row, after))
                moves[move] += np.array([1, np.nan_to_num(row.balance)])
    lines = [line for _, own in sorted(cohorts.items()) for line in cohort_lines(own, last)]
    assert_same(tape.vintages()[["incidence", "balance_rate"]], lines)
    rolls = tape.roll_rates().replace({"under 1": "0"}).set_index(["from", "to"]).sort_index()
    assert rolls.index.tolist() == sorted(moves)
    assert_same(rolls[["loans", "balance"]], [moves[move] for move in sorted(moves)])
    shares = rolls["balance"] / rolls.groupby("from")["balance"].transform("sum")
    assert np.allclose(rolls["balance_share"], shares, equal_nan=True)


@quietly
def test_many_snapshots_stay_in_several_sorted_partitions(monkeypatch):
    rows = random_tape(2).astype({"loan": str})
    whole = la.Tape(rows, **COLUMNS, **RULES).snapshots(2, 1).compute()
    for limit in ("_MOST_ROWS_IN_ONE", "_ROWS_PER_PARTITION"):
        monkeypatch.setattr(frames, limit, 30)
    parts = la.Tape(partitioned(rows), **COLUMNS, **RULES).snapshots(2, 1)
    assert parts.npartitions > 1 and parts.dtypes.equals(whole.dtypes)
    pd.testing.assert_frame_equal(parts.compute().reset_index(drop=True), whole)


def test_a_blank_balance_is_counted_and_a_cleared_one_is_the_last_owed():
    rows = [("a", 1, 0, 5), ("a", 2, 3, 0), ("b", 1, 0, 15), ("b", 2, 0, None)]
    tape = la.Tape(
        pd.DataFrame(rows, columns=[*COLUMNS.values(), "owed"]),
        **COLUMNS,
        bad_from=3,
        balance="owed",
    )
    with told("blank balance.*: 1"):
        assert tape.vintages()["balance_rate"].tolist() == [0, 0.25]


def test_an_id_named_like_a_result_does_not_replace_it():
    rows = pd.DataFrame({"entry": 7, "month": [1, 2], "status": [0, 3]})
    found = la.Tape(rows, **COLUMNS | {"id": "entry"}, bad_from=3).lifetimes().compute()
    assert found[["entry_id", "entry"]].to_numpy().tolist() == [[7, 0]]


@quietly
@needs_real_data
def test_the_card_tape():
    rows = la.read_loans(REAL / "card-tape.zip")
    tape = la.Tape(rows, id="ID", month="MONTHS_BALANCE", status="STATUS", bad_from=2, closed="C")
    snapshots = tape.snapshots().compute()
    assert snapshots["TARGET"].agg(["size", "sum"]).tolist() == [35_637, 406]
    assert snapshots.query("as_of == -11")["TARGET"].agg(["size", "sum"]).tolist() == [12_673, 113]
    ends = tape.lifetimes().compute()["TARGET"].fillna(-1).value_counts()
    assert ends.to_dict() == {1: 667, 0: 22_321, -1: 22_997}
    incidence = tables.whole_curve(tape._scan())["incidence"][[12, 24, 48]]
    assert incidence.round(5).tolist() == [0.01322, 0.01758, 0.02234]


@needs_real_data
def test_the_instalment_tape():
    columns = {"id": "SK_ID_PREV", "month": "MONTHS_BALANCE", "status": "SK_DPD"}
    closure = {"exit": "NAME_CONTRACT_STATUS", "exit_closed": "Completed"}
    tape = la.Tape(la.read_loans(REAL / "instalment-tape.zip"), **columns, **closure, bad_from=90)
    assert tape.labels().compute()["TARGET"].agg(["size", "sum"]).tolist() == [19_571, 50]
    band = tables.bands(tape._scan()).set_index("band").loc["30 to 59"]
    assert (band["loans"], round(band["defaults"] / band["loans"], 2)) == (198, 0.56)


def test_snapshots_warn_that_inactive_loans_are_left_out_by_their_future():
    rows = pd.DataFrame({"loan": [*"aaabbb"], "at": [1, 2, 3] * 2, "late": [*"XXXX03"]})
    tape = la.Tape(rows, id="loan", month="at", status="late", bad_from=3, inactive="X")
    with pytest.warns(UserWarning, match="snapshots as inactive: 1. That goes by the months after"):
        assert tape.snapshots(months=2).compute()["loan"].tolist() == ["b"]
