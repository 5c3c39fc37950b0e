"""`Scorecard`."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from loan_analytics.errors import check_between
from loan_analytics.evaluation.risk_counts import RiskCounts
from loan_analytics.models.additive.card_model import CardModel
from loan_analytics.models.additive.inference import standard_errors_and_vif
from loan_analytics.models.additive.selection import NO_GAIN, select_columns
from loan_analytics.models.binned_rows import PENALTY, BinnedRows


class Scorecard(CardModel):
    """Logistic regression on weights of evidence, told as points. More points mean less risk.

    No coefficient may be negative, so a column's safer bins never score less than its riskier ones.

    Parameters
    ----------
    base_score, base_odds : an applicant with `base_odds` to one of repaying scores `base_score`.
    pdo : the points that double those odds.
    penalty : the strength of the L2 penalty; 1 / C in scikit-learn's terms.
    edges, special_codes, rules : as for `WoEBinner`.
    max_columns : choose at most this many, none of which nearly repeats another.
    whole_points : make all points integers, and let the risk follow from their sum.
    reasons_against : measure lost points from each column's "average", or from its "best" bin.

    Examples
    --------
    >>> loans = pd.DataFrame({"home": ["own"] * 100 + ["rent"] * 100})
    >>> defaulted = [1] * 10 + [0] * 90 + [1] * 40 + [0] * 60
    >>> card = Scorecard(whole_points=True).fit(loans, defaulted)
    >>> card.points(pd.DataFrame({"home": ["OWN", "Rent"]}))["home"].tolist()
    [544.0, 502.0]
    """

    def __init__(
        self,
        *,
        base_score: float = 600,
        base_odds: float = 50,
        pdo: float = 20,
        penalty: float = PENALTY,
        edges: dict[str, Any] | None = None,
        special_codes: dict[str, Any] | None = None,
        rules: dict[str, Any] | None = None,
        max_columns: int | None = None,
        whole_points: bool = False,
        reasons_against: str = "average",
    ) -> None:
        self.base_score = base_score
        self.base_odds = base_odds
        self.pdo = pdo
        self.penalty = penalty
        self.edges = edges
        self.special_codes = special_codes
        self.rules = rules
        self.max_columns = max_columns
        self.whole_points = whole_points
        self.reasons_against = reasons_against

    def coefficients(self) -> pd.DataFrame:
        """`column`, `coefficient`, `standard_error`, `p_value`, `vif` and `iv` on the card.

        A coefficient multiplies the weight of evidence, and is from before any rounding of points.
        The errors take the bins and the choice of columns as given, so they are optimistic.
        """
        names = [bins.name for bins in self._log_odds().bins]
        found = np.array([self._regression[name] for name in names], float).reshape(-1, 3)
        coefficients, errors, overlaps = found.T
        return pd.DataFrame(
            {
                "column": names,
                "coefficient": coefficients,
                "standard_error": errors,
                "p_value": 2 * ndtr(-coefficients / errors),
                "vif": overlaps,
                "iv": self.information_values_[names].to_numpy(),
            }
        )

    def _check_options(self) -> None:
        super()._check_options()
        check_between("penalty", self.penalty, 0)

    def _learn(self, rows: BinnedRows) -> RiskCounts:
        places, passed_over = select_columns(rows, self.penalty, self.max_columns)
        intercept, *all = rows.regress(self.penalty, places).point.tolist()
        coefficients = {place: each for place, each in zip(places, all, strict=True) if each > 0}
        names = {place: rows.used[place].bins.name for place in places}
        self._exclusion_reasons |= passed_over | {
            names[p]: NO_GAIN for p in places if p not in coefficients
        }
        point = np.array([intercept, *coefficients.values()])
        sureness = standard_errors_and_vif(rows, list(coefficients), point).tolist()
        self._regression = {
            names[place]: [coefficients[place], *sure]
            for place, sure in zip(coefficients, sureness, strict=True)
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
