"""A study's answer in plain words."""

from loan_analytics.errors import joined
from loan_analytics.findings.study import Benchmark, StudyFindings, card_columns
from loan_analytics.report.page import points


def answer(f: StudyFindings) -> list[str]:
    """Which model to use, how sure that is, what its policy does, and how benchmarks compare."""
    rivals = [_benchmark(name, each) for name, each in f.benchmarks.items()]
    return [f"{_ranking(f)} {_rivals(f)}".strip(), _policy(f), *rivals]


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
        return (
            f"No model is recommended: on {f.test_rows:,} loans that none had seen, each may be no "
            f"better than chance. The figures that follow are for {f.shown} ({measured})."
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
    if f.shown in behind:
        lead = behind[f.shown]
        why = "which could be chance" if not lead.is_clear else "but it is level with a finer card"
        return f"It is simpler than {lead.of}, and trails it by {lead.interval()}, {why}."
    lead = behind[ranking[1]]
    verdict = "is more than chance would give" if lead.is_clear else "could be chance"
    text = f"It ranks applicants best: its lead of {lead.interval()} over {lead.over} {verdict}."
    if (plainest := f.choice.card) is not None and plainest not in ranking[:2]:
        text += f" The simpler {plainest} gives up {behind[plainest].interval()}."
    return text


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


def _earned(profit: float) -> str:
    return f"a {'loss' if profit < 0 else 'profit'} of {abs(profit):,.0f}"


def cutoff_source(f: StudyFindings) -> str:
    if "cutoff" in f.options:
        return "This cut-off was given as the policy."
    if "gain" in f.options:
        return "This cut-off made most profit on the training rows."
    return (
        "This cut-off is only a suggestion, of the best F1 on the training rows: set one with "
        "--cutoff, or have it chosen for profit with --gain and --loss."
    )


def _benchmark(name: str, found: Benchmark) -> str:
    lead, swaps = found.difference, found.swaps.set_index("set")
    how = (
        f"leads it by {lead.interval()}" if lead.size >= 0 else f"trails it by {lead.interval(-1)}"
    )
    sure = "" if abs(lead.size) > lead.margin else ", which could be chance"
    text = (
        f"The benchmark {name} has an AUC of {found.figures['auc']:.3f}, and {lead.of} {how}{sure}."
    )
    into, out = swaps.loc["newly approved"], swaps.loc["newly declined"]
    if into["count"] and out["count"]:
        text += (
            f" At the same approval rate, the {into['share']:.0%} of applicants who are newly "
            f"approved defaulted at {into['rate']:.1%}, and those newly declined at "
            f"{out['rate']:.1%}."
        )
    return text
