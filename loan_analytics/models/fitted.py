"""How a job sees any fitted model of default risk, alone or at the end of a pipeline."""

from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

import loan_analytics
from loan_analytics.binning.binned_estimator import BinnedEstimator
from loan_analytics.binning.bins import Binning, BinNumbers, Bins
from loan_analytics.cluster.alignment import with_column
from loan_analytics.cluster.partitions import Rows, is_lazy, tally, transform_blocks
from loan_analytics.core.columns import LABEL, WEIGHT, match_column
from loan_analytics.core.errors import InputError, listing
from loan_analytics.counts.labels import Outcomes
from loan_analytics.counts.sketches import NumberSketch
from loan_analytics.estimators.base import TableEstimator, check_is_fitted, with_labels
from loan_analytics.estimators.inputs import Inputs
from loan_analytics.evaluation.risk_counts import FINE, RiskCounts
from loan_analytics.evaluation.stability import Baseline, ColumnBaseline
from loan_analytics.models.binned_rows import fit_logistic, with_ones
from loan_analytics.models.cards import REASONS, AdditiveModel, Card
from loan_analytics.models.input_check import InputCheck
from loan_analytics.models.kinds import STUDIED
from loan_analytics.models.policy import DevelopmentMetrics, Policy
from loan_analytics.models.risk_model import RiskModel, TableClassifier

# A fitted model as plain data. It must import neither scikit-learn nor Numba.


@dataclass(frozen=True, eq=False)
class Predictor:
    """All that a block step or an export needs of a model. `Fitted` gives it, and its rows."""

    inputs: Inputs
    # None where a block alone does not give the risks, as for a kNN. The results then come with the
    # block, each under `carried(name)`.
    log_odds: AdditiveModel | None
    card: Card | None
    policy: Policy
    baseline: Baseline

    @property
    def result_names(self) -> list[str]:
        return ["risk"] if self.card is None else ["risk", "points", *REASONS]

    def risks(self, found: BinNumbers) -> np.ndarray:
        if self.log_odds is None:
            return found.block[carried("risk")].to_numpy()
        return self.log_odds.risks(found)

    def results(self, found: BinNumbers) -> dict[str, Any]:
        """Give an array for each of `result_names`."""
        if self.log_odds is None:
            return {name: found.block[carried(name)].values for name in self.result_names}
        results = {"risk": self.risks(found)}
        if self.card is not None:
            results["points"] = self.card.points.evaluate(found)
            results |= self.card.reasons(found)
        return results

    def result_frame(self, block: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame(self.results(BinNumbers(block)), index=block.index)

    def count_spread(self, block: pd.DataFrame) -> list[np.ndarray]:
        """Give the counts from which `Baseline.drifts` follow."""
        found = BinNumbers(block)
        return self.baseline.count(found, self.risks(found))


def carried(result: str) -> str:
    return f"__{result}__"


class Fitted:
    """Outside a model's own classes, only this and the model file touch its private members.

    A job that wants risks alone takes `risks(X)`. One that counts more in the same pass sends
    `predictor` to the blocks of `rows(X)`, which hold the columns as the last step sees them; or
    `raw_predictor` to those of `raw_rows(X)`, which hold them as the user gave them. The two differ
    only for a pipeline.
    """

    def __init__(self, model: Any) -> None:
        self.model, self._steps = model, _steps(model)
        last = self._steps[-1]
        if not isinstance(last, TableClassifier):
            names = listing(kind.class_name for kind in STUDIED.values())
            raise InputError(
                f"{type(last).__name__} gives no risk for a loan table. Use one of {names}, or a "
                "pipeline that ends in one. For a LifetimeScorecard, use `forecast`; and for "
                "texts, `bayes MODEL --predict FILE`."
            )
        check_is_fitted(last)
        self._last = last
        self.log_odds: AdditiveModel | None = last._log_odds()  # of an additive model
        self.card: Card | None = last._card()  # of one that is told in points
        self.policy, self.development = last._policy, last._development
        binned = last if isinstance(last, RiskModel) else None
        self.binning: Binning | None = binned._binning if binned else None
        self.exclusion_reasons: dict[str, str] = binned._exclusion_reasons if binned else {}

    @property
    def inputs(self) -> Inputs:
        """The raw columns that it needs, and how to read them."""
        first = self._steps[0]
        if len(self._last.classes_) != 2:
            classes = listing(self._last.classes_)
            raise InputError(f"A risk needs two classes, and the model has {classes}.")
        if not hasattr(first, "feature_names_in_"):
            raise InputError(
                "This model was fitted on columns with no names, so none can be found."
            )
        own = isinstance(first, TableEstimator)
        return first._inputs() if own else Inputs(list(first.feature_names_in_))

    @property
    def baseline(self) -> Baseline:
        """Give the baseline of the columns that count."""
        return self._last._baseline().within(self._last._needed())

    @property
    def predictor(self) -> Predictor:
        return Predictor(self.inputs, self.log_odds, self.card, self.policy, self.baseline)

    @property
    def raw_predictor(self) -> Predictor:
        log_odds = self.log_odds if len(self._steps) == 1 else None
        baseline = Baseline(_raw_baselines(self._steps), self.baseline.risks)
        return Predictor(self.inputs, log_odds, self.card, self.policy, baseline)

    def with_policy(
        self, *, policy: Policy | None = None, development: DevelopmentMetrics | None = None
    ) -> Any:
        """Make a copy of the model that carries this policy and these figures."""
        last = copy(self._last)
        last._policy, last._development = policy or self.policy, development or self.development
        if development is None and last._policy.grades != self.policy.grades:
            last._development = replace(self.development, grade_mix=None)  # it was of other grades
        return _ending_in(last, self.model)

    def recalibrated(self, intercept: float, slope: float) -> Any:
        """Make a copy of the model whose log-odds are intercept + slope * this one's."""
        last = copy(self._last)
        last._recalibrate(intercept, slope)
        last._development = replace(self.development, grade_mix=None)  # loans now change grade
        return _ending_in(last, self.model)

    def check_recalibrates(self) -> None:
        """A kind of model that cannot says so, before any loan is read."""
        self.recalibrated(0.0, 1.0)

    def risks(self, X: Any) -> Any:
        """Give the risks, as a lazy Series for dask input and as an array for any other."""
        shares = self.model.predict_proba(X)
        return shares.iloc[:, -1] if is_lazy(shares) else shares[:, -1]

    def free_workers(self) -> None:
        """Drop the trees that the workers keep for a kNN model's next prediction."""
        if shards := getattr(self._last, "_shards", None):
            shards.free_workers()

    def rows(self, X: Any, columns: list[str] | None = None) -> Rows:
        """Give `predictor` its rows: these of the last step's columns, or those that count."""
        rows = X
        for step in self._steps[:-1]:
            rows = step.transform(rows)
        rows = self._last._match_columns(rows, columns)
        if self.log_odds is None:
            return with_column(rows, carried("risk"), self.risks(X))
        return rows

    def raw_inputs(self, X: Any) -> Rows:
        """Give the inputs by their training names, with codes blank."""
        first = self._steps[0]
        return first._match_columns(X) if isinstance(first, TableEstimator) else X

    def check_input(self, X: Any, name: str = "the model") -> None:
        """Refuse columns in other units, and tell of unfamiliar values, in a pass of its own."""
        check = InputCheck(_raw_baselines(self._steps))
        check.judge(tally(check.count_block, self.raw_inputs(X)), name)

    def raw_rows(self, X: Any) -> Rows:
        """Give `raw_predictor` its rows: the raw inputs, and any results that they cannot give."""
        if len(self._steps) == 1:
            return self.rows(X)
        rows = self.raw_inputs(X)
        if self.log_odds is None:
            return with_column(rows, carried("risk"), self.risks(X))
        results = transform_blocks(self.predictor.result_frame, self.rows(X))
        for name in results.columns:
            rows = with_column(rows, carried(name), results[name])
        return rows

    def column_names(self, baseline: Baseline) -> list[str]:
        """Give the user's names for the columns. A pipeline passes on arrays, which have none."""
        own = [bins.name for bins in baseline.bins]
        given = getattr(self._steps[0], "feature_names_in_", [])
        if hasattr(self._last, "feature_names_in_") or len(given) != self._last.n_features_in_:
            return own
        renamed = dict(zip(self._last._columns, given, strict=True))
        return [renamed.get(name, name) for name in own]

    def stability(self, X: Any) -> pd.Series:
        columns = self._columns_in(X)
        baseline = self._last._baseline().within(columns)
        predictor = Predictor(Inputs(columns), self.log_odds, self.card, self.policy, baseline)
        build = partial(self.rows, X, columns)
        counts = tally(predictor.count_spread, build if is_lazy(X) else build())
        names = self.column_names(baseline)
        index = ["(score)" if "score" in names else "score", *names]
        return pd.Series([drift.psi for drift in baseline.drifts(counts)], index, name="psi")

    def _columns_in(self, X: Any) -> list[str]:
        """Give the last step's columns that count, and those of its others that `X` has."""
        needed, has = set(self._last._needed()), getattr(X, "columns", None)
        if len(self._steps) > 1 or has is None or not hasattr(self._last, "feature_names_in_"):
            return self._last._columns
        return [n for n in self._last._columns if n in needed or match_column(has, n) is not None]


def stability(model: Any, X: Any) -> pd.Series:
    """Compute the population stability index (PSI) of new rows against the training rows.

    Below 0.1 is commonly read as stable, and above 0.25 as a real shift.

    Parameters
    ----------
    model : estimator | Pipeline
        A fitted model of default risk.
    X : pd.DataFrame | dd.DataFrame | array-like
        The new applications. They need no label.

    Returns
    -------
    pd.Series
        The PSI of the "score", over the deciles of the training risks, and then of each training
        column that `X` has, over its bins.

    Examples
    --------
    >>> from loan_analytics import Scorecard
    >>> loans = pd.DataFrame({"home": ["own"] * 100 + ["rent"] * 100})
    >>> card = Scorecard().fit(loans, [1] * 10 + [0] * 90 + [1] * 40 + [0] * 60)
    >>> stability(card, loans[75:]).round(2).to_dict()
    {'score': 0.42, 'home': 0.42}
    """
    return Fitted(model).stability(X)


def _raw_baselines(steps: list[Any]) -> list[ColumnBaseline]:
    """Give the baselines of the raw columns that count. A step that is not ours hides them."""
    first, *later = steps
    if later and isinstance(first, loan_analytics.MinMaxScaler):
        scaled = [column for column in _raw_baselines(later) if not column.bins.derived]
        return [_unscaled(c, first, later[0]._columns.index(c.bins.name)) for c in scaled]
    if isinstance(first, BinnedEstimator):
        in_use = {bins.name for bins in first._bins_in_use()}
        columns = [column for column in first._binning.columns if column.bins.name in in_use]
        return [ColumnBaseline.from_binned(column) for column in columns]
    return first._baseline().columns if isinstance(first, TableClassifier) else []


def _unscaled(
    column: ColumnBaseline, scaler: "loan_analytics.MinMaxScaler", place: int
) -> ColumnBaseline:
    low, high = np.nan_to_num([scaler.data_min_[place], scaler.data_max_[place]])
    span = high - low or 1.0
    # Rounding must not move a value that lies on an edge below it.
    edges = low + (np.asarray(column.bins.edges) - 1e-9) * span
    counts = np.append(column.counts[: len(edges) + 1], column.counts[-1])
    fill = None if column.fill is None else low + column.fill * span
    ends = NumberSketch.from_values(np.linspace(low, high, 100 if len(edges) > 4 else 1))
    bins = Bins(scaler._columns[place], edges)
    return replace(column, bins=bins, counts=counts, fill=fill, limits=ends.limits())


def is_pipeline(model: Any) -> bool:
    """Tell whether it is a pipeline, without importing scikit-learn for one of our estimators."""
    if isinstance(model, TableEstimator):
        return False
    from sklearn.pipeline import Pipeline

    return isinstance(model, Pipeline)


def _ending_in(last: Any, model: Any) -> Any:
    if not is_pipeline(model):
        return last
    from sklearn.pipeline import Pipeline

    *before, (name, end) = model.steps
    return Pipeline([*before, (name, _ending_in(last, end))])


def _steps(model: Any) -> list[Any]:
    if not is_pipeline(model):
        return [] if model in (None, "passthrough") else [model]
    return [inner for _, step in model.steps for inner in _steps(step)]


# `recalibrate`: a new intercept and slope on a model's log-odds.

_LEAST_SLOPE = 1e-6  # less is rounding
_LEAST_RISK = 1e-15


def recalibrate(model: Any, X: Any, y: Any) -> Any:
    """Make a copy of the model whose risks fit these loans, and rank any loans as before.

    Its log-odds are a + b × the model's, with the a and b of greatest likelihood. It reads the
    loans once. A slope b that is not positive is refused, as it would reverse the ranking.

    Parameters
    ----------
    model : estimator | Pipeline
        A fitted model of default risk, other than a `KNNClassifier`. It is left as it is.
    X : pd.DataFrame | dd.DataFrame | array-like
        Recent loans whose outcomes are known.
    y : pd.Series | dd.Series | array-like
        Their labels, with the two values that the model was fitted on.

    Returns
    -------
    estimator | Pipeline
        The copy, with the same cut-off and grades. A card of whole points keeps its points, and
        gets a new `base_odds` and `pdo`.

    Examples
    --------
    >>> from loan_analytics import Scorecard
    >>> loans = pd.DataFrame({"home": ["own"] * 100 + ["rent"] * 100})
    >>> card = Scorecard().fit(loans, [1] * 10 + [0] * 90 + [1] * 40 + [0] * 60)
    >>> worse = recalibrate(card, loans, [1] * 20 + [0] * 80 + [1] * 50 + [0] * 50)
    >>> worse.predict_proba(pd.DataFrame({"home": ["own", "rent"]}))[:, 1].round(2).tolist()
    [0.2, 0.5]
    """
    fitted = Fitted(model)
    fitted.check_recalibrates()
    good, bad = fitted.model.classes_.tolist()
    fitted.check_input(X)

    def build() -> Rows:
        risks = fitted.risks(X)
        return with_labels((risks if is_lazy(risks) else pd.Series(risks)).to_frame("risk"), y)

    count = partial(_count_block, Outcomes.from_options([bad], [good]))
    intercept, slope = fit_recalibration(tally(count, build if is_lazy(X) else build()))
    return fitted.recalibrated(intercept, slope)


def fit_recalibration(counts: RiskCounts) -> tuple[float, float]:
    """Fit the recalibration's intercept and slope."""
    outcomes = counts.with_outcome().outcomes
    goods, bads = outcomes.goods, outcomes.bads
    _check_overlap(goods, bads)
    log_odds = logit((outcomes.expected / outcomes.known).clip(_LEAST_RISK, 1 - _LEAST_RISK))
    centre = np.average(log_odds, weights=outcomes.known)
    cells = pd.DataFrame(
        {
            "log_odds": np.tile(log_odds - centre, 2),
            LABEL: np.repeat([0, 1], len(log_odds)),
            WEIGHT: np.append(goods, bads),
        }
    )
    start = np.array([np.log(bads.sum() / goods.sum()), 0.0])
    design = partial(with_ones, itemgetter("log_odds"))
    level, slope = fit_logistic(cells, design, start, 1e-9, np.zeros(1)).point.tolist()
    if slope < _LEAST_SLOPE:
        raise InputError(
            "Cannot recalibrate: the slope is not positive, so on these loans a higher risk does "
            "not mean more defaults. Check which label means default, or fit a new model."
        )
    return float(level - slope * centre), slope


def _check_overlap(goods: np.ndarray, bads: np.ndarray) -> None:
    if not goods.any() or not bads.any():
        raise InputError(
            f"Recalibrating needs both outcomes, but these loans have {bads.sum():,.0f} defaults "
            f"and {goods.sum():,.0f} repaid. Use more loans, or older ones."
        )
    if len(goods) == 1:
        raise InputError(
            "Cannot recalibrate: all these loans have one risk, which gives no slope. Use loans "
            "that differ."
        )
    if np.flatnonzero(goods)[-1] <= np.flatnonzero(bads)[0]:
        raise InputError(
            "Cannot recalibrate: no repaid loan here is riskier than any default, so the slope "
            "would be infinite. Use more loans."
        )


def _count_block(outcomes: Outcomes, block: pd.DataFrame) -> RiskCounts:
    risks, labels = block["risk"].to_numpy(), outcomes.of_rows(block[LABEL])
    if np.isnan(labels).any():
        other = block[LABEL][np.isnan(labels)].iloc[0]
        raise InputError(
            f"The model's labels are {listing([*outcomes.good, *outcomes.bad])}, but y has "
            f"{'a blank' if pd.isna(other) else listing([other])}. Recode the labels and leave out "
            "the loans with no outcome, as label_defaults does."
        )
    return RiskCounts.from_risks(risks, labels, most_cells=FINE)
