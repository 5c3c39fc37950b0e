"""The sections of a portfolio's report, in order. Each function gives its template's summary."""

from typing import Any

from loan_analytics.report.page import Section, fields, page_html, repeat_summary, sections_of
from loan_analytics.tapes.charts import roll_chart, vintage_chart
from loan_analytics.tapes.portfolio import PortfolioFindings

Summary = dict[str, Any]

_AGES = (3, 6, 9, 12, 18, 24, 36, 48, 60)


def report_html(findings: PortfolioFindings) -> str:
    summarisers = {
        "answer": _answer,
        "vintages": _vintages,
        "rolls": _rolls,
        "outlook": _outlook,
        "left_out": _left_out,
    }
    sections = sections_of(findings, "tapes", summarisers, {})
    repeat = Section("study/repeat.html", repeat_summary(findings.origin, findings.options))
    return page_html("Loan portfolio", [*sections, repeat])


def _answer(f: PortfolioFindings) -> Summary:
    figures = fields(f, "origin rows loans first_month last_month months labels rate label_counts")
    return figures | {
        "warnings": f.notes.warnings,
        "definition": f.definition.in_words(),
        "timing": f.timing(),
    }


def _vintages(f: PortfolioFindings) -> Summary:
    if f.vintages.empty:
        return {}
    curve = f.curve()
    ages = sorted({*_AGES, f.months} & set(curve.index))
    charts = [
        vintage_chart(f, name) for name in ("incidence", "balance_rate") if name in f.vintages
    ]
    return {"charts": charts, "windows": curve.loc[ages], "months": f.months}


def _rolls(f: PortfolioFindings) -> Summary:
    if f.band_moves.empty:
        return {}
    return {
        "charts": [roll_chart(f, name) for name in ("loans", "balance") if name in f.band_moves]
    }


def _outlook(f: PortfolioFindings) -> Summary:
    return {"bands": f.bands, "current": f.statuses.query("current")["status"].tolist()}


def _left_out(f: PortfolioFindings) -> Summary:
    return fields(
        f, "loans labels months label_counts snapshot_counts definition last_month exits notes"
    )
