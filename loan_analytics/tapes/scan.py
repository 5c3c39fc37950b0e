"""Read a tape once, and keep a few numbers for each loan in the workers' memory."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd

from loan_analytics.cluster.computing import persist
from loan_analytics.cluster.partitions import (
    Lazy,
    as_lazy,
    map_blocks,
    map_objects,
    meta_of,
    tally,
    unboxing,
)
from loan_analytics.errors import InputError
from loan_analytics.tapes.codebook import Codebook
from loan_analytics.tapes.definition import Definition
from loan_analytics.tapes.parcels import (
    BUCKET,
    MOST_BUCKETS,
    PARCEL,
    contents_of,
    id_type,
    pack,
)
from loan_analytics.tapes.timelines import Timelines, follow
from loan_analytics.values.categories import spell

_BLOCKS_PER_BUCKET = 5
_FEW = 16  # partitions, whose shuffle takes a few hundred tasks
_ROWS_PER_TASK = 8_000_000
_PARCELS = pd.DataFrame({BUCKET: pd.Series(dtype="int64"), PARCEL: pd.Series(dtype=object)})


@dataclass(frozen=True)
class Ledger:
    definition: Definition
    book: Codebook
    id_type: Any
    rows: int
    histories: Lazy  # a box of `Timelines` for each bucket
    counts: dict[str, Any]  # theirs, added up


def take_ledger(rows: Lazy, definition: Definition) -> Ledger:
    columns = definition.columns
    kind = id_type(meta_of(rows)[columns["id"]].dtype)
    blocks = rows.npartitions
    buckets = min(blocks, _FEW * math.ceil(blocks / _BLOCKS_PER_BUCKET / _FEW), MOST_BUCKETS)
    packing = partial(pack, columns, kind, buckets)
    packed = as_lazy(map_blocks(packing, rows[list(columns.values())], meta=_PARCELS))
    # Parcels are small, so from here on the number of tasks is what takes the time.
    parcels = _kept(packed.repartition(npartitions=min(blocks, max(_FEW, buckets // 2))))
    contents = tally(contents_of, parcels)
    if not contents.rows:
        raise InputError("The tape has no rows.")
    blank_months = contents.rows - contents.words["month"].total()
    for role, blanks in (("id", contents.blank_ids), ("month", blank_months)):
        if blanks:
            raise InputError(
                f"Column {columns[role]!r} is blank in {blanks:,} of the {contents.rows:,} rows, "
                f"and every row needs its {role}. Fill it in, or remove those rows."
            )
    book = Codebook.from_counts(definition, contents.words)

    # The shuffle by tasks moves parcels as they are, and redoes only those that a worker loses.
    together = max(1, buckets // math.ceil(contents.rows / _ROWS_PER_TASK))
    divisions = [*range(0, buckets, together), buckets - 1]
    gathered = parcels.set_index(BUCKET, divisions=divisions, shuffle_method="tasks")
    histories = _kept(map_objects(partial(follow, book, kind), gathered))
    del parcels, gathered  # so that the workers drop each parcel once it is used
    counts = tally(unboxing(_counts), histories)
    _refuse_contradictions(definition, book, counts)
    return Ledger(definition, book, kind, contents.rows, histories, counts)


def _kept(frame: Any) -> Any:
    """Optimising first fuses the steps, so that no raw block waits in memory or moves."""
    return persist(frame.optimize())[0]


def _counts(histories: Timelines) -> dict[str, Any]:
    return histories.counts


def _refuse_contradictions(definition: Definition, book: Codebook, counts: dict[str, Any]) -> None:
    month_name = book.calendar.name

    def state(status: int, exit: int) -> str:
        with_exit = f" with exit {book.exits.names[exit]!r}" if book.exits.filled[exit] else ""
        return f"status {book.statuses.names[status]!r}{with_exit}"

    if (clashes := counts["clashes"]).count:
        named = "; ".join(
            f"loan {spell(loan)} in month {month_name(month)} has {state(*states[:2])} and "
            f"{state(*states[2:])}"
            for loan, month, *states in clashes.examples
        )
        raise InputError(
            f"Rows for one loan and month differ ({clashes.count:,} in all): {named}. Keep one "
            "row for each loan and month."
        )
    if (torn := counts["two_starts"]).count:
        named = "; ".join(
            f"loan {spell(loan)} has {month_name(one)} and {month_name(other)}"
            for loan, one, other in torn.examples
        )
        raise InputError(
            f"Column {definition.columns['start']!r} gives some loans more than one start "
            f"({torn.count:,} in all): {named}. Correct it, or leave start (--start) out."
        )
