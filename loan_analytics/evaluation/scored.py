"""Count and compare scores a run of loans at a time, in memory that does not grow with them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from loan_analytics.counting.rates import Z95
from loan_analytics.evaluation.risk_counts import RiskCounts
from loan_analytics.evaluation.risk_sketch import RiskSketch

MOST_SCORES = 2**20  # that are told apart


@dataclass(frozen=True, eq=False)
class Scored:
    """Some loans with an outcome, and one or more scores of each. Higher means riskier."""

    scores: Sequence[np.ndarray]
    labels: np.ndarray
    weights: np.ndarray | None = None
    exposures: np.ndarray | None = None

    def where(self, kept: np.ndarray) -> "Scored":
        sizes = (None if each is None else each[kept] for each in (self.weights, self.exposures))
        return Scored([each[kept] for each in self.scores], self.labels[kept], *sizes)

    def weighty(self) -> "Scored":
        return self if self.weights is None else self.where(self.weights > 0)


def count_scores(
    runs: Iterable[Scored], place: int = 0, limits: Sequence[float] = ()
) -> tuple[RiskCounts, RiskCounts | None]:
    """The loans at each value of one score, and their exposures if they have any.

    Past `MOST_SCORES` values, the nearest share a cell, but never across one of `limits`.
    """
    parts: list[RiskSketch] = []
    for run in map(Scored.weighty, runs):
        scores = run.scores[place]
        sketch = RiskSketch.from_risks(scores, _lines(scores, run), MOST_SCORES, limits=limits)
        parts = [RiskSketch.merged([*parts, sketch]) if parts else sketch]
    (whole,) = parts
    goods, bads, expected = whole.sums[:3]
    sample = None if run.weights is None else whole.sums[3:7]
    means = expected / (goods + bads) if whole.dropped_bits else None
    exposures = None if run.exposures is None else RiskCounts(whole.risks, *whole.sums[-2:])
    return RiskCounts(whole.risks, goods, bads, sample, means), exposures


def auc_difference(
    runs: Iterable[Scored], first: RiskCounts, second: RiskCounts
) -> tuple[float, float]:
    """By how much the first of two scores leads in AUC, and DeLong's 95% margin for that.

    `first` and `second` are their counts over the same runs.
    """
    lead, spreads = first.auc() - second.auc(), np.zeros(2)
    placed = [(counts.risks, np.array(counts.placements())) for counts in (first, second)]
    for run in map(Scored.weighty, runs):
        ahead, behind = (
            table[run.labels, cells_of(scores, highest)]
            for (highest, table), scores in zip(placed, run.scores, strict=True)
        )
        deviations = (ahead - behind - lead) * (1 if run.weights is None else run.weights)
        spreads += np.bincount(run.labels, deviations**2, 2)
    return lead, min(1.0, Z95 * first.variance_from(spreads) ** 0.5)


def cells_of(scores: np.ndarray, highest: np.ndarray) -> np.ndarray:
    order = np.argsort(scores)  # a search in order stays in the cache
    cells = np.empty(len(scores), np.intp)
    cells[order] = np.searchsorted(highest, scores[order])
    return cells


def _lines(scores: np.ndarray, run: Scored) -> np.ndarray:
    """Each loan's part in: goods, bads, the sum of scores, the other `SUMS`, and the exposures."""
    outcomes = np.array([run.labels == 0, run.labels == 1], float)
    lines = [outcomes, scores]
    if run.weights is not None:
        lines = [*(each * run.weights for each in lines), outcomes, outcomes * run.weights**2]
    return np.vstack(lines if run.exposures is None else [*lines, outcomes * run.exposures])
