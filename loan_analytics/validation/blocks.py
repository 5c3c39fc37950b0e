"""Count each block for a validation, and make cohorts of the counts.

What it keeps grows with the periods, and not with the rows.
"""

import re
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from loan_analytics.binning.bins import BinNumbers
from loan_analytics.binning.evidence import weights_of
from loan_analytics.cluster.partitions import add_up
from loan_analytics.core.columns import BLANK, LABEL, OTHER_RISK, WEIGHT
from loan_analytics.core.errors import InputError
from loan_analytics.core.notes import remark
from loan_analytics.core.values import (
    TEXT,
    factorize,
    to_categories,
    to_fractions,
    to_text,
    usual_spellings,
)
from loan_analytics.counts.census import Segments, count_values
from loan_analytics.counts.labels import Outcomes
from loan_analytics.counts.outcomes import CategoryCounts, OutcomeCounts, to_weights
from loan_analytics.evaluation.risk_counts import COARSE, FINE, RiskCounts, ScoredLoans
from loan_analytics.evaluation.stability import FEWEST_LOANS, Drift
from loan_analytics.models.cards import AdditiveModel
from loan_analytics.models.fitted import Fitted, Predictor
from loan_analytics.models.input_check import InputCheck, InputCounts
from loan_analytics.models.policy import Policy
from loan_analytics.reading.dates import (
    PERIODS,
    DateClues,
    DateParts,
    DateStyle,
    month_numbers,
    period_labels,
    to_dates,
    without_clock,
)
from loan_analytics.validation.backtests import Cohort

# Put loans into periods in one pass, though only the whole column shows how dates are written.
#
# A block files each loan under a stand-in: a date of the same period, which leaves open just what
# the block cannot know. There are at most 144 of them to a year, however many dates there are.

_MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"]
_COUNT = r"-\d{1,5}|\d{1,3}|1[0-7]\d\d"  # of months, as on a tape: unlike a year or a date
_LEAP_CENTURY = 2099  # in which 29-Feb-00 is a date


def stand_ins(column: pd.Series, period: str) -> tuple[np.ndarray, list[str], DateClues]:
    """Give each row's place in a list of stand-ins, where "" is that of a blank."""
    if isinstance(column.array, pd.arrays.DatetimeArray):
        clues, rows = DateClues.from_column(column), np.arange(len(column))
        months = month_numbers(to_dates(column, DateStyle()))
        short = first = np.zeros(len(column))
    else:
        rows, text = _days(column)
        if (text.str.fullmatch(_COUNT) | (text == "")).all():
            firsts = [each and str(int(each) - int(each) % PERIODS[period]) for each in text]
            codes, keys = pd.factorize(np.array(firsts, object))
            return codes[rows], list(keys), DateClues.from_column(text[:0])
        clues, parts = DateClues.from_column(text), DateParts.from_text(text)
        orders = [kind == "day first" for kind in clues.examples if kind.endswith(" first")]
        dates = parts.dates(orders[0] if orders else True, _LEAP_CENTURY)
        months, short = month_numbers(pd.Series(dates)), ~np.isnan(parts.short_year)
        first = np.where(parts.ambiguous & (not orders), parts.first, 0)
    starts = np.where(first, months, months - months % PERIODS[period])
    codes, keys = pd.factorize(np.nan_to_num((starts * 13 + first) * 2 + short, nan=-1))
    return codes[rows], [_written(int(key)) for key in keys], clues


def periods_of(written: list[str], style: DateStyle, period: str, column: Hashable) -> list[str]:
    """Label each stand-in's period. Whole numbers of months go by the period's first."""
    if all(re.fullmatch(r"-?\d*", each) for each in written):
        if any(written):
            remark(f"The numbers in {column!r} are read as counts of months.")
        return [each or BLANK for each in written]
    dates = to_dates(pd.Series(written, dtype=TEXT, name=column), style)
    return period_labels(dates, period).fillna(BLANK).tolist()


def in_time_order(labels: Iterable[str]) -> list[str]:
    """Put the labels in time order, with blanks last."""
    return sorted(
        labels,
        key=lambda each: (each == BLANK, int(each) if re.fullmatch(r"-?\d+", each) else 0, each),
    )


def _days(column: pd.Series) -> tuple[np.ndarray, pd.Series]:
    """Give each row's place among the distinct days, as text. A blank is one of them."""
    rows, distinct = factorize(column)
    text = pd.Series(distinct) if distinct.dtype == TEXT else to_text(pd.Series(distinct))
    places, days = pd.factorize(without_clock(text))
    return np.append(places, -1)[rows], pd.Series([*days, ""], dtype=TEXT)


def _written(key: int) -> str:
    if key < 0:
        return ""
    (months, first), short = divmod(key // 2, 13), key % 2
    year, month = divmod(months, 12)
    digits = f"{year % 100:02}" if short else f"{year:04}"
    return f"{first}/{month + 1}/{digits}" if first else f"{_MONTHS[month]}-{digits}"


# Read anyone's column of probabilities.

_WORDS = "probabilities from 0 to 1"


def to_risks(column: pd.Series) -> np.ndarray:
    """Read a column of probabilities, with NaN for blanks."""
    risks = to_fractions(column)
    lowest, highest = (f.reduce(risks, initial=0) for f in (np.fmin, np.fmax))
    if lowest < 0:
        _refuse(column, f"{lowest:g}", "Turn log-odds into probabilities, and a code into a blank.")
    if highest > 100:
        _refuse(column, f"{highest:g}", "Turn a score into probabilities, and a code into a blank.")
    if highest > 1:
        _refuse(column, f"{highest:.12g}", "It seems to be in percent: divide it by 100.")
    return risks


def _refuse(column: pd.Series, value: str, remedy: str) -> NoReturn:
    raise InputError(f"Column {column.name!r} must hold {_WORDS}, but has {value}. {remedy}")


RISK, GRADE, TIME = "__risk__", "__grade__", "__time__"
_MOST_GRADES = 200
_MOST_PERIODS = 2400
_MOST_LABELS = 10_000


@dataclass(frozen=True, eq=False)
class PeriodCounts:
    risks: RiskCounts
    grades: CategoryCounts  # by spelling; none where deciles of risk take their place
    bins: np.ndarray  # loans in the baseline's deciles, and then in each of its columns' bins
    points: np.ndarray  # the sum of each term of a card
    segments: dict[str, OutcomeCounts]  # the totals in the segments of each column


@dataclass(frozen=True, eq=False)
class Counts:
    periods: dict[str, PeriodCounts]  # by the stand-in of each period
    segments: dict[str, dict[str, PeriodCounts]]  # by column and label
    risks: RiskCounts  # of all loans, and finer than a period's
    squared_error: float
    labels: pd.Series  # rows, by spelling
    unrated: int  # rows with a blank risk
    clues: DateClues | None
    inputs: InputCounts


@dataclass(frozen=True, eq=False)
class Counter:
    """A block holds the model's columns, and a column for each role in `names`."""

    names: dict[str, Hashable]  # what the user calls those
    outcomes: Outcomes
    period: str
    model: Predictor | None = None  # without one, the block has a column of risks
    points: AdditiveModel | None = None
    policy: Policy | None = None
    cutoff: float | None = None
    check: InputCheck = field(default_factory=lambda: InputCheck([]))
    segments: dict[str, Segments] = field(default_factory=dict)  # by their column's role

    def count(self, block: pd.DataFrame) -> Counts:
        block, unrated = self._rated(block)
        found = BinNumbers(block)
        risks = block[RISK].to_numpy() if self.model is None else self.model.risks(found)
        (spellings, labels), weights = self._labels(block), weights_of(block)
        places, keys, clues = np.zeros(len(block), np.intp), [""], None
        if TIME in block:
            places, keys, clues = stand_ins(self._column(block, TIME), self.period)
        codes, grades = self._grades(block, risks)
        self._check_sizes(len(keys), len(grades), len(spellings))
        limits = [] if self.cutoff is None else [self.cutoff]

        def risk_counts(rows: Any, most_cells: int) -> RiskCounts:
            own = risks[rows], labels[rows], None if weights is None else weights[rows]
            return RiskCounts.from_risks(*own, most_cells=most_cells, limits=limits)

        def by_group(
            groups: np.ndarray, names: list[str], segments: dict[str, np.ndarray]
        ) -> dict[str, PeriodCounts]:
            size = len(names)

            def within(inner: np.ndarray, width: int) -> list[OutcomeCounts]:
                cells = groups * width + inner
                counted = OutcomeCounts.by_group(cells, size * width, labels, weights, risks=risks)
                return [counted[place * width : (place + 1) * width] for place in range(size)]

            graded = within(codes, max(len(grades), 1))
            totals = {r: within(own, len(self.segments[r].labels)) for r, own in segments.items()}
            bins = self._bins(found, risks, groups, size)
            points = self._points(found, groups, size)
            members = np.split(np.argsort(groups), np.cumsum(np.bincount(groups, minlength=size)))
            return {
                name: PeriodCounts(
                    risk_counts(members[place], COARSE),
                    CategoryCounts(grades, graded[place][: len(grades)]).without_empty(),
                    bins[place],
                    points[place],
                    {role: own[place] for role, own in totals.items()},
                )
                for place, name in enumerate(names)
                if len(members[place])
            }

        assigned = {role: own.assign(block[role]) for role, own in self.segments.items()}
        periods = by_group(places, keys, assigned)
        segments = {r: by_group(own, self.segments[r].labels, {}) for r, own in assigned.items()}
        squared_error = float(
            np.nansum((risks - labels) ** 2 * (1 if weights is None else weights))
        )
        whole = risk_counts(slice(None), FINE)
        inputs = self.check.count(found)
        return Counts(periods, segments, whole, squared_error, spellings, unrated, clues, inputs)

    def scored(self, block: pd.DataFrame) -> ScoredLoans:
        """Take the loans from a block with two columns of risks, `RISK` and `OTHER_RISK`."""
        block, _ = self._rated(block)
        risks = [block[role].to_numpy() for role in (RISK, OTHER_RISK)]
        return ScoredLoans(risks, self._labels(block)[1], weights_of(block))

    def _rated(self, block: pd.DataFrame) -> tuple[pd.DataFrame, int]:
        """Give the rows that have a risk and a weight, as numbers, and count those with no risk."""
        if WEIGHT in block:
            weights = to_weights(self._column(block, WEIGHT), f"The weight {self.names[WEIGHT]!r}")
            block = block.assign(**{WEIGHT: weights})[weights > 0]
        if self.model is not None:
            return block, 0
        risks = to_risks(self._column(block, RISK))
        return block.assign(**{RISK: risks})[~np.isnan(risks)], int(np.isnan(risks).sum())

    def merge(self, parts: list[Counts]) -> Counts:
        counts: Counts = add_up(parts)
        grades = {grade for part in counts.periods.values() for grade in part.grades.names}
        self._check_sizes(len(counts.periods), len(grades), len(counts.labels))
        return counts

    def _column(self, block: pd.DataFrame, role: str) -> pd.Series:
        return block[role].rename(self.names[role])

    def _labels(self, block: pd.DataFrame) -> tuple[pd.Series, np.ndarray]:
        if LABEL not in block:
            return count_values(pd.Series([], dtype=float)), np.full(len(block), np.nan)
        return count_values(block[LABEL]), self.outcomes.of_rows(self._column(block, LABEL))

    def _grades(self, block: pd.DataFrame, risks: np.ndarray) -> tuple[np.ndarray, list[str]]:
        if GRADE in block:
            codes, spellings = to_categories(block[GRADE])
            return codes + 1, ["", *spellings]
        if self.policy is None:
            return np.zeros(len(block), np.intp), []
        codes, names = pd.factorize(self.policy.grades_of(risks))
        return codes, list(names)

    def _bins(
        self, found: BinNumbers, risks: np.ndarray, places: np.ndarray, size: int
    ) -> np.ndarray:
        if self.model is None:
            return np.zeros((size, 0))
        baseline, weights = self.model.baseline, weights_of(found.block)

        def counted(numbers: np.ndarray, width: int) -> np.ndarray:
            return np.bincount(places * width + numbers, weights, size * width).reshape(-1, width)

        deciles = counted(baseline.deciles_of(risks), len(baseline.risk_counts))
        columns = [counted(column.assign(found), len(column.bins)) for column in baseline.columns]
        return np.hstack([deciles, *columns])

    def _points(self, found: BinNumbers, places: np.ndarray, size: int) -> np.ndarray:
        terms = [] if self.points is None else self.points.terms
        weights = 1 if WEIGHT not in found.block else weights_of(found.block)
        sums = [np.bincount(places, weights * term.evaluate(found), size) for term in terms]
        return np.reshape(sums, (len(terms), size)).T

    def _check_sizes(self, periods: int, grades: int, labels: int) -> None:
        limits = [
            (TIME, periods, _MOST_PERIODS, "periods. Check the dates, or use a longer `period`"),
            (
                GRADE,
                grades - 1,
                _MOST_GRADES,
                "grades. Band them, or leave `grade` out for deciles",
            ),
            (LABEL, labels, _MOST_LABELS, "values, so it is no label. Name another with `target`"),
        ]
        for role, found, most, what in limits:
            if found > most and role in self.names:
                raise InputError(f"Column {self.names[role]!r} has more than {most:,} {what}.")


# From the counts of the pass to the cohorts that are judged: periods, and several together.

_REFERENCE_LOANS = 500


class Cohorts:
    """`parts` are by period, in time order. Undated loans come last, under `BLANK`."""

    def __init__(
        self,
        parts: dict[str, PeriodCounts],
        risks: RiskCounts,
        counter: Counter,
        model: Fitted | None,
    ) -> None:
        self._parts, self._risks, self._counter = parts, risks, counter
        whole = add_up(list(parts.values()))
        self._deciles = (risks.with_outcome() if risks.known.any() else risks).deciles()
        self._order, self._grade_names = self._order_grades(whole.grades)
        self.grades = [name or BLANK for name in self._order]
        # Without a model there are no training rows, so the first periods stand in for them.
        self.reference = [] if model else self._first_periods()
        self._reference = self._part(self.reference).risks if self.reference else None
        self._baseline = None if model is None else model.baseline
        self.columns = [] if model is None else model.column_names(model.baseline)

    def combine(self, name: str, periods: list[str]) -> Cohort:
        return self._cohort(name, self._part(periods))

    def of_segments(self, parts: dict[str, dict[str, PeriodCounts]]) -> dict[str, list[Cohort]]:
        """Give each column's cohorts, in the order of its segments."""
        return {
            str(self._counter.names[role]): [
                self._cohort(label, parts[role][label])
                for label in own.labels
                if label in parts[role]
            ]
            for role, own in self._counter.segments.items()
        }

    def segment_totals(self, periods: list[str]) -> dict[str, list[Cohort]]:
        """Total each segment within these periods. It has one cell of risks, and so no ranking."""
        return {
            str(self._counter.names[role]): [
                Cohort(label, RiskCounts(np.ones(1), totals[[place]]), totals[[place]])
                for place, label in enumerate(self._counter.segments[role].labels)
            ]
            for role, totals in self._part(periods).segments.items()
        }

    def _cohort(self, name: str, part: PeriodCounts) -> Cohort:
        if part.grades.names:
            names = [self._grade_names[spelling] for spelling in part.grades.names]
            grades = CategoryCounts(names, part.grades.outcomes).in_order(self._order)
        else:
            grades = part.risks.up_to(self._deciles)
        drift, *columns = self._drifts(part) if _rows(grades) >= FEWEST_LOANS else [None]
        by_column = {name: each for name, each in zip(self.columns, columns, strict=False) if each}
        shifts = self._shifts(part, grades.total.sum())
        return Cohort(name, part.risks, grades, drift, by_column, shifts, self._counter.cutoff)

    def _part(self, periods: list[str]) -> PeriodCounts:
        part = add_up([self._parts[period] for period in periods])
        return replace(part, risks=self._risks) if len(periods) == len(self._parts) else part

    def _order_grades(self, grades: CategoryCounts) -> tuple[list[str], dict[str, str]]:
        """Give the grades' names, safest first, and the name of each spelling."""
        if self._counter.policy is not None:
            names = list(self._counter.policy.grades or {})
            return names, {name: name for name in names}
        if not grades.names:
            return [str(decile + 1) for decile in range(len(self._deciles) + 1)], {}
        usual = usual_spellings(pd.Series(grades.outcomes.total, grades.names))
        named = [usual[spelling] for spelling in grades.names]
        names = sorted(set(named))
        outcomes = CategoryCounts(named, grades.outcomes).in_order(names)
        means = (outcomes.expected + outcomes.open_expected) / outcomes.total
        risks = dict(zip(names, means.round(12), strict=True))
        return sorted(names, key=lambda name: (not name, risks[name])), usual

    def _first_periods(self) -> list[str]:
        """Take as many first periods as hold enough loans to compare with, leaving a later one."""
        dated = [period for period in self._parts if period != BLANK][:-1]
        loans = np.cumsum([_rows(self._parts[period].risks.outcomes) for period in dated])
        if not dated or loans[-1] < FEWEST_LOANS:
            return []
        return dated[: np.searchsorted(loans, _REFERENCE_LOANS) + 1]

    def _drifts(self, part: PeriodCounts) -> list[Drift | None]:
        """Give the drift of the risks, and then of each column."""
        scale = _effective_per_weight(part.risks.outcomes)
        if self._baseline is not None:
            widths = [len(each) for each in (self._baseline.risk_counts, *self._baseline.counts)]
            return [*self._baseline.drifts(np.split(scale * part.bins, np.cumsum(widths)[:-1]))]
        if self._reference is None:
            return [None]
        deciles = self._reference.deciles()
        then, since = self._reference.up_to(deciles).total, part.risks.up_to(deciles).total
        rows_then = _effective_per_weight(self._reference.outcomes) * then.sum()
        return [Drift.from_counts(then, scale * since, rows_then)]

    def _shifts(self, part: PeriodCounts, loans: float) -> dict[str, float]:
        """Give each column's shift. A pair gives half of its own to each, as among the reasons."""
        if self._counter.points is None or self._baseline is None:
            return {}
        names = [bins.name for bins in self._baseline.bins]
        shown = dict(zip(names, self.columns, strict=True))
        shifts = dict.fromkeys(self.columns, 0.0)
        for term, points in zip(self._counter.points.terms, part.points, strict=True):
            for name in term.columns:
                shifts[shown[name]] += float(points / loans - term.mean) / len(term.columns)
        return shifts


def _rows(loans: OutcomeCounts) -> float:
    return float((loans.known_rows + loans.open_rows).sum())


def _effective_per_weight(loans: OutcomeCounts) -> float:
    """Give the factor that turns a sum of sampling weights into Kish's effective number."""
    return loans.total.sum() / (loans.good_squares + loans.bad_squares + loans.open_squares).sum()
