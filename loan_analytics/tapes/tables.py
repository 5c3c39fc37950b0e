"""The small tables that follow from a tape's counts."""

import numpy as np
import pandas as pd

from loan_analytics.cluster.computing import concat_filled
from loan_analytics.tapes.scan import Scan
from loan_analytics.values.categories import TEXT


def vintages(scan: Scan, period: str) -> pd.DataFrame:
    calendar = scan.codebook.calendar
    defaults = scan.counts.defaults.reset_index(name="loans").sort_values("start")
    closures = scan.counts.closures.reset_index(name="loans")
    for events in (defaults, closures):
        events["cohort"] = calendar.cohorts(events["start"].to_numpy(), period)
    closures_by_cohort = closures.groupby("cohort")
    parts = []
    for cohort, events in defaults.groupby("cohort", sort=False):
        ages = np.arange(calendar.last - int(events["start"].max()) + 1)
        part = pd.DataFrame({"cohort": cohort, "age": ages, "loans": events["loans"].sum()})
        part["defaults"] = _cumulative(events, len(ages))
        part["closed"] = _cumulative(closures_by_cohort.get_group(cohort), len(ages))
        parts.append(part)
    table = concat_filled(parts).reset_index(drop=True)
    return table.assign(rate=table["defaults"] / table["loans"])


def defaults_by_age(scan: Scan) -> pd.DataFrame:
    """At each age, the `loans` old enough to have reached it, and their `defaults` at that age."""
    events = scan.counts.defaults.reset_index(name="loans")
    oldest_age = scan.codebook.calendar.last - events["start"].astype(np.int64)
    events, oldest_age = events[oldest_age >= 0], oldest_age[oldest_age >= 0]
    loans = np.bincount(oldest_age, events["loans"])[::-1].cumsum()[::-1].astype(np.int64)
    defaults = np.diff(_cumulative(events, len(loans)), prepend=0)
    return pd.DataFrame({"age": np.arange(len(loans)), "loans": loans, "defaults": defaults})


def _cumulative(events: pd.DataFrame, ages: int) -> np.ndarray:
    """The loans whose event has come by each age. One before the start counts at age 0."""
    age = (events["month"].astype(np.int64) - events["start"]).clip(lower=0)
    return np.bincount(age, events["loans"], ages)[:ages].cumsum().astype(np.int64)


def roll_rates(scan: Scan) -> pd.DataFrame:
    table = scan.counts.transitions.sort_index().reset_index(name="loans")
    table["share"] = table["loans"] / table.groupby("from")["loans"].transform("sum")
    names = pd.array(scan.codebook.statuses.names, dtype=TEXT)
    for side in ("from", "to"):
        table[side] = names.take(table[side].to_numpy())
    return table


def statuses(scan: Scan) -> pd.DataFrame:
    """What each status means, its rows, and what became of the loans that ever had it."""
    states = scan.codebook.statuses
    meanings = np.select(
        [states.bad, states.closed, np.isnan(states.numbers)],
        ["bad", "closed", "unnamed"],
        "number",
    )
    table = pd.DataFrame({"status": states.names, "number": states.numbers, "meaning": meanings})
    table["current"] = table.index == scan.codebook.current
    table["rows"] = scan.counts.status_rows
    table = table.join(scan.counts.status_outcomes)
    return table[table["rows"] > 0].reset_index(drop=True)


def exits(scan: Scan) -> pd.DataFrame:
    states = scan.codebook.exits
    columns = {"exit": states.names, "bad": states.bad, "rows": scan.counts.exit_rows}
    return pd.DataFrame(columns)[states.filled]
