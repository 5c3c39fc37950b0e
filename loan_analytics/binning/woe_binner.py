"""`WoEBinner`."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from loan_analytics.binning.binned_estimator import BinnedEstimator, TabledBins
from loan_analytics.binning.bins import look_up
from loan_analytics.core.progress import step
from loan_analytics.estimators.transformer import TableTransformer


class WoEBinner(TabledBins, BinnedEstimator, TableTransformer):
    """Bin numbers and text by default rate, and replace each value by its weight of evidence.

    Rates rise or fall from bin to bin, with one peak or valley where the data insists. Blanks and
    each special code have a bin of their own. Rare and unseen categories share the bin "(other)".
    Words with an evident order, such as "< 1 year" to "10+ years", merge only with neighbours.

    Parameters
    ----------
    edges : dict[str, list[float]], optional
        For a column, the numbers at which its bins start, in place of learnt ones.
    special_codes : dict[str, Any], optional
        For a column, the value or list of values that get a bin of their own.
    rules : dict[str, dict[str, Any]], optional
        For a column, its rules, such as {"trend": "rising"}. The keys are `edges`, `groups`,
        `order`, `trend`, `max_bins`, `min_share`, `min_defaults`, `blank`, `other`, `keep`,
        `reason` and `reasons`. One of `ratio`, `difference`, `days` and `months` derives a new
        column: {"ratio": ["debt", "income"]}. The rule "*" sets limits for all columns.

    Attributes
    ----------
    information_values_ : pd.Series
        Each column's information value.

    Examples
    --------
    >>> loans = pd.DataFrame({"home": ["own"] * 100 + ["rent"] * 100})
    >>> defaulted = [1] * 10 + [0] * 90 + [1] * 40 + [0] * 60
    >>> WoEBinner().fit(loans, defaulted).transform(loans.iloc[[0, -1]]).round(2).tolist()
    [[1.1], [-0.69]]
    """

    def __init__(
        self,
        *,
        edges: dict[str, Any] | None = None,
        special_codes: dict[str, Any] | None = None,
        rules: dict[str, Any] | None = None,
    ) -> None:
        self.edges = edges
        self.special_codes = special_codes
        self.rules = rules

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn every column's bins, in two passes over the rows.

        Parameters
        ----------
        X : pd.DataFrame | dd.DataFrame | np.ndarray
            Raw columns: numbers and text, with any blanks.
        y : pd.Series | dd.Series | array-like
            1 for a default and 0 otherwise. Of two other labels, the later in order is the default.
        sample_weight : pd.Series | dd.Series | array-like, optional
            A weight of 2 counts as two rows. Weights that are not whole are sampling weights.

        Returns
        -------
        WoEBinner
            Itself, fitted.

        Examples
        --------
        >>> loans = pd.DataFrame({"home": ["own"] * 100 + ["rent"] * 100})
        >>> defaulted = [1] * 10 + [0] * 90 + [1] * 40 + [0] * 60
        >>> WoEBinner().fit(loans, defaulted).information_values_.round(2).to_dict()
        {'home': 0.72}
        """
        rows = self._training_rows(X, y, sample_weight)
        with step("Binning"):
            self._binning = self._learn_binning(rows, y)
        return self

    def _table(self) -> pd.DataFrame:
        return self._binning.table()

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Give the names of the columns that `transform` gives.

        Parameters
        ----------
        input_features : array-like of str, optional
            Names for the training columns, as in scikit-learn.

        Returns
        -------
        np.ndarray
            The columns that it bins, and then those that it derives.

        Examples
        --------
        >>> loans = pd.DataFrame({"debt": [1, 8], "income": [4, 9]})
        >>> binner = WoEBinner(rules={"burden": {"ratio": ["debt", "income"]}})
        >>> binner.fit(loans, [0, 1]).get_feature_names_out().tolist()
        ['debt', 'income', 'burden']
        """
        raw = dict(zip(self._columns, super().get_feature_names_out(input_features), strict=True))
        return np.array(
            [raw.get(bins.name, bins.name) for bins in self._binning.bins], dtype=object
        )

    def _kernel(self) -> Callable[[pd.DataFrame], pd.DataFrame]:
        return partial(look_up, self._binning.bins, self._binning.woe())
