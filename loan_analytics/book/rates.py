"""Default rates by segment, with Wilson intervals."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.book.labels import Outcomes
from loan_analytics.book.sketches import NumberSketch, range_labels
from loan_analytics.book.weekdays import as_days
from loan_analytics.cluster.partitions import Rows, as_lazy, meta_of, tally
from loan_analytics.columns import BLANK, NAME_TARGET, find_column
from loan_analytics.values.categories import TEXT, spell, to_categories
from loan_analytics.values.numbers import is_numeric, to_floats

Z95 = 1.959963984540054
_MOST_VALUES = 20


def default_rates(loans: Rows, by: str, *, target: str = "TARGET") -> pd.DataFrame:
    """`count`, `defaults`, `rate` and its 95% interval (`low`, `high`) for each value of `by`.

    Numbers with more than 20 distinct values go into about ten bands of equal size. For bands of
    your own, add a column. Rows with a blank label are left out.
    """
    loans = as_lazy(loans)
    by, target = find_column(loans.columns, by), find_column(loans.columns, target, NAME_TARGET)
    loans = loans[list(dict.fromkeys([by, target]))]
    dtype = meta_of(loans)[by].dtype
    edges = None
    if is_numeric(dtype):
        sketch = tally(_sketch, loans[by])
        if sketch.distinct > _MOST_VALUES:
            edges = sketch.edges(10)
    counts = tally(partial(_count_segments, by, target, edges), loans)
    order: list[Any] = sorted(counts.index.drop(BLANK, errors="ignore"))
    if edges is not None:
        order = range_labels(edges)
    elif is_numeric(dtype) and not pd.api.types.is_bool_dtype(dtype):
        order.sort(key=float)
    elif isinstance(dtype, pd.CategoricalDtype):
        ranks = {spell(value): rank for rank, value in enumerate(dtype.categories)}
        order.sort(key=lambda value: ranks.get(value, len(ranks)))
    counts = counts.loc[[segment for segment in (*order, BLANK) if segment in counts.index]]
    return with_rates(counts).rename_axis(index=by)


def _count_segments(by: Any, target: Any, edges: Any, block: pd.DataFrame) -> pd.DataFrame:
    labels = Outcomes().of_rows(block[target])
    if edges is None:
        codes, segments = to_categories(block[by])
        codes, segments = codes % (len(segments) + 1), [*segments, BLANK]
    else:
        values, segments = to_floats(block[by]), [*range_labels(edges), BLANK]
        codes = np.where(np.isnan(values), len(edges) + 1, edges.searchsorted(values, "right"))
    counts = pd.DataFrame(
        {
            "count": np.bincount(codes[~np.isnan(labels)], minlength=len(segments)),
            "defaults": np.bincount(codes[labels == 1], minlength=len(segments)),
        },
        index=pd.Index(segments, dtype=TEXT),
    )
    return counts[counts["count"] > 0]


def count_by_day(column: Any, target: Any, block: pd.DataFrame) -> pd.DataFrame:
    """Rows and defaults for each weekday or date as it is written, under "" for blanks."""
    counts = _count_segments(column, target, None, block).rename(index={BLANK: ""})
    return counts.groupby(as_days(counts.index)).sum()


def with_rates(counts: pd.DataFrame) -> pd.DataFrame:
    """Add `rate`, `low` and `high` to a table of `count` and `defaults`."""
    rows = counts["count"]
    rate = counts["defaults"] / rows
    centre = rate + Z95**2 / (2 * rows)
    reach = Z95 * np.sqrt(rate * (1 - rate) / rows + Z95**2 / (4 * rows**2))
    scale = 1 + Z95**2 / rows
    low, high = ((centre - reach) / scale).clip(0, rate), ((centre + reach) / scale).clip(rate, 1)
    return counts.assign(rate=rate, low=low, high=high)


def _sketch(column: pd.Series) -> NumberSketch:
    return NumberSketch.of(to_floats(column))
