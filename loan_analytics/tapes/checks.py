"""What a user should know about a tape before trusting its figures."""

from loan_analytics.core.columns import as_list
from loan_analytics.core.errors import listing, nearest
from loan_analytics.core.values import key_of
from loan_analytics.tapes import tables
from loan_analytics.tapes.definition import NAMED_VALUES
from loan_analytics.tapes.labels import LabelCounts
from loan_analytics.tapes.scan import Scan

_LISTED = 20
_MANY_VANISHED = 0.2  # as a share of the loans that are old enough for a label


def warnings(scan: Scan) -> list[str]:
    """Signs that the definition does not fit the tape."""
    definition, codebook, counts = scan.definition, scan.codebook, scan.counts
    calendar = codebook.calendar
    notes = list(calendar.notes)
    for role, states in [("status", codebook.statuses), ("exit", codebook.exits)]:
        names = states.names[:-1]
        keys = set(map(key_of, names))
        notes += [
            f"No row has {value!r} in {definition.columns[role]!r}, though {option} names it."
            f"{nearest(value, names)} Its values are {listing(names, _LISTED) or 'all blank'}."
            for option in NAMED_VALUES[role]
            for value in getattr(definition, option)
            if key_of(value) not in keys
        ]
    for option in ("bad_from", "indeterminate_from", "bands"):
        lowest = min(as_list(getattr(definition, option)), default=None)
        if lowest is not None and not (codebook.statuses.numbers >= lowest).any():
            notes.append(
                f"No status in {definition.columns['status']!r} is a number from {lowest:g} up, "
                f"though {option} asks for one."
            )
    span = set(range(calendar.first, calendar.last))
    if counts.transitions.empty:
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
    if counts.seen_after_exit and not definition.exit_closed:
        notes.append(
            f"Loans with rows after their exit: {counts.seen_after_exit:,}. Any value in "
            f"{definition.columns['exit']!r} is an exit, so it must be blank while a loan runs, "
            "unless exit_closed (--exit-closed) names those that close a loan."
        )
    if counts.defaults_without_balance:
        notes.append(
            f"Loans with a balance of 0 at default: {counts.defaults_without_balance:,}. If the "
            "tape clears a balance when it is written off, balance_rate is too low."
        )
    return notes


def label_warnings(counts: LabelCounts, what: str = "loans old enough for a label") -> list[str]:
    """Signs that the labelled loans are no fair sample."""
    notes, old_enough = [], counts.loans - counts.too_young - counts.joined_late
    if counts.vanished > _MANY_VANISHED * old_enough:
        notes.append(
            f"{counts.vanished:,} of the {old_enough:,} {what} ({counts.vanished / old_enough:.0%})"
            " vanish within their window, with no default and no closure. If they were repaid, the "
            "labels' default rate and the incidence are too high. Name what closes a loan with "
            "closed (--closed), or with exit (--exit) and exit_closed (--exit-closed)."
        )
    if counts.partly_seen:
        notes.append(
            f"Labelled loans that join the tape within their window: {counts.partly_seen:,}. Only "
            "survivors join late, and a default before then went unseen, so the labels' default "
            "rate may be too low."
        )
    return notes


def snapshot_warnings(counts: LabelCounts) -> list[str]:
    notes = label_warnings(counts, "loans in snapshots")
    if counts.inactive:
        notes.append(
            f"Rows left out of the snapshots as inactive: {counts.inactive:,}. That goes by the "
            "months after each snapshot, so a model of the rest overstates the risk of an open "
            "loan that is not in use. To score those too, make the snapshots without inactive."
        )
    return notes


def _unnamed_statuses(scan: Scan) -> list[str]:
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


def assumptions(scan: Scan) -> list[str]:
    """The remarks that a user of `Tape` needs too."""
    notes = _unnamed_statuses(scan) if scan.definition.names_a_default else []
    if blanks := scan.counts.blank_balances:
        notes.append(f"Rows with a blank balance, which add nothing to roll rates: {blanks:,}.")
    return notes


def remarks(scan: Scan) -> list[str]:
    """How the tape's irregular parts were treated."""
    counts, notes = scan.counts, assumptions(scan)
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
