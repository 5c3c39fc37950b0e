"""A smooth hazard by age, by Whittaker-Henderson graduation of Poisson counts."""

import numpy as np
from scipy.linalg import cho_solve_banded, cholesky_banded

HELD_MONTHS = 12  # beyond the evidence, the hazard is the average of its last so many months
_SMOOTHNESS = 10 ** np.arange(5, -1.1, -0.5)
_TENSION = 1 / 12**2  # so that where there are no events, a trend levels off in about a year
_MOST_STEPS = 100


def smooth_hazard(events: np.ndarray, exposure: np.ndarray, last: int) -> np.ndarray:
    """The events for each unit of exposure at every age, given the `last` age of the evidence.

    Before any loan was seen, it is that of the first age seen; but no loan ends at age 0 unless
    some were seen then.
    """
    first = int(np.flatnonzero(exposure > 0)[0])
    hazard = np.zeros(len(events))
    hazard[first : last + 1] = _graduate(events[first : last + 1], exposure[first : last + 1])
    hazard[1:first] = hazard[first]
    recent = slice(max(first, last + 1 - HELD_MONTHS), last + 1)
    expected = hazard[recent] @ exposure[recent] + events[last + 1 :].sum()
    hazard[last + 1 :] = expected / exposure[recent.start :].sum()
    return hazard


def _graduate(events: np.ndarray, exposure: np.ndarray) -> np.ndarray:
    """Penalise the log hazard's bends and slopes, at the greatest marginal likelihood."""
    if len(events) < 3 or not events.any():
        return np.full(len(events), events.sum() / exposure.sum())
    bends, slopes = (np.diff(np.eye(len(events)), order, axis=0) for order in (2, 1))
    roughness = bends.T @ bends + _TENSION * slopes.T @ slopes
    bands = np.array([np.pad(roughness.diagonal(k), (k, 0)) for k in (2, 1, 0)])
    log_hazard = np.full(len(events), np.log(events.sum() / exposure.sum()))
    best, greatest = log_hazard, -np.inf
    for weight in _SMOOTHNESS:
        for _ in range(_MOST_STEPS):
            expected = exposure * np.exp(log_hazard)
            hessian = weight * bands
            hessian[-1] += expected
            root = cholesky_banded(hessian)
            gradient = events - expected - weight * (roughness @ log_hazard)
            step = cho_solve_banded((root, False), gradient)
            log_hazard = log_hazard + step / max(1, np.abs(step).max())
            if np.abs(step).max() < 1e-6:
                break
        likelihood = events @ log_hazard - exposure @ np.exp(log_hazard)
        likelihood -= weight * (log_hazard @ roughness @ log_hazard) / 2
        likelihood += (len(events) - 1) * np.log(weight) / 2 - np.log(root[-1]).sum()  # Laplace
        if likelihood > greatest:
            best, greatest = log_hazard, likelihood
    return np.exp(best)
