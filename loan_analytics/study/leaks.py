"""Find columns that predict the outcome too well to have been known at application."""

from bisect import bisect_left
from collections.abc import Callable
from functools import cache, partial

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import nnls
from scipy.special import ndtr, ndtri

from loan_analytics.binning.binned_columns import BinnedColumn, Binning
from loan_analytics.cluster.partitions import tally
from loan_analytics.core.errors import listing
from loan_analytics.evaluation.risk_counts import RiskCounts
from loan_analytics.models.binned_rows import PENALTY, BinnedRows
from loan_analytics.models.logistic import Regression, newton_sums

_LEAST_ROWS_TO_JUDGE = 50
_LEAKY_AUC, _LEAKY_INFORMATION = 0.9, 3.0  # of one column
_TOO_GOOD, _PLAUSIBLE = 0.95, 0.85  # the AUC of a regression on all, in training and on new rows
# Columns with less information than this, added up, cannot reach that AUC.
_LEAST_INFORMATION = 3.0
_ONE_BY_ONE = 16  # columns are taken away singly, and later ones in growing batches
_REMEDY = "not known when a loan is applied for, leave"


def probable_leaks(binning: Binning, binned: Callable[[], BinnedRows]) -> list[str]:
    if (binning.totals * binning.effective_per_weight).sum() < _LEAST_ROWS_TO_JUDGE:
        return []
    information = sum(column.iv.sum() for column in binning.columns if column.admitted)
    together = _leaks_together(binned()) if information >= _LEAST_INFORMATION else []
    return leaks_alone(binning) + together


def leaks_alone(binning: Binning) -> list[str]:
    found = []
    for column in binning.columns:
        auc, information = _auc_alone(column), column.iv.sum()
        if auc >= _LEAKY_AUC or information >= _LEAKY_INFORMATION:
            found.append(
                f"{column.bins.name!r} alone has an AUC of {auc:.2f} (information value "
                f"{information:.1f})"
            )
    if not found:
        return []
    return [
        f"{', '.join(found)}, so {'each' if found[1:] else 'it'} probably leaks the outcome. If it "
        f"is {_REMEDY} it out with --drop."
    ]


def _auc_alone(column: BinnedColumn) -> float:
    labels = np.repeat([0, 1], len(column.woe))
    return RiskCounts.from_risks(np.tile(-column.woe, 2), labels, column.counts.T.ravel()).auc()


def _on_new_rows(auc: float, columns: list[BinnedColumn], binning: Binning) -> float:
    """A training AUC, less what so many bins would gain from noise, if the scores were normal.

    Without this, a small table's honest columns would be blamed for its overfitting.
    """
    freedom = sum(column.counts.any(axis=1).sum() - 1 for column in columns)
    from_noise = freedom * (1 / (binning.totals * binning.effective_per_weight)).sum()
    return float(ndtr(np.sqrt(max(0, ndtri(auc) ** 2 - from_noise / 2))))


def _least_squares(rows: BinnedRows) -> Callable[[list[int]], dict[int, float]]:
    """Fits any places from one pass of sums, and ranks loans much as a logistic regression does."""
    design, origin = rows.design(range(len(rows.used))), np.zeros(len(rows.used) + 1)
    _, gradient, hessian = tally(partial(newton_sums, design, origin), rows.codes)
    hessian, linear_term = Regression(origin, hessian, -gradient).profiled()

    def fit(places: list[int]) -> dict[int, float]:
        root = cholesky(hessian[np.ix_(places, places)] + PENALTY * np.eye(len(places)))
        target = solve_triangular(root, linear_term[places], "T")
        return dict(zip(places, nnls(root, target, maxiter=100 * len(places))[0], strict=True))

    return fit


def _leaks_together(rows: BinnedRows) -> list[str]:
    """Take away the columns that carry most, as few as leave the rest plausible."""
    intercept, *coefficients = rows.regress(PENALTY).point
    auc = rows.count_risks(rows.sum_of(intercept, dict(enumerate(coefficients)))).auc()
    if auc < _TOO_GOOD:
        return []
    fit = _least_squares(rows)
    # An honest column can be as informative as a leak, but has less extreme bins.
    strengths = [column.iv.sum() * np.abs(column.woe).max() for column in rows.used]
    order: list[int] = []
    while rest := [place for place in range(len(rows.used)) if place not in order]:
        carried = {place: c * strengths[place] for place, c in fit(rest).items()}
        order += sorted(rest, key=lambda place: -carried[place])[: 1 + len(order) // _ONE_BY_ONE]

    @cache
    def auc_without(first: int) -> float:
        if first == len(order):
            return 0.5
        fitted = fit(order[first:])
        in_use = [rows.used[place] for place in fitted if fitted[place] > 0]
        auc = rows.count_risks(rows.sum_of(rows.prior_log_odds, fitted)).auc()
        return _on_new_rows(auc, in_use, rows.binning)

    taken = bisect_left(
        range(len(order)), True, 1, key=lambda first: auc_without(first) < _PLAUSIBLE
    )
    carriers = [rows.used[place].bins.name for place in order[:taken]]
    return [
        f"An AUC of {auc:.2f} on the training rows is too good to be true of an application. "
        f"It is carried by {listing(carriers, len(carriers))}: without them, expect "
        f"{auc_without(taken):.2f}. If they are {_REMEDY} them out with --drop."
    ]
