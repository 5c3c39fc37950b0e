"""Pack a block of a tape into a few narrow parcels, so that each loan's rows can meet.

A parcel holds the block's rows for one bucket of loans. An id is kept once for each run of
its rows. Any other value is a code of a byte or two, kept once if the whole block shares it.
"""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from loan_analytics.errors import InputError
from loan_analytics.reading.dates import without_clock
from loan_analytics.values.categories import (
    TEXT,
    factorize,
    key_of,
    to_categories,
    to_keys,
    to_text,
)
from loan_analytics.values.numbers import is_numeric

BUCKET, PARCEL = "bucket", "parcel"
MOST_BUCKETS = 256
_MOST_WORDS = {"status": 10_000, "exit": 1000, "month": 100_000, "start": 100_000}
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_BYTE_WEIGHTS = pd.util.hash_array(np.arange(256)).astype(np.uint16)


@dataclass(frozen=True)
class Contents:
    """What some blocks hold."""

    rows: int
    blank_ids: int
    words: dict[str, Counter[str]]  # by role, the rows of each spelling; blanks have none

    @classmethod
    def merged(cls, parts: list["Contents"]) -> "Contents":
        words: dict[str, Counter[str]] = {}
        for role in {role for part in parts for role in part.words}:
            words[role] = sum((part.words[role] for part in parts if part.words), Counter())
            _check_few(role, len(words[role]))
        return cls(sum(p.rows for p in parts), sum(p.blank_ids for p in parts), words)


@dataclass(frozen=True)
class Parcel:
    rows: int
    packed_ids: Any  # of each run: text, or numbers, or the steps between integers
    first_id: np.ndarray | None  # from which those steps are taken
    lengths: np.ndarray  # of each run
    codes: dict[str, np.ndarray]  # into the block's words, by role; -1 for a blank
    block: Contents

    def ids(self) -> Any:
        if self.first_id is None:
            return self.packed_ids
        return self.first_id + np.cumsum(self.packed_ids, dtype=np.int64)

    def __sizeof__(self) -> int:
        """Lets a worker know what it would gain by spilling."""
        return sum(each.nbytes for each in (self.packed_ids, self.lengths, *self.codes.values()))


def id_type(dtype: Any) -> Any:
    if pd.api.types.is_integer_dtype(dtype):
        return np.dtype(np.uint64 if dtype.kind == "u" else np.int64)
    return np.dtype(np.float64) if is_numeric(dtype) else TEXT


def pack(columns: dict[str, Any], kind: Any, buckets: int, block: pd.DataFrame) -> pd.DataFrame:
    """A row for each bucket. `kind` is the type of the ids."""
    codes, words = {}, {}
    for role in columns.keys() - {"id"}:
        codes[role], words[role] = _coded(role, block[columns[role]])
    heads, lengths = _runs(block[columns["id"]])
    ids, hashes, blank = _identified(heads, kind)
    blank_ids = int(np.broadcast_to(lengths, len(ids))[blank].sum())
    contents = Contents(len(block), blank_ids, words)

    members = _members(hashes, buckets)
    ends = np.cumsum(lengths) if len(ids) < len(block) else None
    parcels = []
    for own in members:
        rows = own if ends is None else _rows_of(ends[own], lengths[own])
        own_codes = {role: _take(values, rows) for role, values in codes.items()}
        own_ids = _narrowed(ids.take(own))
        parcels.append(Parcel(len(rows), *own_ids, _take(lengths, own), own_codes, contents))
    return pd.DataFrame({BUCKET: np.arange(buckets), PARCEL: pd.Series(parcels, dtype=object)})


def contents_of(parcels: pd.DataFrame) -> Contents:
    """Each block counts where its first parcel is, as a partition may hold any of them."""
    return Contents.merged([parcel.block for parcel in parcels[PARCEL][parcels[BUCKET] == 0]])


def _runs(column: pd.Series) -> tuple[pd.Series, np.ndarray]:
    """The value and length of each run of equal values. Where that saves little, one length: 1."""
    if isinstance(column.array, pd.arrays.IntegerArray) and not column.hasnans:
        column = column.astype(column.dtype.numpy_dtype)
    elif pd.api.types.infer_dtype(column) == "string":
        column = column.astype(TEXT)
    if column.dtype == TEXT or (isinstance(column.dtype, np.dtype) and column.dtype != object):
        values = column.array if column.dtype == TEXT else column.to_numpy()
        changes = np.ones(len(values), bool)
        changes[1:] = values[1:] != values[:-1]
        if np.count_nonzero(changes) < len(values) / 2:
            heads = np.flatnonzero(changes)
            return column.take(heads), np.diff(heads, append=len(values))
    return column, np.ones(1, np.int64)


def _coded(role: str, column: pd.Series) -> tuple[np.ndarray, Counter[str]]:
    """Each row's word, or just one for all, and the rows of each word."""
    heads, lengths = _runs(column)
    codes, distinct = factorize(heads)
    values = pd.Series(distinct)
    if role in ("month", "start") and not is_numeric(values.dtype):
        dated = pd.api.types.is_datetime64_any_dtype(values.dtype)
        values = values.dt.strftime("%Y-%m-01") if dated else without_clock(values)
    merged, spellings = to_categories(values)
    _check_few(role, len(spellings))
    words = [spelling for spelling in spellings if key_of(spelling)]
    positions = np.append(pd.Index(words, dtype=object).get_indexer(spellings), -1)
    codes = np.append(positions[merged], -1).astype(np.min_scalar_type(-2 - len(words))).take(codes)
    weights = lengths if len(heads) < len(column) else None
    rows = np.bincount(codes + 1, weights, len(words) + 1)[1:].astype(np.int64)
    if (codes == codes[:1]).all():
        codes = codes[:1].copy()
    elif weights is not None:
        codes = np.repeat(codes, lengths)
    return codes, Counter(dict(zip(words, rows.tolist(), strict=True)))


def _check_few(role: str, distinct: int) -> None:
    if distinct > _MOST_WORDS[role]:
        raise InputError(
            f"The {role} column has more than {_MOST_WORDS[role]:,} different values. Check that "
            f"{role} (--{role}) names the right column."
        )


def _identified(ids: pd.Series, kind: Any) -> tuple[Any, np.ndarray, np.ndarray]:
    """The ids in their type, a number that all spellings of one share, and which are blank."""
    if kind == TEXT:
        ids = ids if ids.dtype == TEXT else to_text(ids)
        keys = to_keys(ids)
        return ids.array, _byte_sums(keys), keys.isna().to_numpy()
    blank = ids.isna().to_numpy()
    numbers = (ids.fillna(0) if blank.any() else ids).to_numpy(kind)
    if kind.kind == "f":
        numbers = numbers + 0.0  # turns -0.0 into 0.0
    return numbers, numbers.view(np.uint64), blank


def _narrowed(ids: Any) -> tuple[Any, np.ndarray | None]:
    """Even long ids mostly lie close to the one before, which halves what a month's file needs."""
    if ids.dtype == np.int64 and len(ids):
        steps = np.diff(ids, prepend=ids[0])
        if np.array_equal(narrow := steps.astype(np.int32), steps):
            return narrow, ids[:1].copy()
    return ids, None


def _byte_sums(keys: pd.Series) -> np.ndarray:
    """A weak hash, but one that makes no Python string for each row."""
    text = pa.array(keys.fillna(""), pa.large_string())
    text = text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text
    _, offsets, data = text.buffers()
    ends = np.frombuffer(offsets, np.int64)[text.offset :][: len(text) + 1]
    running = np.zeros(data.size + 1, np.uint16)
    np.cumsum(_BYTE_WEIGHTS[np.frombuffer(data, np.uint8)], dtype=np.uint16, out=running[1:])
    return np.diff(running[ends]).astype(np.uint64)


def _members(hashes: np.ndarray, buckets: int) -> list[np.ndarray]:
    """The positions in each bucket. This spreads the work, and decides no result."""
    mixed = hashes * _GOLDEN
    mixed >>= np.uint64(32)
    mixed *= np.uint64(buckets)
    mixed >>= np.uint64(32)
    bucket = mixed.astype(np.uint8)
    order, later = np.argsort(bucket, kind="stable"), np.arange(1, buckets).astype(np.uint8)
    return np.split(order, np.searchsorted(bucket, later, sorter=order))


def _rows_of(ends: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    rows = np.repeat(ends - np.cumsum(lengths), lengths)
    rows += np.arange(len(rows))
    return rows


def _take(values: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """A lone value stands for all, and NumPy broadcasts it."""
    return values if len(values) == 1 else values.take(positions)
