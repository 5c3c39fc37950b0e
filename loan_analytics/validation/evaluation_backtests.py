"""The tests of the ECB's instructions for reporting validation results (2019, section 2.5).

A small p means that the model is optimistic. NaN means that the counts allow no test.
"""

import math
from typing import Any

import numpy as np
from scipy.special import betainc, chdtrc, ndtr


def jeffreys_p(loans: Any, defaults: Any, risk: Any) -> Any:
    """
    >>> round(float(jeffreys_p(406, 55, 0.10342906086898267)), 8)
    0.01995857
    """
    return betainc(defaults + 0.5, loans - defaults + 0.5, risk)


def binomial_p(loans: Any, defaults: Any, risk: Any) -> Any:
    """The chance of at least this many defaults."""
    tail = betainc(np.maximum(defaults, 1), loans - defaults + 1, risk)
    return np.where((defaults == 0) & ~np.isnan(risk), 1.0, tail)


def hosmer_lemeshow_p(loans: np.ndarray, defaults: np.ndarray, expected: np.ndarray) -> float:
    """With a degree of freedom for each grade that has loans. A gap either way makes it small."""
    loans, defaults, expected = (line[loans > 0] for line in (loans, defaults, expected))
    squares, variances = (defaults - expected) ** 2, (expected * (1 - expected / loans)).clip(0)
    with np.errstate(divide="ignore"):  # a risk of 0 or 1 is refuted by a single loan
        statistic = (squares[squares > 0] / variances[squares > 0]).sum()
    return float(chdtrc(len(loans), statistic)) if len(loans) else math.nan


def auc_p(then: float, now: float, error: float) -> float:
    """`error` is the standard error of the AUC now."""
    return float(ndtr((now - then) / max(error, 1e-12))) if math.isfinite(error) else math.nan


def herfindahl(loans: np.ndarray) -> float:
    """0 if the grades hold equal shares of the loans, and 1 if one holds them all."""
    if len(loans) < 2:
        return math.nan
    return max(0.0, 1 + math.log(((loans / loans.sum()) ** 2).sum()) / math.log(len(loans)))
