"""A study's block steps. They live apart, so that the workers need not import scikit-learn."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from loan_analytics.binning.bins import BinNumbers, Bins
from loan_analytics.cluster.partitions import Rows
from loan_analytics.core.numbers import to_floats
from loan_analytics.core.values import TEXT, to_categories
from loan_analytics.counts.outcomes import CategoryCounts, OutcomeCounts, to_weights
from loan_analytics.counts.segments import Segments
from loan_analytics.counts.weekdays import as_days
from loan_analytics.evaluation.risk_counts import RiskCounts
from loan_analytics.models.terms import AdditiveModel, Term
from loan_analytics.study.loading import Subset
from loan_analytics.study.options import StudyOptions


@dataclass(frozen=True)
class ColumnRoles:
    """Which columns hold the label, the weight and the amount. It reads those from a block."""

    target: str
    weight: str | None
    amount: str | None

    @classmethod
    def from_options(cls, options: StudyOptions) -> "ColumnRoles":
        return cls(options.target, options.weight, options.amount)

    def narrowed(self, rows: Subset, *others: str) -> Rows:
        names = (*others, self.target, self.weight, self.amount)
        return rows[[name for name in dict.fromkeys(names) if name is not None]]

    def labels(self, block: pd.DataFrame) -> np.ndarray:
        return block[self.target].to_numpy()

    def weights(self, block: pd.DataFrame) -> np.ndarray | None:
        return self._sizes(block, self.weight, "weight")

    def exposures(self, block: pd.DataFrame) -> np.ndarray | None:
        """Each row's amount, times its weight."""
        amounts, weights = self._sizes(block, self.amount, "amount"), self.weights(block)
        return amounts if amounts is None or weights is None else amounts * weights

    def count(self, groups: np.ndarray, size: int, block: pd.DataFrame) -> OutcomeCounts:
        return OutcomeCounts.by_group(groups, size, self.labels(block), self.weights(block))

    @staticmethod
    def _sizes(block: pd.DataFrame, name: str | None, part: str) -> np.ndarray | None:
        return None if name is None else to_weights(block[name], f"The {part} {name!r}")


def count_categories(name: str, roles: ColumnRoles, block: pd.DataFrame) -> CategoryCounts:
    """By spelling, with blanks under ""."""
    codes, spellings = to_categories(block[name])
    return CategoryCounts(["", *spellings], roles.count(codes + 1, len(spellings) + 1, block))


def count_days(name: str, roles: ColumnRoles, block: pd.DataFrame) -> CategoryCounts:
    counts = count_categories(name, roles, block).without_empty()
    days = as_days(pd.Index(counts.names, TEXT)).tolist()
    return CategoryCounts.merged([CategoryCounts(days, counts.outcomes)])


def count_segments(
    name: str, segments: Segments, roles: ColumnRoles, block: pd.DataFrame
) -> OutcomeCounts:
    return roles.count(segments.assign(block[name]), len(segments.labels), block)


def count_cells(
    terms: list[tuple[Bins, ...]], roles: ColumnRoles, block: pd.DataFrame
) -> list[np.ndarray]:
    """For each term, a table of (goods, bads) like its own `counts`."""
    found, tables = BinNumbers(block), []
    labels, weights = roles.labels(block), roles.weights(block)
    for term in terms:
        shape = [len(bins) for bins in term]
        cells = np.ravel_multi_index([found[bins] for bins in term], shape)
        outcomes = OutcomeCounts.by_group(cells, math.prod(shape), labels, weights)
        tables.append(np.column_stack([outcomes.goods, outcomes.bads]).reshape(*shape, 2))
    return tables


def count_by_group(
    name: str,
    segments: Segments,
    large: np.ndarray,
    terms: list[Term],
    roles: ColumnRoles,
    block: pd.DataFrame,
) -> tuple[list[np.ndarray], float]:
    """For each term, the weight of each large group in each cell; and their squared weights."""
    groups, found, weights = segments.assign(block[name]), BinNumbers(block), roles.weights(block)
    weights = large[groups] * (1.0 if weights is None else weights)
    places, tables = (np.cumsum(large) - 1).clip(0)[groups], []
    for term in terms:
        shape = (int(large.sum()), *term.table.shape)
        cells = np.ravel_multi_index((places, *(found[bins] for bins in term.bins)), shape)
        tables.append(np.bincount(cells, weights, np.prod(shape)).reshape(shape[0], -1))
    return tables, float(weights @ weights)


def count_exposures(log_odds: AdditiveModel, roles: ColumnRoles, block: pd.DataFrame) -> RiskCounts:
    risks = log_odds.risks(BinNumbers(block))
    return RiskCounts.rounded(risks, roles.labels(block), roles.exposures(block))


def count_totals(roles: ColumnRoles, block: pd.DataFrame) -> OutcomeCounts:
    """As one group. It refuses a faulty weight or amount."""
    labels, exposures = roles.labels(block), roles.exposures(block)
    groups = np.zeros(len(block), np.intp)
    return OutcomeCounts.by_group(groups, 1, labels, roles.weights(block), exposures=exposures)


def count_infinities(block: pd.DataFrame) -> np.ndarray:
    found = np.zeros(block.shape[1], int)
    for place, (_, column) in enumerate(block.items()):
        found[place] = column.dtype.kind not in "iub" and np.isinf(to_floats(column)).any()
    return found
