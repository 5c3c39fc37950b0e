"""Learn every column's bins in two passes: one finds fine bins, the other counts their outcomes."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.binning.binned_columns import BinnedColumn, Binning
from loan_analytics.binning.bins import BinNumbers, Bins, raw_columns
from loan_analytics.binning.coarse_bins import coarse_classing, min_rows
from loan_analytics.binning.derived import OF_DATES
from loan_analytics.binning.evidence import benjamini_hochberg
from loan_analytics.binning.fine_bins import (
    fine_classing,
    initial_bins,
    sketch_columns,
)
from loan_analytics.binning.rules import ALL_COLUMNS, locate_rules, read_rules, rule_of
from loan_analytics.binning.sample_weights import SampleWeights, weights_of
from loan_analytics.cluster.partitions import Rows, meta_of, tally
from loan_analytics.core.columns import AGE, ENTRY, LABEL, TIME_AT_RISK, WEIGHT, by_column
from loan_analytics.core.errors import InputError, listing
from loan_analytics.core.notes import remark, warn
from loan_analytics.counts.labels import class_codes, sorted_classes, spells_binary
from loan_analytics.estimators.written_values import check_decimal_marks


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
    """`rows` holds the raw columns, the label and perhaps weights or times at risk.

    `names` are the raw columns to bin: by default, all but the dates that columns derive from.
    `sampled` says that even whole weights are sampling weights.
    The columns `apart` are screened among themselves, so that their number sways no other.
    """
    dtypes = meta_of(rows).dtypes.drop([LABEL, WEIGHT, ENTRY, AGE, TIME_AT_RISK], errors="ignore")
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
    if not all(map(spells_binary, classes)):
        remark(
            f"Taking {str(classes[1])!r} as the default and {str(classes[0])!r} as repaid. If that "
            "is wrong, use label_defaults."
        )
    return classes


def _count_block(
    counted: list[Bins], classes: np.ndarray, sampled: bool, block: pd.DataFrame
) -> list[np.ndarray]:
    """For each bin, the weights of its goods and bads, and of a sample their numbers too.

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
