"""Between the binning's columns and terms, and the fit's arrays over bin numbers."""

from dataclasses import replace

import numpy as np

from loan_analytics.binning.binned_columns import BinnedColumn
from loan_analytics.binning.bins import Bins
from loan_analytics.models.terms import Term
from loan_analytics.scorecards.fine.effects import Effect, FineColumn


def on_fine_bins(column: BinnedColumn, plain: np.ndarray) -> tuple[Bins, FineColumn]:
    """`plain` is the column's table on the plain card."""
    bins, fine = column.bins, column.fine
    assert fine is not None and column.fine_counts is not None
    if bins.edges is None or fine.edges is None:
        ordinary = [bins.of_category(group[0]) for group in fine.groups]
    else:
        ordinary = np.searchsorted(bins.edges, [-np.inf, *fine.edges], side="right").tolist()
    table = plain[[*ordinary, *range(bins.ordinary, len(bins))]]
    return fine, _fine_column(column, fine, column.fine_counts, table)


def on_coarse_bins(column: BinnedColumn, plain: np.ndarray) -> tuple[Bins, FineColumn]:
    return column.bins, _fine_column(column, column.bins, column.counts, plain)


def as_term(effect: Effect, bins: list[Bins], counts: np.ndarray) -> Term:
    """`bins` are those of the fit's columns. In a column's own table, equal bins become one."""
    own = list(map(_grouped, [bins[place] for place in effect.columns], effect.groups))
    table = effect.table().reshape(effect.grid)
    if len(own) == 2:
        return Term(tuple(own), table, counts.reshape(*effect.grid, 2))
    ordinary = table[: own[0].ordinary]
    if not own[0].in_order:
        groups = np.unique(ordinary.round(9), return_inverse=True)[1]
    else:
        starts = np.abs(np.diff(ordinary, prepend=ordinary[0])) > 1e-9
        starts[own[0].in_order :] = True
        groups = np.cumsum(starts)
    groups = np.append(groups, groups.max(initial=-1) + 1 + np.arange(len(table) - len(ordinary)))
    totals = np.column_stack([np.bincount(groups, each) for each in counts.T])
    firsts = np.unique(groups, return_index=True)[1]
    return Term((_grouped(own[0], groups),), table[firsts], totals)


def _fine_column(
    column: BinnedColumn, bins: Bins, counts: np.ndarray, plain: np.ndarray
) -> FineColumn:
    rule, text = column.rule, bins.edges is None
    set_by_rule, worst = np.zeros((2, len(bins)), bool)
    set_by_rule[-1], worst[-1] = rule.blank != "own", rule.blank == "worst"
    if text:  # a mistyped category must gain nothing, as on the plain card
        set_by_rule[bins.ordinary], worst[bins.ordinary] = True, rule.other == "worst"
    ranges, categories = bins.in_order, 0 if bins.in_order else bins.ordinary
    return FineColumn(counts.sum(axis=1), ranges, categories, plain, set_by_rule, worst, rule.trend)


def _grouped(bins: Bins, groups: np.ndarray) -> Bins:
    groups = groups[: bins.ordinary]
    if bins.edges is not None:
        return replace(bins, edges=bins.edges[np.diff(groups) > 0])
    merged: dict[int, list[str]] = {}
    for group, categories in zip(groups.tolist(), bins.groups, strict=True):
        merged.setdefault(group, []).extend(categories)
    listed = (merged[n] if bins.in_order else sorted(merged[n]) for n in sorted(merged))
    ordered = len(set(groups[: bins.in_order]))
    return replace(bins, groups=tuple(map(tuple, listed)), ordered_groups=ordered)
