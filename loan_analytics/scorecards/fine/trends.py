"""Hold a column's trend over the whole model: in its main effect, and whatever its pairs add."""

import numpy as np

from loan_analytics.scorecards.fine.effects import Effect, FineColumn, split_by_effect

_SLACK_SD = 3.0  # a weak prior on the slack variables, which makes the solution unique


def step_signs(column: FineColumn, table: np.ndarray) -> np.ndarray:
    """1 for each step between ranges where risk must not fall, and -1 where it must not rise."""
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
    """The posterior mode under `signs`, given the unconstrained one and its covariance's root."""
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
    """The shortest x with `normals @ x >= limits`, by Lawson and Hanson's method."""
    from scipy.optimize import nnls

    system = np.vstack([normals.T, limits]) / np.linalg.norm(normals, axis=1)
    target = np.append(np.zeros(normals.shape[1]), 1)
    residual = system @ nnls(system, target, maxiter=100 * len(limits))[0] - target
    return -residual[:-1] / residual[-1]


def _signed_steps(effect: Effect, column: int, sign: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Signed changes in `values`, by the column's step, the partner's bin, and `values`' column."""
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
    """The column's table, with each step steep enough, by `margin`, that no pair can reverse it."""
    needed = np.zeros(len(sign))
    for effect, table in pairs:
        if column in effect.columns:
            groups = effect.groups[effect.columns.index(column)]
            crosses = np.diff(groups[: len(sign) + 1]) > 0
            against = -_signed_steps(effect, column, sign, table[:, None]).min(axis=(1, 2))
            needed += np.maximum(against, 0) + margin * crosses
    shortfall = np.maximum(needed - sign * np.diff(own[: len(sign) + 1]), 0)
    return own + np.pad(np.cumsum(sign * shortfall), (1, len(own) - len(sign) - 1))
