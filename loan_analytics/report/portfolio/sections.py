"""The sections of a portfolio's report, in order. Each function gives its template's summary."""

from typing import Any

from loan_analytics.findings.portfolio import PortfolioFindings
from loan_analytics.report.page import Section, fields, page_html, repeat_summary, sections_of
from loan_analytics.report.portfolio.bands import bands
from loan_analytics.report.portfolio.charts import roll_chart, vintage_chart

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
    sections = sections_of(findings, "portfolio", summarisers, {})
    repeat = Section("study/repeat.html", repeat_summary(findings.origin, findings.options))
    return page_html("Loan portfolio", [*sections, repeat])


def _answer(f: PortfolioFindings) -> Summary:
    figures = fields(f, "origin rows loans first_month last_month months labels rate label_counts")
    return figures | {
        "warnings": f.notes.warnings,
        "definition": f.definition(),
        "timing": f.timing(),
    }


def _vintages(f: PortfolioFindings) -> Summary:
    if f.vintages.empty:
        return {}
    curve = f.curve()
    ages = sorted({*_AGES, f.months} & set(curve.index))
    windows = f.defaults_by_age.loc[ages].assign(rate=curve[ages])
    return {"chart": vintage_chart(f), "windows": windows, "months": f.months}


def _rolls(f: PortfolioFindings) -> Summary:
    return {} if f.roll_rates.empty else {"chart": roll_chart(f)}


def _outlook(f: PortfolioFindings) -> Summary:
    """A loan passes through several statuses, so a band is shown by its first alone."""
    firsts = ~bands(f.statuses, f.options.get("bad_from")).duplicated().to_numpy()
    return {"statuses": f.statuses[firsts], "more": int((~firsts).sum())}


def _left_out(f: PortfolioFindings) -> Summary:
    return fields(f, "loans labels months label_counts last_month exits notes")
