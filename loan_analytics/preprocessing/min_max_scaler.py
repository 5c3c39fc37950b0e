"""`MinMaxScaler`."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import pandas as pd

from loan_analytics.cluster.partitions import tally
from loan_analytics.errors import InputError
from loan_analytics.preprocessing.estimator import TableTransformer
from loan_analytics.preprocessing.extremes import find_extremes, merge_extremes, scale
from loan_analytics.progress import step


class MinMaxScaler(TableTransformer):
    """Scale each column so that its training values span 0 to 1. Blanks stay blank.

    Attributes
    ----------
    data_min_, data_max_ : each column's training range; NaN for a column that is all blank.

    Examples
    --------
    >>> MinMaxScaler().fit([[10], [30]]).transform([[15]])
    array([[0.25]])
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        with step("Finding the ranges"):
            rows, low, high = tally(find_extremes, self._learn_columns(X), merge=merge_extremes)
        if not rows:
            raise InputError("There are no rows to learn from.")
        self.data_min_, self.data_max_ = low, high
        return self

    def _kernel(self) -> Callable[[pd.DataFrame], pd.DataFrame]:
        return partial(scale, self.data_min_, self.data_max_)

    def _state(self) -> dict[str, Any]:
        return super()._state() | {"minimum": self.data_min_, "maximum": self.data_max_}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self.data_min_ = state["minimum"].reshape(self.n_features_in_)
        self.data_max_ = state["maximum"].reshape(self.n_features_in_)
