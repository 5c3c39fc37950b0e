"""Follow the loans of some buckets through their months. Arrays in, a few numbers per loan out.

Each row becomes one integer: its loan, month, status and exit, from the highest bits down. Once
sorted, duplicates are neighbours, and the rows fall into spells of months in one state.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from loan_analytics.cluster.by_key import number_ids
from loan_analytics.cluster.partitions import add_up
from loan_analytics.tapes.codebook import Codebook
from loan_analytics.tapes.months import MONTH_BITS
from loan_analytics.tapes.parcels import Parcel

NEVER = np.iinfo(np.int16).max
_EXAMPLES = 3


@dataclass(frozen=True)
class Conflicts:
    """How many there are, and the few that sort first, whatever the partitioning."""

    count: int
    examples: list[tuple[Any, ...]]

    @classmethod
    def from_columns(cls, **columns: Any) -> "Conflicts":
        first = pd.DataFrame(columns).sort_values(list(columns))
        return cls(len(first), list(first[:_EXAMPLES].itertuples(index=False, name=None)))

    @classmethod
    def merged(cls, parts: list["Conflicts"]) -> "Conflicts":
        examples = sorted(example for part in parts for example in part.examples)
        return cls(sum(part.count for part in parts), examples[:_EXAMPLES])


@dataclass(frozen=True, kw_only=True)
class TapeCounts:
    loans: int
    status_rows: np.ndarray  # by status; repeated rows count once
    exit_rows: np.ndarray
    gaps: int  # in a loan's months
    blank_starts: int
    late_entries: int  # loans first seen after their start
    early_entries: int  # and before it
    seen_after_exit: int
    transitions: pd.Series  # by the statuses `from` and `to`
    status_outcomes: pd.DataFrame  # by status: `loans`, and later `defaults`, `cures`, `closes`
    defaults: pd.Series  # loans by `start` and the `month` of default, which may be `NEVER`
    closures: pd.Series  # likewise
    conflicting_rows: Conflicts
    conflicting_starts: Conflicts


class Timelines(NamedTuple):
    # Each loan's id, and the months of its `start`, `last` row, `default` and being `closed`.
    loans: pd.DataFrame
    counts: TapeCounts


class _Spells(NamedTuple):
    """Runs of consecutive months in one state, sorted by loan and month."""

    loan: np.ndarray
    first: np.ndarray
    last: np.ndarray
    status: np.ndarray
    exit: np.ndarray


def follow_loans(codebook: Codebook, id_type: Any, parcels: list[Parcel]) -> Timelines:
    statuses, exits = codebook.statuses, codebook.exits
    parcels = [parcel for parcel in parcels if parcel.rows]
    run_loans, ids = number_ids([parcel.ids() for parcel in parcels], id_type)
    rows, earliest_start, latest_start = _rows(codebook, parcels, run_loans, len(ids))
    spells = _spells(codebook, rows)
    del rows, run_loans

    def first_month(where: Any = slice(None)) -> np.ndarray:
        return _least_by_loan(len(ids), spells.loan[where], spells.first[where])

    def last_month(where: Any = slice(None)) -> np.ndarray:
        return -_least_by_loan(len(ids), spells.loan[where], -spells.last[where])

    bad = statuses.bad[spells.status] | exits.bad[spells.exit]
    closed = statuses.closed[spells.status] | exits.closed[spells.exit]
    current = spells.status == codebook.current
    entry = first_month()
    start = np.where(earliest_start == NEVER, entry, earliest_start)
    months = {"last": last_month(), "default": first_month(bad), "closed": first_month(closed)}
    loans = pd.DataFrame({"id": ids, "start": start, **months})

    lengths = (spells.last - spells.first + 1).astype(np.int64)
    same_loan = spells.loan[1:] == spells.loan[:-1]
    steps = spells.first[1:] - spells.last[:-1]  # the months from each spell to the next
    overlaps = np.flatnonzero(same_loan & (steps == 0))
    two_starts = np.flatnonzero(earliest_start < latest_start)
    status_rows = np.bincount(spells.status, lengths, len(statuses)).astype(np.int64)
    counts = TapeCounts(
        loans=len(ids),
        status_rows=status_rows,
        exit_rows=np.bincount(spells.exit, lengths, len(exits)).astype(np.int64),
        gaps=int((same_loan & (steps > 1)).sum()),
        blank_starts=int((earliest_start == NEVER).sum()),
        late_entries=int((entry > start).sum()),
        early_entries=int((entry < start).sum()),
        seen_after_exit=int((loans["last"] > first_month(exits.filled[spells.exit])).sum()),
        transitions=_transitions(spells, status_rows, same_loan & (steps == 1)),
        status_outcomes=_status_outcomes(
            spells, len(statuses), last_month(bad), last_month(current), last_month(closed)
        ),
        defaults=loans.groupby(["start", "default"]).size().rename_axis(["start", "month"]),
        closures=loans.groupby(["start", "closed"]).size().rename_axis(["start", "month"]),
        conflicting_rows=Conflicts.from_columns(
            id=ids.take(spells.loan[overlaps]),
            month=spells.last[overlaps],
            status=spells.status[overlaps],
            exit=spells.exit[overlaps],
            other_status=spells.status[overlaps + 1],
            other_exit=spells.exit[overlaps + 1],
        ),
        conflicting_starts=Conflicts.from_columns(
            id=ids.take(two_starts), one=earliest_start[two_starts], other=latest_start[two_starts]
        ),
    )
    return Timelines(loans, counts)


def _rows(
    codebook: Codebook, parcels: list[Parcel], run_loans: np.ndarray, loans: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows as integers, and the earliest and latest start that each loan is given."""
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


def _spells(codebook: Codebook, rows: np.ndarray) -> _Spells:
    """Identical rows count once. Rows that differ within a month make spells that overlap."""
    state_bits, exit_bits = codebook.state_bits, codebook.exit_bits
    rows.sort()
    steps = np.diff(rows)
    begins = np.ones(len(rows) + 1, bool)
    begins[1:-1] = (steps != 1 << state_bits) & (steps != 0)
    del steps
    bounds = np.flatnonzero(begins)
    first_rows, last_rows = rows[bounds[:-1]], rows[bounds[1:] - 1]

    def bits(values: np.ndarray, low: int, count: int) -> np.ndarray:
        return ((values >> low) & ((1 << count) - 1)).astype(np.int16)

    return _Spells(
        loan=first_rows >> (MONTH_BITS + state_bits),
        first=bits(first_rows, state_bits, MONTH_BITS),
        last=bits(last_rows, state_bits, MONTH_BITS),
        status=bits(first_rows, exit_bits, state_bits - exit_bits),
        exit=bits(first_rows, 0, exit_bits),
    )


def _least_by_loan(loans: int, loan: np.ndarray, months: np.ndarray) -> np.ndarray:
    least = np.full(loans, NEVER, np.int16)
    np.minimum.at(least, loan, months)
    return least


def _transitions(spells: _Spells, status_rows: np.ndarray, adjacent: np.ndarray) -> pd.Series:
    """Those within spells, and those from one spell to the next."""
    statuses = len(status_rows)
    stays = status_rows - np.bincount(spells.status, minlength=statuses)
    pairs = spells.status[:-1][adjacent].astype(np.int32) * statuses + spells.status[1:][adjacent]
    pairs, times = np.unique(pairs, return_counts=True)
    every, names = np.arange(statuses), ["from", "to"]
    within = pd.Series(stays, pd.MultiIndex.from_arrays([every, every], names=names))
    between = pd.Series(times, pd.MultiIndex.from_arrays(np.divmod(pairs, statuses), names=names))
    return add_up([within[stays > 0], between])


def _status_outcomes(
    spells: _Spells, statuses: int, bad: np.ndarray, current: np.ndarray, closed: np.ndarray
) -> pd.DataFrame:
    """What follows a loan's first month in each status, given its last month in each state."""
    firsts = ~pd.Index(spells.loan * statuses + spells.status).duplicated()
    loan, month, status = spells.loan[firsts], spells.first[firsts], spells.status[firsts]
    outcomes = {
        "loans": status,
        "defaults": status[bad[loan] >= month],
        "cures": status[current[loan] > month],
        "closes": status[closed[loan] >= month],
    }
    return pd.DataFrame({name: np.bincount(had, None, statuses) for name, had in outcomes.items()})
