"""Fill the HTML templates. Every value is escaped, and the page loads nothing."""

import platform
import posixpath
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from importlib.metadata import version
from importlib.resources import files
from typing import Any, NamedTuple

import jinja2
import pandas as pd
from markupsafe import Markup, escape

import loan_analytics
from loan_analytics.core.notes import Notes
from loan_analytics.report.chart import shortened

_LIBRARIES = ["dask", "distributed", "pandas", "pyarrow", "numpy", "scipy", "numba", "scikit-learn"]
Summary = dict[str, Any]  # all that a template sees


@dataclass(frozen=True, kw_only=True, eq=False)
class Findings:
    """What every report tells of its run. Each job adds its own figures."""

    notes: Notes
    options: dict[str, Any]  # those that say anything
    origin: dict[str, Any]  # the files, and how they were read


class Section(NamedTuple):
    template: str
    summary: Summary

    def html(self) -> str:
        return _templates().get_template(self.template).render(self.summary)


def sections_of(
    findings: Any,
    folder: str,
    summarisers: Mapping[str, Callable[[Any], dict[str, Any]]],
    shared: dict[str, Any],
) -> list[Section]:
    """Give a section for each template that has a summary. A name with a / is one of `report`."""
    sections = []
    for template, summarise in summarisers.items():
        if summary := summarise(findings):
            sections.append(Section(f"{posixpath.join(folder, template)}.html", shared | summary))
    return sections


def page_html(title: str, sections: Iterable[Section]) -> str:
    return Section("page.html", {"title": title, "sections": sections}).html()


def repeat_section(findings: Findings, command: str | None) -> Section:
    """End a report with all that it takes to repeat its run."""
    ours = {"loan_analytics": loan_analytics.__version__, "Python": platform.python_version()}
    versions = ours | {name: version(name) for name in _LIBRARIES}
    options = {name: value for name, value in findings.options.items() if name != "rules"}
    shown = {"origin": findings.origin, "options": options, "versions": versions}
    return Section("repeat.html", shown | {"command": command})


def fields(findings: Any, names: str) -> dict[str, Any]:
    return {name: getattr(findings, name) for name in names.split()}


def points(score: float | None) -> str:
    """Show points with one decimal, unless they are whole."""
    return "–" if score is None or pd.isna(score) else f"{score:z.{1 if score % 1 else 0}f}"


def _prose(sentence: object) -> Markup:
    """Escape a sentence, and set the options that it names in backticks as code."""
    return Markup(re.sub(r"`([a-z_]+)`", r"<code>\1</code>", str(escape(sentence))))


def _formatter(pattern: str) -> Any:
    return lambda value: "–" if pd.isna(value) else pattern.format(value)


def _template_text(name: str) -> str:
    """Read `study/card.html` from the templates of `study`, and a bare name from ours."""
    package, _, file = name.rpartition("/")
    return (files(loan_analytics) / (package or "report") / "templates" / file).read_text("utf-8")


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_template_text),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    patterns = {"whole": "{:,.0f}", "percent": "{:.1%}", "three": "{:.3f}", "one": "{:,.1f}"}
    patterns |= {"two": "{:z.2f}", "share": "{:.0%}"}
    environment.filters |= {"points": points, "prose": _prose}
    environment.filters |= {name: _formatter(pattern) for name, pattern in patterns.items()}
    environment.filters["rows"] = lambda table: table.to_dict("records")
    environment.filters["shortened"] = partial(shortened, longest=110)
    return environment
