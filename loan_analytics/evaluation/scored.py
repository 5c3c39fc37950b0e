"""Count and compare scores a batch of loans at a time, in memory that does not grow with them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from loan_analytics.counts.outcomes import Z95
from loan_analytics.evaluation.risk_counts import RiskCounts

MOST_SCORES = 2**20  # that are told apart


@dataclass(frozen=True, eq=False)
class ScoredLoans:
    """Some loans with an outcome, and one or more scores of each. Higher means riskier."""

    scores: Sequence[np.ndarray]
    labels: np.ndarray
    weights: np.ndarray | None = None
    exposures: np.ndarray | None = None

    def where(self, kept: np.ndarray) -> "ScoredLoans":
        return ScoredLoans(
            [each[kept] for each in self.scores],
            self.labels[kept],
            None if self.weights is None else self.weights[kept],
            None if self.exposures is None else self.exposures[kept],
        )

    def without_zero_weights(self) -> "ScoredLoans":
        return self if self.weights is None else self.where(self.weights > 0)


def count_scores(
    batches: Iterable[ScoredLoans], place: int = 0, limits: Sequence[float] = ()
) -> RiskCounts:
    """The outcomes at each value of the score in this place.

    Past `MOST_SCORES` values, the nearest share a cell, but never across one of `limits`.
    """
    whole = None
    for batch in batches:
        counts = RiskCounts.from_risks(
            batch.scores[place],
            batch.labels,
            batch.weights,
            exposures=batch.exposures,
            most_cells=MOST_SCORES,
            limits=limits,
        )
        whole = counts if whole is None else RiskCounts.merged([whole, counts])
    assert whole is not None
    return whole


def auc_difference(
    batches: Iterable[ScoredLoans], first: RiskCounts, second: RiskCounts
) -> tuple[float, float]:
    """The AUC of the first of two scores less that of the second, and DeLong's 95% margin for it.

    `first` and `second` are their counts over the same batches.
    """
    difference, squares = first.auc() - second.auc(), np.zeros(2)
    first_placements = np.array(first.placements())  # by label and cell
    second_placements = np.array(second.placements())
    for batch in map(ScoredLoans.without_zero_weights, batches):
        deviations = first_placements[batch.labels, cells_of(batch.scores[0], first)]
        deviations -= second_placements[batch.labels, cells_of(batch.scores[1], second)]
        deviations -= difference
        if batch.weights is not None:
            deviations *= batch.weights
        squares += np.bincount(batch.labels, deviations**2, 2)
    return difference, min(1.0, Z95 * first.variance_from(*squares) ** 0.5)


def cells_of(scores: np.ndarray, counts: RiskCounts) -> np.ndarray:
    order = np.argsort(scores)  # a search in order stays in the cache
    cells = np.empty(len(scores), np.intp)
    cells[order] = np.searchsorted(counts.risks, scores[order])
    return cells
