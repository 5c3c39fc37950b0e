"""Compare a model with a score or grade that the lender already has."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import isotonic_regression
from scipy.special import chdtri, rel_entr

from loan_analytics.cluster.partitions import tally
from loan_analytics.core.errors import InputError
from loan_analytics.core.notes import remark
from loan_analytics.core.numbers import as_written, is_numeric, numeric_codes
from loan_analytics.core.values import key_of, to_categories, usual_spellings
from loan_analytics.counts.outcomes import CategoryCounts, OutcomeCounts
from loan_analytics.counts.sketches import MOST_CATEGORIES, NumberSketch
from loan_analytics.evaluation.risk_counts import RiskCounts
from loan_analytics.evaluation.scored import ScoredLoans, auc_difference, count_scores
from loan_analytics.jobs.against import swap_set
from loan_analytics.study.counting import ColumnRoles, count_categories
from loan_analytics.study.findings import AUCDifference, Benchmark
from loan_analytics.study.holdout import Column, Holdout
from loan_analytics.study.loading import Subset

# Turns a block of the column into numbers that rise with risk, with NaN where it says nothing.
Riskiness = Callable[[pd.Series], np.ndarray]

_BANDS, _MOST_NAMED = 64, 12


def compare(
    name: str,
    codes: list[Any],
    train: Subset,
    holdout: Holdout,
    model: tuple[str, Column],
    cutoff: float,
) -> Benchmark | None:
    """On the test rows that have the benchmark. `codes` are its special codes."""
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
    """By name, such as A to G, unless the training rows clearly put them in another order."""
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
    """B2 comes before B10."""
    pieces = re.split(r"([0-9]{1,18})", key_of(grade))
    return [int(piece) if place % 2 else piece for place, piece in enumerate(pieces)]


def _rises(bands: OutcomeCounts) -> bool:
    if not bands.goods.any() or not bands.bads.any():
        return True
    return RiskCounts(np.arange(len(bands)), bands).auc() >= 0.5


def _out_of_order(grades: OutcomeCounts) -> bool:
    """Whether the default rates fall anywhere by more than chance would give, at 5%."""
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
