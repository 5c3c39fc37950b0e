"""The table as workers keep it, before and after dask has spilled or moved it."""

import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from dask.sizeof import sizeof
from helpers import cuts, partitioned
from hypothesis import given

import loan_analytics as la
from loan_analytics.core.values import TEXT
from loan_analytics.study.loading import Packed, PackedTable

ROWS = 40
KINDS = pd.DataFrame(
    {
        "ref": pd.array([f"00{n}" for n in range(ROWS)], TEXT),
        "small, then large": np.arange(ROWS) ** 2,
        "beyond float32": 2**53 + np.arange(ROWS),
        "halves": np.resize([0.5, np.nan, -1.5], ROWS),
        "long": np.arange(ROWS) / 3,
        "whole or blank": pd.array(np.resize([10**9 + 1, None], ROWS), "Int64"),
        "flag": np.arange(ROWS) % 3 == 0,
        "text": pd.array(np.resize(["b", None, "Hypothèque"], ROWS), TEXT),
        "category": pd.Categorical(np.resize(["x", "y"], ROWS)),
        "day": pd.date_range("2020-01-01", periods=ROWS),
        "zoned": pd.date_range("2020-01-01", periods=ROWS, tz="Europe/Paris"),
        "objects": [Decimal(n) for n in range(ROWS)],
    }
)


def moved(block):
    return pickle.loads(pickle.dumps(block))


def as_values(column):
    return [None if pd.isna(value) else value for value in column]


@pytest.mark.parametrize("length", [0, ROWS])
def test_a_block_that_was_moved_twice_gives_the_same_columns(length):
    block = Packed.from_block("ref", KINDS[:length])
    other = moved(moved(block))
    assert other.dtypes() == block.dtypes() and other.checksum == block.checksum
    for name, dtype in block.dtypes().items():
        for rows in None, np.arange(0, length, 3):
            one, two = (pd.Series(each.column(name, dtype, rows)) for each in (block, other))
            pd.testing.assert_series_equal(one, two)


@given(cuts)
def test_every_value_is_kept_under_any_partitioning(shares):
    table = PackedTable.load(partitioned(KINDS, shares), "ref")
    found = table[list(KINDS)].compute(scheduler="sync")
    for name in KINDS:
        assert as_values(found[name]) == as_values(KINDS[name]), name


def test_dask_sees_that_a_spilled_block_has_shrunk(loans):
    block = Packed.from_block("SK_ID_CURR", loans)
    assert sizeof(moved(block)) < sizeof(block) / 2
    assert sizeof(block) < loans.memory_usage(deep=True).sum() / 2


@pytest.mark.parametrize("id", ["SK_ID_CURR", None])
def test_a_study_of_a_spilled_table_is_the_same(loans, id, monkeypatch):
    table = partitioned(loans[:1500] if id else loans[:1500].drop(columns="SK_ID_CURR"))
    plain = la.run_study(table, models=["knn", "scorecard"])
    pack = Packed.from_block
    monkeypatch.setattr(Packed, "from_block", lambda *given: moved(pack(*given)))
    spilled = la.run_study(table, models=["knn", "scorecard"])
    assert spilled.summary == plain.summary and spilled.predictions.equals(plain.predictions)
