"""From a fitted model to what its blocks need."""

from dataclasses import replace
from functools import partial
from typing import Any

from loan_analytics.cluster.partitions import Rows, transform_blocks, with_column
from loan_analytics.evaluation.stability import Baseline
from loan_analytics.jobs.scoring.blocks import Scorer, additive_block, carried
from loan_analytics.jobs.scoring.familiarity import RARELY_BLANK, Familiar
from loan_analytics.jobs.scoring.units import Units
from loan_analytics.models.fitted import Fitted
from loan_analytics.models.seen import Seen, raw_rows, reads_raw_columns, seen_by
from loan_analytics.values.categories import key_of


def scorer_of(model: Fitted) -> Scorer:
    seen = seen_by(model)
    fill = {each.bins.name: each.fill for each in seen if each.fill is not None}
    return Scorer(
        model.log_odds if reads_raw_columns(model) else None,
        model.card,
        model.policy,
        list(map(_familiar, seen)),
        [Units.from_bins(each.bins, each.counts) for each in seen if each.bins.edges is not None],
        Baseline([s.bins for s in seen], [s.counts for s in seen], model.baseline.risks, fill),
    )


def with_cutoff(scorer: Scorer, cutoff: float | None) -> Scorer:
    """In place of the stored one."""
    if cutoff is None:
        return scorer
    return replace(scorer, policy=replace(scorer.policy, cutoff=cutoff))


def rows_for(scorer: Scorer, model: Fitted, X: Any) -> Rows:
    """The raw columns, and whatever results a block cannot work out from them alone."""
    rows = raw_rows(model, X)
    if scorer.log_odds is not None:
        return rows
    if model.log_odds is None:
        return with_column(rows, carried("risk"), model.risks(X))
    own = transform_blocks(partial(additive_block, model.log_odds, model.card), model.prepared(X))
    for name in scorer.model_results:
        rows = with_column(rows, carried(name), own[name])
    return rows


def _familiar(seen: Seen) -> Familiar:
    rare = None if seen.rare is None else frozenset(map(key_of, seen.rare))
    return Familiar(seen.bins, seen.blank_share >= RARELY_BLANK, rare)
