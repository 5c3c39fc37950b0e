"""Count defaults and applications per weekday, and give default rates by segment."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd

from loan_analytics.cluster.partitions import Rows, as_lazy, lazy_tally, meta_of, tally
from loan_analytics.core.columns import BLANK, NAME_TARGET, WEEKDAY_COLUMN, find_column
from loan_analytics.core.errors import InputError
from loan_analytics.core.notes import remark
from loan_analytics.core.values import (
    TEXT,
    as_written,
    is_numeric,
    key_of,
    merge_spellings,
    to_categories,
    usual_spellings,
)
from loan_analytics.counts.labels import Outcomes, spells_binary
from loan_analytics.counts.outcomes import OutcomeCounts
from loan_analytics.counts.sketches import NumberSketch, range_labels
from loan_analytics.reading import dates
from loan_analytics.reading.dates import DateClues, DateStyle, lacks_day, to_dates, without_clock

# The weekday of a name or a date.

WEEKDAYS = ["MONDAY", "TUESDAY", "WEDNESDAY", "THURSDAY", "FRIDAY", "SATURDAY", "SUNDAY"]
_BY_PREFIX = {day[:n]: day for day in WEEKDAYS for n in range(2, len(day) + 1)} | {
    "WEDS": "WEDNESDAY"
}


def as_days(spellings: pd.Index) -> pd.Index:
    """Drop the time of day, which would make every row a key of its own."""
    return pd.Index(without_clock(pd.Series(spellings)))


def weekdays_of(days: pd.Index, column: Hashable) -> pd.Index:
    """Give the weekday of each of a column's distinct values."""
    weekdays, dates = _names_and_dates(days, column)
    if len(dates):
        weekdays[dates.index] = to_dates(dates, _style(dates)).dt.day_name().str.upper()
    return pd.Index(weekdays)


def note_on_dates(days: pd.Index, column: Hashable) -> str:
    """Tell of any choice that `weekdays_of` had to make."""
    dates = _names_and_dates(days, column)[1]
    return _style(dates).note if len(dates) else ""


def _names_and_dates(days: pd.Index, column: Hashable) -> tuple[pd.Series, pd.Series]:
    text = pd.Series(as_days(days), name=column)
    keys = pd.Series([key_of(day).upper().rstrip(".") for day in text], dtype=TEXT)
    weekdays = keys.map(_BY_PREFIX).astype(TEXT)
    return weekdays, text[weekdays.isna() & (keys != "")]


def _style(dates: pd.Series) -> DateStyle:
    if (no_day := lacks_day(dates)).any():
        raise InputError(
            f"{dates[no_day].iloc[0]!r} in {dates.name!r} has no day, so it gives no weekday. "
            "Choose another column."
        )
    clues = DateClues.from_column(dates)
    if clues.misfit:
        raise InputError(
            f"{clues.misfit!r} in {dates.name!r} is neither a weekday's English name nor a date. "
            "Correct it, or choose another `column`."
        )
    return clues.style(dates.name)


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
    column = find_column(rows.columns, column, "Name it with `column`.")
    meta = _named(pd.Series([], index=pd.Index([], dtype=TEXT)), column)
    return lazy_tally(count_days, rows[column], partial(by_weekday, column), meta)


def count_values(column: pd.Series) -> pd.Series:
    """Count the rows with each spelling, under "" for blanks."""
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
    outcomes.check(list(written.index), target)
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


# Cut a column into the segments that a table of rates shows: values, bands or months.

_MOST_VALUES, _MOST_SEGMENTS = 20, 200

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
                return cls.from_edges(sketch.edges(10))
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
    def for_report(cls, column: Rows, name: str) -> "Segments":
        """Cut a column that the option `by` names, and refuse one with too many segments."""
        segments = cls.from_column(column)
        if len(segments.labels) - 1 > _MOST_SEGMENTS:
            raise InputError(
                f"Column {name!r} has more than {_MOST_SEGMENTS} values, too many for `by`. "
                "Group them first."
            )
        return segments

    @classmethod
    def from_edges(cls, edges: np.ndarray) -> "Segments":
        return cls._from(partial(_bands, edges), {band: band for band in range_labels(edges)})

    @classmethod
    def _from(cls, naming: Naming, labels: dict[str, str]) -> "Segments":
        places = {label: place for place, label in enumerate(dict.fromkeys(labels.values()))}
        return cls([*places, BLANK], naming, {name: places[labels[name]] for name in labels})

    def assign(self, column: pd.Series) -> np.ndarray:
        """Give each row's index into `labels`, for rows of the column that they were made from."""
        codes, names = self._naming(column)
        blank = len(self.labels) - 1
        return np.array([*(self._places.get(name, blank) for name in names), blank])[codes]


def _sketch(column: pd.Series) -> tuple[NumberSketch, int]:
    """Sketch a column, and also give 1 if any of its values is no date."""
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
    """Find the months of datetimes, and of numbers like 20200131, which need no style."""
    return to_categories(dates.period_labels(dates.to_dates(column, dates.DateStyle()), "month"))


def _count_names(naming: Naming, column: pd.Series) -> pd.Series:
    codes, names = naming(column)
    return pd.Series(np.bincount(codes + 1, minlength=len(names) + 1)[1:], pd.Index(names, TEXT))


def _shown_in_order(rows: pd.Series, dtype: Any, column: Any) -> dict[str, str]:
    """Map each value, in order, to its label."""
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
    """Put the values in time order if all are dates, and otherwise give nothing."""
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


def default_rates(
    loans: dd.DataFrame | pd.DataFrame, by: str, *, target: str = "TARGET"
) -> pd.DataFrame:
    """Give the default rate, with its 95% interval, in each segment of a column.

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


def census_text(census: Census) -> str:
    left_out = {
        f"{' '.join(label.split())} (left out)": rows
        for label, rows in census.left_out.items()
        if label not in census.default_counts
    }
    groups = (census.default_counts, left_out, census.weekday_counts)
    return "\n".join(f"{key}\t{rows}" for counts in groups for key, rows in counts.items())
