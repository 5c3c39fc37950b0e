"""Default rates by segment, with Wilson intervals."""

from functools import partial
from typing import Any

import pandas as pd

from loan_analytics.cluster.partitions import Rows, as_lazy, tally
from loan_analytics.columns import NAME_TARGET, find_column
from loan_analytics.counting.outcome_counts import OutcomeCounts
from loan_analytics.counting.segments import Segments
from loan_analytics.target import Outcomes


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
    return counts.rates_by(segments.labels).rename_axis(index=by)


def _count_segments(by: Any, target: Any, segments: Segments, block: pd.DataFrame) -> OutcomeCounts:
    labels = Outcomes().of_rows(block[target])
    return OutcomeCounts.by_group(segments.assign(block[by]), len(segments.labels), labels)
