"""Find where in time to cut a table, so that the earlier rows train."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.cluster.partitions import Rows, meta_of, tally
from loan_analytics.core.dates import DateStyle, to_dates
from loan_analytics.core.errors import InputError
from loan_analytics.core.notes import remark
from loan_analytics.core.numbers import is_numeric, to_floats
from loan_analytics.core.values import TEXT, spell

_TOLERANCE = 0.05


def time_rule(
    column: Rows, test_size: float, test_from: Any
) -> Callable[[pd.DataFrame, np.ndarray], np.ndarray]:
    """A function of a block and its rows' draws that says which are test rows."""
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
    given = pd.Series([test_from], name="test_from (--test-from)")
    if style is not None:
        scale, start = times, to_dates(given, style).iloc[0]
    else:
        scale, start = _on_one_scale(times, given)
    earlier = (scale < start).to_numpy()
    if earlier.all() or not earlier.any():
        first, last = (_shown(time) for time in (scale.min(), scale.max()))
        side = "test" if earlier.any() else "training"
        raise InputError(
            f"test_from (--test-from) {test_from} leaves no {side} rows: "
            f"{times.name!r} runs from {first} to {last}. Choose a time between them."
        )
    return times.to_numpy()[earlier].max()


def _on_one_scale(numbers: pd.Series, given: pd.Series) -> tuple[pd.Series, Any]:
    """As dates if both sides are, since 201701 comes after 20161231; otherwise as numbers."""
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
