"""The base classes of the classifiers, of the models on binned columns, and of additive ones."""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from typing import Any, Self

import dask.dataframe as dd
import numpy as np
import pandas as pd
from scipy.special import expit, logit

from loan_analytics.binning.binned_estimator import BinnedEstimator
from loan_analytics.binning.bins import Bins
from loan_analytics.binning.evidence import weights_of
from loan_analytics.cluster.partitions import Rows, is_lazy, tally, transform_blocks
from loan_analytics.core.columns import LABEL, WEIGHT
from loan_analytics.core.errors import InputError, listing
from loan_analytics.core.notes import remark
from loan_analytics.core.progress import step
from loan_analytics.core.values import TEXT
from loan_analytics.counts.labels import class_codes
from loan_analytics.estimators.base import (
    TableEstimator,
    check_is_fitted,
    record_inputs,
    with_labels,
)
from loan_analytics.estimators.inputs import Inputs
from loan_analytics.evaluation.risk_counts import RiskCounts
from loan_analytics.evaluation.stability import Baseline, ColumnBaseline
from loan_analytics.models.binned_rows import BinnedRows
from loan_analytics.models.cards import AdditiveModel, Card, Term, probabilities
from loan_analytics.models.policy import DevelopmentMetrics, Policy

# What all classifiers share: `predict` and `score`, from their class probabilities.


class Classifier:
    """A public class lists scikit-learn's `ClassifierMixin` and `BaseEstimator` after this."""

    classes_: np.ndarray

    def _probabilities(self, X: Any) -> Rows:
        """Give a dask or pandas frame with a column for each class."""
        raise NotImplementedError

    @property
    def _class_names(self) -> list[str]:
        return [str(label) for label in self.classes_]

    def predict_proba(self, X: Any) -> np.ndarray | dd.DataFrame:
        """Give each class's probability. With labels 0 and 1, the last column is the risk.

        Parameters
        ----------
        X : pd.DataFrame | dd.DataFrame | array-like
            Rows of the kind that `fit` took.

        Returns
        -------
        np.ndarray | dd.DataFrame
            A column for each of `classes_`. For dask input it is a lazy frame with the index of
            `X`, whose columns are named ``str(label)``.
        """
        probabilities = self._probabilities(X)
        return probabilities if is_lazy(probabilities) else np.array(probabilities)

    def predict(self, X: Any) -> np.ndarray | dd.Series:
        """Give the likeliest class, and the first of those that tie.

        Few loans are likelier to default than not. To decide at a cut-off, use
        `loan_analytics.score`.

        Parameters
        ----------
        X : pd.DataFrame | dd.DataFrame | array-like
            Rows of the kind that `fit` took.

        Returns
        -------
        np.ndarray | dd.Series
            A label for each row, lazy for dask input.
        """
        probabilities = self._probabilities(X)
        if not is_lazy(probabilities):
            return self.classes_[np.asarray(probabilities).argmax(axis=1)]
        return transform_blocks(partial(likeliest, self.classes_), probabilities)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Give the accuracy of `predict`. For the AUC, use `evaluate`.

        Parameters
        ----------
        X : pd.DataFrame | dd.DataFrame | array-like
            Rows of the kind that `fit` took.
        y : pd.Series | dd.Series | array-like
            Their true labels.
        sample_weight : pd.Series | dd.Series | array-like, optional
            Each row's weight.

        Returns
        -------
        float
            The share of the rows, by weight, whose label is predicted.
        """

        def build() -> Rows:
            rows = with_labels(self._probabilities(X), y)
            return rows if sample_weight is None else with_labels(rows, sample_weight, WEIGHT)

        right, total = tally(partial(_count_right, self.classes_), build if is_lazy(X) else build())
        if not total:
            raise InputError("There are no rows to score.")
        return float(right / total)


class TableClassifier(Classifier, TableEstimator):
    """What `Fitted` asks of a model of loans."""

    _policy = Policy()
    _development = DevelopmentMetrics()

    def _forget_policy(self) -> None:
        """Forget the policy before a new fit, since it was for the risks of the last."""
        self._policy, self._development = Policy(), DevelopmentMetrics()

    def _state(self) -> dict[str, Any]:
        built, grades = self._development, list((self._policy.grades or {}).items())
        return super()._state() | {
            "policy": {"cutoff": self._policy.cutoff, "grades": grades},
            "development": asdict(built) | {"grade_mix": list((built.grade_mix or {}).items())},
        }

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        policy, built = state.get("policy", {}), state.get("development", {})
        self._policy = Policy(cutoff=policy.get("cutoff"), grades=dict(policy.get("grades", [])))
        mix = dict(built.get("grade_mix", [])) or None
        self._development = DevelopmentMetrics(
            built.get("auc"), mix, built.get("auc_standard_error")
        )

    def _recalibrate(self, intercept: float, slope: float) -> None:
        """From now on, give intercept + slope * the log-odds that it gave."""
        raise InputError(
            f"A {type(self).__name__} gives shares of votes, which have no log-odds to "
            "recalibrate. Use RiskKNN or a scorecard."
        )

    def _baseline(self) -> Baseline:
        raise NotImplementedError

    def _log_odds(self) -> AdditiveModel | None:
        return None

    def _card(self) -> Card | None:
        return None


def likeliest(classes: np.ndarray, probabilities: pd.DataFrame) -> pd.Series:
    labels = classes[probabilities.to_numpy().argmax(axis=1)]
    dtype = TEXT if isinstance(classes[0], str) else classes.dtype
    return pd.Series(labels, index=probabilities.index, dtype=dtype, name="predicted")


def _count_right(classes: np.ndarray, block: pd.DataFrame) -> tuple[float, float]:
    chosen = block.iloc[:, : len(classes)].to_numpy().argmax(axis=1)
    weights = weights_of(block)
    weights = np.ones(len(block)) if weights is None else weights
    return weights[chosen == class_codes(block[LABEL], classes)].sum(), weights.sum()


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
            binned = BinnedRows.from_raw(rows, self._learn_binning(rows, y))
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


# What the estimators whose log-odds are a sum of terms share.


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
