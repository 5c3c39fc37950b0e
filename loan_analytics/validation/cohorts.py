"""From the counts of the pass to the cohorts that are judged: periods, and several together."""

from dataclasses import replace

import numpy as np
import pandas as pd

from loan_analytics.cluster.partitions import add_up
from loan_analytics.core.columns import BLANK
from loan_analytics.core.values import usual_spellings
from loan_analytics.counts.outcomes import CategoryCounts, OutcomeCounts
from loan_analytics.evaluation.risk_counts import RiskCounts
from loan_analytics.evaluation.stability import FEWEST_LOANS, Drift
from loan_analytics.models.fitted import Fitted
from loan_analytics.validation.blocks import Counter, PeriodCounts
from loan_analytics.validation.cohort import Cohort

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
        """By column, in the order of its segments."""
        return {
            str(self._counter.names[role]): [
                self._cohort(label, parts[role][label])
                for label in own.labels
                if label in parts[role]
            ]
            for role, own in self._counter.segments.items()
        }

    def segment_totals(self, periods: list[str]) -> dict[str, list[Cohort]]:
        """Within these periods. Each has a single cell of risks, and so no ranking."""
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
        """Their names, safest first, and the name of each spelling."""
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
        """As many as hold enough loans to compare with, while a later one is left."""
        dated = [period for period in self._parts if period != BLANK][:-1]
        loans = np.cumsum([_rows(self._parts[period].risks.outcomes) for period in dated])
        if not dated or loans[-1] < FEWEST_LOANS:
            return []
        return dated[: np.searchsorted(loans, _REFERENCE_LOANS) + 1]

    def _drifts(self, part: PeriodCounts) -> list[Drift | None]:
        """Of the risks, and then of each column."""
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
        """A pair gives half of its shift to each of its columns, as it does among the reasons."""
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
    """What turns a sum of sampling weights into Kish's effective number of loans."""
    return loans.total.sum() / (loans.good_squares + loans.bad_squares + loans.open_squares).sum()
