"""The sections of a validation's report, in order. Each function gives its template's summary."""

import textwrap
from typing import Any

import pandas as pd

from loan_analytics.jobs.report_against import comparison_summary, comparison_text
from loan_analytics.report.page import Section, page_html, repeat_summary, sections_of
from loan_analytics.validation import backtests as verdicts
from loan_analytics.validation import tables
from loan_analytics.validation.backtests import check_drift, check_rate
from loan_analytics.validation.charts import draw_all
from loan_analytics.validation.cohort import FEWEST_OUTCOMES, IMMATURE_SHARE, Cohort
from loan_analytics.validation.validation import ValidationFindings, span
from loan_analytics.validation.verdicts import answers, share

Summary = dict[str, Any]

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


def report_html(f: ValidationFindings) -> str:
    shared = {"charts": draw_all(f), "figures": tables.summary(f)} | _styles()
    summarisers = {
        "verdicts": _verdicts,
        "periods": _periods,
        "segments": _segments,
        "grades": _grades,
        "moved": _moved,
        "method": _method,
    }
    sections = sections_of(f, "validation", summarisers, shared)
    if f.comparisons:
        sections.insert(1, Section("study/against.html", comparison_summary(f.comparisons)))
    repeat = repeat_summary(f.origin, f.options)
    return page_html("Model validation", [*sections, Section("study/repeat.html", repeat)])


def notebook_html(f: ValidationFindings) -> str:
    return Section("validation/verdicts.html", _verdicts(f) | _styles()).html()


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
    subject = f.options.get("model", f"the column {f.options.get('risk')}")
    return {
        "answers": answers(f),
        "warnings": f.notes.warnings,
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
    """The colour of each figure that has been tested."""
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
