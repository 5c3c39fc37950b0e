"""What all classifiers share: `predict` and `score`, from their class probabilities."""

from dataclasses import asdict
from functools import partial
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd

from loan_analytics.binning.sample_weights import weights_of
from loan_analytics.cluster.partitions import Rows, is_lazy, tally, transform_blocks
from loan_analytics.core.columns import LABEL, WEIGHT
from loan_analytics.core.errors import InputError
from loan_analytics.core.values import TEXT
from loan_analytics.counts.labels import class_codes
from loan_analytics.estimators.base import TableEstimator, with_labels
from loan_analytics.evaluation.stability import Baseline
from loan_analytics.models.cards import Card
from loan_analytics.models.policy import DevelopmentMetrics, Policy
from loan_analytics.models.terms import AdditiveModel


class Classifier:
    """A public class lists scikit-learn's `ClassifierMixin` and `BaseEstimator` after this."""

    classes_: np.ndarray

    def _probabilities(self, X: Any) -> Rows:
        """A dask or pandas frame with a column for each class."""
        raise NotImplementedError

    @property
    def _class_names(self) -> list[str]:
        return [str(label) for label in self.classes_]

    def predict_proba(self, X: Any) -> np.ndarray | dd.DataFrame:
        """The probability of each class. With labels 0 and 1, the last column is the risk.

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
        """The likeliest class, and the first of those that tie.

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
        """The accuracy of `predict`. For the AUC, use `evaluate`.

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
        """A new fit starts with this, since the policy was for the risks of the last."""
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
        self._policy = Policy(policy.get("cutoff"), dict(policy.get("grades", [])))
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
