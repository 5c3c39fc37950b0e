"""The sections of a portfolio's report, in order. Each function gives its template's summary."""

import platform
from importlib.metadata import version
from typing import Any

import loan_analytics
from loan_analytics.report.page import Section, page_html
from loan_analytics.report.portfolio.bands import bands
from loan_analytics.report.portfolio.charts import roll_chart, vintage_chart
from loan_analytics.report.portfolio.findings import Findings

Summary = dict[str, Any]

_LIBRARIES = ["dask", "distributed", "pandas", "pyarrow", "numpy"]
_AGES = (3, 6, 9, 12, 18, 24, 36, 48, 60)


def report_html(findings: Findings) -> str:
    sections = [
        Section(f"portfolio/{summarise.__name__[1:]}.html", summary)
        for summarise in (_answer, _vintages, _rolls, _outlook, _left_out)
        if (summary := summarise(findings))
    ]
    return page_html("Loan portfolio", [*sections, Section("study/repeat.html", _repeat(findings))])


def _fields(f: Findings, names: str) -> Summary:
    return {name: getattr(f, name) for name in names.split()}


def _answer(f: Findings) -> Summary:
    figures = _fields(f, "origin rows loans first_month last_month months labels rate fates")
    return figures | {"warnings": f.warnings, "definition": f.definition(), "timing": f.timing()}


def _vintages(f: Findings) -> Summary:
    if f.vintages.empty:
        return {}
    curve = f.curve()
    ages = sorted({*_AGES, f.months} & set(curve.index))
    windows = f.ageing.loc[ages].assign(rate=curve[ages])
    return {"chart": vintage_chart(f), "windows": windows, "months": f.months}


def _rolls(f: Findings) -> Summary:
    return {} if f.roll_rates.empty else {"chart": roll_chart(f)}


def _outlook(f: Findings) -> Summary:
    """A loan passes through several statuses, so a band is shown by its first alone."""
    firsts = ~bands(f.statuses, f.options.get("bad_from")).duplicated().to_numpy()
    return {"statuses": f.statuses[firsts], "more": int((~firsts).sum())}


def _left_out(f: Findings) -> Summary:
    return _fields(f, "loans labels months fates last_month exits remarks")


def _repeat(f: Findings) -> Summary:
    ours = {"loan_analytics": loan_analytics.__version__, "Python": platform.python_version()}
    return _fields(f, "origin options") | {"versions": ours | {n: version(n) for n in _LIBRARIES}}
