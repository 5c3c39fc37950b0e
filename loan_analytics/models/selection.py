"""Choose a card's columns one at a time, on the quadratic model around the fit of all of them.

That model needs no pass over the rows beyond those of the fit.
"""

from collections.abc import Callable, Collection
from dataclasses import replace

import numpy as np

from loan_analytics.binning.binned_columns import Binning
from loan_analytics.core.errors import InputError
from loan_analytics.models.binned_rows import PENALTY, BinnedRows

MOST_CORRELATION = 0.7
_LEAST_GAIN = 1.0  # in log-likelihood
_FEATURE_PENALTY = 75.0  # for a history's features, on top of the model's own
_LEAST_FEATURE_GAIN = 0.75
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
    correlated = np.abs(rows.correlations) > MOST_CORRELATION
    hessian, linear_term = rows.regress(penalty).profiled()
    while True:
        gains = _gains(hessian, linear_term, chosen, rows.kept)
        gains[correlated[chosen].any(axis=0)] = 0
        if len(chosen) == most or gains.max() < _LEAST_GAIN:
            break
        chosen.append(int(gains.argmax()))
    exclusion_reasons = {}
    for place in sorted(set(range(len(names))) - set(chosen)):
        twin = next((names[other] for other in chosen if correlated[place, other]), None)
        weaker = "beyond max_columns" if gains[place] >= _LEAST_GAIN else NO_GAIN
        exclusion_reasons[names[place]] = weaker if twin is None else f"nearly repeats {twin}"
    return sorted(chosen), exclusion_reasons


def admit_features(
    rows_for: Callable[[Binning], BinnedRows], binning: Binning, features: Collection[str]
) -> Binning:
    """Shrink a history's features, and keep those that add to the other columns, one at a time.

    They are many, weak and alike, so together they would overfit. A strict test alone does not mend
    that: it passes the luckiest few, at their full weight. A rule can vouch for a feature.
    """
    columns = [
        replace(column, extra_penalty=_FEATURE_PENALTY) if column.bins.name in features else column
        for column in binning.columns
    ]
    refused = {c for c in columns if c.extra_penalty and not (c.rule.keep or c.rule.gives_bins)}
    rows = rows_for(replace(binning, columns=columns))
    if refused.intersection(rows.used):
        regression = rows.regress(PENALTY)
        hessian, linear_term = regression.profiled()
        on_trial = np.array([column in refused for column in rows.used])
        chosen = np.flatnonzero(~on_trial & (regression.point[1:] > 0)).tolist()
        while True:
            gains = _gains(hessian, linear_term, chosen, chosen) * on_trial
            if gains.max() < _LEAST_FEATURE_GAIN:
                break
            chosen.append(int(gains.argmax()))
        refused -= {rows.used[place] for place in chosen}
    kept = [column for column in columns if column not in refused]
    return replace(binning, columns=kept or columns[:1])  # a model needs a column


def _gains(
    hessian: np.ndarray, linear_term: np.ndarray, chosen: list[int], kept: list[int]
) -> np.ndarray:
    """What adding each column would gain, or 0 if any coefficient would have the wrong sign."""
    inverse = np.linalg.inv(hessian[np.ix_(chosen, chosen)])
    coefficients = inverse @ linear_term[chosen]
    projection = inverse @ hessian[chosen]  # of each column on the chosen ones
    information = hessian.diagonal() - (hessian[chosen] * projection).sum(axis=0)
    information = np.maximum(information, 1e-9)
    added = (linear_term - coefficients @ hessian[chosen]) / information  # its own coefficient
    others = (coefficients[:, None] - projection * added)[len(kept) :]
    right_signs = (added > 0) & (others > 0).all(axis=0)
    # Rounded, so that the order of a sum over partitions cannot decide between equal columns.
    gains = np.where(right_signs, added**2 * information / 2, 0).round(6)
    gains[chosen] = 0
    return gains
