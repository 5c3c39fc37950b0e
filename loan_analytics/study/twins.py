"""Find test rows that equal a training row in all or most columns, as one borrower's loans do.

Coarse columns give such twins by chance. To tell how many, the columns are cut into two halves,
which are taken as independent: a row with a twins in one half and b in the other, among n training
rows, can expect a * b / n whole ones. That allows for any dependence within a half.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from loan_analytics.cluster.alignment import row_hashes
from loan_analytics.cluster.computing import Shared
from loan_analytics.cluster.partitions import (
    Rows,
    map_objects,
    stream_objects,
    tally,
    unboxing,
    unchanged,
)
from loan_analytics.core.errors import listing
from loan_analytics.study.loading import Subset
from loan_analytics.study.screening import Profile

_MOST_ROWS = 2**15  # test rows that are looked at, evenly spread
_LEAST_TWINS, _LEAST_SHARE = 10, 0.05  # beyond those of chance
_FAR_MORE = 3
# The two halves that must match, as quarters of the columns: first all of them, and then all but
# one quarter, which may hold what differs between one borrower's loans.
_HALVES = [("01", "23"), ("1", "23"), ("0", "23"), ("01", "3"), ("01", "2")]
_MATCHED = list(dict.fromkeys(each for a, b in _HALVES for each in (a + b, a, b)))
# A match that leaves a quarter out needs this many columns. And with more twins than this, a row
# more likely shares a region's or a month's figures with them.
_ENOUGH_COLUMNS, _MOST_NEAR_TWINS = 6, 10
_MOST_TWINS = 40  # more than one borrower has loans, so such rows share coarse columns


@dataclass(frozen=True, eq=False)
class TwinShare:
    share: float  # of the test rows
    by_chance: float
    ignored: list[str]  # the columns in which twins may differ

    def __str__(self) -> str:
        but = f" but perhaps {listing(self.ignored, 4)}" if self.ignored else ""
        return (
            f"{self.share:.0%} of the test rows had a twin among the training rows, equal in "
            f"every column{but}, where chance would give {self.by_chance:.0%}."
        )


def twin_share(
    profiles: dict[str, Profile], train: Subset, test: Subset, sizes: pd.Series
) -> TwinShare | None:
    """None, unless far more than chance would give. `sizes` are each side's rows."""
    # A column that repeats another would make the halves depend on each other.
    names = list({each.checksum or name: name for name, each in profiles.items()}.values())
    quarters = _quarters([profiles[name] for name in names])
    if len(names) < 2:
        return None
    stride = -(-int(sizes["test"]) // _MOST_ROWS)
    hashes = partial(_hashes, quarters, stride)
    sought = np.hstack(list(stream_objects(hashes, lambda: test[names])))
    counted = _matches_in(train[names], quarters, sought)
    matches, rows = dict(zip(_MATCHED, counted, strict=True)), sought.shape[1]
    for first, second in _HALVES if len(names) >= _ENOUGH_COLUMNS else _HALVES[:1]:
        ignored = [n for n, own in zip(names, quarters, strict=True) if own not in first + second]
        whole = matches[first + second]
        by_chance = -np.expm1(-matches[first] * matches[second] / sizes["training"]).sum()
        twins = np.count_nonzero(whole[whole <= (_MOST_NEAR_TWINS if ignored else _MOST_TWINS)])
        if twins >= max(_FAR_MORE * by_chance, by_chance + max(_LEAST_TWINS, _LEAST_SHARE * rows)):
            share = np.count_nonzero(whole) / rows
            return TwinShare(share, by_chance / rows, ignored)
    return None


def _quarters(profiles: list[Profile]) -> np.ndarray:
    """Each column's quarter. They tell rows apart about equally well, so flags count for less."""
    sizes = np.log([max(2, each.variety) for each in profiles])
    return (4 * (np.cumsum(sizes) - sizes / 2) // sizes.sum()).astype(int).astype(str)


def _hashes(quarters: np.ndarray, stride: int, block: pd.DataFrame) -> np.ndarray:
    """A line for each of `_MATCHED`."""
    rows = block.iloc[::stride]
    parts = {each: row_hashes(rows.loc[:, quarters == each]) for each in "0123"}
    parts = {each: pd.util.hash_array(own + np.uint64(each)) for each, own in parts.items()}
    return np.array([np.sum([parts[each] for each in matched], axis=0) for matched in _MATCHED])


def _matches_in(train: Rows, quarters: np.ndarray, sought: np.ndarray) -> np.ndarray:
    """How many of the training rows share each of these hashes."""
    order = np.argsort(sought)  # a search for sorted values is several times as fast
    # Bound to the step, they would be copied into every task, where a worker cannot spill them.
    shared = Shared(np.take_along_axis(sought, order, 1))
    count = partial(_count_matches, quarters)
    counted = tally(unboxing(unchanged), lambda: map_objects(count, train, shared.stand_in()))
    return np.take_along_axis(counted, np.argsort(order), 1)


def _count_matches(quarters: np.ndarray, block: pd.DataFrame, sought: np.ndarray) -> np.ndarray:
    lines = zip(np.sort(_hashes(quarters, 1, block)), sought, strict=True)
    counts = [own.searchsorted(line, "right") - own.searchsorted(line) for own, line in lines]
    return np.array(counts, float)
