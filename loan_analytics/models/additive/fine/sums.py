"""The block steps of the fit. A block holds fine bin numbers, then the label and any weight."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

from loan_analytics.binning.sample_weights import weights_of
from loan_analytics.columns import LABEL, WEIGHT
from loan_analytics.evaluation.risk_counts import RiskCounts
from loan_analytics.models.additive.fine import kernels
from loan_analytics.models.additive.fine.parts import Part
from loan_analytics.splitting.hashing import draws

BUCKETS = 2**14


@dataclass(frozen=True, eq=False)
class Layout:
    """Tables over groups of fine bins, packed for the kernels."""

    columns: np.ndarray  # two for each table, with -1 for one that it lacks
    places: np.ndarray
    tables: np.ndarray

    @classmethod
    def from_parts(cls, parts: list[Part]) -> "Layout":
        columns = np.full((len(parts), 2), -1)
        bins = max((len(groups) for part in parts for groups in part.groups), default=1)
        places = np.zeros((len(parts), 2, bins), np.uint16)
        packed = np.zeros((len(parts), max(len(part.offset) for part in parts)))
        for row, part in enumerate(parts):
            packed[row, : len(part.offset)] = part.table()
            for side, (column, groups) in enumerate(zip(part.columns, part.groups, strict=True)):
                columns[row, side] = column
                places[row, side, : len(groups)] = groups * np.prod(part.grid[side + 1 :])
        return cls(columns, places, packed)

    def cells(self, block: pd.DataFrame) -> np.ndarray:
        return kernels.find_cells(_codes(block), self.columns, self.places)


class _Scored:
    """A block's loans under a model."""

    def __init__(self, layout: Layout, block: pd.DataFrame) -> None:
        weights = weights_of(block)
        self.weights = np.ones(len(block)) if weights is None else weights
        self.labels = block[LABEL].to_numpy()
        self.cells = layout.cells(block)
        self.log_odds = kernels.add_entries(self.cells, layout.tables)
        self.risks = expit(self.log_odds)
        self.errors = self.labels - self.risks
        self.residuals = self.weights * self.errors
        self.curvatures = self.weights * self.risks * (1 - self.risks)

    def by_cell(self, values: np.ndarray, layout: Layout) -> np.ndarray:
        return kernels.cell_sums(self.cells, values, layout.tables.shape[1])


def newton_sums(
    layout: Layout, shapes: list[np.ndarray], block: pd.DataFrame
) -> tuple[float, np.ndarray, np.ndarray]:
    """The loss, and minus its gradient and its Hessian in the sizes of the shapes.

    The tables that have shapes come first. Only the Hessian's upper triangle is whole.
    """
    loans = _Scored(layout, block)
    loss = loans.weights @ np.logaddexp(0, np.where(loans.labels, -loans.log_odds, loans.log_odds))
    residuals = loans.by_cell(loans.residuals, layout)
    pull = np.concatenate([own[: len(s)] @ s for own, s in zip(residuals, shapes, strict=False)])
    starts = np.cumsum([0, *map(len, shapes)])
    ends = np.cumsum([0, *(each.shape[1] for each in shapes)])
    hessian = np.zeros((ends[-1], ends[-1]))
    for last, own in enumerate(shapes):
        strip = kernels.crossed_sums(loans.cells, starts, last, loans.curvatures) @ own
        for other, theirs in enumerate(shapes[: last + 1]):
            place = slice(*ends[other : other + 2]), slice(*ends[last : last + 2])
            hessian[place] = theirs.T @ strip[starts[other] : starts[other + 1]]
    return float(loss), pull, hessian


def pair_sums(layout: Layout, sides: Layout, block: pd.DataFrame) -> np.ndarray:
    """For each cell of every two sides: loans, residuals, curvatures and squared residuals."""
    loans = _Scored(layout, block)
    values = [loans.weights, loans.residuals, loans.curvatures, loans.residuals * loans.errors]
    return kernels.pair_sums(sides.cells(block), sides.tables.shape[1], np.column_stack(values))


def bucket_sums(layout: Layout, block: pd.DataFrame) -> tuple[np.ndarray, float]:
    """Goods, bads and residuals by a hash of the bins, and the sum of squared residuals."""
    loans = _Scored(layout, block)
    buckets = (draws(kernels.fingerprints(_codes(block)), 0) * BUCKETS).astype(np.intp)
    values = [loans.weights * (1 - loans.labels), loans.weights * loans.labels, loans.residuals]
    sums = np.array([np.bincount(buckets, each, BUCKETS) for each in values], float)
    return sums, float(loans.residuals @ loans.errors)


def outcome_sums(layout: Layout, block: pd.DataFrame) -> tuple[np.ndarray, float, float]:
    """Goods and bads by table and cell, and the residuals and curvatures in all."""
    loans = _Scored(layout, block)
    counts = [loans.by_cell(loans.weights * (loans.labels == label), layout) for label in (0, 1)]
    return np.stack(counts, axis=-1), loans.residuals.sum(), loans.curvatures.sum()


def count_risks(layout: Layout, block: pd.DataFrame) -> RiskCounts:
    loans = _Scored(layout, block)
    return RiskCounts.rounded(loans.risks, loans.labels, loans.weights)


def _codes(block: pd.DataFrame) -> np.ndarray:
    """A row for each column. Always writable and contiguous, so that kernels compile once."""
    width = block.shape[1] - 1 - (WEIGHT in block)
    return np.array(block.iloc[:, :width].to_numpy().T, order="C")
