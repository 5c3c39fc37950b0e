"""Fine classing, the first pass: cut each column into fine bins, without looking at the labels."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.binning.bins import Bins, raw_columns
from loan_analytics.binning.derived import OF_DATES, Derived
from loan_analytics.binning.rules import Rule
from loan_analytics.binning.sample_weights import sum_weights, weights_of
from loan_analytics.cluster.partitions import Rows, tally, transform_blocks
from loan_analytics.columns import LABEL, WEIGHT
from loan_analytics.counting.sketches import CategorySketch, NumberSketch
from loan_analytics.errors import InputError, listing, nearest
from loan_analytics.notes import remark
from loan_analytics.reading.dates import DateStyle
from loan_analytics.values.categories import key_of, merge_spellings, spell, usual_spellings
from loan_analytics.values.numbers import as_written, is_numeric, numeric_codes
from loan_analytics.values.special_codes import blank_out

FINE_BINS = 32


@dataclass(frozen=True, eq=False)
class BinsToCount:
    """The bins of one column in which the second pass counts outcomes."""

    fine: Bins
    given: Bins | None  # by the rules
    seen: tuple[str, ...] | None = None  # all its categories, unless there are too many


def initial_bins(
    rows: Rows, dtypes: dict[str, Any], rules: dict[str, Rule], codes: dict[str, list[Any]]
) -> list[Bins]:
    """Bins without edges or groups yet, for each column of `dtypes` and then each derived one."""
    found = []
    for name, dtype in dtypes.items():
        rule = rules.get(name, Rule())
        numeric = is_numeric(dtype) or rule.edges is not None or rule.trend is not None
        found.append(_initial(name, numeric and rule.groups is None, codes.get(name, [])))
    for name, rule in rules.items():
        if rule.derived is not None:
            derived = _derived(rows, *rule.derived, codes)
            found.append(replace(_initial(name, True, codes.get(name, [])), derived=derived))
    return found


def sketch_columns(
    rows: Rows, initial: list[Bins], rules: dict[str, Rule]
) -> tuple[pd.DataFrame, list[tuple[Bins, Any]]]:
    """The sums of each label's weights, and a sketch of each column's values."""
    sums, sketches = tally(partial(_sketch_block, initial), rows)
    found = {bins.name: (bins, each) for bins, each in zip(initial, sketches, strict=True)}
    # Text that turns out to hold numbers is sketched again, as numbers.
    numbers = [
        _initial(name, True, list(numeric_codes(bins.specials)))
        for name, (bins, each) in found.items()
        if bins.edges is None and each.holds_numbers() and rules.get(name, Rule()).groups is None
    ]
    if numbers:
        outcome = [name for name in (LABEL, WEIGHT) if name in rows.columns]
        again = tally(partial(_sketch_block, numbers), rows[raw_columns(numbers) + outcome])[1]
        found |= {bins.name: (bins, each) for bins, each in zip(numbers, again, strict=True)}
    return sums, list(found.values())


def fine_classing(bins: Bins, sketch: Any, rule: Rule, min_rows: float) -> BinsToCount:
    given = None
    if bins.edges is not None:
        if rule.edges is not None:
            given = replace(bins, edges=np.array(rule.edges, float))
        return BinsToCount(replace(bins, edges=sketch.edges(FINE_BINS, min_rows)), given)
    counts = None if sketch.counts is None else _category_counts(bins, sketch.counts)
    if rule.groups is not None:
        given = replace(bins, groups=_given_groups(bins, rule.groups, counts))
    if counts is None:
        return BinsToCount(bins, given)
    common = tuple((category,) for category in counts.index[counts >= min_rows])
    return BinsToCount(replace(bins, groups=common), given, tuple(counts.index))


def _initial(name: str, numeric: bool, codes: list[Any]) -> Bins:
    if not numeric:
        return Bins(name, specials=tuple({key_of(code): spell(code) for code in codes}.values()))
    if not all(np.isfinite(numeric_codes([code])).any() for code in codes):
        raise InputError(f"The special codes of {name!r} must be numbers, not {listing(codes)}.")
    return Bins(name, np.empty(0), specials=tuple(map(spell, numeric_codes(codes))))


def _derived(rows: Rows, how: str, a: str, b: str, codes: dict[str, list[Any]]) -> Derived:
    own = {name: list(map(spell, codes[name])) for name in (a, b) if name in codes}
    styles: tuple[DateStyle, ...] = ()
    if how in OF_DATES:
        dates = transform_blocks(partial(blank_out, codes=own), rows[list(dict.fromkeys([a, b]))])
        styles = DateStyle.infer(dates[a]), DateStyle.infer(dates[b])
        remark(*(style.note for style in styles))
    return Derived(how, (a, b), own, styles)


def _sketch_block(initial: list[Bins], block: pd.DataFrame) -> tuple[pd.DataFrame, list[Any]]:
    weights = weights_of(block)
    sketches: list[Any] = []
    for bins in initial:
        if bins.edges is None:
            sketches.append(CategorySketch.from_column(block[bins.name], weights))
            continue
        values = as_written(bins.values_in(block))
        if bins.specials:
            values = np.where(np.isin(values, numeric_codes(bins.specials)), np.nan, values)
        sketches.append(NumberSketch.from_values(values, weights))
    return sum_weights(block), sketches


def _category_counts(bins: Bins, counts: pd.Series) -> pd.Series:
    """The rows with each value, under its usual spelling, without blanks and special codes."""
    merged = [f"{a!r} with {b!r}" for a, b in usual_spellings(counts).items() if b and a != b]
    if merged:
        more = f" and {len(merged) - 5:,} more" if len(merged) > 5 else ""
        remark(
            f"In {bins.name!r}, spellings of one value are merged: {', '.join(merged[:5])}{more}."
        )
    counts = merge_spellings(counts)
    return counts[[key_of(category) not in bins.by_key for category in counts.index]]


def _given_groups(bins: Bins, given: Any, counts: pd.Series | None) -> tuple[tuple[str, ...], ...]:
    groups = tuple(tuple(map(spell, group)) for group in given)
    taken = set(bins.by_key)
    for group in groups:
        if again := [category for category in group if key_of(category) in taken]:
            raise InputError(
                f"rules.{bins.name}.groups cannot hold {again[0]!r}: it is in another group too, "
                "or is a blank or a special code."
            )
        taken |= set(map(key_of, group))
    if counts is not None:
        seen = set(map(key_of, counts.index))
        if absent := [each for group in groups for each in group if key_of(each) not in seen]:
            remark(
                f"rules.{bins.name}.groups names {listing(absent)}, which no training row has."
                + nearest(absent[0], counts.index)
            )
    return groups
