"""Learn every column's bins in two passes: one finds fine bins, the other counts their outcomes."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from loan_analytics.binning.bins import (
    OF_DATES,
    BinnedColumn,
    Binning,
    BinNumbers,
    Bins,
    raw_columns,
    woe_under_rule,
)
from loan_analytics.binning.evidence import (
    SMALL_BIN_COST,
    SampleWeights,
    association_p_value,
    benjamini_hochberg,
    best_cuts,
    bin_costs,
    falls_short,
    iv_by_bin,
    log_likelihood_ratio,
    weights_of,
    weights_of_evidence,
    without_luck,
)
from loan_analytics.binning.fine_bins import (
    BinsToCount,
    fine_classing,
    initial_bins,
    sketch_columns,
)
from loan_analytics.binning.rules import (
    ALL_COLUMNS,
    MAX_CATEGORIES,
    Rule,
    locate_rules,
    read_rules,
    rule_of,
)
from loan_analytics.cluster.partitions import Rows, meta_of, tally
from loan_analytics.core.columns import (
    BLANK,
    LABEL,
    TIME_AT_RISK,
    by_column,
    companions,
)
from loan_analytics.core.errors import InputError, listing
from loan_analytics.core.notes import remark, warn
from loan_analytics.core.values import key_of
from loan_analytics.counts.labels import (
    check_class_order,
    class_codes,
    says_default,
    sorted_classes,
    spells_binary,
)
from loan_analytics.estimators.base import check_decimal_marks

# Coarse classing: from the outcomes in a column's fine bins, its bins and their evidence.

_SMALL_SHARE = 0.01  # of the rows, in a bin without strong evidence
_RARE_SHARE = 0.005  # of the rows, in a category that stands by itself without strong evidence
_MIN_ROWS = 20  # in any bin, where the table is large enough
_FEW_CATEGORIES = 8  # so few leave little to luck, and tell little of one another
_LEAST_GAIN = 3.0  # in log-likelihood, of a column of many categories without its luck
_MOSTLY = 0.8  # of the categories
_CONTRADICTION = 0.001  # as a p-value


def min_rows(weights: SampleWeights) -> float:
    return min(_MIN_ROWS * weights.mean, weights.total / 5) * (1 - 1e-9)


def coarse_classing(
    column: BinsToCount, rule: Rule, counted: dict[Bins, np.ndarray], weights: SampleWeights
) -> BinnedColumn:
    """Merge fine bins. `counted` has their goods and bads by weight and, of a sample, in rows."""
    fine, fine_counts = column.fine, counted[column.fine]
    # Bins that were fitted to noise look good on the same rows, so the screen tests the fine ones.
    screened, screened_counts = _pool_rare(replace(fine, ordered_groups=0), fine_counts, weights)
    p_value = association_p_value(_effective(screened_counts, weights), screened.in_order)
    if _are_mere_letters(fine, _effective(fine_counts, weights), rule):
        fine = replace(fine, ordered_groups=0)
    fine, fine_counts = _pool_rare(fine, fine_counts, weights)

    bins, counts, luck = _bins_and_luck(fine, fine_counts, column.given, counted, rule, weights)
    effective = _effective(counts, weights)
    woe = woe_under_rule(bins, rule, effective - luck)
    gain = log_likelihood_ratio(effective - luck, effective.sum(axis=0)).sum()
    rare = None
    if column.seen is not None and "other" not in rule.model_fields_set:
        rare = tuple(category for category in column.seen if key_of(category) not in bins.by_key)
    return BinnedColumn(
        bins,
        counts[:, :2],
        woe=woe,
        iv=iv_by_bin(effective, _own_woe(bins, effective - luck)),
        rule=rule.changed(reasons=_reasons_by_bin(bins, rule)),
        rows=counts[:, 2:] if counts.shape[1] > 2 else None,
        # So many rare values may name people, and make "other" a category in its own right.
        rare=rare if rare is None or len(rare) <= MAX_CATEGORIES else None,
        limits=column.limits,
        blank_is_ruled=bins.blank_joins or "blank" in rule.model_fields_set,
        admitted=not luck.any() or bool(gain >= _LEAST_GAIN),
        p_value=p_value,
        shrinkage=woe - woe_under_rule(bins, rule, effective) if luck.any() else 0.0,
        fine=fine,
        fine_counts=fine_counts[:, :2],
    )


def _effective(counts: np.ndarray, weights: SampleWeights) -> np.ndarray:
    return counts[:, :2] * weights.effective_per_weight


def _own_woe(bins: Bins, effective: np.ndarray) -> np.ndarray:
    """Give the bins' own weights of evidence, before the rules impose any."""
    woe = weights_of_evidence(bins.as_printed(effective), effective.sum(axis=0))
    return np.append(woe, woe[bins.of_category(BLANK)]) if bins.blank_joins else woe


def _pool_rare(bins: Bins, counts: np.ndarray, weights: SampleWeights) -> tuple[Bins, np.ndarray]:
    """Move rare categories to "other", unless their evidence is strong or they have neighbours."""
    if bins.edges is not None:
        return bins, counts
    own, rest = counts[: bins.ordinary], counts[bins.ordinary :].copy()
    effective, rows = _effective(counts, weights), weights.loans_in(own)
    strong = (
        log_likelihood_ratio(effective[: bins.ordinary], effective.sum(axis=0)) >= SMALL_BIN_COST
    )
    stays = (rows >= _RARE_SHARE * weights.total) | strong
    stays |= (~stays).sum() == 1 and not rest[0].any()  # nothing to pool it with
    stays &= rows >= min_rows(weights)
    stays[np.argsort(-rows * stays, kind="stable")[MAX_CATEGORIES:]] = False
    stays[: bins.in_order] = True
    rest[0] += own[~stays].sum(axis=0)
    return replace(bins, groups=tuple(compress(bins.groups, stays))), np.vstack([own[stays], rest])


def _are_mere_letters(bins: Bins, effective: np.ndarray, rule: Rule) -> bool:
    """A, B and C are taken for grades, unless their default rates clearly follow no one trend."""
    names = [group[0] for group in bins.groups[: bins.in_order]]
    if rule.order or rule.trend or not names or max(map(len, names)) > 1:
        return False
    own, totals = effective[: len(names)], effective.sum(axis=0)
    cuts = (best_cuts(own, totals, 0.0, trend) for trend in ("rising", "falling"))
    kept = max(log_likelihood_ratio(np.add.reduceat(own, [0, *c]), totals).sum() for c in cuts)
    lost = max(0, log_likelihood_ratio(own, totals).sum() - kept)
    return bool(chdtrc(len(names) - 1, 2 * lost) < _CONTRADICTION)


def _bins_and_luck(
    fine: Bins,
    counts: np.ndarray,
    given: Bins | None,
    counted: dict[Bins, np.ndarray],
    rule: Rule,
    weights: SampleWeights,
) -> tuple[Bins, np.ndarray, np.ndarray]:
    """Give the bins, their counts, and the effective counts that new rows would not repeat.

    Many categories that are grouped by their own default rates bring their luck with them. So do
    given groups that are mostly the same, as in the file that a study writes.
    """
    many = not fine.in_order and fine.ordinary > _FEW_CATEGORIES
    if given is not None and not many:
        return given, counted[given], np.zeros((len(given), 2))
    effective = _effective(counts, weights)
    expected = effective.copy()
    if many:
        expected[: fine.ordinary] = without_luck(effective[: fine.ordinary])
    learnt, merged = _merge(fine, counts, expected, rule, weights)
    bins, merged = (learnt, merged) if given is None else (given, counted[given])
    luck = np.zeros((len(bins), 2))
    if many:
        categories = [group[0] for group in fine.groups]
        places = np.array([bins.of_category(category) for category in categories])
        if np.mean(places == [learnt.of_category(category) for category in categories]) >= _MOSTLY:
            np.add.at(luck, places, (effective - expected)[: fine.ordinary])
    return bins, merged, luck


def _merge(
    bins: Bins, counts: np.ndarray, expected: np.ndarray, rule: Rule, weights: SampleWeights
) -> tuple[Bins, np.ndarray]:
    """Merge neighbours in order; and, apart from those, categories that are neighbours in risk."""
    totals, rows = expected.sum(axis=0), weights.loans_in(counts)
    defaults = counts[:, 3] if counts.shape[1] > 2 else _effective(counts, weights)[:, 1]
    least_rows, small_rows = min_rows(weights), _SMALL_SHARE * weights.total
    if rule.min_share is not None:
        least_rows = small_rows = rule.min_share * weights.total

    def runs_of(places: np.ndarray, trend: str | None, taken: int) -> list[np.ndarray]:
        costs = bin_costs(rows[places], least_rows, small_rows)
        costs[falls_short(defaults[places], rule.min_defaults or 0)] = np.inf
        most = None if rule.max_bins is None else max(1, rule.max_bins - taken)
        cuts = best_cuts(expected[places], totals, costs, trend, most)
        return np.split(places, cuts) if len(places) else []

    others = np.arange(bins.in_order, bins.ordinary)
    others = others[np.argsort(-weights_of_evidence(expected[others], totals), kind="stable")]
    by_risk = runs_of(others, "rising", (rule.max_bins or 0) // 2 if bins.in_order else 0)
    in_order = runs_of(np.arange(bins.in_order), rule.trend, len(by_risk))
    merged = np.vstack(
        [*(counts[r].sum(axis=0) for r in in_order + by_risk), counts[bins.ordinary :]]
    )
    if bins.edges is not None:
        return replace(bins, edges=bins.edges[[run[0] - 1 for run in in_order[1:]]]), merged
    groups = [tuple(bins.groups[place][0] for place in run) for run in in_order]
    groups += [tuple(sorted(bins.groups[place][0] for place in run)) for run in by_risk]
    return replace(bins, groups=tuple(groups), ordered_groups=len(in_order)), merged


def _reasons_by_bin(bins: Bins, rule: Rule) -> dict[str, str]:
    """Give the rule's `reasons`, with each code spelt as its bin spells it."""
    known = {key_of(value): value for value in (*bins.specials, BLANK)}
    for value in rule.reasons:
        if key_of(value) not in known:
            raise InputError(
                f"rules.{bins.name}.reasons can word only {listing(known.values())}, not "
                f"{value!r}. If that is a code, add it to special_codes. Among numbers, a code "
                f"that is a word counts as {BLANK}."
            )
    return {known[key_of(value)]: words for value, words in rule.reasons.items()}


def learn_binning(
    rows: Rows,
    *,
    rules: Any = None,
    edges: Any = None,
    special_codes: Any = None,
    names: list[str] | None = None,
    sampled: bool = False,
    apart: Collection[str] = (),
) -> Binning:
    """Learn the bins from `rows`: raw columns, the label, and perhaps weights or times at risk.

    `names` are the raw columns to bin: by default, all but the dates that columns derive from.
    `sampled` says that even whole weights are sampling weights.
    The columns `apart` are screened among themselves, so that their number sways no other.
    """
    dtypes = meta_of(rows).dtypes.drop(companions(rows.columns))
    located = locate_rules(rules, dtypes.index)
    known = [*dtypes.index, *(name for name in located if name not in dtypes.index)]
    for name, cuts in by_column("edges", edges, known).items():
        located[name] = {"edges": cuts} | located.get(name, {})
    ruled, codes = read_rules(located), by_column("special_codes", special_codes, known)
    if names is None:
        spans = [r.derived[1:] for r in ruled.values() if r.derived and r.derived[0] in OF_DATES]
        dates = {name for span in spans for name in span} - ruled.keys()
        names = [name for name in dtypes.index if name not in dates]
    ruled = {name: rule_of(located, name) for name in [*names, *ruled] if name != ALL_COLUMNS}

    initial = initial_bins(rows, dtypes[names].to_dict(), ruled, codes)
    sums, sketches = sketch_columns(rows, initial, ruled)
    numbers = [bins for bins, _ in sketches if bins.edges is not None]
    check_decimal_marks(
        rows, raw_columns(b for b in numbers if not (b.derived and b.derived.styles))
    )
    classes = _two_classes(sums["weight"])
    by_class = sums.iloc[sums.index.get_indexer(classes.tolist())]
    sample_weights = SampleWeights.from_sums(by_class, sampled)
    sample_weights = replace(sample_weights, timed=TIME_AT_RISK in rows.columns)
    to_count = [
        fine_classing(bins, sketch, ruled[bins.name], min_rows(sample_weights))
        for bins, sketch in sketches
    ]

    counted = [bins for each in to_count for bins in (each.fine, each.given) if bins is not None]
    found = tally(partial(_count_block, counted, classes, sampled), rows)
    counts = dict(zip(counted, found, strict=True))
    columns = [
        coarse_classing(each, ruled[each.fine.name], counts, sample_weights) for each in to_count
    ]
    for column in columns:
        _report_pooling(column)
    screened: dict[BinnedColumn, BinnedColumn] = {}
    for is_apart in False, True:
        group = [column for column in columns if (column.bins.name in apart) == is_apart]
        screened |= dict(zip(group, _screen(group), strict=True))
    return Binning(classes, [screened[column] for column in columns], sample_weights)


def _two_classes(counts: pd.Series) -> np.ndarray:
    classes = sorted_classes(counts)
    if len(classes) > 2:
        raise InputError(
            f"Only binary classification is supported. The label has {listing(classes)}; say which "
            "are defaults with label_defaults."
        )
    check_class_order(classes)
    if not all(map(spells_binary, classes)) and not says_default(classes[1]):
        remark(
            f"Taking {str(classes[1])!r} as the default and {str(classes[0])!r} as repaid. If that "
            "is wrong, use label_defaults."
        )
    return classes


def _count_block(
    counted: list[Bins], classes: np.ndarray, sampled: bool, block: pd.DataFrame
) -> list[np.ndarray]:
    """Add up the weights of each bin's goods and bads, and of a sample their numbers too.

    With times at risk, those take the place of the goods, and the numbers of loans follow.
    """
    labels, weights = (class_codes(block[LABEL], classes) == 1).astype(np.intp), weights_of(block)
    counts = []
    for bins in counted:
        cells = labels * len(bins) + BinNumbers(block)[bins]
        sums = [np.bincount(cells, weights, 2 * len(bins))]
        if sampled:
            sums.append(np.bincount(cells, minlength=2 * len(bins)))
        if TIME_AT_RISK in block:
            times = np.bincount(cells, block[TIME_AT_RISK], 2 * len(bins)).reshape(2, -1)
            sums = [times.sum(axis=0), sums[0][len(bins) :], sums[0]]
        counts.append(np.concatenate(sums, dtype=float).reshape(-1, len(bins)).T)
    return counts


def _report_pooling(column: BinnedColumn) -> None:
    """Given bins stay on the card, even where a given trend makes them earn the same."""
    bins, rule = column.bins, column.rule
    filled = np.flatnonzero(column.counts[: bins.in_order].sum(axis=1))
    tied = np.diff(column.woe[filled]) == 0
    if rule.trend and rule.gives_bins and tied.any():
        labels = np.array(bins.labels())[np.union1d(filled[:-1][tied], filled[1:][tied])]
        (warn if tied.all() else remark)(
            f"In {bins.name!r}, the given bins {listing(labels)} break the {rule.trend} trend, so "
            "they earn the same as their neighbours. Change the bins or the trend."
        )


def _screen(columns: list[BinnedColumn]) -> list[BinnedColumn]:
    significant = benjamini_hochberg(np.array([column.p_value for column in columns])).tolist()
    return [
        replace(c, admitted=(passes and c.admitted) or c.rule.keep or c.rule.gives_bins)
        for c, passes in zip(columns, significant, strict=True)
    ]
