"""Merge neighbouring bins into the best run of rising or falling default rates."""

import numpy as np
from scipy.special import xlogy

from loan_analytics.binning.evidence import weights_of_evidence

# In units of log-likelihood: what one more bin, a small one, and a change of direction must earn.
BIN_COST = 0.25
SMALL_BIN_COST = 8.0
TURN_COST = 3.0

# For each trend, whether risk may start upwards or downwards, and what a turn costs.
_SHAPES = {
    None: ([1, -1], TURN_COST),
    "rising": ([1], np.inf),
    "falling": ([-1], np.inf),
    "peak": ([1], 0.0),
    "valley": ([-1], 0.0),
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
    signs, turn = _SHAPES[trend]
    return _best_path(worth, np.multiply.outer(signs, risk), turn, limit)


def _best_path(worth: np.ndarray, heights: np.ndarray, turn: float, limit: int | None) -> list[int]:
    """The best bins whose heights, by any one of the ways given, rise and then may fall."""
    size, counted = len(worth) - 1, int(limit is not None)
    # best[n, way, phase, i, j]: the best total that ends with bin [i, j), before or after the turn.
    # n counts the bins before it, if there is a limit.
    best = np.full((limit or 1, len(heights), 2, *worth.shape), -np.inf)
    best[0, :, 0, 0] = worth[0]
    tolls = np.array([[0, np.inf], [turn, 0]])[..., None]  # [to, from] a phase

    def options(earlier: np.ndarray, change: np.ndarray) -> np.ndarray:
        """By the phase to come, the phase before, the bin before, and the end of this bin."""
        follows = np.stack([change > 1e-12, change < -1e-12], axis=-3)[..., None, :, :]
        return np.where(follows, (earlier[..., None, :, :] - tolls)[..., None], -np.inf)

    for start in range(1, size):
        change = heights[:, start, None, start + 1 :] - heights[:, :start, start, None]
        found = options(best[: len(best) - counted, :, :, :start, start], change).max(axis=(-3, -2))
        best[counted:, :, :, start, start + 1 :] = found + worth[start, start + 1 :]
    last = best[..., size]
    bins, way, phase, start = map(int, np.unravel_index(last.argmax(), last.shape))
    cuts, end = [], size
    while start > 0:
        cuts.append(start)
        bins -= counted
        change = heights[way, start, end] - heights[way, :start, start, None]
        before = options(best[bins, way, :, :start, start], change)[phase]
        (phase, start), end = divmod(int(before.argmax()), start), start
    return cuts[::-1]
