"""Score one applicant in plain Python, step for step as a block is, and so to the same bits."""

from bisect import bisect_left
from collections.abc import Mapping
from itertools import zip_longest
from typing import Any

from scipy.special import expit

from loan_analytics.binning.bins import Bins
from loan_analytics.columns import find_columns
from loan_analytics.jobs.scoring.blocks import Scorer
from loan_analytics.jobs.scoring.familiarity import SEPARATOR
from loan_analytics.jobs.scoring.one_value import Row, blanking, deriving, placing
from loan_analytics.models.additive.card import LEAST_SHORTFALL, REASONS
from loan_analytics.models.additive.terms import AdditiveModel, Term
from loan_analytics.notes import warn
from loan_analytics.preprocessing.estimator import Inputs
from loan_analytics.values.numbers import number_of

# A table of lists, and the places of its two bin numbers. Place 0 always holds 0.
Lookup = tuple[list[list[float]], int, int]


class RowScorer:
    """It changes nothing once made, so threads can share it."""

    def __init__(self, scorer: Scorer, log_odds: AdditiveModel, inputs: Inputs) -> None:
        self._columns, self._log_odds, self._card = inputs.columns, log_odds, scorer.card
        self._blanking = [(name, blanking(codes)) for name, codes in inputs.special_codes.items()]
        watched = [column.bins for column in scorer.familiar]
        all_bins = dict.fromkeys([*log_odds.bins, *watched])
        self._places: dict[Bins, int] = {bins: n for n, bins in enumerate(all_bins, 1)}
        self._placing = [(bins.name, placing(bins)) for bins in all_bins]
        self._derived = [(bins.name, deriving(bins.derived)) for bins in watched if bins.derived]
        self._numbers = [b.name for b in watched if b.edges is not None and not b.derived]

        self._risk = self._lookups(log_odds.terms)
        self._points = self._lookups(self._card.points.terms if self._card else [])
        shortfalls = self._card.shortfalls if self._card else {}
        self._reasons = [(words, self._lookups(terms)) for words, terms in shortfalls.items()]
        self._cutoff, grades = scorer.policy.cutoff, scorer.policy.grades or {}
        self._grades, self._highest = list(grades), list(grades.values())[:-1]
        self._familiar = [
            (self._places[c.bins], -1 if c.blanks else len(c.bins) - 1, c.bins.ordinary, c)
            for c in scorer.familiar
            if not c.blanks or c.rare is not None
        ]
        self._tails = [
            (units.bins.name, *tail.span, units.bins, note)
            for units in scorer.units
            for tail in units.tails
            if (note := units.note([1, 0, *(each is tail for each in units.tails)]))
        ]

    def __call__(self, applicant: Mapping[str, Any], cutoff: float | None) -> dict[str, Any]:
        row = self._values(applicant)
        found = [0, *[place(row[name]) for name, place in self._placing]]
        line = self._log_odds
        risk = float(expit(line.offset + line.slope * _total(line.start, self._risk, found)))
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
        strangers = [
            column.bins.name
            for place, blank, other, column in self._familiar
            if found[place] == blank
            or (found[place] == other and column.is_unseen(row[column.bins.name]))
        ]
        results["unfamiliar"] = SEPARATOR.join(strangers) or None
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
        for name, blanked in self._blanking:
            row[name] = blanked(row[name])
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
