"""Choose each model's policy on the training rows, and see what it does to the test rows."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.binning.bins import raw_columns
from loan_analytics.cluster.partitions import tally
from loan_analytics.core.notes import remark
from loan_analytics.evaluation.metrics import counts_of, summarise
from loan_analytics.evaluation.risk_counts import RiskCounts
from loan_analytics.evaluation.scored import count_scores
from loan_analytics.models.fitted import Fitted
from loan_analytics.models.policy import DevelopmentMetrics, Policy
from loan_analytics.study import counting
from loan_analytics.study.counting import ColumnRoles
from loan_analytics.study.findings import ModelResult, points_at
from loan_analytics.study.holdout import Column, Holdout
from loan_analytics.study.loading import Subset
from loan_analytics.study.options import StudyOptions


def evaluate_model(
    model: Fitted, risks: Column, train: Subset, holdout: Holdout, options: StudyOptions
) -> ModelResult:
    baseline, cutoff = model.baseline, options.cutoff
    if cutoff is None:
        chosen_on = baseline.risks
        if options.amount is not None and options.gain is not None:
            chosen_on = _training_exposures(model, chosen_on, train, holdout.roles)
        cutoff = chosen_on.best_cutoff(options.gain, options.loss)
    deciles = baseline.risks.deciles()
    grades = options.grades or baseline.decile_limits()
    limits = [0.5, cutoff, *deciles, *grades.values()]
    counts = count_scores(holdout.batches(risks), limits=limits)
    if counts.dropped_bits:
        most = 10 ** np.ceil(np.log10(counts.auc_error() + 1e-12))
        remark(
            "The test rows have too many different risks to tell all apart, so the nearest count "
            f"as ties. That moves an AUC by less than {most:.0e}."
        )
    return ModelResult(
        evaluation=summarise(counts, 0.5),
        at_cutoff=summarise(counts, cutoff),
        train_auc=baseline.risks.auc(),
        mean_risk=counts.mean_risk(),
        psi=baseline.risk_psi(counts.up_to(deciles).known),
        effect=_effect(counts, cutoff, options),
        cutoffs=_cutoffs(counts, options),
        grades=_grades(model, counts, grades),
        card=model.card,
        complexity=_complexity(model),
    )


def with_policy(model: Fitted, model_result: ModelResult, options: StudyOptions) -> object:
    """The model as it is saved. A cut-off of the best F1 is a suggestion, and no policy."""
    decided = options.cutoff is not None or options.gain is not None
    mix = dict(zip(model_result.grades["grade"], model_result.grades["share"], strict=True))
    error = counts_of(model_result.evaluation).auc_variance() ** 0.5
    return model.with_policy(
        policy=Policy(model_result.at_cutoff.threshold if decided else None, options.grades),
        development=DevelopmentMetrics(
            auc=model_result.evaluation.auc,
            grade_mix=mix if options.grades else None,
            auc_standard_error=error if np.isfinite(error) else None,
        ),
    )


def _complexity(model: Fitted) -> int:
    """0 for a card on the study's own bins, 1 for a finer one, 2 for other sums, 3 for the rest."""
    if model.card is None or model.binning is None:
        return 3 if model.log_odds is None else 2
    own = [(bins,) for bins in model.binning.bins]
    return int([term.bins for term in model.card.points.terms] != own)


def _training_exposures(
    model: Fitted, risks: RiskCounts, train: Subset, roles: ColumnRoles
) -> RiskCounts:
    if model.log_odds is not None:
        rows = roles.narrowed(train, *raw_columns(model.log_odds.bins))
        return tally(partial(counting.count_exposures, model.log_odds, roles), rows)
    # A training row is its own nearest neighbour. So keep the risks that were found without it,
    # and give each outcome its mean amount.
    totals = tally(partial(counting.count_totals, roles), roles.narrowed(train))
    goods = totals.good_exposure * (risks.goods / max(risks.goods.sum(), 1))
    bads = totals.bad_exposure * (risks.bads / max(risks.bads.sum(), 1))
    return RiskCounts.from_totals(risks.risks, goods, bads)


def _effect(counts: RiskCounts, cutoff: float, options: StudyOptions) -> dict[str, float | None]:
    decided = counts.up_to([cutoff])
    goods, goods_declined = decided.goods.tolist()
    bads, bads_declined = decided.bads.tolist()
    everyone = goods + goods_declined + bads + bads_declined
    effect = {
        "cutoff": cutoff,
        "approval_rate": (goods + bads) / everyone,
        "default_rate": bads / (goods + bads) if goods + bads else None,
        "default_rate_before": (bads + bads_declined) / everyone,
        "defaults_avoided": bads_declined / (bads + bads_declined),
        "goods_declined": goods_declined / (goods + goods_declined),
    }
    repaid, defaulted = decided.good_exposure.tolist(), decided.bad_exposure.tolist()
    before = _money(sum(repaid), sum(defaulted), options)
    effect |= _money(repaid[0], defaulted[0], options)
    return effect | {f"{name}_before": value for name, value in before.items()}


def _money(repaid: Any, defaulted: Any, options: StudyOptions) -> dict[str, Any]:
    """From the exposures that are approved, as numbers or arrays."""
    found = {}
    if options.gain is not None and options.loss is not None:
        found["profit"] = options.gain * repaid - options.loss * defaulted
    if options.amount is not None:
        found |= {"amount_approved": repaid + defaulted, "amount_defaulted": defaulted}
    return found


def _cutoffs(counts: RiskCounts, options: StudyOptions) -> pd.DataFrame:
    """In steps of 1% of the rows, and where profit peaks."""
    places = counts.band_ends(100)
    if options.gain is not None and options.loss is not None:
        places = np.union1d(places, [counts.profits(options.gain, options.loss).argmax()])
    repaid = np.cumsum(counts.outcomes.good_exposure)[places]
    defaulted = np.cumsum(counts.outcomes.bad_exposure)[places]
    return counts.decisions(places).assign(**_money(repaid, defaulted, options))


def _grades(model: Fitted, counts: RiskCounts, limits: dict[str, float]) -> pd.DataFrame:
    highest = list(limits.values())
    grades = counts.up_to(highest[:-1])
    weights, rates = grades.known, grades.rates()
    table = {
        "grade": list(limits),
        "highest_risk": highest,
        "lowest_points": np.array([points_at(model.card, risk) for risk in highest], float),
        "share": weights / weights.sum(),
        "count": rates["count"],
        "defaults": rates["defaults"],
        # Weighted rows do not default at their own risk, so only the rates can be compared.
        "expected_defaults": np.nan if grades.weighted else grades.expected,
        "mean_risk": grades.expected / np.where(weights > 0, weights, np.nan),
    }
    return pd.DataFrame(table).join(rates[["rate", "low", "high"]])
