"""Weights of evidence, information values and tests. The last axis of `counts` is (goods, bads)."""

import numpy as np
from scipy.special import chdtrc, expit, softmax, xlogy

_PRIOR_LOANS = 5.0  # the largest pseudo-count of the rarer outcome
_ENOUGH_LOANS = 10.0  # of each outcome, for a bin to need no pseudo-counts
_FALSE_DISCOVERY_RATE = 0.1
_DECILES = 10
_GRID_POINTS, _ROUNDS = 200, 30


def log_likelihood_ratio(counts: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """The log-likelihood that a bin gains from a default rate of its own."""
    expected = counts.sum(axis=-1, keepdims=True) * totals / totals.sum()
    return xlogy(counts, counts / np.where(expected > 0, expected, 1)).sum(axis=-1)


def weights_of_evidence(counts: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """ln(share of goods / share of bads), with pseudo-counts that shrink a thin bin toward 0.

    The more a bin's own rate stands out from chance, the fewer it gets. An empty bin has 0.
    """
    thinness = np.maximum(0, 1 - counts.min(axis=-1) / _ENOUGH_LOANS)
    pseudo_counts = thinness * np.maximum(
        0.5, _PRIOR_LOANS - log_likelihood_ratio(counts, totals) / 2
    )
    shares = counts / totals + (pseudo_counts / totals.min())[..., None]
    return np.log(shares[..., 0] / shares[..., 1])


def without_luck(counts: np.ndarray) -> np.ndarray:
    """The (goods, bads) that each category would be expected to have on as many new rows.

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
    """Each bin's part of the column's information value."""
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
    """Which tests are significant: strict among many columns of noise, mild among real ones.

    Half of all noise has a p-value above a half, which shows how much there is (Storey's estimate).
    """
    ranked = np.sort(p_values[p_values <= 0.5])
    noise = min(len(p_values), 2 * (p_values > 0.5).sum() + 1)
    passing = ranked <= _FALSE_DISCOVERY_RATE * np.arange(1, len(ranked) + 1) / noise
    return p_values <= ranked[passing].max(initial=-1)
