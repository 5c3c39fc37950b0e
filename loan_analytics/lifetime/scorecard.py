"""`LifetimeScorecard`."""

import math
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from loan_analytics.binning.binned_estimator import BinnedEstimator
from loan_analytics.binning.bins import Bins
from loan_analytics.binning.woe_binner import WoEBinner
from loan_analytics.cluster.partitions import Rows, is_lazy, transform_blocks
from loan_analytics.core.columns import AGE, ENTRY, LABEL, as_list, find_column
from loan_analytics.core.errors import InputError, check_between, check_switch, check_whole
from loan_analytics.core.notes import warn
from loan_analytics.core.progress import step
from loan_analytics.core.values import Quantity
from loan_analytics.counts.labels import Outcomes
from loan_analytics.estimators.base import (
    check_is_fitted,
    parameters_from,
    record_inputs,
    with_labels,
)
from loan_analytics.estimators.inputs import Inputs
from loan_analytics.lifetime.curves import warn_of_unused_entry
from loan_analytics.lifetime.fitting import fit_hazards
from loan_analytics.lifetime.hazards import Hazard, Hazards
from loan_analytics.models.binned_rows import PENALTY
from loan_analytics.models.cards import Scale


@parameters_from(WoEBinner)
class LifetimeScorecard(BinnedEstimator, BaseEstimator):
    """The chance of default in each month of a loan's life, given that it may be repaid first.

    Default and repayment each have a card of points, and a smooth baseline hazard by age. More
    points make the event less likely, by one factor at every age.

    Parameters
    ----------
    max_columns : int, optional
        Choose at most this many columns for each card.
    penalty : float, default 5
        The strength of the L2 penalty.
    base_score : float, default 600
        The score of a loan whose hazard is the baseline.
    pdo : float, default 20
        The points that halve the hazard.
    whole_points : bool, default False
        Make all points integers, and let the hazards follow from their sums.

    Examples
    --------
    >>> loans = pd.DataFrame({"home": ["own"] * 100 + ["rent"] * 100, "age": [6, 12] * 100})
    >>> outcome = [1] * 10 + [0] * 50 + [None] * 40 + [1] * 40 + [0] * 20 + [None] * 40
    >>> model = LifetimeScorecard().fit(loans, outcome, age="age")
    >>> model.cumulative_risk(loans.iloc[[0, -1]], [12]).round(1)[12].tolist()
    [0.2, 0.4]
    """

    _hazards: Hazards

    def __init__(
        self,
        *,
        rules: dict[str, Any] | None = None,
        special_codes: dict[str, Any] | None = None,
        max_columns: int | None = None,
        edges: dict[str, Any] | None = None,
        penalty: float = PENALTY,
        base_score: float = 600,
        pdo: float = 20,
        whole_points: bool = False,
    ) -> None:
        self.rules = rules
        self.special_codes = special_codes
        self.max_columns = max_columns
        self.edges = edges
        self.penalty = penalty
        self.base_score = base_score
        self.pdo = pdo
        self.whole_points = whole_points

    def fit(self, X: Any, y: Any, *, age: Any, entry: Any = None) -> Self:
        """Learn both cards and their baselines. A loan is at risk from `entry` to `age`.

        Parameters
        ----------
        X : pd.DataFrame | dd.DataFrame | array-like
            A row for each loan, with what was known of it by its entry.
        y : pd.Series | dd.Series | array-like
            1 for a default at `age`, 0 for repayment then, and blank while the loan is open.
        age : pd.Series | dd.Series | array-like | str
            Each loan's age in months when it ended, or was last seen; or the name of that column
            of `X`, which is then not learnt from.
        entry : pd.Series | dd.Series | array-like | str, optional
            In the same way, its age when it was first seen. By default that is 0.

        Returns
        -------
        self
            The fitted model.
        """
        X = self._as_frame(X)
        if getattr(age, "name", None) in list(X.columns):
            warn(f"X has a column {age.name!r}. If that is the loan's age, it leaks the outcome.")
        if entry is None:
            warn_of_unused_entry(X)
        named = [find_column(X.columns, each) for each in (age, entry) if isinstance(each, str)]
        rows = self._training_rows(X.drop(columns=named) if named else X, y)
        rows = transform_blocks(partial(_with_outcomes, getattr(y, "name", None) or "y"), rows)
        rows = with_quantity(rows, AGE, Quantity.months("age"), age, X)
        rows = with_quantity(
            rows, ENTRY, Quantity.months("entry"), 0 if entry is None else entry, X
        )
        with step("Fitting LifetimeScorecard"):
            fit_on_lifetimes(self, rows, self._inputs_for(self._columns))
        return self

    def cumulative_risk(self, X: Any, months: Any, *, age: Any = None) -> Rows:
        """The chance of default within each number of months.

        Parameters
        ----------
        X : pd.DataFrame | dd.DataFrame | array-like
            Loans. Columns are found by their training names, and others are ignored.
        months : int or list of int
            The horizons.
        age : int | pd.Series | dd.Series | array-like | str, optional
            The loans are still open at the end of this age, or of that in this column of `X`. For
            one that has not begun it is -1. By default a horizon runs from age 0 to that age, both
            included, as in `Tape.labels`.

        Returns
        -------
        pd.DataFrame | dd.DataFrame
            A column for each of `months`, with the index of `X`, and lazy if `X` is.
        """
        horizons = [int(Quantity.months("months").of_number(each)) for each in as_list(months)]
        X, hazards = self._as_frame(X), hazards_of(self)
        quantity = Quantity.months("age", lowest=-1)
        rows = with_quantity(self._match_columns(X), AGE, quantity, -1 if age is None else age, X)
        return transform_blocks(partial(hazards.risk_frame, horizons, age is None), rows)

    def table(self) -> pd.DataFrame:
        """Both cards, as they would be printed.

        Returns
        -------
        pd.DataFrame
            A row for each bin: the `card` ("default" or "repayment"), `column`, `bin`, its training
            `count`, their `events`, the monthly `rate` of those, adjusted for age, `woe` (weight of
            evidence), `iv` (information value) and `points`.
        """
        return hazards_of(self).table()

    def _check_options(self) -> None:
        check_between("penalty", self.penalty, 0)
        check_between("base_score", self.base_score, -math.inf)
        check_between("pdo", self.pdo, 0)
        check_switch("whole_points", self.whole_points)
        if self.max_columns is not None:
            check_whole("max_columns", self.max_columns, 1)

    def _bins_in_use(self) -> list[Bins]:
        return [column.bins for column in self._hazards.columns_in_use()]

    def _state(self) -> dict[str, Any]:
        hazards = self._hazards
        return super()._state() | {
            "default": hazards.default.state(),
            "repayment": hazards.repayment.state() | {"binning": hazards.repayment.binning.state()},
            "evidence": hazards.evidence,
        }

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self._check_options()
        scale, (first, last) = Scale(self.base_score, 1, self.pdo), state["evidence"]
        default = Hazard.restore(state["default"] | {"binning": state["binning"]}, scale)
        repayment = Hazard.restore(state["repayment"], scale)
        self._hazards = Hazards(default, repayment, (int(first), int(last)))


def fit_on_lifetimes(
    model: LifetimeScorecard, rows: Rows, inputs: Inputs, names: list[str] | None = None
) -> None:
    """Every fit ends here. `rows` has the inputs, and the columns that `Lifetimes` reads."""
    model._check_options()
    record_inputs(model, inputs)
    options = model.get_params() | {"special_codes": model._codes_with_bins(rows)}
    features = {name for history in inputs.histories.values() for name in history.names}
    model._hazards = fit_hazards(rows, options, names, features)
    model._binning = model._hazards.default.binning


def hazards_of(model: Any) -> Hazards:
    if not isinstance(model, LifetimeScorecard):
        raise InputError(
            f"A {type(model).__name__} gives no risk month by month. Use a LifetimeScorecard, such "
            "as the command `lifetime` saves."
        )
    check_is_fitted(model)
    return model._hazards


def inputs_of(model: Any) -> Inputs:
    hazards_of(model)
    return model._inputs()


def with_quantity(rows: Rows, name: str, quantity: Quantity, given: Any, table: Rows) -> Rows:
    """`rows` and a checked column, from a number, a value for each row, or a column of `table`."""
    if isinstance(given, str):
        given = table[find_column(table.columns, given, f"It is named as {quantity.option}.")]
    if isinstance(given, pd.Series) or (is_lazy(given) and given.ndim == 1):
        return with_labels(rows, transform_blocks(quantity.of_column, given), name)
    if np.ndim(given):
        return with_labels(rows, quantity.of_column(pd.Series(given)).to_numpy(), name)
    return rows.assign(**{name: quantity.of_number(given)})


def _with_outcomes(name: Any, block: pd.DataFrame) -> pd.DataFrame:
    return block.assign(**{LABEL: Outcomes().of_rows(block[LABEL].rename(name))})
