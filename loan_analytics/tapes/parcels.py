"""Pack a block of a tape into narrow parcels, one for each bucket of loans.

An id is kept once for each run of its rows. Any other value is a code of a byte or two, kept once
if the whole block shares it.
"""

from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from loan_analytics.cluster.by_key import bucket_positions, hash_ids
from loan_analytics.core.errors import InputError
from loan_analytics.core.values import TEXT, factorize, is_numeric, key_of, to_categories, to_finite
from loan_analytics.reading.dates import without_clock
from loan_analytics.tapes.codebook import MONTH_BITS, Codebook

_MOST_VALUES = {"status": 10_000, "exit": 1000, "month": 100_000, "start": 100_000}
_BLANK_CENTS = np.iinfo(np.int32).min


@dataclass(frozen=True)
class ValueCounts:
    """What some blocks hold."""

    rows: int
    blank_ids: int
    spellings: dict[str, Counter[str]]  # by role, the rows of each spelling; blanks have none

    @classmethod
    def merged(cls, parts: list["ValueCounts"]) -> "ValueCounts":
        spellings: dict[str, Counter[str]] = {}
        for part in parts:
            for role, rows in part.spellings.items():
                spellings.setdefault(role, Counter()).update(rows)
                _check_few(role, len(spellings[role]))
        return cls(sum(p.rows for p in parts), sum(p.blank_ids for p in parts), spellings)


@dataclass(frozen=True)
class TapeParcel:
    rows: int
    packed_ids: Any  # of each run: text, or numbers, or the steps between integers
    first_id: np.ndarray | None  # from which those steps are taken
    run_lengths: np.ndarray
    codes: dict[str, np.ndarray]  # into the block's spellings, by role; -1 for a blank
    balances: np.ndarray  # whole cents as integers, or else floats; empty if the tape has none
    block: ValueCounts

    def ids(self) -> Any:
        if self.first_id is None:
            return self.packed_ids
        return self.first_id + np.cumsum(self.packed_ids, dtype=np.int64)

    def amounts(self) -> np.ndarray:
        if self.balances.dtype != np.int32:
            return self.balances
        return np.where(self.balances == _BLANK_CENTS, np.nan, self.balances / 100)

    def __sizeof__(self) -> int:
        arrays = [self.packed_ids, self.run_lengths, self.balances, *self.codes.values()]
        return sum(array.nbytes for array in arrays)


def pack(
    columns: dict[str, Any], id_type: Any, buckets: int, block: pd.DataFrame
) -> list[TapeParcel]:
    codes, spellings = {}, {}
    for role in columns.keys() - {"id", "balance"}:
        codes[role], spellings[role] = _encode(role, block[columns[role]])
    run_ids, lengths = _runs(block[columns["id"]])
    ids, hashes, blank = hash_ids(run_ids, id_type)
    blank_ids = int(np.broadcast_to(lengths, len(ids))[blank].sum())
    counts = ValueCounts(len(block), blank_ids, spellings)
    balances = _as_cents(to_finite(block[columns["balance"]])) if "balance" in columns else None

    ends = np.cumsum(lengths) if len(ids) < len(block) else None
    parcels = []
    for runs in bucket_positions(hashes, buckets):
        rows = runs if ends is None else _rows_of(ends[runs], lengths[runs])
        own_codes = {role: _take(values, rows) for role, values in codes.items()}
        packed, first_id = _as_steps(ids.take(runs))
        amounts = np.empty(0) if balances is None else balances.take(rows)
        parcels.append(
            TapeParcel(
                len(rows), packed, first_id, _take(lengths, runs), own_codes, amounts, counts
            )
        )
    return parcels


def _runs(column: pd.Series) -> tuple[pd.Series, np.ndarray]:
    """Give each run's value and length or, where that saves little, the one length 1."""
    if isinstance(column.array, pd.arrays.IntegerArray) and not column.hasnans:
        column = column.astype(column.dtype.numpy_dtype)
    elif pd.api.types.infer_dtype(column) == "string":
        column = column.astype(TEXT)
    if column.dtype == TEXT or (isinstance(column.dtype, np.dtype) and column.dtype != object):
        values = column.array if column.dtype == TEXT else column.to_numpy()
        changes = np.ones(len(values), bool)
        changes[1:] = values[1:] != values[:-1]
        if np.count_nonzero(changes) < len(values) / 2:
            starts = np.flatnonzero(changes)
            return column.take(starts), np.diff(starts, append=len(values))
    return column, np.ones(1, np.int64)


def _encode(role: str, column: pd.Series) -> tuple[np.ndarray, Counter[str]]:
    """Give each row's code, or one for all, and each spelling's rows in the codes' order."""
    run_values, lengths = _runs(column)
    codes, distinct = factorize(run_values)
    values = pd.Series(distinct)
    if role in ("month", "start") and not is_numeric(values.dtype):
        dated = pd.api.types.is_datetime64_any_dtype(values.dtype)
        values = values.dt.strftime("%Y-%m-01") if dated else without_clock(values)
    spelt_as, spellings = to_categories(values)
    _check_few(role, len(spellings))
    filled = [spelling for spelling in spellings if key_of(spelling)]
    # Each -1 that is appended keeps a blank's code at -1.
    positions = np.append(pd.Index(filled, dtype=object).get_indexer(spellings), -1)
    narrowest = np.min_scalar_type(-2 - len(filled))
    codes = np.append(positions[spelt_as], -1).astype(narrowest).take(codes)
    weights = lengths if len(run_values) < len(column) else None
    rows = np.bincount(codes + 1, weights, len(filled) + 1)[1:].astype(np.int64)
    if (codes == codes[:1]).all():
        codes = codes[:1].copy()
    elif weights is not None:
        codes = np.repeat(codes, lengths)
    return codes, Counter(dict(zip(filled, rows.tolist(), strict=True)))


def _check_few(role: str, distinct: int) -> None:
    if distinct > _MOST_VALUES[role]:
        raise InputError(
            f"The {role} column has more than {_MOST_VALUES[role]:,} different values. Check that "
            f"{role} (--{role}) names the right column."
        )


def _as_steps(ids: Any) -> tuple[Any, np.ndarray | None]:
    """Store ids as steps. Even long ones mostly lie close, which halves what a month needs."""
    if ids.dtype == np.int64 and len(ids):
        steps = np.diff(ids, prepend=ids[0])
        if np.array_equal(narrow := steps.astype(np.int32), steps):
            return narrow, ids[:1].copy()
    return ids, None


def _as_cents(amounts: np.ndarray) -> np.ndarray:
    """Store amounts as cents, in half the space, if that loses nothing."""
    with np.errstate(invalid="ignore"):
        cents = np.rint(amounts * 100).astype(np.int32)
    blank = np.isnan(amounts)
    if not (blank | ((cents / 100 == amounts) & (cents != _BLANK_CENTS))).all():
        return amounts
    cents[blank] = _BLANK_CENTS
    return cents


def _rows_of(ends: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Give the positions of all rows in the runs with these ends and lengths."""
    rows = np.repeat(ends - np.cumsum(lengths), lengths)
    rows += np.arange(len(rows))
    return rows


def _take(values: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Take these rows. A lone value stands for all, and NumPy broadcasts it."""
    return values if len(values) == 1 else values.take(positions)


# Sort the rows of some loans into spells: runs of consecutive months in one state.
#
# Each row becomes one integer: its loan, month, status and exit, from the highest bits down. Once
# sorted, duplicates are neighbours, and so are the months of a spell.

NEVER = np.iinfo(np.int16).max


class Spells(NamedTuple):
    """Sorted by loan and month."""

    loan: np.ndarray
    first: np.ndarray
    last: np.ndarray
    status: np.ndarray
    exit: np.ndarray

    @property
    def lengths(self) -> np.ndarray:
        return (self.last - self.first + 1).astype(np.int64)

    def next_month(self, where: np.ndarray, loan: np.ndarray, after: np.ndarray) -> np.ndarray:
        """Give each of these loans' first month in the chosen spells that is later than `after`."""
        own_loan, first = np.append(self.loan[where], -1), np.append(self.first[where], NEVER)
        ends = (self.loan[where] << MONTH_BITS) + self.last[where]
        spell = np.searchsorted(ends, (loan << MONTH_BITS) + after, "right")
        return np.where(own_loan[spell] == loan, np.maximum(first[spell], after + 1), NEVER)


def pack_rows(
    codebook: Codebook, parcels: list[TapeParcel], run_loans: np.ndarray, loans: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give the rows as integers, and the earliest and latest start that each loan is given."""
    shifts = {"month": codebook.state_bits, "status": codebook.exit_bits, "exit": 0}
    rows = np.empty(sum(parcel.rows for parcel in parcels), np.int64)
    earliest, latest = np.full(loans, NEVER, np.int16), np.full(loans, -1, np.int16)
    row = run = 0
    for parcel in parcels:
        loan = run_loans[run : run + len(parcel.packed_ids)]
        if parcel.rows > len(loan):
            loan = np.repeat(loan, parcel.run_lengths)
        own = rows[row : row + parcel.rows]
        np.left_shift(loan, MONTH_BITS + codebook.state_bits, out=own)
        for role, codes in parcel.codes.items():
            numbers = codebook.numbers_of(role, parcel.block.spellings[role])
            if role == "start":
                np.maximum.at(latest, loan, numbers.astype(np.int16).take(codes))
                numbers[-1] = NEVER  # so that a blank is neither the latest nor the earliest
                np.minimum.at(earliest, loan, numbers.astype(np.int16).take(codes))
            else:
                own |= (numbers << shifts[role]).take(codes)
        row += parcel.rows
        run += len(parcel.packed_ids)
    return rows, earliest, latest


def find_spells(codebook: Codebook, rows: np.ndarray) -> Spells:
    """Find spells in sorted rows. Identical rows count once; those that differ overlap."""
    state_bits, exit_bits = codebook.state_bits, codebook.exit_bits
    steps = np.diff(rows)
    begins = np.ones(len(rows) + 1, bool)
    begins[1:-1] = (steps != 1 << state_bits) & (steps != 0)
    del steps
    bounds = np.flatnonzero(begins)
    first_rows, last_rows = rows[bounds[:-1]], rows[bounds[1:] - 1]

    def bits(values: np.ndarray, low: int, count: int) -> np.ndarray:
        return ((values >> low) & ((1 << count) - 1)).astype(np.int16)

    return Spells(
        loan=first_rows >> (MONTH_BITS + state_bits),
        first=bits(first_rows, state_bits, MONTH_BITS),
        last=bits(last_rows, state_bits, MONTH_BITS),
        status=bits(first_rows, exit_bits, state_bits - exit_bits),
        exit=bits(first_rows, 0, exit_bits),
    )
