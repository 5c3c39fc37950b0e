"""Fill the HTML templates. Every value is escaped, and the page loads nothing."""

import base64
import platform
from functools import cache
from importlib.metadata import version
from typing import Any

import jinja2
import pandas as pd

import loan_analytics
from loan_analytics.report.charts import draw_all
from loan_analytics.report.findings import Findings

_LIBRARIES = ["dask", "distributed", "pandas", "pyarrow", "numpy", "numba", "scikit-learn"]
_COLUMNS_WITH_BINS = 6


def report_html(findings: Findings) -> str:
    charts = {
        name: "data:image/svg+xml;base64," + base64.b64encode(chart.to_bytes("svg")).decode()
        for name, chart in draw_all(findings).items()
    }
    versions = {"loan_analytics": loan_analytics.__version__, "Python": platform.python_version()}
    columns = findings.tables["columns"]
    strongest = columns[columns["iv"] > 0].sort_values("iv", ascending=False, kind="stable")
    return (
        _templates()
        .get_template("report.html")
        .render(
            f=findings,
            charts=charts,
            versions=versions | {name: version(name) for name in _LIBRARIES},
            blanks=columns[columns["blanks"] > 0].sort_values(
                "blanks", ascending=False, kind="stable"
            ),
            specials=columns[columns["special_codes"] > 0],
            left_out=columns.groupby("left_out", sort=False)["column"].agg(list).to_dict(),
            no_signal=columns[columns["iv"] <= 0]["column"].tolist(),
            strongest={
                name: findings.rows_of("bins", column=name).query("count > 0")
                for name in strongest["column"][:_COLUMNS_WITH_BINS]
            },
            cards=_cards(findings, strongest["column"]),
            cutoffs=_cutoffs(findings),
        )
    )


def notebook_html(findings: Findings) -> str:
    return _templates().get_template("notebook.html").render(f=findings)


def _cards(findings: Findings, order: pd.Series) -> dict[str, pd.DataFrame]:
    if "scorecard" not in findings.tables:
        return {}
    cards = dict(list(findings.tables["scorecard"].groupby("column", sort=False)))
    return {name: cards[name] for name in order if cards[name]["points"].any()}


def _cutoffs(findings: Findings) -> pd.DataFrame:
    """The rows nearest to round approval rates."""
    table = findings.rows_of("cutoffs", model=findings.best)
    rates = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 1)
    return table.loc[sorted({(table["approval_rate"] - rate).abs().idxmin() for rate in rates})]


def _formatter(pattern: str) -> Any:
    return lambda value: "–" if pd.isna(value) else pattern.format(value)


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("loan_analytics.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    patterns = {"whole": "{:,.0f}", "percent": "{:.1%}", "three": "{:.3f}", "one": "{:,.1f}"}
    environment.filters |= {name: _formatter(pattern) for name, pattern in patterns.items()}
    environment.filters["rows"] = lambda table: table.to_dict("records")
    return environment
