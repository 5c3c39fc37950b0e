"""Split rows into a training and a test side, the same way under any partitioning."""

from collections.abc import Callable
from functools import partial
from typing import Any

import dask
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from loan_analytics.cluster.alignment import in_fixed_order, with_positions
from loan_analytics.cluster.dask_internals import meta_with_origin, uses_dask_parquet_reader
from loan_analytics.cluster.partitions import (
    Rows,
    Table,
    as_lazy,
    is_lazy,
    map_blocks,
    map_objects,
    meta_of,
    tally,
    unchanged,
)
from loan_analytics.core.columns import find_column
from loan_analytics.core.errors import InputError, check_between, check_one_split, check_whole
from loan_analytics.core.notes import remark
from loan_analytics.core.values import TEXT, is_numeric, spell, to_floats, to_keys
from loan_analytics.reading.dates import DateStyle, to_dates

# A seeded draw for each row that depends on its key or position alone.


def draws(keys: np.ndarray, seed: int) -> np.ndarray:
    """Turn 64-bit keys into numbers that are spread evenly over [0, 1)."""
    salt = _scramble(np.array([int(seed) % 2**64], np.uint64))
    return (_scramble(_scramble(keys.astype(np.uint64)) ^ salt) >> np.uint64(11)) / 2**53


def keys_of(column: pd.Series) -> np.ndarray:
    """Give ids that `to_keys` takes for the same one 64-bit key. All blanks share one too."""
    if pd.api.types.is_integer_dtype(column.dtype):
        keys = column.fillna(0).to_numpy().astype(np.uint64)
        return np.where(column.isna(), _float_keys(np.array([np.nan])), keys)
    if is_numeric(column.dtype):
        return _float_keys(to_floats(column))
    # In upper case, as most ids of text are written, whose sides then stay those of earlier runs.
    text = pc.utf8_upper(pa.array(to_keys(column).fillna(""), pa.large_string()))
    whole = _matching(text, r"^-?\d+$")
    fraction = ~whole & _matching(text, r"^-?\d*\.\d+$")
    keys = pd.util.hash_array(text.to_numpy(zero_copy_only=False), categorize=False)
    keys[whole] = [int(digits[-100:]) % 2**64 for digits in text.filter(whole).to_pylist()]
    keys[fraction] = _float_keys(np.array(text.filter(fraction).to_pylist(), dtype=float))
    keys[_matching(text, "^$")] = _float_keys(np.array([np.nan]))[0]
    return keys


def _matching(text: pa.Array, pattern: str) -> np.ndarray:
    return np.asarray(pc.match_substring_regex(text, pattern))


def _float_keys(values: np.ndarray) -> np.ndarray:
    whole = (np.abs(values) < 2**63) & (values == np.floor(values))
    integers = np.where(whole, values, 0).astype(np.int64).astype(np.uint64)
    return np.where(whole, integers, np.where(np.isnan(values), np.nan, values).view(np.uint64))


def _scramble(state: np.ndarray) -> np.ndarray:
    """Apply the SplitMix64 step. Stored splits depend on it: never change it."""
    state = state + np.uint64(0x9E3779B97F4A7C15)
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


# Find where in time to cut a table, so that the earlier rows train.

_TOLERANCE = 0.05


def time_rule(
    column: Rows, test_size: float, test_from: Any
) -> Callable[[pd.DataFrame, np.ndarray], np.ndarray]:
    """Make a function of a block and its rows' draws that says which are test rows."""
    name = column.name
    counts = tally(_count, column)
    values = pd.Series(counts.index, name=name)
    style = None if is_numeric(meta_of(column).dtype) else _announced(DateStyle.infer(values))
    counts = counts.groupby(_times(values, style)).sum()
    if len(counts) < 2:
        raise InputError(f"Column {name!r} needs at least two different times to split by.")
    if test_from is None:
        return partial(_is_later, name, style, *_cut_by_share(counts, test_size, name))
    cut = _last_before(test_from, pd.Series(counts.index, name=name), style)
    return partial(_is_later, name, style, cut, 0.0)


def _cut_by_share(counts: pd.Series, test_size: float, name: Any) -> tuple[Any, float]:
    """Cut between two dates; or, where that misses the share by far, through one at random."""
    shares = counts.to_numpy() / counts.sum()
    through = np.cumsum(shares)
    misses = np.abs(through[:-1] - (1 - test_size))
    if misses.min() <= _TOLERANCE:
        return counts.index.to_numpy()[misses.argmin()], 0.0
    cut = int(np.searchsorted(through, 1 - test_size))
    remark(
        f"One value of {name!r} covers {shares[cut]:.0%} of the rows, so its rows are divided at "
        "random between training and test. The test is not wholly later in time."
    )
    return counts.index.to_numpy()[cut], (through[cut] - (1 - test_size)) / shares[cut]


def _last_before(test_from: Any, times: pd.Series, style: DateStyle | None) -> Any:
    given = pd.Series([test_from], name="test_from")
    if style is not None:
        scale, start = times, to_dates(given, style).iloc[0]
    else:
        scale, start = _on_one_scale(times, given)
    earlier = (scale < start).to_numpy()
    if earlier.all() or not earlier.any():
        first, last = (_shown(time) for time in (scale.min(), scale.max()))
        side = "test" if earlier.any() else "training"
        raise InputError(
            f"`test_from` {test_from} leaves no {side} rows: "
            f"{times.name!r} runs from {first} to {last}. Choose a time between them."
        )
    return times.to_numpy()[earlier].max()


def _on_one_scale(numbers: pd.Series, given: pd.Series) -> tuple[pd.Series, Any]:
    """Compare as dates if both sides are, since 201701 comes after 20161231; or as numbers."""
    number = pd.to_numeric(given.astype(str), errors="coerce").iloc[0]
    try:
        style = DateStyle.infer(numbers)
        start = to_dates(given, style).iloc[0]
    except InputError as error:
        if np.isnan(number):
            raise InputError(
                f"{error} For times that are plain numbers, give test_from as a number."
            ) from None
        return numbers, number
    return to_dates(numbers, _announced(style) if np.isnan(number) else style), start


def _shown(time: Any) -> str:
    return f"{time:%Y-%m-%d}" if isinstance(time, pd.Timestamp) else spell(time)


def _announced(style: DateStyle) -> DateStyle:
    remark(style.note)
    return style


def _count(column: pd.Series) -> pd.Series:
    if is_numeric(column.dtype):
        return pd.Series(to_floats(column)).value_counts(dropna=False)
    if not isinstance(column.array, pd.arrays.DatetimeArray):
        column = column.astype(TEXT)
    return column.value_counts(dropna=False)


def _times(column: pd.Series, style: DateStyle | None) -> np.ndarray:
    times = to_floats(column) if style is None else to_dates(column, style).to_numpy()
    if pd.isna(times).any():
        raise InputError(
            f"Some rows have no {column.name!r}, so no place in time. Fill or drop them."
        )
    return times


def _is_later(
    name: Any, style: Any, cut: Any, tested: float, block: pd.DataFrame, drawn: np.ndarray
) -> np.ndarray:
    times = _times(block[name], style)
    return (times > cut) | ((times == cut) & (drawn < tested))


# Says which rows of a block are test rows, given each row's draw.
SplitRule = Callable[[pd.DataFrame, np.ndarray], np.ndarray]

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
        to cut. Without a `key`, a table that dask has shuffled, as in a merge, is first persisted.

    Examples
    --------
    >>> loans = pd.DataFrame({"year": [2019, 2020, 2021, 2022]})
    >>> train, test = train_test_split(loans, by_time="year", test_from=2022)
    >>> train["year"].tolist(), test["year"].tolist()
    ([2019, 2020, 2021], [2022])
    """
    check_between("`test_size`", test_size, 0, 1)
    check_whole("seed", seed, 0)
    check_one_split(stratify is not None, by_time, test_from)
    frame = as_lazy(loans)
    key, stratify, by_time = (
        None if name is None else find_column(frame.columns, name)
        for name in (key, stratify, by_time)
    )
    if key is None:
        frame = in_fixed_order(frame)
    rule: SplitRule = partial(_by_draw, test_size)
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


def _flags(rule: SplitRule, block: pd.DataFrame, drawn: np.ndarray) -> pd.Series:
    return pd.Series(rule(block, drawn), index=block.index)


def _side(rule: SplitRule, test: bool, block: pd.DataFrame, drawn: np.ndarray) -> pd.DataFrame:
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


def repeated_ids(ids: Rows) -> int:
    """Count the rows whose id another row has had. One worker holds eight bytes for each."""
    keys = map_objects(_known_keys, ids).repartition(npartitions=1)
    return tally(_count_repeats, keys)


def _known_keys(ids: pd.Series) -> np.ndarray:
    return keys_of(ids.dropna())


def _count_repeats(boxes: pd.Series) -> int:
    keys = np.sort(np.concatenate(list(boxes)))
    return int(np.count_nonzero(keys[1:] == keys[:-1]))
