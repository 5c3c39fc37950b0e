"""Loans at risk, defaults and repayments at each age, and `default_curve`."""

from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from loan_analytics.cluster.partitions import Rows, as_lazy, meta_of, tally, transform_blocks
from loan_analytics.core.columns import AGE, ENTRY, LABEL, NAME_TARGET, find_column, match_column
from loan_analytics.core.errors import InputError, listing
from loan_analytics.core.notes import warn
from loan_analytics.core.values import MOST_MONTHS, Quantity, is_numeric, to_categories
from loan_analytics.counts.census import Segments
from loan_analytics.counts.labels import Outcomes
from loan_analytics.counts.outcomes import cumulative_incidence, thin_start_warning

AGES = MOST_MONTHS + 1  # the length of every array by age
_ENOUGH_LOANS = 100


class AgeCounts(NamedTuple):
    """An array by age for each."""

    at_risk: np.ndarray
    defaults: np.ndarray
    repaid: np.ndarray

    def evidence(self) -> tuple[int, int]:
        """The first and last age with 100 loans at risk or, in a small book, half the most."""
        ages = np.flatnonzero(self.at_risk >= min(_ENOUGH_LOANS, self.at_risk.max() / 2))
        return int(ages[0]), int(ages[-1])

    def thin_start_warning(self, curve: str) -> str | None:
        return thin_start_warning(self.at_risk, self.defaults + self.repaid, curve)

    def curve(self) -> pd.DataFrame:
        """A row for each age, up to the last at which a loan was seen."""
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
        """At each age, the sum of the values of the loans that are at risk."""
        leaving = np.bincount(self.age, values, AGES)
        entering = np.bincount(self.entry, values, AGES)
        return np.cumsum((leaving - entering)[::-1])[::-1] + entering

    def sum_over_ages(self, by_age: np.ndarray) -> np.ndarray:
        """For each loan, the sum over the ages at which it is at risk."""
        before = np.append(0, np.cumsum(by_age))
        return before[self.age + 1] - before[self.entry]

    def counts(self, loans: Any = 1) -> AgeCounts:
        """`loans` is the number that each row stands for."""
        ends = [np.bincount(self.age, loans * (self.label == label), AGES) for label in (1, 0)]
        at_risk = self.sum_at_risk(loans * np.ones(len(self.age)))
        return AgeCounts(*(each.astype(int) for each in (at_risk, *ends)))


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
    """The share of loans that have defaulted by each age: the Aalen-Johansen estimate.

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
        The column of its age when it was first seen. By default that is 0.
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
    if entry is None:
        warn_of_unused_entry(rows)
    entry, by = (None if n is None else find_column(rows.columns, n) for n in (entry, by))
    rows = rows[list(dict.fromkeys(n for n in (target, age, entry, by) if n is not None))]
    outcomes = checked_outcomes(rows[target], bad, good)
    segments = None if by is None else Segments.from_column(rows[by])
    rows = transform_blocks(partial(with_lifetimes, outcomes, target, age, entry), rows)
    found = tally(partial(_count_alike, by, segments), rows).reset_index(name="loans")
    if found.empty:
        raise InputError("There are no loans to count.")
    curves = {}
    for place, own in found.groupby("segment"):
        counts = Lifetimes.from_block(own).counts(own["loans"].to_numpy())
        name = "these loans" if segments is None else repr(segments.labels[place])
        warn(counts.thin_start_warning(name))
        curves[place] = counts.curve()
    table = pd.concat(curves.values(), ignore_index=True)
    if segments is not None:
        labels = pd.Series([segments.labels[p] for p, curve in curves.items() for _ in curve.index])
        with suppress(ValueError):  # bands and the blank are no numbers
            labels = pd.to_numeric(labels) if is_numeric(meta_of(rows)[by].dtype) else labels
        table.insert(0, f"by_{by}" if by in table else by, labels)
    return table


def warn_of_unused_entry(loans: Rows, name: str = "entry") -> None:
    unused = match_column(loans.columns, name)
    if unused is not None and tally(_count_above_zero, loans[unused]):
        warn(
            f"Every loan counts from age 0, though there is a column {unused!r}. If that is its "
            "age when first seen, name it as `entry`, or early risks will be too low."
        )


def checked_outcomes(labels: Rows, bad: Any, good: Any) -> Outcomes:
    """With only one of `bad` and `good`, a word for an open loan would be taken for the other."""
    outcomes = Outcomes.from_options(bad, good)
    if outcomes.bad or outcomes.good:
        spellings = sorted(tally(_spellings, labels))
        outcomes.check_found(spellings, labels.name)
        if not outcomes.bad or not outcomes.good:
            meanings = outcomes.read(spellings, labels.name)
            unnamed = np.array(spellings)[meanings == (0 if outcomes.bad else 1)]
            if len({str(each).strip().casefold() for each in unnamed}) > 1:
                raise InputError(
                    f"The label {labels.name!r} also has {listing(unnamed)}. Give both `bad` "
                    "and `good`, so that any other value means an open loan."
                )
    return outcomes


def with_lifetimes(
    outcomes: Outcomes, target: str, age: str, entry: str | None, block: pd.DataFrame
) -> pd.DataFrame:
    """The block, with the columns that `Lifetimes` reads."""
    entries = np.int16(0) if entry is None else Quantity.months("entry").of_column(block[entry])
    ages = Quantity.months("age").of_column(block[age])
    return block.assign(**{ENTRY: entries, AGE: ages, LABEL: outcomes.of_rows(block[target])})


def _count_above_zero(column: pd.Series) -> int:
    return int((pd.to_numeric(column, errors="coerce") > 0).sum())


def _spellings(labels: pd.Series) -> dict[str, int]:
    return dict.fromkeys(to_categories(labels)[1], 1)


def _count_alike(by: Any, segments: Segments | None, block: pd.DataFrame) -> pd.Series:
    segment = 0 if segments is None else segments.assign(block[by])
    return block[[ENTRY, AGE, LABEL]].assign(segment=segment).value_counts(dropna=False)
