"""Logistic regression by Newton steps, each one pass of sums over the partitions."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import scipy.linalg
from scipy.special import expit

from loan_analytics.binning.sample_weights import weights_of
from loan_analytics.cluster.partitions import Rows, tally
from loan_analytics.core.columns import LABEL

# For a block, gives the inputs of any run of its rows: a row of ones, then a row for each input.
Design = Callable[[pd.DataFrame], Callable[[slice], np.ndarray]]
# The loss, its gradient and its Hessian.
Sums = tuple[float, np.ndarray, np.ndarray]

_CACHED_ROWS = 4096
_MOST_PASSES = 50
_TOLERANCE = 1e-4


@dataclass(frozen=True, eq=False)
class Regression:
    point: np.ndarray  # the intercept, and then the coefficients
    # Near it, the penalised loss is x' hessian x / 2 - linear_term' x.
    hessian: np.ndarray
    linear_term: np.ndarray

    def profiled(self) -> tuple[np.ndarray, np.ndarray]:
        """The Hessian and linear term of the coefficients, with the intercept at its optimum."""
        on_intercept = self.hessian[1:, 0] / self.hessian[0, 0]
        hessian = self.hessian[1:, 1:] - np.outer(on_intercept, self.hessian[0, 1:])
        return hessian, self.linear_term[1:] - on_intercept * self.linear_term[0]


def fit_logistic(
    rows: Rows, design: Design, start: np.ndarray, penalty: float, floors: np.ndarray
) -> Regression:
    return minimise(partial(logistic_sums, rows, design), start, penalty, floors)


def logistic_sums(rows: Rows, design: Design, point: np.ndarray) -> Sums:
    return tally(partial(newton_sums, design, point), rows)


def minimise(
    sums_at: Callable[[np.ndarray], Sums],
    start: np.ndarray,
    penalty: np.ndarray | float,
    floors: np.ndarray,
    optimism: np.ndarray | float = 0.0,
) -> Regression:
    """A loss, under an L2 penalty, with no coefficient below its floor.

    `optimism` is the log-likelihood that a unit of each coefficient gains only on these rows.
    """
    ridge = np.append(1e-9, np.full(len(start) - 1, penalty))
    point, best_loss = start, np.inf
    best = Regression(start, np.diag(ridge), ridge * start)
    for _ in range(_MOST_PASSES):
        loss, gradient, hessian = sums_at(point)
        loss += ridge @ point**2 / 2 + (optimism * point).sum()
        gradient = gradient + optimism
        if loss > best_loss * (1 + 1e-12):
            point = (point + best.point) / 2  # the step overshot
            continue
        best = Regression(point, hessian + np.diag(ridge), hessian @ point - gradient)
        point, best_loss = _bounded_step(best, floors), loss
        # Newton's error squares with each step, so this one lands within about 1e-8.
        if np.abs(point - best.point).max() < _TOLERANCE:
            return replace(best, point=point)
    return best


def fit_platt(
    rows: Rows, log_odds: Callable[[pd.DataFrame], np.ndarray], start: float
) -> np.ndarray:
    """Platt's calibration: the intercept and slope that turn a score into true log-odds."""
    design = partial(with_ones, log_odds)
    return fit_logistic(rows, design, np.array([start, 0.0]), 0.1, np.zeros(1)).point


def cached_parts(design: Design, block: pd.DataFrame) -> Iterator[tuple[Any, Any, Any]]:
    """The inputs, labels and weights of runs of rows that fit the processor's cache."""
    inputs, labels, weights = design(block), block[LABEL].to_numpy(), weights_of(block)
    for start in range(0, len(block), _CACHED_ROWS):
        part = slice(start, start + _CACHED_ROWS)
        yield inputs(part), labels[part], 1.0 if weights is None else weights[part]


def newton_sums(design: Design, point: np.ndarray, block: pd.DataFrame) -> Sums:
    loss, gradient, hessian = 0.0, np.zeros(len(point)), np.zeros((len(point), len(point)))
    for inputs, labels, weight in cached_parts(design, block):
        log_odds = point @ inputs
        risk = expit(log_odds)
        loss += float((weight * (np.logaddexp(0, log_odds) - labels * log_odds)).sum())
        gradient += inputs @ (weight * (risk - labels))
        inputs *= np.sqrt(weight * risk * (1 - risk))
        hessian += inputs @ inputs.T
    return loss, gradient, hessian


def with_ones(log_odds: Callable[[pd.DataFrame], np.ndarray], block: pd.DataFrame) -> Any:
    """Once `log_odds` is bound, the `Design` of an intercept and a slope."""
    inputs = np.vstack([np.ones(len(block)), log_odds(block)])
    return lambda part: inputs[:, part]


def _bounded_step(near: Regression, floors: np.ndarray) -> np.ndarray:
    """The minimum of the quadratic model, with only the intercept free of a floor."""
    from scipy.optimize import nnls  # slow to import, and workers never need it

    coefficients = floors
    if len(floors):
        hessian, linear_term = near.profiled()
        root = scipy.linalg.cholesky(hessian)
        target = scipy.linalg.solve_triangular(root, linear_term - hessian @ floors, "T")
        coefficients = floors + nnls(root, target, maxiter=100 * len(near.point))[0]
    intercept = (near.linear_term[0] - near.hessian[0, 1:] @ coefficients) / near.hessian[0, 0]
    return np.append(intercept, coefficients)
