"""What the estimators whose log-odds are a sum of terms share."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from loan_analytics.cluster.partitions import Rows, transform_blocks
from loan_analytics.models.additive.terms import Sum, Term, probabilities
from loan_analytics.models.risk_model import RiskModel


class AdditiveModel(RiskModel):
    _sum: Sum

    def _log_odds(self) -> Sum:
        check_is_fitted(self)
        return self._sum

    def _probabilities(self, X: Any) -> Rows:
        log_odds = self._log_odds()
        return self._apply(partial(probabilities, self._class_names, log_odds), X)

    def _apply(self, kernel: Callable[[pd.DataFrame], pd.DataFrame], X: Any) -> Rows:
        return transform_blocks(kernel, self._match_columns(X))

    def _state(self) -> dict[str, Any]:
        tables = [term.table.tolist() for term in self._sum.terms]
        return super()._state() | {"intercept": self._sum.start, "log_odds": tables}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        terms = [
            Term((bins,), np.array(table, dtype=float).reshape(len(bins)))
            for table, bins in zip(state["log_odds"], self._binning.bins, strict=True)
        ]
        self._sum = Sum(float(state["intercept"]), terms)
