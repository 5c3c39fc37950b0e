"""Read a tape once, and keep a few numbers for each loan in the workers' memory."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from loan_analytics.cluster import by_key
from loan_analytics.cluster.by_key import number_ids
from loan_analytics.cluster.partitions import Lazy, meta_of, tally, unboxing
from loan_analytics.core.errors import InputError
from loan_analytics.core.values import spell
from loan_analytics.tapes.codebook import MONTH_BITS, Calendar, Codebook
from loan_analytics.tapes.options import Definition
from loan_analytics.tapes.parcels import (
    NEVER,
    Spells,
    TapeParcel,
    ValueCounts,
    find_spells,
    pack,
    pack_rows,
)

# Follow the loans of some buckets through their months. Arrays in, a few numbers per loan out.

# The balances of some loans, month by month.


@dataclass(frozen=True)
class Balances:
    values: np.ndarray  # for each month of each spell in turn; NaN for a blank
    conflicts: np.ndarray  # loans and months with several balances, packed as in a row

    @classmethod
    def sorted_with(
        cls, rows: np.ndarray, parcels: list[TapeParcel], codebook: Codebook
    ) -> "Balances":
        """Sort the parcels' `rows` in place."""
        order = np.argsort(rows, kind="stable")  # the quickest on rows that are partly in order
        rows[:] = rows[order]
        values = np.concatenate([np.empty(0), *(parcel.amounts() for parcel in parcels)])[order]
        repeats = np.flatnonzero(rows[1:] == rows[:-1]) + 1
        one, other = values[repeats], values[repeats - 1]
        differing = repeats[(one != other) & ~(np.isnan(one) & np.isnan(other))]
        return cls(np.delete(values, repeats), np.unique(rows[differing] >> codebook.state_bits))

    def at(self, spells: Spells, spell: np.ndarray, month: np.ndarray) -> np.ndarray:
        return self.values[_offsets(spells)[spell] + month - spells.first[spell]]

    def before_last(self, spells: Spells) -> np.ndarray:
        """Give the sum over each spell's months but the last."""
        values, offsets = np.where(np.isnan(self.values), 0, self.values), _offsets(spells)
        values[offsets + spells.lengths - 1] = 0
        return np.add.reduceat(values, offsets)

    def first_and_at(self, spells: Spells, default: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give each loan's first balance that is not blank, and its latest by the month of default.

        A tape may clear a balance as it is written off, so the latest is one above 0. Either is 0
        if there is none.
        """
        offsets = _offsets(spells)
        bounds = np.append(offsets[np.diff(spells.loan, prepend=-1) > 0], len(self.values))
        known = np.append(np.flatnonzero(~np.isnan(self.values)), len(self.values))
        first = known[np.searchsorted(known, bounds[:-1])]
        has_one = first < bounds[1:]
        opening, at_default = np.zeros((2, len(default)))
        opening[has_one] = self.values[first[has_one]]
        since = default[spells.loan].astype(np.int64) - spells.first
        defaulting = (since >= 0) & (since < spells.lengths)
        owing, loans = np.append(-1, np.flatnonzero(self.values > 0)), spells.loan[defaulting]
        latest = owing[np.searchsorted(owing, (offsets + since)[defaulting], "right") - 1]
        at_default[loans] = np.where(latest >= bounds[loans], self.values[latest], 0)
        return opening, at_default

    def first_owing(self, spells: Spells, least: np.ndarray) -> np.ndarray:
        """Find each spell's first month in which the balance is blank or at least its `least`."""
        offsets = _offsets(spells)
        enough = np.flatnonzero(~(self.values < np.repeat(least, spells.lengths)))
        since = np.append(enough, len(self.values))[np.searchsorted(enough, offsets)] - offsets
        return np.where(since < spells.lengths, spells.first + since, NEVER).astype(np.int16)


def _offsets(spells: Spells) -> np.ndarray:
    """Find where each spell's first month stands among the values."""
    return np.cumsum(spells.lengths) - spells.lengths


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
    exits_at_entry: int  # loans that have an exit in their first row, and then go on
    vanished: pd.Series  # loans whose rows just stop, by their last `month` and `status`
    blank_balances: int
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
    codebook: Codebook, id_type: Any, chosen_months: np.ndarray, parcels: list[TapeParcel]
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
    entry = first_month()
    last = last_month()
    default = first_month(bad)
    closure = first_month(closed)
    if balances is not None and codebook.least_balances is not None:
        least = np.where(exits.bad[spells.exit], -np.inf, codebook.least_balances[spells.status])
        default = _least_by_loan(
            len(ids), spells.loan[bad], balances.first_owing(spells, least)[bad]
        )
    vanishes = (np.minimum(default, closure) == NEVER) & (last < codebook.calendar.last)
    last_status = spells.status[np.diff(spells.loan, append=len(ids)) > 0]
    vanished = pd.DataFrame({"month": last, "status": last_status})[vanishes].value_counts()
    if codebook.vanishing_repays:
        closure = np.where(vanishes, last + codebook.calendar.step, closure).astype(np.int16)
    start = np.where(earliest_start == NEVER, entry, earliest_start)
    end = np.where(default != NEVER, default, np.where(closure != NEVER, closure, last))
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
        gaps=int((same_loan & (steps > codebook.calendar.step)).sum()),
        blank_starts=int((earliest_start == NEVER).sum()),
        late_entries=int((entry > start).sum()),
        early_entries=int((entry < start).sum()),
        seen_after_exit=int((last > first_month(exited)).sum()),
        exits_at_entry=int(((last > entry) & (first_month(exited) == entry)).sum()),
        vanished=vanished,
        blank_balances=0 if balances is None else int(np.isnan(balances.values).sum()),
        transitions=_transitions(
            spells, len(statuses), same_loan & (steps == codebook.calendar.step), balances
        ),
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
    """Pick the rows in these ascending months that come before their loan stops."""
    months_before = np.searchsorted(months, np.arange(1 << MONTH_BITS))
    earliest = months_before[spells.first]
    times = (months_before[spells.last + 1] - earliest) * (spells.first < stops[spells.loan])
    spell = np.repeat(np.arange(len(times)), times)
    month = months[np.arange(len(spell)) - (np.cumsum(times) - times - earliest)[spell]]
    running = month < stops[spells.loan[spell]]
    spell, month = spell[running], month[running]
    rows = {"loan": spells.loan[spell], "month": month, "status": spells.status[spell]}
    if balances is not None:
        rows["balance"] = balances.at(spells, spell, month)
    return pd.DataFrame(rows)


def _transitions(
    spells: Spells, statuses: int, adjacent: np.ndarray, balances: Balances | None
) -> pd.DataFrame:
    """Count the transitions within spells, and from one spell to the next."""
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
    """Find what follows a loan's first month in each band, given its last in each state."""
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


class Schedule(NamedTuple):
    """The months in each snapshot's window, and those from one snapshot to the next."""

    months: int
    every: int


@dataclass(frozen=True)
class Scan:
    """All that the labels and tables need."""

    definition: Definition
    codebook: Codebook
    schedule: Schedule | None
    id_type: Any
    rows_by_month: pd.Series
    timelines: Lazy  # a box of `Timelines` in each partition
    counts: TapeCounts  # theirs, added up

    @cached_property
    def no_loans(self) -> Timelines:
        """Give a part with no loans, to learn a result's types from."""
        return follow_loans(self.codebook, self.id_type, np.empty(0, np.int16), [])

    @property
    def rows(self) -> int:
        return int(self.rows_by_month.sum())

    @property
    def repeated_rows(self) -> int:
        return self.rows - int(self.counts.status_rows.sum())


def scan_tape(rows: Lazy, definition: Definition, schedule: Schedule | None = None) -> Scan:
    """Read the tape once. Of single rows it keeps the last month's, and those for `schedule`."""
    columns = definition.columns
    id_type = by_key.id_type(meta_of(rows)[columns["id"]].dtype)
    buckets = by_key.bucket_count(rows.npartitions)
    narrow: Any = rows[list(columns.values())]
    parcels = by_key.to_parcels(partial(pack, columns, id_type, buckets), narrow, buckets)
    values = tally(_count_values, parcels)
    _refuse_blanks(columns, values)
    codebook = Codebook.from_counts(definition, values.spellings)

    last, step = codebook.calendar.last, codebook.calendar.step
    if schedule and (schedule.months % step or schedule.every % step):
        raise InputError(
            f"This tape has a row every {step} months, so `months` and `every` must be multiples "
            f"of that."
        )
    earlier = range(last - schedule.months, -1, -schedule.every) if schedule else []
    follow = partial(follow_loans, codebook, id_type, np.array(sorted([*earlier, last]), np.int16))
    timelines = by_key.gather(follow, parcels, buckets, values.rows)
    del parcels  # so that the workers drop each one once it is used
    counts = tally(unboxing(_counts), timelines)
    _refuse_conflicts(columns, codebook, counts)
    if "start" not in columns and _opens_with_running_loans(counts.entries, codebook.calendar):
        codebook = replace(codebook, calendar=replace(codebook.calendar, seasoned=True))
    rows_by_month = pd.Series(values.spellings["month"]).groupby(codebook.months["month"]).sum()
    return Scan(definition, codebook, schedule, id_type, rows_by_month, timelines, counts)


def _opens_with_running_loans(entries: pd.Series, calendar: Calendar) -> bool:
    """Tell whether far more loans appear in the first month than in any of those that follow."""
    first, *later = entries.groupby("month").sum().sort_index()
    return len(later) > 2 and first >= max(50, 4 * max(later[:12]))


def _count_values(partition: pd.DataFrame) -> ValueCounts:
    return ValueCounts.merged([parcel.block for parcel in by_key.first_parcels(partition)])


def _counts(timelines: Timelines) -> TapeCounts:
    return timelines.counts


def _refuse_blanks(columns: dict[str, Any], values: ValueCounts) -> None:
    if not values.rows:
        raise InputError("The tape has no rows.")
    blank_months = values.rows - values.spellings["month"].total()
    for role, blanks in (("id", values.blank_ids), ("month", blank_months)):
        if blanks:
            raise InputError(
                f"Column {columns[role]!r} is blank in {blanks:,} of the {values.rows:,} rows, "
                f"and every row needs its {role}. Fill it in, or remove those rows."
            )


def _refuse_conflicts(columns: dict[str, Any], codebook: Codebook, counts: TapeCounts) -> None:
    month_name, statuses, exits = codebook.calendar.name, codebook.statuses, codebook.exits

    def state(status: int, exit: int) -> str:
        with_exit = f" with exit {exits.names[exit]!r}" if exits.filled[exit] else ""
        return f"status {statuses.names[status]!r}{with_exit}"

    rows, starts = counts.conflicting_rows, counts.conflicting_starts
    if rows.count:
        named = "; ".join(
            f"loan {spell(loan)} in month {month_name(month)} has {state(status, exit)} and "
            f"{state(other_status, other_exit)}"
            for loan, month, status, exit, other_status, other_exit in rows.examples
        )
        raise InputError(
            f"Rows for one loan and month differ ({rows.count:,} in all): {named}. Keep one "
            "row for each loan and month."
        )
    if (balances := counts.conflicting_balances).count:
        named = "; ".join(
            f"loan {spell(loan)} in month {month_name(month)}" for loan, month in balances.examples
        )
        raise InputError(
            f"Rows for one loan and month differ in {columns['balance']!r} ({balances.count:,} in "
            f"all): {named}. Keep one row for each loan and month."
        )
    if starts.count:
        named = "; ".join(
            f"loan {spell(loan)} has {month_name(one)} and {month_name(other)}"
            for loan, one, other in starts.examples
        )
        raise InputError(
            f"Column {columns['start']!r} gives some loans more than one start "
            f"({starts.count:,} in all): {named}. Correct it, or leave `start` out."
        )
