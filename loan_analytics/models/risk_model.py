"""What the models on binned columns share."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy.special import expit, logit

from loan_analytics.binning.binned_estimator import BinnedEstimator
from loan_analytics.core.errors import listing
from loan_analytics.core.notes import remark
from loan_analytics.core.progress import step
from loan_analytics.estimators.base import check_is_fitted, record_inputs
from loan_analytics.estimators.inputs import Inputs
from loan_analytics.evaluation.risk_counts import RiskCounts
from loan_analytics.evaluation.stability import Baseline, ColumnBaseline
from loan_analytics.models.binned_rows import BinnedRows
from loan_analytics.models.classifier import TableClassifier


class RiskModel(TableClassifier, BinnedEstimator):
    _training_risks: RiskCounts
    _exclusion_reasons: dict[str, str]  # why each binned column that does not count does not

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        """Bin the columns, and learn the risk of default from the bins.

        Parameters
        ----------
        X : pd.DataFrame | dd.DataFrame | array-like
            A row for each loan, with raw numbers, text and blanks.
        y : pd.Series | dd.Series | array-like
            Two labels, of which the later in sorted order, such as 1, means default.

        Returns
        -------
        self
            The fitted model.
        """
        return self._fit(X, y, None)

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> Self:
        self._check_options()
        rows = self._training_rows(X, y, sample_weight)
        with step(f"Fitting {type(self).__name__}"):
            binned = BinnedRows.from_raw(rows, self._learn_binning(rows))
            fit_on_bins(self, binned, self._inputs_for(self._columns))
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
        columns = [ColumnBaseline.from_binned(column) for column in self._binning.columns]
        return Baseline(columns, self._training_risks)

    def _state(self) -> dict[str, Any]:
        risks = self._training_risks
        return super()._state() | {
            "risks": np.array([risks.risks, risks.goods, risks.bads]),
            "fates": list(self._exclusion_reasons.items()),
        }

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self._check_options()
        self.classes_ = self._binning.classes
        self._training_risks = RiskCounts.from_totals(*state["risks"])
        self._exclusion_reasons = dict(state.get("fates", []))


def fit_on_bins(model: RiskModel, rows: BinnedRows, inputs: Inputs) -> None:
    """Fit a model on rows that were binned from these inputs.

    Every `fit` ends here. Several models can be given the same rows, and then share their bins and
    any regression on them.
    """
    model._check_options()
    model._forget_policy()
    record_inputs(model, inputs)
    model.classes_ = rows.binning.classes
    model._exclusion_reasons = rows.exclusion_reasons()
    model._training_risks = model._learn(rows)
    model._binning = rows.binning
    kept = [column.bins.name for column in rows.binning.columns if column.rule.keep]
    if flat := [name for name in kept if name in model._exclusion_reasons]:
        remark(
            f"The rules keep {listing(flat)}, but all its bins earn the same, so it cannot "
            "count. Give it edges or groups, or another trend."
        )
