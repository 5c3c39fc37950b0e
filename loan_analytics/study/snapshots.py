"""Check how a study splits a tape's snapshots, in which a loan has many rows and each a window."""

import pandas as pd

from loan_analytics.cluster.partitions import Rows, tally
from loan_analytics.core.dates import month_numbers
from loan_analytics.core.notes import warn
from loan_analytics.study.loading import Subset
from loan_analytics.study.options import StudyOptions
from loan_analytics.tapes.definition import AS_OF


def check_split(
    labels: dict[str, str], loans: Rows, train: Subset, test: Subset, options: StudyOptions
) -> None:
    """`labels` is what the table's origin says of them."""
    if "snapshots_of" not in labels or AS_OF not in loans.columns:
        return
    loan, window = labels["snapshots_of"], int(labels["window"])
    if options.by_time == AS_OF and (gap := min(_months(test)) - max(_months(train))) < window:
        warn(
            f"The training windows overlap the test dates: each runs for {window} months, but the "
            f"test starts {gap} after the last training date. One default can then count on both "
            f"sides, which flatters the test. Make the snapshots with --every {window}, and start "
            "the test at one of them with --test-from."
        )
    at_random = options.by_time is None and options.group is None and options.id != loan
    if at_random and len(_months(loans)) > 1:
        warn(
            "A loan has a row in each snapshot, so this random split puts one loan on both sides, "
            f"which flatters the test. Use --by-time {AS_OF}, or --group {loan}."
        )


def _months(rows: Rows) -> set[int]:
    return tally(_distinct_months, rows[AS_OF], lambda parts: set().union(*parts))


def _distinct_months(dates: pd.Series) -> set[int]:
    dates = dates.dropna().drop_duplicates()
    return set(map(int, month_numbers(dates) if dates.dtype.kind == "M" else dates))
