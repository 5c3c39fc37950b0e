"""`MinMaxScaler`."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import pandas as pd

from loan_analytics.cluster.partitions import tally
from loan_analytics.core.errors import InputError
from loan_analytics.core.progress import step
from loan_analytics.estimators.transformer import TableTransformer
from loan_analytics.scaling.blocks import find_extremes, scale


class MinMaxScaler(TableTransformer):
    """Scale each column so that its training values span 0 to 1. Blanks stay blank.

    `transform` gives a lazy frame for dask input, and an array for any other. New values outside
    the training range fall outside 0 to 1.

    Parameters
    ----------
    special_codes : dict[str, Any], optional
        For a column, the value or list of values that mean "no value". They become blanks.

    Attributes
    ----------
    data_min_, data_max_ : ndarray of shape (n_features,)
        Each column's training range; NaN for a column that is all blank.
    n_features_in_ : int
        The number of training columns.
    feature_names_in_ : ndarray of str
        Their names, if they had any.

    Examples
    --------
    >>> MinMaxScaler().fit([[10], [30]]).transform([[15]])
    array([[0.25]])
    """

    def __init__(self, *, special_codes: dict[str, Any] | None = None) -> None:
        self.special_codes = special_codes

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find each column's minimum and maximum, in one pass.

        Parameters
        ----------
        X : dask or pandas DataFrame, or array of shape (n_rows, n_features)
            Columns of numbers, which may have blanks.
        y : ignored
            It is there for scikit-learn's pipelines.

        Returns
        -------
        MinMaxScaler
            This scaler, fitted.

        Examples
        --------
        >>> MinMaxScaler().fit([[10], [30]]).data_max_
        array([30.])
        """
        with step("Finding the ranges"):
            extremes = tally(find_extremes, self._learn_columns(X, self.special_codes))
        if not extremes.rows:
            raise InputError("There are no rows to learn from.")
        self.data_min_, self.data_max_ = extremes.minimum, extremes.maximum
        return self

    def _kernel(self) -> Callable[[pd.DataFrame], pd.DataFrame]:
        return partial(scale, self.data_min_, self.data_max_)

    def _state(self) -> dict[str, Any]:
        return super()._state() | {"minimum": self.data_min_, "maximum": self.data_max_}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self.data_min_ = state["minimum"].reshape(self.n_features_in_)
        self.data_max_ = state["maximum"].reshape(self.n_features_in_)
