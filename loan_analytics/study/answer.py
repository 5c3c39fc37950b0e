"""A study's answer in plain words, and the text that the command prints."""

import textwrap
from dataclasses import asdict
from typing import Any

import pandas as pd

from loan_analytics.core.errors import joined, listing
from loan_analytics.jobs.against import comparison_text
from loan_analytics.report.page import points
from loan_analytics.study.findings import (
    HANDFUL,
    Benchmark,
    StudyFindings,
    card_columns,
    points_at,
    thin_bins,
    unconfirmed_columns,
)

CHOICES = (0.7, 0.8, 0.9, 0.95)  # the approval rates to choose from, where there is no policy
_MOST_NAMED = 3


def answer(f: StudyFindings) -> list[str]:
    """Say which model to use, how sure that is, what its policy does, and how benchmarks fare."""
    paragraphs = [" ".join(sentences) for sentences in evidence(f).values() if sentences]
    return [*decision(f), *([] if has_policy(f) else [_choices(f)]), *paragraphs]


def decision(f: StudyFindings) -> list[str]:
    return [
        f"{_ranking(f)} {_rivals(f)}".strip(),
        _policy(f) if has_policy(f) else cutoff_source(f),
    ]


def evidence(f: StudyFindings) -> dict[str, list[str]]:
    """Give the evidence as sentences, under their titles."""
    rivals = [_benchmark(name, each) for name, each in f.benchmarks.items()]
    return {
        "Cross-validation": _folds(f),
        "The saved model": [comparison_text(f.against)] if f.against else [],
        "Benchmarks": rivals,
        "Weak points": _weak_points(f),
    }


def has_policy(f: StudyFindings) -> bool:
    return "cutoff" in f.options or "gain" in f.options


def cutoffs_near(f: StudyFindings, approval_rates: tuple[float, ...]) -> pd.DataFrame:
    """Pick lines of the table of cut-offs, and any policy's own."""
    table, at = f.result.cutoffs, f.result.at_cutoff
    nearest = {(table["approval_rate"] - rate).abs().idxmin() for rate in approval_rates}
    found = table.loc[list(nearest)].to_dict("records")
    if has_policy(f):
        chosen = f.result.effect | {"approved": at.true_negatives + at.false_negatives}
        found = [*(line for line in found if line["approved"] != chosen["approved"]), chosen]
    lines = pd.DataFrame(found).sort_values("cutoff")
    lines["points"] = pd.array([points_at(f.result.card, c) for c in lines["cutoff"]], dtype=object)
    return lines


def accuracy_remark(f: StudyFindings) -> str | None:
    evaluations = {name: result.evaluation for name, result in f.results.items()}
    behind = [n for n, r in evaluations.items() if r.accuracy <= r.baseline_accuracy]
    if not behind:
        return None
    baseline = f.result.evaluation.baseline_accuracy
    return (
        f"On accuracy, {joined(behind)} {'does' if len(behind) == 1 else 'do'} not beat the "
        f"baseline of approving everyone, which is right {baseline:.1%} of the time. "
        "Judge a model by its AUC and its cut-off instead."
    )


def _ranking(f: StudyFindings) -> str:
    test, card = f.result.evaluation, f.result.card
    measured = (
        f"AUC {test.auc:.3f}, 95% interval {test.auc_low:.3f} to {test.auc_high:.3f}; "
        f"{f.result.train_auc:.3f} on the training rows"
    )
    if not f.beats_chance:
        basis = f.choice.basis or f"on {f.test_rows:,} loans that none had seen"
        return (
            f"No model is recommended: {basis}, each may be no better than chance. "
            f"The figures that follow are for {f.shown} ({measured})."
        )
    opening = "The recommended model is" if len(f.results) > 1 else "The model is"
    columns = len(card_columns(card)) if card else 0
    size = f", a card of {columns:,} column{'s' * (columns != 1)}" if card else ""
    return (
        f"{opening} {f.shown}{size}. Of {f.test_rows:,} loans that it had not seen, take one that "
        f"defaulted and one that was repaid: it calls the right one riskier {test.auc:.0%} of "
        f"the time, where a coin toss gets 50% ({measured})."
    )


def _rivals(f: StudyFindings) -> str:
    ranking, behind = f.choice.ranking, f.choice.behind
    if not f.beats_chance or not behind:
        return ""
    it = f"{f.choice.basis[0].upper()}{f.choice.basis[1:]}, it" if f.choice.basis else "It"
    if f.shown in behind:
        lead = behind[f.shown]
        why = "which could be chance" if not lead.is_clear else "but it is level with a finer card"
        return f"It is simpler than {lead.of}. {it} trails that by {lead.interval()}, {why}."
    lead = behind[ranking[1]]
    verdict = "is more than chance would give" if lead.is_clear else "could be chance"
    text = f"{it} ranks applicants best: its lead of {lead.interval()} over {lead.over} {verdict}."
    if (plainest := f.choice.card) is not None and plainest not in ranking[:2]:
        text += f" The simpler {plainest} gives up {behind[plainest].interval()}."
    return text


def _folds(f: StudyFindings) -> list[str]:
    aucs = [f"{own.mean():.3f} ± {own.std():.3f} for {name}" for name, own in f.folds.items()]
    told = (
        f"Over {len(f.folds)} folds of the training rows, the AUC's mean and standard deviation are"
    )
    return [f"{told} {joined(aucs)}."] if aucs else []


def _policy(f: StudyFindings) -> str:
    effect = f.result.effect
    below = "" if f.points is None else f" (a score below {points(f.points)})"
    text = f"Declining every risk above {effect['cutoff']:.1%}{below} would approve "
    if effect["default_rate"] is None:
        text += "none of those loans. "
    else:
        text += (
            f"{effect['approval_rate']:.0%} of those loans, and take the default rate from "
            f"{effect['default_rate_before']:.1%} to {effect['default_rate']:.1%}. It would avoid "
            f"{effect['defaults_avoided']:.0%} of the defaults and turn away "
            f"{effect['goods_declined']:.0%} of the good loans. "
        )
    if "profit" in effect:
        now, before = (_earned(effect[name]) for name in ("profit", "profit_before"))
        text += f"It makes {now}, against {before} for approving everyone. "
    return text + cutoff_source(f)


def _choices(f: StudyFindings) -> str:
    each = [
        f"{line.cutoff:.1%} would approve {line.approval_rate:.0%}, of whom "
        f"{line.default_rate:.1%} default"
        for line in cutoffs_near(f, CHOICES).itertuples()
    ]
    return f"On the test loans, a cut-off of {'; '.join(each)}."


def _weak_points(f: StudyFindings) -> list[str]:
    sentences = []
    if thin := thin_bins(f):
        named = [
            f"{each.column} {each.bin}, with {each.defaults:,.0f} in {each.loans:,.0f} loans and "
            f"{abs(each.lead):.0f} points {'over' if each.lead > 0 else 'under'} average"
            for each in thin[:_MOST_NAMED]
        ]
        more = [f"and {len(thin) - len(named):,} more"] * (len(thin) > len(named))
        sentences.append(
            f"On {f.choice.card}, some bins rest on a handful of defaults, fewer than "
            f"{HANDFUL}: {'; '.join(named + more)}. The rules min_defaults, blank and other can "
            "mend that."
        )
    if names := unconfirmed_columns(f):
        sentences.append(
            f"On {f.choice.card}, the test rates do not follow the training rates in "
            f"{listing(names)}: they show under half the differences. Consider fewer bins, or "
            "dropping such a column."
        )
    return sentences


def _earned(profit: float) -> str:
    return f"a {'loss' if profit < 0 else 'profit'} of {abs(profit):,.0f}"


def cutoff_source(f: StudyFindings) -> str:
    if "cutoff" in f.options:
        return "This cut-off was given as the policy."
    if "gain" in f.options:
        return "This cut-off made most profit on the training rows."
    return (
        "No cut-off is set. Choose one and give its risk as `cutoff`, or have it chosen for "
        "profit with `gain` and `loss`."
    )


def _benchmark(name: str, found: Benchmark) -> str:
    lead, swaps = found.difference, found.swaps.set_index("set")
    auc = found.figures["auc"]
    text = f"The benchmark {name} has an AUC of {auc:.3f}, and {lead.of} {lead.in_words()}."
    into, out = swaps.loc["newly approved"], swaps.loc["newly declined"]
    if into["count"] and out["count"]:
        text += (
            f" At the same approval rate, the {into['share']:.0%} of applicants who are newly "
            f"approved defaulted at {into['rate']:.1%}, and those newly declined at "
            f"{out['rate']:.1%}."
        )
    return text


# A study as plain text.

_WIDTH = 100


def study_text(findings: StudyFindings) -> str:
    census = findings.census
    parts = []
    if "synthetic" in findings.origin:
        parts.append("SYNTHETIC DATA: these loans are made up, and say nothing of real lending.")
    labels = {"0": "repaid", "1": "defaulted"}
    lines = [
        f"{census.rows:,} rows: "
        + ", ".join(f"{n:,} {labels.get(key, key)}" for key, n in census.default_counts.items())
    ]
    if census.weekday_counts:
        lines.append(", ".join(f"{day} {n:,}" for day, n in census.weekday_counts.items()))
    lines.append(f"{findings.train_rows:,} training rows, {findings.test_rows:,} test rows")
    parts += ["\n".join(lines), _comparison(findings)]
    prose = [accuracy_remark(findings), *answer(findings)]
    parts += [textwrap.fill(text, _WIDTH, break_on_hyphens=False) for text in prose if text]
    for column in findings.options.get("rates_by", []):
        rates = findings.rows_of("default_rates", column=column).drop(columns="column")
        parts.append(f"Default rates by {column}\n{_table(rates)}")
    for column in findings.options.get("protected", []):
        groups = findings.rows_of("groups", column=column, model=findings.shown)
        table = _table(groups.drop(columns=["column", "model"]))
        parts.append(f"{findings.shown} at its cut-off, by {column}\n{table}")
    return "\n\n".join(parts)


def _table(rows: pd.DataFrame) -> str:
    return rows.to_string(index=False, float_format="{:.3f}".format, max_rows=40)


def _comparison(findings: StudyFindings) -> str:
    lines = [
        f"{'':58}{'at a risk of 0.5':-^38}  {'at the chosen cut-off':-^28}",
        f"{'model':15}{'AUC':>6}  {'95% interval':14}{'train':7}{'KS':>5}  {'Brier':>5}  "
        f"{'accuracy':>8} {'baseline':>8} {'prec.':>6} {'recall':>6} {'F1':>6}  "
        f"{'cut-off':>7} {'prec.':>6} {'recall':>6} {'F1':>6}",
    ]
    for row in findings.tables["comparison"][: len(findings.results)].itertuples():
        lines.append(
            f"{row.model:15}{row.auc:6.3f}  {row.auc_low:.3f}-{row.auc_high:.3f}   "
            f"{row.train_auc:5.3f}  {row.ks:5.3f}  "
            f"{row.brier:5.3f}  {row.accuracy:8.3f} {row.baseline_accuracy:8.3f} "
            f"{row.precision:6.3f} {row.recall:6.3f} {row.f1:6.3f}  {row.cutoff:7.3f} "
            f"{row.cutoff_precision:6.3f} {row.cutoff_recall:6.3f} {row.cutoff_f1:6.3f}"
        )
    return "\n".join(lines)


def study_summary(findings: StudyFindings) -> dict[str, Any]:
    results = findings.results
    models = {name: asdict(result.evaluation) for name, result in results.items()}
    for name, aucs in findings.folds.items():
        models[name] |= {"cv_auc": float(aucs.mean()), "cv_auc_sd": float(aucs.std())}
    summary = findings.census.fields() | {
        "train_rows": findings.train_rows,
        "test_rows": findings.test_rows,
        "models": models,
        "at_cutoff": {name: asdict(result.at_cutoff) for name, result in results.items()},
        "synthetic": "synthetic" in findings.origin,
        "recommended": findings.shown if findings.beats_chance else None,
        "train_auc": {name: result.train_auc for name, result in results.items()},
        "policy": {"model": findings.shown, "points": findings.points} | findings.result.effect,
        "benchmarks": {
            name: each.figures
            | {"rows": each.rows, "direction": each.direction}
            | each.difference.fields()
            for name, each in findings.benchmarks.items()
        },
    }
    return summary | {"against": findings.against.summary()} if findings.against else summary
