"""From the counts of the pass to the cohorts that are judged: periods, and several together."""

from dataclasses import replace

import numpy as np
import pandas as pd

from loan_analytics.columns import BLANK
from loan_analytics.evaluation.cohort import FEWEST_LOANS, Cohort
from loan_analytics.evaluation.risk_sketch import LOANS, OUTCOMES, RISK, RiskSketch
from loan_analytics.evaluation.stability import Drift
from loan_analytics.jobs.validation.blocks import Counter, Part
from loan_analytics.models.fitted import Fitted
from loan_analytics.values.categories import usual_spellings

_REFERENCE_LOANS = 500


class Cohorts:
    """`parts` are by period, in time order. Undated loans come last, under `BLANK`."""

    def __init__(
        self, parts: dict[str, Part], sketch: RiskSketch, counter: Counter, model: Fitted | None
    ) -> None:
        self._parts, self._sketch, self._counter = parts, sketch, counter
        whole = Part.merged(list(parts.values()))
        self._deciles = sketch.deciles(OUTCOMES if sketch.sums[OUTCOMES].any() else LOANS)
        self.grades, self._grade_places = self._order_grades(whole)
        # Without a model there are no training rows, so the first periods stand in for them.
        self.reference = [] if model else self._first_periods()
        self._reference = self._part(self.reference).sketch if self.reference else None
        counts = counter.baseline.counts if counter.baseline else []
        self.columns = list(model.column_psi(counts).index) if model else []

    def combine(self, name: str, periods: list[str]) -> Cohort:
        part = self._part(periods)
        grades = part.sketch.up_to(self._deciles)
        if part.grades:
            grades = np.zeros((len(grades), len(self.grades)))
            for spelling, sums in part.grades.items():
                grades[:, self._grade_places[spelling]] += sums
        loans = grades[LOANS].sum()
        drift, *columns = self._drifts(part) if loans >= FEWEST_LOANS else [None]
        by_column = {name: each for name, each in zip(self.columns, columns, strict=False) if each}
        return Cohort(name, part.sketch, grades, drift, by_column, self._shifts(part, loans))

    def _part(self, periods: list[str]) -> Part:
        part = Part.merged([self._parts[period] for period in periods])
        return replace(part, sketch=self._sketch) if len(periods) == len(self._parts) else part

    def _order_grades(self, whole: Part) -> tuple[list[str], dict[str, int]]:
        """Their names, safest first, and the place of each spelling."""
        if self._counter.policy is not None:
            names = list(self._counter.policy.grades or {})
            return names, {name: place for place, name in enumerate(names)}
        if not whole.grades:
            return [str(decile + 1) for decile in range(len(self._deciles) + 1)], {}
        sums = pd.DataFrame.from_dict(whole.grades, orient="index")
        usual = usual_spellings(sums[LOANS])
        sums = sums.groupby(usual).sum()
        risks = (sums[RISK] / sums[LOANS]).round(12)
        names = sorted(sums.index, key=lambda name: (not name, risks[name], name))
        places = {spelling: names.index(usual[spelling]) for spelling in whole.grades}
        return [name or BLANK for name in names], places

    def _first_periods(self) -> list[str]:
        """As many as hold enough loans to compare with, while a later one is left."""
        dated = [period for period in self._parts if period != BLANK][:-1]
        loans = np.cumsum([self._parts[period].sketch.sums[LOANS].sum() for period in dated])
        if not dated or loans[-1] < FEWEST_LOANS:
            return []
        return dated[: np.searchsorted(loans, _REFERENCE_LOANS) + 1]

    def _drifts(self, part: Part) -> list[Drift | None]:
        """Of the risks, and then of each column."""
        if (baseline := self._counter.baseline) is not None:
            before, rows = [baseline.risk_counts, *baseline.counts], baseline.risks.rows.sum()
            now = np.split(part.spread, np.cumsum([len(each) for each in before])[:-1])
            return [Drift.from_counts(*pair, rows) for pair in zip(before, now, strict=True)]
        if self._reference is None:
            return [None]
        deciles = self._reference.deciles(LOANS)
        then, since = (sketch.up_to(deciles)[LOANS] for sketch in (self._reference, part.sketch))
        return [Drift.from_counts(then, since, then.sum())]

    def _shifts(self, part: Part, loans: float) -> dict[str, float]:
        """A pair gives half of its shift to each of its columns, as it does among the reasons."""
        if self._counter.points is None or self._counter.baseline is None:
            return {}
        names = [bins.name for bins in self._counter.baseline.bins]
        shown, shifts = (
            dict(zip(names, self.columns, strict=True)),
            dict.fromkeys(self.columns, 0.0),
        )
        for term, points in zip(self._counter.points.terms, part.points, strict=True):
            for name in term.columns:
                shifts[shown[name]] += float(points / loans - term.mean) / len(term.columns)
        return shifts
