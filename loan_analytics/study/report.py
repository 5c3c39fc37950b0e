"""The sections of a study's report, in order. Each function gives its template's summary."""

from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

from loan_analytics.binning.bins import Bins
from loan_analytics.evaluation.metrics import Judged, counts_of, evaluation_charts
from loan_analytics.jobs.against import comparison_summary
from loan_analytics.models.cards import Card, Term
from loan_analytics.models.kinds import STUDIED
from loan_analytics.report.chart import (
    BLUE,
    GREY,
    LINES,
    RED,
    Chart,
    percent,
    room_for,
    round_numbers,
    shortened,
)
from loan_analytics.report.page import Section, Summary, fields, sections_of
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
from loan_analytics.study.findings import (
    HANDFUL,
    ModelResult,
    StudyFindings,
    card_columns,
    is_whole,
    points_at,
    thin_bins,
    unconfirmed_columns,
)

# Small drawings as plain numbers, which templates turn into SVG. A card can need hundreds.

Drawing = dict[str, Any]  # places run from 0 to 100, rightwards and downwards

_FEWEST_BARS, _MOST_BARS, _TAIL = 16, 36, 0.002
_EDGES_SHOWN = 4


def distribution(result: ModelResult, with_cutoff: bool) -> Drawing:
    """Draw the shares of the good and of the bad loans at each score, or else at each risk."""
    counts, card, cutoff = counts_of(result.evaluation), result.card, result.at_cutoff.threshold
    values, line = counts.risks, cutoff if card is None else points_at(card, cutoff)
    if card is not None:
        values = card.scale.score_at(0) - card.scale.factor * logit(values.clip(1e-12, 1 - 1e-12))
        values = values.round(6)
    ends = values[np.searchsorted(np.cumsum(counts.known) / counts.known.sum(), [_TAIL, 1 - _TAIL])]
    low, high = ends.min(), max(ends.max(), ends.min() + (0.01 if card is None else 8))
    whole = card is not None and is_whole(card)
    bars = int(np.clip(counts.outcomes.bad_rows.sum() ** 0.5, _FEWEST_BARS, _MOST_BARS))
    ticks = round_numbers(low, high, bars, steps=[1, 2, 3, 4, 5, 10], integer=whole)
    step = ticks[1] - ticks[0]
    edges = ticks[0] + step * np.arange((high - ticks[0]) // step + 2)
    places = (np.searchsorted(edges, values, "right") - 1).clip(0, len(edges) - 2)
    shares = [np.bincount(places, c, len(edges) - 1) / c.sum() for c in (counts.goods, counts.bads)]
    top, across = 1.15 * np.max(shares), (edges[0], edges[-1])
    marked = with_cutoff and line is not None and low <= line <= edges[-1]
    return {
        "areas": [f"0,100 {_steps(_placed(each, top, 0))} 100,100" for each in shares],
        "across": _ticks(
            *across, 10, "{:z.4g}" if card else "{:z.0%}" if high > 0.1 else "{:z.1%}"
        ),
        "up": _ticks(top, 0, 4, "{:z.0%}"),
        "line": _placed(line, *across) if marked else None,
    }


def curve(term: Term, reach: float) -> Drawing:
    """Draw a number's points by range. All curves span `reach` points, so that they compare."""
    (bins,) = term.bins
    assert bins.edges is not None
    values = term.table[: bins.ordinary]
    middle = (values.max() + values.min()) / 2
    top, bottom = middle + 0.55 * reach, middle - 0.55 * reach
    cuts = np.linspace(0, len(bins.edges) + 1, _EDGES_SHOWN + 2)[1:-1].round().astype(int)
    cuts = np.unique(cuts[(cuts > 0) & (cuts <= len(bins.edges))])
    return {
        "steps": _steps(_placed(values, top, bottom)),
        "across": [(_placed(n, 0, len(values)), _brief(bins.edges[n - 1])) for n in cuts],
        "up": _ticks(top, bottom, 4, "{:z.4g}"),
    }


def _placed(value: Any, start: float, end: float) -> Any:
    return np.round(100 * (value - start) / (end - start), 1)


def _steps(heights: np.ndarray) -> str:
    edges = np.linspace(0, 100, len(heights) + 1).round(1).repeat(2)[1:-1]
    return " ".join(f"{x:g},{y:g}" for x, y in zip(edges, heights.repeat(2), strict=True))


def _ticks(start: float, end: float, most: int, form: str) -> list[tuple[float, str]]:
    low, high = sorted((start, end))
    values = round_numbers(low, high, most, steps=[1, 2, 5, 10])
    return [(_placed(v, start, end), form.format(v)) for v in values if low <= v <= high]


def _brief(number: float) -> str:
    if abs(number) >= 1e6:
        return f"{number / 1e6:.4g}M"
    return f"{number / 1e3:.4g}k" if abs(number) >= 1e4 else f"{number:.4g}"


# The summaries from which cards are printed and drawn.


_FORMULAS = {
    "ratio": "{} ÷ {}",
    "difference": "{} − {}",
    "days": "days from {} to {}",
    "months": "months from {} to {}",
}


def card_summary(f: StudyFindings, name: str) -> Summary:
    result = f.results[name]
    card, cutoff = result.card, result.at_cutoff.threshold
    assert card is not None
    whole = is_whole(card)
    terms = sorted((term for term in card.points.terms if term.varies), key=_spread, reverse=True)
    singles = [term for term in terms if len(term.bins) == 1]
    curved = [t for t in singles if result.complexity and t.bins[0].edges is not None]
    reach = max((np.ptp(term.table[: term.bins[0].ordinary]) for term in curved), default=0) or 1
    thin, unconfirmed = (
        (thin_bins(f), unconfirmed_columns(f)) if name == f.choice.card else ([], [])
    )

    def titled(term: Term) -> Summary:
        own = {each.bin: each for each in thin if each.column == term.name}
        return _titled(f, card, term) | {"thin": own, "unconfirmed": term.name in unconfirmed}

    return {
        "name": name,
        "handful": HANDFUL,
        "scale": card.scale,
        "whole": whole,
        "columns": len(card_columns(card)),
        "base": sum(term.table.flat[0] for term in card.points.terms if not term.varies),
        "cutoff": cutoff,
        "passing": points_at(card, cutoff),
        "against": card.against,
        "coefficients": None if result.complexity else f.tables.get("coefficients"),
        "difference": f.choice.finer.get(name),
        "tables": [
            titled(term) | _table(term, f.cells[term.bins])
            for term in singles
            if term not in curved
        ],
        "curves": [titled(term) | _curve(term, reach, whole) for term in curved],
        "pairs": [_heat_map(term) for term in terms if len(term.bins) == 2],
    }


def _spread(term: Term) -> float:
    """Measure how far a term's points lie from their mean, over the training rows."""
    return float(np.average(np.abs(term.table - term.mean), weights=term.rows))


def _titled(f: StudyFindings, card: Card, term: Term) -> Summary:
    derived = term.bins[0].derived
    formula = derived and _FORMULAS[derived.how].format(*derived.inputs)
    formula = formula or f.feature_words.get(term.name)
    rule = card.rules[term.name]
    return {"name": term.name, "formula": formula, "reason": rule.reason, "reasons": rule.reasons}


def _table(term: Term, tested: np.ndarray) -> Summary:
    labels, points, trained = term.as_printed()
    counts = np.stack([trained, term.bins[0].as_printed(tested)], axis=1)  # by bin, side, outcome
    rows = counts.sum(axis=2)
    shares, rates = rows / rows.sum(axis=0), counts[..., 1] / np.where(rows > 0, rows, np.nan)
    # A bin of a few loans can have any rate, and must not squash the others' bars.
    longest = rates[shares >= 0.01].max(initial=0) or 1
    fields = {
        "bin": labels,
        "points": points.tolist(),
        "shares": shares.tolist(),
        "rates": rates.tolist(),
        "bars": (100 * np.nan_to_num(rates) / longest).clip(0, 100).round().tolist(),
    }
    lines = [dict(zip(fields, line, strict=True)) for line in zip(*fields.values(), strict=True)]
    return {"lines": lines}


def _curve(term: Term, reach: float, whole: bool) -> Summary:
    """Show a curve with the bins that it cannot show, or all where the print must be the model."""
    lines = list(zip(term.bins[0].labels(), term.table, strict=True))
    return curve(term, reach) | {"lines": lines[0 if whole else term.bins[0].ordinary :]}


def _heat_map(term: Term) -> Summary:
    """Describe a pair's table, over the ranges and groups that training rows fall in."""
    down, across = (np.flatnonzero(term.rows.sum(axis=axis)) for axis in (1, 0))
    values = term.table[np.ix_(down, across)]
    shades = (values - term.mean) / (np.abs(values - term.mean).max() or 1)
    cells = np.stack([values, shades.round(2)], axis=-1).tolist()
    return {
        "columns": term.columns,
        "across": _labels(term.bins[1], across),
        "lines": list(zip(_labels(term.bins[0], down), cells, strict=True)),
    }


def _labels(bins: Bins, places: np.ndarray) -> list[str]:
    labels = bins.labels()
    return [labels[place] for place in places]


_COLUMNS_WITH_BINS, _PROXIES = 6, 3
_APPROVAL_RATES = (0.3, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 1)


def study_sections(findings: StudyFindings, charts: dict[str, Chart]) -> list[Section]:
    shared = {"charts": charts, "shown": findings.shown, "weight": findings.options.get("weight")}
    shared |= {"decided": has_policy(findings), "at_cutoff": _at_cutoff(findings)}
    summarisers = {
        "answer": _answer,
        "cutoff": _cutoff,
        "scores": _scores,
        "card": _card,
        "histories": _histories,
        "/against": _against,
        "benchmarks": _benchmarks,
        "groups": _groups,
        "models": _models,
        "folds": _folds,
        "columns": _columns,
        "quality": _quality,
        "book": _book,
        "appendix": _appendix,
    }
    return sections_of(findings, "study", summarisers, shared)


def study_display(f: StudyFindings) -> Section:
    shown = fields(f, "origin shown") | _models(f) | {"answer": answer(f)}
    return Section("study/notebook.html", shown)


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
        "alternatives": f.tables.get("alternatives", pd.DataFrame()),
        "proxies": {name: proxies[proxies["column"] == name][:_PROXIES] for name in names},
    }


def _models(f: StudyFindings) -> Summary:
    return fields(f, "results") | fields(f.choice, "ranking behind basis")


def _appendix(f: StudyFindings) -> Summary:
    return _models(f) | {"remark": accuracy_remark(f)}


def _columns(f: StudyFindings) -> Summary:
    """Show the columns, with their bins only where no card shows them."""
    columns = f.tables["columns"].query("iv > 0").nlargest(_COLUMNS_WITH_BINS, "iv")["column"]
    names = [] if f.choice.card else columns
    return {"strongest": {n: f.rows_of("bins", column=n).query("count > 0") for n in names}}


def _book(f: StudyFindings) -> Summary:
    columns = f.options.get("rates_by", [])
    return {"rates_by": {name: f.rows_of("default_rates", column=name) for name in columns}}


# A study's charts.


_LINES = dict(zip(STUDIED, cycle(LINES)))
_STRONGEST = 12


def study_charts(f: StudyFindings) -> dict[str, Chart]:
    models = [
        Judged(name, counts_of(f.results[name].evaluation), _LINES[name])
        for name in f.choice.ranking
    ]
    charts = evaluation_charts(models)
    charts["defaults"] = Chart(_defaults, f, size=(3.2, 2.5), margins=(0.15, 0.35))
    if "weekday" in f.options:
        margins = room_for(f"{f.census.rows:,}", "10.0%"), 0.35
        charts["weekdays"] = Chart(_weekdays, f, size=(3.2, 2.5), margins=margins)
        charts["weekday_rates"] = Chart(_weekday_rates, f, size=(3.2, 2.5), margins=margins)

    cutoffs = f.result.cutoffs
    second = "profit" if "profit" in cutoffs else "defaults_avoided"
    margins = room_for(f"-{cutoffs[second].abs().max():,.0f}", "10.0%"), 0.55
    for name, column in ("cutoff", "default_rate"), (second, second):
        charts[name] = Chart(_draw_cutoff, f, column, size=(4.8, 3), margins=margins)

    top = f.tables["columns"].dropna(subset="iv").nlargest(_STRONGEST, "iv")[::-1]
    names = [shortened(name, 40) for name in top["column"]]
    size, margins = (9.6, 0.6 + 0.2 * len(top)), (room_for("", *names), 0.1)
    charts["strongest"] = Chart(_strongest, names, top["iv"], size=size, margins=margins)
    if "alternatives" in f.tables:
        charts["alternatives"] = Chart(_alternatives, f.tables["alternatives"], size=(9.6, 3.4))
    return charts


def _alternatives(axes: Any, cards: pd.DataFrame) -> None:
    for column, own in cards.groupby("column", sort=False):
        axes.plot(own["approval_ratio"], own["auc"], "o-", label=column)
        for number, card in enumerate(own.itertuples()):
            axes.annotate(
                number, (card.approval_ratio, card.auc), (4, 4), textcoords="offset points"
            )
    axes.axvline(0.8, color=GREY, linestyle="--", label="Four-fifths")
    axes.set(
        title="Cards with so many columns taken off", xlabel="Lowest approval ratio", ylabel="AUC"
    )
    axes.margins(0.08, 0.15)
    axes.grid(True)
    axes.legend()


def _defaults(axes: Any, f: StudyFindings) -> None:
    counts = [f.census.default_counts[label] for label in "01"]
    bars = axes.bar(["Repaid", "Defaulted"], counts, color=[BLUE, RED], width=0.6)
    axes.bar_label(bars, [f"{n:,} ({n / sum(counts):.1%})" for n in counts], padding=2)
    axes.set(title="Outcomes", yticks=[], ylim=(0, 1.15 * max(counts)))
    axes.spines["left"].set_visible(False)


def _by_weekday(f: StudyFindings) -> tuple[list[str], pd.DataFrame]:
    rates = f.rows_of("default_rates", column=f.options["weekday"])
    return [day[:3].title() if day.isupper() else "Blank" for day in rates["segment"]], rates


def _weekdays(axes: Any, f: StudyFindings) -> None:
    days, rates = _by_weekday(f)
    axes.bar(days, [f.census.weekday_counts[day] for day in rates["segment"]], color=BLUE)
    axes.set_title("Applications by weekday")
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.grid(axis="y")


def _weekday_rates(axes: Any, f: StudyFindings) -> None:
    days, rates = _by_weekday(f)
    reach = [rates["rate"] - rates["low"], rates["high"] - rates["rate"]]
    axes.errorbar(days, rates["rate"], reach, fmt="o", color=RED, capsize=3, markersize=4)
    axes.set(title="Default rate, with 95% interval", ylim=(0, 1.15 * rates["high"].max()))
    percent(axes.yaxis)
    axes.grid(axis="y")


def _draw_cutoff(axes: Any, f: StudyFindings, column: str) -> None:
    table, chosen, across = f.result.cutoffs, f.result.effect, "Applicants approved"
    axes.plot(table["approval_rate"], table[column], color=BLUE)
    if has_policy(f):
        axes.axvline(chosen["approval_rate"], color=RED, linestyle="--", linewidth=1)
        across += f" (dashed: the cut-off of {chosen['cutoff']:.1%})"
    title = column.replace("_", " ").capitalize() + " among the approved" * ("rate" in column)
    axes.set(title=title, xlabel=across, xlim=(0, 1.01))
    axes.grid(True)
    percent(axes.xaxis)
    if column == "profit":
        axes.yaxis.set_major_formatter("{x:,.0f}")
    else:
        axes.set_ylim(bottom=0)
        percent(axes.yaxis)


def _strongest(axes: Any, names: list[str], values: pd.Series) -> None:
    bars = axes.barh(range(len(names)), values, color=BLUE, height=0.7)
    axes.bar_label(bars, fmt="%.3f", padding=3)
    axes.set_yticks(range(len(names)), names)
    axes.set(title="Information value", xticks=[])
    axes.spines["bottom"].set_visible(False)
