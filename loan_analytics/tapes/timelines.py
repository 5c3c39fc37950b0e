"""Follow the loans of some buckets through their months. Arrays in, a few numbers per loan out."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from loan_analytics.cluster.by_key import number_ids
from loan_analytics.tapes.balances import Balances
from loan_analytics.tapes.codebook import Codebook
from loan_analytics.tapes.months import MONTH_BITS
from loan_analytics.tapes.parcels import Parcel
from loan_analytics.tapes.spells import NEVER, Spells, find_spells, pack_rows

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
    blank_balances: int
    defaults_without_balance: int
    transitions: pd.DataFrame  # by the statuses `from` and `to`: `loans`, and any `balance`
    band_outcomes: pd.DataFrame  # by band: `loans`, and later `defaults`, `cures`, `closes`
    entries: pd.Series  # loans by `start` and the `month` of their first row
    closures: pd.Series  # likewise; the month may be `NEVER`
    ends: pd.DataFrame  # likewise, by the month in which their lifetimes end
    conflicting_rows: Conflicts
    conflicting_starts: Conflicts
    conflicting_balances: Conflicts


class Timelines(NamedTuple):
    # Each loan's id, and the months of its `start`, its `entry` on the tape, its `last` row, its
    # `default`, being `closed`, the `end` of its lifetime, and first being `late` and `active`.
    loans: pd.DataFrame
    # The rows of running loans in the chosen months: the `loan`'s position, `month`, `status`, any
    # `balance`, and the next months in which it is `late` and `active`.
    running: pd.DataFrame
    counts: TapeCounts


def follow_loans(
    codebook: Codebook, id_type: Any, chosen_months: np.ndarray, parcels: list[Parcel]
) -> Timelines:
    statuses, exits = codebook.statuses, codebook.exits
    parcels = [parcel for parcel in parcels if parcel.rows]
    run_loans, ids = number_ids([parcel.ids() for parcel in parcels], id_type)
    rows, earliest_start, latest_start = pack_rows(codebook, parcels, run_loans, len(ids))
    del run_loans
    balances = Balances.sorted_with(rows, parcels, codebook) if codebook.has_balances else None
    if balances is None:
        rows.sort()
    spells = find_spells(codebook, rows)
    del rows

    def first_month(where: Any = slice(None)) -> np.ndarray:
        return _least_by_loan(len(ids), spells.loan[where], spells.first[where])

    def last_month(where: Any = slice(None)) -> np.ndarray:
        return -_least_by_loan(len(ids), spells.loan[where], -spells.last[where])

    bad = statuses.bad[spells.status] | exits.bad[spells.exit]
    closed = statuses.closed[spells.status] | exits.closed[spells.exit]
    exited = (exits.bad | exits.closed)[spells.exit]
    current = spells.status == codebook.current
    entry, last, default, closure = (
        first_month(),
        last_month(),
        first_month(bad),
        first_month(closed),
    )
    start = np.where(earliest_start == NEVER, entry, earliest_start)
    end = np.where(default != NEVER, default, np.minimum(closure, last))
    months = {"entry": entry, "last": last, "default": default, "closed": closure, "end": end}
    loans = pd.DataFrame({"id": ids, "start": start, **months})
    running = _running(spells, chosen_months, np.minimum(default, closure), balances)
    for name, marked in codebook.marked.items():
        where = marked[spells.status]
        loans[name] = first_month(where)
        running[name] = spells.next_month(
            where, *(running[n].to_numpy() for n in ("loan", "month"))
        )

    ends = pd.DataFrame({"start": start, "month": end, "loans": 1, "defaults": default != NEVER})
    ends["repaid"] = (default == NEVER) & (closure != NEVER)
    if balances is not None:
        ends["first_balance"], ends["default_balance"] = balances.first_and_at(spells, default)
    lengths = spells.lengths
    same_loan = spells.loan[1:] == spells.loan[:-1]
    steps = spells.first[1:] - spells.last[:-1]  # the months from each spell to the next
    overlaps = np.flatnonzero(same_loan & (steps == 0))
    two_starts = np.flatnonzero(earliest_start < latest_start)
    two_balances = np.empty(0, np.int64) if balances is None else balances.conflicts
    counts = TapeCounts(
        loans=len(ids),
        status_rows=np.bincount(spells.status, lengths, len(statuses)).astype(np.int64),
        exit_rows=np.bincount(spells.exit, lengths, len(exits)).astype(np.int64),
        gaps=int((same_loan & (steps > 1)).sum()),
        blank_starts=int((earliest_start == NEVER).sum()),
        late_entries=int((entry > start).sum()),
        early_entries=int((entry < start).sum()),
        seen_after_exit=int((last > first_month(exited)).sum()),
        blank_balances=0 if balances is None else int(np.isnan(balances.values).sum()),
        defaults_without_balance=int((ends["defaults"] & (ends.get("default_balance") == 0)).sum()),
        transitions=_transitions(spells, len(statuses), same_loan & (steps == 1), balances),
        band_outcomes=_band_outcomes(
            spells, codebook, last_month(bad), last_month(current), last_month(closed)
        ),
        entries=loans.groupby(["start", "entry"]).size().rename_axis(["start", "month"]),
        closures=loans.groupby(["start", "closed"]).size().rename_axis(["start", "month"]),
        ends=ends.groupby(["start", "month"]).sum(),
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
        conflicting_balances=Conflicts.from_columns(
            id=ids.take(two_balances >> MONTH_BITS), month=two_balances % (1 << MONTH_BITS)
        ),
    )
    return Timelines(loans, running, counts)


def _least_by_loan(loans: int, loan: np.ndarray, months: np.ndarray) -> np.ndarray:
    least = np.full(loans, NEVER, np.int16)
    np.minimum.at(least, loan, months)
    return least


def _running(
    spells: Spells, months: np.ndarray, stops: np.ndarray, balances: Balances | None
) -> pd.DataFrame:
    """The rows in these ascending months that come before the month in which their loan stops."""
    months_before = np.searchsorted(months, np.arange(1 << MONTH_BITS))
    earliest = months_before[spells.first]
    times = (months_before[spells.last + 1] - earliest) * (spells.first < stops[spells.loan])
    spell = np.repeat(np.arange(len(times)), times)
    month = months[np.arange(len(spell)) - (np.cumsum(times) - times - earliest)[spell]]
    rows = {"loan": spells.loan[spell], "month": month, "status": spells.status[spell]}
    if balances is not None:
        rows["balance"] = balances.at(spells, spell, month)
    return pd.DataFrame(rows)


def _transitions(
    spells: Spells, statuses: int, adjacent: np.ndarray, balances: Balances | None
) -> pd.DataFrame:
    """Those within spells, and those from one spell to the next."""
    status, every = spells.status, np.arange(statuses)
    moving = np.flatnonzero(adjacent)
    move, pairs = pd.factorize(status[moving].astype(np.int32) * statuses + status[moving + 1])
    within = {"loans": np.bincount(status, spells.lengths - 1, statuses).astype(np.int64)}
    between = {"loans": np.bincount(move)}
    if balances is not None:
        within["balance"] = np.bincount(status, balances.before_last(spells), statuses)
        leaving = balances.at(spells, moving, spells.last[moving])
        between["balance"] = np.bincount(move, np.nan_to_num(leaving))
    parts = [
        pd.DataFrame({"from": every, "to": every, **within}),
        pd.DataFrame({"from": pairs // statuses, "to": pairs % statuses, **between}),
    ]
    table = pd.concat(parts).groupby(["from", "to"]).sum()
    return table[table["loans"] > 0]


def _band_outcomes(
    spells: Spells, codebook: Codebook, bad: np.ndarray, current: np.ndarray, closed: np.ndarray
) -> pd.DataFrame:
    """What follows a loan's first month in each band, given its last month in each state."""
    band_of_status, names = pd.factorize(codebook.bands)
    bands = band_of_status[spells.status]
    firsts = ~pd.Index(spells.loan * len(names) + bands).duplicated()
    loan, month, band = spells.loan[firsts], spells.first[firsts], bands[firsts]
    outcomes = {
        "loans": band,
        "defaults": band[bad[loan] >= month],
        "cures": band[current[loan] > month],
        "closes": band[closed[loan] >= month],
    }
    counts = {name: np.bincount(had, None, len(names)) for name, had in outcomes.items()}
    return pd.DataFrame(counts, index=names)
