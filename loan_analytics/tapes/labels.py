"""Each loan's outcome at a given age."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.cluster.computing import concat_filled
from loan_analytics.cluster.partitions import map_blocks, tally, unboxing
from loan_analytics.tapes.definition import START, TARGET
from loan_analytics.tapes.months import MOST_MONTHS, Calendar
from loan_analytics.tapes.scan import Scan
from loan_analytics.tapes.timelines import NEVER, Timelines

_LOANS_PER_PARTITION = 4_000_000


@dataclass(frozen=True, kw_only=True)
class LabelCounts:
    """The loans with each label, and those excluded for each reason."""

    good: int
    defaults: int
    vanished: int
    too_young: int
    too_young_defaults: int  # a part of `too_young`


def count_labels(scan: Scan, months: int) -> LabelCounts:
    count = partial(_count, scan.codebook.calendar, months)
    return LabelCounts(**tally(unboxing(count), scan.timelines))


def labels(scan: Scan, months: int, counts: LabelCounts) -> Any:
    """A dask frame, sorted by id, so that no trace of the tape's order or partitioning is left."""
    name, calendar = scan.definition.columns["id"], scan.codebook.calendar
    none = np.empty(0, np.int64)
    meta = _frame(name, pd.array([], scan.id_type), calendar.values(none), none)
    label = unboxing(partial(_label, name, calendar, months))
    frame: Any = map_blocks(label, scan.timelines, meta=meta)
    parts = math.ceil(scan.counts.loans / _LOANS_PER_PARTITION)
    if parts == 1:
        frame = frame.repartition(npartitions=1)
    else:
        # Left to find its own divisions, dask can deadlock on Python 3.11.
        sample = tally(unboxing(partial(_sample, parts)), scan.timelines, merge=concat_filled)
        ids = sample.drop_duplicates().sort_values().tolist()
        divisions = [*dict.fromkeys(ids[n * len(ids) // parts] for n in range(parts)), ids[-1]]
        frame = frame.set_index(name, drop=False, divisions=divisions, shuffle_method="tasks")
    finish = partial(_sorted, name, counts)
    return map_blocks(finish, frame.clear_divisions(), meta=finish(meta))


def _sample(parts: int, timelines: Timelines) -> pd.Series:
    """Evenly spaced ids, from the least to the greatest."""
    ids = timelines.loans["id"].sort_values()
    return ids.iloc[np.linspace(0, len(ids) - 1, min(len(ids), 10 * parts)).round().astype(int)]


def _outcomes(calendar: Calendar, months: int, loans: pd.DataFrame) -> dict[str, np.ndarray]:
    """Which loans count in each field of `LabelCounts`."""
    window_end = loans["start"].to_numpy(np.int64) + min(months, MOST_MONTHS)
    mature = window_end <= calendar.last
    defaulted = loans["default"].to_numpy() <= window_end
    observed = ((loans["closed"] != NEVER) | (loans["last"] >= window_end)).to_numpy()
    return {
        "good": mature & ~defaulted & observed,
        "defaults": mature & defaulted,
        "vanished": mature & ~defaulted & ~observed,
        "too_young": ~mature,
        "too_young_defaults": ~mature & defaulted,
    }


def _count(calendar: Calendar, months: int, timelines: Timelines) -> dict[str, int]:
    outcomes = _outcomes(calendar, months, timelines.loans)
    return {name: int(loans.sum()) for name, loans in outcomes.items()}


def _label(name: Any, calendar: Calendar, months: int, timelines: Timelines) -> pd.DataFrame:
    outcomes = _outcomes(calendar, months, timelines.loans)
    labelled = outcomes["good"] | outcomes["defaults"]
    loans, targets = timelines.loans[labelled], outcomes["defaults"][labelled].astype(np.int64)
    return _frame(name, loans["id"].array, calendar.values(loans["start"].to_numpy()), targets)


def _sorted(name: Any, counts: LabelCounts, block: pd.DataFrame) -> pd.DataFrame:
    block = block.reset_index(drop=True).sort_values(name, ignore_index=True)
    block.attrs.update(too_young=counts.too_young, vanished=counts.vanished)
    return block


def _frame(name: Any, ids: Any, starts: np.ndarray, targets: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame({name: pd.Series(ids), START: starts, TARGET: targets})
