"""`LifetimeScorecard`."""

import math
from collections.abc import Collection, Mapping
from functools import partial
from typing import Any, Self

import dask.dataframe as dd
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin

from loan_analytics.binning.binned_estimator import BinnedEstimator
from loan_analytics.binning.bins import Bins
from loan_analytics.binning.rules import locate_rules
from loan_analytics.binning.woe_binner import WoEBinner
from loan_analytics.cluster.partitions import Rows, is_lazy, transform_blocks
from loan_analytics.core.columns import (
    AGE,
    LABEL,
    TARGET,
    TERM,
    WEIGHT,
    as_list,
    companions,
    find_column,
)
from loan_analytics.core.errors import check_between, check_switch, check_whole
from loan_analytics.core.progress import step
from loan_analytics.core.values import Quantity
from loan_analytics.counts.labels import Outcomes
from loan_analytics.counts.outcomes import to_weights
from loan_analytics.estimators.base import (
    check_is_fitted,
    parameters_from,
    record_inputs,
    with_labels,
)
from loan_analytics.estimators.inputs import Inputs
from loan_analytics.lifetime.curves import LoanColumns, entry_column
from loan_analytics.lifetime.economy import Driver, Economy, Series, drivers_from
from loan_analytics.lifetime.fitting import HazardFitter
from loan_analytics.lifetime.hazards import Hazard, Hazards, Maturity
from loan_analytics.lifetime.losses import LossCard, fit_loss_card
from loan_analytics.lifetime.options import LOAN_ROLES, check_loan_columns
from loan_analytics.lifetime.outlook import hazards_of, with_quantity
from loan_analytics.models.binned_rows import PENALTY
from loan_analytics.models.cards import Scale

_OUTCOME = "__y__"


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
    _target = TARGET  # the label of the run that fitted it, by which ended loans are known
    _outcomes = Outcomes()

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

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        age: Any = None,
        entry: Any = None,
        start: Any = None,
        end: Any = None,
        term: Any = None,
        exposure: Any = None,
        lost: Any = None,
        economy: Mapping[str, Driver] | None = None,
    ) -> Self:
        """Learn the cards and their baselines. A loan is at risk from `entry` to `age`.

        Each keyword but `economy` is a value for each row, or names a column of `X`. Such a column
        is not learnt from, except that of the term.

        Parameters
        ----------
        X : pd.DataFrame | dd.DataFrame | array-like
            A row for each loan, with what was known of it by its entry.
        y : pd.Series | dd.Series | array-like
            1 for a default at `age`, 0 for repayment then, and blank while the loan is open.
        age : Series, array-like or str, optional
            Each loan's age in months when it ended, or was last seen.
        entry : Series, array-like or str, optional
            Its age when it was first seen. By default that is the column "entry", or else 0.
        start, end : Series, array-like or str, optional
            The dates on which it began, and ended or was last seen. `end` takes the place of `age`.
        term : Series, array-like or str, optional
            Its term in months or, with `start`, the date on which it matures.
        exposure, lost : Series, array-like or str, optional
            What a default owed, and what was lost of that in the end; blank in an open workout.
        economy : dict, optional
            From names to the `Driver`s that move the hazards and the losses. It needs `start`.

        Returns
        -------
        self
            The fitted model.
        """
        X = self._as_frame(X)
        entry = entry_column(X) if entry is None else entry
        given = dict(zip(LOAN_ROLES, [age, entry, start, end, term, exposure, lost], strict=True))
        check_loan_columns(given | {"economy": economy})
        named = {
            r: find_column(X.columns, each) for r, each in given.items() if isinstance(each, str)
        }
        barred = [name for role, name in named.items() if role != "term"]
        rows = self._training_rows(X.drop(columns=barred) if barred else X, y)
        names, rows = {}, rows.rename(columns={LABEL: _OUTCOME})
        for role, values in given.items():
            if values is not None:
                name = names[role] = named.get(role, f"__given {role}__")
                values = X[name] if role in named else values
                if name not in rows.columns:
                    rows = (
                        with_labels(rows, values, name)
                        if np.ndim(values)
                        else rows.assign(**{name: values})
                    )
        drivers = [Series.from_driver(*each) for each in drivers_from(economy).items()]
        columns = LoanColumns.of(rows, _OUTCOME, Outcomes(), names, drivers)
        rows = transform_blocks(columns.prepare, rows).drop(columns=barred)
        with step("Fitting LifetimeScorecard"):
            fit_on_lifetimes(self, rows, self._inputs_for(self._columns), columns, drivers)
        return self

    def cumulative_risk(self, X: Any, months: Any, *, age: Any = None) -> Rows:
        """Give the chance of default within each number of months.

        Any economy is at its training mean. For a date and scenarios, use `forecast`.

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
        if hazards.maturity and hazards.maturity.column:
            rows = with_quantity(rows, TERM, Quantity.months("term", 1), hazards.maturity.column, X)
        return transform_blocks(partial(hazards.risk_frame, horizons, age is None), rows)

    def table(self) -> pd.DataFrame:
        """Give both cards, as they would be printed.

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
        binning = hazards.repayment.binning.without_unused_values(self._bins_in_use())
        return super()._state() | {
            "default": hazards.default.state(),
            "repayment": hazards.repayment.state() | {"binning": binning.state()},
            "economy": hazards.economy.state(),
            "maturity": hazards.maturity
            and vars(hazards.maturity) | {"edges": hazards.maturity.edges.tolist()},
            "loss": hazards.loss and hazards.loss.state(),
            "outcomes": [[self._target], self._outcomes.bad, self._outcomes.good],
            "evidence": hazards.evidence,
        }

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self._check_options()
        scale, (first, last) = Scale(self.base_score, 1, self.pdo), state["evidence"]
        default = Hazard.restore(state["default"] | {"binning": state["binning"]}, scale)
        repayment = Hazard.restore(state["repayment"], scale)
        parts: dict[str, Any] = {"economy": Economy, "maturity": Maturity, "loss": LossCard}
        restored = {
            name: kind.restore(state[name]) for name, kind in parts.items() if state.get(name)
        }
        self._hazards = Hazards(default, repayment, (int(first), int(last)), **restored)
        (self._target,), bad, good = state.get("outcomes", [[TARGET], [], []])
        self._outcomes = Outcomes.from_options(bad, good)


def fit_on_lifetimes(
    model: LifetimeScorecard,
    rows: Rows,
    inputs: Inputs,
    columns: LoanColumns,
    drivers: list[Series],
    names: list[str] | None = None,
    vouched_for: Collection[str] = (),
) -> HazardFitter:
    """Fit on rows that `columns` prepared, and give what can fit other rows alike."""
    model._check_options()
    record_inputs(model, inputs)
    options = model.get_params() | {"special_codes": model._codes_with_bins(rows)}
    features = {name for history in inputs.histories.values() for name in history.names}
    kept = [
        name for name, rule in locate_rules(model.rules, rows.columns).items() if rule.get("keep")
    ]
    term = columns.names.get("term")
    term = None if "term" in columns.styles or companions([term]) else term
    fitter = HazardFitter(
        options, names, features, {*kept, *vouched_for, *as_list(term)}, drivers, term
    )
    model._hazards = fitter.fit(rows)
    model._binning = model._hazards.default.binning
    if columns.target != _OUTCOME:
        model._target, model._outcomes = columns.target, columns.outcomes
    return fitter


@parameters_from(LifetimeScorecard)
class LossScorecard(RegressorMixin, BinnedEstimator, BaseEstimator):
    """The share that a default loses, from a card on binned columns: a fractional logit.

    Shares below 0 and above 1 happen, and count in the mean.

    Parameters
    ----------
    max_columns : int, optional
        Choose at most this many columns.

    Examples
    --------
    >>> defaults = pd.DataFrame({"secured": ["yes", "no"] * 500})
    >>> card = LossScorecard().fit(defaults, [0.2, 0.8] * 500)
    >>> card.predict(defaults[:2]).round(1).tolist()
    [0.2, 0.8]
    """

    def __init__(
        self,
        *,
        rules: dict[str, Any] | None = None,
        special_codes: dict[str, Any] | None = None,
        max_columns: int | None = None,
        edges: dict[str, Any] | None = None,
        penalty: float = PENALTY,
    ) -> None:
        self.rules = rules
        self.special_codes = special_codes
        self.max_columns = max_columns
        self.edges = edges
        self.penalty = penalty

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Bin the columns, and learn how much each bin loses.

        Parameters
        ----------
        X : pd.DataFrame | dd.DataFrame | array-like
            A row for each default whose workout has closed.
        y : pd.Series | dd.Series | array-like
            The share of its exposure that was lost, such as 0.45.
        sample_weight : pd.Series | dd.Series | array-like, optional
            Each default's weight, such as its exposure.

        Returns
        -------
        self
            The fitted model.
        """
        check_between("penalty", self.penalty, 0)
        rows = self._training_rows(X, y, 1.0 if sample_weight is None else sample_weight)
        rows = transform_blocks(_with_shares, rows)
        options = self.get_params() | {"special_codes": self._codes_with_bins(rows)}
        self._card = fit_loss_card(rows, options, None)[0]
        self._binning = self._card.binning
        return self

    def predict(self, X: Any) -> np.ndarray | dd.Series:
        """Give the share that each loan would lose.

        Parameters
        ----------
        X : pd.DataFrame | dd.DataFrame | array-like
            Loans. Columns are found by their training names, and others are ignored.

        Returns
        -------
        np.ndarray | dd.Series
            A share for each row, lazy for dask input.
        """
        rows = self._match_columns(X)
        shares = transform_blocks(self._card.shares, rows)
        return shares if is_lazy(shares) else np.array(shares)

    def table(self) -> pd.DataFrame:
        """Give the card, as it would be printed.

        Returns
        -------
        pd.DataFrame
            A row for each bin: `column`, `bin`, its training `count`, their `share_lost`, and what
            it adds to the `log_odds` of that share.
        """
        check_is_fitted(self)
        return self._card.table()

    def _bins_in_use(self) -> list[Bins]:
        return self._card.log_odds.bins

    def _state(self) -> dict[str, Any]:
        return super()._state() | {"loss": self._card.state()}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self._card = LossCard.restore(state["loss"])


def _with_shares(block: pd.DataFrame) -> pd.DataFrame:
    shares = Quantity("y", "a share lost", -1e6, 1e6, fraction=True).of_column(
        block[LABEL].rename(None)
    )
    return block.assign(**{LABEL: shares, WEIGHT: to_weights(block[WEIGHT], "sample_weight")})
