"""A validation's charts."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps

from loan_analytics.report.chart import BLUE, GREY, RED, Chart, drawn, percent
from loan_analytics.validation.backtests import PSI
from loan_analytics.validation.validation import ValidationFindings

_AMBER = "#d98a12"
_NAMED_COLUMNS = 6
_LONGEST_NAME = 28


def draw_all(f: ValidationFindings) -> dict[str, Chart]:
    """Those that have anything to show."""
    timed = len(f.dated) > 1
    ranks, drifts = (timed and any(getattr(e, has) for e in f.dated) for has in ("ranks", "drift"))
    half = (4.8 if ranks and drifts else 9.6, 2.9)
    charts = {
        "calibration": (timed, (9.6, 3.2), _rates),
        "ranking": (ranks, half, _aucs),
        "stability": (drifts, half, _psis),
        "grades": (f.whole.outcomes, (9.6, 2.9), _draw_grades),
        "shifts": (drifts and f.whole.shifts, (9.6, 3.4), _shifts),
    }
    return {name: drawn(size, draw, f) for name, (shown, size, draw) in charts.items() if shown}


def _rates(chart: Chart, f: ValidationFindings) -> None:
    axes = _over_time(
        chart, f, "Default rate, and the risk predicted" if f.whole.outcomes else "Mean risk"
    )
    axes.plot([each.risk for each in f.dated], ".-", color=BLUE, label="Mean risk")
    spans = np.array([[each.rate_at(0.025), each.rate_at(0.975)] for each in f.dated])
    rates = np.where(np.isnan(spans[:, 0]), np.nan, [each.rate for each in f.dated])
    _points(axes, f, rates, spans, RED, "Default rate, with 95% interval")
    if f.training_rate is not None:
        axes.axhline(f.training_rate, color=GREY, linestyle="--", label="Rate in training")
    axes.set_ylim(bottom=0)
    percent(axes.yaxis)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))


def _aucs(chart: Chart, f: ValidationFindings) -> None:
    axes = _over_time(chart, f, "AUC, with 95% interval")
    spans = np.array([each.auc_interval for each in f.dated])
    _points(axes, f, np.array([each.auc for each in f.dated]), spans, BLUE, None)
    axes.axhline(0.5, color=GREY, linestyle=":", label="Chance")
    if f.development.auc is not None:
        axes.axhline(f.development.auc, color=GREY, linestyle="--", label="When built")
    axes.legend(ncols=3)


def _psis(chart: Chart, f: ValidationFindings) -> None:
    axes = _over_time(chart, f, "PSI of the risks")
    axes.plot([each.psi for each in f.dated], "o-", color=BLUE, markersize=4)
    for limit, colour in zip(PSI, (_AMBER, RED), strict=True):
        axes.axhline(limit, color=colour, linestyle="--", linewidth=1)
    axes.set_ylim(bottom=0)


def _draw_grades(chart: Chart, f: ValidationFindings) -> None:
    axes, places = chart.subplots(), np.arange(len(f.grades))
    grades = f.whole.grades
    bars = [(grades.expected, -0.2, BLUE, "Mean risk"), (grades.bads, 0.2, RED, "Default rate")]
    for defaults, offset, colour, label in bars:
        axes.bar(
            places + offset, defaults / grades.known.clip(1e-300), 0.4, color=colour, label=label
        )
    _name_ticks(axes, [name[:12] for name in f.grades], 14)
    axes.set_title("By decile of risk" if f.graded_by == "deciles" else "By grade")
    axes.grid(axis="y")
    percent(axes.yaxis)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))


def _shifts(chart: Chart, f: ValidationFindings) -> None:
    axes = _over_time(chart, f, "Shift in mean points since training")
    shifts = pd.DataFrame([each.shifts if each.drift else {} for each in f.dated], dtype=float)
    largest = shifts.abs().max().nlargest(_NAMED_COLUMNS).index
    parts = [(_short(name), shifts[name]) for name in largest]
    colours: list[Any] = [colormaps["tab10"](at) for at in range(len(parts))]
    if len(shifts.columns) > len(largest):
        parts.append(("All others", shifts.drop(columns=largest).sum(axis=1)))
        colours.append("#c9ced4")
    above, below, handles = np.zeros(len(shifts)), np.zeros(len(shifts)), []
    edges = np.arange(len(shifts) + 1) - 0.5
    for (_, part), colour in zip(parts, colours, strict=True):
        values = part.fillna(0).to_numpy()
        bottom = np.where(values > 0, above, below)
        fill = {"baseline": bottom, "fill": True, "color": colour, "linewidth": 0}
        handles.append(axes.stairs(bottom + values, edges, **fill))  # far quicker than bars
        above, below = above + values.clip(0), below + values.clip(None, 0)
    axes.vlines(edges, below.min(), above.max(), color="white", linewidth=min(4, 80 / len(edges)))
    handles += axes.plot(shifts.sum(axis=1, min_count=1), "o-", color="black", markersize=4)
    axes.axhline(0, color=GREY, linewidth=1)
    axes.use_sticky_edges = False
    names = [*(name for name, _ in parts), "The score"]
    axes.legend(handles, names, loc="upper left", bbox_to_anchor=(1, 1))


def _over_time(chart: Chart, f: ValidationFindings, title: str) -> Any:
    axes = chart.subplots()
    axes.set(title=title, xlim=(-0.5, len(f.dated) - 0.5))
    _name_ticks(axes, [each.name for each in f.dated], int(chart.get_figwidth() * 1.25))
    axes.grid(axis="y")
    return axes


def _name_ticks(axes: Any, names: list[str], most: int) -> None:
    places = range(0, len(names), -(-len(names) // most))
    axes.set_xticks(places, [names[place] for place in places])


def _points(
    axes: Any,
    f: ValidationFindings,
    values: np.ndarray,
    spans: np.ndarray,
    colour: str,
    label: str | None,
) -> None:
    """Hollow for an immature period."""
    places, immature = np.arange(len(values)), np.array([each.immature for each in f.dated])
    axes.vlines(places, *spans.T, color=colour, alpha=0.35, linewidth=2)
    for hollow, name in ((False, label), (True, "Immature")):
        if (shown := (immature == hollow) & ~np.isnan(values)).any():
            face = "white" if hollow else colour
            style = {"color": colour, "markerfacecolor": face, "markersize": 5, "label": name}
            axes.plot(places[shown], values[shown], "o", **style)


def _short(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…"
