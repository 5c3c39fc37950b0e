"""One applicant's features, from a list of dicts, in plain Python. See `histories/buckets.py`."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import date, datetime, timedelta
from functools import lru_cache, partial
from typing import Any

import pandas as pd

from loan_analytics.binning.derived import Derived
from loan_analytics.core.columns import find_columns, match_column
from loan_analytics.core.dates import DateStyle, to_dates
from loan_analytics.core.errors import InputError
from loan_analytics.core.notes import warn
from loan_analytics.core.numbers import as_written, number_of
from loan_analytics.core.values import key_of, spell
from loan_analytics.deploy.one_applicant import code_blanker, deriver
from loan_analytics.estimators.history_definition import Feature, HistoryDefinition
from loan_analytics.histories.aggregates import LATEST, SECONDS_PER_DAY, Totals, as_ages, finish
from loan_analytics.histories.messages import naming, no_match_error, tie_error
from loan_analytics.histories.survey import number_among_words

Row = dict[str, Any]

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
        rows = _records(given) if isinstance(given, pd.DataFrame) else given
        if not isinstance(rows, list | tuple) or not all(isinstance(r, Mapping) for r in rows):
            raise InputError(f"Give {self._title} of one applicant as a list of dicts.")
        rows = self._own_rows(applicant, rows)
        with naming(self._title):
            rows = [self._read(row) for row in rows]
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
        """All of them, if they have no key."""
        history = self._history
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
        if not wanted or wanted not in keys.values():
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
    """`to_dict` alone would widen a float32, and so change its digits."""
    floats = {name: as_written(own) for name, own in rows.items() if own.dtype.kind == "f"}
    return pd.DataFrame(dict(rows.items()) | floats).to_dict("records")


def _totals(timed: list[tuple[float, float]]) -> Totals:
    timed = [each for each in timed if math.isfinite(each[1])]
    if not (values := [value for _, value in timed]):
        return _NO_VALUES
    return Totals(float(len(values)), math.fsum(values), min(values), max(values), max(timed)[1])


def _datetime(column: str, style: DateStyle, value: Any) -> datetime | None:
    """As `to_dates`: the local clock, whatever the zone."""
    if type(value) is str and value[4:5] == "-":
        with suppress(ValueError):
            value = datetime.fromisoformat(value)
    elif pd.isna(value) is True:
        return None
    if isinstance(value, pd.Timestamp):
        value = value.to_pydatetime(warn=False)
    if isinstance(value, datetime):
        return value.replace(tzinfo=None) if value.tzinfo else value
    if isinstance(value, date):
        return datetime(value.year, value.month, value.day)
    return _written_datetime(column, style, spell(value))


@lru_cache(2**16)
def _written_datetime(column: str, style: DateStyle, text: str) -> datetime | None:
    found = to_dates(pd.Series([text], name=column), style).iloc[0]
    return None if found is pd.NaT else found.to_pydatetime()
