"""Each loan's outcome at a given age."""

import math
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.cluster.computing import concat_filled
from loan_analytics.cluster.partitions import Rows, map_blocks, tally, unboxing
from loan_analytics.tapes.definition import START, TARGET
from loan_analytics.tapes.months import MOST_MONTHS, Calendar
from loan_analytics.tapes.scan import Ledger
from loan_analytics.tapes.timelines import NEVER, Timelines

# The first two are the labels 0 and 1.
FATES = ["good", "defaults", "vanished", "too_young", "too_young_defaults"]
_LOANS_PER_PARTITION = 4_000_000


def count_fates(ledger: Ledger, months: int) -> dict[str, int]:
    count = partial(_count, ledger.book.calendar, months)
    fates = dict(zip(FATES, tally(unboxing(count), ledger.histories).tolist(), strict=True))
    fates["too_young"] += fates["too_young_defaults"]
    return fates


def labels(ledger: Ledger, months: int, fates: dict[str, int]) -> Rows:
    """Sorted by id, so that no trace of the tape's order or partitioning is left."""
    name, calendar = ledger.definition.columns["id"], ledger.book.calendar
    none = np.empty(0, np.int64)
    meta = _frame(name, pd.array([], ledger.id_type), calendar.values(none), none)
    label = unboxing(partial(_label, name, calendar, months))
    frame: Any = map_blocks(label, ledger.histories, meta=meta)
    parts = math.ceil(ledger.counts["loans"] / _LOANS_PER_PARTITION)
    if parts == 1:
        frame = frame.repartition(npartitions=1)
    else:
        # Left to find its own divisions, dask can deadlock on Python 3.11.
        sample = tally(unboxing(partial(_sample, parts)), ledger.histories, merge=concat_filled)
        ids = sample.drop_duplicates().sort_values().tolist()
        divisions = [*dict.fromkeys(ids[n * len(ids) // parts] for n in range(parts)), ids[-1]]
        frame = frame.set_index(name, drop=False, divisions=divisions, shuffle_method="tasks")
    left_out = {"too_young": fates["too_young"], "vanished": fates["vanished"]}
    finish = partial(_finished, name, left_out)
    return map_blocks(finish, frame.clear_divisions(), meta=finish(meta))


def _sample(parts: int, histories: Timelines) -> pd.Series:
    """Evenly spaced ids, from the least to the greatest."""
    ids = histories.loans["id"].sort_values()
    return ids.iloc[np.linspace(0, len(ids) - 1, min(len(ids), 10 * parts)).round().astype(int)]


def _fates(calendar: Calendar, months: int, loans: pd.DataFrame) -> np.ndarray:
    """Each loan's position in `FATES`."""
    due = loans[START].to_numpy(np.int64) + min(months, MOST_MONTHS)
    defaulted, young = loans["default"] <= due, due > calendar.last
    known = (loans["closed"] != NEVER) | (loans["last"] >= due)
    return np.select([young & defaulted, young, defaulted, known], [4, 3, 1, 0], 2)


def _count(calendar: Calendar, months: int, histories: Timelines) -> np.ndarray:
    return np.bincount(_fates(calendar, months, histories.loans), minlength=len(FATES))


def _label(name: Any, calendar: Calendar, months: int, histories: Timelines) -> pd.DataFrame:
    fates = _fates(calendar, months, histories.loans)
    kept = histories.loans[fates <= 1]
    return _frame(
        name, kept["id"].array, calendar.values(kept[START].to_numpy()), fates[fates <= 1]
    )


def _finished(name: Any, left_out: dict[str, int], block: pd.DataFrame) -> pd.DataFrame:
    block = block.reset_index(drop=True).sort_values(name, ignore_index=True)
    block.attrs.update(left_out)
    return block


def _frame(name: Any, ids: Any, starts: np.ndarray, targets: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame({name: pd.Series(ids), START: starts, TARGET: targets})
