"""Merge neighbouring bins into the best run of rising or falling default rates."""

import numpy as np
from scipy.special import xlogy

from loan_analytics.binning.evidence import weights_of_evidence

# In units of log-likelihood: what one more bin, a small one, and a change of direction must earn.
BIN_COST = 0.25
SMALL_BIN_COST = 8.0
TURN_COST = 3.0

# For each trend, the ways to search: whether risk starts upwards, and what a turn costs.
_SHAPES = {
    None: [(1, TURN_COST), (-1, TURN_COST)],
    "rising": [(1, np.inf)],
    "falling": [(-1, np.inf)],
    "peak": [(1, 0.0)],
    "valley": [(-1, 0.0)],
}


def spans(values: np.ndarray) -> np.ndarray:
    """Entry [i, j] is the sum over the bins from i up to, but not including, j."""
    through = np.concatenate([0 * values[:1], np.cumsum(values, axis=0)])
    return np.maximum(through[None] - through[:, None], 0)


def bin_costs(rows: np.ndarray, least: float, usual: float) -> np.ndarray:
    """A bin needs `least` rows, and strong evidence if it has fewer than `usual`."""
    merged = spans(rows) * (1 + 1e-12)
    return np.select([merged < least, merged < usual], [np.inf, SMALL_BIN_COST], BIN_COST)


def best_cuts(
    counts: np.ndarray,
    totals: np.ndarray,
    costs: np.ndarray | float,
    trend: str | None = None,
    most_bins: int | None = None,
) -> list[int]:
    """Where merged bins start, after the first, given a row of (goods, bads) for each fine bin.

    Dynamic programming finds the merge of greatest likelihood, less `costs`, whose weights of
    evidence follow the trend. With none named, they may have one peak or valley.
    """
    size = len(counts)
    if size < 2:
        return []
    merged = spans(counts)
    rows = merged.sum(axis=2, keepdims=True)
    likelihood = xlogy(merged, merged / np.where(rows > 0, rows, 1)).sum(axis=2)
    worth = np.where(rows[..., 0] > 0, likelihood - costs, -np.inf)
    if worth[0, size] == -np.inf:
        return []
    risk = -weights_of_evidence(merged, totals)
    limit = None if most_bins is None or most_bins >= size else most_bins
    return max(_best_path(worth, sign * risk, turn, limit) for sign, turn in _SHAPES[trend])[1]


def _best_path(
    worth: np.ndarray, heights: np.ndarray, turn: float, limit: int | None
) -> tuple[float, list[int]]:
    """The best bins whose heights rise, and then may fall."""
    size, counted = len(worth) - 1, int(limit is not None)
    # best[n, phase, i, j]: the best total that ends with bin [i, j), before or after the turn.
    # n counts the bins before it, if there is a limit.
    best = np.full((limit or 1, 2, *worth.shape), -np.inf)
    best[0, 0, 0] = worth[0]
    came_from = np.zeros(best.shape, dtype=int)
    for start in range(1, size):
        ends = slice(start + 1, None)
        change = heights[start, ends] - heights[:start, start, None]
        before = best[: len(best) - counted, :, :start, start, None]
        rising = np.where(change > 1e-12, before[:, 0], -np.inf)
        falling = np.where(change < -1e-12, before - [[[turn]], [[0]]], -np.inf)
        for phase, options in enumerate([rising, np.hstack([falling[:, 0], falling[:, 1]])]):
            came_from[counted:, phase, start, ends] = options.argmax(axis=1)
            best[counted:, phase, start, ends] = options.max(axis=1) + worth[start, ends]
    last = best[..., size]
    bins, phase, start = map(int, np.unravel_index(last.argmax(), last.shape))
    cuts, end = [], size
    while start > 0:
        cuts.append(start)
        (phase, start), end = divmod(int(came_from[bins, phase, start, end]), start), start
        bins -= counted
    return float(last.max()), cuts[::-1]
