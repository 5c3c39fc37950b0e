"""Training rows reduced to their bin numbers and kept in memory, for the passes that follow."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from loan_analytics.binning.binned_columns import BinnedColumn, Binning
from loan_analytics.binning.bins import BinNumbers, Bins
from loan_analytics.binning.sample_weights import weights_of
from loan_analytics.cluster.computing import persist
from loan_analytics.cluster.partitions import Rows, is_lazy, tally, transform_blocks
from loan_analytics.core.columns import AGE, ENTRY, LABEL, WEIGHT
from loan_analytics.counts.labels import class_codes
from loan_analytics.evaluation.risk_counts import RiskCounts
from loan_analytics.models.logistic import Design, Regression, Sums, logistic_sums, minimise
from loan_analytics.models.terms import AdditiveModel, Term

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

    @property
    def prior_log_odds(self) -> float:
        goods, bads = self.binning.totals
        return float(np.log(bads / goods))

    @property
    def kept(self) -> list[int]:
        """The places that the rules force into the model."""
        return [place for place, column in enumerate(self.used) if column.rule.keep]

    def design(self, places: Sequence[int]) -> Design:
        """The inputs are minus the weights of evidence, so that more always means riskier."""
        return partial(_inputs, {place: -self.used[place].woe for place in places})

    @cached_property
    def correlations(self) -> np.ndarray:
        """Between the weights of evidence of all places."""
        # At zero, the Hessian holds the sums of products that correlations are made of.
        design, origin = self.design(range(len(self.used))), np.zeros(len(self.used) + 1)
        return as_correlations(logistic_sums(self.codes, design, origin)[2])

    def regress(self, penalty: float, places: Sequence[int] | None = None) -> Regression:
        """On these places, or on all. Models that share these rows share the result."""
        places = tuple(range(len(self.used)) if places is None else places)
        if (penalty, places) not in self._regressions:
            columns = [self.used[place] for place in places]
            floors = [column.rule.keep * _LEAST_SPREAD / _spread(column) for column in columns]
            start = np.array([self.prior_log_odds, *floors])
            design, optimism = self.design(places), np.array([0, *map(self._optimism, columns)])
            penalties = penalty + np.array([column.extra_penalty for column in columns])
            fitted = minimise(partial(self.sums_at, design), start, penalties, start[1:], optimism)
            self._regressions[penalty, places] = fitted
        return self._regressions[penalty, places]

    def _optimism(self, column: BinnedColumn) -> float:
        """Without it, a coefficient would grow until it had undone the column's shrinkage."""
        log_odds = self.prior_log_odds - column.woe
        luck = column.counts.sum(axis=1) * (expit(log_odds + column.shrinkage) - expit(log_odds))
        return float(-column.woe @ luck) * self.binning.regression_scale

    def sums_at(self, design: Design, point: np.ndarray) -> Sums:
        """Of the loss that `regress` minimises."""
        return logistic_sums(self.codes, design, point)

    def sum_of(self, intercept: float, coefficients: dict[int, float]) -> AdditiveModel:
        """A term for every column, with zeros for those that have no place in `coefficients`."""
        own = {self.used[place]: coefficient for place, coefficient in coefficients.items()}
        terms = [Term((c.bins,), -own.get(c, 0.0) * c.woe, c.counts) for c in self.binning.columns]
        return AdditiveModel(float(intercept), terms)

    def count_risks(self, log_odds: AdditiveModel) -> RiskCounts:
        return count_risks(self.codes, [column.bins for column in self.used], log_odds)

    def exclusion_reasons(self) -> dict[str, str]:
        """Why each column that is not used is not."""
        used = set(self.used)
        return {column.bins.name: NO_LINK for column in self.binning.columns if column not in used}


def encode(raw: Rows, bins: list[Bins], binning: Binning) -> Rows:
    """The rows' bin numbers, labels and weights, kept in memory."""
    codes = transform_blocks(partial(_encode, bins, binning.classes, binning.regression_scale), raw)
    return persist(codes)[0] if is_lazy(codes) else codes


def count_risks(codes: Rows, bins: list[Bins], log_odds: AdditiveModel) -> RiskCounts:
    """Of rows that were encoded with these bins."""
    return tally(partial(_count_risks, bins, log_odds), codes)


def bin_numbers(block: pd.DataFrame, width: int) -> np.ndarray:
    """A row for each column."""
    return block.iloc[:, :width].to_numpy().T


def as_correlations(products: np.ndarray) -> np.ndarray:
    """From the sums of products of a column of ones and some others."""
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
    return encoded.assign(**{n: block[n].to_numpy() for n in (ENTRY, AGE) if n in block})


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
