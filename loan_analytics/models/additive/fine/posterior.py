"""The log-likelihood as a quadratic in the sizes of the shapes, and what follows from it."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cholesky, lapack

from loan_analytics.models.additive.fine.parts import Part, Shape

# What a kind of shape is taken to vary by, as one observation, before any column has spoken.
_QUIET_VARIANCE = 0.001
# Where a column separates the outcomes, the variance would grow for ever.
MOST_VARIANCE = 30.0


@dataclass(frozen=True, eq=False)
class Quadratic:
    """Up to a constant, the log-likelihood is `pull @ sizes - sizes @ hessian @ sizes / 2`."""

    hessian: np.ndarray
    pull: np.ndarray

    def subset(self, places: np.ndarray) -> "Quadratic":
        """With all other sizes at zero."""
        return Quadratic(self.hessian[np.ix_(places, places)], self.pull[places])

    def posterior(self, variances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The likeliest sizes, and a root of their covariance: that is `root.T @ root`."""
        precision = self.hessian + np.diag(1 / variances)
        root = lapack.dtrtri(cholesky(precision, lower=True, check_finite=False), lower=True)[0]
        return root.T @ (root @ self.pull), root


def sizes_of(parts: list[Part]) -> np.ndarray:
    return np.concatenate([part.sizes for part in parts])


def variances_of(parts: list[Part]) -> np.ndarray:
    return np.concatenate([part.variances for part in parts])


def by_part(values: np.ndarray, parts: list[Part]) -> list[np.ndarray]:
    return np.split(values, np.cumsum([len(part.kinds) for part in parts])[:-1], axis=-1)


def choose_smoothness(parts: list[Part], likelihood: Quadratic, rounds: int) -> None:
    """Move the prior variances toward the greatest marginal likelihood, by MacKay's updates.

    A table has one variance for each kind of shape: the sum of their squared sizes, over the number
    of them that the data determine. The same ratio over all tables counts as one more of them, so
    a column that says little is as smooth as the others.
    """
    kinds = np.concatenate([part.kinds for part in parts])
    owners = np.repeat(np.arange(len(parts)), [len(part.kinds) for part in parts])
    groups = owners * len(Shape) + kinds
    variances = variances_of(parts)
    for _ in range(rounds):
        sizes, root = likelihood.posterior(variances)
        known = np.maximum(1 - np.einsum("ij,ij->j", root, root) / variances, 0)
        usual = (_totals(kinds, sizes**2) + _QUIET_VARIANCE) / (_totals(kinds, known) + 1)
        own = (_totals(groups, sizes**2) + usual) / (_totals(groups, known) + 1)
        variances = np.where(kinds == Shape.LEVEL, variances, np.minimum(own, MOST_VARIANCE))
    for part, own in zip(parts, by_part(variances, parts), strict=True):
        part.variances = own


def _totals(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.bincount(groups, values)[groups]
