"""What the estimators that are told in points share."""

import math
from copy import copy
from typing import Any, Self

import dask.dataframe as dd
import numpy as np
import pandas as pd

from loan_analytics.binning.binned_estimator import TabledBins
from loan_analytics.binning.bins import bin_table
from loan_analytics.binning.evidence import iv_by_bin, weights_of_evidence
from loan_analytics.core.errors import check_between, check_choice, check_switch, check_whole
from loan_analytics.estimators.base import check_is_fitted
from loan_analytics.estimators.inputs import feature_words
from loan_analytics.models.binned_rows import PENALTY
from loan_analytics.models.cards import AdditiveModel, Card, Scale, Term
from loan_analytics.models.risk_model import AdditiveEstimator


class CardModel(TabledBins, AdditiveEstimator):
    """A subclass's `_learn` ends by giving its log-odds to `_finalise`.

    By itself it can score but not learn, and needs no scikit-learn: a saved card loads as one.
    """

    _in_points: bool  # `_sum` holds whole points, and not log-odds

    def __init__(
        self,
        *,
        base_score: float = 600,
        base_odds: float = 50,
        pdo: float = 20,
        penalty: float = PENALTY,
        edges: dict[str, Any] | None = None,
        special_codes: dict[str, Any] | None = None,
        rules: dict[str, Any] | None = None,
        max_columns: int | None = None,
        whole_points: bool = False,
        reasons_against: str = "average",
    ) -> None:
        self.base_score = base_score
        self.base_odds = base_odds
        self.pdo = pdo
        self.penalty = penalty
        self.edges = edges
        self.special_codes = special_codes
        self.rules = rules
        self.max_columns = max_columns
        self.whole_points = whole_points
        self.reasons_against = reasons_against

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Bin the columns, and learn the points of each bin.

        Parameters
        ----------
        X : pd.DataFrame | dd.DataFrame | array-like
            A row for each loan, with raw numbers, text and blanks.
        y : pd.Series | dd.Series | array-like
            Two labels, of which the later in sorted order, such as 1, means default.
        sample_weight : pd.Series | dd.Series | array-like, optional
            A weight of 2 counts as two rows. Weights that are not whole are sampling weights.

        Returns
        -------
        self
            The fitted model.
        """
        return self._fit(X, y, sample_weight)

    def points(self, X: Any) -> pd.DataFrame | dd.DataFrame:
        """Give each row's points for each column. ``.sum(axis=1)`` is the score.

        Parameters
        ----------
        X : pd.DataFrame | dd.DataFrame | array-like
            Applications. Columns are found by their training names, and others are ignored.

        Returns
        -------
        pd.DataFrame | dd.DataFrame
            With the index of `X`, and lazy if `X` is.
        """
        return self._apply(self._card().points.by_term, X)

    def reasons(self, X: Any) -> pd.DataFrame | dd.DataFrame:
        """Give the columns on which each row loses most points, worst first.

        Parameters
        ----------
        X : pd.DataFrame | dd.DataFrame | array-like
            Applications. Columns are found by their training names, and others are ignored.

        Returns
        -------
        pd.DataFrame | dd.DataFrame
            `reason_1` to `reason_4`, lazy if `X` is. Each is a column's name, or the words in its
            rules: `reasons` for a blank or a special code, and `reason` for any other value. It is
            blank where no further column loses points.
        """
        return self._apply(self._card().reasons_of, X)

    def _table(self) -> pd.DataFrame:
        terms = self._card().points.terms
        if [term.bins for term in terms] == [(bins,) for bins in self._binning.bins]:
            table = self._binning.table()
        else:
            table = pd.concat(map(_term_table, terms), ignore_index=True)
        return table.assign(points=np.concatenate([term.as_printed().values for term in terms]))

    @property
    def _scale(self) -> Scale:
        options = self._fitted_with
        return Scale(options.base_score, options.base_odds, options.pdo)

    def _check_options(self) -> None:
        check_between("base_score", self.base_score, -math.inf)
        check_between("base_odds", self.base_odds, 0)
        check_between("pdo", self.pdo, 0)
        if self.max_columns is not None:
            check_whole("max_columns", self.max_columns, 1)
        check_switch("whole_points", self.whole_points)
        check_choice("reasons_against", self.reasons_against, ["average", "best"])

    def _finalise(self, log_odds: AdditiveModel) -> AdditiveModel:
        """Finish the card, and give the log-odds as the model gives them, after any rounding."""
        self._in_points, self._sum = bool(self.whole_points), log_odds
        if not self._in_points:
            return log_odds
        self._sum = self._scale.whole_points_of(log_odds)
        gone = {bins.name for bins in log_odds.bins} - {bins.name for bins in self._sum.bins}
        self._exclusion_reasons |= dict.fromkeys(sorted(gone), "its points round to nothing")
        return self._scale.log_odds_of(self._sum)

    def _log_odds(self) -> AdditiveModel:
        check_is_fitted(self)
        return self._scale.log_odds_of(self._sum) if self._in_points else self._sum

    def _card(self) -> Card:
        check_is_fitted(self)
        points = self._sum if self._in_points else self._scale.points_of(self._sum)
        rules = {column.bins.name: column.rule for column in self._binning.columns}
        words = feature_words(self._histories)
        return Card(self._scale, points, self._fitted_with.reasons_against, rules, words)

    def _recalibrate_log_odds(self, intercept: float, slope: float) -> None:
        if not self._in_points:
            super()._recalibrate_log_odds(intercept, slope)
            return
        # The printed card stays, and only what its points mean changes.
        scale, options = self._scale, copy(self._fitted_with)
        options.base_odds = self.base_odds = scale.base_odds**slope / math.exp(intercept)
        options.pdo = self.pdo = scale.pdo / slope
        self._fitted_with = options

    def _state(self) -> dict[str, Any]:
        return super()._state() | {"in_points": self._in_points}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self._in_points = bool(state.get("in_points"))


def _term_table(term: Term) -> pd.DataFrame:
    labels, _, counts = term.as_printed()
    woe = weights_of_evidence(counts, counts.sum(axis=0))
    return bin_table(term.name, labels, counts, counts, woe, iv_by_bin(counts, woe))
