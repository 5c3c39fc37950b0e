"""`evaluate`: how well risks rank and fit the outcomes, in figures and in charts."""

from dataclasses import InitVar, asdict, dataclass
from typing import Any, NamedTuple

import dask.dataframe as dd
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from loan_analytics.cluster.alignment import with_column
from loan_analytics.cluster.partitions import is_lazy, tally
from loan_analytics.core.columns import LABEL, WEIGHT
from loan_analytics.core.errors import InputError, check_amounts, check_share
from loan_analytics.core.values import to_floats, to_text
from loan_analytics.counts.labels import Outcomes
from loan_analytics.counts.outcomes import to_weights
from loan_analytics.evaluation.risk_counts import RiskCounts
from loan_analytics.report.chart import GREY, Chart, percent, plot_named


@dataclass(frozen=True)
class Evaluation:
    """Metrics of one model on one set of rows. `evaluate` returns it.

    Sampling weights shape every figure but the four counts of rows.

    Attributes
    ----------
    auc : float
        The area under the ROC curve: the chance that a default has a higher risk than a repaid
        loan, with ties as halves.
    auc_low, auc_high : float
        DeLong's 95% interval for the AUC.
    gini : float
        2 × `auc` − 1.
    ks : float
        The Kolmogorov-Smirnov statistic: the largest gap between the cumulative shares of the
        defaults and of the repaid loans.
    brier : float
        The mean squared difference between risk and outcome.
    threshold : float
        A default is predicted where the risk is above this. The figures below depend on it.
    accuracy : float
        The share of loans whose outcome is predicted rightly.
    baseline_accuracy : float
        The accuracy of approving everyone.
    precision : float
        The share of the predicted defaults that defaulted, or 0 if none is predicted.
    recall : float
        The share of the defaults that were predicted.
    f1 : float
        The harmonic mean of precision and recall.
    true_positives, false_positives, true_negatives, false_negatives : int
        The confusion matrix, in rows. A positive is a predicted default.

    Examples
    --------
    >>> result = evaluate([0, 0, 1, 1], [0.1, 0.4, 0.3, 0.8])
    >>> result.gini, result.recall, result.false_negatives
    (0.5, 0.5, 1)
    """

    auc: float
    auc_low: float
    auc_high: float
    gini: float
    ks: float
    brier: float
    threshold: float
    accuracy: float
    baseline_accuracy: float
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
        """Tabulate deciles of the rows, riskiest first, with the share of defaults caught so far.

        Returns
        -------
        pandas.DataFrame
            A row for each decile; equal risks stay together, so there may be fewer than ten. It
            has the decile's `risk_from`, `risk_to`, `count`, `defaults` and `rate`; the cumulative
            `share_of_rows` and `share_of_defaults`; and `lift`, the second over the first.

        Examples
        --------
        >>> evaluate([0, 0, 1, 1], [0.1, 0.4, 0.3, 0.8]).gains()["share_of_defaults"].tolist()
        [0.5, 0.5, 1.0, 1.0]
        """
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
        """Tabulate deciles of the rows, safest first, with `mean_risk` and the observed `rate`.

        Returns
        -------
        pandas.DataFrame
            A row for each decile; equal risks stay together, so there may be fewer than ten. It
            has `risk_from`, `risk_to`, `mean_risk`, `count`, `defaults`, `rate`, and Wilson's 95%
            interval for the rate from `low` to `high`.

        Examples
        --------
        >>> evaluate([0, 1, 1, 1], [0.25, 0.25, 0.75, 0.75]).calibration()[["mean_risk", "rate"]]
           mean_risk  rate
        0       0.25   0.5
        1       0.75   1.0
        """
        return counts_of(self).bands()

    def cutoffs(self, *, gain: float | None = None, loss: float | None = None) -> pd.DataFrame:
        """Tabulate what approving every risk up to `cutoff` would do, in steps of 1% of the rows.

        Parameters
        ----------
        gain, loss : float, optional
            What a repaid loan earns, and what a default costs. Give both or neither.

        Returns
        -------
        pandas.DataFrame
            `cutoff`, the rows `approved`, `approval_rate`, the `default_rate` of those approved,
            and the share of `defaults_avoided`. With `gain` and `loss` it also has `profit`, and a
            row for the cut-off at which that peaks.

        Examples
        --------
        >>> result = evaluate([0, 0, 1, 1], [0.1, 0.4, 0.3, 0.8])
        >>> result.cutoffs(gain=1, loss=5)["profit"].tolist()
        [1.0, -4.0, -3.0, -8.0]
        """
        check_amounts(gain, loss)
        counts = counts_of(self)
        shown = counts.band_ends(100)
        if gain is None or loss is None:
            return counts.decisions(shown)
        profits = counts.profits(gain, loss)
        shown = np.union1d(shown, [profits.argmax()])
        return counts.decisions(shown).assign(profit=profits[shown])

    def plot(self, name: str, *, ax: Any = None) -> Any:
        """Draw a chart of these risks, in your own Matplotlib style.

        Parameters
        ----------
        name : {"roc", "calibration", "gains"}
            The chart.
        ax : matplotlib.axes.Axes, optional
            Where to draw it. By default, in a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that it drew on.
        """
        return plot_named(evaluation_charts([Judged("model", counts_of(self), {})]), name, ax)

    def _repr_html_(self) -> str:
        fields = pd.Series(asdict(self), dtype=object, name="value").to_frame()
        return fields.to_html(float_format="{:.4f}".format)


def evaluate(
    y_true: dd.Series | ArrayLike,
    risk: dd.Series | ArrayLike,
    *,
    threshold: float = 0.5,
    sample_weight: dd.Series | ArrayLike | None = None,
) -> Evaluation:
    """Compare each row's predicted probability of default with its outcome.

    Parameters
    ----------
    y_true : dask Series, pandas Series or array-like
        1 for a default and 0 for a repaid loan. Both must occur, and none may be blank.
    risk : dask Series, pandas Series or array-like
        Each row's probability of default, from 0 to 1.
    threshold : float, default 0.5
        A default is predicted where the risk is above this. The AUC, KS and Brier score do not
        depend on it.
    sample_weight : dask Series, pandas Series or array-like, optional
        How many loans each row stands for. It shapes every figure but the counts of rows, and the
        intervals allow for it. A row of weight 0 is left out.

    Returns
    -------
    Evaluation
        Already computed. It has the metrics as attributes, and the tables `gains()`,
        `calibration()` and `cutoffs()`.

    Examples
    --------
    >>> evaluate([0, 0, 1, 1], [0.1, 0.4, 0.3, 0.8]).auc
    0.75
    """
    check_share("threshold", threshold)
    if getattr(risk, "ndim", 1) != 1 or getattr(y_true, "ndim", 1) != 1:
        raise InputError("y_true and risk must be one column each, such as predict_proba(X)['1'].")
    risks: Any = risk if is_lazy(risk) else pd.Series(risk)
    rows = with_column(risks.to_frame("risk"), LABEL, y_true)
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


# Accuracy and F1 for any number of labels, from counts of (label, prediction) pairs.


@dataclass(frozen=True)
class ClassificationScores:
    """How predictions compare with known labels."""

    documents: int
    accuracy: float
    majority_label: str  # of the training documents
    baseline_accuracy: float  # of always answering that
    f1: pd.Series  # for each label

    @classmethod
    def from_pairs(cls, pairs: pd.Series, majority_label: str) -> "ClassificationScores":
        if not pairs.sum():
            raise InputError("There is no labelled document to test on. Use a larger `test_size`.")
        actual, called = (pairs.groupby(level=level).sum() for level in (0, 1))
        right = pairs[[label == guess for label, guess in pairs.index]].droplevel(1)
        return cls(
            documents=int(pairs.sum()),
            accuracy=right.sum() / pairs.sum(),
            majority_label=majority_label,
            baseline_accuracy=actual.get(majority_label, 0) / pairs.sum(),
            f1=(2 * right).div(actual.add(called, fill_value=0), fill_value=0),
        )


def count_pairs(block: pd.DataFrame) -> pd.Series:
    texts = {name: to_text(column).array for name, column in block.items()}
    return pd.DataFrame(texts).groupby(["label", "predicted"]).size()


# The ROC curve, calibration and gains of one model or several.

_SQUARE: dict[str, Any] = {"size": (3.2, 3.2), "margins": (0.68, 0.55)}


class Judged(NamedTuple):
    """One model's line in a chart."""

    name: str
    counts: RiskCounts
    style: dict[str, Any]


def evaluation_charts(models: list[Judged]) -> dict[str, Chart]:
    drawings = {"roc": _roc, "calibration": _calibration, "gains": _gains}
    return {name: Chart(draw, models, **_SQUARE) for name, draw in drawings.items()}


def _roc(axes: Any, models: list[Judged]) -> None:
    _square(axes, "ROC curve", "Good loans declined", "Defaults caught", 1)
    for name, counts, style in models:
        shares = (_share_above(counts, each) for each in (counts.goods, counts.bads))
        axes.plot(*shares, label=f"{name} {counts.auc():.3f}", **style)
    axes.legend(loc="lower right", title="AUC")


def _calibration(axes: Any, models: list[Judged]) -> None:
    # A coarse model can have a band of a few loans, which would squash all the others.
    tables = [model.counts.bands() for model in models]
    tables = [bands[bands["count"] >= bands["count"].sum() / 50] for bands in tables]
    top = min(1, 1.1 * max(bands[["mean_risk", "rate"]].max(axis=None) for bands in tables)) or 1
    _square(axes, "Calibration", "Predicted risk", "Observed default rate", top)
    for (name, _, style), bands in zip(models, tables, strict=True):
        axes.plot(bands["mean_risk"], bands["rate"], marker="o", markersize=3, label=name, **style)
    axes.legend(loc="upper left")


def _gains(axes: Any, models: list[Judged]) -> None:
    _square(axes, "Gains", "Riskiest share of applicants", "Defaults among them", 1)
    for name, counts, style in models:
        shares = (_share_above(counts, each) for each in (counts.known, counts.bads))
        axes.plot(*shares, label=name, **style)
    axes.legend(loc="lower right")


def _share_above(counts: RiskCounts, loans: np.ndarray) -> np.ndarray:
    return np.append(1, 1 - np.cumsum(loans)[counts.band_ends(200)] / loans.sum())


def _square(axes: Any, title: str, across: str, up: str, top: float) -> None:
    axes.plot([0, top], [0, top], color=GREY, linewidth=0.7)
    axes.set(title=title, xlabel=across, ylabel=up, xlim=(0, top), ylim=(0, top))
    axes.grid(True)
    percent(axes.xaxis)
    percent(axes.yaxis)
