"""A column as one side of a pair: a few groups of its fine bins, and shapes over those."""

from dataclasses import dataclass

import numpy as np

from loan_analytics.models.additive.fine.parts import Column, Part, Shape, shapes_over

MOST_GROUPS = 12
_ROUGHNESS = 0.3  # of a single range, where a walk through all of them has 1


@dataclass(frozen=True, eq=False)
class Side:
    column: int
    groups: np.ndarray  # of each fine bin
    shapes: np.ndarray  # a row for each group; uncorrelated over the loans

    @classmethod
    def from_column(cls, place: int, column: Column, table: np.ndarray) -> "Side":
        """Blanks, special codes and other categories stay by themselves."""
        count = column.ranges or column.categories
        order = np.arange(count)
        if column.categories:
            order = np.argsort(table[:count].round(9), kind="stable")
        runs = _runs(column.loans[order])
        merged = int(runs.max(initial=-1)) + 1
        groups = np.arange(len(table)) - count + merged
        groups[order] = runs
        loans = np.bincount(groups, column.free_loans)
        shapes, kinds = shapes_over(loans, merged if column.ranges else 0)
        shapes = shapes[:, kinds != Shape.SLOPE]
        if column.ranges:
            single = np.eye(len(loans), merged) - np.outer(loans > 0, loans[:merged] / loans.sum())
            shapes = np.hstack([shapes, _ROUGHNESS * single])
        spreads, turns = np.linalg.eigh(shapes.T * (loans / loans.sum()) @ shapes)
        return cls(place, groups, shapes @ turns[:, spreads > 1e-10])

    def as_part(self) -> Part:
        groups, none = len(self.shapes), np.empty(0)
        return Part(
            (self.column,), (self.groups,), np.zeros(groups), self.shapes[:, :0], none, none
        )


def _runs(loans: np.ndarray) -> np.ndarray:
    """Number the runs of bins within which the loans' ranks vary least, by dynamic programming."""
    count = len(loans)
    if count <= MOST_GROUPS:
        return np.arange(count)
    shares = loans / loans.sum()
    ranks = np.cumsum(shares) - shares / 2
    through = np.pad(np.cumsum([shares, shares * ranks], axis=1), [(0, 0), (1, 0)])
    sizes, moments = through[:, None] - through[..., None]  # [i, j]: from bin i up to bin j
    worth = np.round(1e9 * moments**2 / np.maximum(sizes, 1e-12))  # so that ties are exact
    worth[np.tril_indices(count + 1)] = -np.inf
    best, came_from = worth[0], []
    for _ in range(MOST_GROUPS - 1):
        totals = best[:, None] + worth
        came_from.append(totals.argmax(axis=0))
        best = totals.max(axis=0)
    starts = [count]
    for previous in reversed(came_from):
        starts.insert(0, previous[starts[0]])
    return np.searchsorted(starts, np.arange(count), side="right")
