"""The bins of each column, which of them a value falls in, and what binning learnt of them."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.binning.evidence import SampleWeights, best_cuts, weights_of_evidence
from loan_analytics.binning.rules import Rule
from loan_analytics.core.columns import BLANK
from loan_analytics.core.values import (
    BLANK_WORDS,
    TRUTHS,
    as_written,
    blank_out,
    key_of,
    numeric_codes,
    spell,
    to_categories,
)
from loan_analytics.counts.sketches import range_labels
from loan_analytics.reading.dates import DateStyle, month_numbers, to_dates

# A column that a model works out from two raw ones.

OF_DATES = ("days", "months")


@dataclass(frozen=True)
class Derived:
    how: str
    inputs: tuple[str, str]
    codes: dict[str, list[str]] = field(default_factory=dict)  # of the inputs: they are blanks here
    styles: tuple[DateStyle, ...] = ()  # of inputs that are dates

    def evaluate(self, block: pd.DataFrame) -> np.ndarray:
        """Compute the derived column. Time is in calendar days, or in completed months."""
        if self.codes:
            block = blank_out(block[list(dict.fromkeys(self.inputs))], self.codes)
        columns = [block[name] for name in self.inputs]
        if self.how in OF_DATES:
            start, end = map(to_dates, columns, self.styles)
            if self.how == "days":
                return as_written(end.dt.normalize() - start.dt.normalize())
            unfinished = end.dt.day.to_numpy() < start.dt.day.to_numpy()
            return month_numbers(end) - month_numbers(start) - unfinished
        a, b = map(as_written, columns)
        with np.errstate(all="ignore"):
            return a - b if self.how == "difference" else a / np.where(b == 0, np.nan, b)

    def state(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "Derived":
        a, b = state["inputs"]
        styles = tuple(DateStyle(**style) for style in state["styles"])
        if state["how"] not in (OF_DATES if len(styles) == 2 else ("ratio", "difference")):
            raise ValueError("an unknown way to derive a column")
        return cls(state["how"], (a, b), state["codes"], styles)


OTHER = "(other)"
_FEW_EDGES = 48


@dataclass(frozen=True, eq=False)
class Bins:
    """A column's bins come in this order: ranges or groups (then "other"), codes, and the blank."""

    name: str
    edges: np.ndarray | None = None  # for numbers: each starts a range
    groups: tuple[tuple[str, ...], ...] = ()  # for text
    specials: tuple[str, ...] = ()
    derived: Derived | None = None
    blank_joins: bool = False  # "(blank)" in a group stands for the blank, and is no category
    ordered_groups: int = 0  # the first so many are in order; this serves fitting, and is not saved

    @property
    def inputs(self) -> tuple[str, ...]:
        """The raw columns that it reads."""
        return self.derived.inputs if self.derived else (self.name,)

    @property
    def ordinary(self) -> int:
        """The number of ranges or groups."""
        return len(self.groups) if self.edges is None else len(self.edges) + 1

    @property
    def in_order(self) -> int:
        """The number of ranges, or of groups that are in order as ranges are."""
        return self.ordered_groups if self.edges is None else self.ordinary

    @property
    def first_special(self) -> int:
        return self.ordinary + (self.edges is None)

    def __len__(self) -> int:
        return self.first_special + len(self.specials) + 1

    @cached_property
    def by_spelling(self) -> dict[str, int]:
        known = {value: number for number, group in enumerate(self.groups) for value in group}
        return known | {value: n for n, value in enumerate(self.specials, self.first_special)}

    @cached_property
    def by_key(self) -> dict[str, int]:
        known = {key_of(value): number for value, number in self.by_spelling.items()}
        return known | {"": len(self) - 1}

    def of_category(self, spelling: str) -> int:
        """Find a category's bin, by spelling first: format 1 could bin two spellings apart."""
        number = self.by_spelling.get(spelling)
        return self.by_key.get(key_of(spelling), len(self.groups)) if number is None else number

    def values_in(self, block: pd.DataFrame) -> pd.Series:
        if self.derived is None:
            return block[self.name]
        return pd.Series(self.derived.evaluate(block), index=block.index, name=self.name)

    def assign(self, column: pd.Series) -> np.ndarray:
        """Give each row's bin."""
        blank = len(self) - 1
        dtype = np.min_scalar_type(blank)
        if self.edges is None:
            rows, spellings = to_categories(column)
            return np.array([*map(self.of_category, spellings), blank], dtype)[rows]
        values = np.ascontiguousarray(as_written(column))
        if len(self.edges) > _FEW_EDGES:
            found = np.searchsorted(self.edges, values, side="right").astype(dtype)
        else:  # comparisons vectorise, and a binary search does not
            found = np.zeros(len(values), dtype)
            for edge in self.edges:
                found += (values >= edge).view(np.uint8)
        for code, special in enumerate(self.specials, self.first_special):
            found[values == float(special)] = code
        found[np.isnan(values)] = blank
        return found

    def labels(self) -> list[str]:
        if self.edges is None:
            ordinary = [*(" | ".join(group) for group in self.groups), OTHER]
        else:
            ordinary = range_labels(self.edges)
        return [*ordinary, *(f"{special} (special)" for special in self.specials), BLANK]

    def as_printed(self, counts: np.ndarray) -> np.ndarray:
        """Give a line for each bin. A blank that joins a group is added to that group's line.

        Such a blank earns what its group does. It keeps its bin number, for its own reason.
        """
        if not self.blank_joins:
            return counts
        lines = counts[:-1].copy()
        lines[self.of_category(BLANK)] += counts[-1]
        return lines

    def state(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "edges": None if self.edges is None else self.edges.tolist(),
            "groups": self.groups,
            "specials": self.specials,
            "derived": self.derived and self.derived.state(),
            "blank_joins": self.blank_joins,
        }

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "Bins":
        edges = None if state["edges"] is None else np.array(state["edges"], dtype=float)
        groups, specials = tuple(map(tuple, state["groups"])), tuple(state["specials"])
        derived = Derived.restore(state["derived"]) if state.get("derived") else None
        return cls(state["name"], edges, groups, specials, derived, bool(state.get("blank_joins")))


class BinNumbers(dict[Bins, np.ndarray]):
    """Each row's bin in any column of a block, found when first asked for."""

    def __init__(self, block: pd.DataFrame) -> None:
        self.block, self.rows = block, len(block)

    def __missing__(self, bins: Bins) -> np.ndarray:
        self[bins] = bins.assign(bins.values_in(self.block))
        return self[bins]


def raw_columns(bins: Any) -> list[str]:
    return list(dict.fromkeys(name for each in bins for name in each.inputs))


def look_up(bins: list[Bins], tables: list[np.ndarray], block: pd.DataFrame) -> pd.DataFrame:
    """Replace each value by its bin's entry in its column's table."""
    found = np.empty((len(bins), len(block)))
    for out, column, table in zip(found, bins, tables, strict=True):
        table.take(column.assign(column.values_in(block)), out=out, mode="clip")
    names = [column.name for column in bins]
    return pd.DataFrame(found.T, index=block.index, columns=names, copy=False)


# A column's categories, for a system that has only lower case and trimming to compare text by.

HARD_SPACE = "\u00a0"
DOTTED_I = "İ"  # its lower case has two characters, of which some systems keep the first
_NUMERAL = re.compile(r"-?[0-9]+(\.[0-9]+)?")


@dataclass(frozen=True)
class Spellings:
    """Each maps a bin to its texts. They are tried in this order, and what is left is "other"."""

    exact: dict[int, list[str]]  # trimmed: format 1 could give two spellings of a value a bin each
    words: dict[int, list[str]]  # in lower case, and then `tidy_spaces`
    numerals: dict[int, list[str]]  # the same, and then `canonical_numeral`

    @classmethod
    def from_bins(cls, bins: Bins, codes: Iterable[str]) -> "Spellings":
        """Make a binning of these bins, which reads `codes` as blanks."""
        codes = [*codes, *map(spell, numeric_codes(codes))]
        by_key = bins.by_key | dict.fromkeys(map(key_of, codes), len(bins) - 1)
        exact = {s: n for s, n in bins.by_spelling.items() if n != bins.by_key[key_of(s)]}
        numerals = {
            canonical_numeral(key): n for key, n in by_key.items() if _NUMERAL.fullmatch(key)
        }
        words = {".": bins.ordinary} if "." in numerals else {}  # which would pass for a zero
        for spelling in [*bins.by_spelling, *codes, *sorted(BLANK_WORDS), *TRUTHS]:
            if (number := by_key.get(key_of(spelling))) is not None:
                forms = lower_forms(spelling)
                words |= {
                    f: number
                    for f in forms
                    if not f.isdigit() or canonical_numeral(f) not in numerals
                }
        return cls(*map(_by_bin, (exact, words, numerals)))


def lower_forms(spelling: str) -> list[str]:
    """List a word's forms in lower case, since some systems lower A to Z alone."""
    forms = [spelling, key_of(spelling), spelling.upper(), spelling.title(), spelling.capitalize()]
    forms += [unicodedata.normalize("NFD", spelling)]
    forms = [form.replace(DOTTED_I, DOTTED_I.lower()) for form in forms]
    lowered = (
        each
        for form in forms
        for each in (
            form.lower(),
            "".join(letter.lower()[0] for letter in form),
            "".join(letter.lower() if letter.isascii() else letter for letter in form),
        )
    )
    return [form for form in dict.fromkeys(map(tidy_spaces, lowered)) if key_of(form) == forms[1]]


def tidy_spaces(text: str) -> str:
    return text.replace(HARD_SPACE, " ").replace("  ", " ").replace("  ", " ").strip(" ")


def canonical_numeral(text: str) -> str:
    """Write a numeral with a point and no idle zeros, so that 03, 3 and 3.0 are all '3.'."""
    return (text if "." in text else f"{text}.").strip("0")


def _by_bin(numbers: dict[str, int]) -> dict[int, list[str]]:
    found: dict[int, list[str]] = {}
    for text, number in numbers.items():
        found.setdefault(number, []).append(text)
    return found


# What binning learnt: each column's bins, their counts, and their weights of evidence.


@dataclass(frozen=True, eq=False)
class BinnedColumn:
    bins: Bins
    counts: np.ndarray  # a row of (goods, bads) for each bin, by weight
    woe: np.ndarray  # after the rules
    iv: np.ndarray  # each bin's part, before the rules
    rule: Rule = field(default_factory=Rule)  # a model file keeps only its reason and reasons
    rows: np.ndarray | None = None  # as `counts`, unweighted, where the weights are a sample's
    rare: tuple[str, ...] | None = None  # the categories that training put in "other", if known
    limits: tuple[float, ...] = ()  # edges at which numbers turn plausible and implausible by turns
    blank_is_ruled: bool = False  # a rule says what a blank earns
    # These serve fitting, and are not saved.
    admitted: bool = True  # it passes the screen, or the rules exempt it
    extra_penalty: float = 0.0  # on its coefficient in a regression
    p_value: float = np.nan  # of the screen's test
    shrinkage: np.ndarray | float = 0.0  # what taking out the categories' luck added to `woe`
    fine: Bins | None = None  # before any merging, and whatever bins the rules give
    fine_counts: np.ndarray | None = None

    def lines(self) -> tuple[Any, ...]:
        """Give what `bin_table` takes, for each printed bin."""
        rows = self.counts if self.rows is None else self.rows
        counts, rows, iv = map(self.bins.as_printed, (self.counts, rows, self.iv))
        labels, woe = self.bins.labels()[: len(iv)], self.woe[: len(iv)]
        return [self.bins.name] * len(iv), labels, counts, rows, woe, iv

    def state(self) -> dict[str, Any]:
        arrays = {"counts": self.counts, "woe": self.woe, "iv": self.iv, "rows": self.rows}
        lists = {name: each.tolist() for name, each in arrays.items() if each is not None}
        words = {"reason": self.rule.reason, "reasons": self.rule.reasons}
        known = {"rare": self.rare, "limits": self.limits, "blank_is_ruled": self.blank_is_ruled}
        return self.bins.state() | lists | words | known

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "BinnedColumn":
        bins = Bins.restore(state)

        def array(name: str, *shape: int) -> np.ndarray:
            return np.array(state[name], dtype=float).reshape(len(bins), *shape)

        rows = array("rows", 2) if "rows" in state else None
        rare = None if state.get("rare") is None else tuple(state["rare"])
        reason = state.get("reason")
        # A file without `reasons` gave its reason for every bin.
        alike = dict.fromkeys([*bins.specials, BLANK], reason) if reason else {}
        rule = Rule(reason=reason, reasons=dict(state.get("reasons", alike)))
        known = rare, tuple(state.get("limits", ())), state.get("blank_is_ruled", False)
        return cls(bins, array("counts", 2), array("woe"), array("iv"), rule, rows, *known)


@dataclass(frozen=True, eq=False)
class Binning:
    classes: np.ndarray  # good, then bad
    columns: list[BinnedColumn]
    sample_weights: SampleWeights | None = None  # not saved

    @property
    def bins(self) -> list[Bins]:
        return [column.bins for column in self.columns]

    @property
    def counts(self) -> list[np.ndarray]:
        return [column.counts for column in self.columns]

    @property
    def totals(self) -> np.ndarray:
        return self.columns[0].counts.sum(axis=0)

    @property
    def effective_per_weight(self) -> np.ndarray:
        """The factor that turns (goods, bads) by weight into effective sample sizes."""
        weights = self.sample_weights
        return np.ones(2) if weights is None else weights.effective_per_weight

    @property
    def regression_scale(self) -> float:
        return 1.0 if self.sample_weights is None else self.sample_weights.regression_scale

    def woe(self) -> list[np.ndarray]:
        return [column.woe for column in self.columns]

    def information_values(self) -> pd.Series:
        values = [column.iv.sum() for column in self.columns]
        return pd.Series(values, index=[bins.name for bins in self.bins], name="iv")

    def table(self) -> pd.DataFrame:
        lines = zip(*(column.lines() for column in self.columns), strict=True)
        return bin_table(*map(np.concatenate, lines))

    def as_rules(self, names: Iterable[str]) -> dict[str, dict[str, Any]]:
        """Give the bins of these columns, as rules that give them again."""
        by_name = {bins.name: bins for bins in self.bins}
        rules: dict[str, dict[str, Any]] = {}
        for name in names:
            bins = by_name[name]
            if bins.edges is None:
                rules[name] = {"groups": list(map(list, bins.groups))}
            else:
                exact = bins.edges.tolist()
                edges = [int(e) if e % 1 == 0 and abs(e) < 2**53 else e for e in exact]
                rules[name] = {"edges": edges}
        return rules

    def without_unused_values(self, in_use: Iterable[Bins]) -> "Binning":
        """Forget the rare categories of unused columns, which may name an applicant."""
        names = {bins.name for bins in in_use}
        columns = [c if c.bins.name in names else replace(c, rare=None) for c in self.columns]
        return replace(self, columns=columns)

    def state(self) -> dict[str, Any]:
        return {"classes": self.classes, "columns": [column.state() for column in self.columns]}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "Binning":
        return cls(state["classes"].reshape(2), list(map(BinnedColumn.restore, state["columns"])))


def bin_table(
    names: Any, labels: Any, counts: np.ndarray, rows: np.ndarray, woe: Any, iv: Any
) -> pd.DataFrame:
    """Tabulate the bins, with rates from `counts` and numbers of loans from `rows`."""
    rows = rows.astype(int) if (rows == rows.round()).all() else rows
    weights = counts.sum(axis=1)
    rates = counts[:, 1] / np.where(weights > 0, weights, np.nan)
    lines = {"column": names, "bin": labels, "count": rows.sum(axis=1), "defaults": rows[:, 1]}
    return pd.DataFrame(lines | {"rate": rates, "woe": woe, "iv": iv})


def woe_under_rule(bins: Bins, rule: Rule, effective: np.ndarray) -> np.ndarray:
    """Give each bin's weight of evidence under the rule, from its effective (goods, bads)."""
    totals, lines = effective.sum(axis=0), bins.as_printed(effective)
    if not totals.all():
        return np.zeros(len(bins))
    woe = weights_of_evidence(lines, totals)
    if rule.trend and bins.in_order:  # neighbours that break it share one weight of evidence
        ordered = lines[: bins.in_order]
        starts = [0, *best_cuts(ordered, totals, 0.0, rule.trend)]
        pooled = weights_of_evidence(np.add.reduceat(ordered, starts), totals)
        woe[: bins.in_order] = np.repeat(pooled, np.diff(starts, append=bins.in_order))
    imposed = {"neutral": 0.0, "worst": woe.min()}
    if bins.edges is None:  # a mistyped category falls in "other", and must gain nothing by it
        woe[bins.ordinary] = min(0.0, imposed.get(rule.other, woe[bins.ordinary]))
    if bins.blank_joins:
        return np.append(woe, woe[bins.of_category(BLANK)])
    woe[-1] = imposed.get(rule.blank, woe[-1])
    return woe
