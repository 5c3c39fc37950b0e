"""What the transformers share: lazy output for dask input, and scikit-learn's for any other."""

from collections.abc import Callable
from typing import Any

import dask
import pandas as pd
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin

from loan_analytics.cluster.partitions import transform_blocks
from loan_analytics.estimators.base import TableEstimator


class _ArrayOutput(OneToOneFeatureMixin, TransformerMixin, TableEstimator, BaseEstimator):
    """scikit-learn wraps these two methods for `set_output`, which would collect dask input."""

    def _kernel(self) -> Callable[[pd.DataFrame], pd.DataFrame]:
        raise NotImplementedError

    def transform(self, X: Any) -> Any:
        frame = self._match_columns(X)
        return self._kernel()(frame).to_numpy(copy=True)


class _LazyOutput:
    def transform(self: Any, X: Any) -> Any:
        """Transform each training column of `X`, as `fit` learnt.

        Parameters
        ----------
        X : dask or pandas DataFrame, or array of shape (n_rows, n_features)
            Named columns are matched by name, and others by position.

        Returns
        -------
        dask DataFrame or ndarray
            Floats: a lazy frame with the same index for dask input, and an array for any other.
            `set_output(transform="pandas")` turns that array into a pandas frame.

        Examples
        --------
        >>> from loan_analytics import MinMaxScaler
        >>> MinMaxScaler().fit([[10], [30]]).transform([[40]])
        array([[1.5]])
        """
        if not dask.is_dask_collection(X):
            return super().transform(X)  # type: ignore[misc]
        frame = self._match_columns(X)
        return transform_blocks(self._kernel(), frame)

    def fit_transform(self: Any, X: Any, y: Any = None, **fit_params: Any) -> Any:
        """Fit on `X`, and then transform it.

        Parameters
        ----------
        X : dask or pandas DataFrame, or array of shape (n_rows, n_features)
            The training rows.
        y : Series or array, optional
            Their labels, where `fit` needs them.
        **fit_params
            Passed to `fit`.

        Returns
        -------
        dask DataFrame or ndarray
            As `transform` gives.

        Examples
        --------
        >>> from loan_analytics import MinMaxScaler
        >>> MinMaxScaler().fit_transform([[10], [15], [30]]).ravel()
        array([0.  , 0.25, 1.  ])
        """
        return self.fit(X, y, **fit_params).transform(X)


class TableTransformer(_LazyOutput, _ArrayOutput):
    """Turns each column into one of floats, by the block function that `_kernel` returns."""
