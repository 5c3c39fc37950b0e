"""Measure what a policy does to protected groups, and search for cards that are fairer."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

from loan_analytics.binning.bins import raw_columns
from loan_analytics.binning.evidence import weights_of
from loan_analytics.binning.rules import rule_of
from loan_analytics.cluster.partitions import add_up, stream_objects, tally
from loan_analytics.counts.census import Segments
from loan_analytics.counts.outcomes import OutcomeCounts
from loan_analytics.evaluation.risk_counts import ScoredLoans, count_scores
from loan_analytics.models.binned_rows import PENALTY, BinnedRows, Design, fit_quadratic
from loan_analytics.models.cards import Card, Term
from loan_analytics.models.fitted import Fitted
from loan_analytics.models.kinds import STUDIED
from loan_analytics.study import sides as counting
from loan_analytics.study.findings import ModelResult, Recommendation
from loan_analytics.study.fitting import Fitter
from loan_analytics.study.loading import Subset
from loan_analytics.study.options import StudyOptions
from loan_analytics.study.sides import Holdout, SpooledColumn
from loan_analytics.study.tables import stacked

FOUR_FIFTHS = 0.8
_FAIR_ENOUGH, _STEP_COST = 0.85, 0.02  # the second is a share of the card's log-likelihood
_BLUR = 0.3  # of the cut-off in the search, in standard deviations, to steady its choices
_MOST_TAKEN_OFF, _SEARCHED_ROWS = 12, 30_000
_LEAST_ROWS = 30  # of a group that others are measured against
_PROXY_FIELDS = ["card_column", "cramers_v", "points_gap", "most_points", "fewest_points"]


def protected_groups(options: StudyOptions, loans: Subset) -> dict[str, Segments]:
    """Cut each protected column into its groups. A rule's edges give a number's bands."""
    edges = {name: rule_of(options.rules, name).edges for name in options.protected}
    return {
        name: Segments.from_column(loans[name])
        if own is None
        else Segments.from_edges(np.array(own))
        for name, own in edges.items()
    }


def of_groups(
    segments: dict[str, Segments],
    holdout: Holdout,
    risks: dict[str, SpooledColumn],
    results: dict[str, ModelResult],
    choice: Recommendation,
) -> dict[str, pd.DataFrame]:
    """Give the groups under each model, and the proxies on the recommended card or the plainest."""
    policies = {
        name: (risks[name], model_result.at_cutoff.threshold)
        for name, model_result in results.items()
    }
    card = results[choice.recommended].card or (results[choice.card].card if choice.card else None)
    groups, proxies = {}, {}
    for name, own in segments.items():
        groups[name], found = _measure(name, own, holdout, policies, card)
        if found is not None:
            proxies[name] = found
    made = {"groups": stacked(groups, "column")}
    return made | {"proxies": stacked(proxies, "column")} if proxies else made


def _measure(
    name: str,
    segments: Segments,
    holdout: Holdout,
    policies: dict[str, tuple[SpooledColumn, float]],
    card: Card | None,
) -> tuple[pd.DataFrame, pd.DataFrame | None]:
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
            "mean_risk": counts["defaulted"].expected / counts["defaulted"].known.clip(1e-300),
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
        return OutcomeCounts.by_group(
            groups[among], size, event[among], weights, risks=risks[among]
        )

    everyone = slice(None)
    return {
        "defaulted": count(bad, everyone),
        "approved": count(approved, everyone),
        "goods_declined": count(~approved, ~bad),
        "bads_approved": count(approved, bad),
    }


def _ratios(rates: pd.DataFrame, highest: int) -> dict[str, pd.Series]:
    """Divide each rate by the highest. The 95% interval joins two Wilson intervals in logs."""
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


def falling_short(groups: pd.DataFrame, model: str) -> pd.DataFrame:
    """Pick each column's lowest group, if its ratio is clearly below four-fifths."""
    short = groups[(groups["model"] == model) & (groups["ratio_high"] < FOUR_FIFTHS)]
    return (
        short[short["count"] >= _LEAST_ROWS].sort_values("approval_ratio").drop_duplicates("column")
    )


def alternatives(
    name: str,
    segments: Segments,
    fitter: Fitter,
    train: Subset,
    holdout: Holdout,
    approval_rate: float,
) -> pd.DataFrame:
    """Take columns off the plain card one at a time, and test each card at one approval rate.

    Each is the column whose loss raises the lowest approval ratio most for the likelihood that it
    costs, on the training rows. No card needs the protected column to score.
    """
    stride = 1 + tally(len, train[name]) // _SEARCHED_ROWS
    groups = np.concatenate(
        list(stream_objects(partial(_every, stride, segments), lambda: train[name]))
    )
    lines, without = [], list[str]()
    while True:
        card = Fitted(fitter.fit(STUDIED["scorecard"]))
        risks = holdout.risks(card)
        counts = count_scores(holdout.batches(risks))
        through = np.cumsum(counts.known) / counts.known.sum()
        cutoff = counts.risks[np.abs(through - approval_rate).argmin()]
        table = _measure(name, segments, holdout, {"card": (risks, cutoff)}, None)[0]
        ratio = table["approval_ratio"][table["count"] >= _LEAST_ROWS].min()
        lines.append((name, ", ".join(without), counts.auc(), ratio))
        if len(without) == _MOST_TAKEN_OFF or not (
            worst := _least_fair(card, fitter.binned, groups, stride, approval_rate)
        ):
            return pd.DataFrame(lines, columns=["column", "without", "auc", "approval_ratio"])
        without.append(worst)
        fitter = fitter.without(worst)


def _every(stride: int, segments: Segments, column: pd.Series) -> np.ndarray:
    return segments.assign(column.iloc[::stride])


def _inputs_and_weights(design: Design, stride: int, block: pd.DataFrame) -> np.ndarray:
    rows = block.iloc[::stride]
    inputs, weights = design(rows)(slice(None)), weights_of(rows)
    inputs[0] = 1 if weights is None else weights
    return inputs


def _least_fair(
    card: Fitted, rows: BinnedRows, groups: np.ndarray, stride: int, approval_rate: float
) -> str | None:
    """Choose the next column to take off, by the quadratic model around the fit on all of them."""
    names = [column.bins.name for column in rows.used]
    places = [place for place, name in enumerate(names) if name not in card.exclusion_reasons]
    if len(places) < 2:
        return None
    sample = partial(_inputs_and_weights, rows.design(range(len(names))), stride)
    weights, *columns = np.hstack(list(stream_objects(sample, lambda: rows.codes)))
    inputs, sizes = np.array(columns), np.bincount(groups, weights)
    large = np.bincount(groups) >= 4 * _LEAST_ROWS  # as the test rows are about a quarter as many
    hessian, linear_term = rows.regress(PENALTY).profiled()
    # A card of every column may take others in the place of one that goes.
    allowed = places if card.model.max_columns else list(range(len(names)))

    scores = fit_quadratic(hessian, linear_term) @ inputs
    limit = np.quantile(scores, approval_rate, weights=weights, method="inverted_cdf")
    margin = (limit - scores.mean()) / scores.std()  # which one column hardly moves

    def ratio_and_likelihood(left_out: int | None) -> np.ndarray:
        own = [place for place in allowed if place != left_out]
        coefficients = np.zeros(len(names))
        coefficients[own] = fit_quadratic(hessian[np.ix_(own, own)], linear_term[own])
        scores = coefficients @ inputs
        limit = scores.mean() + margin * scores.std()
        rates = (
            np.bincount(groups, weights * expit((limit - scores) / (_BLUR * scores.std())))[large]
            / sizes[large]
        )
        return np.array(
            [rates.min(initial=1) / rates.max(initial=1e-9), coefficients @ linear_term / 2]
        )

    ratio, likelihood = ratio_and_likelihood(None)
    free = [place for place in places if not rows.used[place].rule.keep]
    ratios, likelihoods = np.reshape(list(map(ratio_and_likelihood, free)), (-1, 2)).T
    # A step must matter too, or the cheapest columns would use up all of them.
    worth = (ratios - ratio) / (likelihood - likelihoods + _STEP_COST * likelihood)
    return (
        names[free[worth.argmax()]] if ratio < _FAIR_ENOUGH and worth.max(initial=0) > 0 else None
    )
