"""Choose pairs of columns: a rough look at all, a close one at the best, then one by one."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from loan_analytics.models.additive.fine.parts import Part, Shape
from loan_analytics.models.additive.fine.posterior import MOST_VARIANCE, Quadratic, variances_of
from loan_analytics.models.additive.fine.sides import Side

FALSE_DISCOVERIES = 0.2
_LEAST_EVIDENCE = np.log(3)  # for a shortlisted pair, once better ones are in the model
_MOST_SHAPES = 64
_FAINT = 0.02  # the ratio of signal to noise below which a shape is not worth fitting
_VARIANCES = np.geomspace(0.01, MOST_VARIANCE, 15)


@dataclass(frozen=True, eq=False)
class Candidate:
    part: Part
    evidence: float
    squared_residuals: np.ndarray  # of each cell


def shortlist(sides: list[Side], sums: np.ndarray, length: int) -> list[Candidate]:
    """The pairs that stand out, given `pair_sums`.

    Bayes factors are e-values, so the Benjamini-Hochberg rule applies to them: the more pairs stand
    out, the less each needs.
    """
    pairs = [
        (first, second, own[: len(first.shapes), : len(second.shapes)])
        for (first, second), own in zip(combinations(sides, 2), sums, strict=True)
    ]
    rough = np.round([_rough_evidence(*pair) for pair in pairs], 6)
    best = [place for place in np.argsort(-rough, kind="stable")[:length] if rough[place] > 0]
    found = sorted((_candidate(*pairs[place]) for place in best), key=lambda each: -each.evidence)
    for count in range(len(found), 0, -1):
        if found[count - 1].evidence >= np.log(len(pairs) / (FALSE_DISCOVERIES * count)):
            return found[:count]
    return []


def select(
    parts: list[Part], candidates: list[Candidate], likelihood: Quadratic, most: int
) -> tuple[list[Part], Quadratic]:
    """Take the pair with most evidence, given the columns and the pairs so far, and so on.

    `likelihood` covers the parts and then the candidates. The one returned covers those taken.
    """
    variances = variances_of(parts)
    known = len(variances)
    sizes, root = likelihood.subset(np.arange(known)).posterior(variances)
    shared = root @ likelihood.hessian[:known, known:]
    hessian = likelihood.hessian[known:, known:] - shared.T @ shared
    pull = likelihood.pull[known:] - sizes @ likelihood.hessian[:known, known:]
    ends = np.cumsum([len(each.part.kinds) for each in candidates])
    waiting = dict(zip(candidates, np.split(np.arange(ends[-1]), ends[:-1]), strict=True))
    taken: list[Part] = []
    places = [np.arange(known)]
    while waiting and len(taken) < most:
        rest = Quadratic(hessian, pull)
        weighed = {each: _weigh(rest.subset(own)) for each, own in waiting.items()}
        best = max(weighed, key=lambda each: weighed[each][0])
        (evidence, variance), own = weighed[best], waiting.pop(best)
        if evidence < _LEAST_EVIDENCE:
            break
        best.part.variances = np.full(len(own), variance)
        sizes, root = rest.subset(own).posterior(best.part.variances)
        if _held_out_gain(best, rest.subset(own), sizes, root) > 0:
            taken.append(best.part)
            places.append(known + own)
            shared = root @ hessian[own]
            hessian, pull = hessian - shared.T @ shared, pull - sizes @ hessian[own]
    return taken, likelihood.subset(np.concatenate(places))


def _held_out_gain(
    candidate: Candidate, likelihood: Quadratic, sizes: np.ndarray, root: np.ndarray
) -> float:
    """The gain in log-likelihood when each loan is scored by the table fitted to all the others.

    To first order, leaving a loan out moves its cell by the cell's variance times its residual.
    """
    gain = likelihood.pull @ sizes - sizes @ likelihood.hessian @ sizes / 2
    cell_variances = ((candidate.part.shapes @ root.T) ** 2).sum(axis=1)
    return float(gain - cell_variances @ candidate.squared_residuals)


def _rough_evidence(first: Side, second: Side, sums: np.ndarray) -> float:
    """Exact if the two columns are independent."""
    pulls = first.shapes.T @ sums[..., 1] @ second.shapes
    curvatures = first.shapes.T**2 @ sums[..., 2] @ second.shapes**2
    return _evidence(pulls.ravel(), curvatures.ravel())[0]


def _candidate(first: Side, second: Side, sums: np.ndarray) -> Candidate:
    loans, residuals, curvatures, squares = sums.reshape(-1, 4).T
    shapes = _centred(first, second, loans)
    curvatures, turns = np.linalg.eigh(shapes.T * curvatures @ shapes)
    shapes = shapes @ turns
    evidence, variance = _evidence(residuals @ shapes, curvatures)
    count = np.clip((curvatures * variance > _FAINT).sum(), 1, _MOST_SHAPES)
    part = Part(
        (first.column, second.column),
        (first.groups, second.groups),
        np.zeros(len(loans)),
        shapes[:, -count:],
        np.full(count, Shape.PAIR),
        np.full(count, variance),
    )
    return Candidate(part, evidence, squares)


def _centred(first: Side, second: Side, loans: np.ndarray) -> np.ndarray:
    """Products of the sides' shapes, less whatever one column could say by itself."""
    shapes = np.kron(first.shapes, second.shapes)
    down, across = (np.count_nonzero(side.shapes, axis=1) > 0 for side in (first, second))
    margins = np.hstack(
        [np.kron(np.diag(down), across[:, None]), np.kron(down[:, None], np.diag(across))]
    )
    root = np.sqrt(loans)[:, None]
    return shapes - margins @ np.linalg.lstsq(root * margins, root * shapes, rcond=1e-9)[0]


def _weigh(likelihood: Quadratic) -> tuple[float, float]:
    curvatures, turns = np.linalg.eigh(likelihood.hessian)
    return _evidence(likelihood.pull @ turns, curvatures)


def _evidence(pulls: np.ndarray, curvatures: np.ndarray) -> tuple[float, float]:
    """The log Bayes factor of independent shapes against none, and their likeliest variance."""
    ratios = np.outer(_VARIANCES, np.maximum(curvatures, 0))
    each = (np.outer(_VARIANCES, pulls**2) / (1 + ratios) - np.log1p(ratios)).sum(axis=1) / 2
    mean = np.logaddexp.reduce(each) - np.log(len(each))
    return round(float(mean), 6), float(_VARIANCES[each.argmax()])
