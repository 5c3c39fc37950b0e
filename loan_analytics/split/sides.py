"""Split rows into a training and a test side, the same way under any partitioning."""

from collections.abc import Callable
from functools import partial
from typing import Any

import dask
import numpy as np
import pandas as pd

from loan_analytics.cluster.alignment import in_fixed_order, with_positions
from loan_analytics.cluster.dask_internals import uses_dask_parquet_reader
from loan_analytics.cluster.origins import meta_with_origin
from loan_analytics.cluster.partitions import (
    Rows,
    Table,
    as_lazy,
    is_lazy,
    map_blocks,
    meta_of,
    tally,
    unchanged,
)
from loan_analytics.core.columns import find_column
from loan_analytics.core.errors import InputError, check_between, check_whole
from loan_analytics.core.notes import warn
from loan_analytics.core.values import to_keys
from loan_analytics.split.hashing import draws, keys_of
from loan_analytics.split.spellings import spellings_warning
from loan_analytics.split.time_split import time_rule

# Says which rows of a block are test rows, given each row's draw.
Rule = Callable[[pd.DataFrame, np.ndarray], np.ndarray]

_BUCKETS = 2**22
_MOST_STRATA = 1000


def train_test_split(
    loans: Table,
    *,
    test_size: float = 0.2,
    seed: int = 47,
    key: str | None = None,
    stratify: str | None = None,
    by_time: str | None = None,
    test_from: Any = None,
) -> tuple[Table, Table]:
    """Split loans into training rows and test rows, the same way under any partitioning.

    Parameters
    ----------
    loans : dask or pandas DataFrame
        The rows to split.
    test_size : float, default 0.2
        The share of test rows. A hash decides each row's side, so the share is met only roughly.
    seed : int, default 47
        Another seed gives another split.
    key : str, optional
        The column to hash, such as the borrower's id. Rows with equal keys stay together. By
        default, the row's position in the whole table is hashed.
    stratify : str, optional
        A column whose values each get `test_size` of their rows tested.
    by_time : str, optional
        A column of dates or numbers. The earliest rows train, and the latest are tested.
    test_from : str, date or number, optional
        With `by_time`, the first date (such as "2017-01") or number to test on. It takes the place
        of `test_size`.

    Returns
    -------
    train, test : dask or pandas DataFrame
        They are lazy if `loans` is, but `stratify` and `by_time` first take one pass to find where
        to cut, and a `key` of text takes one to warn of ids that differ only in spelling. Without
        a `key`, a table that dask has shuffled, as in a merge, is first persisted.

    Examples
    --------
    >>> loans = pd.DataFrame({"year": [2019, 2020, 2021, 2022]})
    >>> train, test = train_test_split(loans, by_time="year", test_from=2022)
    >>> train["year"].tolist(), test["year"].tolist()
    ([2019, 2020, 2021], [2022])
    """
    check_between("test_size (--test-size)", test_size, 0, 1)
    check_whole("seed", seed, 0)
    if stratify is not None and by_time is not None:
        raise InputError("A split is stratified or by time, not both.")
    if test_from is not None and by_time is None:
        raise InputError("test_from (--test-from) needs a column of dates: by_time (--by-time).")
    frame = as_lazy(loans)
    key, stratify, by_time = (
        None if name is None else find_column(frame.columns, name)
        for name in (key, stratify, by_time)
    )
    if key is None:
        frame = in_fixed_order(frame)
    elif by_time is None:
        warn(spellings_warning(frame[key]))
    rule: Rule = partial(_by_draw, test_size)
    if stratify is not None:
        needed = frame[list(dict.fromkeys(name for name in (stratify, key) if name is not None))]
        meta = _count_strata(stratify, meta_of(needed), np.empty(0))
        counted = _with_draws(partial(_count_strata, stratify), needed, key, seed, meta)
        rule = partial(_by_bucket, _test_buckets(tally(unchanged, counted), test_size))
    elif by_time is not None:
        rule = time_rule(frame[by_time], test_size, test_from)

    if key is not None and by_time is None and not uses_dask_parquet_reader(frame):
        # A plain filter, so that only the columns in use are read. Not on dask's own Parquet
        # reader, which joins files by the columns in use, and so would part X from y.
        meta = pd.Series([], dtype=bool, index=meta_of(frame).index)
        is_test = _with_draws(partial(_flags, rule), frame[[key]], key, seed, meta)
        train, test = frame[~is_test], frame[is_test]
    else:
        meta = meta_with_origin(frame)
        train = _with_draws(partial(_side, rule, False), frame, key, seed, meta)
        test = _with_draws(partial(_side, rule, True), frame, key, seed, meta)
    return (train, test) if is_lazy(loans) else dask.compute(train, test)


def _with_draws(function: Callable[..., Any], frame: Rows, key: Any, seed: int, meta: Any) -> Rows:
    if key is None:
        return with_positions(partial(_drawn_by_position, function, seed), frame, meta)
    return map_blocks(partial(_drawn_by_key, function, seed, key), frame, meta=meta)


def _drawn_by_position(function: Any, seed: int, block: pd.DataFrame, positions: np.ndarray) -> Any:
    return function(block, draws(positions, seed))


def _drawn_by_key(function: Any, seed: int, key: Any, block: pd.DataFrame) -> Any:
    return function(block, draws(keys_of(block[key]), seed))


def _flags(rule: Rule, block: pd.DataFrame, drawn: np.ndarray) -> pd.Series:
    return pd.Series(rule(block, drawn), index=block.index)


def _side(rule: Rule, test: bool, block: pd.DataFrame, drawn: np.ndarray) -> pd.DataFrame:
    return block[rule(block, drawn) == test]


def _by_draw(test_size: float, block: pd.DataFrame, drawn: np.ndarray) -> np.ndarray:
    return drawn < test_size


def _by_bucket(tested: np.ndarray, block: pd.DataFrame, drawn: np.ndarray) -> np.ndarray:
    return np.unpackbits(tested).view(bool)[(drawn * _BUCKETS).astype(np.int64)]


def _count_strata(column: Any, block: pd.DataFrame, drawn: np.ndarray) -> pd.Series:
    strata = to_keys(block[column]).fillna("").array
    buckets = (drawn * _BUCKETS).astype(np.int64)
    return (
        pd.DataFrame({"stratum": strata, "bucket": buckets}).groupby(["stratum", "bucket"]).size()
    )


def _test_buckets(counts: pd.Series, test_size: float) -> np.ndarray:
    """Fill each stratum's share in the order of the draws, the rarest stratum first.

    A bucket of draws goes to one side whole, so a borrower with rows in two strata does too.
    """
    totals = counts.groupby(level=0).sum().sort_values(kind="stable")
    if len(totals) > _MOST_STRATA:
        raise InputError(f"Cannot stratify by a column with more than {_MOST_STRATA} values.")
    tested, decided = np.zeros(_BUCKETS, bool), np.zeros(_BUCKETS, bool)
    for stratum, total in totals.items():
        own = counts.loc[stratum].sort_index()
        buckets, rows = own.index.to_numpy(), own.to_numpy()
        wanted = test_size * total - rows[tested[buckets]].sum()
        free = ~decided[buckets]
        tested[buckets[free]] = np.cumsum(rows[free]) - rows[free] / 2 < wanted
        decided[buckets] = True
    return np.packbits(tested)
