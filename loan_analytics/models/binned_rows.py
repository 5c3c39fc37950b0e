"""Training rows reduced to their bin numbers and kept in memory, for the passes that follow."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

from loan_analytics.binning.bins import BinNumbers, Bins
from loan_analytics.binning.learning import Binning, weights_of
from loan_analytics.book.classes import class_codes
from loan_analytics.cluster.computing import persist
from loan_analytics.cluster.partitions import Rows, is_lazy, tally, transform_blocks
from loan_analytics.columns import LABEL, WEIGHT
from loan_analytics.evaluation.risk_counts import RiskCounts
from loan_analytics.models.additive.terms import Sum, Term
from loan_analytics.models.logistic import Design, fit_logistic

PENALTY = 5.0


@dataclass(frozen=True, eq=False)
class BinnedRows:
    binning: Binning
    raw: Rows
    used: list[int]  # the columns that tell anything
    codes: Rows  # their bins, and then the label as 0 or 1, and any weight
    _regressions: dict[float, tuple[float, np.ndarray]] = field(default_factory=dict)

    @classmethod
    def of(cls, raw: Rows, binning: Binning) -> "BinnedRows":
        used = np.flatnonzero(binning.information_values() > 1e-12).tolist()
        encode = partial(_encode, [binning.bins[column] for column in used], binning.classes)
        codes = transform_blocks(encode, raw)
        return cls(binning, raw, used, persist(codes)[0] if is_lazy(codes) else codes)

    @property
    def prior_log_odds(self) -> float:
        goods, bads = self.binning.totals
        return float(np.log(bads / goods))

    def design(self) -> Design:
        """The inputs are minus the weights of evidence, so that more always means riskier."""
        woe = self.binning.woe()
        return partial(_inputs, [-woe[column] for column in self.used])

    def regress(self, penalty: float) -> tuple[float, np.ndarray]:
        """The intercept and every column's coefficient. Models that share these rows share it."""
        if penalty not in self._regressions:
            start = np.append(self.prior_log_odds, np.zeros(len(self.used)))
            fitted = fit_logistic(self.codes, self.design(), start, penalty)
            coefficients = np.zeros(len(self.binning.bins))
            coefficients[self.used] = fitted[1:]
            self._regressions[penalty] = float(fitted[0]), coefficients
        return self._regressions[penalty]

    def sum_of(self, intercept: float, tables: list[np.ndarray]) -> Sum:
        pairs = zip(self.binning.bins, tables, strict=True)
        return Sum(intercept, [Term((bins,), table) for bins, table in pairs])

    def count_risks(self, log_odds: Sum) -> RiskCounts:
        used = [self.binning.bins[column] for column in self.used]
        return tally(partial(_count_risks, used, log_odds), self.codes)


def bin_numbers(block: pd.DataFrame, width: int) -> np.ndarray:
    """A row for each column."""
    return block.iloc[:, :width].to_numpy().T


def _encode(bins: list[Bins], classes: np.ndarray, block: pd.DataFrame) -> pd.DataFrame:
    codes = np.empty((len(bins), len(block)), np.min_scalar_type(max(map(len, bins), default=0)))
    for out, column in zip(codes, bins, strict=True):
        out[:] = column.assign(block[column.name])
    encoded = pd.DataFrame(codes.T, block.index, [column.name for column in bins], copy=False)
    encoded[LABEL] = (class_codes(block[LABEL], classes) == 1).astype(np.int8)
    if WEIGHT in block:
        encoded[WEIGHT] = weights_of(block)
    return encoded


def _inputs(tables: list[np.ndarray], block: pd.DataFrame) -> np.ndarray:
    inputs = np.empty((len(tables) + 1, len(block)))
    inputs[0] = 1
    for out, table, codes in zip(inputs[1:], tables, bin_numbers(block, len(tables)), strict=True):
        table.take(codes, out=out, mode="clip")
    return inputs


def _count_risks(used: list[Bins], log_odds: Sum, block: pd.DataFrame) -> RiskCounts:
    found = BinNumbers(block)
    found.update(zip(used, bin_numbers(block, len(used)), strict=True))
    weights = weights_of(block)
    labels = block[LABEL].to_numpy()
    return RiskCounts.rounded(expit(log_odds.of(found)), labels, 1 if weights is None else weights)
