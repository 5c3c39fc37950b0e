"""Choose each model's policy, test it, recommend a model, and compare it with benchmarks."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import isotonic_regression
from scipy.special import chdtri, rel_entr

from loan_analytics.binning.bins import raw_columns
from loan_analytics.cluster.partitions import tally
from loan_analytics.core.errors import InputError
from loan_analytics.core.notes import remark
from loan_analytics.core.values import (
    as_written,
    is_numeric,
    key_of,
    numeric_codes,
    to_categories,
    usual_spellings,
)
from loan_analytics.counts.outcomes import Z95, CategoryCounts, OutcomeCounts
from loan_analytics.counts.sketches import MOST_CATEGORIES, NumberSketch
from loan_analytics.evaluation.metrics import counts_of, summarise
from loan_analytics.evaluation.risk_counts import (
    RiskCounts,
    ScoredLoans,
    auc_difference,
    count_scores,
)
from loan_analytics.jobs.against import AUCDifference, swap_set
from loan_analytics.models.fitted import Fitted
from loan_analytics.models.policy import DevelopmentMetrics, Policy
from loan_analytics.study import sides as counting
from loan_analytics.study.findings import Benchmark, ModelResult, Recommendation, points_at
from loan_analytics.study.loading import Subset
from loan_analytics.study.options import StudyOptions
from loan_analytics.study.sides import ColumnRoles, Holdout, SpooledColumn, Tested, count_categories


def evaluate_model(
    model: Fitted, risks: SpooledColumn, train: Subset, holdout: Holdout, options: StudyOptions
) -> ModelResult:
    baseline, cutoff = model.baseline, options.cutoff
    if cutoff is None and options.gain is None:
        cutoff = baseline.risks.best_cutoff(None, None)
    elif cutoff is None:
        cutoff = _training_stakes(model, baseline.risks, train, holdout.roles).best_cutoff(1, 1)
    deciles = baseline.risks.deciles()
    grades = options.grades or baseline.decile_limits()
    limits = [0.5, cutoff, *deciles, *grades.values()]
    counts = count_scores(holdout.batches(risks), limits=limits)
    profits = None  # of approving up to each risk
    if options.gain is not None:
        profits = count_scores(holdout.batches(risks, at_stake=True), limits=limits).profits(1, 1)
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
        effect=_effect(counts, cutoff, profits, options),
        cutoffs=_cutoffs(counts, profits, options),
        grades=_grades(model, counts, grades),
        card=model.card,
        complexity=_complexity(model),
    )


def with_policy(model: Fitted, model_result: ModelResult, options: StudyOptions) -> object:
    """Give the model as it is saved. A cut-off of the best F1 is a suggestion, and no policy."""
    decided = options.cutoff is not None or options.gain is not None
    mix = dict(zip(model_result.grades["grade"], model_result.grades["share"], strict=True))
    error = counts_of(model_result.evaluation).auc_variance() ** 0.5
    return model.with_policy(
        policy=Policy(
            cutoff=model_result.at_cutoff.threshold if decided else None, grades=options.grades
        ),
        development=DevelopmentMetrics(
            auc=model_result.evaluation.auc,
            grade_mix=mix if options.grades else None,
            auc_standard_error=error if np.isfinite(error) else None,
        ),
    )


def _complexity(model: Fitted) -> int:
    """Give 0 for a card on the study's bins, 1 for a finer one, 2 for other sums, or else 3."""
    if model.card is None or model.binning is None:
        return 3 if model.log_odds is None else 2
    own = [(bins,) for bins in model.binning.bins]
    return int([term.bins for term in model.card.points.terms] != own)


def _training_stakes(
    model: Fitted, risks: RiskCounts, train: Subset, roles: ColumnRoles
) -> RiskCounts:
    if model.log_odds is not None:
        rows = roles.narrowed(train, *raw_columns(model.log_odds.bins))
        return tally(partial(counting.count_stakes, model.log_odds, roles), rows)
    # A training row is its own nearest neighbour. So keep the risks that were found without it,
    # and give each outcome its mean stake.
    totals = tally(partial(counting.count_totals, roles), roles.narrowed(train))
    goods = totals.good_exposure * (risks.goods / max(risks.goods.sum(), 1))
    bads = totals.bad_exposure * (risks.bads / max(risks.bads.sum(), 1))
    return RiskCounts.from_totals(risks.risks, goods, bads)


def _effect(
    counts: RiskCounts, cutoff: float, profits: np.ndarray | None, options: StudyOptions
) -> dict[str, float | None]:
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
    approved = int(np.searchsorted(counts.risks, cutoff, "right"))
    for name, so_far in _money(counts, profits, options).items():
        effect |= {name: float(np.append(0, so_far)[approved]), f"{name}_before": float(so_far[-1])}
    return effect


def _money(counts: RiskCounts, profits: np.ndarray | None, options: StudyOptions) -> dict[str, Any]:
    """Give the sums of money of approving up to each risk."""
    found = {} if profits is None else {"profit": profits}
    if options.amount is not None:
        repaid, defaulted = np.cumsum(
            [counts.outcomes.good_exposure, counts.outcomes.bad_exposure], axis=1
        )
        found |= {"amount_approved": repaid + defaulted, "amount_defaulted": defaulted}
    return found


def _cutoffs(counts: RiskCounts, profits: np.ndarray | None, options: StudyOptions) -> pd.DataFrame:
    """Tabulate cut-offs in steps of 1% of the rows, and where profit peaks."""
    places = counts.band_ends(100)
    if profits is not None:
        places = np.union1d(places, [profits.argmax()])
    money = {name: so_far[places] for name, so_far in _money(counts, profits, options).items()}
    return counts.decisions(places).assign(**money)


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


# Recommend the simplest model that trails the best by no more than chance would give.


def choose(results: dict[str, ModelResult], test: Tested, folds: list[Tested]) -> Recommendation:
    """Choose a model by the folds or, with none, by the test rows."""
    if folds:
        return _choose(results, folds, f"in {len(folds)}-fold cross-validation")
    counts = {name: [counts_of(result.evaluation)] for name, result in results.items()}
    return _choose(results, [test], "", counts)


def fold_aucs(folds: list[Tested]) -> pd.DataFrame:
    return pd.DataFrame(
        [{name: count_scores(fold.batches(name)).auc() for name in fold.risks} for fold in folds]
    )


def _choose(
    results: dict[str, ModelResult],
    samples: Sequence[Tested],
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


# Compare a model with a score or grade that the lender already has.

# Turns a block of the column into numbers that rise with risk, with NaN where it says nothing.
Riskiness = Callable[[pd.Series], np.ndarray]

_BANDS, _MOST_NAMED = 64, 12


def compare_benchmark(
    name: str,
    codes: list[Any],
    train: Subset,
    holdout: Holdout,
    model: tuple[str, SpooledColumn],
    cutoff: float,
) -> Benchmark | None:
    """Compare on the test rows that have the benchmark. `codes` are its special codes."""
    order = _order_numbers if is_numeric(train.dtypes[name]) else _order_grades
    riskiness, direction = order(name, codes, train, holdout)
    model_name, risks = model
    values = holdout.column(riskiness, name)

    def rated() -> Iterator[ScoredLoans]:
        batches = holdout.batches(risks, values)
        return (batch.where(~np.isnan(batch.scores[1])) for batch in batches)

    own, counts = count_scores(rated(), 0, [cutoff]), count_scores(rated(), 1)
    if not counts.goods.any() or not counts.bads.any():
        remark(f"The benchmark {name!r} is skipped: the test rows that have it lack an outcome.")
        return None
    auc, (low, high) = counts.auc(), counts.auc_interval()
    return Benchmark(
        figures={
            "auc": auc,
            "auc_low": low,
            "auc_high": high,
            "gini": 2 * auc - 1,
            "ks": counts.ks(),
        },
        rows=round(counts.outcomes.known_rows.sum()),
        direction=direction,
        difference=AUCDifference(model_name, name, *auc_difference(rated(), own, counts)),
        swaps=swap_set(rated(), own, counts, cutoff),
    )


def _order_numbers(
    name: str, codes: list[Any], train: Subset, holdout: Holdout
) -> tuple[Riskiness, str]:
    numbers = partial(_numbers, numeric_codes(codes), 1)
    edges = tally(partial(_sketch, numbers), train[name]).edges(_BANDS)
    count = partial(_count_bands, name, numbers, edges, holdout.roles)
    if _rises(tally(count, holdout.roles.narrowed(train, name))):
        return numbers, "higher is riskier"
    return partial(_numbers, numeric_codes(codes), -1), "higher is safer"


def _numbers(codes: np.ndarray, sign: int, column: pd.Series) -> np.ndarray:
    values = as_written(column)
    return np.where(np.isin(values, codes), np.nan, sign * values)


def _sketch(numbers: Riskiness, column: pd.Series) -> NumberSketch:
    return NumberSketch.from_values(numbers(column))


def _count_bands(
    name: str, numbers: Riskiness, edges: np.ndarray, roles: ColumnRoles, block: pd.DataFrame
) -> OutcomeCounts:
    values = numbers(block[name])
    bands = np.where(np.isnan(values), 0, 1 + edges.searchsorted(values, "right"))
    return roles.count(bands, len(edges) + 2, block)[1:]


def _order_grades(
    name: str, codes: list[Any], train: Subset, holdout: Holdout
) -> tuple[Riskiness, str]:
    """Order grades by name, such as A to G, unless the training rows clearly say otherwise."""
    count = partial(count_categories, name, holdout.roles)
    trained, met = (tally(count, holdout.roles.narrowed(s, name)) for s in (train, holdout.rows))
    both = CategoryCounts.merged([trained, met])
    usual = usual_spellings(pd.Series(both.outcomes.known_rows, both.names))
    grades = {usual[each] for each in usual if key_of(each) not in {"", *map(key_of, codes)}}
    numbers = {grade: numeric_codes([grade]) for grade in grades}
    if is_score := all(map(len, numbers.values())):
        order = sorted(grades, key=lambda grade: numbers[grade][0])
    elif len(grades) > MOST_CATEGORIES:
        raise InputError(f"The benchmark {name!r} has too many values of text to be a grade.")
    else:
        order = sorted(grades, key=_natural)
    by_grade = CategoryCounts([usual[each] for each in trained.names], trained.outcomes)
    if not _rises(by_grade.in_order(order)):
        order.reverse()
    seen = CategoryCounts(order, by_grade.in_order(order)).without_empty()
    if not is_score and _out_of_order(seen.outcomes):
        rates = seen.outcomes.bads / seen.outcomes.known
        order = [seen.names[place] for place in np.argsort(rates, kind="stable")]
    shown = order if len(order) <= _MOST_NAMED else [*order[:4], "…", *order[-4:]]
    ranks = {key_of(grade): rank for rank, grade in enumerate(order)}
    return partial(_ranks, ranks), f"from safest to riskiest: {', '.join(shown)}"


def _natural(grade: str) -> list[Any]:
    """Make a sorting key by which B2 comes before B10."""
    pieces = re.split(r"([0-9]{1,18})", key_of(grade))
    return [int(piece) if place % 2 else piece for place, piece in enumerate(pieces)]


def _rises(bands: OutcomeCounts) -> bool:
    if not bands.goods.any() or not bands.bads.any():
        return True
    return RiskCounts(np.arange(len(bands)), bands).auc() >= 0.5


def _out_of_order(grades: OutcomeCounts) -> bool:
    """Tell whether the default rates fall anywhere by more than chance would give, at 5%."""
    if len(grades) < 2:
        return False
    rows = grades.known_rows
    rates = grades.bad_rows / rows
    rising = isotonic_regression(rates, weights=rows).x.clip(1e-12, 1 - 1e-12)
    deviance = 2 * rows @ (rel_entr(rates, rising) + rel_entr(1 - rates, 1 - rising))
    return bool(deviance > chdtri(max(1, len(rows) - len(np.unique(rising))), 0.05))


def _ranks(ranks: dict[str, int], column: pd.Series) -> np.ndarray:
    codes, spellings = to_categories(column)
    return np.array([*(ranks.get(key_of(each), np.nan) for each in spellings), np.nan])[codes]
