"""Cox regression with Breslow's ties, on binned rows. A pass never expands a loan into months."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from loan_analytics.binning.binned_columns import Binning
from loan_analytics.cluster.partitions import Rows, tally
from loan_analytics.lifetime.curves import AGES, Lifetimes
from loan_analytics.models.binned_rows import BinnedRows
from loan_analytics.models.logistic import Design, Sums

_CACHED_ROWS = 16_384


@dataclass(frozen=True, eq=False, kw_only=True)
class CoxRows(BinnedRows):
    """The label says whether a loan ended in the event at hand."""

    events: np.ndarray  # by age
    baseline: np.ndarray  # the hazard by age at the latest pass, which the next Hessian uses

    @classmethod
    def from_lifetimes(
        cls, raw: Rows, events: np.ndarray, at_risk: np.ndarray, binning: Binning
    ) -> "CoxRows":
        rows, baseline = BinnedRows.from_raw(raw, binning), events / at_risk.clip(1)
        return cls(binning, raw, rows.used, rows.codes, events=events, baseline=baseline)

    def sums_at(self, design: Design, point: np.ndarray) -> Sums:
        """Of the partial likelihood. It has a baseline for an intercept, so that is left idle."""
        count = partial(_risk_set_sums, design, np.append(0, point[1:]), self.baseline)
        observed, by_age, products = tally(count, self.codes)
        ages = np.flatnonzero(self.events)
        events, exposure, sums = self.events[ages], by_age[0, ages], by_age[:, ages]
        loss = events @ np.log(exposure / events) - observed[1:] @ point[1:]
        gradient = sums @ (events / exposure) - observed
        hessian = products - (sums * self.baseline[ages] / exposure) @ sums.T
        hessian *= events.sum() / products[0, 0]
        hessian[0, 0] = 1
        self.baseline[ages] = events / exposure
        return float(loss), gradient, hessian


def _risk_set_sums(
    design: Design, point: np.ndarray, baseline: np.ndarray, block: pd.DataFrame
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sums of the inputs: of the events; at each age, by hazard ratio; and of their products."""
    inputs_of, lifetimes = design(block), Lifetimes.from_block(block)
    observed, by_age = np.zeros(len(point)), np.zeros((len(point), AGES))
    products = np.zeros((len(point), len(point)))
    for start in range(0, len(block), _CACHED_ROWS):
        part = slice(start, start + _CACHED_ROWS)
        inputs, loans = inputs_of(part), lifetimes.rows(part)
        weighted = inputs * np.exp(point @ inputs)
        observed += inputs @ loans.label
        by_age += [loans.sum_at_risk(values) for values in weighted]
        products += (weighted * loans.sum_over_ages(baseline)) @ inputs.T
    return observed, by_age, products
