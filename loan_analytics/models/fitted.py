"""How a job sees any fitted model of default risk, alone or at the end of a pipeline."""

from typing import Any

import pandas as pd
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from loan_analytics.book.estimator import Inputs, TableEstimator
from loan_analytics.cluster.partitions import Rows, is_lazy, tally
from loan_analytics.errors import InputError, listing
from loan_analytics.evaluation.stability import Baseline
from loan_analytics.models.additive.card import Card
from loan_analytics.models.additive.terms import Sum
from loan_analytics.models.classifier import TableClassifier
from loan_analytics.models.kinds import STUDIED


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
        self.log_odds: Sum | None = last._log_odds()  # of an additive model
        self.card: Card | None = last._card()  # of one that is told in points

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
        return self._last._baseline()

    def risks(self, X: Any) -> Any:
        """A lazy Series for dask input, and an array for any other."""
        shares = self.model.predict_proba(X)
        return shares.iloc[:, -1] if is_lazy(shares) else shares[:, -1]

    def prepared(self, X: Any) -> Rows:
        """The rows as the terms, the card and the baseline take them."""
        for step in self._steps[:-1]:
            X = step.transform(X)
        return self._last._match_columns(X)

    def column_psi(self, counts: list[Any]) -> pd.Series:
        found = self.baseline.column_psi(counts)
        # A pipeline passes arrays from step to step, so only its first may know the names.
        names = getattr(self._steps[0], "feature_names_in_", [])
        return found.set_axis(names) if len(self._steps) > 1 and len(names) == len(found) else found


def stability(model: Any, X: Any) -> pd.Series:
    """The population stability index of the "score", and then of each column, for the rows `X`.

    Below 0.1 is commonly read as stable, and above 0.25 as a real shift.
    """
    fitted = Fitted(model)
    baseline = fitted.baseline
    columns = fitted.column_psi(tally(baseline.count_block, fitted.prepared(X)))
    counts = tally(
        baseline.count_risks, (lambda: fitted.risks(X)) if is_lazy(X) else fitted.risks(X)
    )
    name = "(score)" if "score" in columns else "score"
    return pd.concat([pd.Series({name: baseline.risk_psi(counts)}, name="psi"), columns])


def _steps(model: Any) -> list[Any]:
    if not isinstance(model, Pipeline):
        return [] if model in (None, "passthrough") else [model]
    return [inner for _, step in model.steps for inner in _steps(step)]
