"""Read a tape once, and keep a few numbers for each loan in the workers' memory."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd

from loan_analytics.book.tapes.codebook import Codebook
from loan_analytics.book.tapes.definition import Definition
from loan_analytics.book.tapes.histories import Histories, follow
from loan_analytics.book.tapes.parcels import (
    BUCKET,
    MOST_BUCKETS,
    PARCEL,
    contents_of,
    id_type,
    pack,
)
from loan_analytics.cluster.computing import persist
from loan_analytics.cluster.partitions import (
    Lazy,
    map_blocks,
    map_objects,
    meta_of,
    tally,
    unboxing,
)
from loan_analytics.errors import InputError
from loan_analytics.values.categories import spell

_LEAST_ROWS = 2_000_000  # fewer are not worth a task of their own
_PARCELS = pd.DataFrame({BUCKET: pd.Series(dtype="int64"), PARCEL: pd.Series(dtype=object)})


@dataclass(frozen=True)
class Ledger:
    definition: Definition
    book: Codebook
    id_type: Any
    rows: int
    histories: Lazy  # a box of `Histories` for each bucket
    counts: dict[str, Any]  # theirs, added up


def take_ledger(rows: Lazy, definition: Definition) -> Ledger:
    columns = definition.columns
    kind = id_type(meta_of(rows)[columns["id"]].dtype)
    # Buckets grow with the tape, but slowly, as each block makes a parcel for each of them.
    blocks = rows.npartitions
    buckets = min(blocks, math.ceil(2 * math.sqrt(blocks)), MOST_BUCKETS)
    packing = partial(pack, columns, kind, buckets)
    (parcels,) = persist(map_blocks(packing, rows[list(columns.values())], meta=_PARCELS))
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
    book = Codebook.of(definition, contents.words)

    # The shuffle by tasks moves parcels as they are, and redoes only those that a worker loses.
    parts = min(buckets, math.ceil(contents.rows / _LEAST_ROWS))
    divisions = [*(part * buckets // parts for part in range(parts)), buckets - 1]
    gathered = parcels.set_index(BUCKET, divisions=divisions, shuffle_method="tasks")
    (histories,) = persist(map_objects(partial(follow, book, kind), gathered))
    del parcels, gathered  # so that the workers drop each parcel once it is used
    counts = tally(unboxing(_counts), histories)
    _refuse_contradictions(definition, book, counts)
    return Ledger(definition, book, kind, contents.rows, histories, counts)


def _counts(histories: Histories) -> dict[str, Any]:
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
