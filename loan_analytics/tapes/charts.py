"""A portfolio's charts."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.colors import LinearSegmentedColormap, PowerNorm
from matplotlib.ticker import MaxNLocator

from loan_analytics.report.chart import BLUE, GREY, RED, Chart, drawn, percent
from loan_analytics.tapes.portfolio import PortfolioFindings

_NAMED_COHORTS = 12
_LONGEST_NAME = 18


def vintage_chart(findings: PortfolioFindings, column: str) -> Chart:
    return drawn((9.6, 3.8), _draw_vintages, findings, column)


def roll_chart(findings: PortfolioFindings, column: str) -> Chart:
    """With a row for each band that any loan moves from."""
    moves, order = (
        findings.band_moves.pivot(index="from", columns="to", values=column),
        findings.bands["band"],
    )
    moves = moves.reindex(index=order[order.isin(moves.index)], columns=order).fillna(0)
    return drawn((9.6, 1.2 + 0.36 * len(moves)), _heat_map, moves, column)


def _draw_vintages(chart: Chart, findings: PortfolioFindings, column: str) -> None:
    axes = chart.subplots()
    cohorts = list(findings.vintages.groupby("cohort", sort=False))
    colours = colormaps["viridis"](np.linspace(0, 0.9, len(cohorts)))
    named = set(np.linspace(0, len(cohorts) - 1, _NAMED_COHORTS).round())
    for at, ((cohort, rows), colour) in enumerate(zip(cohorts, colours, strict=True)):
        label = f"{cohort} ({rows['loans'].iloc[0]:,})" if at in named else None
        seen = rows[rows["well_seen"]] if column == "incidence" else rows
        axes.plot(seen["age"], seen[column], color=colour, linewidth=1, alpha=0.8, label=label)
    if len(cohorts) > 1 and column == "incidence":
        axes.plot(findings.curve()[column], color=RED, linewidth=2.5, label="All loans")
    if findings.months <= findings.vintages["age"].max():
        axes.axvline(findings.months, color=GREY, linestyle="--", label="Age of the labels")
    what = "Loans that have defaulted" if column == "incidence" else "Balances at default"
    axes.set(title=f"{what}, by cohort", xlabel="Age in months")
    axes.set_xlim(left=0)
    axes.set_ylim(bottom=0)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 3, 6, 10]))
    axes.grid()
    percent(axes.yaxis)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), title="Cohort (loans)", title_fontsize=8)


def _heat_map(chart: Chart, moves: pd.DataFrame, measure: str) -> None:
    axes = chart.subplots()
    totals = moves.sum(axis=1)
    shares = moves.div(totals.where(totals > 0), axis=0).fillna(0).to_numpy()
    colours = LinearSegmentedColormap.from_list("shares", ["white", BLUE])
    axes.pcolormesh(
        shares, cmap=colours, norm=PowerNorm(0.5, 0, 1, clip=True), edgecolors="#e6e9ed", lw=0.5
    )
    for row, column in np.argwhere(shares > 0):
        share = shares[row, column]
        text = "<0.1%" if share < 0.001 else f"{share:.1%}"
        ink = "white" if share > 0.4 else "black"
        axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", color=ink, size=8)
    crowded = max(map(len, moves.columns)) * len(moves.columns) > 100
    slant: dict[str, Any] = {"rotation": 30, "ha": "right"} if crowded else {}
    axes.set_xticks(np.arange(shares.shape[1]) + 0.5, map(_short, moves.columns), **slant)
    names = [f"{_short(name)}  ({total:,.0f})" for name, total in totals.items()]
    axes.set_yticks(np.arange(len(shares)) + 0.5, names)
    what, unit = ("loans", "transitions") if measure == "loans" else ("balances", "amount")
    axes.set(title=f"Where {what} are a month later", xlabel="To", ylabel=f"From ({unit})")
    axes.invert_yaxis()
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def _short(name: Any) -> str:
    return name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…"
