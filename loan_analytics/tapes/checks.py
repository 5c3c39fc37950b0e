"""Refuse a definition that does not fit its tape, and say how irregular rows were treated."""

from collections.abc import Iterator

import numpy as np

from loan_analytics.core.errors import listing, nearest
from loan_analytics.core.values import key_of, numeric_codes
from loan_analytics.counts.labels import says_default
from loan_analytics.tapes import tables
from loan_analytics.tapes.labels import LabelCounts
from loan_analytics.tapes.options import NAMED_VALUES
from loan_analytics.tapes.scan import Scan

_LISTED = 20
_FEW_LOANS = 10  # show no pattern
_MANY = 0.2  # as a share of the loans
_NAME_CLOSURE = (
    "Name what closes a loan with `closed`, or with `exit` and `exit_closed`. If the tape does not "
    "say, set `vanished` to 'repaid' or 'unknown'."
)


def faults(scan: Scan) -> list[str | None]:
    """List what would make any result that rests on the definition of default wrong."""
    return [*_misnamed(scan), _unnamed_ending(scan), _false_exits(scan), _cut_short(scan)]


def vanishing_within(scan: Scan, counts: LabelCounts) -> str | None:
    """Object if many loans vanish early: if repaid, leaving them out inflates the rate."""
    old_enough = counts.loans - counts.too_young - counts.joined_late
    if scan.definition.vanished or counts.vanished <= max(_FEW_LOANS, _MANY * old_enough):
        return None
    return (
        f"{counts.vanished:,} of the {old_enough:,} loans that are old enough for a label vanish "
        f"within their window, with no default and no closure. {_NAME_CLOSURE}"
    )


def vanishing(scan: Scan) -> str | None:
    """Object if many loans vanish: if repaid, taking them for open inflates the incidence."""
    vanished, repaid = scan.counts.vanished.sum(), scan.counts.ends["repaid"].sum()
    if scan.definition.vanished or vanished <= max(_FEW_LOANS, _MANY * scan.counts.loans, repaid):
        return None
    return (
        f"{vanished:,} of the {scan.counts.loans:,} loans vanish with no default and no closure, "
        f"and {repaid:,} are closed. {_NAME_CLOSURE}"
    )


def _misnamed(scan: Scan) -> Iterator[str]:
    definition, statuses, exits = scan.definition, scan.codebook.statuses, scan.codebook.exits
    for role, option, value, names in _absent(scan):
        if not np.isfinite(numeric_codes([value])).any() and (hint := nearest(value, names, 0.8)):
            column = definition.columns[role]
            yield f"No row has {value!r} in {column!r}, though `{option}` names it.{hint}"
    if not statuses.bad.any() and not exits.bad.any():
        yield (
            f"No row is a default. {definition.in_words()} But the statuses are "
            f"{listing(statuses.names[:-1], _LISTED)}"
            + (
                f", and the exits {listing(exits.names[:-1], _LISTED) or 'all blank'}."
                if definition.exit
                else "."
            )
        )


def _absent(scan: Scan) -> Iterator[tuple[str, str, str, list[str]]]:
    """Give each named value that no row has, with its role, its option and the unnamed values."""
    for role, states in [("status", scan.codebook.statuses), ("exit", scan.codebook.exits)]:
        named = [(o, value) for o in NAMED_VALUES[role] for value in getattr(scan.definition, o)]
        keys, found = {key_of(value) for _, value in named}, set(map(key_of, states.names))
        others = [name for name in states.names[:-1] if key_of(name) not in keys]
        yield from ((role, o, value, others) for o, value in named if key_of(value) not in found)


def _unnamed_ending(scan: Scan) -> str | None:
    statuses = tables.statuses(scan).set_index("status").query("meaning == 'unnamed'")
    names, moves = scan.codebook.statuses.names, tables.roll_rates(scan)
    stopped = scan.counts.vanished.groupby("status").sum().rename(names.__getitem__)
    left = set(moves["from"][moves["from"] != moves["to"]])
    words = [
        word
        for word, status in statuses.iterrows()
        if (says_default(word) and word not in left)
        or (not status["current"] and stopped.get(word, 0) >= max(_FEW_LOANS, status["rows"] / 2))
    ]
    if not words:
        return None
    return f"Loans end in the status {listing(words)}. Say what that means, with `bad` or `closed`."


def _false_exits(scan: Scan) -> str | None:
    if scan.definition.exit_closed or scan.counts.exits_at_entry <= _MANY * scan.counts.loans:
        return None
    return (
        f"{scan.counts.exits_at_entry:,} loans have a value in {scan.definition.exit!r} from their "
        "first row on, and any value is an exit. Name those that close a loan with `exit_closed`."
    )


def _cut_short(scan: Scan) -> str | None:
    """Find the month after which most running loans have no row."""
    calendar, rows = scan.codebook.calendar, scan.rows_by_month
    for month, loans in scan.counts.vanished.groupby("month").sum().items():
        later = rows[rows.index > month].max()
        if loans > max(_FEW_LOANS, rows[month] / 2) and later < rows[month] / 2:
            return (
                f"The tape's last month is {calendar.name(calendar.last)}, but {loans:,} running "
                f"loans have no row after {calendar.name(month)}. Load the later rows in full, or "
                "leave them out."
            )
    return None


def warnings(scan: Scan) -> list[str]:
    """List the signs that rows are missing."""
    columns, calendar = scan.definition.columns, scan.codebook.calendar
    if scan.counts.transitions.empty:
        return [
            "No loan has two rows running, so there are no roll rates. Check that "
            f"{columns['month']!r} holds months and {columns['id']!r} loans."
        ]
    span = set(range(calendar.first, calendar.last, calendar.step))
    if empty := sorted(span - set(scan.rows_by_month.index)):
        return [
            f"The tape runs from month {calendar.name(calendar.first)} to "
            f"{calendar.name(calendar.last)}, but has no row in {len(empty):,} of those months: "
            f"{listing(map(calendar.name, empty))}. Check for a missing file."
        ]
    return []


def snapshot_warning(counts: LabelCounts) -> str | None:
    if not counts.inactive:
        return None
    return (
        f"Rows left out of the snapshots as inactive: {counts.inactive:,}. That goes by the months "
        "after each snapshot, so a model of the rest gives the risk of a loan that will be used."
    )


def assumptions(scan: Scan) -> list[str]:
    """List the remarks that a user of `Tape` needs too."""
    calendar, notes = scan.codebook.calendar, list(scan.codebook.calendar.notes)
    if calendar.seasoned:
        notes.append(
            f"The loans of the first month, {calendar.name(calendar.first)}, were running already. "
            "Their ages are unknown without `start`, so labels, lifetimes and vintages leave them "
            "out."
        )
    notes += [
        f"No row has {value!r} in {scan.definition.columns[role]!r}, though `{option}` names it."
        for role, option, value, _ in _absent(scan)
    ]
    unnamed = tables.statuses(scan).query("meaning == 'unnamed'")
    if scan.definition.names_a_default and len(unnamed):
        commonest = unnamed.sort_values("rows", ascending=False, kind="stable")[:_LISTED]
        listed = ", ".join(f"{row.status[:80]!r} ({row.rows:,})" for row in commonest.itertuples())
        more = f" and {len(unnamed) - _LISTED:,} more" if len(unnamed) > _LISTED else ""
        notes.append(
            "These statuses are neither numbers nor named, so they count as neither bad nor "
            f"closed. With their rows: {listed}{more}."
        )
    if blanks := scan.counts.blank_balances:
        notes.append(f"Rows with a blank balance, which add nothing to roll rates: {blanks:,}.")
    return notes


def remarks(scan: Scan) -> list[str]:
    """Say how the tape's irregular parts were treated."""
    counts = scan.counts
    irregular = {
        "Rows that repeat another, and count once": scan.repeated_rows,
        "Gaps in a loan's months, across which no transition is counted": counts.gaps,
        "Loans with rows after their exit": counts.seen_after_exit,
    }
    if "start" in scan.definition.columns:
        irregular |= {
            "Loans with a blank start, which start in their first month": counts.blank_starts,
            "Loans that join the tape after their start": counts.late_entries,
            "Loans with rows before their start, which count as age 0": counts.early_entries,
        }
    return assumptions(scan) + [f"{what}: {n:,}." for what, n in irregular.items() if n]
