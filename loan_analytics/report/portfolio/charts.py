"""A portfolio's charts."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.colors import LinearSegmentedColormap, PowerNorm
from matplotlib.ticker import MaxNLocator

from loan_analytics.findings.portfolio import PortfolioFindings
from loan_analytics.report.chart import BLUE, GREY, RED, Chart, drawn, percent
from loan_analytics.report.portfolio.bands import banded_moves, bands

_NAMED_COHORTS = 12
_LONGEST_NAME = 18


def vintage_chart(findings: PortfolioFindings) -> Chart:
    return drawn((9.6, 3.8), _vintages, findings)


def roll_chart(findings: PortfolioFindings) -> Chart:
    moves = banded_moves(
        findings.roll_rates, bands(findings.statuses, findings.options.get("bad_from"))
    )
    return drawn((9.6, 1.2 + 0.36 * len(moves)), _heat_map, moves)


def _vintages(chart: Chart, findings: PortfolioFindings) -> None:
    axes = chart.subplots()
    cohorts = list(findings.vintages.groupby("cohort", sort=False))
    colours = colormaps["viridis"](np.linspace(0, 0.9, len(cohorts)))
    named = set(np.linspace(0, len(cohorts) - 1, _NAMED_COHORTS).round())
    for at, ((cohort, rows), colour) in enumerate(zip(cohorts, colours, strict=True)):
        label = f"{cohort} ({rows['loans'].iloc[0]:,})" if at in named else None
        axes.plot(rows["age"], rows["rate"], color=colour, linewidth=1, alpha=0.8, label=label)
    if len(cohorts) > 1:
        axes.plot(findings.curve(), color=RED, linewidth=2.5, label="All loans")
    if findings.months <= findings.vintages["age"].max():
        axes.axvline(findings.months, color=GREY, linestyle="--", label="Age of the labels")
    axes.set(title="Loans that have defaulted, by cohort", xlabel="Age in months")
    axes.set_xlim(left=0)
    axes.set_ylim(bottom=0)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 3, 6, 10]))
    axes.grid()
    percent(axes.yaxis)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), title="Cohort (loans)", title_fontsize=8)


def _heat_map(chart: Chart, moves: pd.DataFrame) -> None:
    axes = chart.subplots()
    totals = moves.sum(axis=1)
    shares = moves.div(totals, axis=0).to_numpy()
    colours = LinearSegmentedColormap.from_list("shares", ["white", BLUE])
    axes.pcolormesh(shares, cmap=colours, norm=PowerNorm(0.5, 0, 1), edgecolors="#e6e9ed", lw=0.5)
    for row, column in np.argwhere(shares > 0):
        share = shares[row, column]
        text = "<0.1%" if share < 0.001 else f"{share:.1%}"
        ink = "white" if share > 0.4 else "black"
        axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", color=ink, size=8)
    crowded = max(map(len, moves.columns)) * len(moves.columns) > 100
    slant: dict[str, Any] = {"rotation": 30, "ha": "right"} if crowded else {}
    axes.set_xticks(np.arange(shares.shape[1]) + 0.5, map(_short, moves.columns), **slant)
    names = [f"{_short(name)}  ({total:,})" for name, total in totals.items()]
    axes.set_yticks(np.arange(len(shares)) + 0.5, names)
    axes.set(title="Where loans are a month later", xlabel="To", ylabel="From (transitions)")
    axes.invert_yaxis()
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def _short(name: Any) -> str:
    return name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…"
