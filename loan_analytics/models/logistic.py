"""Logistic regression by Newton steps, each one pass of sums over the partitions."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
import scipy.linalg
from scipy.special import expit

from loan_analytics.binning.learning import weights_of
from loan_analytics.cluster.partitions import Rows, tally
from loan_analytics.columns import LABEL

# Gives a block's inputs, a row for each input, after a first row of ones.
Design = Callable[[pd.DataFrame], np.ndarray]
# The loss, its gradient and its Hessian.
Sums = tuple[float, np.ndarray, np.ndarray]

_CACHED_ROWS = 4096
_MOST_PASSES = 50
_SETTLED = 1e-4


def fit_logistic(rows: Rows, design: Design, start: np.ndarray, penalty: float) -> np.ndarray:
    """The intercept, and then coefficients that are not negative, under an L2 penalty."""
    ridge = np.append(1e-9, np.full(len(start) - 1, penalty))
    point, best, best_loss = start, start, np.inf
    for _ in range(_MOST_PASSES):
        loss, gradient, hessian = tally(partial(newton_sums, design, point), rows)
        loss += ridge @ point**2 / 2
        if loss > best_loss * (1 + 1e-12):
            point = (point + best) / 2  # the step overshot
            continue
        best, best_loss = point, loss
        point = _bounded_step(point, gradient + ridge * point, hessian + np.diag(ridge))
        # Newton's error squares with each step, so this one lands within about 1e-8.
        if np.abs(point - best).max() < _SETTLED:
            return point
    return best


def fit_line(
    rows: Rows, log_odds: Callable[[pd.DataFrame], np.ndarray], start: float
) -> np.ndarray:
    """Platt's calibration: the intercept and slope that turn a score into true log-odds."""
    return fit_logistic(rows, partial(_with_ones, log_odds), np.array([start, 0.0]), 0.1)


def newton_sums(design: Design, point: np.ndarray, block: pd.DataFrame) -> Sums:
    loss, gradient, hessian = 0.0, np.zeros(len(point)), np.zeros((len(point), len(point)))
    labels, weights = block[LABEL].to_numpy(), weights_of(block)
    for start in range(0, len(block), _CACHED_ROWS):
        part = slice(start, start + _CACHED_ROWS)
        inputs, weight = design(block.iloc[part]), 1.0 if weights is None else weights[part]
        log_odds = point @ inputs
        risk = expit(log_odds)
        loss += float((weight * (np.logaddexp(0, log_odds) - labels[part] * log_odds)).sum())
        gradient += inputs @ (weight * (risk - labels[part]))
        inputs *= np.sqrt(weight * risk * (1 - risk))
        hessian += inputs @ inputs.T
    return loss, gradient, hessian


def _with_ones(log_odds: Callable[[pd.DataFrame], np.ndarray], block: pd.DataFrame) -> np.ndarray:
    return np.vstack([np.ones(len(block)), log_odds(block)])


def _bounded_step(point: np.ndarray, gradient: np.ndarray, hessian: np.ndarray) -> np.ndarray:
    """The minimum of the quadratic model, with only the intercept free to be negative."""
    from scipy.optimize import nnls  # slow to import, and workers never need it

    pull = hessian @ point - gradient
    coefficients = np.empty(0)
    if len(point) > 1:
        through_intercept = hessian[1:, 0] / hessian[0, 0]
        root = scipy.linalg.cholesky(hessian[1:, 1:] - np.outer(through_intercept, hessian[0, 1:]))
        target = scipy.linalg.solve_triangular(root, pull[1:] - through_intercept * pull[0], "T")
        coefficients = nnls(root, target, maxiter=100 * len(point))[0]
    return np.append((pull[0] - hessian[0, 1:] @ coefficients) / hessian[0, 0], coefficients)
