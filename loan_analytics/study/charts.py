"""A study's charts."""

from itertools import cycle
from typing import Any

import pandas as pd

from loan_analytics.evaluation.metrics import Judged, counts_of, evaluation_charts
from loan_analytics.models.kinds import STUDIED
from loan_analytics.report.chart import BLUE, GREY, LINES, RED, Chart, percent, room_for, shortened
from loan_analytics.study.answer import has_policy
from loan_analytics.study.findings import StudyFindings

_LINES = dict(zip(STUDIED, cycle(LINES)))
_STRONGEST = 12


def study_charts(f: StudyFindings) -> dict[str, Chart]:
    models = [
        Judged(name, counts_of(f.results[name].evaluation), _LINES[name])
        for name in f.choice.ranking
    ]
    charts = evaluation_charts(models)
    charts["defaults"] = Chart(_defaults, f, size=(3.2, 2.5), margins=(0.15, 0.35))
    if "weekday" in f.options:
        margins = room_for(f"{f.census.rows:,}", "10.0%"), 0.35
        charts["weekdays"] = Chart(_weekdays, f, size=(3.2, 2.5), margins=margins)
        charts["weekday_rates"] = Chart(_weekday_rates, f, size=(3.2, 2.5), margins=margins)

    cutoffs = f.result.cutoffs
    second = "profit" if "profit" in cutoffs else "defaults_avoided"
    margins = room_for(f"-{cutoffs[second].abs().max():,.0f}", "10.0%"), 0.55
    for name, column in ("cutoff", "default_rate"), (second, second):
        charts[name] = Chart(_cutoff, f, column, size=(4.8, 3), margins=margins)

    top = f.tables["columns"].dropna(subset="iv").nlargest(_STRONGEST, "iv")[::-1]
    names = [shortened(name, 40) for name in top["column"]]
    size, margins = (9.6, 0.6 + 0.2 * len(top)), (room_for("", *names), 0.1)
    charts["strongest"] = Chart(_strongest, names, top["iv"], size=size, margins=margins)
    if "alternatives" in f.tables:
        charts["alternatives"] = Chart(_alternatives, f.tables["alternatives"], size=(9.6, 3.4))
    return charts


def _alternatives(axes: Any, cards: pd.DataFrame) -> None:
    for column, own in cards.groupby("column", sort=False):
        axes.plot(own["approval_ratio"], own["auc"], "o-", label=column)
        for number, card in enumerate(own.itertuples()):
            axes.annotate(
                number, (card.approval_ratio, card.auc), (4, 4), textcoords="offset points"
            )
    axes.axvline(0.8, color=GREY, linestyle="--", label="Four-fifths")
    axes.set(
        title="Cards with so many columns taken off", xlabel="Lowest approval ratio", ylabel="AUC"
    )
    axes.margins(0.08, 0.15)
    axes.grid(True)
    axes.legend()


def _defaults(axes: Any, f: StudyFindings) -> None:
    counts = [f.census.default_counts[label] for label in "01"]
    bars = axes.bar(["Repaid", "Defaulted"], counts, color=[BLUE, RED], width=0.6)
    axes.bar_label(bars, [f"{n:,} ({n / sum(counts):.1%})" for n in counts], padding=2)
    axes.set(title="Outcomes", yticks=[], ylim=(0, 1.15 * max(counts)))
    axes.spines["left"].set_visible(False)


def _by_weekday(f: StudyFindings) -> tuple[list[str], pd.DataFrame]:
    rates = f.rows_of("default_rates", column=f.options["weekday"])
    return [day[:3].title() if day.isupper() else "Blank" for day in rates["segment"]], rates


def _weekdays(axes: Any, f: StudyFindings) -> None:
    days, rates = _by_weekday(f)
    axes.bar(days, [f.census.weekday_counts[day] for day in rates["segment"]], color=BLUE)
    axes.set_title("Applications by weekday")
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.grid(axis="y")


def _weekday_rates(axes: Any, f: StudyFindings) -> None:
    days, rates = _by_weekday(f)
    reach = [rates["rate"] - rates["low"], rates["high"] - rates["rate"]]
    axes.errorbar(days, rates["rate"], reach, fmt="o", color=RED, capsize=3, markersize=4)
    axes.set(title="Default rate, with 95% interval", ylim=(0, 1.15 * rates["high"].max()))
    percent(axes.yaxis)
    axes.grid(axis="y")


def _cutoff(axes: Any, f: StudyFindings, column: str) -> None:
    table, chosen, across = f.result.cutoffs, f.result.effect, "Applicants approved"
    axes.plot(table["approval_rate"], table[column], color=BLUE)
    if has_policy(f):
        axes.axvline(chosen["approval_rate"], color=RED, linestyle="--", linewidth=1)
        across += f" (dashed: the cut-off of {chosen['cutoff']:.1%})"
    title = column.replace("_", " ").capitalize() + " among the approved" * ("rate" in column)
    axes.set(title=title, xlabel=across, xlim=(0, 1.01))
    axes.grid(True)
    percent(axes.xaxis)
    if column == "profit":
        axes.yaxis.set_major_formatter("{x:,.0f}")
    else:
        axes.set_ylim(bottom=0)
        percent(axes.yaxis)


def _strongest(axes: Any, names: list[str], values: pd.Series) -> None:
    bars = axes.barh(range(len(names)), values, color=BLUE, height=0.7)
    axes.bar_label(bars, fmt="%.3f", padding=3)
    axes.set_yticks(range(len(names)), names)
    axes.set(title="Information value", xticks=[])
    axes.spines["bottom"].set_visible(False)
