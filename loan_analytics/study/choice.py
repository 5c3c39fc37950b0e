"""Recommend the simplest model that trails the best by no more than chance would give."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

from loan_analytics.counts.outcomes import Z95
from loan_analytics.evaluation.metrics import counts_of
from loan_analytics.evaluation.risk_counts import RiskCounts
from loan_analytics.evaluation.scored import auc_difference, count_scores
from loan_analytics.study.findings import AUCDifference, ModelResult, Recommendation
from loan_analytics.study.holdout import Tested
from loan_analytics.study.twins import Twins

_NO_TWIN = "on the test rows that have no twin"


def choose(
    results: dict[str, ModelResult], test: Tested, folds: list[Tested], twins: Twins | None
) -> Recommendation:
    """By the folds, or else the test rows. Twins flatter both, so then by the rows without one."""
    if folds and twins is None:
        return _choose(results, folds, f"in {len(folds)}-fold cross-validation")
    counts = {name: [counts_of(result.evaluation)] for name, result in results.items()}
    choice = _choose(results, [test], "", counts)
    if twins is None:
        return choice
    if twins.others_suffice:
        # Those rows may be few, so they only settle which model it is.
        chosen = _choose(results, [twins], _NO_TWIN)
    else:
        simplest = min(results, key=lambda name: results[name].complexity)
        chosen = Recommendation(_NO_TWIN, False, choice.ranking, simplest, choice.card, {}, {})
    result = results[chosen.recommended]
    is_sound = result.card is not None and result.evaluation.auc_low > 0.5
    return replace(chosen, beats_chance=chosen.beats_chance or is_sound)


def fold_aucs(folds: list[Tested]) -> pd.DataFrame:
    return pd.DataFrame(
        [{name: count_scores(fold.batches(name)).auc() for name in fold.risks} for fold in folds]
    )


def _choose(
    results: dict[str, ModelResult],
    samples: Sequence[Tested | Twins],
    basis: str,
    known_counts: dict[str, list[RiskCounts]] | None = None,
) -> Recommendation:
    """An AUC, or a difference of two, is the mean over the samples."""
    counts = known_counts or {n: [count_scores(s.batches(n)) for s in samples] for n in results}

    @cache
    def difference(first: str, second: str) -> AUCDifference:
        sizes, margins = np.transpose(
            [
                auc_difference(sample.batches(first, second), *pair)
                for sample, *pair in zip(samples, counts[first], counts[second], strict=True)
            ]
        )
        return AUCDifference(first, second, float(sizes.mean()), math.hypot(*margins) / len(sizes))

    aucs = {name: np.mean([each.auc() for each in counts[name]]) for name in results}
    errors = {name: sum(each.auc_variance() for each in counts[name]) ** 0.5 for name in results}
    beats_chance = any(aucs[n] - Z95 * errors[n] / len(samples) > 0.5 + 1e-9 for n in results)
    ranking = sorted(results, key=lambda name: -aucs[name])
    best, *others = ranking
    behind = {name: difference(best, name) for name in others}
    level = [best, *(name for name in others if not behind[name].is_clear)]
    recommended = min(level, key=lambda name: results[name].complexity)
    cards = sorted((n for n in results if results[n].card), key=lambda n: results[n].complexity)
    finer = {name: difference(name, cards[0]) for name in cards[1:]}
    if recommended in finer and not finer[recommended].is_clear:
        recommended = cards[0]
    card = cards[0] if cards else None
    return Recommendation(basis, beats_chance, ranking, recommended, card, behind, finer)
