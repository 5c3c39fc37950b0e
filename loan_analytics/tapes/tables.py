"""The small tables that follow from a tape's counts."""

import numpy as np
import pandas as pd

from loan_analytics.cluster.computing import concat_filled
from loan_analytics.core.values import TEXT, key_of
from loan_analytics.counts.outcomes import cumulative_incidence, well_seen
from loan_analytics.tapes.labels import has_age
from loan_analytics.tapes.scan import Scan


def vintages(scan: Scan, period: str) -> pd.DataFrame:
    """Tabulate the vintages, with the column `well_seen`, which is for the report alone."""
    calendar = scan.codebook.calendar
    starts = _aged(scan, scan.counts.entries).index.unique("start")
    starts = np.sort(starts.to_numpy(np.int64))
    cohort_of_start, names = pd.factorize(calendar.cohorts(starts, period))
    by_age, parts = _by_age(scan, starts, cohort_of_start), []
    for cohort, name in enumerate(names):
        ages = max(0, calendar.last - starts[cohort_of_start == cohort].max() + 1)
        counts = {column: table[cohort, :ages] for column, table in by_age.items()}
        loans, defaults = by_age["loans"][cohort].sum(), counts["defaults"].cumsum()
        curve = _curve(counts)
        part = {"cohort": name, "age": np.arange(ages), "loans": loans, "defaults": defaults}
        part |= {"closed": counts["closed"].cumsum(), "rate": defaults / loans}
        part["incidence"] = curve["incidence"]
        if scan.codebook.has_balances:
            lent = by_age["first_balance"][cohort].sum() or np.nan
            part["balance_rate"] = counts["default_balance"].cumsum() / lent
        parts.append(pd.DataFrame(part | {"well_seen": curve["well_seen"]}))
    return concat_filled(parts).reset_index(drop=True)


def whole_curve(scan: Scan) -> pd.DataFrame:
    """Give all loans' incidence by age, and the `loans` old enough to have reached each age.

    It starts once enough are at risk, or a few new loans would set it for a whole seasoned pool.
    """
    loans = _aged(scan, scan.counts.entries).groupby("start").sum()
    starts = loans.index.to_numpy(np.int64)
    ages = np.arange(scan.codebook.calendar.last - starts[0] + 1)
    by_age = _by_age(scan, starts, np.zeros_like(starts))
    counts = {column: table[0, : len(ages)] for column, table in by_age.items()}
    begun = np.logical_or.accumulate(_curve(counts)["well_seen"])
    counts |= {name: counts[name] * begun for name in ("defaults", "repaid")}
    old_enough = (starts + ages[:, None] <= scan.codebook.calendar.last) @ loans.to_numpy()
    return pd.DataFrame({"age": ages, "loans": old_enough, **_curve(counts)})


def _aged(scan: Scan, counts: pd.Series) -> pd.Series:
    """Keep the counts of the loans whose ages are known."""
    return counts[has_age(scan.codebook.calendar, counts.index.to_frame())]


def default_rates(scan: Scan, period: str) -> pd.DataFrame:
    """Count the defaults of each calendar period, and give their yearly rate."""
    calendar, ends = scan.codebook.calendar, scan.counts.ends.groupby("month").sum()
    months = np.arange(calendar.first, calendar.last + 1)
    ends = ends.reindex(months, fill_value=0)
    entered = scan.counts.entries.groupby("month").sum().reindex(months, fill_value=0)
    running = (entered - ends["loans"]).cumsum() + ends["loans"]
    table = pd.DataFrame({"loan_months": running, "defaults": ends["defaults"].astype(int)})
    table = table.groupby(calendar.cohorts(months, period), sort=False).sum()
    rates = 12 * table["defaults"] / table["loan_months"].replace(0, np.nan)
    return table.assign(yearly_rate=rates).reset_index(names="period")


def _by_age(scan: Scan, starts: np.ndarray, cohorts: np.ndarray) -> dict[str, np.ndarray]:
    """Give each count as a table of cohorts and ages, given the cohort of each ascending start.

    An event before the start counts at age 0. The last age is for those that never come.
    """
    counts, ages, found = scan.counts, scan.codebook.calendar.last + 2, {}
    for name, events in {
        "entered": counts.entries,
        "closed": counts.closures,
        **counts.ends,
    }.items():
        events = _aged(scan, events)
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
    """Give the transitions between groups of statuses, given the name of each status's group."""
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
    """Tabulate what each status means, its band and its rows."""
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
    """Tabulate each band's rows, and what became of the loans that were ever in it."""
    members = statuses(scan).groupby("band", sort=False)
    table = members.agg({"meaning": "first", "current": "any", "rows": "sum"})
    table.loc[members["meaning"].nunique() > 1, "meaning"] = "mixed"
    return table.join(scan.counts.band_outcomes).reset_index(names="band")


def exits(scan: Scan) -> pd.DataFrame:
    states = scan.codebook.exits
    columns = {"exit": states.names, "bad": states.bad, "closed": states.closed}
    return pd.DataFrame(columns).assign(rows=scan.counts.exit_rows)[states.filled]
