"""Bounded summaries of a column that come out the same however its rows are partitioned."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from loan_analytics.cluster.partitions import add_up
from loan_analytics.core.errors import InputError
from loan_analytics.core.values import (
    BLANK_NUMBERS,
    TEXT,
    Numerals,
    key_of,
    matches,
    spell,
    to_categories,
)

_MOST_KEYS = 4096
MOST_CATEGORIES = 10_000
_FEW_CODES, _CODE_ROWS = 32, 5
_FAR, _TINY = 10, 1e-30
_MOSTLY_NUMBERS = 0.7


@dataclass(frozen=True)
class NumberSketch:
    """Counts of values, less as few of their last bits as leaves at most 4,096 keys.

    No part needs to drop more bits than the whole does, so the order of merging does not matter.
    """

    keys: np.ndarray
    counts: np.ndarray
    dropped_bits: int

    @classmethod
    def from_values(cls, values: np.ndarray, weights: np.ndarray | None = None) -> "NumberSketch":
        kept = np.isfinite(values) if weights is None else np.isfinite(values) & (weights > 0)
        values = values[kept] + 0.0  # no negative zero
        if weights is None:
            values, counts = np.unique(values, return_counts=True)
        else:
            order = np.argsort(values)
            values, counts = values[order], weights[kept][order]
        return cls._coarsened(_reordered(values.view(np.int64)), counts, 0)

    @classmethod
    def merged(cls, parts: list["NumberSketch"]) -> "NumberSketch":
        bits = max(part.dropped_bits for part in parts)
        keys = np.concatenate([part.keys >> (bits - part.dropped_bits) for part in parts])
        order = np.argsort(keys, kind="stable")
        return cls._coarsened(keys[order], np.concatenate([p.counts for p in parts])[order], bits)

    @classmethod
    def _coarsened(cls, keys: np.ndarray, counts: np.ndarray, bits: int) -> "NumberSketch":
        if not len(keys):
            return cls(keys, counts, bits)
        # Neighbours stay apart until the highest bit in which they differ is dropped.
        differences = (keys[1:] ^ keys[:-1]).view(np.uint64)
        more = 0
        if len(differences) >= _MOST_KEYS:
            more = int(np.partition(differences, -_MOST_KEYS)[-_MOST_KEYS]).bit_length()
        starts = np.flatnonzero(np.append(True, differences >> np.uint64(more) > 0))
        return cls(keys[starts] >> more, np.add.reduceat(counts, starts), bits + more)

    @property
    def distinct(self) -> float:
        return math.inf if self.dropped_bits else len(self.keys)

    def edges(self, bands: int, least_rows: float = math.inf) -> np.ndarray:
        """Round numbers that cut the values into about this many bands of equal size.

        The lowest or highest value is set apart if it has `least_rows`: it may be a cap or a code.
        """
        last = len(self.keys) - 1
        if last < bands:
            windows = [(key, key + 1) for key in range(last)]
        else:
            through = np.cumsum(self.counts) / self.counts.sum()
            steps = np.arange(1, bands)
            below = np.searchsorted(through, (steps - 0.2) / bands)
            above = np.searchsorted(through, (steps + 0.2) / bands)
            windows = list(zip(below, np.maximum(above, below + 1), strict=True))
            for common in np.flatnonzero(self.counts >= self.counts.sum() / bands).tolist():
                windows += [(common - 1, common), (common, common + 1)]
            windows += [(0, 1)] * bool(self.counts[0] >= least_rows)
            windows += [(last - 1, last)] * bool(self.counts[last] >= least_rows)
        lowest = _reordered(self.keys << self.dropped_bits).view(np.float64)
        highest = _reordered(((self.keys + 1) << self.dropped_bits) - 1).view(np.float64)
        return np.unique(
            [_roundest(highest[a], lowest[b]) for a, b in windows if 0 <= a < b <= last]
        )

    def limits(self) -> tuple[float, ...]:
        """Give edges at which numbers turn plausible, and implausible, by turns.

        Plausible is up to ten times the largest size seen. Where all values lie near one size, as
        interest rates do, it is also down to a tenth of the least, or zero.
        """
        if len(self.keys) <= _FEW_CODES // 4:  # a flag or a small count shows no units
            return ()
        low, high = _reordered(self.keys[[0, -1]] << self.dropped_bits).view(np.float64).tolist()
        least, most = sorted([abs(low), abs(high)])
        inner, outer = float(f"{least / _FAR:.0e}"), float(f"{min(most, 1e300) * _FAR:.1e}")
        if low * high <= 0 or most > _FAR**2 * least or inner <= _TINY:
            return -outer, outer
        if low > 0:
            return -outer, _TINY, inner, outer
        return -outer, -inner, -_TINY, outer


@dataclass(frozen=True)
class CategorySketch:
    """Counts of categories; None once there are too many for the column to be categorical."""

    counts: pd.Series | None  # by spelling
    numerals: Numerals
    number_rows: float = 0  # that are written as plain numbers
    other_rows: float = 0
    stray: str = ""  # the first in order of its values without a digit

    @classmethod
    def from_column(
        cls, column: pd.Series, weights: np.ndarray | None = None, codes_named: Iterable[Any] = ()
    ) -> "CategorySketch":
        codes, spellings = to_categories(column)
        totals = np.bincount(codes + 1, weights, minlength=len(spellings) + 1)[1:]
        counts = pd.Series(totals, index=pd.Index(spellings, dtype=TEXT))[totals > 0]
        numerals = Numerals.from_texts(spellings)
        if pd.api.types.infer_dtype(column) == "decimal":
            numerals = Numerals.QUANTITIES
        text = pa.array(spellings, pa.string())
        plain = matches(text, r"^-?[$€£]?(0|[1-9][\d,]*)(\.\d+)?%?$")
        known = {"", *BLANK_NUMBERS, *map(key_of, codes_named)}
        words = text.filter(~matches(text, r"\d")).to_pylist()[:_MOST_KEYS] if plain.any() else []
        stray = min((word for word in words if key_of(word) not in known), default="")
        return cls._bounded(counts, numerals, totals[plain].sum(), totals[~plain].sum(), stray)

    @classmethod
    def merged(cls, parts: list["CategorySketch"]) -> "CategorySketch":
        numerals = max(part.numerals for part in parts)
        rows = add_up([(part.number_rows, part.other_rows) for part in parts])
        rest: Any = numerals, *rows, min((part.stray for part in parts if part.stray), default="")
        if any(part.counts is None for part in parts):
            return cls(None, *rest)
        return cls._bounded(add_up([part.counts for part in parts]), *rest)

    @classmethod
    def _bounded(cls, counts: pd.Series, *rest: Any) -> "CategorySketch":
        return cls(counts if len(counts) <= MOST_CATEGORIES else None, *rest)

    def holds_numbers(self) -> bool:
        """Tell whether these are amounts in another type. Bare digits that repeat may be codes."""
        if self.numerals in (Numerals.QUANTITIES, Numerals.WORDS):
            return self.numerals == Numerals.QUANTITIES
        if self.counts is None:
            return True
        repeats = self.numerals == Numerals.WHOLE and self.counts.median() >= _CODE_ROWS
        return len(self.counts) > _FEW_CODES and not repeats


def refuse_stray_words(columns: Mapping[str, CategorySketch]) -> None:
    """Refuse a few words among many numbers, which would all become categories."""
    if strays := [
        f"{name!r} has {each.stray[:80]!r}"
        for name, each in columns.items()
        if each.stray and each.number_rows >= _MOSTLY_NUMBERS * (each.number_rows + each.other_rows)
        if each.counts is None or len(each.counts) > _FEW_CODES
    ]:
        raise InputError(
            f"Some columns have words among their numbers: {', '.join(strays)}. Correct those or, "
            "if they mean no value, name them with `special_codes`.",
            "words-among-numbers",
        )


def range_labels(edges: np.ndarray) -> list[str]:
    if not len(edges):
        return ["any number"]
    spelt = [spell(float(edge)) for edge in edges]
    return [f"< {spelt[0]}", *(f"[{a}, {b})" for a, b in pairwise(spelt)), f"≥ {spelt[-1]}"]


def _reordered(bits: np.ndarray) -> np.ndarray:
    """Turn the bits of floats into integers that sort as the floats do, or turn them back."""
    return bits ^ ((bits >> 63) & np.iinfo(np.int64).max)


def _roundest(low: float, high: float) -> float:
    """Give the number with the fewest digits that is above `low` and at most `high`."""
    if low < 0 <= high:
        return 0.0
    power = math.floor(math.log10(max(abs(low), abs(high))))
    for exponent in range(power, max(power - 16, -300), -1):
        steps = round(high / 10.0**exponent)
        for candidate in (float(f"{steps}e{exponent}"), float(f"{steps - 1}e{exponent}")):
            if low < candidate <= high:
                return candidate
    return high
