"""Hold a column's trend over the whole model: in its own table, and whatever its pairs add."""

import numpy as np

from loan_analytics.models.additive.fine.parts import Column, Part
from loan_analytics.models.additive.fine.posterior import by_part

_ALLOWANCE_SPREAD = 3.0  # a weak prior, which makes the solution unique


def directions(column: Column, table: np.ndarray) -> np.ndarray:
    """1 for each step between ranges where risk must not fall, and -1 where it must not rise."""
    from scipy.optimize import isotonic_regression  # slow to import, and workers never need it

    steps = np.arange(column.ranges - 1)
    first = 1 if column.trend in ("rising", "peak") else -1
    if column.trend in ("rising", "falling"):
        return np.full(len(steps), first)
    heights, loans = first * table[: column.ranges], column.loans[: column.ranges] + 1e-9

    def misfit(values: np.ndarray, weights: np.ndarray) -> float:
        return weights @ (values - isotonic_regression(values, weights=weights).x) ** 2

    misfits = [
        misfit(heights[: turn + 1], loans[: turn + 1]) + misfit(-heights[turn:], loans[turn:])
        for turn in range(column.ranges)
    ]
    return np.where(steps < np.argmin(np.round(misfits, 6)), first, -first)


def nearest_allowed(
    parts: list[Part], signs: dict[int, np.ndarray], sizes: np.ndarray, root: np.ndarray
) -> np.ndarray:
    """The likeliest sizes that keep to `signs`, given the free ones and their covariance's root."""
    if not signs:
        return sizes
    rows, allowances, floors = _constraints(parts, signs)
    normals = np.hstack([rows @ root.T, _ALLOWANCE_SPREAD * allowances])
    return sizes + root.T @ _shortest(normals, floors - rows @ sizes)[: len(sizes)]


def _constraints(
    parts: list[Part], signs: dict[int, np.ndarray]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The trends hold if `rows @ sizes + allowances @ a >= floors` for some `a`.

    At each step, a pair may go against the trend by an allowance, which is not negative. The
    column's own table must cover the allowances of all its pairs.
    """
    total = sum(len(part.kinds) for part in parts)
    steps: list[np.ndarray] = []
    floors: list[float] = []
    owners: list[np.ndarray] = []  # the places of each step's sizes
    links: list[tuple[int, int, int]] = []  # the entries of `allowances`
    covering = {}  # the first constraint of each column's own table
    allowance = 0
    for part, places in zip(parts, by_part(np.arange(total), parts), strict=True):
        for column in signs.keys() & part.columns:
            sign, own = signs[column], _steps(part, column, signs[column], part.shapes)
            if len(part.columns) == 1:
                covering[column] = len(steps)
                steps += list(own[:, 0])
                floors += list(-_steps(part, column, sign, part.offset[:, None]).ravel())
            else:
                for step in np.flatnonzero(own.any(axis=(1, 2))).tolist():
                    cells = [*own[step][own[step].any(axis=1)], np.zeros(len(places))]
                    links.append((covering[column] + step, allowance, -1))
                    links += [(len(steps) + cell, allowance, 1) for cell in range(len(cells))]
                    steps += cells
                    floors += [0] * len(cells)
                    allowance += 1
            owners += [places] * (len(steps) - len(owners))
    rows, allowances = np.zeros((len(steps), total)), np.zeros((len(steps), allowance))
    for row, places, entries in zip(rows, owners, steps, strict=True):
        row[places] = entries
    for constraint, place, entry in links:
        allowances[constraint, place] = entry
    return rows, allowances, np.array(floors)


def _shortest(normals: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """The shortest x with `normals @ x >= limits`, by Lawson and Hanson's least-distance method."""
    from scipy.optimize import nnls

    system = np.vstack([normals.T, limits]) / np.linalg.norm(normals, axis=1)
    target = np.append(np.zeros(normals.shape[1]), 1)
    miss = system @ nnls(system, target, maxiter=100 * len(limits))[0] - target
    return -miss[:-1] / miss[-1]


def _steps(part: Part, column: int, sign: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Signed changes in `values`, by the column's step, the partner's bin, and `values`' column."""
    side = part.columns.index(column)
    grid = np.moveaxis(values.reshape(*part.grid, -1), side, 0)
    ranges = grid.reshape(len(grid), -1, values.shape[1])[part.groups[side][: len(sign) + 1]]
    return np.diff(ranges, axis=0) * sign[:, None, None]


def mended(
    column: int,
    sign: np.ndarray,
    own: np.ndarray,
    pairs: list[tuple[Part, np.ndarray]],
    margin: float,
) -> np.ndarray:
    """The column's table, with each step steep enough, by `margin`, that no pair can reverse it."""
    needed = np.zeros(len(sign))
    for part, table in pairs:
        if column in part.columns:
            crosses = np.diff(part.groups[part.columns.index(column)][: len(sign) + 1]) > 0
            against = -_steps(part, column, sign, table[:, None]).min(axis=(1, 2))
            needed += np.maximum(against, 0) + margin * crosses
    lacking = np.maximum(needed - sign * np.diff(own[: len(sign) + 1]), 0)
    return own + np.pad(np.cumsum(sign * lacking), (1, len(own) - len(sign) - 1))
