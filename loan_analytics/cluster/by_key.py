"""Let rows meet by key, such as a loan's id, within one table or across two.

Keys compare as in `to_keys`: 1001, 1001.0 and ' 01001' are one key, and so are AB1 and ab1.

- Where one side fits in a worker, the other side's blocks look their keys up in a `KeyIndex` of
  it. No row moves, so the index, order and partitioning stay, and a very common key does no harm.
- Otherwise `to_parcels` cuts each block into a parcel for each bucket of keys, and `gather` brings
  a bucket's parcels to one task. The caller decides what a parcel holds, and so how small it is.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from loan_analytics.cluster.computing import persist
from loan_analytics.cluster.partitions import Lazy, as_lazy, map_blocks, map_objects
from loan_analytics.core.errors import InputError, listing
from loan_analytics.core.values import TEXT, factorize, is_numeric, to_keys, to_text

_WHOLE_NUMBER = "-?[0-9]{1,18}"
_MOST_BUCKETS = 256  # so that a bucket's number is one byte, which sorts quickly
_BLOCKS_PER_BUCKET = 5
_FEW_PARTITIONS = 16  # whose shuffle takes a few hundred tasks
_ROWS_PER_TASK = 8_000_000
_PARCELS = pd.DataFrame({"bucket": pd.Series(dtype="int64"), "parcel": pd.Series(dtype=object)})
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)
_BYTE_WEIGHTS = pd.util.hash_array(np.arange(256)).astype(np.uint16)


class KeyIndex:
    """Finds ids of any type among keys, which come from `to_keys` and have no blank.

    >>> KeyIndex(to_keys(pd.Series([7, 1001]))).positions(pd.Series([" 01001", "8", "7.0", None]))
    array([ 1, -1,  0, -1])
    """

    def __init__(self, keys: pd.Series) -> None:
        # Most ids are whole numbers, which need no Python string each in the hash table.
        whole = keys.str.fullmatch(_WHOLE_NUMBER).all()
        self._keys = pd.Index(_integers(keys) if whole else keys)
        self._fill_hash_table()

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._fill_hash_table()

    def _fill_hash_table(self) -> None:
        """Fill the index's hash table now: pandas would on first use, which is not thread-safe."""
        if self.is_unique:
            self._keys.get_indexer(self._keys[:1])

    @property
    def is_unique(self) -> bool:
        """Whether no key occurs twice, which `positions` needs."""
        return self._keys.is_unique

    def positions(self, ids: pd.Series) -> np.ndarray:
        """Find each id's place among the keys, or -1 if it is blank or not there."""
        if self._keys.dtype == TEXT:
            return self._keys.get_indexer(to_keys(ids))
        if ids.dtype == np.int64:
            return self._keys.get_indexer(ids)
        keys = to_keys(ids)
        whole = keys.str.fullmatch(_WHOLE_NUMBER).to_numpy(bool)
        positions = np.full(len(ids), -1)
        positions[whole] = self._keys.get_indexer(_integers(keys[whole]))
        return positions


def id_type(dtype: Any) -> Any:
    """Choose the type in which ids travel. Numbers are their own keys, and cheaper than text."""
    if pd.api.types.is_integer_dtype(dtype):
        return np.dtype(np.uint64 if dtype.kind == "u" else np.int64)
    return np.dtype(np.float64) if is_numeric(dtype) else TEXT


def hash_ids(ids: pd.Series, dtype: Any) -> tuple[Any, np.ndarray, np.ndarray]:
    """Give the ids as an array of this `id_type`, a hash of each key, and which are blank.

    Hashes agree only within one type, so two tables whose ids differ in type must both use `TEXT`.
    """
    if dtype == TEXT:
        ids = ids if ids.dtype == TEXT else to_text(ids)
        keys = to_keys(ids)
        return ids.array, _byte_sums(keys), keys.isna().to_numpy()
    blank = ids.isna().to_numpy()
    numbers = (ids.fillna(0) if blank.any() else ids).to_numpy(dtype)
    if dtype.kind == "f":
        numbers = numbers + 0.0  # turns -0.0 into 0.0
    return numbers, numbers.view(np.uint64), blank


def number_ids(arrays: list[Any], dtype: Any) -> tuple[np.ndarray, Any]:
    """Number the keys in these arrays of `hash_ids` from 0 up. Also give an id for each number."""
    if dtype != TEXT:
        return pd.factorize(np.concatenate([np.empty(0, dtype), *arrays]))
    parts = [pd.Series(ids) for ids in arrays] or [pd.Series(dtype=TEXT)]
    codes, spellings = pd.factorize(pd.concat(parts, ignore_index=True), sort=True)
    check_one_case(pd.Series(spellings))
    numbers, _ = pd.factorize(to_keys(pd.Series(spellings)))
    # A key that is spelt in several ways takes the spelling that sorts first.
    _, firsts = np.unique(numbers, return_index=True)
    return numbers[codes], spellings.take(firsts).str.strip().array


def check_one_case(ids: pd.Series) -> None:
    """Refuse ids that differ only in letter case, which may be one loan or two."""
    if is_numeric(ids.dtype):
        return
    distinct = to_text(pd.Series(factorize(ids)[1])).dropna().drop_duplicates()
    capitals = distinct.str.upper()
    if not distinct.equals(capitals) and (twins := capitals.duplicated(keep=False)).any():
        example = distinct[capitals == capitals[twins].min()]
        raise InputError(
            f"The ids {listing(sorted(example))} differ only in letter case. If they are one, "
            f"write them alike; if not, give them ids that differ in more.",
            "ids-differ-in-case",
        )


def bucket_count(blocks: int) -> int:
    """Choose how many buckets suit a table with so many partitions."""
    wanted = _FEW_PARTITIONS * math.ceil(blocks / _BLOCKS_PER_BUCKET / _FEW_PARTITIONS)
    return min(blocks, wanted, _MOST_BUCKETS)


def bucket_positions(hashes: np.ndarray, buckets: int) -> list[np.ndarray]:
    """List the positions in each bucket. This spreads the work, and decides no result."""
    mixed = hashes * _GOLDEN_RATIO  # Fibonacci hashing, in place
    mixed >>= np.uint64(32)
    mixed *= np.uint64(buckets)
    mixed >>= np.uint64(32)
    bucket = mixed.astype(np.uint8)
    order = np.argsort(bucket, kind="stable")
    starts = np.searchsorted(bucket, np.arange(1, buckets).astype(np.uint8), sorter=order)
    return np.split(order, starts)


def to_parcels(pack: Callable[..., list[Any]], rows: Lazy, buckets: int, *others: Any) -> Lazy:
    """Read `rows` once, and keep what `pack(block, *others)` gives: a parcel for each bucket.

    A parcel is any object. Its `__sizeof__` tells a worker what it would gain by spilling.
    """
    parcels = as_lazy(map_blocks(partial(_pack, pack), rows, *others, meta=_PARCELS))
    # Parcels are small, so from here on the number of tasks is what takes the time.
    partitions = min(rows.npartitions, max(_FEW_PARTITIONS, buckets // 2))
    return persist(parcels.repartition(npartitions=partitions))[0]


def first_parcels(partition: pd.DataFrame) -> list[Any]:
    """Pick the first bucket's parcels, one for each block, from a partition of `to_parcels`."""
    return list(partition["parcel"][partition["bucket"] == 0])


def gather(summarise: Callable[[list[Any]], Any], parcels: Any, buckets: int, rows: int) -> Lazy:
    """Keep a box of `summarise(parcels)` for each task, which gets all parcels of its buckets.

    `rows` is how many the parcels hold in all. Let go of `parcels` before waiting for the result,
    so that the workers drop each one once it is used.
    """
    gathered = by_bucket(parcels, buckets, max(1, buckets // math.ceil(rows / _ROWS_PER_TASK)))
    return persist(map_objects(partial(_summarise, summarise), gathered))[0]


def by_bucket(parcels: Any, buckets: int, buckets_per_task: int = 1) -> Lazy:
    """Regroup the parcels, indexed by bucket, into a partition for each bucket or each few."""
    divisions = [*range(0, buckets, buckets_per_task), buckets - 1]
    # The shuffle by tasks moves parcels as they are, and redoes only those that a worker loses.
    return parcels.set_index("bucket", divisions=divisions, shuffle_method="tasks")


def _pack(pack: Callable[..., list[Any]], *blocks: Any) -> pd.DataFrame:
    parcels = pd.Series(pack(*blocks), dtype=object)
    return pd.DataFrame({"bucket": np.arange(len(parcels)), "parcel": parcels})


def _summarise(summarise: Callable[[list[Any]], Any], partition: pd.DataFrame) -> Any:
    return summarise(list(partition["parcel"]))


def _integers(keys: pd.Series) -> np.ndarray:
    return pa.array(keys).cast(pa.int64()).to_numpy()


def _byte_sums(keys: pd.Series) -> np.ndarray:
    """Hash the ids weakly, but without making a Python string for each row."""
    text = pa.array(keys.fillna(""), pa.large_string())
    text = text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text
    _, offsets, data = text.buffers()
    ends = np.frombuffer(offsets, np.int64)[text.offset :][: len(text) + 1]
    running = np.zeros(data.size + 1, np.uint16)
    np.cumsum(_BYTE_WEIGHTS[np.frombuffer(data, np.uint8)], dtype=np.uint16, out=running[1:])
    return np.diff(running[ends]).astype(np.uint64)
