"""The kernels and the algebra, against dense matrices and a general solver."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import expit

from loan_analytics.core.columns import LABEL, WEIGHT
from loan_analytics.scorecards import fine_effects as trends
from loan_analytics.scorecards import fine_fitting as sums
from loan_analytics.scorecards.fine_effects import Effect, intercept_effect


def random_effect(rng, columns, groups, size=3):
    cells = np.prod([each.max() + 1 for each in groups])
    matrix = rng.normal(size=(cells, size))
    effect = Effect(columns, groups, rng.normal(size=cells), matrix, np.ones(size), np.ones(size))
    effect.coefficients = rng.normal(size=size) / 5
    return effect


@pytest.mark.parametrize("columns", [2, 3, 4, 5, 9])
def test_sums_match_a_dense_design(columns):
    rng = np.random.default_rng(columns)
    codes = rng.integers(6, size=(5000, columns), dtype=np.uint8)
    y, weights = rng.integers(2, size=5000), rng.random(5000)
    block = pd.DataFrame(codes).assign(**{LABEL: y, WEIGHT: weights})
    singles = [random_effect(rng, (column,), (np.arange(6),)) for column in range(columns)]
    effects = [
        intercept_effect(-1),
        *singles,
        random_effect(rng, (0, 1), (np.arange(6) // 2, np.arange(6) % 2)),
    ]
    cells = [0 * y, *codes.T, codes[:, 0] // 2 * 2 + codes[:, 1] % 2]
    design = np.hstack([effect.basis[own] for effect, own in zip(effects, cells, strict=True)])
    risk = expit(sum(effect.table()[own] for effect, own in zip(effects, cells, strict=True)))
    model = sums.PackedTables.from_effects(effects)

    loss, score, upper = sums.newton_sums(model, [effect.basis for effect in effects], block)
    assert loss == pytest.approx(-weights @ np.log(np.where(y, risk, 1 - risk)))
    np.testing.assert_allclose(score, weights * (y - risk) @ design)
    hessian = design.T * (weights * risk * (1 - risk)) @ design
    np.testing.assert_allclose(np.triu(upper), np.triu(hessian))

    values = pd.DataFrame(np.c_[1 + 0 * y, y - risk, risk * (1 - risk), (y - risk) ** 2])
    found = sums.pair_sums(model, sums.PackedTables.from_effects(singles), block)
    for (first, second), own in zip(combinations(codes.T, 2), found, strict=True):
        expected = values.mul(weights, axis=0).groupby([first, second]).sum()
        np.testing.assert_allclose(own.reshape(-1, 4), expected)


@pytest.mark.parametrize("seed", range(3))
def test_the_posterior_mode_that_keeps_a_trend(seed):
    rng = np.random.default_rng(seed)
    curve = random_effect(rng, (0,), (np.arange(4),), size=4)
    pairs = [random_effect(rng, (0, other), (np.arange(4) // 2, np.arange(3))) for other in (1, 2)]
    free, root = rng.normal(size=10), np.tril(rng.normal(size=(10, 10)) / 50) + np.eye(10) / 10

    def steps(coefficients):
        own = np.diff(curve.offset + curve.basis @ coefficients[:4])
        one, two = (
            np.diff((pair.basis @ own).reshape(2, 3), axis=0)[0]
            for pair, own in zip(pairs, np.split(coefficients[4:], 2), strict=True)
        )
        return np.append(own, own[1] + np.add.outer(np.append(one, 0), np.append(two, 0)))

    def distance(coefficients):
        return (np.linalg.solve(root.T, coefficients - free) ** 2).sum() / 100

    found = trends.constrained_mode([curve, *pairs], {0: np.ones(3)}, free, root)
    best = minimize(distance, free, constraints={"type": "ineq", "fun": steps}, method="SLSQP")
    assert steps(free).min() < 0 < steps(found).min() + 1e-9
    assert distance(found) == pytest.approx(best.fun, rel=1e-3)
