"""Weights of evidence, information values, tests, and the merging of bins that rests on them.

The last axis of `counts` is (goods, bads).
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import chdtrc, expit, softmax, xlogy

from loan_analytics.core.columns import LABEL, WEIGHT
from loan_analytics.core.errors import InputError
from loan_analytics.core.values import to_floats
from loan_analytics.counts.labels import count_classes

_PRIOR_LOANS = 5.0  # the largest pseudo-count of the rarer outcome
_ENOUGH_LOANS = 10.0  # of each outcome, for a bin to need no pseudo-counts
_FALSE_DISCOVERY_RATE = 0.1
_DECILES = 10
_GRID_POINTS, _ROUNDS = 200, 30


def log_likelihood_ratio(counts: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Give the log-likelihood that a bin gains from a default rate of its own."""
    expected = counts.sum(axis=-1, keepdims=True) * totals / totals.sum()
    return xlogy(counts, counts / np.where(expected > 0, expected, 1)).sum(axis=-1)


def weights_of_evidence(counts: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Give ln(share of goods / share of bads), with pseudo-counts that shrink a thin bin.

    The more a bin's own rate stands out from chance, the fewer it gets. An empty bin has 0.
    """
    thinness = np.maximum(0, 1 - counts.min(axis=-1) / _ENOUGH_LOANS)
    pseudo_counts = thinness * np.maximum(
        0.5, _PRIOR_LOANS - log_likelihood_ratio(counts, totals) / 2
    )
    shares = counts / totals + (pseudo_counts / totals.min())[..., None]
    return np.log(shares[..., 0] / shares[..., 1])


def without_luck(counts: np.ndarray) -> np.ndarray:
    """Give the (goods, bads) that each category would be expected to have on as many new rows.

    This is empirical Bayes. A category's prior, on a grid of default rates, is the sum of the
    others' posteriors, and of one flat one that lets strong evidence stand out from them all.
    """
    log_odds = np.log((counts[:, 1] + 0.5) / (counts[:, 0] + 0.5))
    rates = expit(np.append(log_odds, np.linspace(log_odds.min(), log_odds.max(), _GRID_POINTS)))
    outcomes = np.column_stack([1 - rates, rates])
    log_likelihoods = counts @ np.log(outcomes).T
    posteriors = softmax(log_likelihoods, axis=1)
    for _ in range(_ROUNDS):
        priors = posteriors.sum(axis=0) - posteriors + 1 / len(rates)
        posteriors = softmax(log_likelihoods + np.log(priors), axis=1)
    return counts.sum(axis=1, keepdims=True) * (posteriors @ outcomes)


def iv_by_bin(counts: np.ndarray, woe: np.ndarray) -> np.ndarray:
    """Give each bin's part of the column's information value."""
    shares = counts / counts.sum(axis=0)
    return (shares[:, 0] - shares[:, 1]) * woe


def association_p_value(counts: np.ndarray, ranges: int) -> float:
    """Test bins that were cut without the labels for an association with default.

    It is the lesser p-value of a G-test, and of a Cochran-Armitage test of trend in the first
    `ranges` bins, with Šidák's correction for the two. It is NaN for a column with one value.
    """
    ordered = counts[:ranges][counts[:ranges].any(axis=1)]
    rows = ordered.sum(axis=1)
    ranks = (np.cumsum(rows) - rows / 2) / (rows.sum() or 1)
    deciles = ordered
    if len(ordered) > _DECILES:
        deciles = np.add.reduceat(ordered, np.unique(ranks * _DECILES // 1, return_index=True)[1])
    cells = np.vstack([deciles, counts[ranges:]])
    cells = cells[cells.any(axis=1)]
    if len(cells) < 2:
        return np.nan
    g_statistic = 2 * max(0, log_likelihood_ratio(cells, cells.sum(axis=0)).sum())
    g_test = float(chdtrc(len(cells) - 1, g_statistic))
    if len(cells) == 2 or len(ordered) < 2 or not ordered.sum(axis=0).all():
        return g_test
    rate = ordered[:, 1].sum() / rows.sum()
    variance = rate * (1 - rate) * (rows @ (ranks - 0.5) ** 2)
    trend_test = float(chdtrc(1, (ordered[:, 1] @ (ranks - 0.5)) ** 2 / variance))
    return 1 - (1 - min(g_test, trend_test)) ** 2


def benjamini_hochberg(p_values: np.ndarray) -> np.ndarray:
    """Tell which tests are significant. It is strict among noise, and mild among real effects.

    Half of all noise has a p-value above a half, which shows how much there is (Storey's estimate).
    """
    ranked = np.sort(p_values[p_values <= 0.5])
    noise = min(len(p_values), 2 * (p_values > 0.5).sum() + 1)
    passing = ranked <= _FALSE_DISCOVERY_RATE * np.arange(1, len(ranked) + 1) / noise
    return p_values <= ranked[passing].max(initial=-1)


# How much evidence a row's weight stands for.
#
# A whole weight counts that many loans. Any other is a sampling weight: it says how much of the
# book the row represents, and each outcome counts only for Kish's effective sample size.


@dataclass(frozen=True, eq=False)
class SampleWeights:
    total: float  # of all weights
    mean: float  # of the rows' weights
    effective_per_weight: np.ndarray  # effective sample size per unit of weight: goods, then bads
    regression_scale: float  # multiplies a regression's weights, so its penalty keeps its sense
    timed: bool = False  # a bin's goods are then its months at risk, and no number of loans

    def loans_in(self, counts: np.ndarray) -> np.ndarray:
        """Give the weight of the loans in each bin that `learn_binning` has counted."""
        return (counts[:, 2:] if self.timed else counts[:, :2]).sum(axis=1)

    @classmethod
    def from_sums(cls, sums: pd.DataFrame, sampled: bool) -> "SampleWeights":
        """Read the sums of `sum_weights`, goods first. `sampled` holds for whole weights too."""
        total = float(sums["weight"].sum())
        if not sampled and not sums["fractions"].any():
            return cls(total, 1.0, np.ones(2), 1.0)
        effective = (sums["weight"] / sums["squares"]).to_numpy()
        rarer = float(effective[(sums["weight"] * effective).argmin()])
        scale = rarer if sampled else max(rarer, 1)
        return cls(total, total / sums["rows"].sum(), effective, scale)


def weights_of(block: pd.DataFrame) -> np.ndarray | None:
    if WEIGHT not in block:
        return None
    weights = to_floats(block[WEIGHT])
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError("Every row's weight (sample_weight) must be a number, and not negative.")
    return weights


def sum_weights(block: pd.DataFrame) -> pd.DataFrame:
    """Sum the weights, with a line for each label."""
    labels, weights = block[LABEL], weights_of(block)
    if weights is None:
        rows = count_classes(labels)
        return pd.DataFrame({"weight": rows, "squares": rows, "rows": rows, "fractions": 0})
    parts = {
        "weight": weights,
        "squares": weights**2,
        "rows": weights > 0,
        "fractions": weights % 1,
    }
    index = count_classes(labels, weights).index
    sums = {
        n: count_classes(labels, part).reindex(index, fill_value=0) for n, part in parts.items()
    }
    return pd.DataFrame(sums)


# Coarse classing: merge neighbouring bins into the best run of rising or falling default rates.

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
    """Sum every range: entry [i, j] covers the bins from i up to, but not including, j."""
    cumulative = np.concatenate([0 * values[:1], np.cumsum(values, axis=0)])
    return np.maximum(cumulative[None] - cumulative[:, None], 0)


def bin_costs(rows: np.ndarray, min_rows: float, small_rows: float) -> np.ndarray:
    """Cost each merged bin [i, j). It needs `min_rows`, and is small below `small_rows`."""
    too_small, small = falls_short(rows, min_rows), falls_short(rows, small_rows)
    return np.select([too_small, small], [np.inf, SMALL_BIN_COST], BIN_COST)


def falls_short(counts: np.ndarray, least: float) -> np.ndarray:
    """Tell, for each merged bin [i, j), whether its sum is under `least`."""
    return _range_sums(counts) * (1 + 1e-12) < least


def best_cuts(
    counts: np.ndarray,
    totals: np.ndarray,
    costs: np.ndarray | float,
    trend: str | None = None,
    max_bins: int | None = None,
) -> list[int]:
    """Find where merged bins start, given a row of (goods, bads) for each fine bin.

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
    """Find, as Viterbi would, the cuts of greatest gain whose risks rise and then may fall.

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
        """Give totals by the phase to come, the phase before, the bin before and this bin's end."""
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
