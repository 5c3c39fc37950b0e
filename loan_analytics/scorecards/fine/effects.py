"""The effects being fitted, their normal priors, and the posterior of their coefficients.

An effect is a table of log-odds: the intercept, a column's main effect, or a pair's interaction.
"""

from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np
from scipy.linalg import cholesky, lapack

_INITIAL_VARIANCE = 0.05
# The prior variance of a kind of basis function before any data, counted as one observation.
_HYPERPRIOR_VARIANCE = 0.001
# Where a column separates the outcomes, the variance would grow for ever.
MAX_VARIANCE = 30.0


class BasisKind(IntEnum):
    INTERCEPT = 0
    SLOPE = 1  # a line through a column's ranges
    STEP = 2  # from one range to the next
    CODE = 3  # a blank or special code among numbers
    CATEGORY = 4
    PAIR = 5


@dataclass(frozen=True, eq=False)
class FineColumn:
    """A column's fine bins as the fit sees them. Each array has an entry for each bin."""

    loans: np.ndarray
    ranges: int  # how many bins come first and are in order; none for text
    categories: int  # how many bins come first and may be grouped; none for numbers
    plain_table: np.ndarray  # log-odds on the plain card
    set_by_rule: np.ndarray  # whether a rule, and not the data, gives the bin its log-odds
    worst_by_rule: np.ndarray  # whether those are the column's worst
    trend: str | None = None

    @property
    def free_loans(self) -> np.ndarray:
        return np.where(self.set_by_rule, 0, self.loans)

    def standard_deviation(self, table: np.ndarray) -> float:
        """Of a table's entries over the loans, less rounding errors."""
        shares = self.loans / self.loans.sum()
        return round(float(np.sqrt(shares @ (table - shares @ table) ** 2)), 9)


@dataclass(eq=False)
class Effect:
    """A table over up to two columns, flattened: `offset + basis @ coefficients`."""

    columns: tuple[int, ...]
    groups: tuple[np.ndarray, ...]  # for each column, the table's bin for each fine bin
    offset: np.ndarray
    basis: np.ndarray
    kinds: np.ndarray  # the `BasisKind` of each coefficient
    prior_variances: np.ndarray
    coefficients: np.ndarray = field(init=False)

    def __post_init__(self) -> None:
        self.coefficients = np.zeros(len(self.kinds))

    @property
    def grid(self) -> tuple[int, ...]:
        return tuple(int(groups.max()) + 1 for groups in self.groups)

    def table(self) -> np.ndarray:
        return self.offset + self.basis @ self.coefficients


@dataclass(frozen=True, eq=False)
class QuadraticLikelihood:
    """Up to a constant, the log-likelihood at b is `linear_term @ b - b @ hessian @ b / 2`."""

    hessian: np.ndarray
    linear_term: np.ndarray

    def subset(self, places: np.ndarray) -> "QuadraticLikelihood":
        """With all other coefficients at zero."""
        return QuadraticLikelihood(self.hessian[np.ix_(places, places)], self.linear_term[places])

    def posterior(self, prior_variances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The coefficients' posterior mean, and a root of their covariance, `root.T @ root`."""
        precision = self.hessian + np.diag(1 / prior_variances)
        root = lapack.dtrtri(cholesky(precision, lower=True, check_finite=False), lower=True)[0]
        return root.T @ (root @ self.linear_term), root


def intercept_effect(log_odds: float) -> Effect:
    kinds = np.array([BasisKind.INTERCEPT])
    return Effect((), (), np.array([log_odds]), np.ones((1, 1)), kinds, np.array([1e6]))


def offset_effect(place: int, groups: np.ndarray, table: np.ndarray) -> Effect:
    """A column's table with no coefficients to fit."""
    no_basis = np.empty((len(table), 0))
    return Effect((place,), (groups,), table, no_basis, np.empty(0, int), np.empty(0))


def main_effect(place: int, column: FineColumn, plain_weight: float) -> Effect:
    """It starts as the plain table, and its prior mean is `plain_weight` of that table."""
    loans, plain = column.free_loans, column.plain_table
    basis, kinds = random_walk_basis(loans, column.ranges)
    mean = np.average(plain, weights=loans)
    offset = np.where(basis.any(axis=1), mean + plain_weight * (plain - mean), plain)
    variances = np.full(len(kinds), _INITIAL_VARIANCE)
    effect = Effect((place,), (np.arange(len(loans)),), offset, basis, kinds, variances)
    effect.coefficients = np.linalg.lstsq(basis, plain - offset, rcond=1e-9)[0]
    return effect


def random_walk_basis(loans: np.ndarray, ranges: int) -> tuple[np.ndarray, np.ndarray]:
    """Basis functions that average zero over the loans, and their kinds.

    The ranges get a slope and independent steps: a random-walk prior, under which neighbours are
    alike. Every other bin that has loans gets an indicator.
    """
    filled = loans > 0
    ranges = ranges if filled[:ranges].any() else 0
    unordered = ranges + np.flatnonzero(filled[ranges:])
    basis = np.eye(len(loans))[:, unordered]
    kinds = [BasisKind.CODE if ranges else BasisKind.CATEGORY] * len(unordered)
    if ranges > 1:
        shares = loans[:ranges] / loans[:ranges].sum()
        # Half by loans and half by bins, or the rare end of a count would be a single point.
        widths = (shares + 1 / ranges) / 2
        middles = np.cumsum(widths) - widths / 2
        steps = np.tri(ranges, ranges - 1, -1) * np.diff(middles) ** 0.5
        ordered = np.column_stack([middles, steps])
        ordered = np.pad(ordered - shares @ ordered, [(0, len(loans) - ranges), (0, 0)])
        basis = np.hstack([ordered, basis])
        kinds = [BasisKind.SLOPE, *[BasisKind.STEP] * (ranges - 1), *kinds]
    filled[:ranges] = True
    return basis - np.outer(filled, loans @ basis / loans.sum()), np.array(kinds, int)


def coefficients_of(effects: list[Effect]) -> np.ndarray:
    return np.concatenate([effect.coefficients for effect in effects])


def prior_variances_of(effects: list[Effect]) -> np.ndarray:
    return np.concatenate([effect.prior_variances for effect in effects])


def split_by_effect(values: np.ndarray, effects: list[Effect]) -> list[np.ndarray]:
    return np.split(values, np.cumsum([len(effect.kinds) for effect in effects])[:-1], axis=-1)


def update_priors(effects: list[Effect], likelihood: QuadraticLikelihood, rounds: int) -> None:
    """Empirical Bayes: MacKay's updates move the prior variances up the marginal likelihood.

    An effect has one variance for each kind of basis function: the sum of the squared coefficients,
    over their effective degrees of freedom. The same ratio pooled over all effects counts as one
    more observation, so a column that says little is as smooth as the others.
    """
    kinds = np.concatenate([effect.kinds for effect in effects])
    owners = np.repeat(np.arange(len(effects)), [len(effect.kinds) for effect in effects])
    groups = owners * len(BasisKind) + kinds
    variances = prior_variances_of(effects)
    for _ in range(rounds):
        mean, root = likelihood.posterior(variances)
        freedom = np.maximum(1 - np.einsum("ij,ij->j", root, root) / variances, 0)
        pooled = (_totals(kinds, mean**2) + _HYPERPRIOR_VARIANCE) / (_totals(kinds, freedom) + 1)
        own = (_totals(groups, mean**2) + pooled) / (_totals(groups, freedom) + 1)
        variances = np.where(kinds == BasisKind.INTERCEPT, variances, np.minimum(own, MAX_VARIANCE))
    for effect, own in zip(effects, split_by_effect(variances, effects), strict=True):
        effect.prior_variances = own


def _totals(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.bincount(groups, values)[groups]
