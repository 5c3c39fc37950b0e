"""The sections of a validation's report, in order. Each function gives its template's summary."""

import textwrap
from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.jobs.against import comparison_summary, comparison_text
from loan_analytics.report.chart import AMBER, BLUE, GREY, RED, Chart, percent, shortened
from loan_analytics.report.page import Section, Summary, sections_of
from loan_analytics.validation import backtests as verdicts
from loan_analytics.validation import tables
from loan_analytics.validation.backtests import (
    FEWEST_OUTCOMES,
    IMMATURE_SHARE,
    PSI,
    Cohort,
    check_drift,
    check_rate,
)
from loan_analytics.validation.verdicts import ValidationFindings, answers, share, span

# A validation's charts.

_TINTS = ["blue", "orange", "green", "red", "purple", "brown"]


def validation_charts(f: ValidationFindings) -> dict[str, Chart]:
    """Give the charts that have anything to show."""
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
    return {
        name: Chart(draw, f, size=size) for name, (shown, size, draw) in charts.items() if shown
    }


def _rates(axes: Any, f: ValidationFindings) -> None:
    _over_time(axes, f, "Default rate, and the risk predicted" if f.whole.outcomes else "Mean risk")
    axes.plot([each.risk for each in f.dated], ".-", color=BLUE, label="Mean risk")
    spans = np.array([[each.rate_at(0.025), each.rate_at(0.975)] for each in f.dated])
    rates = np.where(np.isnan(spans[:, 0]), np.nan, [each.rate for each in f.dated])
    _points(axes, f, rates, spans, RED, "Default rate, with 95% interval")
    if f.training_rate is not None:
        axes.axhline(f.training_rate, color=GREY, linestyle="--", label="Rate in training")
    axes.set_ylim(bottom=0)
    percent(axes.yaxis)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))


def _aucs(axes: Any, f: ValidationFindings) -> None:
    _over_time(axes, f, "AUC, with 95% interval")
    spans = np.array([each.auc_interval for each in f.dated])
    _points(axes, f, np.array([each.auc for each in f.dated]), spans, BLUE, None)
    axes.axhline(0.5, color=GREY, linestyle=":", label="Chance")
    if f.development.auc is not None:
        axes.axhline(f.development.auc, color=GREY, linestyle="--", label="When built")
    axes.legend(ncols=3)


def _psis(axes: Any, f: ValidationFindings) -> None:
    _over_time(axes, f, "PSI of the risks")
    axes.plot([each.psi for each in f.dated], "o-", color=BLUE, markersize=4)
    for limit, colour in zip(PSI, (AMBER, RED), strict=True):
        axes.axhline(limit, color=colour, linestyle="--", linewidth=1)
    axes.set_ylim(bottom=0)


def _draw_grades(axes: Any, f: ValidationFindings) -> None:
    places, grades = np.arange(len(f.grades)), f.whole.grades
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


def _shifts(axes: Any, f: ValidationFindings) -> None:
    _over_time(axes, f, "Shift in mean points since training")
    shifts = pd.DataFrame([each.shifts if each.drift else {} for each in f.dated], dtype=float)
    largest = shifts.abs().max().nlargest(len(_TINTS)).index
    parts = [(shortened(name, 28), shifts[name]) for name in largest]
    colours: list[Any] = [f"tab:{name}" for name in _TINTS[: len(parts)]]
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


def _over_time(axes: Any, f: ValidationFindings, title: str) -> None:
    axes.set(title=title, xlim=(-0.5, len(f.dated) - 0.5))
    _name_ticks(axes, [each.name for each in f.dated], int(axes.figure.get_figwidth() * 1.25))
    axes.grid(axis="y")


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
    """Draw a point and its interval for each period, hollow for an immature one."""
    places, immature = np.arange(len(values)), np.array([each.immature for each in f.dated])
    axes.vlines(places, *spans.T, color=colour, alpha=0.35, linewidth=2)
    for hollow, name in ((False, label), (True, "Immature")):
        if (shown := (immature == hollow) & ~np.isnan(values)).any():
            face = "white" if hollow else colour
            style = {"color": colour, "markerfacecolor": face, "markersize": 5, "label": name}
            axes.plot(places[shown], values[shown], "o", **style)


_WIDTH = 100
_SHOWN_COLUMNS = 15
_SHOWN_PERIODS = 6
# A strong colour and its tint.
_PAINT = {
    "green": ("#1d7a4c", "#e6f4ec"),
    "amber": ("#a86400", "#fdf1d8"),
    "red": ("#b5331d", "#fbe4df"),
    None: ("#5b6572", "#f0f2f4"),
}


def validation_sections(f: ValidationFindings, charts: dict[str, Chart]) -> list[Section]:
    shared = {"charts": charts, "figures": tables.summary(f)} | _styles()
    summarisers = {
        "verdicts": _verdicts,
        "/against": lambda f: comparison_summary(f.comparisons),
        "periods": _periods,
        "segments": _segments,
        "grades": _grades,
        "moved": _moved,
        "method": _method,
    }
    return sections_of(f, "validation", summarisers, shared)


def validation_display(f: ValidationFindings) -> Section:
    return Section("validation/verdicts.html", _verdicts(f) | _styles())


def validation_text(f: ValidationFindings) -> str:
    whole = f.whole
    lines = [
        f"{whole.loans:,} loans, {whole.outcomes:,} with an outcome, {whole.defaults:,} defaults"
    ]
    lines += [
        f"{question.capitalize()}: {(answer.colour or 'no verdict').upper()}. {answer.text}"
        for question, answer in answers(f).items()
    ]
    lines += [f.recalibration_note or "", *map(comparison_text, f.comparisons)]
    return "\n\n".join(textwrap.fill(line, _WIDTH) for line in lines if line)


def _styles() -> Summary:
    return {"paint": _PAINT, "share": share, "chance": _chance}


def _chance(p: float, lead: str = "") -> str:
    if pd.isna(p):
        return "–"
    return f"{lead}{p:.3f}" if p >= 0.001 else f"{lead.removesuffix('= ')}< 0.001"


def _verdicts(f: ValidationFindings) -> Summary:
    subject = f.options.get(
        "model", f"the column {f.options.get('risk') or f.options.get('points')}"
    )
    return {
        "answers": answers(f),
        "notes": f.notes,
        "recalibration": f.recalibration_note,
        "subject": subject,
        "origin": f.origin,
        "whole": f.whole,
        "span": span([each.name for each in f.dated]),
    }


def _periods(f: ValidationFindings) -> Summary:
    cohorts = [*f.periods, f.whole] if len(f.periods) > 1 else f.periods
    rows = [tables.period_row(f, each) | {"lights": _lights(f, each)} for each in cohorts]
    if len(rows) > 1:
        rows[-1]["overall"] = True
        rows[-1] |= {"psi": f.compared.psi, "lights": rows[-1]["lights"] | _psi_light(f.compared)}
    return {"periods": rows, "timed": bool(f.dated)}


def _segments(f: ValidationFindings) -> Summary:
    def row(loans: Cohort) -> Summary:
        lights = {"rate": _lights(f, loans).get("rate")}
        return tables.period_row(f, loans) | {"lights": lights}

    segments = {column: list(map(row, own)) for column, own in f.segments.items()}
    return {"segments": segments} if segments else {}


def _lights(f: ValidationFindings, loans: Cohort) -> dict[str, str]:
    """Give the colour of each figure that has been tested."""
    lights = _psi_light(loans)
    if loans.outcomes >= FEWEST_OUTCOMES and not loans.immature:
        lights["rate"] = check_rate(loans).significant
    if loans.ranks:
        lights["auc"] = verdicts.worst_of(*(check.significant for check in f.ranking_checks(loans)))
    return lights


def _psi_light(loans: Cohort) -> dict[str, str]:
    return {"psi": check_drift(loans.drift).significant} if loans.drift else {}


def _grades(f: ValidationFindings) -> Summary:
    if f.graded_by == "deciles" and not f.whole.outcomes:
        return {}
    return {
        "grades": tables.grades(f),
        "graded_by": f.graded_by,
        "immature": f.mature is not f.whole or f.whole.immature,
    }


def _moved(f: ValidationFindings) -> Summary:
    if not f.whole.column_drift:
        return {}
    recent = [each for each in f.dated if each.drift][-_SHOWN_PERIODS:] if f.dated[1:] else []
    cohorts = [*recent, f.whole]
    ranked = sorted(f.columns, key=lambda name: -max(e.column_psi(name) for e in cohorts))
    lights = [
        {name: check_drift(drift).significant for name, drift in each.column_drift.items()}
        for each in cohorts
    ]
    return {
        "cohorts": list(zip(cohorts, lights, strict=True)),
        "columns": ranked[:_SHOWN_COLUMNS],
        "others": ranked[_SHOWN_COLUMNS:],
        "card": bool(f.whole.shifts),
    }


def _method(f: ValidationFindings) -> Summary:
    errors = [each.counts.auc_error() for each in (f.mature, *f.periods) if each.ranks]
    known = f.baseline is not None or bool(f.reference)
    return {
        "limits": verdicts,
        "immature": IMMATURE_SHARE,
        "yardstick": f.yardstick if known else "the training loans, or the first periods",
        "period_error": max(errors, default=0.0),
        "remarks": f.notes.remarks,
    }
