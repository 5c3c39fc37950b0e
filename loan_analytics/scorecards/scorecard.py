"""`Scorecard`."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr
from sklearn.base import BaseEstimator, ClassifierMixin

from loan_analytics.binning.woe_binner import WoEBinner
from loan_analytics.core.errors import check_between
from loan_analytics.estimators.base import parameters_from
from loan_analytics.evaluation.risk_counts import RiskCounts
from loan_analytics.models.binned_rows import (
    NO_GAIN,
    BinnedRows,
    select_columns,
    standard_errors_and_vif,
)
from loan_analytics.scorecards.card_model import CardModel


@parameters_from(WoEBinner)
class Scorecard(CardModel, ClassifierMixin, BaseEstimator):
    """Logistic regression on weights of evidence, told as points. More points mean less risk.

    No coefficient may be negative, so a column's safer bins never score less than its riskier ones.

    Parameters
    ----------
    base_score : float, default 600
        The score of an applicant whose odds of repaying are `base_odds` to one.
    base_odds : float, default 50
        The odds of repaying at `base_score`.
    pdo : float, default 20
        The points that double those odds.
    penalty : float, default 5
        The strength of the L2 penalty; 1 / C in scikit-learn's terms.
    max_columns : int, optional
        Choose at most this many columns, none of which nearly repeats another.
    whole_points : bool, default False
        Make all points integers, and let the risk follow from their sum.
    reasons_against : {"average", "best"}, default "average"
        Measure a column's lost points from its training average, or from its best bin.

    Attributes
    ----------
    classes_ : np.ndarray
        The label of repaid loans, and then that of defaults, which is the later in sorted order.
    feature_names_in_ : np.ndarray
        The training columns, if they had names.
    information_values_ : pd.Series
        Each column's information value.

    Examples
    --------
    >>> loans = pd.DataFrame({"home": ["own"] * 100 + ["rent"] * 100})
    >>> defaulted = [1] * 10 + [0] * 90 + [1] * 40 + [0] * 60
    >>> card = Scorecard(whole_points=True).fit(loans, defaulted)
    >>> card.points(pd.DataFrame({"home": ["OWN", "Rent"]}))["home"].tolist()
    [544.0, 502.0]
    """

    def coefficients(self) -> pd.DataFrame:
        """Give the regression behind the card.

        A coefficient multiplies the weight of evidence, and is from before any rounding of points.
        The errors take the bins and the choice of columns as given, so they are optimistic.

        Returns
        -------
        pd.DataFrame
            A row for each column on the card: `column`, `coefficient`, `standard_error`, `p_value`,
            `vif` (variance inflation factor) and `iv` (information value).
        """
        names = [bins.name for bins in self._log_odds().bins]
        found = np.array([self._regression[name] for name in names], float).reshape(-1, 3)
        coefficients, errors, vif = found.T
        return pd.DataFrame(
            {
                "column": names,
                "coefficient": coefficients,
                "standard_error": errors,
                "p_value": 2 * ndtr(-coefficients / errors),
                "vif": vif,
                "iv": self.information_values_[names].to_numpy(),
            }
        )

    def _check_options(self) -> None:
        super()._check_options()
        check_between("penalty", self.penalty, 0)

    def _learn(self, rows: BinnedRows) -> RiskCounts:
        places, passed_over = select_columns(rows, self.penalty, self.max_columns)
        self._exclusion_reasons |= passed_over
        intercept, *fitted = rows.regress(self.penalty, places).point.tolist()
        coefficients = {}
        for place, coefficient in zip(places, fitted, strict=True):
            if coefficient > 0:
                coefficients[place] = coefficient
            else:
                self._exclusion_reasons[rows.used[place].bins.name] = NO_GAIN
        point = np.array([intercept, *coefficients.values()])
        statistics = standard_errors_and_vif(rows, list(coefficients), point).tolist()
        self._regression = {
            rows.used[place].bins.name: [coefficients[place], error, vif]
            for place, (error, vif) in zip(coefficients, statistics, strict=True)
        }
        return rows.count_risks(self._finalise(rows.sum_of(intercept, coefficients)))

    def _recalibrate_log_odds(self, intercept: float, slope: float) -> None:
        super()._recalibrate_log_odds(intercept, slope)
        self._regression = {
            name: (np.array(found, float) * [slope, slope, 1]).tolist()
            for name, found in self._regression.items()
        }

    def _state(self) -> dict[str, Any]:
        return super()._state() | {"regression": list(map(list, self._regression.items()))}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self._regression = dict(state["regression"])
