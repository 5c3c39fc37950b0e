"""Default rates by segment, with Wilson intervals."""

from functools import partial
from typing import Any

import dask.dataframe as dd
import pandas as pd

from loan_analytics.cluster.partitions import as_lazy, tally
from loan_analytics.core.columns import NAME_TARGET, find_column
from loan_analytics.counts.labels import Outcomes
from loan_analytics.counts.outcomes import OutcomeCounts
from loan_analytics.counts.segments import Segments


def default_rates(
    loans: dd.DataFrame | pd.DataFrame, by: str, *, target: str = "TARGET"
) -> pd.DataFrame:
    """The default rate, with its 95% interval, in each segment of a column.

    Parameters
    ----------
    loans : dask or pandas DataFrame
        One row for each loan. Rows with a blank label are left out.
    by : str
        The column to segment by. Numbers with more than 20 distinct values go into about ten bands
        of equal size; for bands of your own, add a column. Dates come in time order, by month if
        there are more than 20 of them. Blanks are a segment of their own.
    target : str, default "TARGET"
        The label: 1 for a default and 0 for a repaid loan.

    Returns
    -------
    pandas.DataFrame
        Already computed, and indexed by the segments as text. It has `count`, `defaults`, `rate`,
        and Wilson's interval from `low` to `high`.

    Examples
    --------
    >>> loans = pd.DataFrame({"grade": ["A", "A", "B", "B"], "TARGET": [0, 0, 0, 1]})
    >>> default_rates(loans, "grade")["rate"].to_dict()
    {'A': 0.0, 'B': 0.5}
    """
    rows = as_lazy(loans)
    by, target = find_column(rows.columns, by), find_column(rows.columns, target, NAME_TARGET)
    segments = Segments.from_column(rows[by])
    used = rows[list(dict.fromkeys([by, target]))]
    counts = tally(partial(_count_segments, by, target, segments), used)
    return counts.rates_by(segments.labels).rename_axis(index=by)


def _count_segments(by: Any, target: Any, segments: Segments, block: pd.DataFrame) -> OutcomeCounts:
    labels = Outcomes().of_rows(block[target])
    return OutcomeCounts.by_group(segments.assign(block[by]), len(segments.labels), labels)
