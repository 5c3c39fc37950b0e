"""The sections of a study's report, in order. Each function gives its template's summary."""

import platform
from importlib.metadata import version
from typing import Any

from scipy.special import logit

import loan_analytics
from loan_analytics.models.kinds import STUDIED
from loan_analytics.report.page import Section, page_html
from loan_analytics.report.study.charts import draw_all
from loan_analytics.report.study.findings import Findings

Summary = dict[str, Any]

_LIBRARIES = ["dask", "distributed", "pandas", "pyarrow", "numpy", "numba", "scikit-learn"]
_COLUMNS_WITH_BINS = 6


def report_html(findings: Findings) -> str:
    charts = {"charts": draw_all(findings)}
    sections = (
        Section(f"study/{summarise.__name__[1:]}.html", summary | charts)
        for summarise in (
            _answer,
            _quality,
            _book,
            _models,
            _cutoff,
            _columns,
            _card,
            _groups,
            _repeat,
        )
        if (summary := summarise(findings))
    )
    return page_html("Loan default study", sections)


def notebook_html(f: Findings) -> str:
    return Section("study/notebook.html", _answer(f) | _models(f) | {"notes": f.notes}).html()


def _fields(f: Findings, names: str) -> Summary:
    return {name: getattr(f, name) for name in names.split()}


def _answer(f: Findings) -> Summary:
    best = {"best_name": f.best, "best": f.results[f.best], "models": len(f.ranking)}
    told = {"decision": f.decision(), "answer": f.answer()}
    return _fields(f, "origin census train_rows test_rows warnings lead") | best | told


def _quality(f: Findings) -> Summary:
    columns = f.tables["columns"]
    return _fields(f, "census train_rows test_rows") | {
        "by_time": f.options.get("by_time"),
        "codes": f.options.get("special_codes"),
        "blanked": f.origin.get("special_codes", {}),
        "blanks": columns[columns["blanks"] > 0].sort_values(
            "blanks", ascending=False, kind="stable"
        ),
        "specials": columns[columns["special_codes"] > 0],
        "left_out": columns.groupby("left_out", sort=False)["column"].agg(list).to_dict(),
        "no_signal": columns[columns["iv"] <= 0]["column"].tolist(),
        "uses_all_numbers": not all(STUDIED[name].binned for name in f.results),
        "notes": [note for note in f.notes if note not in f.warnings],
    }


def _book(f: Findings) -> Summary:
    columns = f.options.get("rates_by", [])
    return {"rates_by": {name: f.rows_of("default_rates", column=name) for name in columns}}


def _models(f: Findings) -> Summary:
    psi = f.rows_of("stability", of="score").set_index("name")["psi"]
    own = {"best": f.results[f.best], "remark": f.accuracy_remark(), "psi": psi}
    return _fields(f, "ranking results at_cutoff") | own


def _cutoff(f: Findings) -> Summary:
    table = f.rows_of("cutoffs", model=f.best)
    rates = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 1)
    nearest = sorted({(table["approval_rate"] - rate).abs().idxmin() for rate in rates})
    return {"best_name": f.best, "cutoffs": table.loc[nearest]}


def _strongest_first(f: Findings) -> list[str]:
    columns = f.tables["columns"].sort_values("iv", ascending=False, kind="stable")
    return columns["column"][columns["iv"] > 0].tolist()


def _columns(f: Findings) -> Summary:
    names = _strongest_first(f)[:_COLUMNS_WITH_BINS]
    return {"strongest": {n: f.rows_of("bins", column=n).query("count > 0") for n in names}}


def _card(f: Findings) -> Summary:
    if f.card is None:
        return {}
    name, card = f.card
    lines = dict(list(f.tables["scorecard"].groupby("column", sort=False)))
    cards = {n: lines[n] for n in _strongest_first(f) if lines[n]["points"].any()}
    cutoff = f.at_cutoff[name].threshold
    passing = card.scale.score_at(logit(cutoff))
    return cards and {"cards": cards, "cutoff": cutoff, "passing_score": passing}


def _groups(f: Findings) -> Summary:
    columns = f.options.get("protected", [])
    groups = {name: f.rows_of("groups", column=name, model=f.best) for name in columns}
    return {"best_name": f.best, "protected": groups}


def _repeat(f: Findings) -> Summary:
    ours = {"loan_analytics": loan_analytics.__version__, "Python": platform.python_version()}
    return _fields(f, "origin options") | {"versions": ours | {n: version(n) for n in _LIBRARIES}}
