"""What a user should know about a tape before trusting its figures."""

from loan_analytics.errors import listing, nearest
from loan_analytics.tapes import tables
from loan_analytics.tapes.scan import Scan
from loan_analytics.values.categories import key_of

_LISTED = 20


def warnings(scan: Scan) -> list[str]:
    """Signs that the definition does not fit the tape."""
    definition, codebook, counts = scan.definition, scan.codebook, scan.counts
    calendar = codebook.calendar
    notes = list(calendar.notes)
    for option, role, states in [
        ("bad", "status", codebook.statuses),
        ("closed", "status", codebook.statuses),
        ("exit_bad", "exit", codebook.exits),
    ]:
        names = states.names[:-1]
        keys = set(map(key_of, names))
        notes += [
            f"No row has {value!r} in {definition.columns[role]!r}, though {option} names it."
            f"{nearest(value, names)} Its values are {listing(names, _LISTED) or 'all blank'}."
            for value in getattr(definition, option)
            if key_of(value) not in keys
        ]
    if (
        definition.bad_from is not None
        and not (codebook.statuses.numbers >= definition.bad_from).any()
    ):
        notes.append(
            f"No status in {definition.columns['status']!r} is a number from "
            f"{definition.bad_from:g} up, though bad_from asks for one."
        )
    span = set(range(calendar.first, calendar.last))
    if not counts.transitions.sum():
        notes.append(
            "No loan has rows for two months running, so there are no roll rates. Check that "
            f"{definition.columns['month']!r} holds months and {definition.columns['id']!r} loans."
        )
    elif empty := sorted(span - set(codebook.months["month"].values())):
        notes.append(
            f"The tape runs from month {calendar.name(calendar.first)} to "
            f"{calendar.name(calendar.last)}, but has no row in {len(empty):,} of those months: "
            f"{listing(map(calendar.name, empty))}. Check for a missing file or a mistyped month."
        )
    if counts.seen_after_exit:
        notes.append(
            f"Loans with rows after their exit: {counts.seen_after_exit:,}. Any value in "
            f"{definition.columns['exit']!r} is an exit, so it must be blank while a loan runs."
        )
    return notes


def unnamed_statuses(scan: Scan) -> list[str]:
    unnamed = tables.statuses(scan).query("meaning == 'unnamed'")
    if unnamed.empty:
        return []
    commonest = unnamed.sort_values("rows", ascending=False, kind="stable")[:_LISTED]
    listed = ", ".join(f"{row.status[:80]!r} ({row.rows:,})" for row in commonest.itertuples())
    more = f" and {len(unnamed) - _LISTED:,} more" if len(unnamed) > _LISTED else ""
    return [
        "These statuses are neither numbers nor named, so they count as neither bad nor closed. "
        f"With their rows: {listed}{more}."
    ]


def remarks(scan: Scan) -> list[str]:
    """How the tape's irregular parts were treated."""
    counts, notes = scan.counts, unnamed_statuses(scan)
    irregular = {
        "Rows that repeat another, and count once": scan.repeated_rows,
        "Gaps in a loan's months, across which no transition is counted": counts.gaps,
    }
    if "start" in scan.definition.columns:
        irregular |= {
            "Loans with a blank start, which start in their first month": counts.blank_starts,
            "Loans that join the tape after their start, and could have defaulted unseen": (
                counts.late_entries
            ),
            "Loans with rows before their start, which count as age 0": counts.early_entries,
        }
    return notes + [f"{what}: {count:,}." for what, count in irregular.items() if count]
