"""Keep training rows as bin numbers, choose their columns, and fit a logistic regression."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import scipy.linalg
from scipy.special import expit

from loan_analytics.binning.bins import BinnedColumn, Binning, BinNumbers, Bins
from loan_analytics.binning.evidence import weights_of
from loan_analytics.cluster.computing import persist
from loan_analytics.cluster.partitions import Rows, is_lazy, tally, transform_blocks
from loan_analytics.core.columns import LABEL, TIME_AT_RISK, WEIGHT, companions
from loan_analytics.core.errors import InputError
from loan_analytics.counts.labels import class_codes
from loan_analytics.evaluation.risk_counts import RiskCounts
from loan_analytics.models.cards import AdditiveModel, Term

# Logistic regression by Newton steps, each one pass of sums over the partitions.

# For a block, gives the inputs of any run of its rows: a row of ones, then a row for each input.
Design = Callable[[pd.DataFrame], Callable[[slice], np.ndarray]]
# The loss, its gradient and its Hessian.
Sums = tuple[float, np.ndarray, np.ndarray]

_CACHED_ROWS = 4096
_MOST_PASSES = 50
_TOLERANCE = 1e-4


@dataclass(frozen=True, eq=False)
class Regression:
    point: np.ndarray  # the intercept, and then the coefficients
    # Near it, the penalised loss is x' hessian x / 2 - linear_term' x.
    hessian: np.ndarray
    linear_term: np.ndarray

    def profiled(self) -> tuple[np.ndarray, np.ndarray]:
        """Give the coefficients' Hessian and linear term, with the intercept at its optimum."""
        on_intercept = self.hessian[1:, 0] / self.hessian[0, 0]
        hessian = self.hessian[1:, 1:] - np.outer(on_intercept, self.hessian[0, 1:])
        return hessian, self.linear_term[1:] - on_intercept * self.linear_term[0]


def fit_logistic(
    rows: Rows, design: Design, start: np.ndarray, penalty: float, floors: np.ndarray
) -> Regression:
    return minimise(partial(logistic_sums, rows, design), start, penalty, floors)


def logistic_sums(rows: Rows, design: Design, point: np.ndarray) -> Sums:
    return tally(partial(newton_sums, design, point), rows)


def minimise(
    sums_at: Callable[[np.ndarray], Sums],
    start: np.ndarray,
    penalty: np.ndarray | float,
    floors: np.ndarray,
    optimism: np.ndarray | float = 0.0,
) -> Regression:
    """Minimise a loss under an L2 penalty, with no coefficient below its floor.

    `optimism` is the log-likelihood that a unit of each coefficient gains only on these rows.
    """
    ridge = np.append(1e-9, np.full(len(start) - 1, penalty))
    point, best_loss = start, np.inf
    best = Regression(start, np.diag(ridge), ridge * start)
    for _ in range(_MOST_PASSES):
        loss, gradient, hessian = sums_at(point)
        loss += ridge @ point**2 / 2 + (optimism * point).sum()
        gradient = gradient + optimism
        if loss > best_loss * (1 + 1e-12):
            point = (point + best.point) / 2  # the step overshot
            continue
        best = Regression(point, hessian + np.diag(ridge), hessian @ point - gradient)
        point, best_loss = _bounded_step(best, floors), loss
        # Newton's error squares with each step, so this one lands within about 1e-8.
        if np.abs(point - best.point).max() < _TOLERANCE:
            return replace(best, point=point)
    return best


def fit_platt(
    rows: Rows, log_odds: Callable[[pd.DataFrame], np.ndarray], start: float
) -> np.ndarray:
    """Fit Platt's calibration: the intercept and slope that turn a score into true log-odds."""
    design = partial(with_ones, log_odds)
    return fit_logistic(rows, design, np.array([start, 0.0]), 0.1, np.zeros(1)).point


def cached_parts(design: Design, block: pd.DataFrame) -> Iterator[tuple[Any, Any, Any]]:
    """Give the inputs, labels and weights of runs of rows that fit the processor's cache."""
    inputs, labels, weights = design(block), block[LABEL].to_numpy(), weights_of(block)
    for start in range(0, len(block), _CACHED_ROWS):
        part = slice(start, start + _CACHED_ROWS)
        yield inputs(part), labels[part], 1.0 if weights is None else weights[part]


def newton_sums(design: Design, point: np.ndarray, block: pd.DataFrame) -> Sums:
    loss, gradient, hessian = 0.0, np.zeros(len(point)), np.zeros((len(point), len(point)))
    for inputs, labels, weight in cached_parts(design, block):
        log_odds = point @ inputs
        risk = expit(log_odds)
        loss += float((weight * (np.logaddexp(0, log_odds) - labels * log_odds)).sum())
        gradient += inputs @ (weight * (risk - labels))
        inputs *= np.sqrt(weight * risk * (1 - risk))
        hessian += inputs @ inputs.T
    return loss, gradient, hessian


def with_ones(log_odds: Callable[[pd.DataFrame], np.ndarray], block: pd.DataFrame) -> Any:
    """Serve as the `Design` of an intercept and a slope, once `log_odds` is bound."""
    inputs = np.vstack([np.ones(len(block)), log_odds(block)])
    return lambda part: inputs[:, part]


def fit_quadratic(hessian: np.ndarray, linear_term: np.ndarray) -> np.ndarray:
    """Minimise x' hessian x / 2 - linear_term' x, with no coefficient below 0."""
    from scipy.optimize import nnls  # slow to import, and workers never need it

    root = scipy.linalg.cholesky(hessian)
    target = scipy.linalg.solve_triangular(root, linear_term, "T")
    return nnls(root, target, maxiter=100 * (1 + len(target)))[0]


def _bounded_step(near: Regression, floors: np.ndarray) -> np.ndarray:
    """Give the minimum of the quadratic model, with only the intercept free of a floor."""
    coefficients = floors
    if len(floors):
        hessian, linear_term = near.profiled()
        coefficients = floors + fit_quadratic(hessian, linear_term - hessian @ floors)
    intercept = (near.linear_term[0] - near.hessian[0, 1:] @ coefficients) / near.hessian[0, 0]
    return np.append(intercept, coefficients)


PENALTY = 5.0
NO_LINK = "no link to default beyond chance"
# In log-odds, from the best bin to the worst, for a column that the rules keep.
_LEAST_SPREAD = 0.05


@dataclass(frozen=True, eq=False)
class BinnedRows:
    """A place is an index into `used`."""

    binning: Binning
    raw: Rows
    used: list[BinnedColumn]  # the columns that tell anything
    codes: Rows  # their bins, and then the label as 0 or 1, and any weight or ages
    _regressions: dict[Any, Regression] = field(default_factory=dict)

    @classmethod
    def from_raw(cls, raw: Rows, binning: Binning) -> "BinnedRows":
        used = [column for column in binning.columns if column.admitted and _spread(column) > 1e-9]
        return cls(binning, raw, used, encode(raw, [column.bins for column in used], binning))

    def without(self, name: str) -> "BinnedRows":
        """Leave out a column that is in use. The plain regression starts from where it was."""
        place = [column.bins.name for column in self.used].index(name)
        columns = [column for column in self.binning.columns if column is not self.used[place]]
        used = [*self.used[:place], *self.used[place + 1 :]]
        codes = transform_blocks(partial(_without_place, place), self.codes)
        fewer = BinnedRows(replace(self.binning, columns=columns), self.raw, used, codes)
        places, start = tuple(range(len(used))), np.delete(self.regress(PENALTY).point, place + 1)
        sums_at = partial(fewer.sums_at, fewer.design(places))
        fewer._regressions[PENALTY, places] = fewer.regress_with(
            sums_at, PENALTY, places, start=start
        )
        return fewer

    @property
    def prior_log_odds(self) -> float:
        goods, bads = self.binning.totals
        return float(np.log(bads / goods))

    @property
    def kept(self) -> list[int]:
        """The places that the rules force into the model."""
        return [place for place, column in enumerate(self.used) if column.rule.keep]

    def design(self, places: Sequence[int]) -> Design:
        """Make the inputs: minus the weights of evidence, so that more always means riskier."""
        return partial(_inputs, {place: -self.used[place].woe for place in places})

    @cached_property
    def correlations(self) -> np.ndarray:
        """The correlations between the weights of evidence of all places."""
        # At zero, the Hessian holds the sums of products that correlations are made of.
        design, origin = self.design(range(len(self.used))), np.zeros(len(self.used) + 1)
        return as_correlations(logistic_sums(self.codes, design, origin)[2])

    def regress(self, penalty: float, places: Sequence[int] | None = None) -> Regression:
        """Regress on these places, or on all. Models that share these rows share the result."""
        places = tuple(range(len(self.used)) if places is None else places)
        if (penalty, places) not in self._regressions:
            sums_at = partial(self.sums_at, self.design(places))
            self._regressions[penalty, places] = self.regress_with(sums_at, penalty, places)
        return self._regressions[penalty, places]

    def regress_with(
        self,
        sums_at: Callable[[np.ndarray], Sums],
        penalty: float,
        places: Sequence[int],
        further: Sequence[tuple[float, float]] = (),
        start: np.ndarray | None = None,
    ) -> Regression:
        """Minimise a loss of these places, and of `further` inputs with a penalty and a floor."""
        own = [
            (penalty + c.extra_penalty, c.rule.keep * _LEAST_SPREAD / _spread(c), self._optimism(c))
            for c in (self.used[place] for place in places)
        ]
        penalties, floors, optimism = np.reshape(
            [*own, *((*each, 0) for each in further)], (-1, 3)
        ).T
        start = np.array([self.prior_log_odds, *floors.clip(0)]) if start is None else start
        return minimise(sums_at, start, penalties, floors, np.append(0, optimism))

    def _optimism(self, column: BinnedColumn) -> float:
        """Estimate the optimism, without which a coefficient would undo the column's shrinkage."""
        log_odds = self.prior_log_odds - column.woe
        luck = column.counts.sum(axis=1) * (expit(log_odds + column.shrinkage) - expit(log_odds))
        return float(-column.woe @ luck) * self.binning.regression_scale

    def sums_at(self, design: Design, point: np.ndarray) -> Sums:
        """Give the sums of the loss that `regress` minimises."""
        return logistic_sums(self.codes, design, point)

    def sum_of(self, intercept: float, coefficients: dict[int, float]) -> AdditiveModel:
        """Make a term for every column, with zeros for those with no place in `coefficients`."""
        own = {self.used[place]: coefficient for place, coefficient in coefficients.items()}
        terms = [Term((c.bins,), -own.get(c, 0.0) * c.woe, c.counts) for c in self.binning.columns]
        return AdditiveModel(float(intercept), terms)

    def count_risks(self, log_odds: AdditiveModel) -> RiskCounts:
        return count_risks(self.codes, [column.bins for column in self.used], log_odds)

    def exclusion_reasons(self) -> dict[str, str]:
        """Say why each unused column was left out."""
        used = set(self.used)
        return {column.bins.name: NO_LINK for column in self.binning.columns if column not in used}


def encode(raw: Rows, bins: list[Bins], binning: Binning) -> Rows:
    """Keep the rows' bin numbers, labels and weights in memory."""
    codes = transform_blocks(partial(_encode, bins, binning.classes, binning.regression_scale), raw)
    return persist(codes)[0] if is_lazy(codes) else codes


def count_risks(codes: Rows, bins: list[Bins], log_odds: AdditiveModel) -> RiskCounts:
    """Count the risks of rows that were encoded with these bins."""
    return tally(partial(_count_risks, bins, log_odds), codes)


def bin_numbers(block: pd.DataFrame, width: int) -> np.ndarray:
    """Give the bin numbers, with a row for each column."""
    return block.iloc[:, :width].to_numpy().T


def as_correlations(products: np.ndarray) -> np.ndarray:
    """Turn the sums of products of a column of ones and some others into correlations."""
    means = products[0, 1:] / products[0, 0]
    covariances = products[1:, 1:] / products[0, 0] - np.outer(means, means)
    spreads = np.sqrt(covariances.diagonal().clip(1e-300))
    return covariances / np.outer(spreads, spreads)


def _spread(column: BinnedColumn) -> float:
    return float(np.ptp(column.woe[column.counts.any(axis=1)]))


def _encode(
    bins: list[Bins], classes: np.ndarray, scale: float, block: pd.DataFrame
) -> pd.DataFrame:
    codes = np.empty((len(bins), len(block)), np.min_scalar_type(max(map(len, bins), default=0)))
    for out, column in zip(codes, bins, strict=True):
        out[:] = column.assign(column.values_in(block))
    encoded = pd.DataFrame(codes.T, columns=[column.name for column in bins], copy=False)
    encoded[LABEL] = (class_codes(block[LABEL], classes) == 1).astype(np.int8)
    if (weights := weights_of(block)) is not None:
        encoded[WEIGHT] = scale * weights
    others = [n for n in companions(block) if n not in (LABEL, WEIGHT, TIME_AT_RISK)]
    return encoded.assign(**{name: block[name].to_numpy() for name in others})


def _without_place(place: int, codes: pd.DataFrame) -> pd.DataFrame:
    return codes.drop(columns=codes.columns[place])


def _inputs(tables: dict[int, np.ndarray], block: pd.DataFrame) -> Callable[[slice], np.ndarray]:
    codes = bin_numbers(block, max(tables, default=-1) + 1)

    def inputs_of(part: slice) -> np.ndarray:
        own = codes[:, part]
        inputs = np.empty((len(tables) + 1, own.shape[1]))
        inputs[0] = 1
        for out, (place, table) in zip(inputs[1:], tables.items(), strict=True):
            table.take(own[place], out=out, mode="clip")
        return inputs

    return inputs_of


def _count_risks(bins: list[Bins], log_odds: AdditiveModel, block: pd.DataFrame) -> RiskCounts:
    found = BinNumbers(block)
    found.update(zip(bins, bin_numbers(block, len(bins)), strict=True))
    weights = weights_of(block)
    labels = block[LABEL].to_numpy()
    return RiskCounts.rounded(log_odds.risks(found), labels, 1 if weights is None else weights)


# Choose a card's columns one at a time, on the quadratic model around the fit of all of them.
#
# That model needs no pass over the rows beyond those of the fit.

MOST_CORRELATION = 0.7
_LEAST_GAIN = 1.0  # in log-likelihood
_FEATURE_PENALTY = 75.0  # for a history's features, on top of the model's own
_LEAST_FEATURE_GAIN = 0.75
NO_GAIN = "adds nothing to the other columns"


def select_columns(
    rows: BinnedRows, penalty: float, most: int | None
) -> tuple[list[int], dict[str, str]]:
    """Give the chosen places, in the table's order, and why each other place is not."""
    names = [column.bins.name for column in rows.used]
    if most is None or not names:
        return list(range(len(names))), {}
    if len(chosen := rows.kept) > most:
        raise InputError(f"The rules keep {len(chosen)} columns, but max_columns is {most}.")
    correlated = np.abs(rows.correlations) > MOST_CORRELATION
    hessian, linear_term = rows.regress(penalty).profiled()
    while True:
        gains = _gains(hessian, linear_term, chosen, rows.kept)
        gains[correlated[chosen].any(axis=0)] = 0
        if len(chosen) == most or gains.max() < _LEAST_GAIN:
            break
        chosen.append(int(gains.argmax()))
    exclusion_reasons = {}
    for place in sorted(set(range(len(names))) - set(chosen)):
        twin = next((names[other] for other in chosen if correlated[place, other]), None)
        weaker = "beyond max_columns" if gains[place] >= _LEAST_GAIN else NO_GAIN
        exclusion_reasons[names[place]] = weaker if twin is None else f"nearly repeats {twin}"
    return sorted(chosen), exclusion_reasons


def admit_features(
    rows_for: Callable[[Binning], BinnedRows], binning: Binning, features: Collection[str]
) -> Binning:
    """Shrink a history's features, and keep those that add to the other columns, one at a time.

    They are many, weak and alike, so together they would overfit. A strict test alone does not mend
    that: it passes the luckiest few, at their full weight. A rule can vouch for a feature.
    """
    columns = [
        replace(column, extra_penalty=_FEATURE_PENALTY) if column.bins.name in features else column
        for column in binning.columns
    ]
    refused = {c for c in columns if c.extra_penalty and not (c.rule.keep or c.rule.gives_bins)}
    rows = rows_for(replace(binning, columns=columns))
    if refused.intersection(rows.used):
        regression = rows.regress(PENALTY)
        hessian, linear_term = regression.profiled()
        on_trial = np.array([column in refused for column in rows.used])
        chosen = np.flatnonzero(~on_trial & (regression.point[1:] > 0)).tolist()
        while True:
            gains = _gains(hessian, linear_term, chosen, chosen) * on_trial
            if gains.max() < _LEAST_FEATURE_GAIN:
                break
            chosen.append(int(gains.argmax()))
        refused -= {rows.used[place] for place in chosen}
    kept = [column for column in columns if column not in refused]
    return replace(binning, columns=kept or columns[:1])  # a model needs a column


def _gains(
    hessian: np.ndarray, linear_term: np.ndarray, chosen: list[int], kept: list[int]
) -> np.ndarray:
    """Give what adding each column would gain, or 0 if a coefficient would get the wrong sign."""
    inverse = np.linalg.inv(hessian[np.ix_(chosen, chosen)])
    coefficients = inverse @ linear_term[chosen]
    projection = inverse @ hessian[chosen]  # of each column on the chosen ones
    information = hessian.diagonal() - (hessian[chosen] * projection).sum(axis=0)
    information = np.maximum(information, 1e-9)
    added = (linear_term - coefficients @ hessian[chosen]) / information  # its own coefficient
    others = (coefficients[:, None] - projection * added)[len(kept) :]
    right_signs = (added > 0) & (others > 0).all(axis=0)
    # Rounded, so that the order of a sum over partitions cannot decide between equal columns.
    gains = np.where(right_signs, added**2 * information / 2, 0).round(6)
    gains[chosen] = 0
    return gains


# The standard errors and variance inflation factors of a regression's coefficients.

_NEARLY_ZERO = 1e-12  # keeps identical columns from making a matrix singular


def standard_errors_and_vif(rows: BinnedRows, places: list[int], point: np.ndarray) -> np.ndarray:
    """Give each place's standard error and variance inflation factor."""
    sampled = bool((rows.binning.effective_per_weight != 1).any())
    sums = tally(partial(_sums, rows.design(places), point, sampled), rows.codes)
    covariance = _inverse(sums[1])
    if sampled:  # the sandwich estimate, since a weight is then no number of loans
        covariance = covariance @ sums[2] @ covariance
    vif = _inverse(as_correlations(sums[0])).diagonal()
    return np.column_stack([np.sqrt(np.abs(covariance.diagonal()[1:])), vif])


def _inverse(matrix: np.ndarray) -> np.ndarray:
    return np.linalg.inv(matrix + np.diag(_NEARLY_ZERO * matrix.diagonal() + 1e-300))


def _sums(design: Design, point: np.ndarray, sampled: bool, block: pd.DataFrame) -> np.ndarray:
    """Sum the inputs' products: plain, by the risk's variance, and by squared residuals."""
    sums = np.zeros((2 + sampled, len(point), len(point)))
    for inputs, labels, weight in cached_parts(design, block):
        risk = expit(point @ inputs)
        factors = [weight, weight * risk * (1 - risk), (weight * (labels - risk)) ** 2]
        for total, factor in zip(sums, factors, strict=False):
            scaled = inputs * np.sqrt(factor)
            total += scaled @ scaled.T
    return sums
