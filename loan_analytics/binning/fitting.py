"""Learn every column's bins in two passes: one finds fine bins, the other counts their outcomes."""

from dataclasses import replace
from functools import partial
from itertools import compress, pairwise
from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.binning.binned_columns import BinnedColumn, Binning, woe_under_rule
from loan_analytics.binning.bins import BinNumbers, Bins
from loan_analytics.binning.derived import OF_DATES
from loan_analytics.binning.evidence import (
    association_p_value,
    benjamini_hochberg,
    iv_by_bin,
    log_likelihood_ratio,
    weights_of_evidence,
)
from loan_analytics.binning.fine_bins import (
    BinsToCount,
    fine_classing,
    initial_bins,
    sketch_columns,
)
from loan_analytics.binning.merging import SMALL_BIN_COST, best_cuts, bin_costs
from loan_analytics.binning.rules import Rule, locate_rules, read_rules
from loan_analytics.binning.sample_weights import SampleWeights, weights_of
from loan_analytics.cluster.partitions import Rows, meta_of, tally
from loan_analytics.columns import LABEL, WEIGHT, by_column
from loan_analytics.errors import InputError, listing
from loan_analytics.notes import remark
from loan_analytics.target import class_codes, sorted_classes, spells_binary
from loan_analytics.values.categories import key_of

_SMALL_SHARE = 0.01  # of the rows, in a bin without strong evidence
_RARE_SHARE = 0.005  # of the rows, in a category that stands by itself without strong evidence
_MIN_ROWS = 20  # in any bin, where the table is large enough
_MAX_CATEGORIES = 250  # that stand by themselves


def learn_binning(
    rows: Rows,
    *,
    rules: Any = None,
    edges: Any = None,
    special_codes: Any = None,
    names: list[str] | None = None,
    sampled: bool = False,
) -> Binning:
    """`rows` holds the raw columns, the label and perhaps weights.

    `names` are the raw columns to bin: by default, all but the dates that columns derive from.
    `sampled` says that even whole weights are sampling weights.
    """
    dtypes = meta_of(rows).dtypes.drop([LABEL, WEIGHT], errors="ignore")
    located = locate_rules(rules, dtypes.index)
    known = [*dtypes.index, *(name for name in located if name not in dtypes.index)]
    for name, cuts in by_column("edges", edges, known).items():
        located[name] = {"edges": cuts} | located.get(name, {})
    ruled, codes = read_rules(located), by_column("special_codes", special_codes, known)
    if names is None:
        spans = [r.derived[1:] for r in ruled.values() if r.derived and r.derived[0] in OF_DATES]
        dates = {name for span in spans for name in span} - ruled.keys()
        names = [name for name in dtypes.index if name not in dates]

    initial = initial_bins(rows, dtypes[names].to_dict(), ruled, codes)
    sums, sketches = sketch_columns(rows, initial, ruled)
    classes = _two_classes(sums["weight"])
    by_class = sums.iloc[sums.index.get_indexer(classes.tolist())]
    sample_weights = SampleWeights.from_sums(by_class, sampled)
    to_count = [
        fine_classing(bins, sketch, ruled.get(bins.name, Rule()), _min_rows(sample_weights))
        for bins, sketch in sketches
    ]

    counted = [bins for each in to_count for bins in (each.fine, each.given) if bins is not None]
    found = tally(partial(_count_block, counted, classes, sampled), rows)
    counts = dict(zip(counted, found, strict=True))
    columns = [
        _coarse_classing(each, ruled.get(each.fine.name, Rule()), counts, sample_weights)
        for each in to_count
    ]
    return Binning(classes, _screen(columns, sample_weights), sample_weights)


def _two_classes(counts: pd.Series) -> np.ndarray:
    classes = sorted_classes(counts)
    if len(classes) > 2:
        raise InputError(
            f"Only binary classification is supported. The label has {listing(classes)}; say which "
            "are defaults with label_defaults."
        )
    if not all(map(spells_binary, classes)):
        remark(
            f"Taking {str(classes[1])!r} as the default and {str(classes[0])!r} as repaid. If that "
            "is wrong, use label_defaults."
        )
    return classes


def _min_rows(sample_weights: SampleWeights) -> float:
    return min(_MIN_ROWS * sample_weights.mean, sample_weights.total / 5) * (1 - 1e-9)


def _count_block(
    counted: list[Bins], classes: np.ndarray, sampled: bool, block: pd.DataFrame
) -> list[np.ndarray]:
    """For each bin, the weights of its goods and bads, and of a sample their numbers too."""
    labels, weights = (class_codes(block[LABEL], classes) == 1).astype(np.intp), weights_of(block)
    counts = []
    for bins in counted:
        cells = labels * len(bins) + BinNumbers(block)[bins]
        sums = [np.bincount(cells, weights, 2 * len(bins))]
        if sampled:
            sums.append(np.bincount(cells, minlength=2 * len(bins)))
        counts.append(np.concatenate(sums, dtype=float).reshape(-1, len(bins)).T)
    return counts


def _coarse_classing(
    column: BinsToCount, rule: Rule, counted: dict[Bins, np.ndarray], sample_weights: SampleWeights
) -> BinnedColumn:
    fine, fine_counts = column.fine, counted[column.fine]
    if fine.edges is None:
        fine, fine_counts = _pool_rare_categories(fine, fine_counts, sample_weights)
    if column.given is None:
        bins, counts = _merge_bins(fine, fine_counts, rule, sample_weights)
    else:
        bins, counts = column.given, counted[column.given]
    effective = counts[:, :2] * sample_weights.effective_per_weight
    rare = None
    if column.seen is not None:
        rare = tuple(category for category in column.seen if key_of(category) not in bins.by_key)
    return BinnedColumn(
        bins,
        counts[:, :2],
        woe=woe_under_rule(bins, rule, effective),
        iv=iv_by_bin(effective, weights_of_evidence(effective, effective.sum(axis=0))),
        rule=rule,
        rows=counts[:, 2:] if counts.shape[1] > 2 else None,
        rare=rare,
        fine=fine,
        fine_counts=fine_counts[:, :2],
    )


def _pool_rare_categories(
    bins: Bins, counts: np.ndarray, sample_weights: SampleWeights
) -> tuple[Bins, np.ndarray]:
    """Move rare categories to "other", unless their evidence is strong."""
    own, rest = counts[: bins.ordinary], counts[bins.ordinary :].copy()
    effective = counts[:, :2] * sample_weights.effective_per_weight
    rows = own[:, :2].sum(axis=1)
    strong = (
        log_likelihood_ratio(effective[: bins.ordinary], effective.sum(axis=0)) >= SMALL_BIN_COST
    )
    stays = (rows >= _RARE_SHARE * sample_weights.total) | strong
    stays |= (~stays).sum() == 1 and not rest[0].any()  # nothing to pool it with
    stays[np.argsort(-rows * stays, kind="stable")[_MAX_CATEGORIES:]] = False
    rest[0] += own[~stays].sum(axis=0)
    return replace(bins, groups=tuple(compress(bins.groups, stays))), np.vstack([own[stays], rest])


def _merge_bins(
    bins: Bins, counts: np.ndarray, rule: Rule, sample_weights: SampleWeights
) -> tuple[Bins, np.ndarray]:
    """Merge neighbouring ranges, or categories that are neighbours in risk."""
    if not bins.ordinary:
        return bins, counts
    effective = counts[:, :2] * sample_weights.effective_per_weight
    totals, order, trend = effective.sum(axis=0), np.arange(bins.ordinary), rule.trend
    if bins.edges is None:
        order = np.argsort(-weights_of_evidence(effective[order], totals), kind="stable")
        trend = "rising"
    min_rows, small_rows = _min_rows(sample_weights), _SMALL_SHARE * sample_weights.total
    if rule.min_share is not None:
        min_rows = small_rows = rule.min_share * sample_weights.total
    costs = bin_costs(counts[order, :2].sum(axis=1), min_rows, small_rows)
    cuts = best_cuts(effective[order], totals, costs, trend, rule.max_bins)
    merged = np.vstack([np.add.reduceat(counts[order], [0, *cuts]), counts[bins.ordinary :]])
    if bins.edges is not None:
        return replace(bins, edges=bins.edges[np.array(cuts, dtype=int) - 1]), merged
    categories = [bins.groups[place][0] for place in order]
    groups = (sorted(categories[a:b]) for a, b in pairwise([0, *cuts, bins.ordinary]))
    return replace(bins, groups=tuple(map(tuple, groups))), merged


def _screen(columns: list[BinnedColumn], sample_weights: SampleWeights) -> list[BinnedColumn]:
    """Bins that were fitted to noise look good on the same rows, so test the fine ones."""
    p_values = []
    for column in columns:
        assert column.fine is not None and column.fine_counts is not None
        ranges = 0 if column.fine.edges is None else column.fine.ordinary
        effective = column.fine_counts * sample_weights.effective_per_weight
        p_values.append(association_p_value(effective, ranges))
    significant = benjamini_hochberg(np.array(p_values)).tolist()
    return [
        replace(column, admitted=passes or column.rule.keep or column.rule.gives_bins)
        for column, passes in zip(columns, significant, strict=True)
    ]
