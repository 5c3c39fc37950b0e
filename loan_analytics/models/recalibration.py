"""`recalibrate`: a new intercept and slope on a model's log-odds."""

from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

from loan_analytics.cluster.partitions import Rows, is_lazy, tally
from loan_analytics.core.columns import LABEL, WEIGHT
from loan_analytics.core.errors import InputError, listing
from loan_analytics.counts.labels import Outcomes
from loan_analytics.estimators.base import with_labels
from loan_analytics.evaluation.risk_counts import FINE, RiskCounts
from loan_analytics.models.fitted import Fitted
from loan_analytics.models.logistic import fit_logistic, with_ones

_LEAST_SLOPE = 1e-6  # less is rounding
_LEAST_RISK = 1e-15


def recalibrate(model: Any, X: Any, y: Any) -> Any:
    """A copy of the model whose risks fit these loans, and rank any loans as before.

    Its log-odds are a + b × the model's, with the a and b of greatest likelihood. It reads the
    loans once. A slope b that is not positive is refused, as it would reverse the ranking.

    Parameters
    ----------
    model : estimator | Pipeline
        A fitted model of default risk, other than a `KNNClassifier`. It is left as it is.
    X : pd.DataFrame | dd.DataFrame | array-like
        Recent loans whose outcomes are known.
    y : pd.Series | dd.Series | array-like
        Their labels, with the two values that the model was fitted on.

    Returns
    -------
    estimator | Pipeline
        The copy, with the same cut-off and grades. A card of whole points keeps its points, and
        gets a new `base_odds` and `pdo`.

    Examples
    --------
    >>> from loan_analytics import Scorecard
    >>> loans = pd.DataFrame({"home": ["own"] * 100 + ["rent"] * 100})
    >>> card = Scorecard().fit(loans, [1] * 10 + [0] * 90 + [1] * 40 + [0] * 60)
    >>> worse = recalibrate(card, loans, [1] * 20 + [0] * 80 + [1] * 50 + [0] * 50)
    >>> worse.predict_proba(pd.DataFrame({"home": ["own", "rent"]}))[:, 1].round(2).tolist()
    [0.2, 0.5]
    """
    fitted = Fitted(model)
    fitted.check_recalibrates()
    good, bad = fitted.model.classes_.tolist()

    def build() -> Rows:
        risks = fitted.risks(X)
        return with_labels((risks if is_lazy(risks) else pd.Series(risks)).to_frame("risk"), y)

    count = partial(_count_block, Outcomes.from_options([bad], [good]))
    intercept, slope = fit_recalibration(tally(count, build if is_lazy(X) else build()))
    return fitted.recalibrated(intercept, slope)


def fit_recalibration(counts: RiskCounts) -> tuple[float, float]:
    """The intercept and slope."""
    outcomes = counts.with_outcome().outcomes
    goods, bads = outcomes.goods, outcomes.bads
    _check_overlap(goods, bads)
    log_odds = logit((outcomes.expected / outcomes.known).clip(_LEAST_RISK, 1 - _LEAST_RISK))
    centre = np.average(log_odds, weights=outcomes.known)
    cells = pd.DataFrame(
        {
            "log_odds": np.tile(log_odds - centre, 2),
            LABEL: np.repeat([0, 1], len(log_odds)),
            WEIGHT: np.append(goods, bads),
        }
    )
    start = np.array([np.log(bads.sum() / goods.sum()), 0.0])
    design = partial(with_ones, itemgetter("log_odds"))
    level, slope = fit_logistic(cells, design, start, 1e-9, np.zeros(1)).point.tolist()
    if slope < _LEAST_SLOPE:
        raise InputError(
            "Cannot recalibrate: the slope is not positive, so on these loans a higher risk does "
            "not mean more defaults. Check which label means default, or fit a new model."
        )
    return float(level - slope * centre), slope


def _check_overlap(goods: np.ndarray, bads: np.ndarray) -> None:
    if not goods.any() or not bads.any():
        raise InputError(
            f"Recalibrating needs both outcomes, but these loans have {bads.sum():,.0f} defaults "
            f"and {goods.sum():,.0f} repaid. Use more loans, or older ones."
        )
    if len(goods) == 1:
        raise InputError(
            "Cannot recalibrate: all these loans have one risk, which gives no slope. Use loans "
            "that differ."
        )
    if np.flatnonzero(goods)[-1] <= np.flatnonzero(bads)[0]:
        raise InputError(
            "Cannot recalibrate: no repaid loan here is riskier than any default, so the slope "
            "would be infinite. Use more loans."
        )


def _count_block(outcomes: Outcomes, block: pd.DataFrame) -> RiskCounts:
    risks, labels = block["risk"].to_numpy(), outcomes.of_rows(block[LABEL])
    if np.isnan(labels).any():
        other = block[LABEL][np.isnan(labels)].iloc[0]
        raise InputError(
            f"The model's labels are {listing([*outcomes.good, *outcomes.bad])}, but y has "
            f"{'a blank' if pd.isna(other) else listing([other])}. Recode the labels and leave out "
            "the loans with no outcome, as label_defaults does."
        )
    return RiskCounts.from_risks(risks, labels, most_cells=FINE)
