"""Choose pairs of columns by Bayes factors: screen all, shortlist the best, then select forward."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from loan_analytics.scorecards.fine.effects import (
    MAX_VARIANCE,
    BasisKind,
    Effect,
    FineColumn,
    QuadraticLikelihood,
    prior_variances_of,
    random_walk_basis,
)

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
        """Blanks, special codes and other categories stay by themselves."""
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
    """The pairs that stand out, given `pair_sums`.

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
    """The gain in log-likelihood when each loan is scored by the table fitted to all the others.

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
    """The tensor product of the axes' bases, with both main effects projected out."""
    basis = np.kron(first.basis, second.basis)
    down, across = (np.count_nonzero(axis.basis, axis=1) > 0 for axis in (first, second))
    margins = np.hstack(
        [np.kron(np.diag(down), across[:, None]), np.kron(down[:, None], np.diag(across))]
    )
    root = np.sqrt(loans)[:, None]
    return basis - margins @ np.linalg.lstsq(root * margins, root * basis, rcond=1e-9)[0]


def _rough_log_bayes_factor(first: PairAxis, second: PairAxis, sums: np.ndarray) -> float:
    """From the Hessian's diagonal alone, which is exact if the two columns are independent."""
    linear_term = first.basis.T @ sums[..., 1] @ second.basis
    diagonal = first.basis.T**2 @ sums[..., 2] @ second.basis**2
    return _log_bayes_factor(linear_term.ravel(), diagonal.ravel())[0]


def _joint_log_bayes_factor(likelihood: QuadraticLikelihood) -> tuple[float, float]:
    eigenvalues, eigenvectors = np.linalg.eigh(likelihood.hessian)
    return _log_bayes_factor(likelihood.linear_term @ eigenvectors, eigenvalues)


def _log_bayes_factor(linear_term: np.ndarray, diagonal: np.ndarray) -> tuple[float, float]:
    """Of an effect with a diagonal Hessian against none; and its likeliest prior variance."""
    ratios = np.outer(_PRIOR_VARIANCES, np.maximum(diagonal, 0))
    fits = np.outer(_PRIOR_VARIANCES, linear_term**2) / (1 + ratios)
    by_variance = (fits - np.log1p(ratios)).sum(axis=1) / 2
    mean = np.logaddexp.reduce(by_variance) - np.log(len(by_variance))
    return round(float(mean), 6), float(_PRIOR_VARIANCES[by_variance.argmax()])
