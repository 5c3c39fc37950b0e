"""Choose a card's columns one at a time, on the quadratic model around the fit of all of them.

That model needs no pass over the rows beyond those of the fit.
"""

import numpy as np

from loan_analytics.errors import InputError
from loan_analytics.models.binned_rows import BinnedRows

MOST_CORRELATION = 0.7
_LEAST_GAIN = 1.0  # in log-likelihood
NO_GAIN = "adds nothing to the other columns"


def select_columns(
    rows: BinnedRows, penalty: float, most: int | None
) -> tuple[list[int], dict[str, str]]:
    """The chosen places, in the table's order, and why each other place is not."""
    names = [column.bins.name for column in rows.used]
    if most is None or not names:
        return list(range(len(names))), {}
    if len(chosen := rows.kept) > most:
        raise InputError(f"The rules keep {len(chosen)} columns, but max_columns is {most}.")
    alike = np.abs(rows.correlations) > MOST_CORRELATION
    curvature, pull = rows.regress(penalty).quadratic()
    while True:
        gains = _gains(curvature, pull, chosen, rows.kept)
        gains[alike[chosen].any(axis=0)] = 0
        if len(chosen) == most or gains.max() < _LEAST_GAIN:
            break
        chosen.append(int(gains.argmax()))
    exclusion_reasons = {}
    for place in sorted(set(range(len(names))) - set(chosen)):
        twin = next((names[other] for other in chosen if alike[place, other]), None)
        weaker = "beyond max_columns" if gains[place] >= _LEAST_GAIN else NO_GAIN
        exclusion_reasons[names[place]] = weaker if twin is None else f"nearly repeats {twin}"
    return sorted(chosen), exclusion_reasons


def _gains(
    curvature: np.ndarray, pull: np.ndarray, chosen: list[int], kept: list[int]
) -> np.ndarray:
    """What adding each column would gain, or 0 if any coefficient would have the wrong sign."""
    inverse = np.linalg.inv(curvature[np.ix_(chosen, chosen)])
    coefficients, overlap = inverse @ pull[chosen], inverse @ curvature[chosen]
    left = np.maximum(curvature.diagonal() - (curvature[chosen] * overlap).sum(axis=0), 1e-9)
    own = (pull - coefficients @ curvature[chosen]) / left
    others = (coefficients[:, None] - overlap * own)[len(kept) :]
    # Rounded, so that the order of a sum over partitions cannot decide between equal columns.
    gains = np.where((own > 0) & (others > 0).all(axis=0), own**2 * left / 2, 0).round(6)
    gains[chosen] = 0
    return gains
