"""The training rows and the test rows: making them, and saying what each holds."""

from contextlib import suppress
from functools import partial
from typing import NoReturn

import pandas as pd

from loan_analytics.cluster.partitions import tally
from loan_analytics.core.dates import DateClues, DateStyle, to_dates
from loan_analytics.core.errors import InputError
from loan_analytics.core.notes import remark, warn
from loan_analytics.core.numbers import as_written, is_numeric
from loan_analytics.core.values import spell, to_keys
from loan_analytics.counts.labels import Outcomes
from loan_analytics.counts.outcomes import OutcomeCounts
from loan_analytics.split.sides import train_test_split
from loan_analytics.study.counting import ColumnRoles, count_totals
from loan_analytics.study.loading import Subset, Table
from loan_analytics.study.options import StudyOptions

SIDES = ["training", "test"]
_FEW_IDS = 50


def split(table: Table, outcomes: Outcomes, options: StudyOptions) -> tuple[Subset, Subset, Subset]:
    """The training rows, the test rows, and both."""
    if options.test_from is not None and options.test_size != StudyOptions.test_size:
        remark("test_size has no effect, as test_from is given.")
    if options.group is not None and options.by_time is not None:
        warn(
            f"A split by time goes by the date, so one {options.group!r} can be in both the "
            "training and the test rows. Only folds keep its rows together."
        )
    train, test = train_test_split(
        table.labelled(options.target, outcomes, options.split_key, options.by_time),
        test_size=options.test_size,
        seed=options.seed,
        key=options.split_key,
        stratify=options.target if options.stratify else None,
        by_time=options.by_time,
        test_from=options.test_from,
    )
    return table.sides(options.target, train, test)


def sizes(train: Subset, test: Subset, both: Subset, options: StudyOptions) -> pd.DataFrame:
    """A line of rows, defaults and rate for each side, which must have both outcomes."""
    roles = ColumnRoles.from_options(options)
    count = partial(count_totals, roles)
    totals = [tally(count, roles.narrowed(side)) for side in (train, test)]
    found = OutcomeCounts.joined(totals).rates().set_axis(SIDES)
    for side, (rows, defaults) in found[["count", "defaults"]][::-1].iterrows():
        if defaults in (0, rows):
            counted = f"{rows - defaults:,} repaid and {defaults:,} defaulted"
            _refuse(f"The {side} rows lack an outcome: {counted}.", both, options)
    return found


def dates(train: Subset, test: Subset, both: Subset, names: list[str]) -> dict[str, list[str]]:
    """For each column that can be put in time order, its span on each side."""
    found = {}
    for name in names:
        with suppress(InputError):  # dates that nothing depends on may be ambiguous
            numeric = is_numeric(both.dtypes[name])
            style = None if numeric else tally(DateClues.from_column, both[name]).style(name)
            spans = [tally(partial(_ends, style), side[name], pd.concat) for side in (train, test)]
            found[name] = list(map(_span, spans))
    return found


def _refuse(problem: str, labelled: Subset, options: StudyOptions) -> NoReturn:
    remedy = "Use more rows, --stratify or another --test-size."
    if options.by_time is not None:
        remedy = "Use more rows, or another --test-from or --test-size."
    elif (key := options.split_key) is not None:
        ids = len(tally(_some_ids, labelled[key], lambda parts: set().union(*parts)))
        if ids < _FEW_IDS and ids < tally(len, labelled[key]) / 2:
            part = "id" if options.group is None else "group"
            remedy = (
                f"Rows with the same {part} stay on one side, and the {part} {key!r} has only "
                f"{ids} value{'s' * (ids != 1)}. Name a column that tells borrowers apart with "
                f"--{part}, or remove this one."
            )
    raise InputError(f"{problem} {remedy}")


def _some_ids(column: pd.Series) -> set[str]:
    return set(to_keys(column).fillna("").unique()[:_FEW_IDS])


def _ends(style: DateStyle | None, column: pd.Series) -> pd.Series:
    times = pd.Series(as_written(column)) if style is None else to_dates(column, style)
    return pd.Series([times.min(), times.max()], dtype=times.dtype)


def _span(ends: pd.Series) -> str:
    first, last = ends.min(), ends.max()
    if pd.isna(first):
        return "blank"
    if not isinstance(first, pd.Timestamp):
        return f"{spell(first)} to {spell(last)}"
    form = "%Y-%m" if first.day == last.day == 1 else "%Y-%m-%d"
    return f"{first:{form}} to {last:{form}}"
