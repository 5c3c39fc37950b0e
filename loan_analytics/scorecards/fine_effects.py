"""The effects being fitted, their normal priors, and the posterior of their coefficients.

An effect is a table of log-odds: the intercept, a column's main effect, or a pair's interaction.
"""

from dataclasses import dataclass, field
from enum import IntEnum
from itertools import combinations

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
        """Give the spread of a table's entries over the loans, less rounding errors."""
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
        """Keep these places, with all other coefficients at zero."""
        return QuadraticLikelihood(self.hessian[np.ix_(places, places)], self.linear_term[places])

    def posterior(self, prior_variances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give the coefficients' posterior mean, and a root of the covariance `root.T @ root`."""
        precision = self.hessian + np.diag(1 / prior_variances)
        root = lapack.dtrtri(cholesky(precision, lower=True, check_finite=False), lower=True)[0]
        return root.T @ (root @ self.linear_term), root


def intercept_effect(log_odds: float) -> Effect:
    kinds = np.array([BasisKind.INTERCEPT])
    return Effect((), (), np.array([log_odds]), np.ones((1, 1)), kinds, np.array([1e6]))


def offset_effect(place: int, groups: np.ndarray, table: np.ndarray) -> Effect:
    """Make a column's table with no coefficients to fit."""
    no_basis = np.empty((len(table), 0))
    return Effect((place,), (groups,), table, no_basis, np.empty(0, int), np.empty(0))


def main_effect(place: int, column: FineColumn, plain_weight: float) -> Effect:
    """Start from the plain table, with `plain_weight` of that table as the prior mean."""
    loans, plain = column.free_loans, column.plain_table
    basis, kinds = random_walk_basis(loans, column.ranges)
    mean = np.average(plain, weights=loans)
    offset = np.where(basis.any(axis=1), mean + plain_weight * (plain - mean), plain)
    variances = np.full(len(kinds), _INITIAL_VARIANCE)
    effect = Effect((place,), (np.arange(len(loans)),), offset, basis, kinds, variances)
    effect.coefficients = np.linalg.lstsq(basis, plain - offset, rcond=1e-9)[0]
    return effect


def random_walk_basis(loans: np.ndarray, ranges: int) -> tuple[np.ndarray, np.ndarray]:
    """Give basis functions that average zero over the loans, and their kinds.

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
    """Move the prior variances up the marginal likelihood, by MacKay's empirical Bayes updates.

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


# Hold a column's trend over the whole model: in its main effect, and whatever its pairs add.

_SLACK_SD = 3.0  # a weak prior on the slack variables, which makes the solution unique


def step_signs(column: FineColumn, table: np.ndarray) -> np.ndarray:
    """Give 1 for each step between ranges where risk must not fall, and -1 for not rising."""
    from scipy.optimize import isotonic_regression  # slow to import, and workers never need it

    steps = np.arange(column.ranges - 1)
    first = 1 if column.trend in ("rising", "peak") else -1
    if column.trend in ("rising", "falling"):
        return np.full(len(steps), first)
    signed, loans = first * table[: column.ranges], column.loans[: column.ranges] + 1e-9

    def squared_error(values: np.ndarray, weights: np.ndarray) -> float:
        return weights @ (values - isotonic_regression(values, weights=weights).x) ** 2

    errors = []  # of a unimodal regression, by the place of its peak
    for peak in range(column.ranges):
        rising = squared_error(signed[: peak + 1], loans[: peak + 1])
        errors.append(rising + squared_error(-signed[peak:], loans[peak:]))
    return np.where(steps < np.argmin(np.round(errors, 6)), first, -first)


def constrained_mode(
    effects: list[Effect], signs: dict[int, np.ndarray], mode: np.ndarray, root: np.ndarray
) -> np.ndarray:
    """Find the posterior mode under `signs`, from the free one and its covariance's root."""
    if not signs:
        return mode
    rows, slack, bounds = _constraints(effects, signs)
    normals = np.hstack([rows @ root.T, _SLACK_SD * slack])
    return mode + root.T @ _least_distance(normals, bounds - rows @ mode)[: len(mode)]


def _constraints(
    effects: list[Effect], signs: dict[int, np.ndarray]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The trends hold if `rows @ coefficients + slack @ s >= bounds` for some `s`.

    At each step, a pair may go against the trend by a slack variable, which is not negative.
    The column's main effect must make up for the slack of all its pairs.
    """
    total = sum(len(effect.kinds) for effect in effects)
    steps: list[np.ndarray] = []
    bounds: list[float] = []
    owners: list[np.ndarray] = []  # the places of each step's coefficients
    links: list[tuple[int, int, int]] = []  # the entries of `slack`
    covering = {}  # the first constraint of each column's main effect
    slacks = 0  # the number of slack variables so far
    for effect, places in zip(effects, split_by_effect(np.arange(total), effects), strict=True):
        for column in signs.keys() & effect.columns:
            sign, own = signs[column], _signed_steps(effect, column, signs[column], effect.basis)
            if len(effect.columns) == 1:
                covering[column] = len(steps)
                steps += list(own[:, 0])
                bounds += list(-_signed_steps(effect, column, sign, effect.offset[:, None]).ravel())
            else:
                for step in np.flatnonzero(own.any(axis=(1, 2))).tolist():
                    cells = [*own[step][own[step].any(axis=1)], np.zeros(len(places))]
                    links.append((covering[column] + step, slacks, -1))
                    links += [(len(steps) + cell, slacks, 1) for cell in range(len(cells))]
                    steps += cells
                    bounds += [0] * len(cells)
                    slacks += 1
            owners += [places] * (len(steps) - len(owners))
    rows, slack = np.zeros((len(steps), total)), np.zeros((len(steps), slacks))
    for row, places, entries in zip(rows, owners, steps, strict=True):
        row[places] = entries
    for constraint, place, entry in links:
        slack[constraint, place] = entry
    return rows, slack, np.array(bounds)


def _least_distance(normals: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """Give the shortest x with `normals @ x >= limits`, by Lawson and Hanson's method."""
    from scipy.optimize import nnls

    system = np.vstack([normals.T, limits]) / np.linalg.norm(normals, axis=1)
    target = np.append(np.zeros(normals.shape[1]), 1)
    residual = system @ nnls(system, target, maxiter=100 * len(limits))[0] - target
    return -residual[:-1] / residual[-1]


def _signed_steps(effect: Effect, column: int, sign: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Give signed changes in `values`, by the column's step, the partner's bin and the column."""
    axis = effect.columns.index(column)
    grid = np.moveaxis(values.reshape(*effect.grid, -1), axis, 0)
    ranges = grid.reshape(len(grid), -1, values.shape[1])[effect.groups[axis][: len(sign) + 1]]
    return np.diff(ranges, axis=0) * sign[:, None, None]


def enforce(
    column: int,
    sign: np.ndarray,
    own: np.ndarray,
    pairs: list[tuple[Effect, np.ndarray]],
    margin: float,
) -> np.ndarray:
    """Make each of a column's steps steep enough, by `margin`, that no pair can reverse it."""
    needed = np.zeros(len(sign))
    for effect, table in pairs:
        if column in effect.columns:
            groups = effect.groups[effect.columns.index(column)]
            crosses = np.diff(groups[: len(sign) + 1]) > 0
            against = -_signed_steps(effect, column, sign, table[:, None]).min(axis=(1, 2))
            needed += np.maximum(against, 0) + margin * crosses
    shortfall = np.maximum(needed - sign * np.diff(own[: len(sign) + 1]), 0)
    return own + np.pad(np.cumsum(sign * shortfall), (1, len(own) - len(sign) - 1))


# Choose pairs of columns by Bayes factors: screen all, shortlist the best, then select forward.

_MAX_GROUPS = 12  # of ranges or categories on an axis
_ROUGHNESS = 0.3  # of a single range, where a walk through all of them has 1
_FALSE_DISCOVERY_RATE = 0.2
_MIN_LOG_BAYES_FACTOR = np.log(3)  # for a shortlisted pair, once better ones are in the model
_MAX_BASIS_SIZE = 64
_MIN_SIGNAL_TO_NOISE = 0.02  # for a basis function to be worth fitting
_PRIOR_VARIANCES = np.geomspace(0.01, MAX_VARIANCE, 15)


@dataclass(frozen=True, eq=False)
class PairAxis:
    """A column as one axis of a pair's table: a few groups of its fine bins, and their basis."""

    column: int
    groups: np.ndarray  # of each fine bin
    basis: np.ndarray  # a row for each group; uncorrelated over the loans

    @classmethod
    def from_column(cls, place: int, column: FineColumn, table: np.ndarray) -> "PairAxis":
        """Make a column's axis. Blanks, special codes and other categories stay by themselves."""
        count = column.ranges or column.categories
        order = np.arange(count)
        if column.categories:
            order = np.argsort(table[:count].round(9), kind="stable")
        runs = _group_by_rank(column.loans[order])
        merged = int(runs.max(initial=-1)) + 1
        groups = np.arange(len(table)) - count + merged
        groups[order] = runs
        loans = np.bincount(groups, column.free_loans)
        basis, kinds = random_walk_basis(loans, merged if column.ranges else 0)
        basis = basis[:, kinds != BasisKind.SLOPE]
        if column.ranges:
            single = np.eye(len(loans), merged) - np.outer(loans > 0, loans[:merged] / loans.sum())
            basis = np.hstack([basis, _ROUGHNESS * single])
        eigenvalues, eigenvectors = np.linalg.eigh(basis.T * (loans / loans.sum()) @ basis)
        return cls(place, groups, basis @ eigenvectors[:, eigenvalues > 1e-10])


@dataclass(frozen=True, eq=False)
class Candidate:
    effect: Effect
    log_bayes_factor: float
    squared_residuals: np.ndarray  # of each cell


def shortlist(axes: list[PairAxis], sums: np.ndarray, length: int) -> list[Candidate]:
    """Give the pairs that stand out, given `pair_sums`.

    Bayes factors are e-values, so the Benjamini-Hochberg rule applies to them: the more pairs stand
    out, the less each needs.
    """
    pairs = [
        (first, second, own[: len(first.basis), : len(second.basis)])
        for (first, second), own in zip(combinations(axes, 2), sums, strict=True)
    ]
    rough = np.round([_rough_log_bayes_factor(*pair) for pair in pairs], 6)
    best = [place for place in np.argsort(-rough, kind="stable")[:length] if rough[place] > 0]
    found = [_candidate(*pairs[place]) for place in best]
    found.sort(key=lambda each: -each.log_bayes_factor)
    for rank in range(len(found), 0, -1):
        if found[rank - 1].log_bayes_factor >= np.log(len(pairs) / (_FALSE_DISCOVERY_RATE * rank)):
            return found[:rank]
    return []


def forward_select(
    effects: list[Effect], candidates: list[Candidate], likelihood: QuadraticLikelihood, most: int
) -> tuple[list[Effect], QuadraticLikelihood]:
    """Take the pair of greatest Bayes factor, given all that is in the model so far, and so on.

    `likelihood` covers the effects and then the candidates. The one returned covers those taken.
    """
    variances = prior_variances_of(effects)
    known = len(variances)
    # Integrate out what is in the model, which leaves the Schur complement of the Hessian.
    mean, root = likelihood.subset(np.arange(known)).posterior(variances)
    shared = root @ likelihood.hessian[:known, known:]
    hessian = likelihood.hessian[known:, known:] - shared.T @ shared
    linear_term = likelihood.linear_term[known:] - mean @ likelihood.hessian[:known, known:]
    ends = np.cumsum([len(each.effect.kinds) for each in candidates])
    waiting = dict(zip(candidates, np.split(np.arange(ends[-1]), ends[:-1]), strict=True))
    taken: list[Effect] = []
    places = [np.arange(known)]
    while waiting and len(taken) < most:
        rest = QuadraticLikelihood(hessian, linear_term)
        tests = {each: _joint_log_bayes_factor(rest.subset(own)) for each, own in waiting.items()}
        best = max(tests, key=lambda each: tests[each][0])
        log_bayes_factor, variance = tests[best]
        if log_bayes_factor < _MIN_LOG_BAYES_FACTOR:
            break
        own = waiting.pop(best)
        best.effect.prior_variances = np.full(len(own), variance)
        mean, root = rest.subset(own).posterior(best.effect.prior_variances)
        if _leave_one_out_gain(best, rest.subset(own), mean, root) > 0:
            taken.append(best.effect)
            places.append(known + own)
            shared = root @ hessian[own]
            linear_term = linear_term - mean @ hessian[own]
            hessian = hessian - shared.T @ shared
    return taken, likelihood.subset(np.concatenate(places))


def _group_by_rank(loans: np.ndarray) -> np.ndarray:
    """Number the runs of bins within which the loans' ranks vary least: k-means in one dimension.

    Dynamic programming finds the greatest sum of squares between the runs.
    """
    count = len(loans)
    if count <= _MAX_GROUPS:
        return np.arange(count)
    shares = loans / loans.sum()
    ranks = np.cumsum(shares) - shares / 2
    cumulative = np.pad(np.cumsum([shares, shares * ranks], axis=1), [(0, 0), (1, 0)])
    weights, moments = cumulative[:, None] - cumulative[..., None]  # [i, j]: from bin i up to bin j
    squares = np.round(1e9 * moments**2 / np.maximum(weights, 1e-12))  # so that ties are exact
    squares[np.tril_indices(count + 1)] = -np.inf
    best, came_from = squares[0], []
    for _ in range(_MAX_GROUPS - 1):
        totals = best[:, None] + squares
        came_from.append(totals.argmax(axis=0))
        best = totals.max(axis=0)
    starts = [count]
    for previous in reversed(came_from):
        starts.insert(0, previous[starts[0]])
    return np.searchsorted(starts, np.arange(count), side="right")


def _leave_one_out_gain(
    candidate: Candidate, likelihood: QuadraticLikelihood, mean: np.ndarray, root: np.ndarray
) -> float:
    """Give the log-likelihood gained when each loan is scored by a table of all the others.

    To first order, leaving a loan out moves its cell by the cell's variance times its residual.
    """
    gain = likelihood.linear_term @ mean - mean @ likelihood.hessian @ mean / 2
    cell_variances = ((candidate.effect.basis @ root.T) ** 2).sum(axis=1)
    return float(gain - cell_variances @ candidate.squared_residuals)


def _candidate(first: PairAxis, second: PairAxis, sums: np.ndarray) -> Candidate:
    loans, residuals, working_weights, squared_residuals = sums.reshape(-1, 4).T
    basis = _interaction_basis(first, second, loans)
    eigenvalues, eigenvectors = np.linalg.eigh(basis.T * working_weights @ basis)
    basis = basis @ eigenvectors
    log_bayes_factor, variance = _log_bayes_factor(residuals @ basis, eigenvalues)
    count = np.clip((eigenvalues * variance > _MIN_SIGNAL_TO_NOISE).sum(), 1, _MAX_BASIS_SIZE)
    effect = Effect(
        columns=(first.column, second.column),
        groups=(first.groups, second.groups),
        offset=np.zeros(len(loans)),
        basis=basis[:, -count:],
        kinds=np.full(count, BasisKind.PAIR),
        prior_variances=np.full(count, variance),
    )
    return Candidate(effect, log_bayes_factor, squared_residuals)


def _interaction_basis(first: PairAxis, second: PairAxis, loans: np.ndarray) -> np.ndarray:
    """Give the tensor product of the axes' bases, with both main effects projected out."""
    basis = np.kron(first.basis, second.basis)
    down, across = (np.count_nonzero(axis.basis, axis=1) > 0 for axis in (first, second))
    margins = np.hstack(
        [np.kron(np.diag(down), across[:, None]), np.kron(down[:, None], np.diag(across))]
    )
    root = np.sqrt(loans)[:, None]
    return basis - margins @ np.linalg.lstsq(root * margins, root * basis, rcond=1e-9)[0]


def _rough_log_bayes_factor(first: PairAxis, second: PairAxis, sums: np.ndarray) -> float:
    """Estimate the factor from the Hessian's diagonal, which is exact for independent columns."""
    linear_term = first.basis.T @ sums[..., 1] @ second.basis
    diagonal = first.basis.T**2 @ sums[..., 2] @ second.basis**2
    return _log_bayes_factor(linear_term.ravel(), diagonal.ravel())[0]


def _joint_log_bayes_factor(likelihood: QuadraticLikelihood) -> tuple[float, float]:
    eigenvalues, eigenvectors = np.linalg.eigh(likelihood.hessian)
    return _log_bayes_factor(likelihood.linear_term @ eigenvectors, eigenvalues)


def _log_bayes_factor(linear_term: np.ndarray, diagonal: np.ndarray) -> tuple[float, float]:
    """Weigh an effect with a diagonal Hessian against none, and give its likeliest variance."""
    ratios = np.outer(_PRIOR_VARIANCES, np.maximum(diagonal, 0))
    fits = np.outer(_PRIOR_VARIANCES, linear_term**2) / (1 + ratios)
    by_variance = (fits - np.log1p(ratios)).sum(axis=1) / 2
    mean = np.logaddexp.reduce(by_variance) - np.log(len(by_variance))
    return round(float(mean), 6), float(_PRIOR_VARIANCES[by_variance.argmax()])
