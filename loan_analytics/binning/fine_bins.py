"""Fine classing, the first pass: cut each column into fine bins, without looking at the labels."""

import re
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from string import ascii_lowercase
from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.binning.bins import OF_DATES, Bins, Derived, raw_columns
from loan_analytics.binning.evidence import sum_weights, weights_of
from loan_analytics.binning.rules import MAX_CATEGORIES, Rule
from loan_analytics.cluster.partitions import Rows, tally, transform_blocks
from loan_analytics.core.columns import BLANK, LABEL, WEIGHT
from loan_analytics.core.errors import InputError, listing, nearest
from loan_analytics.core.notes import remark
from loan_analytics.core.values import (
    as_written,
    blank_out,
    is_numeric,
    key_of,
    merge_spellings,
    numeric_codes,
    spell,
    usual_spellings,
)
from loan_analytics.counts.sketches import CategorySketch, NumberSketch, refuse_stray_words
from loan_analytics.reading.dates import DateStyle

# The order that some categories show by their names alone.

_GRADE = re.compile(r"(([a-h])\2{0,2})([1-9]?)([+-]?)")
_NUMBER = re.compile(r"((?:(?<![\w%])-)?\d+(?:,\d{3})*(?:\.\d+)?)(k?)")
_THOUSANDS_DOT = re.compile(r"(?<=\d)(?<!\b0)\.(?=\d{3}(?!\d))")
_BELOW = re.compile(r"[<≤]|\b(less|fewer|under|below|up to)\b")
_ABOVE = re.compile(r"[>≥+]|\b(more|over|above|plus|at least)\b")
_LINKS = re.compile(r"\b(than|to|or|and|from|between|inf|x)\b")
_TIME = re.compile(
    r"(?<![a-z])(?:(d)(?:ays?)?|(w)(?:eek|k)s?|(m)(?:onth|o|th)s?|(y)(?:ear|r)?s?)\b"
)
_DAYS = (1, 7, 365 / 12, 365)  # in each unit of _TIME


def evident_order(categories: list[str]) -> list[str]:
    """Put in order the categories that are amounts or grades, if most of them are.

    >>> evident_order(["10+ years", "Retired", "1 year", "6 months", "< 6 months"])
    ['< 6 months', '6 months', '1 year', '10+ years']
    >>> evident_order(["B1", "A2", "A1"]), evident_order(["Type 1", "Type 2"])
    (['A1', 'A2', 'B1'], [])
    """
    keys = {category: key_of(category) for category in categories}
    order = _amounts(keys) or _grades(keys)
    # 1.500 may be a rate or an amount, so the order must hold either way.
    whole = {category: _THOUSANDS_DOT.sub("", key) for category, key in keys.items()}
    if whole != keys and order != _amounts(whole):
        return []
    return order if len(order) > max(1, len(categories) / 2) else []


def _amounts(keys: dict[str, str]) -> list[str]:
    """Read numbers with a unit of time, a bound or a range. Bare ones may be codes."""
    keys = {category: key for category, key in keys.items() if _NUMBER.search(key)}
    text = " ".join(keys.values())
    has_ranges = any(len(_NUMBER.findall(key)) == 2 for key in keys.values())
    if not has_ranges and not any(sign.search(text) for sign in (_BELOW, _ABOVE, _TIME)):
        return []
    mixed_units = len({unit.lastindex for unit in _TIME.finditer(text)}) > 1
    # Any other word must be in them all, as a unit is.
    if len(set(map(_other_words, keys.values()))) > 1:
        return []
    spans = {category: _span(key, mixed_units) for category, key in keys.items()}
    order = sorted(spans, key=spans.__getitem__)
    ends = [end for category in order for end in spans[category]]
    return order if all(a <= b for a, b in pairwise(ends)) else []  # no ranges overlap


def _other_words(key: str) -> tuple[str, ...]:
    """Collect the other words by their first letters, so that a plural is no other word."""
    for known in (_BELOW, _ABOVE, _TIME, _NUMBER, _LINKS):
        key = known.sub(" ", key)
    return tuple(dict.fromkeys(word[:3] for word in re.findall(r"[^\W\d]+", key)))


def _span(key: str, in_days: bool) -> list[tuple[float, int]]:
    """Find a range's one or two ends. Each is a number, and -1 or 1 for just below or above it."""
    numbers = []
    for number in _NUMBER.finditer(key):
        value = float(number[1].replace(",", "")) * (1000 if number[2] else 1)
        if in_days and (unit := _TIME.search(key, number.end())) and unit.lastindex:
            value *= _DAYS[unit.lastindex - 1]
        numbers.append(round(value, 6))
    if len(numbers) > 1:
        return [(numbers[0], 1), (numbers[-1], -1)]
    return [(numbers[0], -1 if _BELOW.search(key) else 1 if _ABOVE.search(key) else 0)]


def _grades(keys: dict[str, str]) -> list[str]:
    """Recognise letters from A on, without a gap: A to G, A1 to G5, or AAA, AA+, AA and so on."""
    ranks = {}
    for category, key in keys.items():
        if grade := _GRADE.fullmatch(key):
            letters, letter, digit, sign = grade.groups()
            ranks[category] = letter, -len(letters), digit, ["+", "", "-"].index(sign)
    used = "".join(sorted({rank[0] for rank in ranks.values()}))
    is_scale = len(used) > 1 and len(ranks) > 2 and ascii_lowercase.startswith(used)
    return sorted(ranks, key=ranks.__getitem__) if is_scale else []


FINE_BINS = 32


@dataclass(frozen=True, eq=False)
class BinsToCount:
    """The bins of one column in which the second pass counts outcomes."""

    fine: Bins
    given: Bins | None  # by the rules
    seen: tuple[str, ...] | None = None  # all its categories, unless there are too many
    limits: tuple[float, ...] = ()


def initial_bins(
    rows: Rows, dtypes: dict[str, Any], rules: dict[str, Rule], codes: dict[str, list[Any]]
) -> list[Bins]:
    """Make bins with no edges or groups yet, for each column of `dtypes` and each derived one."""
    found = []
    for name, dtype in dtypes.items():
        numeric = is_numeric(dtype) or rules[name].edges is not None
        as_text = rules[name].groups is not None or rules[name].order is not None
        found.append(_initial(name, numeric and not as_text, codes.get(name, [])))
    for name, rule in rules.items():
        if rule.derived is not None:
            derived = _derived(rows, *rule.derived, codes)
            found.append(replace(_initial(name, True, codes.get(name, [])), derived=derived))
    return found


def sketch_columns(
    rows: Rows, initial: list[Bins], rules: dict[str, Rule]
) -> tuple[pd.DataFrame, list[tuple[Bins, Any]]]:
    """Give the sums of each label's weights, and a sketch of each column's values."""
    sums, sketches = tally(partial(_sketch_block, initial), rows)
    found = {bins.name: (bins, each) for bins, each in zip(initial, sketches, strict=True)}
    texts = {name: each for name, (bins, each) in found.items() if bins.edges is None}
    refuse_stray_words({n: texts[n] for n in texts if not (rules[n].groups or rules[n].order)})
    # Text that turns out to hold numbers is sketched again, as numbers.
    numbers = [
        _initial(name, True, list(numeric_codes(bins.specials)))
        for name, (bins, each) in found.items()
        if bins.edges is None and _are_numbers(each, rules[name])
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
        fine = replace(bins, edges=sketch.edges(FINE_BINS, min_rows))
        return BinsToCount(fine, given, limits=sketch.limits())
    counts = None if sketch.counts is None else _category_counts(bins, sketch.counts)
    order = _order(bins, rule, counts)
    if rule.groups is not None:
        given = _given_bins(bins, rule, order, counts)
    common = [] if counts is None else counts.index[counts >= min_rows]
    in_order = set(map(key_of, order))
    categories = [*order, *(each for each in common if key_of(each) not in in_order)]
    if rule.order is not None and (unlisted := categories[len(order) :]):
        remark(f"rules.{bins.name}.order leaves out {listing(unlisted)}, which stay apart from it.")
    fine = replace(bins, groups=tuple((each,) for each in categories), ordered_groups=len(order))
    return BinsToCount(fine, given, None if counts is None else tuple(counts.index))


def _are_numbers(sketch: CategorySketch, rule: Rule) -> bool:
    """Tell whether a trend can apply. It needs numbers, unless the words have an order."""
    if rule.groups is not None or rule.order is not None:
        return False
    if rule.trend is None or sketch.holds_numbers():
        return sketch.holds_numbers()
    return sketch.counts is None or not evident_order(list(merge_spellings(sketch.counts).index))


def _order(bins: Bins, rule: Rule, counts: pd.Series | None) -> list[str]:
    """Order the categories, as the rule gives them or as their names show."""
    if rule.order is not None:
        return [each for (each,) in _checked(bins, "order", [[c] for c in rule.order], counts)]
    if counts is None or len(counts) > MAX_CATEGORIES:
        return []
    return evident_order(list(counts.index))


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
            sketches.append(CategorySketch.from_column(block[bins.name], weights, bins.specials))
            continue
        values = as_written(bins.values_in(block))
        if bins.specials:
            values = np.where(np.isin(values, numeric_codes(bins.specials)), np.nan, values)
        sketches.append(NumberSketch.from_values(values, weights))
    return sum_weights(block), sketches


def _category_counts(bins: Bins, counts: pd.Series) -> pd.Series:
    """Count each value's rows under its usual spelling, without blanks and special codes."""
    merged = [f"{a!r} with {b!r}" for a, b in usual_spellings(counts).items() if b and a != b]
    if merged:
        more = f" and {len(merged) - 5:,} more" if len(merged) > 5 else ""
        remark(
            f"In {bins.name!r}, spellings of one value are merged: {', '.join(merged[:5])}{more}."
        )
    counts = merge_spellings(counts)
    return counts[[key_of(category) not in bins.by_key for category in counts.index]]


def _given_bins(bins: Bins, rule: Rule, order: list[str], counts: pd.Series | None) -> Bins:
    groups = _checked(bins, "groups", rule.groups, counts)
    named = {key_of(category) for group in groups for category in group}
    is_category = counts is not None and BLANK in map(key_of, counts.index)
    given = replace(bins, groups=tuple(groups), blank_joins=BLANK in named and not is_category)
    if rule.trend is None:
        return given
    ranked = dict.fromkeys(n for n in map(given.of_category, order) if n < given.ordinary)
    if not ranked:
        raise InputError(
            f"rules.{bins.name}: groups and trend do not go together, unless the categories have "
            "an order. Give one as order, or remove the trend."
        )
    places = dict.fromkeys([*ranked, *range(given.ordinary)])
    return replace(given, groups=tuple(groups[n] for n in places), ordered_groups=len(ranked))


def _checked(bins: Bins, key: str, given: Any, counts: pd.Series | None) -> list[tuple[str, ...]]:
    """Give the lists of categories that a rule gives under this key."""
    groups = [tuple(map(spell, group)) for group in given]
    taken = set(bins.by_key)
    for group in groups:
        if again := [category for category in group if key_of(category) in taken]:
            raise InputError(
                f"rules.{bins.name}.{key} cannot hold {again[0]!r}: it is in another group or "
                f"place too, or is a blank or a special code. In a group, a blank is {BLANK!r}."
            )
        taken |= set(map(key_of, group))
    if counts is not None:
        seen = {BLANK, *map(key_of, counts.index)}
        if absent := [each for group in groups for each in group if key_of(each) not in seen]:
            remark(
                f"rules.{bins.name}.{key} names {listing(absent)}, which no training row has."
                + nearest(absent[0], counts.index)
            )
    return groups
