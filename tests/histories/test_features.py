"""`History.features`, against a plain loop over the applications."""

from contextlib import nullcontext

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from earlier_loans import DAY, OPTIONS, lazily, tables

import loan_analytics as la
from loan_analytics.core.notes import collect_notes


@pytest.fixture(autouse=True)
def notes():
    with collect_notes() as said:
        yield said


def by_hand(rows, customer, applied):
    own = rows[(rows["customer"] == customer) & (rows["opened"] < applied)]
    age = (applied - own["opened"]) / DAY
    due, paid = (own[name].mask(own[name] >= applied) for name in ("due", "paid"))
    numbers = {
        "amount": own["amount"],
        "status": pd.to_numeric(own["status"], errors="coerce"),
        "due": (applied - due) / DAY,
        "paid": (applied - paid) / DAY,
        "late": (paid.dt.normalize() - due.dt.normalize()) / DAY,
    }
    found = {"since_last": age.min(), "since_first": age.max()}
    for name, values in numbers.items():
        found[f"{name}_last"] = values[age == age[values.notna()].min()].max()
    for suffix, within in {"": age > 0, "_30": age <= 30}.items():
        found[f"count{suffix}"] = within.sum()
        for name, values in numbers.items():
            for how in "mean", "min", "max":
                found[f"{name}_{how}{suffix}"] = values[within].agg(how)
            found[f"{name}_sum{suffix}"] = values[within].sum(min_count=1)
        for status in "012CX":
            found[f"status_{status}_share{suffix}"] = (own["status"][within] == status).mean()
    return found


@pytest.mark.parametrize("seed", range(2))
def test_features_are_those_of_a_plain_loop(seed):
    rows, applications = tables(seed)
    found = la.History(rows, **OPTIONS).features(applications)
    expected = pd.DataFrame([by_hand(rows, *each) for each in applications.values], found.index)
    assert found.index.equals(applications.index)
    pd.testing.assert_frame_equal(
        found, expected.astype(float), check_like=True, rtol=1e-10, atol=1e-8
    )


def test_order_partitioning_and_spelling_change_no_bit(client):
    rows, applications = tables(2)
    expected = la.History(rows, **OPTIONS).features(applications)
    spelt = rows.sample(frac=1, random_state=0).reset_index(drop=True)
    spelt["customer"] = spelt["customer"].map("{:03}".format)
    spelt["opened"] = spelt["opened"].dt.strftime("%d/%m/%Y %H:%M")
    spelt["paid"] = spelt["paid"].dt.strftime("%Y-%m-%d %H:%M:%S")
    found = la.History(lazily(spelt, 5), **OPTIONS).features(dd.from_pandas(applications, 3))
    assert found.known_divisions
    pd.testing.assert_frame_equal(found.compute(), expected, check_exact=True)


@pytest.mark.parametrize("seed", range(3))
def test_the_future_moves_no_feature(seed):
    rows, applications = tables(seed)
    expected = la.History(rows, **OPTIONS).features(applications)
    last = rows["customer"].map(applications.groupby("customer")["applied"].max())
    changed = rows.assign(paid=rows["paid"].mask(rows["paid"] >= last, last + 99 * DAY))
    changed.loc[rows["opened"] >= last, ["amount", "status"]] = 1e30, "changed"
    added = rows.assign(opened=last, status=[f"new {n % 9}" for n in range(len(rows))])
    found = la.History(pd.concat([changed, added]), **OPTIONS).features(applications)
    pd.testing.assert_frame_equal(found, expected, check_exact=True)


def test_empty_partitions_and_a_repeated_index_do_no_harm():
    rows, applications = tables(1)
    applications = applications.sort_values("customer").set_axis([0] * len(applications))
    rows = rows.sort_values("customer", ignore_index=True)
    history = la.History(lazily(rows, 8).query("customer > 11"), **OPTIONS)
    found = history.features(lazily(applications.reset_index(), 9).query("customer > 10")).compute()
    expected = history.features(applications.query("customer > 10"))
    assert not expected.index.any()
    np.testing.assert_array_equal(found, expected)


def test_the_history_is_read_once():
    rows, applications = tables(0)
    lengths = []
    counted = lazily(rows, 3).map_partitions(lambda b: lengths.append(len(b)) or b, meta=rows[:0])
    la.History(counted, **OPTIONS).features(lazily(applications, 2)).compute()
    assert sum(lengths) == len(rows)


@pytest.mark.parametrize("as_of", [202402, "2024-02-15", pd.Timestamp("2024-02-01")])
def test_windows_of_yyyymm_are_months(as_of):
    rows = pd.DataFrame({"id": 1, "month": [202310, 202311, 202401, 202402], "x": [1, 2, 4, 8]})
    history = la.History(rows, key="id", time="month", as_of="at", windows=[3])
    found = history.features(pd.DataFrame({"id": [1], "at": [as_of]})).iloc[0]
    assert found[["x_sum", "x_sum_3", "since_last", "since_first"]].tolist() == [7, 6, 1, 4]


def test_notes_count_what_does_not_count(notes):
    rows = pd.DataFrame({"id": [1, 1, 1, 1, 9], "day": [-5, 0, 3, None, -1], "loanid": range(5)})
    found = la.History(rows, key="id", time="day").features(pd.DataFrame({"id": [1, 2, None]}))
    assert found.fillna(-1).values.tolist() == [[1, 5, 5], [0, -1, -1], [0, -1, -1]]
    said = " ".join(notes.texts)
    assert "2 of the 5 rows of the history came too late" in said
    assert "1 of the 5 rows of the history have no 'day'" in said
    assert "matches no application" in said and "'9'" in [note.examples for note in notes]
    assert "2 of 3 applications have no rows" in said
    assert "'loanid' (named like an id)" in said


def test_it_warns_of_dates_that_let_no_row_count(notes):
    rows = pd.DataFrame({"id": [1], "at": ["2024-05-01"]})
    applications = pd.DataFrame({"id": 1, "at": ["2024-04-01", "", "NA", None]})
    la.History(rows, key="id", time="at", as_of="at").features(applications)
    late, undated = notes.warnings
    assert "came too late" in late and "3 applications have no 'at'" in undated


def test_text_gives_its_eight_commonest_values_and_free_text_nothing():
    kinds = [letter for n, letter in enumerate("abcdefghij") for _ in range(20 - n)] + ["A "]
    rows = pd.DataFrame({"id": 1, "kind": kinds, "note": [f"no. {n}" for n in range(len(kinds))]})
    found = la.History(rows, key="id").features(pd.DataFrame({"id": [1]}))
    assert list(found) == ["count", *(f"kind_{letter}_share" for letter in "abcdefgh")]
    assert found["kind_a_share"][0] == 21 / len(kinds)


def test_latest_takes_one_row_and_refuses_a_tie_that_differs():
    rows = pd.DataFrame(
        {"id": [*"aaab"], "at": [1, 2, 2, 1], "job": ["x", None, None, "y"], "pay": [5, 6, 6, 7]}
    )
    options = {"key": ["who", "id"], "time": "at", "as_of": "when", "latest": True}
    applications = pd.DataFrame({"who": [*"AAbc"], "when": [2, 3, 2, 2]})
    found = la.History(rows, **options).features(applications)
    assert found["job"].fillna("").tolist() == ["x", "", "y", ""]
    assert found["pay"].fillna(0).tolist() == [5, 6, 7, 0]
    padded = rows.assign(job=["x ", "", None, "y"]), rows
    pd.testing.assert_frame_equal(
        la.History(pd.concat(padded), **options).features(applications), found
    )
    with pytest.raises(la.InputError, match="such as 'A': the first has '6' and '8' in 'pay'"):
        la.History(rows.assign(pay=[5, 6, 8, 7]), **options).features(applications)


@pytest.mark.parametrize("partitions", [1, 3])
def test_latest_is_a_merge_also_where_keys_have_equal_rows(partitions):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"id": rng.permutation(60), "pay": rng.integers(3, size=60)})
    rows["left"] = rng.choice(pd.to_datetime(["2024-02-01", "2024-06-30"]), 60)
    rows["at"] = pd.Timestamp("2024-01-01")
    applications = pd.DataFrame({"id": rng.integers(70, size=90), "on": pd.Timestamp("2024-03-01")})
    history = la.History(lazily(rows, partitions), key="id", time="at", as_of="on", latest=True)
    found, merged = history.features(applications), applications.merge(rows, how="left")
    np.testing.assert_array_equal(found["pay"], merged["pay"])
    days = (merged["on"] - merged["left"]) / DAY
    np.testing.assert_array_equal(found["left"], days.where(days > 0))


@pytest.mark.parametrize(
    ("later", "none"), [(20240915, 0), ("2024-09-15", "0000-00-00"), ("15/09/2024", "never")]
)
def test_a_mark_for_no_date_hides_no_later_date(later, none, tmp_path):
    rows = pd.DataFrame({"id": range(9), "at": "2023-06-01", "lost": [later] + [none] * 8})
    applications = pd.DataFrame({"id": range(9), "on": "2024-03-01"})
    options = {"key": "id", "time": "at", "as_of": "on"}
    with pytest.raises(la.InputError, match=f"'{none}' in 'lost' is not a date"):
        la.History(lazily(rows, 3), **options).features(applications)
    options["special_codes"] = {"lost": none}
    for blanked in rows, rows.assign(lost=[str(later)] + ["-"] * 8):
        found = la.History(blanked, **options).features(applications).filter(like="lost")
        assert "lost_max" in found and found.isna().all(axis=None)


@pytest.mark.parametrize("values", [["500", "1000", "2000"], ["2000"] * 3, ["Golf", "8", "2008"]])
def test_four_digits_are_no_date(values):
    rows = pd.DataFrame({"id": 1, "at": "2024-01-01", "x": values})
    history = la.History(rows, key="id", time="at", as_of="on")
    found = history.features(pd.DataFrame({"id": [1], "on": ["2024-06-01"]}))
    assert found["x_max"][0] == int(values[-1])


@pytest.mark.parametrize("parse", [str, pd.Timestamp])
@pytest.mark.parametrize(("zone", "earlier"), [("-05:00", 0), ("+00:00", 1), ("", None)])
def test_times_with_zones_are_instants(notes, parse, zone, earlier):
    rows = pd.DataFrame({"id": [1], "at": [parse(f"2024-03-01T08:00:00{zone}")]})
    applications = pd.DataFrame({"id": [1], "at": [parse("2024-03-01T12:00:00Z")]})
    with nullcontext() if zone else pytest.raises(la.InputError, match="time zone"):
        found = la.History(rows, key="id", time="at", as_of="at").features(applications)
        assert found["count"].tolist() == [earlier]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"key": ["applied", "customer"]}, "No row of the history matches"),
        ({"as_of": None}, "as_of must name a column of the applications with dates"),
        ({"time": None}, "need its `time`"),
        ({"time": "opend"}, "Did you mean 'opened'"),
        ({"windows": [0]}, "greater than 0"),
        ({"rules": {"amount": {"trend": "rising"}}}, "must derive a column"),
    ],
)
def test_mistakes_are_named(options, message):
    rows, applications = tables(0)
    with pytest.raises(la.InputError, match=message):
        la.History(rows, **OPTIONS | options).features(applications)
