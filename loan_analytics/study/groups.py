"""Measure what a policy does to protected groups, and which columns stand in for them."""

from functools import partial

import numpy as np
import pandas as pd

from loan_analytics.binning.bins import raw_columns
from loan_analytics.cluster.partitions import add_up, tally
from loan_analytics.counts.outcomes import OutcomeCounts
from loan_analytics.counts.segments import Segments
from loan_analytics.evaluation.scored import ScoredLoans
from loan_analytics.models.cards import Card
from loan_analytics.models.terms import Term
from loan_analytics.study import counting
from loan_analytics.study.findings import ModelResult, Recommendation
from loan_analytics.study.holdout import Column, Holdout
from loan_analytics.study.tables import stacked

_LEAST_ROWS = 30  # of a group that others are measured against
_PROXY_FIELDS = ["card_column", "cramers_v", "points_gap", "most_points", "fewest_points"]


def tables(
    names: list[str],
    holdout: Holdout,
    risks: dict[str, Column],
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
    name: str, holdout: Holdout, policies: dict[str, tuple[Column, float]], card: Card | None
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
    """By group, for each rate. The event whose rate it is takes the place of a default."""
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
    """From 0, for no link, to 1. What chance alone would give is taken off."""
    shares = table[:, table.any(axis=0)] / table.sum()
    expected = np.outer(shares.sum(axis=1), shares.sum(axis=0))
    freedom = np.array(shares.shape) - 1
    link = ((shares - expected) ** 2 / expected).sum() - freedom.prod() / max(1, rows - 1)
    return float(np.sqrt(max(0, link) / max(1, freedom.min())))
