"""Read a tape once, and keep a few numbers for each loan in the workers' memory."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from loan_analytics.cluster import by_key
from loan_analytics.cluster.partitions import Lazy, meta_of, tally, unboxing
from loan_analytics.core.errors import InputError
from loan_analytics.core.values import spell
from loan_analytics.tapes.codebook import Codebook
from loan_analytics.tapes.definition import Definition
from loan_analytics.tapes.parcels import ValueCounts, pack
from loan_analytics.tapes.timelines import TapeCounts, Timelines, follow_loans


class Schedule(NamedTuple):
    """Of snapshots: the months in each window, and those from one snapshot to the next."""

    months: int
    every: int


@dataclass(frozen=True)
class Scan:
    """All that the labels and tables need."""

    definition: Definition
    codebook: Codebook
    schedule: Schedule | None
    id_type: Any
    rows: int
    timelines: Lazy  # a box of `Timelines` in each partition
    counts: TapeCounts  # theirs, added up

    @cached_property
    def no_loans(self) -> Timelines:
        """To learn a result's types from."""
        return follow_loans(self.codebook, self.id_type, np.empty(0, np.int16), [])

    @property
    def repeated_rows(self) -> int:
        return self.rows - int(self.counts.status_rows.sum())


def scan_tape(rows: Lazy, definition: Definition, schedule: Schedule | None = None) -> Scan:
    """Of single rows it keeps those of the last month, and those that `schedule` needs."""
    columns = definition.columns
    id_type = by_key.id_type(meta_of(rows)[columns["id"]].dtype)
    buckets = by_key.bucket_count(rows.npartitions)
    narrow: Any = rows[list(columns.values())]
    parcels = by_key.to_parcels(partial(pack, columns, id_type, buckets), narrow, buckets)
    values = tally(_count_values, parcels)
    _refuse_blanks(columns, values)
    codebook = Codebook.from_counts(definition, values.spellings)

    last = codebook.calendar.last
    earlier = range(last - schedule.months, -1, -schedule.every) if schedule else []
    follow = partial(follow_loans, codebook, id_type, np.array(sorted([*earlier, last]), np.int16))
    timelines = by_key.gather(follow, parcels, buckets, values.rows)
    del parcels  # so that the workers drop each one once it is used
    counts = tally(unboxing(_counts), timelines)
    _refuse_conflicts(columns, codebook, counts)
    return Scan(definition, codebook, schedule, id_type, values.rows, timelines, counts)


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
            f"({starts.count:,} in all): {named}. Correct it, or leave start (--start) out."
        )
