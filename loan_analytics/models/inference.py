"""The standard errors and variance inflation factors of a regression's coefficients."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

from loan_analytics.cluster.partitions import tally
from loan_analytics.models.binned_rows import BinnedRows, as_correlations
from loan_analytics.models.logistic import Design, cached_parts

_NEARLY_ZERO = 1e-12  # keeps identical columns from making a matrix singular


def standard_errors_and_vif(rows: BinnedRows, places: list[int], point: np.ndarray) -> np.ndarray:
    """For each place, the standard error and the variance inflation factor."""
    sampled = bool((rows.binning.effective_per_weight != 1).any())
    sums = tally(partial(_sums, rows.design(places), point, sampled), rows.codes)
    covariance = _inverse(sums[1])
    if sampled:  # the sandwich estimate, since a weight is then no number of loans
        covariance = covariance @ sums[2] @ covariance
    vif = _inverse(as_correlations(sums[0])).diagonal()
    return np.column_stack([np.sqrt(np.abs(covariance.diagonal()[1:])), vif])


def _inverse(matrix: np.ndarray) -> np.ndarray:
    return np.linalg.inv(matrix + np.diag(_NEARLY_ZERO * matrix.diagonal() + 1e-300))


def _sums(design: Design, point: np.ndarray, sampled: bool, block: pd.DataFrame) -> np.ndarray:
    """Sums of products of the inputs: plain, by the risk's variance, and by squared residuals."""
    sums = np.zeros((2 + sampled, len(point), len(point)))
    for inputs, labels, weight in cached_parts(design, block):
        risk = expit(point @ inputs)
        factors = [weight, weight * risk * (1 - risk), (weight * (labels - risk)) ** 2]
        for total, factor in zip(sums, factors, strict=False):
            scaled = inputs * np.sqrt(factor)
            total += scaled @ scaled.T
    return sums
