"""Score one applicant in plain Python, step for step as a block is, and so to the same bits."""

import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache, partial
from itertools import zip_longest
from typing import Any

import pandas as pd

from loan_analytics.binning.bins import Bins, Derived
from loan_analytics.cluster.computing import collect
from loan_analytics.core.columns import find_column, find_columns, match_column
from loan_analytics.core.errors import InputError
from loan_analytics.core.notes import warn
from loan_analytics.core.values import as_written, key_of, number_of, numeric_codes, spell
from loan_analytics.estimators.inputs import (
    LATEST,
    SECONDS_PER_DAY,
    Feature,
    HistoryDefinition,
    Totals,
    as_ages,
    finish,
)
from loan_analytics.histories.choosing import naming, no_match_error, tie_error
from loan_analytics.histories.history import History
from loan_analytics.histories.parcels import number_among_words
from loan_analytics.jobs.scoring import Scorer
from loan_analytics.models.cards import LEAST_SHORTFALL, REASONS, AdditiveModel, Term
from loan_analytics.models.input_check import SEPARATOR
from loan_analytics.reading.dates import EPOCHS, DateStyle, to_dates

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
        all_bins = dict.fromkeys([*log_odds.bins, *(t.bins[0] for t in scorer.check.terms)])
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

        self._unfamiliar = [
            (term.name, term.table.tolist(), self._places[term.bins[0]])
            for term in scorer.check.terms
        ]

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
        unfamiliar = [name for name, flags, place in self._unfamiliar if flags[found[place]]]
        if (cutoff := self._cutoff if cutoff is None else cutoff) is not None:
            decision = "decline" if risk > cutoff else "approve"
            results["decision"] = "refer" if unfamiliar else decision
        if self._grades:
            results["grade"] = self._grades[bisect_left(self._highest, risk)]
        results["unfamiliar"] = SEPARATOR.join(unfamiliar) or None
        return results

    def _values(self, applicant: Mapping[str, Any]) -> Row:
        """Give the values by their training names, numbers as floats, and any derived ones."""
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
    """Make a function that gives None for a special code, and any other value as it is."""
    keys, numbers = set(map(key_of, codes)), set(numeric_codes(codes).tolist())

    def blanked(value: Any) -> Any:
        with suppress(InputError):
            if number_of(value, None) in numbers:
                return None
        return None if key_of(value) in keys else value

    return blanked if keys else lambda value: value


def deriver(derived: Derived) -> Callable[[Row], float]:
    """Make a function that does for one row what `Derived.evaluate` does for a block."""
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
    """Make a function that finds the bin of a float or, for a column of text, of a raw value."""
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


def _day(value: Any, column: str, style: DateStyle) -> date | None:
    if pd.isna(value) is True:
        return None
    if isinstance(value, date):
        return date(value.year, value.month, value.day)
    if isinstance(value, str) and _ISO_DAY.fullmatch(value):
        with suppress(ValueError):
            return date.fromisoformat(value)
    return _written_day(spell(value), column, style)


@lru_cache(2**16)
def _written_day(text: str, column: str, style: DateStyle) -> date | None:
    found = to_dates(pd.Series([text], name=column), style).iloc[0]
    return None if found is pd.NaT else found.date()


# One applicant's features, from a list of dicts, in plain Python. See `histories/buckets.py`.


_EPOCH = datetime(1970, 1, 1)
_SECOND = timedelta(seconds=1)
_NO_VALUES = Totals(0.0, math.nan, math.nan, math.nan, math.nan)
_key = lru_cache(2**12)(key_of)
_number_among_words = lru_cache(2**12)(number_among_words)


class RowHistory:
    """It changes nothing once made, so threads can share it."""

    def __init__(self, name: str, history: HistoryDefinition) -> None:
        self._title = f"the history {name!r}"
        self._history, self._columns = history, history.columns
        self._unit = SECONDS_PER_DAY if history.unit == "days" else 1.0
        codes = history.special_codes
        self._readers: list[tuple[str, Callable[[Any], Any]]] = [
            (each, code_blanker(codes[each])) for each in self._columns if each in codes
        ]
        for each in self._columns:
            if each in history.dates and history.as_of_style is not None:
                self._readers.append((each, partial(_datetime, each, history.dates[each])))
        self._derivers = {
            name: deriver(Derived(how, (a, b), {}, history.styles_for(name)))
            for name, (how, a, b) in history.rules.items()
        }

    def __call__(self, applicant: Mapping[str, Any], given: Any) -> Row:
        history = self._history
        given = collect(given._rows.copy) if isinstance(given, History) else given
        rows = _records(given) if isinstance(given, pd.DataFrame) else given
        if not isinstance(rows, list | tuple) or not all(isinstance(r, Mapping) for r in rows):
            raise InputError(f"Give {self._title} of one applicant as a list of dicts.")
        rows = self._own_rows(applicant, rows)
        with naming(self._title):
            rows = [self._read(row) for row in rows]
        if history.distinct:
            rows = list({tuple(map(spell, row.values())): row for row in rows}.values())
        for name in history.known:
            history.check_known(name, {row[name] for row in rows})
        as_of: Any = 0.0
        if history.as_of is not None:
            as_of = applicant[find_columns(applicant, [history.as_of])[0]]
            if history.as_of_style is not None:
                as_of = _datetime(history.as_of, history.as_of_style, as_of)
        if math.isnan(now := self._time(as_of, history.as_of)):
            warn(f"The application has no {history.as_of!r}, so none of {self._title} counts.")
        time = history.time
        times = [self._time(row[time], time) if time else now - 1 for row in rows]
        timed = [(at, row) for at, row in zip(times, rows, strict=True) if at < now]
        if history.features[0].aggregate == LATEST:
            timed = self._latest(applicant, timed)
        return {each.name: self._feature(each, timed, as_of, now) for each in history.features}

    def _own_rows(self, applicant: Mapping[str, Any], rows: Any) -> Any:
        """Pick the application's rows, which are all of them if they have no key."""
        history = self._history
        for name in history.more_keys if rows else []:
            if theirs := match_column(rows[0], name):
                wanted = _key(applicant[find_column(applicant, name)])
                rows = [row for row in rows if _key(row.get(theirs)) == wanted]
            if not rows:
                return rows
        own = match_column(applicant, history.application_key)
        theirs = match_column(rows[0], history.key) if rows else None
        if theirs is None:
            return rows
        keys = {each: _key(each) for each in {row.get(theirs) for row in rows}}
        if own is None:
            if len(set(keys.values())) > 1:
                raise InputError(
                    f"The rows of {self._title} have several values of {theirs!r}, so the "
                    f"applicant needs {history.application_key!r}."
                )
            return rows
        wanted = _key(applicant[own])
        if not wanted or (wanted not in keys.values() and not history.more_keys):
            raise no_match_error(self._title, history, sorted(map(spell, keys)))
        return [row for row in rows if keys[row.get(theirs)] == wanted]

    def _read(self, given: Mapping[str, Any]) -> Row:
        try:
            row = {name: given[name] for name in self._columns}
        except KeyError:
            keys = find_columns(given, self._columns)
            row = {name: given[key] for name, key in zip(self._columns, keys, strict=True)}
        for name, read in self._readers:
            row[name] = read(row[name])
        return row

    def _time(self, value: Any, column: str | None) -> float:
        if not self._history.as_of_style or value is None:
            return number_of(value, column)
        if self._history.unit == "months":
            return 12.0 * (value.year - _EPOCH.year) + value.month - 1
        return (value - _EPOCH) / _SECOND

    def _latest(self, applicant: Mapping[str, Any], timed: list[tuple[float, Row]]) -> Any:
        last = max((at for at, _ in timed), default=0.0)
        rows = [
            {n: spell(v) * bool(_key(v)) for n, v in row.items()} for t, row in timed if t == last
        ]
        for other in rows:
            if other != rows[0]:
                raise tie_error([applicant.get(self._history.application_key)], rows[0], other)
        return [each for each in timed if each[0] == last][:1]

    def _feature(self, feature: Feature, timed: Any, as_of: Any, now: float) -> Any:
        history, column = self._history, feature.column
        if feature.window is not None:
            since = now - feature.window * self._unit
            timed = [each for each in timed if each[0] >= since]
        if column is None:
            totals = as_ages(_totals([(at, -at) for at, _ in timed]), now, self._unit)
            return float(finish(feature.aggregate, totals))
        if feature.aggregate == LATEST and column in history.text:
            return timed[0][1][column] if timed else None
        for name in history.dates_behind(column):
            timed = [(at, row) for at, row in timed if row[name] and row[name] < as_of]
        if feature.category is not None:
            wanted = _key(feature.category)
            values = [(at, float(_key(row[column]) == wanted)) for at, row in timed]
        elif column in self._derivers:
            values = [(at, self._derivers[column](row)) for at, row in timed]
        elif history.counts_days(column):
            values = [(at, (_EPOCH - row[column]) / _SECOND) for at, row in timed]
        elif column in history.text:
            values = [(at, _number_among_words(row[column])) for at, row in timed]
        else:
            values = [(at, number_of(row[column], column)) for at, row in timed]
        totals = _totals(values)
        if values and history.counts_days(column):
            totals = as_ages(totals, (as_of - _EPOCH) / _SECOND, SECONDS_PER_DAY)
        return float(finish(feature.aggregate, totals))


def _records(rows: pd.DataFrame) -> list[Any]:
    """Make a dict of each row. `to_dict` alone would widen a float32, and change its digits."""
    floats = {name: as_written(own) for name, own in rows.items() if own.dtype.kind == "f"}
    return pd.DataFrame(dict(rows.items()) | floats).to_dict("records")


def _totals(timed: list[tuple[float, float]]) -> Totals:
    timed = [each for each in timed if math.isfinite(each[1])]
    if not (values := [value for _, value in timed]):
        return _NO_VALUES
    return Totals(float(len(values)), math.fsum(values), min(values), max(values), max(timed)[1])


def _datetime(column: str, style: DateStyle, value: Any) -> datetime | None:
    """Read one value as `to_dates` reads a column."""
    if type(value) is str and value[4:5] == "-":
        with suppress(ValueError):
            value = datetime.fromisoformat(value)
    elif pd.isna(value) is True:
        return None
    if isinstance(value, pd.Timestamp):
        value = value.to_pydatetime(warn=False)
    if isinstance(value, datetime):
        value = value.astimezone(UTC) if style.utc and value.tzinfo else value
    if isinstance(value, date):
        if style.no_epochs and value.isoformat()[:10] in EPOCHS:
            return None
        if isinstance(value, datetime) and not style.whole_days:
            return value.replace(tzinfo=None)
        return datetime(value.year, value.month, value.day)
    return _written_datetime(column, style, spell(value))


@lru_cache(2**16)
def _written_datetime(column: str, style: DateStyle, text: str) -> datetime | None:
    found = to_dates(pd.Series([text], name=column), style).iloc[0]
    return None if found is pd.NaT else found.to_pydatetime()
