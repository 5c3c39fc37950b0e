"""Count one block for a validation. What it keeps grows with the periods, and not with the rows."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from loan_analytics.binning.bins import BinNumbers
from loan_analytics.cluster.partitions import add_up
from loan_analytics.columns import LABEL
from loan_analytics.counting.counts import count_values
from loan_analytics.counting.outcome_counts import CategoryCounts, OutcomeCounts
from loan_analytics.errors import InputError
from loan_analytics.evaluation.risk_counts import COARSE, FINE, RiskCounts
from loan_analytics.jobs.validation.periods import stand_ins
from loan_analytics.jobs.validation.probabilities import to_risks
from loan_analytics.models.additive.terms import AdditiveModel
from loan_analytics.models.policy import Policy
from loan_analytics.models.predictor import Predictor
from loan_analytics.reading.dates import DateClues
from loan_analytics.target import Outcomes
from loan_analytics.values.categories import to_categories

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


@dataclass(frozen=True, eq=False)
class Counts:
    periods: dict[str, PeriodCounts]  # by the stand-in of each period
    risks: RiskCounts  # of all loans, and finer than a period's
    squared_error: float
    labels: pd.Series  # rows, by spelling
    unrated: int  # rows with a blank risk
    clues: DateClues | None


@dataclass(frozen=True, eq=False)
class Counter:
    """A block holds the model's columns, and any of `RISK`, `LABEL`, `GRADE` and `TIME`."""

    names: dict[str, Hashable]  # what the user calls those
    outcomes: Outcomes
    period: str
    model: Predictor | None = None  # without one, the block has a column of risks
    points: AdditiveModel | None = None
    policy: Policy | None = None

    def count(self, block: pd.DataFrame) -> Counts:
        found, unrated = BinNumbers(block), 0
        if self.model is None:
            risks = to_risks(self._column(block, RISK))
            if unrated := int(np.isnan(risks).sum()):
                block, risks = block[~np.isnan(risks)], risks[~np.isnan(risks)]
        else:
            risks = self.model.risks(found)
        spellings, labels = self._labels(block)
        places, keys, clues = np.zeros(len(block), np.intp), [""], None
        if TIME in block:
            places, keys, clues = stand_ins(self._column(block, TIME), self.period)
        codes, grades = self._grades(block, risks)
        self._check_sizes(len(keys), len(grades), len(spellings))

        size, width = len(keys), max(len(grades), 1)
        graded = OutcomeCounts.by_group(places * width + codes, size * width, labels, risks=risks)
        bins, points = self._bins(found, risks, places, size), self._points(found, places, size)
        members = np.split(np.argsort(places), np.cumsum(np.bincount(places, minlength=size)))
        periods = {}
        for place, key in enumerate(keys):
            rows, start = members[place], place * width
            if len(rows):
                periods[key] = PeriodCounts(
                    RiskCounts.from_risks(risks[rows], labels[rows], most_cells=COARSE),
                    CategoryCounts(grades, graded[start : start + len(grades)]).without_empty(),
                    bins[place],
                    points[place],
                )
        squared_error = float(np.nansum((risks - labels) ** 2))
        whole = RiskCounts.from_risks(risks, labels, most_cells=FINE)
        return Counts(periods, whole, squared_error, spellings, unrated, clues)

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
        baseline = self.model.baseline

        def counted(numbers: np.ndarray, width: int) -> np.ndarray:
            return np.bincount(places * width + numbers, minlength=size * width).reshape(-1, width)

        deciles = counted(baseline.deciles_of(risks), len(baseline.risk_counts))
        columns = [counted(column.assign(found), len(column.bins)) for column in baseline.columns]
        return np.hstack([deciles, *columns])

    def _points(self, found: BinNumbers, places: np.ndarray, size: int) -> np.ndarray:
        terms = [] if self.points is None else self.points.terms
        sums = [np.bincount(places, term.evaluate(found), size) for term in terms]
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
