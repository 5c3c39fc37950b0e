"""The study's tables, from its test results."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from loan_analytics.binning.bins import Binning, Bins, raw_columns
from loan_analytics.cluster.partitions import add_up, tally
from loan_analytics.core.columns import BLANK
from loan_analytics.core.values import TEXT
from loan_analytics.counts.census import WEEKDAYS, Segments, weekdays_of
from loan_analytics.counts.outcomes import CategoryCounts, OutcomeCounts
from loan_analytics.evaluation.risk_counts import ScoredLoans
from loan_analytics.evaluation.stability import psi
from loan_analytics.jobs.against import AUCDifference
from loan_analytics.models.cards import Card, Term
from loan_analytics.models.fitted import Fitted
from loan_analytics.study import sides as counting
from loan_analytics.study.findings import Benchmark, ModelResult, Recommendation
from loan_analytics.study.loading import Subset
from loan_analytics.study.options import StudyOptions
from loan_analytics.study.screening import Profile
from loan_analytics.study.sides import ColumnRoles, Holdout, SpooledColumn

TestCounts = dict[
    tuple[Bins, ...], np.ndarray
]  # the test rows' (goods, bads) in each cell of a term


def stacked(parts: dict[str, pd.DataFrame], key: str) -> pd.DataFrame:
    return pd.concat(parts, names=[key]).reset_index(level=0).reset_index(drop=True)


def of_models(
    results: dict[str, ModelResult], choice: Recommendation, benchmarks: dict[str, Benchmark]
) -> dict[str, pd.DataFrame]:
    made = {
        "gains": {name: each.evaluation.gains() for name, each in results.items()},
        "calibration": {name: each.evaluation.calibration() for name, each in results.items()},
        "cutoffs": {name: each.cutoffs for name, each in results.items()},
        "grades": {name: each.grades for name, each in results.items()},
    }
    tables = {"comparison": _comparison(results, choice, benchmarks)}
    tables |= {name: stacked(parts, "model") for name, parts in made.items()}
    if benchmarks:
        tables["swap_set"] = stacked({n: each.swaps for n, each in benchmarks.items()}, "benchmark")
    return tables


def _comparison(
    results: dict[str, ModelResult], choice: Recommendation, benchmarks: dict[str, Benchmark]
) -> pd.DataFrame:
    overall = ["auc", "auc_low", "auc_high", "gini", "ks", "brier", "accuracy", "baseline_accuracy"]
    decided = ["precision", "recall", "f1"]
    rows = [
        {"model": name}
        | {field: getattr(model_result.evaluation, field) for field in overall + decided}
        | {"cutoff": model_result.at_cutoff.threshold}
        | {f"cutoff_{field}": getattr(model_result.at_cutoff, field) for field in decided}
        | {"train_auc": model_result.train_auc, "mean_risk": model_result.mean_risk}
        | choice.behind.get(name, AUCDifference(name, name, 0.0, 0.0)).fields()
        for name, model_result in results.items()
    ]
    rows += [
        {"model": n} | each.figures | each.difference.fields() for n, each in benchmarks.items()
    ]
    return pd.DataFrame(rows)


def of_cards(models: dict[str, Fitted]) -> dict[str, pd.DataFrame]:
    """Tabulate the columns that earn points. The table `bins` has the others."""
    tables = {}
    for name, each in models.items():
        if each.card:
            table = each.model.table()
            on_card = [term.name for term in each.card.points.terms if term.table.any()]
            tables[name] = table[table["column"].isin(on_card)].reset_index(drop=True)
    for each in models.values():
        if hasattr(each.model, "coefficients"):
            return tables | {"coefficients": each.model.coefficients()}
    return tables


def rates(loans: Subset, options: StudyOptions) -> dict[str, pd.DataFrame]:
    """Column to its default rates: the weekday's first."""
    roles, found = ColumnRoles.from_options(options), {}
    if (weekday := options.weekday) is not None:
        days = tally(partial(counting.count_days, weekday, roles), roles.narrowed(loans, weekday))
        weekdays = weekdays_of(pd.Index(days.names, TEXT), weekday).fillna(BLANK).tolist()
        order = [*WEEKDAYS, BLANK]
        found[weekday] = CategoryCounts(weekdays, days.outcomes).in_order(order).rates_by(order)
    for name in options.rates_by:
        if name not in found:
            segments = Segments.from_column(loans[name])
            count = partial(counting.count_segments, name, segments, roles)
            found[name] = tally(count, roles.narrowed(loans, name)).rates_by(segments.labels)
    return {name: table.reset_index(names="segment") for name, table in found.items()}


def cells(binning: Binning, results: dict[str, ModelResult], holdout: Holdout) -> TestCounts:
    """Count the test rows in every binned column, and in every term on a card."""
    cards = (model_result.card for model_result in results.values() if model_result.card)
    on_cards = (term.bins for card in cards for term in card.points.terms if term.varies)
    terms = list(dict.fromkeys([*((bins,) for bins in binning.bins), *on_cards]))
    rows = holdout.roles.narrowed(holdout.rows, *raw_columns(b for term in terms for b in term))
    return dict(
        zip(terms, tally(partial(counting.count_cells, terms, holdout.roles), rows), strict=True)
    )


def stability(
    results: dict[str, ModelResult], binning: Binning, test_cells: TestCounts
) -> pd.DataFrame:
    lines = [("score", name, model_result.psi) for name, model_result in results.items()]
    lines += [
        ("column", bins.name, psi(counts.sum(axis=1), test_cells[(bins,)].sum(axis=1)))
        for bins, counts in zip(binning.bins, binning.counts, strict=True)
    ]
    return pd.DataFrame(lines, columns=["of", "name", "psi"])


def columns(
    names: list[str],
    options: StudyOptions,
    profiles: dict[str, Profile],
    left_out: dict[str, str],
    binning: Binning,
    models: dict[str, Fitted],
    card: str | None,
) -> pd.DataFrame:
    """What became of each column on the card or, with none, in all the models."""
    names = [name for name in (*names, *options.derived) if name != options.target]
    binned = {bins.name for bins in binning.bins}
    used = {}
    for name, model in models.items():
        if model.binning is None:
            used[name] = set(model.inputs.columns)
        else:
            used[name] = binned - model.exclusion_reasons.keys()
    described = [card] if card else list(models)
    in_use = set().union(*(used[name] for name in described))
    reasons = dict.fromkeys(binned, "the models asked for take only plain numbers")
    for name in reversed(described):
        reasons |= models[name].exclusion_reasons
    reasons = left_out | {name: reason for name, reason in reasons.items() if name not in in_use}
    for name in sorted(in_use & options.derived.keys()):
        for source in reasons.keys() & options.derived[name]:
            reasons[source] += f"; counts only through {name}"
    fields = {
        "blanks": pd.Series({name: p.blanks for name, p in profiles.items()}, dtype="Int64"),
        "special_codes": pd.Series({n: p.specials for n, p in profiles.items()}, dtype="Int64"),
        "iv": binning.information_values(),
        "left_out": pd.Series(reasons, dtype=object),
        "used_by": pd.Series({n: " ".join(m for m in used if n in used[m]) for n in names}),
    }
    return pd.DataFrame(fields, index=pd.Index(names, name="column")).reset_index()


# Measure what a policy does to protected groups, and which columns stand in for them.

_LEAST_ROWS = 30  # of a group that others are measured against
_PROXY_FIELDS = ["card_column", "cramers_v", "points_gap", "most_points", "fewest_points"]


def of_groups(
    names: Sequence[str],
    holdout: Holdout,
    risks: dict[str, SpooledColumn],
    results: dict[str, ModelResult],
    choice: Recommendation,
) -> dict[str, pd.DataFrame]:
    """The groups under each model, and the proxies on the recommended card or the plainest."""
    policies = {
        name: (risks[name], model_result.at_cutoff.threshold)
        for name, model_result in results.items()
    }
    card = results[choice.recommended].card or (results[choice.card].card if choice.card else None)
    groups, proxies = {}, {}
    for name in names:
        groups[name], found = _measure(name, holdout, policies, card)
        if found is not None:
            proxies[name] = found
    made = {"groups": stacked(groups, "column")}
    return made | {"proxies": stacked(proxies, "column")} if proxies else made


def _measure(
    name: str, holdout: Holdout, policies: dict[str, tuple[SpooledColumn, float]], card: Card | None
) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    segments = Segments.from_column(holdout.rows[name])
    groups, parts = holdout.column(segments.assign, name), {}
    for model, (risks, cutoff) in policies.items():
        count = partial(_count_decisions, len(segments.labels), cutoff)
        counts = add_up([count(batch) for batch in holdout.batches(groups, risks)])
        outcomes, approved = counts["defaulted"].rates(), counts["approved"].rates()
        large = (outcomes["count"] >= _LEAST_ROWS).to_numpy()
        large = large if large.any() else (outcomes["count"] > 0).to_numpy()
        table = {
            "group": segments.labels,
            "count": outcomes["count"],
            "default_rate": outcomes["rate"],
            "approval_rate": approved["rate"],
            "goods_declined": counts["goods_declined"].rates()["rate"],
            "bads_approved": counts["bads_approved"].rates()["rate"],
        }
        ratios = _ratios(approved, approved["rate"][large].idxmax())
        parts[model] = pd.DataFrame(table | ratios)[outcomes["count"] > 0]
    terms = [term for term in card.points.terms if term.varies] if card else []
    return stacked(parts, "model"), _proxies(name, segments, large, terms, holdout)


def _count_decisions(size: int, cutoff: float, batch: ScoredLoans) -> dict[str, OutcomeCounts]:
    """Count each rate by group. The event whose rate it is takes the place of a default."""
    groups, risks = batch.scores
    approved, bad = risks <= cutoff, batch.labels == 1

    def count(event: np.ndarray, among: np.ndarray | slice) -> OutcomeCounts:
        weights = None if batch.weights is None else batch.weights[among]
        return OutcomeCounts.by_group(groups[among], size, event[among], weights)

    everyone = slice(None)
    return {
        "defaulted": count(bad, everyone),
        "approved": count(approved, everyone),
        "goods_declined": count(~approved, ~bad),
        "bads_approved": count(approved, bad),
    }


def _ratios(rates: pd.DataFrame, highest: int) -> dict[str, pd.Series]:
    """Each rate over the highest. The 95% interval joins the two Wilson intervals in logarithms."""
    top = rates.loc[highest]
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = rates["rate"] / top["rate"]
        down = np.hypot(np.log(rates["rate"] / rates["low"]), np.log(top["high"] / top["rate"]))
        up = np.hypot(np.log(rates["high"] / rates["rate"]), np.log(top["rate"] / top["low"]))
        low = (ratio / np.exp(down)).mask(ratio == 0, 0)
        high = (ratio * np.exp(up)).mask(ratio == 0, rates["high"] / top["low"])
    low[highest] = high[highest] = ratio[highest]
    return {"approval_ratio": ratio, "ratio_low": low, "ratio_high": high}


def _proxies(
    name: str, segments: Segments, large: np.ndarray, terms: list[Term], holdout: Holdout
) -> pd.DataFrame | None:
    if not terms or large.sum() < 2:
        return None
    inputs = raw_columns(bins for term in terms for bins in term.bins)
    count = partial(counting.count_by_group, name, segments, large, terms, holdout.roles)
    tables, squares = tally(count, holdout.roles.narrowed(holdout.rows, name, *inputs))
    labels, lines = np.array(segments.labels)[large], []
    for term, table in zip(terms, tables, strict=True):
        means = table @ term.table.ravel() / table.sum(axis=1)
        link = _cramers_v(table, table.sum() ** 2 / squares)
        lines.append(
            (term.name, link, np.ptp(means), labels[means.argmax()], labels[means.argmin()])
        )
    found = pd.DataFrame(lines, columns=_PROXY_FIELDS)
    return found.sort_values("cramers_v", ascending=False, kind="stable")


def _cramers_v(table: np.ndarray, rows: float) -> float:
    """Give Cramér's V, from 0 for no link to 1, less what chance alone would give."""
    shares = table[:, table.any(axis=0)] / table.sum()
    expected = np.outer(shares.sum(axis=1), shares.sum(axis=0))
    freedom = np.array(shares.shape) - 1
    link = ((shares - expected) ** 2 / expected).sum() - freedom.prod() / max(1, rows - 1)
    return float(np.sqrt(max(0, link) / max(1, freedom.min())))
