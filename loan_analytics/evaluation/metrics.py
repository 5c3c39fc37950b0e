"""`evaluate`: how well risks rank and fit the outcomes."""

from dataclasses import InitVar, asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.cluster.partitions import is_lazy, tally, with_column
from loan_analytics.columns import LABEL, WEIGHT
from loan_analytics.counting.outcome_counts import to_weights
from loan_analytics.errors import InputError, check_amounts, check_share
from loan_analytics.evaluation.risk_counts import RiskCounts
from loan_analytics.target import Outcomes
from loan_analytics.values.numbers import to_floats


@dataclass(frozen=True)
class Evaluation:
    """Metrics of one model on one set of rows. A default is predicted when risk > `threshold`."""

    auc: float
    auc_low: float
    auc_high: float
    gini: float
    ks: float
    brier: float
    threshold: float
    accuracy: float
    baseline_accuracy: float  # of approving everyone
    precision: float
    recall: float
    f1: float
    true_positives: int
    false_positives: int
    true_negatives: int
    false_negatives: int
    _counts: InitVar[RiskCounts]

    def __post_init__(self, _counts: RiskCounts) -> None:
        object.__setattr__(self, "_risks", _counts)

    def gains(self) -> pd.DataFrame:
        """Deciles of the rows, riskiest first, with the share of all defaults caught so far."""
        counts = counts_of(self)
        bands = counts.bands()
        outcomes = counts.up_to(bands["risk_to"][:-1])[::-1]
        loans, bads = np.cumsum(outcomes.known), np.cumsum(outcomes.bads)
        rows, caught = loans / loans[-1], bads / bads[-1]
        bands = bands[::-1].reset_index(drop=True)
        return bands[["risk_from", "risk_to", "count", "defaults", "rate"]].assign(
            share_of_rows=rows, share_of_defaults=caught, lift=caught / rows
        )

    def calibration(self) -> pd.DataFrame:
        """Deciles of the rows, safest first: `mean_risk` beside the observed `rate`."""
        return counts_of(self).bands()

    def cutoffs(self, *, gain: float | None = None, loss: float | None = None) -> pd.DataFrame:
        """What approving every risk up to `cutoff` would do, in steps of 1% of the rows.

        With the `gain` on a good loan and the `loss` on a bad one, it adds `profit` and the row
        where that peaks.
        """
        check_amounts(gain, loss)
        counts = counts_of(self)
        shown = counts.band_ends(100)
        if gain is None or loss is None:
            return counts.decisions(shown)
        profits = counts.profits(gain, loss)
        shown = np.union1d(shown, [profits.argmax()])
        return counts.decisions(shown).assign(profit=profits[shown])

    def _repr_html_(self) -> str:
        fields = pd.Series(asdict(self), dtype=object, name="value").to_frame()
        return fields.to_html(float_format="{:.4f}".format)


def evaluate(
    y_true: Any, risk: Any, *, threshold: float = 0.5, sample_weight: Any = None
) -> Evaluation:
    """Compare each row's predicted probability of default with its outcome, 0 or 1.

    `sample_weight` says how many loans each row stands for. It shapes every figure but the counts
    of rows, and the intervals allow for it.

    >>> evaluate([0, 0, 1, 1], [0.1, 0.4, 0.3, 0.8]).auc
    0.75
    """
    check_share("threshold", threshold)
    if getattr(risk, "ndim", 1) != 1 or getattr(y_true, "ndim", 1) != 1:
        raise InputError("y_true and risk must be one column each, such as predict_proba(X)['1'].")
    if not is_lazy(risk):
        risk = pd.Series(risk)
    rows = with_column(risk.to_frame("risk"), LABEL, y_true)
    if sample_weight is not None:
        if getattr(sample_weight, "ndim", 1) != 1 or np.isscalar(sample_weight):
            raise InputError("sample_weight must be one column, with a weight for each row.")
        rows = with_column(rows, WEIGHT, sample_weight)
    return summarise(tally(_count_block, rows), threshold)


def summarise(counts: RiskCounts, threshold: float) -> Evaluation:
    outcomes = counts.outcomes
    goods, bads = float(outcomes.goods.sum()), float(outcomes.bads.sum())
    good_rows, bad_rows = float(outcomes.good_rows.sum()), float(outcomes.bad_rows.sum())
    if not goods or not bads:
        raise InputError(
            f"Evaluating needs both outcomes, but these rows have {bad_rows:,.0f} defaults and "
            f"{good_rows:,.0f} repaid loans. Use more rows, or a stratified split."
        )
    flagged = outcomes[np.searchsorted(counts.risks, threshold, "right") :]
    false_alarms, caught = float(flagged.goods.sum()), float(flagged.bads.sum())
    false_positives, true_positives = float(flagged.good_rows.sum()), float(flagged.bad_rows.sum())
    auc, (auc_low, auc_high) = counts.auc(), counts.auc_interval()
    risks = counts.mean_risks
    squared_error = counts.goods @ risks**2 + counts.bads @ (1 - risks) ** 2
    return Evaluation(
        auc=auc,
        auc_low=auc_low,
        auc_high=auc_high,
        gini=2 * auc - 1,
        ks=counts.ks(),
        brier=float(squared_error / (goods + bads)),
        threshold=float(threshold),
        accuracy=(caught + goods - false_alarms) / (goods + bads),
        baseline_accuracy=goods / (goods + bads),
        precision=caught / (caught + false_alarms or 1),
        recall=caught / bads,
        f1=2 * caught / (bads + caught + false_alarms),
        true_positives=round(true_positives),
        false_positives=round(false_positives),
        true_negatives=round(good_rows - false_positives),
        false_negatives=round(bad_rows - true_positives),
        _counts=counts,
    )


def counts_of(evaluation: Evaluation) -> RiskCounts:
    return vars(evaluation)["_risks"]


def _count_block(block: pd.DataFrame) -> RiskCounts:
    risks, labels = to_floats(block["risk"]), Outcomes().of_rows(block[LABEL].rename("y_true"))
    if np.isnan(labels).any():
        raise InputError("Some rows have a blank label. Leave them out first, with label_defaults.")
    if not (valid := (risks >= 0) & (risks <= 1)).all():
        raise InputError(f"A risk must be a probability from 0 to 1, not {risks[~valid][0]}.")
    weights = to_weights(block[WEIGHT], "sample_weight") if WEIGHT in block else None
    return RiskCounts.from_risks(risks, labels, weights)
