"""How a job sees any fitted model of default risk, alone or at the end of a pipeline."""

from copy import copy
from dataclasses import replace
from typing import Any

import pandas as pd
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from loan_analytics.binning.binned_columns import Binning
from loan_analytics.cluster.partitions import Rows, is_lazy, tally
from loan_analytics.columns import match_column
from loan_analytics.errors import InputError, listing
from loan_analytics.evaluation.stability import Baseline
from loan_analytics.models.additive.card import Card
from loan_analytics.models.additive.terms import AdditiveModel
from loan_analytics.models.classifier import TableClassifier
from loan_analytics.models.kinds import STUDIED
from loan_analytics.models.policy import Development, Policy
from loan_analytics.models.risk_model import RiskModel
from loan_analytics.preprocessing.estimator import Inputs, TableEstimator


class Fitted:
    def __init__(self, model: Any) -> None:
        self.model, self._steps = model, _steps(model)
        last = self._steps[-1]
        if not isinstance(last, TableClassifier):
            names = listing(kind.class_name for kind in STUDIED.values())
            raise InputError(
                f"{type(last).__name__} gives no risk for a loan table. Use one of {names}, or a "
                "pipeline that ends in one. For texts, use `bayes MODEL --predict FILE`."
            )
        check_is_fitted(last)
        self._last = last
        self.log_odds: AdditiveModel | None = last._log_odds()  # of an additive model
        self.card: Card | None = last._card()  # of one that is told in points
        self.policy, self.development = last._policy, last._development
        binned = last if isinstance(last, RiskModel) else None
        self.binning: Binning | None = binned and binned._binning
        self.exclusion_reasons: dict[str, str] = (
            binned._exclusion_reasons if binned else {}
        )  # of columns that do not count

    @property
    def inputs(self) -> Inputs:
        """The raw columns that it needs, and how to read them."""
        first = self._steps[0]
        if len(self._last.classes_) != 2:
            classes = listing(self._last.classes_)
            raise InputError(f"A risk needs two classes, and the model has {classes}.")
        if not hasattr(first, "feature_names_in_"):
            raise InputError(
                "This model was fitted on columns with no names, so none can be found."
            )
        own = isinstance(first, TableEstimator)
        return first._inputs() if own else Inputs(list(first.feature_names_in_))

    @property
    def baseline(self) -> Baseline:
        """Of the columns that count."""
        whole = self._last._baseline()
        return whole.within(self._last._needed())

    def with_policy(
        self, *, policy: Policy | None = None, development: Development | None = None
    ) -> Any:
        """A copy of the model that carries these."""
        last = copy(self._last)
        last._policy, last._development = policy or self.policy, development or self.development
        if development is None and last._policy.grades != self.policy.grades:
            last._development = replace(self.development, grade_mix=None)  # it was of other grades
        return _ending_in(last, self.model)

    def recalibrated(self, intercept: float, slope: float) -> Any:
        """A copy of the model whose log-odds are intercept + slope * this one's."""
        last = copy(self._last)
        last._recalibrate(intercept, slope)
        return _ending_in(last, self.model)

    def risks(self, X: Any) -> Any:
        """A lazy Series for dask input, and an array for any other."""
        shares = self.model.predict_proba(X)
        return shares.iloc[:, -1] if is_lazy(shares) else shares[:, -1]

    def prepared(self, X: Any, columns: list[str] | None = None) -> Rows:
        """The rows as the terms, the card and the baseline take them."""
        for step in self._steps[:-1]:
            X = step.transform(X)
        return self._last._match_columns(X, columns)

    def column_psi(self, counts: list[Any], baseline: Baseline | None = None) -> pd.Series:
        found = (baseline or self.baseline).column_psi(counts)
        # A pipeline passes arrays from step to step, so only its first may know the names.
        names = getattr(self._steps[0], "feature_names_in_", [])
        if hasattr(self._last, "feature_names_in_") or len(names) != self._last.n_features_in_:
            return found
        return found.rename(dict(zip(self._last._columns, names, strict=True)))

    def columns_in(self, X: Any) -> list[str]:
        """The last step's columns that count, and those of its others that `X` has."""
        needed, has = set(self._last._needed()), getattr(X, "columns", None)
        if len(self._steps) > 1 or has is None or not hasattr(self._last, "feature_names_in_"):
            return self._last._columns
        return [n for n in self._last._columns if n in needed or match_column(has, n) is not None]


def stability(model: Any, X: Any) -> pd.Series:
    """The population stability index of the "score", and then of each column, for the rows `X`.

    Below 0.1 is commonly read as stable, and above 0.25 as a real shift.
    """
    fitted = Fitted(model)
    names = fitted.columns_in(X)
    baseline = fitted._last._baseline().within(names)
    columns = fitted.column_psi(tally(baseline.count_block, fitted.prepared(X, names)), baseline)
    counts = tally(
        baseline.count_risks, (lambda: fitted.risks(X)) if is_lazy(X) else fitted.risks(X)
    )
    name = "(score)" if "score" in columns else "score"
    return pd.concat([pd.Series({name: baseline.risk_psi(counts)}, name="psi"), columns])


def _ending_in(last: Any, model: Any) -> Any:
    if not isinstance(model, Pipeline):
        return last
    *before, (name, end) = model.steps
    return Pipeline([*before, (name, _ending_in(last, end))])


def _steps(model: Any) -> list[Any]:
    if not isinstance(model, Pipeline):
        return [] if model in (None, "passthrough") else [model]
    return [inner for _, step in model.steps for inner in _steps(step)]
