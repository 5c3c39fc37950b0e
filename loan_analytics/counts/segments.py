"""Cut a column into the segments that a table of rates shows: values, bands or months."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.cluster.partitions import Rows, meta_of, tally
from loan_analytics.core import dates
from loan_analytics.core.columns import BLANK
from loan_analytics.core.errors import InputError
from loan_analytics.core.notes import remark
from loan_analytics.core.numbers import as_written, is_numeric
from loan_analytics.core.values import TEXT, key_of, to_categories, usual_spellings
from loan_analytics.counts.sketches import NumberSketch, range_labels

_MOST_VALUES = 20

# Gives each row's index into a list of names; -1 for a blank.
Naming = Callable[[pd.Series], tuple[np.ndarray, list[str]]]


@dataclass(frozen=True, eq=False)
class Segments:
    labels: list[str]  # in the order to show them, with the blank last; some may have no rows
    _naming: Naming
    _places: dict[str, int]  # from each name to its label

    @classmethod
    def from_column(cls, column: Rows) -> "Segments":
        meta = meta_of(column)
        if is_numeric(meta.dtype) or isinstance(meta.array, pd.arrays.DatetimeArray):
            sketch, undated = tally(_sketch, column)
            if sketch.distinct > _MOST_VALUES and undated:
                edges = sketch.edges(10)
                return cls._from(
                    partial(_bands, edges), {band: band for band in range_labels(edges)}
                )
            if sketch.distinct > _MOST_VALUES:
                months = sorted(tally(partial(_count_names, _months), column).index)
                return cls._from(_months, {month: month for month in months})
        rows = tally(partial(_count_names, to_categories), column)
        usual = {name: label for name, label in usual_spellings(rows).items() if label}
        shown = _shown_in_order(rows.groupby(usual).sum(), meta.dtype, column.name)
        ranks = {label: rank for rank, label in enumerate(shown)}
        names = sorted(usual, key=lambda name: ranks[usual[name]])
        return cls._from(to_categories, {name: shown[usual[name]] for name in names})

    @classmethod
    def _from(cls, naming: Naming, labels: dict[str, str]) -> "Segments":
        places = {label: place for place, label in enumerate(dict.fromkeys(labels.values()))}
        return cls([*places, BLANK], naming, {name: places[labels[name]] for name in labels})

    def assign(self, column: pd.Series) -> np.ndarray:
        """Each row's index into `labels`, for rows of the column that they were made from."""
        codes, names = self._naming(column)
        blank = len(self.labels) - 1
        return np.array([*(self._places.get(name, blank) for name in names), blank])[codes]


def _sketch(column: pd.Series) -> tuple[NumberSketch, int]:
    """And 1 if any value is no date."""
    if not is_numeric(column.dtype):
        times = column.dropna().dt.as_unit("us").astype("int64")
        return NumberSketch.from_values(times.to_numpy(np.float64)), 0
    values = as_written(column)
    undated = not np.isnan(values).all() and not dates.are_compact_dates(values)
    return NumberSketch.from_values(values), int(undated)


def _bands(edges: np.ndarray, column: pd.Series) -> tuple[np.ndarray, list[str]]:
    values = as_written(column)
    return np.where(np.isnan(values), -1, edges.searchsorted(values, "right")), range_labels(edges)


def _months(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    """For datetimes, and numbers like 20200131, which need no style."""
    return to_categories(dates.period_labels(dates.to_dates(column, dates.DateStyle()), "month"))


def _count_names(naming: Naming, column: pd.Series) -> pd.Series:
    codes, names = naming(column)
    return pd.Series(np.bincount(codes + 1, minlength=len(names) + 1)[1:], pd.Index(names, TEXT))


def _shown_in_order(rows: pd.Series, dtype: Any, column: Any) -> dict[str, str]:
    """From each value, in order, to its label."""
    values = sorted(rows.index)
    if dtype.kind == "m":
        values.sort(key=pd.Timedelta)
    elif is_numeric(dtype) and dtype.kind != "b":
        values.sort(key=float)
    elif not getattr(dtype, "ordered", False) and (timed := _in_time_order(rows, column)):
        return timed
    elif isinstance(dtype, pd.CategoricalDtype):
        ranks = {key_of(value): rank for rank, value in enumerate(dtype.categories)}
        values.sort(key=lambda value: ranks.get(key_of(value), len(ranks)))
    return {value: value for value in values}


def _in_time_order(rows: pd.Series, column: Any) -> dict[str, str]:
    """Nothing, unless all the values are dates."""
    text = pd.Series(
        rows.sort_values(ascending=False, kind="stable").index, dtype=TEXT, name=column
    )
    if not dates.looks_like_date(text).all() or (clues := dates.DateClues.from_column(text)).misfit:
        return {}
    try:
        style = clues.style(column)
    except InputError as doubt:
        remark(f"{doubt} Its rates are not in time order.")
        return {}
    remark(style.note)
    times = dates.to_dates(text, style)
    many = times.nunique() > _MOST_VALUES and not dates.lacks_day(text).all()
    labels = dates.period_labels(times, "month") if many else text.groupby(times).transform("first")
    order = times.sort_values().index
    return dict(zip(text[order], labels[order], strict=True))
