"""What the models on binned columns share."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from loan_analytics.binning.learning import learn_binning
from loan_analytics.binning.woe_binner import BinnedEstimator
from loan_analytics.cluster.partitions import Rows, transform_blocks
from loan_analytics.evaluation.risk_counts import RiskCounts
from loan_analytics.evaluation.stability import Baseline
from loan_analytics.models.additive.terms import probabilities
from loan_analytics.models.binned_rows import BinnedRows
from loan_analytics.models.classifier import Classifier
from loan_analytics.progress import step


class RiskModel(Classifier, BinnedEstimator):
    _training_risks: RiskCounts

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        return self._fit(X, y, None)

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> Self:
        self._check_options()
        rows = self._training_rows(X, y, sample_weight)
        with step(f"Fitting {type(self).__name__}"):
            binning = learn_binning(rows, self.edges, self.special_codes)
            return self._fit_binned(BinnedRows.of(rows, binning))

    def _fit_binned(self, rows: BinnedRows) -> Self:
        """Several models can learn from one binning."""
        self.classes_ = rows.binning.classes
        self._training_risks = self._learn(rows)
        self._binning = rows.binning
        return self

    def _check_options(self) -> None:
        pass

    def _learn(self, rows: BinnedRows) -> RiskCounts:
        """Fit, and return the risks of the training rows."""
        raise NotImplementedError

    def _baseline(self) -> Baseline:
        check_is_fitted(self)
        counts = [each.sum(axis=1) for each in self._binning.counts]
        return Baseline(self._binning.bins, counts, self._training_risks)

    def _state(self) -> dict[str, Any]:
        risks = self._training_risks
        return super()._state() | {"risks": np.array([risks.risks, risks.goods, risks.bads])}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self.classes_ = self._binning.classes
        self._training_risks = RiskCounts(*state["risks"])


class AdditiveModel(RiskModel):
    """The log-odds of default are the intercept plus one entry of each column's table."""

    _intercept: float
    _tables: list[np.ndarray]

    def _probabilities(self, X: Any) -> Rows:
        check_is_fitted(self)
        terms = (self._intercept, self._binning.bins, self._tables)
        return self._apply(partial(probabilities, self._class_names, *terms), X)

    def _apply(self, kernel: Callable[[pd.DataFrame], pd.DataFrame], X: Any) -> Rows:
        return transform_blocks(kernel, self._match_columns(X))

    def _state(self) -> dict[str, Any]:
        tables = [table.tolist() for table in self._tables]
        return super()._state() | {"intercept": self._intercept, "log_odds": tables}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self._intercept = float(state["intercept"])
        self._tables = [
            np.array(table, dtype=float).reshape(len(bins))
            for table, bins in zip(state["log_odds"], self._binning.bins, strict=True)
        ]
