"""The sections of a study's report, in order. Each function gives its template's summary."""

from typing import Any

import pandas as pd

from loan_analytics.jobs.report_against import comparison_summary
from loan_analytics.report.page import Section, fields, page_html, repeat_summary, sections_of
from loan_analytics.study.answer import (
    CHOICES,
    accuracy_remark,
    answer,
    cutoff_source,
    cutoffs_near,
    decision,
    evidence,
    has_policy,
)
from loan_analytics.study.cards import card_summary
from loan_analytics.study.charts import draw_all
from loan_analytics.study.drawings import distribution
from loan_analytics.study.findings import StudyFindings

Summary = dict[str, Any]

_COLUMNS_WITH_BINS, _PROXIES = 6, 3
_APPROVAL_RATES = (0.3, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 1)


def report_html(findings: StudyFindings, command: str, from_python: bool) -> str:
    """`command` repeats the run."""
    shared = {"charts": draw_all(findings), "command": command, "from_python": from_python}
    shared |= {"shown": findings.shown, "weight": findings.options.get("weight")}
    shared |= {"decided": has_policy(findings), "at_cutoff": _at_cutoff(findings)}
    summarisers = {
        "answer": _answer,
        "cutoff": _cutoff,
        "scores": _scores,
        "card": _card,
        "histories": _histories,
        "against": _against,
        "benchmarks": _benchmarks,
        "groups": _groups,
        "models": _models,
        "folds": _folds,
        "columns": _columns,
        "quality": _quality,
        "book": _book,
        "appendix": _appendix,
        "repeat": _repeat,
    }
    sections = sections_of(findings, "study", summarisers, shared)
    return page_html("Loan default study", sections)


def notebook_html(f: StudyFindings) -> str:
    own = {"answer": answer(f), "notes": f.notes.texts}
    return Section("study/notebook.html", fields(f, "origin shown") | _models(f) | own).html()


def _at_cutoff(f: StudyFindings) -> str:
    """Comparisons of decisions need a cut-off, even where there is no policy."""
    if has_policy(f):
        return "at its cut-off"
    return f"at a trial cut-off of {f.result.effect['cutoff']:.1%}, since no policy is set"


def _answer(f: StudyFindings) -> Summary:
    told = {"decision": decision(f), "evidence": evidence(f), "warnings": f.notes.warnings}
    own = {"models": len(f.results), "sides": f.sides.to_dict("index")}
    shown = fields(f, "origin options census train_rows test_rows result points beats_chance")
    return shown | told | own | {"choices": cutoffs_near(f, CHOICES)}


def _quality(f: StudyFindings) -> Summary:
    columns = f.tables["columns"]
    blanks = columns[columns["blanks"].fillna(0) > 0]
    return fields(f, "census train_rows dates notes") | {
        "sides": f.sides.to_dict("index"),
        "options": f.options,
        "blanked": f.origin.get("special_codes", {}),
        "blanks": blanks.sort_values("blanks", ascending=False, kind="stable"),
        "specials": columns[columns["special_codes"].fillna(0) > 0],
        "left_out": columns.groupby("left_out", sort=False)["column"].agg(list).to_dict(),
        "card": f.choice.card,
    }


def _card(f: StudyFindings) -> Summary:
    names = sorted((n for n in f.results if f.results[n].card), key=lambda name: name != f.shown)
    cards = [summary for name in names if (summary := card_summary(f, name))["columns"]]
    return {"cards": cards} if cards else {}


def _scores(f: StudyFindings) -> Summary:
    own = {"drawing": distribution(f.result, has_policy(f)), "graded": "grades" in f.options}
    return fields(f, "result") | own | {"all": f.sides.loc["test"], "rows": f.test_rows}


def _cutoff(f: StudyFindings) -> Summary:
    own = {"cutoffs": cutoffs_near(f, _APPROVAL_RATES), "source": cutoff_source(f)}
    return fields(f, "result options") | own


def _histories(f: StudyFindings) -> Summary:
    words = {name: f.feature_words[name] for name in f.columns_in_use if name in f.feature_words}
    return {"histories": f.tables["histories"], "words": words} if f.feature_words else {}


def _against(f: StudyFindings) -> Summary:
    return comparison_summary([f.against]) if f.against else {}


def _folds(f: StudyFindings) -> Summary:
    own = {"aucs": f.folds, "ranking": f.choice.ranking}
    return fields(f, "results") | own if len(f.folds) else {}


def _benchmarks(f: StudyFindings) -> Summary:
    return fields(f, "benchmarks test_rows") if f.benchmarks else {}


def _groups(f: StudyFindings) -> Summary:
    names = f.options.get("protected", [])
    proxies = f.tables.get("proxies", pd.DataFrame(columns=["column"]))
    return {
        "protected": {name: f.rows_of("groups", column=name, model=f.shown) for name in names},
        "proxies": {name: proxies[proxies["column"] == name][:_PROXIES] for name in names},
    }


def _models(f: StudyFindings) -> Summary:
    return fields(f, "results") | fields(f.choice, "ranking behind basis")


def _appendix(f: StudyFindings) -> Summary:
    return _models(f) | {"remark": accuracy_remark(f)}


def _columns(f: StudyFindings) -> Summary:
    """Their bins are shown here only where no card shows them."""
    columns = f.tables["columns"].query("iv > 0").nlargest(_COLUMNS_WITH_BINS, "iv")["column"]
    names = [] if f.choice.card else columns
    return {"strongest": {n: f.rows_of("bins", column=n).query("count > 0") for n in names}}


def _book(f: StudyFindings) -> Summary:
    columns = f.options.get("rates_by", [])
    return {"rates_by": {name: f.rows_of("default_rates", column=name) for name in columns}}


def _repeat(f: StudyFindings) -> Summary:
    options = {name: value for name, value in f.options.items() if name != "rules"}
    return repeat_summary(f.origin, options)
