"""Find columns that predict the outcome too well to have been known at application."""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtr, ndtri

from loan_analytics.binning.binned_columns import BinnedColumn, Binning
from loan_analytics.errors import listing
from loan_analytics.evaluation.risk_counts import RiskCounts
from loan_analytics.models.binned_rows import PENALTY, BinnedRows

_LEAST_ROWS_TO_JUDGE = 50
_LEAKY_AUC, _LEAKY_INFORMATION = 0.9, 3.0  # of one column
_TOO_GOOD, _PLAUSIBLE = 0.95, 0.85  # the AUC of a regression on all, in training and on new rows
# Columns with less information than this, added up, cannot reach that AUC.
_LEAST_INFORMATION = 3.0
_REMEDY = "not known when a loan is applied for, leave"


def probable_leaks(binning: Binning, binned: Callable[[], BinnedRows]) -> list[str]:
    if (binning.totals * binning.effective_per_weight).sum() < _LEAST_ROWS_TO_JUDGE:
        return []
    information = sum(column.iv.sum() for column in binning.columns if column.admitted)
    together = _leaks_together(binned()) if information >= _LEAST_INFORMATION else []
    return _leaks_alone(binning) + together


def _leaks_alone(binning: Binning) -> list[str]:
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


def _leaks_together(rows: BinnedRows) -> list[str]:
    """Take away the column that carries most, again and again, until the rest is plausible."""
    places, aucs = list(range(len(rows.used))), []
    carriers: list[str] = []
    while True:
        intercept, *coefficients = rows.regress(PENALTY, places).point
        log_odds = rows.sum_of(intercept, dict(zip(places, coefficients, strict=True)))
        aucs.append(rows.count_risks(log_odds).auc())
        in_use = [rows.used[p] for p, c in zip(places, coefficients, strict=True) if c > 0]
        expected = _on_new_rows(aucs[-1], in_use, rows.binning)
        suspect = expected >= _PLAUSIBLE if carriers else aucs[-1] >= _TOO_GOOD
        if not places or not suspect:
            break
        carried = [c * rows.used[p].iv.sum() for p, c in zip(places, coefficients, strict=True)]
        carriers.append(rows.used[places.pop(int(np.argmax(carried)))].bins.name)
    if not carriers:
        return []
    return [
        f"An AUC of {aucs[0]:.2f} on the training rows is too good to be true of an application. "
        f"It is carried by {listing(carriers, len(carriers))}: without them, expect "
        f"{expected:.2f}. If they are {_REMEDY} them out with --drop."
    ]
