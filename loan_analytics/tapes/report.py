"""The sections of a portfolio's report, in order. Each function gives its template's summary."""

import textwrap
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.report.chart import BLUE, GREY, RED, Chart, percent, shortened
from loan_analytics.report.page import Findings, Section, Summary, fields, sections_of
from loan_analytics.tapes.labels import LabelCounts
from loan_analytics.tapes.options import Definition

# All that `portfolio` found, and what it says in words.

_WIDTH = 100
_LEVEL = 0.8  # defaults have levelled off once this share of them has come
_FEW_DEFAULTS = 10
# An age says little once fewer than this share of the loans are old enough for it.
_ENOUGH_LOANS = 0.1


@dataclass(frozen=True, kw_only=True, eq=False)
class PortfolioFindings(Findings):
    rows: int
    repeated_rows: int
    loans: int
    first_month: str
    last_month: str
    definition: Definition
    months: int
    label_counts: LabelCounts
    snapshot_counts: LabelCounts | None
    vintages: pd.DataFrame
    whole_curve: pd.DataFrame
    roll_rates: pd.DataFrame
    default_rates: pd.DataFrame
    band_moves: pd.DataFrame
    statuses: pd.DataFrame
    bands: pd.DataFrame
    exits: pd.DataFrame

    @property
    def labels(self) -> int:
        return self.label_counts.labelled

    @property
    def rate(self) -> float | None:
        return self.label_counts.defaults / self.labels if self.labels else None

    def summary(self) -> dict[str, Any]:
        def rows_by(key: str, table: pd.DataFrame) -> dict[str, int]:
            return dict(zip(table[key], table["rows"].tolist(), strict=True))

        summary = {
            "rows": self.rows,
            "repeated_rows": self.repeated_rows,
            "loans": self.loans,
            "first_month": self.first_month,
            "last_month": self.last_month,
            "months": self.months,
            "labels": self.labels,
            "defaults": self.label_counts.defaults,
            "rate": self.rate,
            "too_young": self.label_counts.too_young,
            "too_young_defaults": self.label_counts.too_young_defaults,
            "vanished": self.label_counts.vanished,
            "transitions": int(self.roll_rates["loans"].sum()),
            "statuses": rows_by("status", self.statuses),
            "unnamed_statuses": rows_by("status", self.statuses.query("meaning == 'unnamed'")),
            "exits": rows_by("exit", self.exits),
            "joined_late": self.label_counts.joined_late,
            "inactive": self.label_counts.inactive,
            "indeterminate": self.label_counts.indeterminate,
        }
        if counts := self.snapshot_counts:
            summary |= {"snapshots": counts.labelled, "snapshot_defaults": counts.defaults}
        return summary

    def curve(self) -> pd.DataFrame:
        """Give the whole book's incidence, at the ages at which enough loans were seen."""
        curve = self.whole_curve
        return curve[curve["well_seen"] & (curve["loans"] >= _ENOUGH_LOANS * self.loans)]

    def timing(self) -> str | None:
        """Measure how much of the defaults the labels' window catches."""
        curve = self.curve()["incidence"]
        if self.curve()["defaults"].sum() < _FEW_DEFAULTS:
            return None
        (first, oldest), shares = curve.index[[0, -1]], curve / curve.iloc[-1]
        ages = sorted({(shares >= _LEVEL).idxmax(), self.months} & set(range(first, oldest)))
        if not ages:
            return None
        later = "".join(f", and {shares[age]:.0%} by age {age}" for age in ages[1:])
        span = f"from age {first} to {oldest}" if first > 1 else f"in the first {oldest} months"
        return f"Of the defaults {span}, {shares[ages[0]]:.0%} have come by age {ages[0]}{later}."

    def text(self) -> str:
        counts = self.label_counts
        rate = "" if self.rate is None else f" ({self.rate:.2%})"
        lines = [
            f"{self.rows:,} rows: {self.loans:,} loans, from month {self.first_month} to "
            f"{self.last_month}",
            f"{self.labels:,} labels at {self.months} months, {counts.defaults:,} of them "
            f"defaults{rate}",
            counts.exclusions(self.definition),
        ]
        if snapshots := self.snapshot_counts:
            lines.append(
                f"{snapshots.labelled:,} rows of snapshots, {snapshots.defaults:,} of them "
                f"defaults. {snapshots.exclusions(self.definition)}"
            )
        lines += ["", " ".join(filter(None, [self.definition.in_words(), self.timing()]))]
        return "\n".join(textwrap.fill(line, _WIDTH) for line in lines)


# A portfolio's charts.

_NAMED_COHORTS = 12


def vintage_charts(
    vintages: pd.DataFrame, whole: pd.DataFrame | None, months: int | None
) -> dict[str, Chart]:
    """Chart the cohorts by loans and by balances, with any curve of the `whole` book."""
    columns = {"vintages": "incidence", "vintages_by_balance": "balance_rate"}
    return {
        name: Chart(_draw_vintages, vintages, column, whole, months, size=(9.6, 3.8))
        for name, column in columns.items()
        if column in vintages and len(vintages)
    }


def roll_charts(moves: pd.DataFrame, order: pd.Series) -> dict[str, Chart]:
    """Chart the moves by loans and by balances, with a row for each band that any loan leaves."""
    charts = {}
    for name, column in {"roll_rates": "loans", "roll_rates_by_balance": "balance"}.items():
        if column in moves and len(moves):
            grid = moves.pivot(index="from", columns="to", values=column)
            grid = grid.reindex(index=order[order.isin(grid.index)], columns=order).fillna(0)
            charts[name] = Chart(_heat_map, grid, column, size=(9.6, 1.2 + 0.36 * len(grid)))
    return charts


def calendar_charts(rates: pd.DataFrame) -> dict[str, Chart]:
    return {"default_rate": Chart(_draw_default_rates, rates, size=(9.6, 2.8))}


def _draw_default_rates(axes: Any, rates: pd.DataFrame) -> None:
    enough = rates["loan_months"] >= rates["loan_months"].max() / 100  # or one loan sets the scale
    axes.bar(rates.index, rates["yearly_rate"].where(enough), color=BLUE)
    shown = rates["period"][:: 1 + len(rates) // _NAMED_COHORTS]
    axes.set_xticks(shown.index, shown)
    axes.set_title("Yearly default rate of the running loans, by date")
    axes.grid(axis="y")
    percent(axes.yaxis)


def portfolio_charts(f: PortfolioFindings) -> dict[str, Chart]:
    vintages = vintage_charts(f.vintages, f.curve(), f.months)
    return vintages | calendar_charts(f.default_rates) | roll_charts(f.band_moves, f.bands["band"])


def _draw_vintages(
    axes: Any, vintages: pd.DataFrame, column: str, whole: pd.DataFrame | None, months: int | None
) -> None:
    from matplotlib import colormaps

    cohorts = list(vintages.groupby("cohort", sort=False))
    colours = colormaps["viridis"](np.linspace(0, 0.9, len(cohorts)))
    named = set(np.linspace(0, len(cohorts) - 1, _NAMED_COHORTS).round())
    for at, ((cohort, rows), colour) in enumerate(zip(cohorts, colours, strict=True)):
        label = f"{cohort} ({rows['loans'].iloc[0]:,})" if at in named else None
        seen = rows[rows["well_seen"]] if column == "incidence" else rows
        axes.plot(seen["age"], seen[column], color=colour, linewidth=1, alpha=0.8, label=label)
    if whole is not None and len(cohorts) > 1 and column == "incidence":
        axes.plot(whole[column], color=RED, linewidth=2.5, label="All loans")
    if months is not None and months <= vintages["age"].max():
        axes.axvline(months, color=GREY, linestyle="--", label="Age of the labels")
    what = "Loans that have defaulted" if column == "incidence" else "Balances at default"
    axes.set(title=f"{what}, by cohort", xlabel="Age in months")
    axes.set_xlim(left=0)
    axes.set_ylim(bottom=0)
    axes.locator_params("x", integer=True, steps=[1, 2, 3, 6, 10])
    axes.grid(True)
    percent(axes.yaxis)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), title="Cohort (loans)")


def _heat_map(axes: Any, moves: pd.DataFrame, measure: str) -> None:
    from matplotlib.colors import LinearSegmentedColormap, PowerNorm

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
    axes.set_xticks(
        np.arange(shares.shape[1]) + 0.5, [shortened(name, 18) for name in moves.columns], **slant
    )
    names = [f"{shortened(name, 18)}  ({total:,.0f})" for name, total in totals.items()]
    axes.set_yticks(np.arange(len(shares)) + 0.5, names)
    what, unit = ("loans", "transitions") if measure == "loans" else ("balances", "amount")
    axes.set(title=f"Where {what} are in their next row", xlabel="To", ylabel=f"From ({unit})")
    axes.invert_yaxis()
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


_AGES = (3, 6, 9, 12, 18, 24, 36, 48, 60)


def portfolio_sections(findings: PortfolioFindings, charts: dict[str, Chart]) -> list[Section]:
    summarisers = {
        "answer": _answer,
        "vintages": _vintages,
        "rolls": lambda f: {"any": True} if len(f.band_moves) else {},
        "outlook": _outlook,
        "left_out": _left_out,
    }
    return sections_of(findings, "tapes", summarisers, {"charts": charts})


def _answer(f: PortfolioFindings) -> Summary:
    figures = fields(f, "origin rows loans first_month last_month months labels rate label_counts")
    return figures | {
        "notes": f.notes,
        "definition": f.definition.in_words(),
        "timing": f.timing(),
    }


def _vintages(f: PortfolioFindings) -> Summary:
    if f.vintages.empty:
        return {}
    curve = f.curve()
    ages = sorted({*_AGES, f.months} & set(curve.index))
    return {"windows": curve.loc[ages], "months": f.months}


def _outlook(f: PortfolioFindings) -> Summary:
    return {"bands": f.bands, "current": f.statuses.query("current")["status"].tolist()}


def _left_out(f: PortfolioFindings) -> Summary:
    return fields(
        f, "loans labels months label_counts snapshot_counts definition last_month exits notes"
    )
