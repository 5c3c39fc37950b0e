import re
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from helpers import cuts, partitioned
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import xlogy

import loan_analytics as la
from loan_analytics.binning.evidence import (
    BIN_COST,
    SMALL_BIN_COST,
    TURN_COST,
    best_cuts,
    bin_costs,
    weights_of_evidence,
)


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    rows = 20_000
    frame = pd.DataFrame(
        {
            "rising": rng.normal(size=rows),
            "valley": 1e9 + rng.normal(size=rows),
            "days": rng.choice([-10, -5, 365243, np.nan], rows),
            "kind": rng.choice(
                ["a", "b", "rare", "rarer", None], rows, p=[0.5, 0.4, 0.002, 0.001, 0.097]
            ),
        }
    )
    log_odds = frame["rising"] + 0.5 * (frame["valley"] - 1e9) ** 2 + (frame["kind"] == "a") - 3
    return frame.assign(y=(rng.random(rows) < 1 / (1 + np.exp(-log_odds))).astype(int))


def fitted(rows, **options):
    return la.WoEBinner(**options).fit(rows.drop(columns="y"), rows["y"])


def bins_of(binner, column):
    table = binner.table()
    return table[table["column"] == column].set_index("bin")


@settings(max_examples=10)
@given(cuts)
def test_bins_ignore_the_partitioning_and_the_order(table, shares):
    expected = fitted(table).table()
    assert fitted(partitioned(table.sort_values("rising"), shares)).table().equals(expected)


def test_shapes(table):
    binner = fitted(table)
    rising = bins_of(binner, "rising")["rate"].dropna()
    assert len(rising) > 5 and rising.is_monotonic_increasing
    directions = np.sign(bins_of(binner, "valley")["rate"].dropna().diff().dropna())
    assert directions.is_monotonic_increasing and set(directions) == {-1, 1}


def test_rows_are_scored_as_the_table_shows(table):
    binner = fitted(table, special_codes={"days": 365243}, edges={"rising": [0, 1]})
    woe = binner.transform(partitioned(table)).compute()
    y = table["y"]
    for column, label, rows in [
        ("days", "365243 (special)", table["days"] == 365243),
        ("days", "(blank)", table["days"].isna()),
        ("kind", "(blank)", table["kind"].isna()),
        ("rising", "[0, 1)", table["rising"].between(0, 1, inclusive="left")),
    ]:
        shown = bins_of(binner, column).loc[label]
        goods, bads = rows[y == 0].mean(), rows[y == 1].mean()
        assert (shown["count"], shown["defaults"]) == (rows.sum(), y[rows].sum())
        assert shown["woe"] == pytest.approx(np.log(goods / bads))
        assert shown["iv"] == pytest.approx((goods - bads) * np.log(goods / bads))
        assert (woe[column][rows] == shown["woe"]).all()
    assert binner.information_values_["kind"] == pytest.approx(bins_of(binner, "kind")["iv"].sum())


def test_unseen_values_and_pure_bins():
    frame = pd.DataFrame({"kind": ["good"] * 50 + ["bad"] * 50, "y": [0] * 50 + [1] * 50})
    woe = fitted(frame).transform(pd.DataFrame({"kind": [" good", "bad", "new", None]}))
    assert woe.ravel() == pytest.approx([np.log(101), -np.log(101), 0, 0])


def test_rare_categories_share_a_bin(table):
    rows = table["kind"].isin(["rare", "rarer"])
    shown = bins_of(fitted(table), "kind").loc["(other)"]
    assert (shown["count"], shown["defaults"]) == (rows.sum(), table["y"][rows].sum())


def test_a_weight_counts_as_repeated_rows(table):
    weights = np.random.default_rng(1).integers(3, size=len(table))
    lazy = partitioned(table)
    weighted = la.WoEBinner().fit(lazy.drop(columns="y"), lazy["y"], sample_weight=weights)
    assert weighted.table().equals(fitted(table.loc[table.index.repeat(weights)]).table())


@settings(max_examples=200)
@given(
    pairs=st.lists(st.tuples(st.integers(0, 60), st.integers(0, 60)), min_size=2, max_size=7),
    trend=st.sampled_from([None, "rising", "falling", "peak", "valley"]),
    most=st.sampled_from([None, 1, 2, 3]),
)
def test_merging_finds_the_best_of_all_merges(pairs, trend, most):
    counts = np.array(pairs, dtype=float) + np.array([[10, 1]] + [[0, 0]] * (len(pairs) - 1))
    totals = counts.sum(axis=0)
    shapes = {None: "u*d*|d*u*", "rising": "u*", "falling": "d*", "peak": "u*d*", "valley": "d*u*"}

    def penalised_likelihood(starts):
        merged = np.add.reduceat(counts, [0, *starts])
        (goods, bads), rows = merged.T, merged.sum(axis=1)
        rises = -np.diff(weights_of_evidence(merged, totals)).round(12)
        steps = "".join("d-u"[int(step) + 1] for step in np.sign(rises))
        if rows.min() < 10 or len(rows) > (most or 99) or not re.fullmatch(shapes[trend], steps):
            return -np.inf
        costs = np.where(rows < 30, SMALL_BIN_COST, BIN_COST).sum()
        costs += TURN_COST * (trend is None and len(set(steps)) == 2)
        return (xlogy(bads, bads / rows) + xlogy(goods, goods / rows)).sum() - costs

    merges = (c for n in range(len(counts)) for c in combinations(range(1, len(counts)), n))
    found = best_cuts(counts, totals, bin_costs(counts.sum(axis=1), 10, 30), trend, most)
    assert penalised_likelihood(found) == pytest.approx(max(map(penalised_likelihood, merges)))
