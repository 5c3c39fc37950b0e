"""`KNNClassifier`."""

from functools import partial
from typing import Any, Self

import dask.dataframe as dd
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from loan_analytics.binning.bins import Bins
from loan_analytics.cluster.partitions import Rows, is_lazy
from loan_analytics.core.errors import InputError, check_choice, check_whole
from loan_analytics.core.progress import step
from loan_analytics.counts.labels import (
    check_class_order,
    class_codes,
    count_classes,
    sorted_classes,
)
from loan_analytics.counts.sketches import NumberSketch
from loan_analytics.estimators.base import with_labels
from loan_analytics.evaluation.risk_counts import RiskCounts
from loan_analytics.evaluation.stability import Baseline, ColumnBaseline
from loan_analytics.models.risk_model import TableClassifier
from loan_analytics.neighbours.search import (
    Shards,
    Vote,
    as_pairs,
    class_shares,
    indexed,
    search,
    search_leave_one_out,
)
from loan_analytics.split import draws

_BASELINE_ROWS = 10_000


class KNNClassifier(TableClassifier, ClassifierMixin, BaseEstimator):
    """Exact k nearest neighbours by Euclidean distance.

    A blank takes its column's training mean. Ties in distance go to the earlier training row, and
    a tied vote goes to the first class.

    Parameters
    ----------
    n_neighbors : int, default 5
        k, up to the number of training rows.
    weights : {"uniform", "distance"}, default "uniform"
        Whether each neighbour has one vote, or a vote of 1 / distance.

    Attributes
    ----------
    classes_ : np.ndarray
        The labels, sorted.

    Examples
    --------
    >>> KNNClassifier(1).fit([[0], [10]], [0, 1]).predict([[8]]).tolist()
    [1]
    """

    def __init__(self, n_neighbors: int = 5, *, weights: str = "uniform") -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_shards")

    def fit(self, X: Any, y: Any) -> Self:
        """Index the training rows, and keep a copy of the index, which outlives any cluster.

        Parameters
        ----------
        X : pd.DataFrame | dd.DataFrame | np.ndarray
            Numbers, on comparable scales: see `MinMaxScaler`.
        y : pd.Series | dd.Series | array-like
            Each row's label.

        Returns
        -------
        KNNClassifier
            Itself, fitted.

        Examples
        --------
        >>> KNNClassifier(1).fit([[0], [10]], ["low", "high"]).classes_.tolist()
        ['high', 'low']
        """
        self._check_options()
        self.__dict__.pop("_shards", None)
        self._forget_policy()
        rows = with_labels(self._learn_columns(X), y)
        with step("Indexing the training rows"):
            shards, labels = indexed(rows, self.n_features_in_)
        self.classes_ = sorted_classes(count_classes(labels))
        check_class_order(self.classes_)
        _check_k(self.n_neighbors, shards)
        self._labels = class_codes(labels, self.classes_).astype(
            np.min_scalar_type(len(self.classes_))
        )
        self._shards = shards
        self._baseline_found: Baseline | None = None
        return self

    def kneighbors(
        self, X: Any, n_neighbors: int | None = None, return_distance: bool = True
    ) -> tuple[np.ndarray, np.ndarray] | np.ndarray | dd.DataFrame:
        """Give the distances and positions of each row's nearest training rows, nearest first.

        Parameters
        ----------
        X : pd.DataFrame | dd.DataFrame | np.ndarray
            The queries, with the columns of the training rows.
        n_neighbors : int, optional
            How many to find. By default, the model's own number.
        return_distance : bool, default True
            Whether to give the distances too.

        Returns
        -------
        tuple[np.ndarray, np.ndarray] | np.ndarray | dd.DataFrame
            Distances and positions, or positions alone, with a row for each query. For dask input,
            a lazy frame of `rank`, `distance` and `neighbor` under the query's index.

        Examples
        --------
        >>> KNNClassifier(2).fit([[0], [10], [7]], [0, 1, 1]).kneighbors([[8]])
        (array([[1., 2.]]), array([[2, 1]]))
        """
        frame = self._match_columns(X)
        k = self._fitted_with.n_neighbors if n_neighbors is None else n_neighbors
        k = _check_k(k, self._shards)
        pairs = search(self._shards, frame, k, as_pairs, 0)
        if is_lazy(pairs):
            return pairs if return_distance else pairs.drop(columns="distance")
        rows = np.array(pairs["neighbor"]).reshape(-1, k)
        return (np.array(pairs["distance"]).reshape(-1, k), rows) if return_distance else rows

    def _check_options(self) -> None:
        check_whole("`n_neighbors`", self.n_neighbors, 1)
        check_choice("weights", self.weights, ["uniform", "distance"])

    def _probabilities(self, X: Any) -> Rows:
        frame = self._match_columns(X)
        k = int(self._fitted_with.n_neighbors)
        return search(self._shards, frame, k, self._vote(), self._labels)

    def _vote(self) -> Vote:
        return partial(class_shares, self._class_names, self._fitted_with.weights == "distance")

    def _baseline(self) -> Baseline:
        """Sample the training rows, and judge each by its neighbours other than itself."""
        check_is_fitted(self)
        if self._baseline_found is None:
            size = self._shards.rows
            rows = np.flatnonzero(draws(np.arange(size), 0) < _BASELINE_ROWS / size)
            sample = self._shards.take(rows)
            k = min(self._fitted_with.n_neighbors, size - 1)
            shares = search_leave_one_out(self._shards, rows, sample, k, self._vote(), self._labels)
            defaulted = self._labels[rows] == len(self.classes_) - 1
            risks = RiskCounts.rounded(shares.iloc[:, -1].to_numpy(), defaulted)
            self._baseline_found = Baseline(self._column_baselines(sample), risks)
        return self._baseline_found

    def _column_baselines(self, sample: np.ndarray) -> list[ColumnBaseline]:
        shards = self._shards
        fills = np.nan_to_num(shards.fill)
        # The index has filled its blanks with the mean, so those are the rows that hold the mean.
        evenly_spaced = shards.take(np.arange(0, shards.rows, 1 + shards.rows // _BASELINE_ROWS))
        blank_shares = (evenly_spaced == fills).mean(axis=0)
        columns = []
        for place, name in enumerate(self._columns):
            values = sample[:, place]
            bins = Bins(name, NumberSketch.from_values(values).edges(10))
            counts = np.bincount(bins.assign(pd.Series(values)), minlength=len(bins))
            columns.append(ColumnBaseline(bins, counts, blank_shares[place], fill=fills[place]))
        return columns

    def _state(self) -> dict[str, Any]:
        return super()._state() | {
            "classes": self.classes_,
            "labels": self._labels,
            "training": self._shards.state(),
        }

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self._shards = Shards.restore(state["training"], self.n_features_in_)
        self.classes_, self._labels = state["classes"], state["labels"].reshape(self._shards.rows)
        if self._labels.dtype.kind != "u" or self._labels.max() >= len(self.classes_):
            raise ValueError("labels that are no class")
        self._check_options()
        _check_k(self.n_neighbors, self._shards)
        self._baseline_found = None


def _check_k(k: int, shards: Shards) -> int:
    check_whole("`n_neighbors`", k, 1)
    if k > shards.rows:
        raise InputError(
            f"`n_neighbors` is {k:,}, but there are only {shards.rows:,} training "
            "rows. Ask for fewer."
        )
    return int(k)
