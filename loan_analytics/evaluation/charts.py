"""The ROC curve, calibration and gains of one model or several."""

from typing import Any, NamedTuple

import numpy as np

from loan_analytics.evaluation.risk_counts import RiskCounts
from loan_analytics.report.chart import GREY, Chart, percent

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
