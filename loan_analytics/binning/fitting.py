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
    benjamini_hochberg,
    chance_of_no_link,
    information,
    log_likelihood_ratio,
    weights_of_evidence,
)
from loan_analytics.binning.fine_bins import Cut, cut, sketch, uncut_bins
from loan_analytics.binning.merging import SMALL_BIN_COST, best_cuts, bin_costs
from loan_analytics.binning.rules import Rule, locate_rules, read_rules
from loan_analytics.binning.sample_weights import SampleWeights, weights_of
from loan_analytics.cluster.partitions import Rows, meta_of, tally
from loan_analytics.columns import LABEL, WEIGHT, by_column
from loan_analytics.errors import InputError, listing
from loan_analytics.notes import remark
from loan_analytics.preprocessing.classes import class_codes, sorted_classes
from loan_analytics.target import spells_binary
from loan_analytics.values.categories import key_of

LEAST_SHARE = 0.01  # of the rows, in a bin without strong evidence
RARE_SHARE = 0.005  # of the rows, for a category to stand by itself without it
LEAST_ROWS = 20  # for any, where the table is large enough
_MOST_CATEGORIES = 250  # that stand by themselves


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

    sums, sketches = sketch(rows, uncut_bins(rows, dtypes[names].to_dict(), ruled, codes), ruled)
    classes = _two_classes(sums["weight"])
    sample_weights = SampleWeights.from_sums(
        sums.iloc[sums.index.get_indexer(classes.tolist())], sampled
    )
    own_rules = [ruled.get(bins.name, Rule()) for bins, _ in sketches]
    cuts = [
        cut(bins, each, rule, _least_rows(sample_weights))
        for (bins, each), rule in zip(sketches, own_rules, strict=True)
    ]
    counted = [bins for each in cuts for bins in (each.fine, each.given) if bins is not None]
    found = tally(partial(_count_block, counted, classes, sampled), rows)
    counts = dict(zip(counted, found, strict=True))
    columns = [_column(*pair, counts, sample_weights) for pair in zip(cuts, own_rules, strict=True)]
    return Binning(classes, _screened(columns, sample_weights), sample_weights)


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


def _least_rows(sample_weights: SampleWeights) -> float:
    return min(LEAST_ROWS * sample_weights.per_row, sample_weights.total / 5) * (1 - 1e-9)


def _count_block(
    counted: list[Bins], classes: np.ndarray, sampled: bool, block: pd.DataFrame
) -> list[np.ndarray]:
    """For each bin, the weights of its goods and bads, and of a sample their numbers too."""
    labels, weights = (class_codes(block[LABEL], classes) == 1).astype(np.intp), weights_of(block)
    counts = []
    for bins in counted:
        cells = labels * len(bins) + BinNumbers(block)[bins]
        sums = [np.bincount(cells, each, 2 * len(bins)) for each in [weights, None][: 1 + sampled]]
        counts.append(np.concatenate(sums, dtype=float).reshape(-1, len(bins)).T)
    return counts


def _column(
    cuts: Cut, rule: Rule, all: dict[Bins, np.ndarray], sample_weights: SampleWeights
) -> BinnedColumn:
    fine, fine_counts = cuts.fine, all[cuts.fine]
    if fine.edges is None:
        fine, fine_counts = _pooled(fine, fine_counts, sample_weights)
    if cuts.given is None:
        bins, counts = _merged(fine, fine_counts, rule, sample_weights)
    else:
        bins, counts = cuts.given, all[cuts.given]
    loans = counts[:, :2] * sample_weights.loans
    rare = (
        None if cuts.seen is None else tuple(c for c in cuts.seen if key_of(c) not in bins.by_key)
    )
    return BinnedColumn(
        bins,
        counts[:, :2],
        woe=woe_under_rule(bins, rule, loans),
        iv=information(loans, weights_of_evidence(loans, loans.sum(axis=0))),
        rule=rule,
        rows=counts[:, 2:] if counts.shape[1] > 2 else None,
        rare=rare,
        fine=fine,
        fine_counts=fine_counts[:, :2],
    )


def _pooled(
    bins: Bins, counts: np.ndarray, sample_weights: SampleWeights
) -> tuple[Bins, np.ndarray]:
    """Move rare categories to "other", unless their evidence is strong."""
    own, rest = counts[: bins.ordinary], counts[bins.ordinary :].copy()
    loans, rows = counts[:, :2] * sample_weights.loans, own[:, :2].sum(axis=1)
    strong = log_likelihood_ratio(loans[: bins.ordinary], loans.sum(axis=0)) >= SMALL_BIN_COST
    stays = (rows >= RARE_SHARE * sample_weights.total) | strong
    stays |= (~stays).sum() == 1 and not rest[0].any()  # nothing to pool it with
    stays[np.argsort(-rows * stays, kind="stable")[_MOST_CATEGORIES:]] = False
    rest[0] += own[~stays].sum(axis=0)
    return replace(bins, groups=tuple(compress(bins.groups, stays))), np.vstack([own[stays], rest])


def _merged(
    bins: Bins, counts: np.ndarray, rule: Rule, sample_weights: SampleWeights
) -> tuple[Bins, np.ndarray]:
    if not bins.ordinary:
        return bins, counts
    loans = counts[:, :2] * sample_weights.loans
    totals, order, trend = loans.sum(axis=0), np.arange(bins.ordinary), rule.trend
    if bins.edges is None:
        order, trend = (
            np.argsort(-weights_of_evidence(loans[order], totals), kind="stable"),
            "rising",
        )
    least, usual = _least_rows(sample_weights), LEAST_SHARE * sample_weights.total
    if rule.min_share is not None:
        least = usual = rule.min_share * sample_weights.total
    costs = bin_costs(counts[order, :2].sum(axis=1), least, usual)
    cuts = best_cuts(loans[order], totals, costs, trend, rule.max_bins)
    merged = np.vstack([np.add.reduceat(counts[order], [0, *cuts]), counts[bins.ordinary :]])
    if bins.edges is not None:
        return replace(bins, edges=bins.edges[np.array(cuts, dtype=int) - 1]), merged
    categories = [bins.groups[place][0] for place in order]
    groups = (sorted(categories[a:b]) for a, b in pairwise([0, *cuts, bins.ordinary]))
    return replace(bins, groups=tuple(map(tuple, groups))), merged


def _screened(columns: list[BinnedColumn], sample_weights: SampleWeights) -> list[BinnedColumn]:
    """Bins that were fitted to noise look good on the same rows, so judge the fine ones."""
    chances = [
        chance_of_no_link(
            c.fine_counts * sample_weights.loans, c.fine.ordinary * (c.fine.edges is not None)
        )
        for c in columns
        if c.fine is not None and c.fine_counts is not None
    ]
    return [
        replace(column, admitted=linked or column.rule.keep or column.rule.gives_bins)
        for column, linked in zip(
            columns, benjamini_hochberg(np.array(chances)).tolist(), strict=True
        )
    ]
