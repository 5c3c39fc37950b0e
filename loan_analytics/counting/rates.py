"""Default rates by segment, with Wilson intervals."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.cluster.partitions import Rows, as_lazy, tally
from loan_analytics.columns import NAME_TARGET, find_column
from loan_analytics.counting.segments import Segments
from loan_analytics.target import Outcomes
from loan_analytics.values.categories import TEXT

Z95 = 1.959963984540054


def default_rates(loans: Rows, by: str, *, target: str = "TARGET") -> pd.DataFrame:
    """`count`, `defaults`, `rate` and its 95% interval (`low`, `high`) for each value of `by`.

    Numbers with more than 20 distinct values go into about ten bands of equal size. For bands of
    your own, add a column. Dates come in time order, by month if there are more than 20 of them.
    Rows with a blank label are left out.
    """
    loans = as_lazy(loans)
    by, target = find_column(loans.columns, by), find_column(loans.columns, target, NAME_TARGET)
    segments = Segments.from_column(loans[by])
    used = loans[list(dict.fromkeys([by, target]))]
    counts = tally(partial(_count_segments, by, target, segments), used)
    return with_rates(_as_table(counts, segments.labels)).rename_axis(index=by)


def with_rates(counts: pd.DataFrame) -> pd.DataFrame:
    """Add `rate`, `low` and `high` to a table of `count` and `defaults`."""
    rows = counts["count"]
    rate = counts["defaults"] / rows
    centre = rate + Z95**2 / (2 * rows)
    reach = Z95 * np.sqrt(rate * (1 - rate) / rows + Z95**2 / (4 * rows**2))
    scale = 1 + Z95**2 / rows
    low, high = ((centre - reach) / scale).clip(0, rate), ((centre + reach) / scale).clip(rate, 1)
    return counts.assign(rate=rate, low=low, high=high)


def _count_segments(by: Any, target: Any, segments: Segments, block: pd.DataFrame) -> np.ndarray:
    return _count(segments.assign(block[by]), len(segments.labels), block[target])


def _count(codes: np.ndarray, segments: int, outcomes: pd.Series) -> np.ndarray:
    labels = Outcomes().of_rows(outcomes)
    kinds = (~np.isnan(labels), labels == 1)
    return np.column_stack([np.bincount(codes[rows], minlength=segments) for rows in kinds])


def _as_table(counts: np.ndarray, segments: list[str]) -> pd.DataFrame:
    table = pd.DataFrame(counts, pd.Index(segments, dtype=TEXT), ["count", "defaults"])
    return table[table["count"] > 0]
