"""The block steps of the fit. A block holds fine bin numbers, then the label and any weight."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

from loan_analytics.binning.sample_weights import weights_of
from loan_analytics.core.columns import LABEL, WEIGHT
from loan_analytics.evaluation.risk_counts import RiskCounts
from loan_analytics.scorecards.fine import kernels
from loan_analytics.scorecards.fine.effects import Effect
from loan_analytics.split.hashing import draws

BUCKETS = 2**14


@dataclass(frozen=True, eq=False)
class PackedTables:
    """Tables over groups of fine bins, packed for the kernels."""

    columns: np.ndarray  # two for each table, with -1 for one that it lacks
    places: np.ndarray  # [table, axis, fine bin]: what the bin adds to a loan's cell number
    tables: np.ndarray

    @classmethod
    def from_effects(cls, effects: list[Effect]) -> "PackedTables":
        columns = np.full((len(effects), 2), -1)
        bins = max((len(groups) for effect in effects for groups in effect.groups), default=1)
        places = np.zeros((len(effects), 2, bins), np.uint16)
        packed = np.zeros((len(effects), max(len(effect.offset) for effect in effects)))
        for row, effect in enumerate(effects):
            packed[row, : len(effect.offset)] = effect.table()
            for axis, (column, groups) in enumerate(
                zip(effect.columns, effect.groups, strict=True)
            ):
                columns[row, axis] = column
                places[row, axis, : len(groups)] = groups * np.prod(effect.grid[axis + 1 :])
        return cls(columns, places, packed)

    def cells(self, block: pd.DataFrame) -> np.ndarray:
        return kernels.find_cells(_codes(block), self.columns, self.places)


class _Scored:
    """A block's loans under a model."""

    def __init__(self, model: PackedTables, block: pd.DataFrame) -> None:
        weights = weights_of(block)
        self.weights = np.ones(len(block)) if weights is None else weights
        self.labels = block[LABEL].to_numpy()
        self.cells = model.cells(block)
        self.log_odds = kernels.add_entries(self.cells, model.tables)
        self.risks = expit(self.log_odds)
        self.errors = self.labels - self.risks
        self.residuals = self.weights * self.errors
        self.working_weights = self.weights * self.risks * (1 - self.risks)  # as in IRLS

    def by_cell(self, values: np.ndarray, model: PackedTables) -> np.ndarray:
        return kernels.cell_sums(self.cells, values, model.tables.shape[1])


def newton_sums(
    model: PackedTables, bases: list[np.ndarray], block: pd.DataFrame
) -> tuple[float, np.ndarray, np.ndarray]:
    """The log loss, the score (minus its gradient) and its Hessian, in the coefficients.

    The tables that have a basis come first. Only the Hessian's upper triangle is whole.
    """
    loans = _Scored(model, block)
    loss = loans.weights @ np.logaddexp(0, np.where(loans.labels, -loans.log_odds, loans.log_odds))
    residuals = loans.by_cell(loans.residuals, model)
    cell_starts = np.cumsum([0, *map(len, bases)])
    starts = np.cumsum([0, *(basis.shape[1] for basis in bases)])  # of each table's coefficients
    score, hessian = np.zeros(starts[-1]), np.zeros((starts[-1], starts[-1]))
    for last, basis in enumerate(bases):
        across = slice(starts[last], starts[last + 1])
        score[across] = residuals[last, : len(basis)] @ basis
        strip = kernels.crossed_sums(loans.cells, cell_starts, last, loans.working_weights) @ basis
        for other in range(last + 1):
            cells = slice(cell_starts[other], cell_starts[other + 1])
            hessian[starts[other] : starts[other + 1], across] = bases[other].T @ strip[cells]
    return float(loss), score, hessian


def pair_sums(model: PackedTables, axes: PackedTables, block: pd.DataFrame) -> np.ndarray:
    """For each cell of every two axes: loans, residuals, working weights and squared residuals."""
    loans = _Scored(model, block)
    values = [loans.weights, loans.residuals, loans.working_weights, loans.residuals * loans.errors]
    return kernels.pair_cell_sums(axes.cells(block), axes.tables.shape[1], np.column_stack(values))


def bucket_sums(model: PackedTables, block: pd.DataFrame) -> tuple[np.ndarray, float]:
    """Goods, bads and residuals by a hash of the bins, and the sum of squared residuals."""
    loans = _Scored(model, block)
    buckets = (draws(kernels.fingerprints(_codes(block)), 0) * BUCKETS).astype(np.intp)
    values = [loans.weights * (1 - loans.labels), loans.weights * loans.labels, loans.residuals]
    sums = np.array([np.bincount(buckets, each, BUCKETS) for each in values], float)
    return sums, float(loans.residuals @ loans.errors)


def outcome_sums(model: PackedTables, block: pd.DataFrame) -> tuple[np.ndarray, float, float]:
    """Goods and bads by table and cell, and the intercept's score and Hessian."""
    loans = _Scored(model, block)
    counts = [loans.by_cell(loans.weights * (loans.labels == label), model) for label in (0, 1)]
    return np.stack(counts, axis=-1), loans.residuals.sum(), loans.working_weights.sum()


def count_risks(model: PackedTables, block: pd.DataFrame) -> RiskCounts:
    loans = _Scored(model, block)
    return RiskCounts.rounded(loans.risks, loans.labels, loans.weights)


def _codes(block: pd.DataFrame) -> np.ndarray:
    """A row for each column. Always writable and contiguous, so that kernels compile once."""
    width = block.shape[1] - 1 - (WEIGHT in block)
    return np.array(block.iloc[:, :width].to_numpy().T, order="C")
