"""The small tables that follow from a tape's counts."""

from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.cluster.computing import concat_filled
from loan_analytics.counting.incidence import cumulative_incidence
from loan_analytics.tapes.scan import Scan
from loan_analytics.values.categories import TEXT, key_of

_LEAST_AT_RISK, _LEAST_SHARE_AT_RISK = 10, 0.01


def vintages(scan: Scan, period: str) -> pd.DataFrame:
    """With the column `well_seen`, which is for the report alone."""
    calendar, counts = scan.codebook.calendar, scan.counts

    def by_cohort(counted: pd.Series | pd.DataFrame) -> dict[Any, pd.DataFrame]:
        events = _events(counted)
        cohorts = calendar.cohorts(events["start"].to_numpy(), period)
        return dict(list(events.groupby(cohorts, sort=False)))

    entries, closures, parts = by_cohort(counts.entries), by_cohort(counts.closures), []
    for cohort, ends in by_cohort(counts.ends).items():
        ages = max(0, calendar.last - int(ends["start"].max()) + 1)
        curve = _curve(entries[cohort], ends, ages)
        part = pd.DataFrame({"cohort": cohort, "age": curve["age"], "loans": ends["loans"].sum()})
        part["defaults"] = curve["defaults"].cumsum()
        part["closed"] = _by_age(closures[cohort], "loans", ages).cumsum()
        part["rate"] = part["defaults"] / part["loans"]
        part["incidence"] = curve["incidence"]
        if scan.codebook.has_balances:
            lent = ends["first_balance"].sum() or np.nan
            part["balance_rate"] = _by_age(ends, "default_balance", ages).cumsum() / lent
        parts.append(part.assign(well_seen=curve["well_seen"]))
    return concat_filled(parts).reset_index(drop=True)


def whole_curve(scan: Scan) -> pd.DataFrame:
    """The incidence of all loans by age, and the `loans` old enough to have reached each age."""
    ends = _events(scan.counts.ends)
    oldest = ends.assign(age=scan.codebook.calendar.last - ends["start"]).query("age >= 0")
    ages = max(oldest["age"], default=-1) + 1
    curve = _curve(_events(scan.counts.entries), ends, ages)
    return curve.assign(loans=_by_age(oldest, "loans", ages)[::-1].cumsum()[::-1])


def _events(counted: pd.Series | pd.DataFrame) -> pd.DataFrame:
    """Counts by start and month, with their age. An event before the start counts at age 0."""
    table = counted.to_frame("loans") if isinstance(counted, pd.Series) else counted
    table = table.sort_index().reset_index().astype({"start": np.int64, "month": np.int64})
    return table.assign(age=(table["month"] - table["start"]).clip(lower=0))


def _by_age(events: pd.DataFrame, column: str, ages: int) -> np.ndarray:
    return np.bincount(events["age"], events[column], ages)[:ages].astype(events[column].dtype)


def _curve(entries: pd.DataFrame, ends: pd.DataFrame, ages: int) -> pd.DataFrame:
    """A loan is at risk from the age at which it is first seen to that at which it ends."""
    ended, defaults, repaid = (_by_age(ends, n, ages) for n in ("loans", "defaults", "repaid"))
    at_risk = np.cumsum(_by_age(entries, "loans", ages) - ended) + ended
    counts = pd.DataFrame({"age": np.arange(ages), "at_risk": at_risk, "defaults": defaults})
    # Among the last few loans, a single default would move the curve by a large step.
    most = at_risk.max(initial=0)
    enough = at_risk >= max(_LEAST_SHARE_AT_RISK * most, min(_LEAST_AT_RISK, most / 2))
    counts["well_seen"] = np.logical_or.accumulate(enough[::-1])[::-1]
    return counts.join(cumulative_incidence(at_risk, defaults, repaid))


def roll_rates(scan: Scan) -> pd.DataFrame:
    """By status or, where the user gave `bands`, with the numbers by band."""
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
