"""Coarse classing: merge neighbouring bins into the best run of rising or falling default rates."""

import numpy as np
from scipy.special import xlogy

from loan_analytics.binning.evidence import weights_of_evidence

# Penalties in log-likelihood: for each bin, for a small one, and for a peak or valley.
BIN_COST = 0.25
SMALL_BIN_COST = 8.0
TURN_COST = 3.0

# For each trend, whether risk may start upwards or downwards, and the penalty for reversing.
_TRENDS = {
    None: ([1, -1], TURN_COST),
    "rising": ([1], np.inf),
    "falling": ([-1], np.inf),
    "peak": ([1], 0.0),
    "valley": ([-1], 0.0),
}


def _range_sums(values: np.ndarray) -> np.ndarray:
    """Entry [i, j] is the sum over the bins from i up to, but not including, j."""
    cumulative = np.concatenate([0 * values[:1], np.cumsum(values, axis=0)])
    return np.maximum(cumulative[None] - cumulative[:, None], 0)


def bin_costs(rows: np.ndarray, min_rows: float, small_rows: float) -> np.ndarray:
    """Of each merged bin [i, j). It needs `min_rows`, and is small below `small_rows`."""
    too_small, small = falls_short(rows, min_rows), falls_short(rows, small_rows)
    return np.select([too_small, small], [np.inf, SMALL_BIN_COST], BIN_COST)


def falls_short(counts: np.ndarray, least: float) -> np.ndarray:
    """For each merged bin [i, j), whether its sum is under `least`."""
    return _range_sums(counts) * (1 + 1e-12) < least


def best_cuts(
    counts: np.ndarray,
    totals: np.ndarray,
    costs: np.ndarray | float,
    trend: str | None = None,
    max_bins: int | None = None,
) -> list[int]:
    """Where merged bins start, after the first, given a row of (goods, bads) for each fine bin.

    Dynamic programming finds the merge of greatest likelihood, less `costs`, whose weights of
    evidence follow the trend. With none named, they may have one peak or valley.
    """
    size = len(counts)
    if size < 2:
        return []
    merged = _range_sums(counts)
    rows = merged.sum(axis=2, keepdims=True)
    likelihood = xlogy(merged, merged / np.where(rows > 0, rows, 1)).sum(axis=2)
    gains = np.where(rows[..., 0] > 0, likelihood - costs, -np.inf)
    if gains[0, size] == -np.inf:
        return []
    risk = -weights_of_evidence(merged, totals)
    limit = None if max_bins is None or max_bins >= size else max_bins
    signs, turn_cost = _TRENDS[trend]
    return _best_path(gains, np.multiply.outer(signs, risk), turn_cost, limit)


def _best_path(
    gains: np.ndarray, risks: np.ndarray, turn_cost: float, limit: int | None
) -> list[int]:
    """The cuts of greatest total gain whose risks rise and then may fall, as by Viterbi's method.

    `gains[i, j]` and `risks[sign, i, j]` are those of the merged bin [i, j). With the sign
    reversed, a rise is a fall and a peak is a valley. The best of the signs is taken.
    """
    size, counted = len(gains) - 1, int(limit is not None)
    # best[n, sign, phase, i, j]: the best total that ends with bin [i, j), in phase 0 (rising) or
    # 1 (falling). n counts the bins before it, if there is a limit.
    best = np.full((limit or 1, len(risks), 2, *gains.shape), -np.inf)
    best[0, :, 0, 0] = gains[0]
    transition_costs = np.array([[0, np.inf], [turn_cost, 0]])[..., None]  # [to, from] a phase

    def extended(earlier: np.ndarray, change: np.ndarray) -> np.ndarray:
        """Totals by the phase to come, the phase before, the bin before, and this bin's end."""
        follows = np.stack([change > 1e-12, change < -1e-12], axis=-3)[..., None, :, :]
        return np.where(follows, (earlier[..., None, :, :] - transition_costs)[..., None], -np.inf)

    for start in range(1, size):
        change = risks[:, start, None, start + 1 :] - risks[:, :start, start, None]
        totals = extended(best[: len(best) - counted, :, :, :start, start], change)
        ending = gains[start, start + 1 :]
        best[counted:, :, :, start, start + 1 :] = totals.max(axis=(-3, -2)) + ending

    # Trace the best path back from the last bin.
    last = best[..., size]
    bins, sign, phase, start = map(int, np.unravel_index(last.argmax(), last.shape))
    cuts, end = [], size
    while start > 0:
        cuts.append(start)
        bins -= counted
        change = risks[sign, start, end] - risks[sign, :start, start, None]
        totals = extended(best[bins, sign, :, :start, start], change)[phase]
        end = start
        phase, start = divmod(int(totals.argmax()), end)
    return cuts[::-1]
