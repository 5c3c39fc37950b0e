"""Each loan's outcome in a window of months, and the other results with a row for each loan."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.cluster.computing import concat_filled
from loan_analytics.cluster.dask_internals import Origin
from loan_analytics.cluster.partitions import map_blocks, tally, unboxing
from loan_analytics.core.columns import AS_OF, LABELS, ORIGIN, START, TARGET
from loan_analytics.core.values import MOST_MONTHS, TEXT
from loan_analytics.tapes.codebook import Calendar, Codebook
from loan_analytics.tapes.options import Definition, either
from loan_analytics.tapes.parcels import NEVER
from loan_analytics.tapes.scan import Scan, Timelines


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

    @property
    def labelled(self) -> int:
        return self.good + self.defaults

    def exclusions(self, definition: Definition) -> str:
        reasons = [f"{self.too_young:,} too young"] * bool(self.too_young)
        if self.joined_late:
            reasons.append(f"{self.joined_late:,} first seen too late")
        if self.vanished:
            reasons.append(f"{self.vanished:,} that vanish sooner without closing")
        if definition.inactive:
            reasons.append(f"{self.inactive:,} inactive (only {either(definition.inactive)})")
        if (late := definition.indeterminate_from) is not None:
            reasons.append(f"{self.indeterminate:,} indeterminate (status {late:g} or more)")
        return f"Left out: {', '.join(reasons) or 'none'}."


def from_start(calendar: Calendar, months: int, timelines: Timelines) -> pd.DataFrame:
    """Give the loans the month in which their window ends, and say whose start went unseen."""
    loans = timelines.loans
    start = loans["start"].astype(np.int64)
    # Only survivors join a tape late. Within two months, hardly any loan can have defaulted.
    unseen = (loans["entry"] - start > max(2, calendar.step)) | ~has_age(calendar, loans)
    return loans.assign(unseen=unseen, ends=start + min(months, MOST_MONTHS))


def has_age(calendar: Calendar, loans: pd.DataFrame) -> pd.Series:
    return loans["start"] != (calendar.first if calendar.seasoned else NEVER)


def from_snapshots(calendar: Calendar, months: int, timelines: Timelines) -> pd.DataFrame:
    """Label each loan in each snapshot in the same way."""
    rows = running_loans(timelines, timelines.running["month"] < calendar.last)
    month = rows["month"].astype(np.int64)
    return rows.assign(unseen=False, ends=month + min(months, MOST_MONTHS))


def running_loans(timelines: Timelines, chosen: pd.Series) -> pd.DataFrame:
    """Give the chosen rows of `running`, with all that is known of their loans."""
    rows = timelines.running[chosen]
    loans = timelines.loans.take(rows["loan"]).set_axis(rows.index)
    return loans.assign(**rows)


def outcomes(calendar: Calendar, windows: pd.DataFrame) -> dict[str, np.ndarray]:
    """Tell which windows count in each field of `LabelCounts`."""
    ends = windows["ends"]
    defaulted = windows["default"] <= ends
    # The first that fits decides.
    conditions = {
        "too_young": ends > calendar.last,
        "joined_late": (windows["entry"] > ends) | windows["unseen"],
        "defaults": defaulted,
        "vanished": (windows["closed"] == NEVER) & (windows["last"] < ends),
        "inactive": windows.get("active", 0) > ends,
        "indeterminate": windows.get("late", NEVER) <= ends,
    }
    found, undecided = {}, np.ones(len(windows), bool)
    for name, fits in conditions.items():
        found[name] = undecided & fits.to_numpy()
        undecided &= ~found[name]
    return found | {
        "good": undecided,
        "too_young_defaults": found["too_young"] & defaulted.to_numpy(),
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


# The results that have a row for each loan, as dask frames.

# More rows are shuffled, which holds several copies of each partition.
_MOST_ROWS_IN_ONE, _ROWS_PER_PARTITION = 4_000_000, 1_000_000


def labels(scan: Scan, months: int, counts: LabelCounts) -> Any:
    left_out = {"too_young": counts.too_young, "vanished": counts.vanished}
    rarer = {name: getattr(counts, name) for name in ("joined_late", "inactive", "indeterminate")}
    left_out |= {name: loans for name, loans in rarer.items() if loans}
    window = f"{TARGET} is 1 if that is by an age of {months} months."
    about = {"definition": _in_words(scan, window, counts)}
    return _by_id(scan, partial(_labels, scan.codebook, months), scan.counts.loans, about, left_out)


def lifetimes(scan: Scan) -> Any:
    about = {"definition": scan.definition.in_words()}
    return _by_id(scan, partial(_lifetimes, scan.codebook), scan.counts.loans, about, {})


def snapshots(scan: Scan, months: int, counts: LabelCounts) -> Any:
    window = f"{TARGET} is 1 if that is within the {months} months from {AS_OF} on."
    about = {
        "definition": _in_words(scan, window, counts),
        "snapshots_of": str(scan.definition.columns["id"]),
        "window": str(months),
    }
    make = partial(_snapshots, scan.codebook, _statuses(scan), months)
    return _by_id(scan, make, counts.loans, about, {ORIGIN: Origin({LABELS: about})})


def open_loans(scan: Scan) -> Any:
    make = partial(_open_loans, scan.codebook, _statuses(scan))
    return _by_id(scan, make, scan.counts.loans, {}, {})


def _in_words(scan: Scan, window: str, counts: LabelCounts) -> str:
    return f"{scan.definition.in_words()} {window} {counts.exclusions(scan.definition)}"


def _statuses(scan: Scan) -> Any:
    """Give each status as a model should see it: a number if all are, and otherwise text."""
    states = scan.codebook.statuses
    if np.isnan(states.numbers[:-1]).any():
        return pd.array([*states.names[:-1], None], TEXT)
    if scan.counts.status_rows[-1] or (states.numbers[:-1] % 1).any():
        return states.numbers
    return states.numbers[:-1].astype(np.int64)


def _labels(codebook: Codebook, months: int, timelines: Timelines) -> pd.DataFrame:
    loans, targets = _labelled(codebook, from_start(codebook.calendar, months, timelines))
    starts = codebook.calendar.values(loans["start"].to_numpy())
    return pd.DataFrame({"id": loans["id"], START: starts, TARGET: targets})


def _lifetimes(codebook: Codebook, timelines: Timelines) -> pd.DataFrame:
    loans = timelines.loans[has_age(codebook.calendar, timelines.loans)]
    columns = {
        "id": loans["id"],
        START: codebook.calendar.values(loans["start"].to_numpy()),
        "entry": _age(loans, "entry"),
        "age": _age(loans, "end"),
        TARGET: np.select([loans["default"] != NEVER, loans["closed"] != NEVER], [1, 0], np.nan),
    }
    return pd.DataFrame(columns)


def _snapshots(
    codebook: Codebook, statuses: Any, months: int, timelines: Timelines
) -> pd.DataFrame:
    rows, targets = _labelled(codebook, from_snapshots(codebook.calendar, months, timelines))
    return _as_of(codebook, statuses, rows).assign(**{TARGET: targets})


def _open_loans(codebook: Codebook, statuses: Any, timelines: Timelines) -> pd.DataFrame:
    latest = timelines.running["month"] == codebook.calendar.last
    return _as_of(codebook, statuses, running_loans(timelines, latest))


def _labelled(codebook: Codebook, windows: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray]:
    found = outcomes(codebook.calendar, windows)
    labelled = found["good"] | found["defaults"]
    return windows[labelled], found["defaults"][labelled].astype(np.int64)


def _as_of(codebook: Codebook, statuses: Any, rows: pd.DataFrame) -> pd.DataFrame:
    columns = {
        "id": rows["id"],
        AS_OF: codebook.calendar.values(rows["month"].to_numpy() + 1),
        "age": _age(rows, "month"),
        "status": statuses.take(rows["status"].to_numpy()),
    }
    return pd.DataFrame(columns | ({"balance": rows["balance"]} if codebook.has_balances else {}))


def _age(rows: pd.DataFrame, month: str) -> pd.Series:
    """Give the age, where a month before the start counts as age 0."""
    return (rows[month] - rows["start"]).clip(lower=0).astype(np.int64)


def _by_id(
    scan: Scan,
    make: Callable[[Timelines], pd.DataFrame],
    rows: int,
    about: dict[str, str],
    attrs: dict[str, Any],
) -> Any:
    """Sort by id, so that no trace of the tape's order or partitioning is left.

    `about` says what the labels mean, and goes into the frame's origin. Each block gets `attrs`.
    """
    meta = make(scan.no_loans)
    frame: Any = map_blocks(unboxing(make), scan.timelines, meta=meta)
    if rows <= _MOST_ROWS_IN_ONE:
        frame = frame.repartition(npartitions=1)
    else:
        parts = math.ceil(rows / _ROWS_PER_PARTITION)
        # Left to find its own divisions, dask can deadlock on Python 3.11.
        sample = tally(unboxing(partial(_sample, parts)), scan.timelines, merge=concat_filled)
        ids = sample.drop_duplicates().sort_values().tolist()
        divisions = [*dict.fromkeys(ids[n * len(ids) // parts] for n in range(parts)), ids[-1]]
        frame = frame.set_index("id", drop=False, divisions=divisions, shuffle_method="tasks")
    name = scan.definition.columns["id"]
    if name in meta.columns[1:]:
        name = f"{name}_id"
    finish = partial(_sorted, name, attrs)
    meta = finish(meta)
    if about:
        meta.attrs[ORIGIN] = Origin({LABELS: about})
    return map_blocks(finish, frame.clear_divisions(), meta=meta)


def _sample(parts: int, timelines: Timelines) -> pd.Series:
    """Pick evenly spaced ids, from the least to the greatest."""
    ids = timelines.loans["id"].sort_values()
    return ids.iloc[np.linspace(0, len(ids) - 1, min(len(ids), 10 * parts)).round().astype(int)]


def _sorted(name: Any, attrs: dict[str, Any], block: pd.DataFrame) -> pd.DataFrame:
    block = block.reset_index(drop=True)
    if AS_OF in block and TARGET in block:
        block = block.sort_values(AS_OF, kind="stable")
    # A stable sort is also the quickest on ids that are partly in order.
    block = block.sort_values("id", kind="stable", ignore_index=True)
    block = block.rename(columns={"id": name})
    block.attrs.update(attrs)
    return block
