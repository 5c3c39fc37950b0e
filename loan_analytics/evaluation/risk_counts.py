"""The outcomes at each risk: all that any metric or table needs.

A cell is one distinct risk. Where the cells are limited and the risks too many, risks that differ
only in their last bits share a cell. The cells do not depend on how the rows were partitioned.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.counts.outcomes import Z95, OutcomeCounts

FINE, COARSE = 2**16, 2**12  # the most cells, for a whole table and for each part of one

# Every risk with three significant digits.
_GRID = np.array([0, *(n / 10**power for power in range(8, 2, -1) for n in range(100, 1000)), 1])


@dataclass(frozen=True, eq=False)
class RiskCounts:
    risks: np.ndarray  # the highest in each cell, ascending
    outcomes: OutcomeCounts  # with a group for each cell
    most_cells: int | None = None
    limits: Sequence[float] = ()  # no cell has risks on both sides of one
    dropped_bits: int = 0  # 0 while all risks are told apart

    @classmethod
    def from_risks(
        cls,
        risks: np.ndarray,
        labels: np.ndarray,
        weights: np.ndarray | None = None,
        *,
        exposures: np.ndarray | None = None,
        most_cells: int | None = None,
        limits: Sequence[float] = (),
    ) -> "RiskCounts":
        """Count risks. A label is 1, 0, or NaN for an open loan. Rows of no weight are left out."""
        if weights is not None and not (kept := weights > 0).all():
            risks, labels, weights = risks[kept], labels[kept], weights[kept]
            exposures = None if exposures is None else exposures[kept]
        highest, cells, bits = _cells(risks, most_cells, limits, 0)
        outcomes = OutcomeCounts.by_group(
            cells, len(highest), labels, weights, risks=risks, exposures=exposures
        )
        return cls(highest, outcomes, most_cells, limits, bits)

    @classmethod
    def from_totals(cls, risks: np.ndarray, goods: np.ndarray, bads: np.ndarray) -> "RiskCounts":
        """Rebuild the counts from the goods and bads at ascending risks, which a model stores."""
        return cls(risks, OutcomeCounts(goods=goods, bads=bads, expected=risks * (goods + bads)))

    @classmethod
    def rounded(cls, risks: np.ndarray, labels: np.ndarray, weights: Any = 1) -> "RiskCounts":
        """Give totals to store. Risks round up to three digits, so that such cut-offs are exact.

        A weight of 2 counts as two rows.
        """
        cells = np.searchsorted(_GRID, risks.clip(0, 1))
        outcomes = OutcomeCounts.by_group(cells, len(_GRID), labels, weights * np.ones(len(risks)))
        held = np.flatnonzero(np.bincount(cells))
        return cls.from_totals(_GRID[held], outcomes.goods[held], outcomes.bads[held])

    @classmethod
    def merged(cls, parts: Sequence["RiskCounts"]) -> "RiskCounts":
        first, bits = parts[0], max(part.dropped_bits for part in parts)
        risks = np.concatenate([part.risks for part in parts])
        highest, cells, bits = _cells(risks, first.most_cells, first.limits, bits)
        outcomes = OutcomeCounts.joined([part.outcomes for part in parts])
        outcomes = outcomes.regrouped(cells, len(highest))
        return replace(first, risks=highest, outcomes=outcomes, dropped_bits=bits)

    @property
    def goods(self) -> np.ndarray:
        return self.outcomes.goods

    @property
    def bads(self) -> np.ndarray:
        return self.outcomes.bads

    @property
    def known(self) -> np.ndarray:
        return self.outcomes.known

    @property
    def mean_risks(self) -> np.ndarray:
        return self.outcomes.expected / self.known if self.dropped_bits else self.risks

    def mean_risk(self) -> float:
        return float(self.outcomes.expected.sum() / self.known.sum())

    def with_outcome(self) -> "RiskCounts":
        """Leave out the cells that hold open loans alone."""
        held = self.known > 0
        return replace(self, risks=self.risks[held], outcomes=self.outcomes[held])

    def up_to(self, limits: Any) -> OutcomeCounts:
        """Count the outcomes in bands that end at these risks, and in one above them."""
        return self.outcomes.regrouped(np.searchsorted(limits, self.risks), len(limits) + 1)

    def share_up_to(self, risk: float) -> float:
        """Give the share of all loans, open ones too, whose risk is at most this."""
        return float(np.average(self.risks <= risk, weights=self.outcomes.total))

    def placements(self) -> tuple[np.ndarray, np.ndarray]:
        """Give at each risk the share of bads above and of goods below, with ties as halves."""
        bads_above = 1 - (np.cumsum(self.bads) - self.bads / 2) / self.bads.sum()
        return bads_above, (np.cumsum(self.goods) - self.goods / 2) / self.goods.sum()

    def auc(self) -> float:
        _, goods_below = self.placements()
        return float(self.bads @ goods_below / self.bads.sum())

    def ks(self) -> float:
        goods, bads = (np.cumsum(each) / each.sum() for each in (self.goods, self.bads))
        return float(np.abs(goods - bads).max())

    def auc_error(self) -> float:
        """Give the most by which the AUC can be off because different risks share a cell."""
        pairs = self.goods.sum() * self.bads.sum()
        return float(self.goods @ self.bads / pairs / 2) if pairs and self.dropped_bits else 0.0

    def auc_variance(self) -> float:
        """Give DeLong's variance, which is infinite with fewer than two rows of either outcome."""
        auc, (bads_above, goods_below) = self.auc(), self.placements()
        return self.variance_from(
            self.outcomes.good_squares @ (bads_above - auc) ** 2,
            self.outcomes.bad_squares @ (goods_below - auc) ** 2,
        )

    def variance_from(self, good_deviations: float, bad_deviations: float) -> float:
        """Give the variance of a mean over the goods plus one over the bads."""
        variance = 0.0
        for deviations, weight, squares in [
            (good_deviations, self.goods.sum(), self.outcomes.good_squares.sum()),
            (bad_deviations, self.bads.sum(), self.outcomes.bad_squares.sum()),
        ]:
            pairs = weight**2 - squares  # of different rows
            variance += float(deviations / pairs) if pairs > 1e-9 * squares else np.inf
        return variance

    def auc_interval(self) -> tuple[float, float]:
        """Give the AUC's 95% interval."""
        auc, reach = self.auc(), Z95 * self.auc_variance() ** 0.5
        return float(max(0, auc - reach)), float(min(1, auc + reach))

    def band_ends(self, bands: int) -> np.ndarray:
        """Find the last cell of each of about `bands` bands, equal in loans with an outcome."""
        return _band_ends(self.known, bands)

    def deciles(self) -> np.ndarray:
        """Give the risks that cut the loans, open ones too, into about ten equal bands."""
        return self.risks[_band_ends(self.outcomes.total, 10)[:-1]]

    def bands(self, bands: int = 10) -> pd.DataFrame:
        ends = self.band_ends(bands)
        outcomes = self.up_to(self.risks[ends[:-1]])
        table = {
            "risk_from": self.risks[np.append(0, ends[:-1] + 1)],
            "risk_to": self.risks[ends],
            "mean_risk": outcomes.expected / outcomes.known,
        }
        return pd.DataFrame(table).join(outcomes.rates())

    def decisions(self, places: np.ndarray) -> pd.DataFrame:
        """Tabulate what approving up to the risk at each of these places would do."""
        approved, bads = np.cumsum(self.known), np.cumsum(self.bads)
        return pd.DataFrame(
            {
                "cutoff": self.risks[places],
                "approved": np.cumsum(self.outcomes.known_rows)[places].astype(int),
                "approval_rate": approved[places] / approved[-1],
                "default_rate": bads[places] / approved[places],
                "defaults_avoided": 1 - bads[places] / bads[-1],
            }
        )

    def profits(self, gain: float, loss: float) -> np.ndarray:
        """Give the profit of approving up to each risk."""
        outcomes = self.outcomes
        return gain * np.cumsum(outcomes.good_exposure) - loss * np.cumsum(outcomes.bad_exposure)

    def best_cutoff(self, gain: float | None, loss: float | None) -> float:
        """Give the cut-off of most profit or, with no amounts given, of the best F1."""
        if gain is not None and loss is not None:
            return float(self.risks[self.profits(gain, loss).argmax()])
        caught = self.bads.sum() - np.cumsum(self.bads)
        declined = self.known.sum() - np.cumsum(self.known)
        return float(self.risks[np.argmax(caught / (declined + self.bads.sum()))])


def _cells(
    risks: np.ndarray, most_cells: int | None, limits: Sequence[float], bits: int
) -> tuple[np.ndarray, np.ndarray, int]:
    """Give each cell's highest risk, each risk's cell, and the bits dropped: at least `bits`."""
    if not len(risks):
        return np.zeros(0), np.zeros(0, np.intp), bits
    order = np.argsort(risks)
    risks = risks[order].astype(float, copy=False) + 0.0  # no negative zero
    # Less one, so that a round risk such as 0.5 ends its cell, as it ends what is approved.
    keys = (risks.view(np.int64) - 1).view(np.uint64)
    # Neighbours stay apart until the highest bit in which they differ is dropped.
    steps = keys[1:] ^ keys[:-1]
    above = np.searchsorted(risks, limits, "right")
    steps[above[(above > 0) & (above < len(risks))] - 1] = np.iinfo(np.uint64).max
    if most_cells is not None and len(steps) >= most_cells:
        bits = max(bits, int(np.partition(steps, -most_cells)[-most_cells]).bit_length())
    ends_cell = steps >> np.uint64(bits) > 0
    cells = np.zeros(len(risks), np.intp)
    cells[order[1:]] = np.cumsum(ends_cell)
    return risks[np.append(ends_cell, True)], cells, bits


def _band_ends(sizes: np.ndarray, bands: int) -> np.ndarray:
    """Give the last place in each of about `bands` bands of equal size."""
    through = np.append(0, np.cumsum(sizes))
    wanted = through[-1] * np.arange(1, bands + 1) / bands
    above = np.searchsorted(through, wanted).clip(1, len(sizes))
    nearer_below = wanted - through[above - 1] < through[above] - wanted
    return np.unique(np.append((above - nearer_below).clip(1), len(sizes))) - 1


# Count and compare scores a batch of loans at a time, in memory that does not grow with them.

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
    """Give the outcomes at each value of the score in this place.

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
    """Give the first score's AUC less the second's, and DeLong's 95% margin for that.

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
