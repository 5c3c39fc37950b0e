"""Merge neighbouring bins into the best run of rising or falling default rates."""

import numpy as np
from scipy.special import xlogy

# In units of log-likelihood: what one more bin, and a change of direction, must earn.
BIN_COST = 0.25
TURN_COST = 3.0


def best_cuts(counts: np.ndarray, least_rows: float, may_turn: bool) -> list[int]:
    """Where merged bins start, after the first, given a row of (goods, bads) for each fine bin.

    Dynamic programming finds the merge of greatest likelihood whose rates rise throughout, fall
    throughout or, with `may_turn`, have one peak or valley.
    """
    size = len(counts)
    if size < 2:
        return []
    through = np.vstack([[0, 0], np.cumsum(counts, axis=0)])
    # Entry [i, j] describes the bin made of fine bins i up to, but not including, j.
    goods, bads = np.moveaxis(np.maximum(through[None] - through[:, None], 0), 2, 0)
    rows = goods + bads
    rates = bads / np.where(rows > 0, rows, 1)
    worth = xlogy(bads, rates) + xlogy(goods, 1 - rates) - BIN_COST
    worth[(rows < least_rows) | (rows == 0)] = -np.inf
    if worth[0, size] == -np.inf:
        return []
    turn = -TURN_COST if may_turn else -np.inf
    return max(_best_path(worth, sign * rates, turn) for sign in (1, -1))[1]


def _best_path(worth: np.ndarray, heights: np.ndarray, turn: float) -> tuple[float, list[int]]:
    """The best bins whose heights rise, and then may fall."""
    size = len(worth) - 1
    # best[phase, i, j]: the best total that ends with bin [i, j), before or after the turn.
    best = np.full((2, *worth.shape), -np.inf)
    best[0, 0] = worth[0]
    came_from = np.zeros(best.shape, dtype=int)
    for start in range(1, size):
        change = heights[start] - heights[:, start, None]
        rising, falling = best[0, :, start, None], best[1, :, start, None]
        turned = np.vstack([rising + turn, falling])
        for phase, options in enumerate(
            [
                np.where(change > 1e-12, rising, -np.inf),
                np.where(np.vstack([change, change]) < -1e-12, turned, -np.inf),
            ]
        ):
            came_from[phase, start] = options.argmax(axis=0)
            best[phase, start] = options.max(axis=0) + worth[start]
    total = float(best[:, :, size].max())
    phase, start = divmod(int(best[:, :, size].argmax()), size + 1)
    cuts, end = [], size
    while start > 0:
        cuts.append(start)
        (phase, start), end = divmod(int(came_from[phase, start, end]), size + 1), start
    return total, cuts[::-1]
