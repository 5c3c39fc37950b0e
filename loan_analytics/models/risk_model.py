"""What the models on binned columns share."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy.special import expit, logit
from sklearn.utils.validation import check_is_fitted

from loan_analytics.binning.woe_binner import BinnedEstimator
from loan_analytics.errors import listing
from loan_analytics.evaluation.risk_counts import RiskCounts
from loan_analytics.evaluation.stability import Baseline
from loan_analytics.models.binned_rows import BinnedRows
from loan_analytics.models.classifier import TableClassifier
from loan_analytics.notes import remark
from loan_analytics.progress import step


class RiskModel(TableClassifier, BinnedEstimator):
    _training_risks: RiskCounts
    _exclusion_reasons: dict[str, str]  # why each binned column that does not count does not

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
            binning = self._learn_binning(rows)
            return self._fit_binned(BinnedRows.from_raw(rows, binning))

    def _fit_binned(self, rows: BinnedRows) -> Self:
        """Several models can learn from one binning."""
        self._check_options()
        self.classes_, self._exclusion_reasons = rows.binning.classes, rows.exclusion_reasons()
        self._training_risks = self._learn(rows)
        self._binning = rows.binning
        if flat := [
            c.bins.name
            for c in rows.binning.columns
            if c.rule.keep and c.bins.name in self._exclusion_reasons
        ]:
            remark(
                f"The rules keep {listing(flat)}, but all its bins earn the same, so it cannot "
                "count. Give it edges or groups, or another trend."
            )
        return self

    def _check_options(self) -> None:
        pass

    def _learn(self, rows: BinnedRows) -> RiskCounts:
        """Fit, and return the risks of the training rows."""
        raise NotImplementedError

    def _recalibrate(self, intercept: float, slope: float) -> None:
        self._recalibrate_log_odds(intercept, slope)
        risks = expit(intercept + slope * logit(self._training_risks.risks))
        self._training_risks = replace(self._training_risks, risks=risks)

    def _recalibrate_log_odds(self, intercept: float, slope: float) -> None:
        """Change what was learnt, without writing into any array: a copy shares those."""
        raise NotImplementedError

    def _baseline(self) -> Baseline:
        check_is_fitted(self)
        counts = [each.sum(axis=1) for each in self._binning.counts]
        return Baseline(self._binning.bins, counts, self._training_risks)

    def _state(self) -> dict[str, Any]:
        risks = self._training_risks
        return super()._state() | {
            "risks": np.array([risks.risks, risks.goods, risks.bads]),
            "fates": list(self._exclusion_reasons.items()),
        }

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self.classes_ = self._binning.classes
        self._training_risks = RiskCounts.from_totals(*state["risks"])
        self._exclusion_reasons = dict(state.get("fates", []))
