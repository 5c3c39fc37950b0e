"""A study's charts."""

from collections.abc import Callable
from itertools import cycle
from typing import Any
from unicodedata import east_asian_width

import numpy as np
from matplotlib.ticker import StrMethodFormatter

from loan_analytics.evaluation.metrics import counts_of
from loan_analytics.models.kinds import STUDIED
from loan_analytics.report.chart import BLUE, GREY, LINES, RED, Chart, drawn, percent
from loan_analytics.study.answer import has_policy
from loan_analytics.study.findings import StudyFindings

# Told apart by line style too, for print and for colour-blind readers.
_LINES = dict(zip(STUDIED, cycle(LINES)))
_STRONGEST = 12


def draw_all(findings: StudyFindings) -> dict[str, Chart]:
    third, half, full = (3.2, 3.2), (6.4, 2.5), (9.6, 3.0)
    drawings: dict[str, tuple[Callable[[Chart, StudyFindings], None], tuple[float, float]]] = {
        "defaults": (_defaults, (3.2, 2.5)),
        "weekdays": (_weekdays, half),
        "roc": (_roc, third),
        "calibration": (_calibration, third),
        "gains": (_gains, third),
        "cutoff": (_cutoff, full),
        "strongest": (_strongest, full),
    }
    if "weekday" not in findings.options:
        del drawings["weekdays"]
    return {
        name: drawn(size, draw, findings, tight=False) for name, (draw, size) in drawings.items()
    }


def _defaults(chart: Chart, findings: StudyFindings) -> None:
    counts = [findings.census.default_counts[label] for label in "01"]
    axes = chart.subplots()
    bars = axes.bar(["Repaid", "Defaulted"], counts, color=[BLUE, RED], width=0.6)
    axes.bar_label(bars, [f"{n:,} ({n / sum(counts):.1%})" for n in counts], padding=2)
    axes.set(title="Outcomes", yticks=[], ylim=(0, 1.15 * max(counts)))
    axes.spines["left"].set_visible(False)
    chart.set_margins(0.15, 0.35)


def _weekdays(chart: Chart, findings: StudyFindings) -> None:
    rates = findings.rows_of("default_rates", column=findings.options["weekday"])
    days = [day[:3].title() if day.isupper() else "Blank" for day in rates["segment"]]
    left, right = chart.subplots(1, 2)
    left.bar(days, [findings.census.weekday_counts[day] for day in rates["segment"]], color=BLUE)
    left.set_title("Applications by weekday")
    left.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    reach = [rates["rate"] - rates["low"], rates["high"] - rates["rate"]]
    right.errorbar(days, rates["rate"], reach, fmt="o", color=RED, capsize=3, markersize=4)
    right.set(title="Default rate, with 95% interval", ylim=(0, 1.15 * rates["high"].max()))
    percent(right.yaxis)
    for axes in (left, right):
        axes.grid(axis="y")
    chart.set_margins(_room(f"{findings.census.rows:,}", "10.0%"), 0.35)


def _roc(chart: Chart, findings: StudyFindings) -> None:
    axes = _square(chart, "ROC curve", "Good loans declined", "Defaults caught", 1)
    for name in findings.choice.ranking:
        evaluation = findings.results[name].evaluation
        counts = counts_of(evaluation)
        ends = counts.band_ends(200)
        above = [
            np.append(1, 1 - np.cumsum(c)[ends] / c.sum()) for c in (counts.goods, counts.bads)
        ]
        axes.plot(*above, label=f"{name} {evaluation.auc:.3f}", **_LINES[name])
    axes.legend(loc="lower right", title="AUC", title_fontsize=8)


def _calibration(chart: Chart, findings: StudyFindings) -> None:
    # A coarse model can have a band of a few loans, which would squash all the others.
    bands = findings.tables["calibration"]
    bands = bands[bands["count"] >= findings.test_rows / 50]
    top = min(1, 1.1 * bands[["mean_risk", "rate"]].max().max()) or 1
    axes = _square(chart, "Calibration", "Predicted risk", "Observed default rate", top)
    for name in findings.choice.ranking:
        own = bands[bands["model"] == name]
        axes.plot(
            own["mean_risk"], own["rate"], marker="o", markersize=3, label=name, **_LINES[name]
        )
    axes.legend(loc="upper left")


def _gains(chart: Chart, findings: StudyFindings) -> None:
    axes = _square(chart, "Gains", "Riskiest share of applicants", "Defaults among them", 1)
    for name in findings.choice.ranking:
        gains = findings.rows_of("gains", model=name)
        shares = [np.append(0, gains[column]) for column in ("share_of_rows", "share_of_defaults")]
        axes.plot(*shares, label=name, **_LINES[name])
    axes.legend(loc="lower right")


def _cutoff(chart: Chart, findings: StudyFindings) -> None:
    table, chosen = findings.result.cutoffs, findings.result.effect
    second = ("profit", "Profit") if "profit" in table else ("defaults_avoided", "Defaults avoided")
    panels = [("default_rate", "Default rate among the approved"), second]
    for axes, (column, title) in zip(chart.subplots(1, 2), panels, strict=True):
        axes.plot(table["approval_rate"], table[column], color=BLUE)
        across = "Applicants approved"
        if has_policy(findings):
            axes.axvline(chosen["approval_rate"], color=RED, linestyle="--", linewidth=1)
            across += f" (dashed: the cut-off of {chosen['cutoff']:.1%})"
        axes.set(title=title, xlabel=across, xlim=(0, 1.01))
        axes.grid()
        percent(axes.xaxis)
        if column == "profit":
            axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
        else:
            axes.set_ylim(bottom=0)
            percent(axes.yaxis)
    widest = f"-{table['profit'].abs().max():,.0f}" if "profit" in table else ""
    chart.set_margins(_room(widest, "10.0%"), 0.55)


def _strongest(chart: Chart, findings: StudyFindings) -> None:
    top = findings.tables["columns"].dropna(subset="iv").nlargest(_STRONGEST, "iv")[::-1]
    chart.set_figheight(0.6 + 0.2 * len(top))
    axes = chart.subplots()
    bars = axes.barh(range(len(top)), top["iv"], color=BLUE, height=0.7)
    axes.bar_label(bars, fmt="%.3f", padding=3)
    names = [name if len(name) <= 40 else name[:39] + "…" for name in top["column"]]
    axes.set_yticks(range(len(top)), names)
    axes.set(title="Information value", xticks=[])
    axes.spines["bottom"].set_visible(False)
    chart.set_margins(_room("", *names), 0.1)


def _square(chart: Chart, title: str, across: str, up: str, top: float) -> Any:
    axes = chart.subplots()
    axes.plot([0, top], [0, top], color=GREY, linewidth=0.7)
    axes.set(title=title, xlabel=across, ylabel=up, xlim=(0, top), ylim=(0, top))
    axes.grid()
    percent(axes.xaxis)
    percent(axes.yaxis)
    chart.set_margins(0.68, 0.55)
    return axes


def _room(*labels: str) -> float:
    """The inches that the longest label needs, at most."""
    wide = (sum(1 + (east_asian_width(letter) in "WF") / 2 for letter in text) for text in labels)
    return 0.2 + 0.09 * max(wide)
