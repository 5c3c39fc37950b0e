"""Set a saved model beside another on the same loans, for `run` and `validate`."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.cluster.partitions import Rows
from loan_analytics.core.columns import find_columns
from loan_analytics.core.errors import InputError
from loan_analytics.counts.outcomes import OutcomeCounts
from loan_analytics.evaluation.risk_counts import RiskCounts
from loan_analytics.evaluation.scored import ScoredLoans, auc_difference, cells_of, count_scores
from loan_analytics.jobs.findings_against import SWAPS, AUCDifference, Comparison
from loan_analytics.jobs.histories import with_features
from loan_analytics.modelfile.saving import load_model
from loan_analytics.models.cards import Card
from loan_analytics.models.fitted import Fitted
from loan_analytics.models.policy import Policy
from loan_analytics.models.terms import Term

_TRIAL_APPROVAL_RATE = 0.8  # where neither model has a cut-off


def load(model: Any) -> Fitted | None:
    if model is None:
        return None
    return Fitted(load_model(model) if isinstance(model, str | os.PathLike) else model)


def name_of(model: Any) -> Any:
    if model is None:
        return None
    return os.fspath(model) if isinstance(model, str | os.PathLike) else type(model).__name__


def with_its_features(other: Fitted, loans: Rows, histories: Mapping[str, Any]) -> Rows:
    """The columns that the other model needs. Its histories may differ from ours of that name."""
    try:
        loans = with_features(loans, other.inputs, histories)
        return loans[find_columns(loans.columns, other.inputs.columns) or list(loans.columns[:1])]
    except InputError as error:
        raise InputError(f"For the model of against (--against): {error}") from None


def compare_models(
    batches: Callable[[], Iterable[ScoredLoans]],
    names: tuple[str, str],
    policy: Policy,
    card: Card | None,
    other: Fitted,
) -> Comparison:
    """Each batch has our risks and then the other's. `policy` and `card` are ours."""
    cutoff, other_cutoff = policy.cutoff, other.policy.cutoff
    limits = [limit for limit in (cutoff, other_cutoff) if limit is not None]
    own, its = (count_scores(batches(), place, limits) for place in (0, 1))
    if cutoff is None:
        share = _TRIAL_APPROVAL_RATE if other_cutoff is None else its.share_up_to(other_cutoff)
        through = np.cumsum(own.outcomes.total)
        cutoff = float(own.risks[np.abs(through / through[-1] - share).argmin()])
    our_name, other_name = map(os.path.basename, names)
    if our_name == other_name:
        our_name, other_name = "this model", "the other"
    auc = difference = None
    if own.goods.any() and own.bads.any():
        auc = its.auc()
        difference = AUCDifference(*names, *auc_difference(_with_outcome(batches()), own, its))
    given = policy.grades or other.policy.grades
    grades = given or other.baseline.decile_limits()
    return Comparison(
        ours=our_name,
        other=other_name,
        auc=auc,
        difference=difference,
        cutoff=cutoff,
        other_cutoff=other_cutoff,
        swaps=swap_set(batches(), own, its, cutoff, other_cutoff),
        graded=given is not None,
        migration=_migration(batches(), other.policy.grades or grades, grades),
        changes=_changes(other.card, card) if card and other.card else None,
    )


def swap_set(
    batches: Iterable[ScoredLoans],
    model: RiskCounts,
    other: RiskCounts,
    cutoff: float,
    other_cutoff: float | None = None,
) -> pd.DataFrame:
    """Who changes sides. Without a cut-off, the other approves the same share, lowest values first.

    Each row with the value at which that share runs out is then approved in part.
    """
    sizes = other.outcomes.total
    if other_cutoff is None:
        approved = model.outcomes.total[model.risks <= cutoff].sum()
        shares = ((approved - (np.cumsum(sizes) - sizes)) / sizes).clip(0, 1).round(9)
    else:
        shares = 1.0 * (other.risks <= other_cutoff)
    sets, parts = list(SWAPS.values()), []
    for batch in map(ScoredLoans.without_zero_weights, batches):
        risks, values = batch.scores
        approved_before = shares[cells_of(values, other)]
        for before, part in [(True, approved_before), (False, 1 - approved_before)]:
            groups = np.where(
                risks <= cutoff, sets.index((True, before)), sets.index((False, before))
            )
            parts.append(
                OutcomeCounts.by_group(groups, len(sets), batch.labels, batch.weights, shares=part)
            )
    outcomes = OutcomeCounts.merged(parts)
    rates = outcomes.rates().assign(share=outcomes.total / sizes.sum())
    if outcomes.open.any():
        rates["no_outcome"] = outcomes.open_rows.round().astype(int)
    return pd.DataFrame({"set": list(SWAPS)}).join(rates)


def _with_outcome(batches: Iterable[ScoredLoans]) -> Iterator[ScoredLoans]:
    for batch in batches:
        known = batch.where(~np.isnan(batch.labels))
        yield replace(known, labels=known.labels.astype(int))


def _migration(
    batches: Iterable[ScoredLoans], before: dict[str, float], after: dict[str, float]
) -> pd.DataFrame:
    moves = pd.MultiIndex.from_product([before, after], names=["from", "to"]).to_frame(index=False)
    moves["loans"] = 0
    for batch in map(ScoredLoans.without_zero_weights, batches):
        new = np.searchsorted(list(after.values())[:-1], batch.scores[0])
        old = np.searchsorted(list(before.values())[:-1], batch.scores[1])
        moves["loans"] += np.bincount(old * len(after) + new, minlength=len(moves))
    return moves


def _changes(before: Card, after: Card) -> pd.DataFrame:
    """For each column of either card, the bins that the other lacks, and its span in points."""
    old, new = ({t.name: t for t in card.points.terms if t.varies} for card in (before, after))
    lines = []
    for name in new | old:
        then, now = _bin_labels(old.get(name)), _bin_labels(new.get(name))
        gone, come = [b for b in then if b not in now], [b for b in now if b not in then]
        change = (
            "added" if not then else "removed" if not now else "rebinned" if gone or come else ""
        )
        spans = [np.ptp(terms[name].table) if name in terms else np.nan for terms in (old, new)]
        lines.append((name, change, gone, come, *spans))
    return pd.DataFrame(lines, columns=["column", "change", "gone", "come", "span_before", "span"])


def _bin_labels(term: Term | None) -> list[str]:
    return [] if term is None else [label for bins in term.bins for label in bins.labels()]
