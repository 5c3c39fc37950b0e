"""Follow the loans of one bucket through their months. Arrays in, a few numbers per loan out.

Each row becomes one integer: its loan, month, status and exit, from the highest bits down. Once
sorted, duplicates are neighbours, and the rows fall into spells of months in one state.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from loan_analytics.cluster.partitions import add_up
from loan_analytics.tapes.codebook import Codebook
from loan_analytics.tapes.months import MONTH_BITS
from loan_analytics.tapes.parcels import PARCEL, Parcel
from loan_analytics.values.categories import TEXT, to_keys

NEVER = np.iinfo(np.int16).max
OUTLOOK = ["loans", "defaults", "cures", "closes"]
_EXAMPLES = 3


@dataclass(frozen=True)
class Faults:
    """How many there are, and the few that sort first, whatever the partitioning."""

    count: int
    examples: list[tuple[Any, ...]]

    @classmethod
    def from_columns(cls, **columns: Any) -> "Faults":
        first = pd.DataFrame(columns).sort_values(list(columns))
        return cls(len(first), list(first[:_EXAMPLES].itertuples(index=False, name=None)))

    @classmethod
    def merged(cls, parts: list["Faults"]) -> "Faults":
        examples = sorted(example for part in parts for example in part.examples)
        return cls(sum(part.count for part in parts), examples[:_EXAMPLES])


class Timelines(NamedTuple):
    # Each loan's id, and the months of its `start`, `last` row, `default` and being `closed`.
    loans: pd.DataFrame
    counts: dict[str, Any]  # all of which add up over the buckets


class _Spells(NamedTuple):
    loan: np.ndarray
    first: np.ndarray
    last: np.ndarray
    status: np.ndarray
    exit: np.ndarray


def follow(book: Codebook, kind: Any, bucket: pd.DataFrame) -> Timelines:
    parcels = [parcel for parcel in bucket[PARCEL] if parcel.rows]
    numbers, ids = _numbered(parcels, kind)
    rows, earliest, latest = _rows(book, parcels, numbers, len(ids))
    spells = _spells(book, rows)
    del rows, numbers

    def first(where: Any) -> np.ndarray:
        return _least(len(ids), spells.loan[where], spells.first[where])

    def last(where: Any) -> np.ndarray:
        return -_least(len(ids), spells.loan[where], -spells.last[where])

    bad = book.statuses.bad[spells.status] | book.exits.bad[spells.exit]
    closed = book.statuses.closed[spells.status] | book.exits.closed[spells.exit]
    entry, exited = first(slice(None)), first(book.exits.filled[spells.exit])
    start = np.where(earliest == NEVER, entry, earliest)
    months = {"start": start, "last": last(slice(None)), "default": first(bad)}
    loans = pd.DataFrame({"id": ids, **months, "closed": first(closed)})

    lengths = (spells.last - spells.first + 1).astype(np.int64)
    same_loan = spells.loan[1:] == spells.loan[:-1]
    steps = spells.first[1:] - spells.last[:-1]
    clash, torn = np.flatnonzero(same_loan & (steps == 0)), np.flatnonzero(earliest < latest)
    status_rows = np.bincount(spells.status, lengths, len(book.statuses)).astype(np.int64)
    ends = last(bad), last(spells.status == book.current), last(closed)
    counts = {
        "loans": len(ids),
        "status_rows": status_rows,
        "exit_rows": np.bincount(spells.exit, lengths, len(book.exits)).astype(np.int64),
        "gaps": int((same_loan & (steps > 1)).sum()),
        "no_start": int((earliest == NEVER).sum()),
        "enter_late": int((entry > start).sum()),
        "enter_early": int((entry < start).sum()),
        "outlive_exit": int((loans["last"] > exited).sum()),
        "moves": _moves(spells, status_rows, same_loan & (steps == 1)),
        "outlook": _outlook(spells, len(book.statuses), *ends),
        "defaults": loans.groupby(["start", "default"]).size(),
        "closures": loans.groupby(["start", "closed"]).size(),
        "clashes": Faults.from_columns(
            id=ids.take(spells.loan[clash]),
            month=spells.last[clash],
            status=spells.status[clash],
            exit=spells.exit[clash],
            other_status=spells.status[clash + 1],
            other_exit=spells.exit[clash + 1],
        ),
        "two_starts": Faults.from_columns(
            id=ids.take(torn), one=earliest[torn], other=latest[torn]
        ),
    }
    return Timelines(loans, counts)


def _numbered(parcels: list[Parcel], kind: Any) -> tuple[np.ndarray, Any]:
    """Each run's loan, from 0 up, and each loan's id."""
    if kind != TEXT:
        return pd.factorize(np.concatenate([np.empty(0, kind), *(p.ids() for p in parcels)]))
    parts = [pd.Series(parcel.ids()) for parcel in parcels] or [pd.Series(dtype=TEXT)]
    codes, spellings = pd.factorize(pd.concat(parts, ignore_index=True), sort=True)
    # A loan that is spelt in several ways takes the one that sorts first.
    loans, _ = pd.factorize(to_keys(pd.Series(spellings)))
    return loans[codes], spellings.take(np.unique(loans, return_index=True)[1]).str.strip().array


def _rows(
    book: Codebook, parcels: list[Parcel], numbers: np.ndarray, loans: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows as integers, and the earliest and latest start that each loan is given."""
    shifts = {"month": book.state_bits, "status": book.exit_bits, "exit": 0}
    rows = np.empty(sum(parcel.rows for parcel in parcels), np.int64)
    earliest, latest = np.full(loans, NEVER, np.int16), np.full(loans, -1, np.int16)
    row = run = 0
    for parcel in parcels:
        loan = numbers[run : run + len(parcel.packed_ids)]
        if parcel.rows > len(loan):
            loan = np.repeat(loan, parcel.lengths)
        own = np.left_shift(loan, MONTH_BITS + book.state_bits, out=rows[row : row + parcel.rows])
        for role, codes in parcel.codes.items():
            meanings = book.numbers_of(role, parcel.block.words[role])
            if role == "start":
                np.maximum.at(latest, loan, meanings.astype(np.int16).take(codes))
                meanings[-1] = NEVER
                np.minimum.at(earliest, loan, meanings.astype(np.int16).take(codes))
            else:
                own |= (meanings << shifts[role]).take(codes)
        row, run = row + parcel.rows, run + len(parcel.packed_ids)
    return rows, earliest, latest


def _spells(book: Codebook, rows: np.ndarray) -> _Spells:
    """Identical rows count once. Rows that differ within a month make spells that overlap."""
    rows.sort()
    steps = np.diff(rows)
    begins = np.ones(len(rows) + 1, bool)
    begins[1:-1] = (steps != 1 << book.state_bits) & (steps != 0)
    del steps
    bounds = np.flatnonzero(begins)
    heads, tails = rows[bounds[:-1]], rows[bounds[1:] - 1]

    def bits(values: np.ndarray, low: int, count: int) -> np.ndarray:
        return ((values >> low) & ((1 << count) - 1)).astype(np.int16)

    return _Spells(
        loan=heads >> (MONTH_BITS + book.state_bits),
        first=bits(heads, book.state_bits, MONTH_BITS),
        last=bits(tails, book.state_bits, MONTH_BITS),
        status=bits(heads, book.exit_bits, book.state_bits - book.exit_bits),
        exit=bits(heads, 0, book.exit_bits),
    )


def _least(loans: int, loan: np.ndarray, months: np.ndarray) -> np.ndarray:
    least = np.full(loans, NEVER, np.int16)
    np.minimum.at(least, loan, months)
    return least


def _moves(spells: _Spells, status_rows: np.ndarray, adjacent: np.ndarray) -> pd.Series:
    """Transitions by the statuses `from` and `to`: within spells, and from one to the next."""
    statuses = len(status_rows)
    stays = status_rows - np.bincount(spells.status, minlength=statuses)
    pairs = spells.status[:-1][adjacent].astype(np.int32) * statuses + spells.status[1:][adjacent]
    pairs, times = np.unique(pairs, return_counts=True)
    every, names = np.arange(statuses), ["from", "to"]
    within = pd.Series(stays, pd.MultiIndex.from_arrays([every, every], names=names))
    between = pd.Series(times, pd.MultiIndex.from_arrays(np.divmod(pairs, statuses), names=names))
    return add_up([within[stays > 0], between])


def _outlook(
    spells: _Spells, statuses: int, bad: np.ndarray, current: np.ndarray, closed: np.ndarray
) -> np.ndarray:
    """`OUTLOOK` for each status, from a loan's first month in it and its last in each state."""
    firsts = ~pd.Index(spells.loan * statuses + spells.status).duplicated()
    loan, month, status = spells.loan[firsts], spells.first[firsts], spells.status[firsts]
    outcomes = (slice(None), bad[loan] >= month, current[loan] > month, closed[loan] >= month)
    return np.column_stack([np.bincount(status[where], minlength=statuses) for where in outcomes])
