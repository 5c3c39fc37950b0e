"""The small tables that follow from a ledger's counts."""

import numpy as np
import pandas as pd

from loan_analytics.tapes.scan import Ledger
from loan_analytics.tapes.timelines import OUTLOOK
from loan_analytics.values.categories import TEXT


def vintages(ledger: Ledger, period: str) -> pd.DataFrame:
    calendar = ledger.book.calendar
    defaults, closures = (
        ledger.counts[name].rename_axis(["start", "month"]).reset_index(name="loans")
        for name in ("defaults", "closures")
    )
    cohorts = [
        events.groupby(calendar.cohorts(events["start"].to_numpy(), period), sort=False)
        for events in (defaults.sort_values("start"), closures.sort_values("start"))
    ]
    parts = []
    for (cohort, defaulted), (_, closed) in zip(*cohorts, strict=True):
        ages = np.arange(calendar.last - int(defaulted["start"].max()) + 1)
        columns = {"cohort": cohort, "age": ages, "loans": defaulted["loans"].sum()}
        so_far = {"defaults": _so_far(defaulted, len(ages)), "closed": _so_far(closed, len(ages))}
        parts.append(pd.DataFrame(columns | so_far))
    table = pd.concat([part for part in parts if len(part)] or parts[:1], ignore_index=True)
    return table.assign(rate=table["defaults"] / table["loans"])


def _so_far(events: pd.DataFrame, ages: int) -> np.ndarray:
    """The loans whose event has come by each age. One before the start counts at age 0."""
    age = (events["month"].astype(np.int64) - events["start"]).clip(lower=0)
    return np.bincount(age, events["loans"], ages)[:ages].cumsum().astype(np.int64)


def ageing(ledger: Ledger) -> pd.DataFrame:
    """At each age, the `loans` old enough to have reached it, and their `defaults` at that age."""
    events = ledger.counts["defaults"].rename_axis(["start", "month"]).reset_index(name="loans")
    reach = ledger.book.calendar.last - events["start"].astype(np.int64)
    events, reach = events[reach >= 0], reach[reach >= 0]
    loans = np.bincount(reach, events["loans"])[::-1].cumsum()[::-1].astype(np.int64)
    defaults = np.diff(_so_far(events, len(loans)), prepend=0)
    return pd.DataFrame({"age": np.arange(len(loans)), "loans": loans, "defaults": defaults})


def roll_rates(ledger: Ledger) -> pd.DataFrame:
    table = ledger.counts["moves"].sort_index().reset_index(name="loans")
    table["share"] = table["loans"] / table.groupby("from")["loans"].transform("sum")
    names = pd.array(ledger.book.statuses.names, dtype=TEXT)
    return table.assign(**{side: names.take(table[side].to_numpy()) for side in ("from", "to")})


def statuses(ledger: Ledger) -> pd.DataFrame:
    """What each status means, its rows, and what became of the loans that ever had it."""
    states = ledger.book.statuses
    meanings = np.select(
        [states.bad, states.closed, np.isnan(states.numbers)],
        ["bad", "closed", "unnamed"],
        "number",
    )
    table = pd.DataFrame({"status": states.names, "number": states.numbers, "meaning": meanings})
    table["current"] = table.index == ledger.book.current
    table["rows"] = ledger.counts["status_rows"]
    table[OUTLOOK] = ledger.counts["outlook"]
    return table[table["rows"] > 0].reset_index(drop=True)


def exits(ledger: Ledger) -> pd.DataFrame:
    states = ledger.book.exits
    columns = {"exit": states.names, "bad": states.bad, "rows": ledger.counts["exit_rows"]}
    return pd.DataFrame(columns)[states.filled]
