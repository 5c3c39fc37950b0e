"""Score one applicant in plain Python, step for step as a block is, and so to the same bits."""

import datetime
import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from itertools import zip_longest
from typing import Any

import pandas as pd

from loan_analytics.binning.bins import Bins
from loan_analytics.binning.derived import Derived
from loan_analytics.core.columns import find_columns
from loan_analytics.core.dates import DateStyle, to_dates
from loan_analytics.core.errors import InputError
from loan_analytics.core.notes import warn
from loan_analytics.core.numbers import number_of, numeric_codes
from loan_analytics.core.values import key_of, spell
from loan_analytics.jobs.scoring import RARELY_BLANK, SEPARATOR, Scorer
from loan_analytics.models.cards import LEAST_SHORTFALL, REASONS
from loan_analytics.models.terms import AdditiveModel, Term

Row = dict[str, Any]
# A table of lists, and the places of its two bin numbers. Place 0 always holds 0.
Lookup = tuple[list[list[float]], int, int]

_ISO_DAY = re.compile(r"(19|20)[0-9]{2}-[0-9]{2}-[0-9]{2}")


class RowScorer:
    """It changes nothing once made, so threads can share it."""

    def __init__(self, scorer: Scorer, log_odds: AdditiveModel) -> None:
        model, inputs = scorer.model, scorer.model.inputs
        self._columns, self._log_odds, self._card = inputs.columns, log_odds, model.card
        self._blankers = [(n, code_blanker(codes)) for n, codes in inputs.special_codes.items()]
        watched = model.baseline.bins
        all_bins = dict.fromkeys([*log_odds.bins, *watched])
        self._places: dict[Bins, int] = {bins: n for n, bins in enumerate(all_bins, 1)}
        self._bin_finders = [(bins.name, _bin_finder(bins)) for bins in all_bins]
        self._derived = [(bins.name, deriver(bins.derived)) for bins in watched if bins.derived]
        self._numbers = [b.name for b in watched if b.edges is not None and not b.derived]

        self._risk = self._lookups(log_odds.terms)
        self._points = self._lookups(self._card.points.terms if self._card else [])
        shortfalls = self._card.shortfalls if self._card else {}
        self._reasons = [(words, self._lookups(terms)) for words, terms in shortfalls.items()]
        self._cutoff, grades = model.policy.cutoff, model.policy.grades or {}
        self._grades, self._highest = list(grades), list(grades.values())[:-1]

        self._unfamiliar_bins = []
        for column in model.baseline.columns:
            bins = column.bins
            blank = len(bins) - 1 if column.blank_share < RARELY_BLANK else None
            other = None if column.rare is None else bins.ordinary
            if blank is not None or other is not None:
                rare = column.rare or frozenset()
                self._unfamiliar_bins.append((bins.name, self._places[bins], blank, other, rare))
        self._tails = []  # those in which a single value is enough for a warning
        for units in scorer.units:
            for tail in units.tails:
                if note := units.note([1, 0, *(each is tail for each in units.tails)]):
                    self._tails.append((units.bins.name, *tail.span, units.bins, note))

    def __call__(self, applicant: Mapping[str, Any], cutoff: float | None) -> dict[str, Any]:
        row = self._values(applicant)
        found = [0, *[find_bin(row[name]) for name, find_bin in self._bin_finders]]
        risk = float(self._log_odds.risk_at(_total(self._log_odds.start, self._risk, found)))
        results: dict[str, Any] = {"risk": risk}
        if self._card is not None:
            results["points"] = _total(self._card.points.start, self._points, found)
            lost = {words: _total(0.0, terms, found) for words, terms in self._reasons}
            worst = sorted(lost, key=lost.__getitem__, reverse=True)[: len(REASONS)]
            results.update(zip_longest(REASONS, [w for w in worst if lost[w] > LEAST_SHORTFALL]))
        if (cutoff := self._cutoff if cutoff is None else cutoff) is not None:
            results["decision"] = "decline" if risk > cutoff else "approve"
        if self._grades:
            results["grade"] = self._grades[bisect_left(self._highest, risk)]
        unfamiliar = [
            name
            for name, place, blank, other, rare in self._unfamiliar_bins
            if found[place] == blank or (found[place] == other and key_of(row[name]) not in rare)
        ]
        results["unfamiliar"] = SEPARATOR.join(unfamiliar) or None
        for name, low, high, bins, note in self._tails:
            if low < row[name] < high and found[self._places[bins]] < bins.ordinary:
                warn(note)
        return results

    def _values(self, applicant: Mapping[str, Any]) -> Row:
        """Under the training names, with numbers as floats, and the derived columns."""
        if type(applicant) is not dict:  # a defaultdict would make up what is missing
            applicant = dict(applicant)
        try:
            row = {name: applicant[name] for name in self._columns}
        except KeyError:
            keys = find_columns(applicant, self._columns)
            row = {name: applicant[key] for name, key in zip(self._columns, keys, strict=True)}
        for name, blank_codes in self._blankers:
            row[name] = blank_codes(row[name])
        derived = [(name, derive(row)) for name, derive in self._derived]
        for name in self._numbers:
            if type(row[name]) is not float:
                row[name] = number_of(row[name], name)
        row.update(derived)
        return row

    def _lookups(self, terms: list[Term]) -> list[Lookup]:
        found = []
        for term in terms:
            if term.varies:
                table = term.table.reshape(-1, term.table.shape[-1]).tolist()
                first, second = [0, *(self._places[bins] for bins in term.bins)][-2:]
                found.append((table, first, second))
            elif entry := float(term.table.flat[0]):
                found.append(([[entry]], 0, 0))
        return found


def _total(total: float, lookups: list[Lookup], found: list[int]) -> float:
    for table, first, second in lookups:
        total += table[found[first]][found[second]]
    return total


def code_blanker(codes: Iterable[Any]) -> Callable[[Any], Any]:
    """As `blank_out`: it gives None for a special code, and any other value as it is."""
    keys, numbers = set(map(key_of, codes)), set(numeric_codes(codes).tolist())

    def blanked(value: Any) -> Any:
        with suppress(InputError):
            if number_of(value, None) in numbers:
                return None
        return None if key_of(value) in keys else value

    return blanked if keys else lambda value: value


def deriver(derived: Derived) -> Callable[[Row], float]:
    """As `Derived.evaluate`."""
    one, other = derived.inputs
    first, second = (code_blanker(derived.codes.get(name, [])) for name in derived.inputs)

    def of_numbers(row: Row) -> float:
        a, b = number_of(first(row[one]), one), number_of(second(row[other]), other)
        return a - b if derived.how == "difference" else a / b if b else math.nan

    def of_dates(row: Row) -> float:
        start = _day(first(row[one]), one, derived.styles[0])
        end = _day(second(row[other]), other, derived.styles[1])
        if start is None or end is None:
            return math.nan
        if derived.how == "days":
            return float((end - start).days)
        return 12.0 * (end.year - start.year) + end.month - start.month - (end.day < start.day)

    return of_dates if derived.styles else of_numbers


def _bin_finder(bins: Bins) -> Callable[[Any], int]:
    """As `Bins.assign`. It takes a float for a column of numbers, and a raw value for text."""
    blank, known = len(bins) - 1, bins.by_spelling
    if bins.edges is None:

        def of_category(value: Any) -> int:
            if type(value) is str and value in known:
                return known[value]
            return blank if pd.isna(value) is True else bins.of_category(spell(value))

        return of_category

    edges = bins.edges.tolist()
    specials = {float(code): n for n, code in enumerate(bins.specials, bins.first_special)}

    def of_number(value: float) -> int:
        if value in specials:
            return specials[value]
        return bisect_right(edges, value) if value == value else blank

    return of_number


def _day(value: Any, column: str, style: DateStyle) -> datetime.date | None:
    if pd.isna(value) is True:
        return None
    if isinstance(value, datetime.date):
        return datetime.date(value.year, value.month, value.day)
    if isinstance(value, str) and _ISO_DAY.fullmatch(value):
        with suppress(ValueError):
            return datetime.date.fromisoformat(value)
    return _written_day(spell(value), column, style)


@lru_cache(2**16)
def _written_day(text: str, column: str, style: DateStyle) -> datetime.date | None:
    found = to_dates(pd.Series([text], name=column), style).iloc[0]
    return None if found is pd.NaT else found.date()
