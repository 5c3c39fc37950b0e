"""Learn every column's bins in two passes: one finds fine bins, the other counts their outcomes."""

import warnings
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.binning.bins import Bins, information, weights_of_evidence
from loan_analytics.binning.merging import best_cuts
from loan_analytics.book.classes import class_codes, count_classes, sorted_classes
from loan_analytics.book.labels import spells_binary
from loan_analytics.book.sketches import CategorySketch, NumberSketch
from loan_analytics.cluster.partitions import Rows, meta_of, tally
from loan_analytics.columns import LABEL, WEIGHT, as_list, find_column
from loan_analytics.errors import InputError, InputWarning, listing
from loan_analytics.values.categories import spell
from loan_analytics.values.numbers import is_numeric, numeric_codes, to_finite, to_floats

FINE_BINS = 32
LEAST_SHARE = 0.01  # of the rows, in a bin
RARE_SHARE = 0.005  # of the rows, for a category to stand by itself
LEAST_ROWS = 20  # for either, where the table is large enough


@dataclass(frozen=True, eq=False)
class Binning:
    classes: np.ndarray  # good, then bad
    bins: list[Bins]
    counts: list[np.ndarray]  # for each column, a row of (goods, bads) for each bin

    @property
    def totals(self) -> np.ndarray:
        return self.counts[0].sum(axis=0)

    def woe(self) -> list[np.ndarray]:
        return [weights_of_evidence(counts) for counts in self.counts]

    def information_values(self) -> pd.Series:
        values = [information(counts).sum() for counts in self.counts]
        return pd.Series(values, index=[bins.name for bins in self.bins], name="iv")

    def table(self) -> pd.DataFrame:
        counts = np.vstack(self.counts)
        rows = counts.sum(axis=1)
        whole = bool((counts == counts.round()).all())
        return pd.DataFrame(
            {
                "column": [bins.name for bins in self.bins for _ in range(len(bins))],
                "bin": [label for bins in self.bins for label in bins.labels()],
                "count": rows.astype(int) if whole else rows,
                "defaults": counts[:, 1].astype(int) if whole else counts[:, 1],
                "rate": counts[:, 1] / np.where(rows > 0, rows, np.nan),
                "woe": np.concatenate(self.woe()),
                "iv": np.concatenate([information(each) for each in self.counts]),
            }
        )

    def state(self) -> dict[str, Any]:
        columns = zip(self.bins, self.counts, strict=True)
        return {
            "classes": self.classes,
            "columns": [bins.state() | {"counts": counts.tolist()} for bins, counts in columns],
        }

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "Binning":
        bins = [Bins.restore(column) for column in state["columns"]]
        counts = [
            np.array(column["counts"], dtype=float).reshape(len(each), 2)
            for column, each in zip(state["columns"], bins, strict=True)
        ]
        return cls(state["classes"].reshape(2), bins, counts)


def learn_binning(rows: Rows, edges: Any, special_codes: Any) -> Binning:
    """`rows` holds the features, the label and perhaps weights."""
    dtypes = meta_of(rows).dtypes.drop([LABEL, WEIGHT], errors="ignore")
    set_edges = {find_column(dtypes.index, name): cuts for name, cuts in (edges or {}).items()}
    codes = {find_column(dtypes.index, name): c for name, c in (special_codes or {}).items()}
    blank = [_no_bins(name, dtype, as_list(codes.get(name))) for name, dtype in dtypes.items()]
    for name, cuts in set_edges.items():
        set_edges[name] = _checked_edges(name, cuts, dtypes[name])

    class_counts, sketches = tally(partial(_sketch_block, blank), rows)
    classes = _two_classes(class_counts)
    total = class_counts.sum()
    least = min(LEAST_ROWS, total / 5)
    fine = [
        replace(bins, edges=set_edges[bins.name])
        if bins.name in set_edges
        else _fine_bins(bins, sketch, max(least, RARE_SHARE * total))
        for bins, sketch in zip(blank, sketches, strict=True)
    ]
    fine_counts = tally(partial(_count_block, fine, classes), rows)
    merged = [
        (bins, counts)
        if bins.name in set_edges
        else _merged(bins, counts, max(least, LEAST_SHARE * total))
        for bins, counts in zip(fine, fine_counts, strict=True)
    ]
    return Binning(classes, [bins for bins, _ in merged], [counts for _, counts in merged])


def weights_of(block: pd.DataFrame) -> np.ndarray | None:
    if WEIGHT not in block:
        return None
    weights = to_floats(block[WEIGHT])
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError("sample_weight must be finite and not negative.")
    return weights


def _no_bins(name: str, dtype: Any, codes: list[Any]) -> Bins:
    if not is_numeric(dtype):
        return Bins(name, specials=tuple(dict.fromkeys(map(spell, codes))))
    if not all(np.isfinite(numeric_codes([code])).any() for code in codes):
        raise InputError(f"The special codes of {name!r} must be numbers, not {listing(codes)}.")
    return Bins(name, np.empty(0), specials=tuple(map(spell, numeric_codes(codes))))


def _checked_edges(name: str, cuts: Any, dtype: Any) -> np.ndarray:
    edges = numeric_codes(as_list(cuts))
    if not is_numeric(dtype) or len(edges) != len(as_list(cuts)):
        raise InputError(f"edges needs a column of numbers and distinct numbers; see {name!r}.")
    return edges[np.isfinite(edges)]


def _two_classes(counts: pd.Series) -> np.ndarray:
    classes = sorted_classes(counts)
    if len(classes) > 2:
        raise InputError(
            f"Only binary classification is supported. The label has {listing(classes)}; say which "
            "are defaults with label_defaults."
        )
    if not all(map(spells_binary, classes)):
        warnings.warn(
            f"Taking {str(classes[1])!r} as the default and {str(classes[0])!r} as repaid. If that "
            "is wrong, use label_defaults.",
            InputWarning,
            stacklevel=4,
        )
    return classes


def _sketch_block(blank: list[Bins], block: pd.DataFrame) -> tuple[pd.Series, list[Any]]:
    weights = weights_of(block)
    sketches: list[Any] = []
    for bins in blank:
        if bins.edges is None:
            sketches.append(CategorySketch.of(block[bins.name], weights))
            continue
        values = to_finite(block[bins.name])
        if bins.specials:
            values = np.where(np.isin(values, numeric_codes(bins.specials)), np.nan, values)
        sketches.append(NumberSketch.of(values, weights))
    return count_classes(block[LABEL], weights), sketches


def _fine_bins(bins: Bins, sketch: Any, least_rows: float) -> Bins:
    if bins.edges is not None:
        return replace(bins, edges=sketch.edges(FINE_BINS))
    if sketch.counts is None:
        return bins
    counts = sketch.counts.drop(list(bins.specials), errors="ignore")
    if (counts < least_rows).sum() == 1:  # nothing to pool it with
        least_rows = min(least_rows, LEAST_ROWS)
    common = counts.index[counts >= least_rows]
    return replace(bins, groups=tuple((category,) for category in sorted(common)))


def _count_block(fine: list[Bins], classes: np.ndarray, block: pd.DataFrame) -> list[np.ndarray]:
    labels, weights = (class_codes(block[LABEL], classes) == 1).astype(np.intp), weights_of(block)
    return [
        np.bincount(labels * len(bins) + bins.assign(block[bins.name]), weights, 2 * len(bins))
        .reshape(2, -1)
        .T.astype(float)
        for bins in fine
    ]


def _merged(bins: Bins, counts: np.ndarray, least_rows: float) -> tuple[Bins, np.ndarray]:
    ordinary = len(bins.groups) if bins.edges is None else len(bins.edges) + 1
    own, rest = counts[:ordinary], counts[ordinary:]
    if not ordinary:
        return bins, counts
    if bins.edges is not None:
        cuts = best_cuts(own, least_rows, may_turn=True)
        bins = replace(bins, edges=bins.edges[np.array(cuts, dtype=int) - 1])
    else:
        order = np.argsort(own[:, 1] / own.sum(axis=1), kind="stable")
        own, categories = own[order], [bins.groups[place][0] for place in order]
        cuts = best_cuts(own, least_rows, may_turn=False)
        groups = (sorted(categories[a:b]) for a, b in pairwise([0, *cuts, ordinary]))
        bins = replace(bins, groups=tuple(map(tuple, groups)))
    return bins, np.vstack([np.add.reduceat(own, [0, *cuts]), rest])
