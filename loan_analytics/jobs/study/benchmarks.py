"""Compare a model with a score or grade that the lender already has."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import isotonic_regression
from scipy.special import chdtri, rel_entr

from loan_analytics.cluster.partitions import tally
from loan_analytics.counting.sketches import MOST_CATEGORIES, NumberSketch
from loan_analytics.errors import InputError
from loan_analytics.evaluation.risk_counts import RiskCounts
from loan_analytics.evaluation.scored import Scored, auc_difference, cells_of, count_scores
from loan_analytics.evaluation.weights import rates_of
from loan_analytics.findings.study import SWAPS, AUCDifference, Benchmark
from loan_analytics.jobs.study.counting import Reader
from loan_analytics.jobs.study.loading import Side
from loan_analytics.jobs.study.tested import Column, Tested
from loan_analytics.notes import remark
from loan_analytics.values.categories import key_of, to_categories, usual_spellings
from loan_analytics.values.numbers import as_written, is_numeric, numeric_codes

# Turns a block of the column into numbers that rise with risk, with NaN where it says nothing.
Riskiness = Callable[[pd.Series], np.ndarray]

_BANDS, _MOST_NAMED = 64, 12


def compare(
    name: str,
    codes: list[Any],
    train: Side,
    tested: Tested,
    model: tuple[str, Column],
    cutoff: float,
) -> Benchmark | None:
    """On the test rows that have the benchmark. `codes` are its special codes."""
    order = _order_numbers if is_numeric(train.dtypes[name]) else _order_grades
    riskiness, direction = order(name, codes, train, tested)
    values = tested.column(riskiness, name)

    def rated() -> Iterator[Scored]:
        return (run.where(~np.isnan(run.scores[1])) for run in tested.runs(model[1], values))

    (own, _), (counts, _) = count_scores(rated(), 0, [cutoff]), count_scores(rated(), 1)
    if not counts.goods.any() or not counts.bads.any():
        note = f"The benchmark {name!r} is skipped: the test rows that have it lack an outcome."
        remark(note)
        return None
    auc, (low, high) = counts.auc(), counts.auc_interval()
    return Benchmark(
        figures={"auc": auc, "auc_low": low, "auc_high": high, "gini": 2 * auc - 1}
        | {"ks": counts.ks()},
        rows=round(np.sum(counts.sums[2:4])),
        direction=direction,
        lead=AUCDifference(model[0], name, *auc_difference(rated(), own, counts)),
        swaps=swap_set(rated(), own, counts, cutoff),
    )


def swap_set(
    runs: Iterable[Scored], model: RiskCounts, benchmark: RiskCounts, cutoff: float
) -> pd.DataFrame:
    """Who changes sides if the benchmark approves the same share, lowest values first.

    Each row with the value at which that share runs out is approved in part.
    """
    sizes, approved = benchmark.rows, model.rows[model.risks <= cutoff].sum()
    shares = ((approved - (np.cumsum(sizes) - sizes)) / sizes).clip(0, 1).round(9)
    sums = np.zeros((3, 2, len(SWAPS)))
    for run in map(Scored.weighty, runs):
        risks, values = run.scores
        weights = 1.0 if run.weights is None else run.weights
        before = shares[cells_of(values, benchmark.risks)]
        for place, (now, then) in enumerate(SWAPS.values()):
            part = ((risks <= cutoff) == now) * (before if then else 1 - before)
            sums[..., place] += [np.bincount(run.labels, part * weights**n, 2) for n in (1, 0, 2)]
    rates = rates_of(sums.reshape(6, -1)).assign(share=sums[0].sum(axis=0) / sizes.sum())
    return pd.DataFrame({"set": list(SWAPS)}).join(rates)


def _order_numbers(
    name: str, codes: list[Any], train: Side, tested: Tested
) -> tuple[Riskiness, str]:
    numbers = partial(_numbers, numeric_codes(codes), 1)
    edges = tally(partial(_sketch, numbers), train[name]).edges(_BANDS)
    count = partial(_count_bands, name, numbers, edges, tested.reader)
    if _rises(*tally(count, tested.reader.narrowed(train, name))):
        return numbers, "higher is riskier"
    return partial(_numbers, numeric_codes(codes), -1), "higher is safer"


def _numbers(codes: np.ndarray, sign: int, column: pd.Series) -> np.ndarray:
    values = as_written(column)
    return np.where(np.isin(values, codes), np.nan, sign * values)


def _sketch(numbers: Riskiness, column: pd.Series) -> NumberSketch:
    return NumberSketch.from_values(numbers(column))


def _count_bands(
    name: str, numbers: Riskiness, edges: np.ndarray, reader: Reader, block: pd.DataFrame
) -> np.ndarray:
    values = numbers(block[name])
    bands = np.where(np.isnan(values), 0, 1 + edges.searchsorted(values, "right"))
    return reader.sums(bands, len(edges) + 2, block)[:2, 1:]


def _order_grades(
    name: str, codes: list[Any], train: Side, tested: Tested
) -> tuple[Riskiness, str]:
    """By name, such as A to G, unless the training rows clearly put them in another order."""
    count = partial(_count_grades, name, tested.reader)
    trained, met = (tally(count, tested.reader.narrowed(s, name)) for s in (train, tested.rows))
    usual = usual_spellings(trained["rows"].add(met["rows"], fill_value=0))
    grades = {usual[each] for each in usual if key_of(each) not in {"", *map(key_of, codes)}}
    numbers = {grade: numeric_codes([grade]) for grade in grades}
    if is_score := all(map(len, numbers.values())):
        order = sorted(grades, key=lambda grade: numbers[grade][0])
    elif len(grades) > MOST_CATEGORIES:
        raise InputError(f"The benchmark {name!r} has too many values of text to be a grade.")
    else:
        order = sorted(grades, key=_natural)
    sums = trained.groupby(usual).sum().reindex(order, fill_value=0)
    if not _rises(sums["goods"].to_numpy(), sums["bads"].to_numpy()):
        sums = sums[::-1]
    seen = sums[sums["goods"] + sums["bads"] > 0]
    if not is_score and _out_of_order(seen):
        sums = seen.iloc[np.argsort(seen["bads"] / (seen["goods"] + seen["bads"]), kind="stable")]
    shown = list(sums.index)
    shown = shown if len(shown) <= _MOST_NAMED else [*shown[:4], "…", *shown[-4:]]
    ranks = {key_of(grade): rank for rank, grade in enumerate(sums.index)}
    return partial(_ranks, ranks), f"from safest to riskiest: {', '.join(shown)}"


def _count_grades(name: str, reader: Reader, block: pd.DataFrame) -> pd.DataFrame:
    codes, spellings = to_categories(block[name])
    sums = reader.sums(codes + 1, len(spellings) + 1, block)[:, 1:]
    lines = {"goods": sums[0], "bads": sums[1], "rows": sums[2] + sums[3], "bad_rows": sums[3]}
    return pd.DataFrame(lines, pd.Index(spellings, dtype=object))


def _natural(grade: str) -> list[Any]:
    """B2 comes before B10."""
    pieces = re.split(r"([0-9]{1,18})", key_of(grade))
    return [int(piece) if place % 2 else piece for place, piece in enumerate(pieces)]


def _rises(goods: np.ndarray, bads: np.ndarray) -> bool:
    if not goods.any() or not bads.any():
        return True
    return RiskCounts(np.arange(len(goods)), goods, bads).auc() >= 0.5


def _out_of_order(grades: pd.DataFrame) -> bool:
    """Whether the default rates fall anywhere by more than chance would give, at 5%."""
    if len(grades) < 2:
        return False
    rows = grades["rows"].to_numpy()
    rates = grades["bad_rows"].to_numpy() / rows
    rising = isotonic_regression(rates, weights=rows).x.clip(1e-12, 1 - 1e-12)
    deviance = 2 * rows @ (rel_entr(rates, rising) + rel_entr(1 - rates, 1 - rising))
    return bool(deviance > chdtri(max(1, len(rows) - len(np.unique(rising))), 0.05))


def _ranks(ranks: dict[str, int], column: pd.Series) -> np.ndarray:
    codes, spellings = to_categories(column)
    return np.array([*(ranks.get(key_of(each), np.nan) for each in spellings), np.nan])[codes]
