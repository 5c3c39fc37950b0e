"""Each loan's outcome in a window of months, or the reason why it has none."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from loan_analytics.cluster.partitions import tally, unboxing
from loan_analytics.tapes.definition import Definition, either
from loan_analytics.tapes.months import MOST_MONTHS, Calendar
from loan_analytics.tapes.scan import Scan
from loan_analytics.tapes.spells import NEVER
from loan_analytics.tapes.timelines import Timelines


@dataclass(frozen=True, kw_only=True)
class LabelCounts:
    """The loans with each label, and those excluded for each reason."""

    loans: int
    good: int
    defaults: int
    too_young: int
    joined_late: int
    vanished: int
    inactive: int
    indeterminate: int
    too_young_defaults: int  # a part of `too_young`
    partly_seen: int  # labelled loans that join the tape within their window

    @property
    def labelled(self) -> int:
        return self.good + self.defaults

    def exclusions(self, definition: Definition) -> str:
        reasons = [f"{self.too_young:,} too young"] * bool(self.too_young)
        if self.joined_late:
            reasons.append(f"{self.joined_late:,} first seen after their window")
        if self.vanished:
            reasons.append(f"{self.vanished:,} that vanish sooner without closing")
        if definition.inactive:
            reasons.append(f"{self.inactive:,} inactive (only {either(definition.inactive)})")
        if (late := definition.indeterminate_from) is not None:
            reasons.append(f"{self.indeterminate:,} indeterminate (status {late:g} or more)")
        return f"Left out: {', '.join(reasons) or 'none'}."


def from_start(calendar: Calendar, months: int, timelines: Timelines) -> pd.DataFrame:
    """The loans, with the months in which their windows open and end."""
    start = timelines.loans["start"].astype(np.int64)
    return timelines.loans.assign(opens=start, ends=start + min(months, MOST_MONTHS))


def from_snapshots(calendar: Calendar, months: int, timelines: Timelines) -> pd.DataFrame:
    """The same for each loan in each snapshot."""
    rows = running_loans(timelines, timelines.running["month"] < calendar.last)
    month = rows["month"].astype(np.int64)
    return rows.assign(opens=month + 1, ends=month + min(months, MOST_MONTHS))


def running_loans(timelines: Timelines, chosen: pd.Series) -> pd.DataFrame:
    """The chosen rows of `running`, with all that is known of their loans."""
    rows = timelines.running[chosen]
    loans = timelines.loans.take(rows["loan"]).set_axis(rows.index)
    return loans.assign(**rows)


def outcomes(calendar: Calendar, windows: pd.DataFrame) -> dict[str, np.ndarray]:
    """Which windows count in each field of `LabelCounts`."""
    ends = windows["ends"]
    defaulted = windows["default"] <= ends
    # The first that fits decides.
    conditions = {
        "too_young": ends > calendar.last,
        "joined_late": windows["entry"] > ends,
        "defaults": defaulted,
        "vanished": (windows["closed"] == NEVER) & (windows["last"] < ends),
        "inactive": windows.get("active", 0) > ends,
        "indeterminate": windows.get("late", NEVER) <= ends,
    }
    found, undecided = {}, np.ones(len(windows), bool)
    for name, fits in conditions.items():
        found[name] = undecided & fits.to_numpy()
        undecided &= ~found[name]
    joins_within = (windows["entry"] > windows["opens"]).to_numpy()
    return found | {
        "good": undecided,
        "too_young_defaults": found["too_young"] & defaulted.to_numpy(),
        "partly_seen": (undecided | found["defaults"]) & joins_within,
    }


def count_labels(scan: Scan, months: int) -> LabelCounts:
    return tally(
        unboxing(partial(_count, from_start, scan.codebook.calendar, months)), scan.timelines
    )


def count_snapshots(scan: Scan, months: int) -> LabelCounts:
    return tally(
        unboxing(partial(_count, from_snapshots, scan.codebook.calendar, months)), scan.timelines
    )


def _count(
    windows_of: Callable[..., pd.DataFrame], calendar: Calendar, months: int, timelines: Timelines
) -> LabelCounts:
    windows = windows_of(calendar, months, timelines)
    counts = {name: int(rows.sum()) for name, rows in outcomes(calendar, windows).items()}
    return LabelCounts(loans=len(windows), **counts)
