"""The small tables that follow from a tape's counts."""

import numpy as np
import pandas as pd

from loan_analytics.cluster.computing import concat_filled
from loan_analytics.core.columns import as_list
from loan_analytics.core.errors import listing, nearest
from loan_analytics.core.notes import warn
from loan_analytics.core.values import TEXT, key_of
from loan_analytics.counts.outcomes import cumulative_incidence, thin_start_warning, well_seen
from loan_analytics.tapes.labels import LabelCounts
from loan_analytics.tapes.options import NAMED_VALUES
from loan_analytics.tapes.scan import Scan


def vintages(scan: Scan, period: str) -> pd.DataFrame:
    """With the column `well_seen`, which is for the report alone."""
    calendar, starts = scan.codebook.calendar, scan.counts.entries.index.unique("start")
    starts = np.sort(starts.to_numpy(np.int64))
    cohort_of_start, names = pd.factorize(calendar.cohorts(starts, period))
    by_age, parts = _by_age(scan, starts, cohort_of_start), []
    for cohort, name in enumerate(names):
        ages = max(0, calendar.last - starts[cohort_of_start == cohort].max() + 1)
        counts = {column: table[cohort, :ages] for column, table in by_age.items()}
        loans, defaults = by_age["loans"][cohort].sum(), counts["defaults"].cumsum()
        curve, ended = _curve(counts), counts["defaults"] + counts["repaid"]
        warn(thin_start_warning(curve["at_risk"], ended, f"the cohort {name}"))
        part = {"cohort": name, "age": np.arange(ages), "loans": loans, "defaults": defaults}
        part |= {"closed": counts["closed"].cumsum(), "rate": defaults / loans}
        part["incidence"] = curve["incidence"]
        if scan.codebook.has_balances:
            lent = by_age["first_balance"][cohort].sum() or np.nan
            part["balance_rate"] = counts["default_balance"].cumsum() / lent
        parts.append(pd.DataFrame(part | {"well_seen": curve["well_seen"]}))
    return concat_filled(parts).reset_index(drop=True)


def whole_curve(scan: Scan) -> pd.DataFrame:
    """The incidence of all loans by age, and the `loans` old enough to have reached each age.

    It starts once enough are at risk, or a few new loans would set it for a whole seasoned pool.
    """
    loans = scan.counts.entries.groupby("start").sum()
    starts = loans.index.to_numpy(np.int64)
    ages = np.arange(scan.codebook.calendar.last - starts[0] + 1)
    by_age = _by_age(scan, starts, np.zeros_like(starts))
    counts = {column: table[0, : len(ages)] for column, table in by_age.items()}
    begun = np.logical_or.accumulate(_curve(counts)["well_seen"])
    counts |= {name: counts[name] * begun for name in ("defaults", "repaid")}
    old_enough = (starts + ages[:, None] <= scan.codebook.calendar.last) @ loans.to_numpy()
    return pd.DataFrame({"age": ages, "loans": old_enough, **_curve(counts)})


def _by_age(scan: Scan, starts: np.ndarray, cohorts: np.ndarray) -> dict[str, np.ndarray]:
    """Each count as a table of cohorts and ages, given the cohort of each ascending start.

    An event before the start counts at age 0. The last age is for those that never come.
    """
    counts, ages, found = scan.counts, scan.codebook.calendar.last + 2, {}
    for name, events in {
        "entered": counts.entries,
        "closed": counts.closures,
        **counts.ends,
    }.items():
        start, month = (events.index.get_level_values(n).to_numpy(int) for n in ("start", "month"))
        cells = cohorts[np.searchsorted(starts, start)] * ages + (month - start).clip(0, ages - 1)
        sums = np.bincount(cells, events, (cohorts.max() + 1) * ages)
        found[name] = sums.astype(events.dtype).reshape(-1, ages)
    return found


def _curve(counts: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """A loan is at risk from the age at which it is first seen to that at which it ends."""
    ended, defaults = counts["loans"], counts["defaults"]
    at_risk = np.cumsum(counts["entered"] - ended) + ended
    incidence = cumulative_incidence(at_risk, defaults, counts["repaid"])["incidence"].to_numpy()
    return {
        "at_risk": at_risk,
        "defaults": defaults,
        "incidence": incidence,
        "well_seen": well_seen(at_risk),
    }


def roll_rates(scan: Scan) -> pd.DataFrame:
    """Tabulate the moves by status or, where the user gave `bands`, with the numbers by band."""
    states = scan.codebook.statuses
    banded = ~np.isnan(states.numbers) & bool(scan.definition.bands)
    return moves(scan, np.where(banded, scan.codebook.bands, np.array(states.names, object)))


def moves(scan: Scan, groups: np.ndarray) -> pd.DataFrame:
    """The transitions between groups of statuses, given the name of each status's group."""
    group, names = pd.factorize(groups)
    counts = scan.counts.transitions
    sides = [pd.Index(group[counts.index.get_level_values(n)], name=n) for n in ("from", "to")]
    sums = counts.groupby(sides).sum()
    shares = sums / sums.groupby("from").transform("sum").replace(0, np.nan)
    table = sums[["loans"]].assign(share=shares["loans"])
    if scan.codebook.has_balances:
        table = table.assign(balance=sums["balance"], balance_share=shares["balance"])
    table = table.reset_index()
    for side in ("from", "to"):
        table[side] = pd.array(names, dtype=TEXT).take(table[side].to_numpy())
    return table


def statuses(scan: Scan) -> pd.DataFrame:
    """What each status means, its band and its rows."""
    states = scan.codebook.statuses
    inactive = np.isin(list(map(key_of, states.names)), list(map(key_of, scan.definition.inactive)))
    meanings = np.select(
        [states.bad, states.closed, inactive, np.isnan(states.numbers)],
        ["bad", "closed", "inactive", "unnamed"],
        "number",
    )
    table = pd.DataFrame({"status": states.names, "band": scan.codebook.bands, "meaning": meanings})
    table["current"] = table.index == scan.codebook.current
    table["rows"] = scan.counts.status_rows
    return table[table["rows"] > 0].reset_index(drop=True)


def bands(scan: Scan) -> pd.DataFrame:
    """The same for each band, and what became of the loans that were ever in it."""
    members = statuses(scan).groupby("band", sort=False)
    table = members.agg({"meaning": "first", "current": "any", "rows": "sum"})
    table.loc[members["meaning"].nunique() > 1, "meaning"] = "mixed"
    return table.join(scan.counts.band_outcomes).reset_index(names="band")


def exits(scan: Scan) -> pd.DataFrame:
    states = scan.codebook.exits
    columns = {"exit": states.names, "bad": states.bad, "closed": states.closed}
    return pd.DataFrame(columns).assign(rows=scan.counts.exit_rows)[states.filled]


# What a user should know about a tape before trusting its figures.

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
            "unless `exit_closed` names those that close a loan."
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
            "`closed`, or with `exit` and `exit_closed`."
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
    unnamed = statuses(scan).query("meaning == 'unnamed'")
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
