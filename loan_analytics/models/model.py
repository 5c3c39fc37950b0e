"""What the estimators whose log-odds are a sum of terms share."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.binning.bins import Bins
from loan_analytics.cluster.partitions import Rows, transform_blocks
from loan_analytics.estimators.base import check_is_fitted
from loan_analytics.models.risk_model import RiskModel
from loan_analytics.models.terms import AdditiveModel, Term, probabilities


class AdditiveEstimator(RiskModel):
    _sum: AdditiveModel

    def _log_odds(self) -> AdditiveModel:
        check_is_fitted(self)
        return self._sum

    def _probabilities(self, X: Any) -> Rows:
        log_odds = self._log_odds()
        return self._apply(partial(probabilities, self._class_names, log_odds), X)

    def _apply(self, kernel: Callable[[pd.DataFrame], pd.DataFrame], X: Any) -> Rows:
        return transform_blocks(kernel, self._match_columns(X))

    def _bins_in_use(self) -> list[Bins]:
        return self._sum.bins

    def _recalibrate_log_odds(self, intercept: float, slope: float) -> None:
        terms = [replace(term, table=slope * term.table) for term in self._sum.terms]
        self._sum = AdditiveModel(intercept + slope * self._sum.start, terms)

    def _state(self) -> dict[str, Any]:
        """A term on the binning's own bins points to its column. Any other brings its bins."""
        places: dict[tuple[Bins, ...], int] = {(b,): n for n, b in enumerate(self._binning.bins)}
        terms = [
            {"table": term.table.tolist()}
            | (
                {"column": places[term.bins]}
                if term.bins in places
                else {"bins": [bins.state() for bins in term.bins], "counts": term.counts.tolist()}
            )
            for term in self._sum.terms
        ]
        return super()._state() | {"intercept": self._sum.start, "terms": terms}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self._sum = AdditiveModel(
            float(state["intercept"]), list(map(self._term_from, state["terms"]))
        )

    def _term_from(self, state: dict[str, Any]) -> Term:
        if "column" in state:
            column = self._binning.columns[state["column"]]
            bins, counts = [column.bins], column.counts
        else:
            bins, counts = list(map(Bins.restore, state["bins"])), np.array(state["counts"], float)
        shape = tuple(map(len, bins))
        table = np.array(state["table"], dtype=float).reshape(shape)
        return Term(tuple(bins), table, counts.reshape(*shape, 2))
