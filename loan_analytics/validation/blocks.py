"""Count one block for a validation. What it keeps grows with the periods, and not with the rows."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.binning.bins import BinNumbers
from loan_analytics.binning.sample_weights import weights_of
from loan_analytics.cluster.partitions import add_up
from loan_analytics.core.columns import LABEL, OTHER_RISK, WEIGHT
from loan_analytics.core.dates import DateClues
from loan_analytics.core.errors import InputError
from loan_analytics.core.values import to_categories
from loan_analytics.counts.census import count_values
from loan_analytics.counts.labels import Outcomes
from loan_analytics.counts.outcomes import CategoryCounts, OutcomeCounts, to_weights
from loan_analytics.counts.segments import Segments
from loan_analytics.evaluation.risk_counts import COARSE, FINE, RiskCounts
from loan_analytics.evaluation.scored import ScoredLoans
from loan_analytics.models.policy import Policy
from loan_analytics.models.predictor import Predictor
from loan_analytics.models.terms import AdditiveModel
from loan_analytics.validation.periods import stand_ins
from loan_analytics.validation.probabilities import to_risks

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
        return Counts(periods, segments, whole, squared_error, spellings, unrated, clues)

    def scored(self, block: pd.DataFrame) -> ScoredLoans:
        """For a block with two columns of risks, `RISK` and `OTHER_RISK`."""
        block, _ = self._rated(block)
        risks = [block[role].to_numpy() for role in (RISK, OTHER_RISK)]
        return ScoredLoans(risks, self._labels(block)[1], weights_of(block))

    def _rated(self, block: pd.DataFrame) -> tuple[pd.DataFrame, int]:
        """The rows that have a risk and a weight, as numbers; and how many have no risk."""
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
            (TIME, periods, _MOST_PERIODS, "periods. Check the dates, or use a longer --period"),
            (
                GRADE,
                grades - 1,
                _MOST_GRADES,
                "grades. Band them, or leave --grade out for deciles",
            ),
            (LABEL, labels, _MOST_LABELS, "values, so it is no label. Name another with --target"),
        ]
        for role, found, most, what in limits:
            if found > most and role in self.names:
                raise InputError(f"Column {self.names[role]!r} has more than {most:,} {what}.")
