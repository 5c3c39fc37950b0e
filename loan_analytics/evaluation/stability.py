"""`stability`: how far new rows have drifted from a model's training rows."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.binning.bins import Bins
from loan_analytics.cluster.partitions import Rows, is_lazy, tally
from loan_analytics.errors import InputError
from loan_analytics.evaluation.risk_counts import RiskCounts

SHIFTED = 0.25
_EMPTY_SHARE = 1e-4


@dataclass(frozen=True, eq=False)
class Baseline:
    """How a model's training rows spread over each column's bins and over its risks."""

    bins: list[Bins]
    counts: list[np.ndarray]
    risks: RiskCounts
    fill: dict[str, float] | None = None  # what the model puts in place of blanks

    def count_risks(self, risks: Any) -> np.ndarray:
        edges = self.risks.risks[self.risks.band_ends(10)[:-1]]
        return np.bincount(np.searchsorted(edges, risks), minlength=len(edges) + 1)

    def risk_psi(self, counts: np.ndarray) -> float:
        starts = np.append(0, self.risks.band_ends(10)[:-1] + 1)
        return psi(np.add.reduceat(self.risks.rows, starts), counts)


def stability(model: Any, X: Any) -> pd.Series:
    """The population stability index of the "score", and then of each column, for the rows `X`.

    Below 0.1 is commonly read as stable, and above 0.25 as a real shift.
    """
    columns = column_stability(model, X)
    baseline = baseline_of(model)
    if is_lazy(X):
        counts = tally(baseline.count_risks, lambda: model.predict_proba(X).iloc[:, -1])
    else:
        counts = baseline.count_risks(model.predict_proba(X)[:, -1])
    name = "(score)" if "score" in columns else "score"
    return pd.concat([pd.Series({name: baseline.risk_psi(counts)}, name="psi"), columns])


def column_stability(model: Any, X: Any) -> pd.Series:
    baseline = baseline_of(model)
    last, X = last_step(model, X)
    found = bin_stability(baseline.bins, baseline.counts, last._match_columns(X), baseline.fill)
    # A pipeline passes arrays from step to step, so only its first may know the names.
    names = getattr(model, "feature_names_in_", [])
    return found.set_axis(names) if len(names) == len(found) else found


def bin_stability(
    bins: list[Bins], expected: list[np.ndarray], rows: Rows, fill: dict[str, float] | None = None
) -> pd.Series:
    counts = tally(partial(_count_bins, bins, fill), rows)
    if not counts[0].sum():
        raise InputError("There are no rows to compare with the training rows.")
    values = [psi(*pair) for pair in zip(expected, counts, strict=True)]
    return pd.Series(values, index=[column.name for column in bins], name="psi")


def last_step(model: Any, X: Any) -> tuple[Any, Any]:
    """The estimator that ends a pipeline, and `X` as it gets it."""
    while hasattr(model, "steps"):
        X = model[:-1].transform(X) if len(model) > 1 else X
        model = model[-1]
    return model, X


def baseline_of(model: Any) -> Baseline:
    last = model
    while hasattr(last, "steps"):
        last = last[-1]
    if not hasattr(last, "_baseline"):
        raise InputError(
            f"{type(last).__name__} gives no risk for a loan table. Use a Scorecard, RiskKNN, "
            "BinnedBayes or KNNClassifier, or a pipeline that ends in one."
        )
    return last._baseline()


def psi(expected: np.ndarray, actual: np.ndarray) -> float:
    """A bin's share counts as at least 0.01%, which keeps the sum finite."""
    before, after = (np.maximum(c / c.sum(), _EMPTY_SHARE) for c in (expected, actual))
    return float((after - before) @ np.log(after / before))


def _count_bins(
    columns: list[Bins], fill: dict[str, float] | None, block: pd.DataFrame
) -> list[np.ndarray]:
    counts = []
    for bins in columns:
        found = np.bincount(bins.assign(block[bins.name]), minlength=len(bins))
        if fill:
            blanks, found[-1] = found[-1], 0
            found[bins.assign(pd.Series([fill[bins.name]]))] += blanks
        counts.append(found)
    return counts
