"""Defaults and applications per weekday."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd

from loan_analytics.cluster.partitions import Rows, as_lazy, lazy_tally, tally
from loan_analytics.core.columns import BLANK, NAME_TARGET, WEEKDAY_COLUMN, find_column
from loan_analytics.core.errors import InputError
from loan_analytics.core.notes import remark
from loan_analytics.core.values import TEXT, merge_spellings, to_categories
from loan_analytics.counts.labels import Outcomes, spells_binary
from loan_analytics.counts.weekdays import WEEKDAYS, as_days, note_on_dates, weekdays_of

_FEW_KEYS = 100


def default_counts(loans: dd.DataFrame | pd.DataFrame, *, target: str = "TARGET") -> dd.Series:
    """Count the loans that were repaid and those that defaulted.

    Parameters
    ----------
    loans : dask or pandas DataFrame
        One row for each loan.
    target : str, default "TARGET"
        The label. A column with no 0 or 1 in any spelling, such as a loan status, is counted as it
        is written.

    Returns
    -------
    dask.dataframe.Series
        Lazy. The number of rows with each label: 0 (repaid), 1 (default), and NaN if any are blank.

    Examples
    --------
    >>> default_counts(pd.DataFrame({"TARGET": [0, 1, 0]})).compute().to_dict()
    {0: 2, 1: 1}
    """
    rows = as_lazy(loans)
    target = find_column(rows.columns, target, NAME_TARGET)
    meta = _named(pd.Series([], index=pd.Index([], dtype=object)), target)
    return lazy_tally(count_values, rows[target], partial(_by_label, target), meta)


def weekday_counts(
    loans: dd.DataFrame | pd.DataFrame, *, column: str = WEEKDAY_COLUMN
) -> dd.Series:
    """Count the applications on each day of the week.

    Parameters
    ----------
    loans : dask or pandas DataFrame
        One row for each application.
    column : str, default "WEEKDAY_APPR_PROCESS_START"
        Dates, or English names of weekdays, in full or shortened.

    Returns
    -------
    dask.dataframe.Series
        Lazy. The number of rows on each weekday that occurs, largest first. The index holds the
        names in capitals, and a missing value for any blanks.

    Examples
    --------
    >>> loans = pd.DataFrame({"applied": ["2024-01-01", "2024-01-02", "2024-01-09"]})
    >>> weekday_counts(loans, column="applied").compute().to_dict()
    {'TUESDAY': 2, 'MONDAY': 1}
    """
    rows = as_lazy(loans)
    column = find_column(rows.columns, column, "Name it with column= (--weekday).")
    meta = _named(pd.Series([], index=pd.Index([], dtype=TEXT)), column)
    return lazy_tally(count_days, rows[column], partial(by_weekday, column), meta)


def count_values(column: pd.Series) -> pd.Series:
    """The rows with each spelling, under "" for blanks."""
    codes, spellings = to_categories(column)
    counts = np.bincount(codes + 1, minlength=len(spellings) + 1)
    return pd.Series(counts, index=pd.Index(["", *spellings], dtype=TEXT))[counts > 0]


def count_days(column: pd.Series) -> pd.Series:
    counts = count_values(column)
    return counts.groupby(as_days(counts.index)).sum() if len(counts) > _FEW_KEYS else counts


def by_weekday(column: Hashable, days: pd.Series) -> pd.Series:
    counts = days.groupby(weekdays_of(days.index, column), dropna=False).sum()
    counts = counts.iloc[np.argsort(pd.Index(WEEKDAYS).get_indexer(counts.index) % 8)]
    return _named(counts.sort_values(ascending=False, kind="stable"), column)


def _by_label(column: Hashable, counts: pd.Series) -> pd.Series:
    counts = merge_spellings(counts)
    written = counts.drop("", errors="ignore")
    if any(map(spells_binary, written.index)):
        written = written.groupby(Outcomes().read(list(written.index), column).astype(int)).sum()
    keys, totals = written.index.tolist(), written.tolist()
    if "" in counts:
        keys, totals = [*keys, np.nan], [*totals, counts[""]]
    return _named(pd.Series(totals, index=pd.Index(keys, dtype=object)), column)


def _named(counts: pd.Series, column: Hashable) -> pd.Series:
    return counts.astype("int64").rename("count").rename_axis(index=column)


@dataclass(frozen=True)
class Census:
    """Rows, outcomes and weekdays from one pass, as the commands report them."""

    rows: int
    default_counts: dict[str, int]
    weekday_counts: dict[str, int]
    left_out: dict[str, int]  # the rows with no outcome, by their label

    def fields(self) -> dict[str, Any]:
        names = ["rows", "default_counts", "weekday_counts"] + ["left_out"] * bool(self.left_out)
        return {name: getattr(self, name) for name in names}


def take_census(loans: Rows, target: str, weekday: str | None, outcomes: Outcomes) -> Census:
    used = loans[list(dict.fromkeys(name for name in (target, weekday) if name is not None))]
    labels, days = tally(partial(_count_block, target, weekday), used)
    if labels.empty:
        raise InputError("The table has no rows.")
    labels = merge_spellings(labels)
    written = labels.drop("", errors="ignore").sort_values(ascending=False, kind="stable")
    outcomes.check_found(list(written.index), target)
    meanings = outcomes.read(list(written.index), target)
    blank = {BLANK: int(labels[""])} if "" in labels else {}
    left_out = {label: int(rows) for label, rows in written[np.isnan(meanings)].items()} | blank
    weekdays = {}
    if left_out:
        which = ", ".join(f"{label} {rows:,}" for label, rows in list(left_out.items())[:10])
        remark(f"{sum(left_out.values()):,} row(s) have no outcome and are left out: {which}.")
    if weekday is not None:
        counted = by_weekday(weekday, days)
        remark(note_on_dates(days.index, weekday))
        weekdays = dict(zip(counted.index.fillna(BLANK), counted.tolist(), strict=True))
    defaults = {str(label): int(written[meanings == label].sum()) for label in (0, 1)} | blank
    return Census(int(labels.sum()), defaults, weekdays, left_out)


def _count_block(target: str, weekday: str | None, block: pd.DataFrame) -> tuple[pd.Series, Any]:
    return count_values(block[target]), 0 if weekday is None else count_days(block[weekday])
