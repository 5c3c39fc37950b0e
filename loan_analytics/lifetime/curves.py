"""Loans at risk, defaults and repayments at each age, and `default_curve`."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from loan_analytics.cluster.partitions import (
    Rows,
    as_lazy,
    meta_of,
    tally,
    transform_blocks,
    with_columns,
)
from loan_analytics.core.columns import (
    AGE,
    ENTRY,
    FIRST_MONTH,
    LABEL,
    NAME_TARGET,
    TERM,
    companions,
    find_column,
    match_column,
)
from loan_analytics.core.errors import InputError
from loan_analytics.core.notes import remark
from loan_analytics.core.values import MOST_MONTHS, Quantity, is_numeric, to_finite, to_text
from loan_analytics.counts.census import Segments
from loan_analytics.counts.labels import Outcomes, checked_outcomes
from loan_analytics.counts.outcomes import cumulative_incidence
from loan_analytics.lifetime.economy import Paths, Series
from loan_analytics.lifetime.run_off import risk_set_sums
from loan_analytics.reading.dates import DateStyle, looks_like_date, month_numbers, to_dates

AGES = MOST_MONTHS + 1  # the length of every array by age
EXPOSURE, LOST = "__exposure__", "__lost__"
_ENOUGH_LOANS = 100


class AgeCounts(NamedTuple):
    """An array by age for each."""

    at_risk: np.ndarray
    defaults: np.ndarray
    repaid: np.ndarray

    def evidence(self) -> tuple[int, int]:
        """Give the first and last age with 100 loans at risk or, in a small book, half the most."""
        ages = np.flatnonzero(self.at_risk >= min(_ENOUGH_LOANS, self.at_risk.max() / 2))
        return int(ages[0]), int(ages[-1])

    def curve(self) -> pd.DataFrame:
        """Tabulate each age, up to the last at which a loan was seen."""
        counts = pd.DataFrame(self._asdict()).rename_axis("age").reset_index()
        return counts.join(cumulative_incidence(*self))[: len(np.trim_zeros(self.at_risk, "b"))]


class Lifetimes(NamedTuple):
    """Each loan is at risk from its `entry` to its `age`, both included."""

    entry: np.ndarray
    age: np.ndarray
    label: np.ndarray  # 1 for a default at `age`, 0 for repayment then, and NaN while it is open

    @classmethod
    def from_block(cls, block: pd.DataFrame) -> "Lifetimes":
        entry, age = (block[name].to_numpy(np.intp) for name in (ENTRY, AGE))
        if (late := entry > age).any():
            raise InputError(
                f"A loan has an entry of {entry[late][0]} and an age of {age[late][0]}. Both are "
                "months since it began: entry when it was first seen, and age when it ended or was "
                "last seen. So no entry can be above its age."
            )
        return cls(entry, age, block[LABEL].to_numpy())

    def rows(self, which: Any) -> "Lifetimes":
        return Lifetimes(*(each[which] for each in self))

    def sum_at_risk(self, values: np.ndarray | None = None) -> np.ndarray:
        """Sum, at each age, the values of the loans that are at risk."""
        leaving = np.bincount(self.age, values, AGES)
        entering = np.bincount(self.entry, values, AGES)
        return np.cumsum((leaving - entering)[::-1])[::-1] + entering

    def sum_over_ages(self, by_age: np.ndarray) -> np.ndarray:
        """Sum, for each loan, the values at the ages at which it is at risk."""
        before = np.append(0, np.cumsum(by_age))
        return before[self.age + 1] - before[self.entry]

    def counts(self, loans: Any = 1) -> AgeCounts:
        """Count the rows by age. `loans` is the number that each row stands for."""
        ends = [np.bincount(self.age, loans * (self.label == label), AGES) for label in (1, 0)]
        at_risk = self.sum_at_risk(loans * np.ones(len(self.age)))
        return AgeCounts(*(each.astype(int) for each in (at_risk, *ends)))

    def spans(self, paths: Paths) -> np.ndarray:
        return np.column_stack([self.entry, self.age, paths.group, paths.offset])

    def exposure(
        self,
        ratios: np.ndarray,
        paths: Paths,
        multipliers: np.ndarray,
        baseline: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Add up the ratios of the loans at risk by age, and their hazards by group and month."""
        if baseline is None and not paths.values.shape[2]:
            return self.sum_at_risk(ratios), np.empty(0)
        given = (
            np.ones((len(ratios), 1)),
            np.ascontiguousarray(ratios),
            self.spans(paths),
            paths.values,
        )
        baseline = np.ones(AGES) if baseline is None else baseline
        by_age, _, by_month, _ = risk_set_sums(*given, np.ascontiguousarray(multipliers), baseline)
        return by_age[:, 0], by_month


def count_ages(block: pd.DataFrame) -> tuple[AgeCounts, int]:
    """Count a block's loans by age, and in all."""
    return Lifetimes.from_block(block).counts(), len(block)


def default_curve(
    loans: Rows,
    *,
    target: str = "TARGET",
    bad: Any = None,
    good: Any = None,
    age: str = "age",
    entry: str | None = None,
    by: str | None = None,
) -> pd.DataFrame:
    """Estimate the share of loans that have defaulted by each age, as Aalen and Johansen do.

    An open loan counts for as long as it was seen. A repaid one can no longer default.

    Parameters
    ----------
    loans : dask or pandas DataFrame
        One row for each loan, as from `Tape.lifetimes`.
    target : str, default "TARGET"
        The label: 1 for a default at `age`, 0 for repayment then, and blank while the loan is open.
    bad, good : value or list of values, optional
        The labels that mean default and repayment. With both, any other means open.
    age : str, default "age"
        The column of each loan's age in months when it ended, or was last seen.
    entry : str, optional
        The column of its age when it was first seen. By default it is "entry" or, without
        that column, 0.
    by : str, optional
        A column, with a curve for each of its segments, which are those of `default_rates`.

    Returns
    -------
    pandas.DataFrame
        Any `by`, then `age`, the loans `at_risk`, their `defaults` and those `repaid` at that age,
        and the cumulative `incidence` of default, with its 95% interval from `low` to `high`.

    Examples
    --------
    >>> loans = pd.DataFrame({"age": [1, 1, 2, 2], "TARGET": [0, None, 1, None]})
    >>> default_curve(loans)["incidence"].tolist()
    [0.0, 0.0, 0.375]
    """
    rows = as_lazy(loans)
    target = find_column(rows.columns, target, NAME_TARGET)
    age = find_column(rows.columns, age)
    entry = entry_column(rows) if entry is None else entry
    entry, by = (None if n is None else find_column(rows.columns, n) for n in (entry, by))
    rows = rows[list(dict.fromkeys(n for n in (target, age, entry, by) if n is not None))]
    outcomes = checked_outcomes(rows[target], bad, good)
    segments = None if by is None else Segments.from_column(rows[by])
    names = {"age": age} | ({} if entry is None else {"entry": entry})
    rows = transform_blocks(LoanColumns.of(rows, target, outcomes, names).prepare, rows)
    found = tally(partial(_count_alike, by, segments), rows).reset_index(name="loans")
    if found.empty:
        raise InputError("There are no loans to count.")
    curves = {}
    for place, own in found.groupby("segment"):
        counts = Lifetimes.from_block(own).counts(own["loans"].to_numpy())
        curves[place] = counts.curve()
    table = pd.concat(curves.values(), ignore_index=True)
    if segments is not None:
        labels = pd.Series([segments.labels[p] for p, curve in curves.items() for _ in curve.index])
        with suppress(ValueError):  # bands and the blank are no numbers
            labels = pd.to_numeric(labels) if is_numeric(meta_of(rows)[by].dtype) else labels
        table.insert(0, f"by_{by}" if by in table else by, labels)
    return table


def entry_column(loans: Rows, name: str = "entry") -> str | None:
    """Find the column that, unless another is named, holds each loan's age when first seen."""
    found = match_column(loans.columns, name)
    return found if found is not None and is_numeric(meta_of(loans).dtypes[found]) else None


@dataclass(frozen=True)
class LoanColumns:
    """The columns that say how each loan ran, and how they are to be read."""

    target: Any
    outcomes: Outcomes
    names: dict[str, Any]  # by role, such as "age" or "lost"
    styles: dict[str, DateStyle]  # of those that hold dates
    regions: list[tuple[Series, Any]]  # each regional driver, and the loans' column

    @classmethod
    def of(
        cls,
        loans: Rows,
        target: Any,
        outcomes: Outcomes,
        names: dict[str, Any],
        drivers: Sequence[Series] = (),
    ) -> "LoanColumns":
        dated: list[str] = [role for role in ("start", "end") if role in names]
        if "term" in names and "start" in names and holds_dates(loans[names["term"]]):
            dated.append("term")
        styles = {role: DateStyle.infer(loans[names[role]]) for role in dated}
        remark(*(style.note for style in styles.values()))
        return cls(target, outcomes, names, styles, region_columns(loans, drivers))

    @property
    def needed(self) -> list[Any]:
        return [self.target, *self.names.values(), *(column for _, column in self.regions)]

    def prepare(self, block: pd.DataFrame) -> pd.DataFrame:
        """Add the columns that travel beside the features, of which `Lifetimes` reads three."""
        given = {
            role: block[name].rename(name if name not in companions([name]) else None)
            for role, name in self.names.items()
        }
        found: dict[str, Any] = {
            LABEL: self.outcomes.of_rows(block[self.target]),
            ENTRY: np.int16(0),
        }
        if "start" in given:
            start = found[FIRST_MONTH] = months_of_dates(given["start"], self.styles["start"])
            for role in self.styles.keys() - {"start"}:
                remedy = " For an open loan, give the date on which it was last seen."
                months = months_of_dates(given[role], self.styles[role], remedy * (role == "end"))
                months -= start
                given["age" if role == "end" else role] = months.rename(
                    f"{self.names[role]} less the start"
                )
        for role, name in [("age", AGE), ("entry", ENTRY), ("term", TERM)]:
            if role in given:
                found[name] = Quantity.months(role, lowest=role == "term").of_column(given[role])
        if "lost" in given:
            found |= {EXPOSURE: to_finite(given["exposure"]), LOST: to_finite(given["lost"])}
        found |= {each.column: each.region_numbers(block[name]) for each, name in self.regions}
        return with_columns(block.drop(columns=companions(self.needed)), found)


def region_columns(loans: Rows, drivers: Sequence[Series]) -> list[tuple[Series, Any]]:
    return [
        (
            each,
            find_column(
                loans.columns, each.options.regions[0], f"The driver {each.name!r} needs it."
            ),
        )
        for each in drivers
        if each.options.region
    ]


def holds_dates(column: Rows) -> bool:
    return bool(tally(_count_dates, column))


def _count_dates(column: pd.Series) -> int:
    text = to_text(column.dropna()[:100])
    return int((looks_like_date(text) & (text.str.len() > 4)).sum())


def months_of_dates(column: pd.Series, style: DateStyle, remedy: str = "") -> pd.Series:
    months = month_numbers(to_dates(column, style))
    if np.isnan(months).any():
        raise InputError(f"Every loan needs a date in {column.name!r}, but some are blank.{remedy}")
    return pd.Series(months.astype(np.int32), column.index)


def _count_alike(by: Any, segments: Segments | None, block: pd.DataFrame) -> pd.Series:
    segment = 0 if segments is None else segments.assign(block[by])
    return block[[ENTRY, AGE, LABEL]].assign(segment=segment).value_counts(dropna=False)
