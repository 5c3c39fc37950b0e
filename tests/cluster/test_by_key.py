"""Meeting by key, against a dict of `key_of`."""

import pickle
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import dask
import numpy as np
import pandas as pd
import pytest
from helpers import cuts, partitioned
from hypothesis import given, settings
from hypothesis import strategies as st

from loan_analytics.cluster import by_key
from loan_analytics.core.values import TEXT, key_of, to_keys

SPELLINGS = ["1001", " 01001", "1001.0", "-7", "-0", "0", "3.5", "AB1", "ab1", "9" * 19, "", None]
IDS = [
    pd.Series(SPELLINGS, dtype=TEXT),
    pd.Series(SPELLINGS, dtype="category"),
    pd.Series([1001, -7, 0, 2**53 + 1, 2**53]),
    pd.Series([1001, None, 0], dtype="Int64"),
    pd.Series([1001.0, 3.5, -0.0, 0.0, np.nan]),
    pd.Series([1001, 10**19 - 1], dtype="uint64"),
    pd.Series([], dtype=TEXT),
]


@pytest.mark.parametrize(
    "keys", [["0", "-7", "1001", str(2**53 + 1)], ["ab1", "3.5", "1001"], ["9" * 19, "0"], []]
)
def test_an_index_finds_every_spelling_in_every_type(keys):
    index = by_key.KeyIndex(to_keys(pd.Series(keys, dtype=TEXT)))
    known = {key: position for position, key in enumerate(keys)}
    for ids in IDS:
        expected = [-1 if pd.isna(id) else known.get(key_of(id), -1) for id in ids]
        assert index.positions(ids).tolist() == expected


@pytest.mark.parametrize("prefix", ["", "L"])
def test_threads_share_an_index_that_has_just_arrived(prefix):
    ids = prefix + pd.Series(np.random.default_rng(0).permutation(50_000)).astype(TEXT)
    index = pickle.loads(pickle.dumps(by_key.KeyIndex(to_keys(ids))))
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(index.positions, [ids[-3:]] * 4))
    assert np.array_equal(found, [[49_997, 49_998, 49_999]] * 4)


def pack(dtype, buckets, block):
    ids, hashes, _ = by_key.hash_ids(block["id"], dtype)
    return [ids.take(positions) for positions in by_key.bucket_positions(hashes, buckets)]


def count_rows(dtype, parcels):
    numbers, ids = by_key.number_ids(parcels, dtype)
    return list(zip(map(key_of, ids), np.bincount(numbers).tolist(), strict=True))


@settings(max_examples=10)
@given(which=st.integers(0, 5), seed=st.integers(0, 999), shares=cuts)
def test_all_rows_of_a_key_meet_in_one_task(which, seed, shares):
    ids = IDS[which].dropna()
    ids = ids[~ids.isin(["", "ab1"])].sample(60, replace=True, random_state=seed, ignore_index=True)
    rows, dtype = partitioned(ids.to_frame("id"), shares), by_key.id_type(ids.dtype)
    buckets = by_key.bucket_count(rows.npartitions)
    with dask.config.set(scheduler="sync"), pytest.MonkeyPatch.context() as patch:
        patch.setattr(by_key, "_ROWS_PER_TASK", 5)
        parcels = by_key.to_parcels(partial(pack, dtype, buckets), rows, buckets)
        tasks = by_key.gather(partial(count_rows, dtype), parcels, buckets, len(ids)).compute()
    found = [pair for task in tasks for pair in task]
    assert sorted(found) == sorted(Counter(map(key_of, ids)).items())
