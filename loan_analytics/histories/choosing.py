"""Which features a history gives: from its options, and from what its columns hold."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.binning.bins import OF_DATES
from loan_analytics.binning.rules import locate_rules
from loan_analytics.core.columns import (
    as_list,
    check_names,
    find_column,
    find_columns,
    match_column,
    named_like_id,
)
from loan_analytics.core.errors import InputError, listing
from loan_analytics.core.notes import remark, warn
from loan_analytics.core.values import Numerals, key_of, merge_spellings, numeric_codes, spell
from loan_analytics.estimators.inputs import (
    AGGREGATES,
    LATEST,
    OF_NUMBERS,
    OF_ROWS,
    Feature,
    HistoryDefinition,
)
from loan_analytics.histories.options import HistoryOptions
from loan_analytics.histories.parcels import ColumnSurvey
from loan_analytics.reading.dates import DateClues, DateStyle

_COMMONEST = 8
_FEW_VALUES = 50  # are no free text, however few the rows
_ENDS_IN_ID = re.compile(r"(?i)(?<!pa)(?<!val)(?<!vo)(?<!liqu)(?<!hybr)(?<!b)id$")  # as customerid


def locate(
    options: HistoryOptions, own: list[Any], applications: list[Any], codes: dict[str, Any]
) -> tuple[HistoryDefinition, list[str]]:
    """Make a definition with no features yet, and find the columns to make some of."""
    check_names(own)
    keys, in_history = as_list(options.key), "It should be in the history."
    in_applications = "It should be in the applications."
    rules, more_keys = locate_rules(options.rules, own), []
    if len(set(own)) < len(own):
        twice = {name for name in own if own.count(name) > 1}
        raise InputError(f"The history has several columns named {listing(twice)}. Rename them.")
    in_both = all(match_column(side, name) for side in (own, applications) for name in keys)
    if len(keys) > 2 or in_both:  # a key of several columns, and no pair of names
        find_columns(applications, keys)
        keys, more_keys = keys[:1], find_columns(own, keys)[1:]
    history = HistoryDefinition(
        application_key=find_column(applications, keys[0], in_applications),
        key=find_column(own, keys[-1], in_history),
        time=options.time and find_column(own, options.time, in_history),
        as_of=options.as_of and find_column(applications, options.as_of, in_applications),
        as_of_style=None,
        rules={n: [how, *inputs] for n, rule in rules.items() for how, inputs in rule.items()},
        special_codes=codes,
        more_keys=more_keys,
        distinct=options.distinct,
    )
    if options.columns:
        columns = [find_column([*own, *rules], name, in_history) for name in options.columns]
    else:
        columns = [name for name in own if name not in (*history.keys, history.time)]
        ids = [name for name in columns if named_like_id(name) or _ENDS_IN_ID.search(name)]
        _note_left_out(ids, "named like an id")
        columns = [name for name in columns if name not in ids]
    return history, list(dict.fromkeys([*columns, *rules]))


def with_clock(
    history: HistoryDefinition, time: ColumnSurvey | None, as_of: ColumnSurvey | None
) -> HistoryDefinition:
    """Set the unit of the history's time, which must be of one kind with `as_of`."""
    if history.time is None or time is None:
        return history
    style = time.style(history.time)
    if (style is None) != (history.as_of_style is None):
        raise InputError(
            f"The history's time, {history.time!r}, holds {'dates' if style else 'no dates'}, so "
            f"as_of must name a column of the applications with {'dates' if style else 'numbers'}."
        )
    if style is None:
        _check_numbers_count_time(history, time, as_of)
        return history
    remark(style.note)
    unit = "months" if time.months == time.dates else "days"
    return replace(history, unit=unit, dates={history.time: _in_a_history(style)})


def _in_a_history(style: DateStyle) -> DateStyle:
    return replace(style, quarter_end=True, no_epochs=True)


def _check_numbers_count_time(
    history: HistoryDefinition, time: ColumnSurvey, as_of: ColumnSurvey | None
) -> None:
    times, now = (np.array(list(each.others if each else []), object) for each in (time, as_of))
    times, now = np.abs(numeric_codes(times)), np.abs(numeric_codes(now))
    both = pd.Series(np.append(times, now))
    if len(both) > 1 and both.between(100_101, 991_231).all():
        if pd.to_datetime(both.map(spell), format="%y%m%d", errors="coerce").notna().all():
            raise InputError(
                f"The history's {history.time!r} seems to hold dates like {spell(both[0])}, whose "
                "differences are no days. Write them with the century, as in 19970105.",
                "unlike-times",
            )
    elif len(times) and len(now) and both.min() > 1e8 and not 0.01 < times.max() / now.max() < 100:
        raise InputError(
            f"The history's {history.time!r} and the applications' {history.as_of!r} count time in "
            "different units, such as seconds and milliseconds. Give both in one.",
            "unlike-times",
        )


def on_one_clock(
    history: HistoryDefinition, as_of: DateClues, dates: dict[str, DateClues]
) -> HistoryDefinition:
    """Settle how dates compare, so that nothing from after an application is before it.

    A date without a clock is known only once its day is over. Times in zones are instants.
    """
    assert history.as_of_style is not None
    by_day = any("clock" not in clues.examples for clues in dates.values())
    clocks = {name: clues for name, clues in dates.items() if "clock" in clues.examples}
    zoned = {"zone" in clues.examples for clues in (as_of, *clocks.values())}
    if len(zoned) > 1 and "clock" in as_of.examples:
        raise InputError(
            f"Of {listing([history.as_of, *clocks])}, only some state their time zone, so their "
            "times cannot be compared. Give all of them a zone, or none.",
            "unlike-times",
        )
    utc = zoned == {True} and bool(clocks)
    styles = {name: replace(style, utc=utc) for name, style in history.dates.items()}
    as_of_style = replace(history.as_of_style, utc=utc, whole_days=by_day)
    return replace(history, as_of_style=as_of_style, dates=styles)


def to_survey(history: HistoryDefinition, columns: list[str]) -> dict[str, bool]:
    """Give the raw columns behind these, and whether a rule takes each for dates."""
    dated = {name for how, *inputs in history.rules.values() if how in OF_DATES for name in inputs}
    return {name: name in dated for column in columns for name in history.sources(column)}


def choose_features(
    history: HistoryDefinition,
    options: HistoryOptions,
    columns: list[str],
    surveys: dict[str, ColumnSurvey],
    prefix: str,
) -> HistoryDefinition:
    dates, text = dict(history.dates), []
    for name, dated in to_survey(history, columns).items():
        style = surveys[name].clues.style(name) if dated else surveys[name].style(name)
        if style is not None and name not in dates:
            remark(style.note)
            dates[name] = _in_a_history(style)
    if history.time is None and dates and not options.columns:
        raise InputError(
            f"The history has dates in {listing(dates)}, but no `time`, so rows from after an "
            "application would count. Name the column of when each row arose as `time`. If every "
            "row was known beforehand, name those to use with `columns`.",
            "history-without-time",
        )
    known: dict[str, list[str]] = {}

    def features(aggregates: Any, column: Any = None, category: Any = None) -> list[Feature]:
        return [
            Feature(prefix + _name(column, category, name, window), name, column, category, window)
            for window in [None, *dict.fromkeys(options.windows)]
            for name in aggregates
            if AGGREGATES[name].windowed or (window is None and history.time is not None)
        ]

    found = [] if options.latest else features(OF_ROWS)
    for name in columns:
        numbers, categories = True, list[str]()
        if name in dates and history.as_of_style is None:
            if not options.latest:
                _note_left_out([name], "dates, which count only with an as_of of dates")
                continue
            text.append(name)
        elif name in surveys and name not in dates:
            numbers, categories = _contents(name, surveys[name], bool(options.columns))
            if categories or surveys[name].holds_digits:  # words may come later, as in a status
                text.append(name)
        if 0 < len(categories) < _COMMONEST and not options.latest:  # they are all its values
            known[name] = list(map(key_of, categories))
        if options.latest:
            found += [Feature(prefix + name, LATEST, name)] if numbers or categories else []
            continue
        found += features(OF_NUMBERS, name) if numbers else []
        for category in categories:
            found += features(["share"], name, category)
    if not found:
        raise InputError("The history has no column to use. Name some with columns.")
    if twice := [name for name, n in Counter(each.name for each in found).items() if n > 1]:
        raise InputError(f"Two features would be called {twice[0]!r}. Rename a column or a rule.")
    return replace(history, dates=dates, text=text, known=known, features=found)


def with_declared_dates(history: HistoryDefinition, dtypes: dict[str, str]) -> HistoryDefinition:
    """Keep what reading was told of whether the day comes first, for later rows."""
    orders = {name: kind == "date-dmy" for name, kind in dtypes.items() if kind.startswith("date")}
    dates = {n: replace(s, day_first=orders.get(n, s.day_first)) for n, s in history.dates.items()}
    return replace(history, dates=dates)


def _contents(name: str, survey: ColumnSurvey, asked_for: bool) -> tuple[bool, list[str]]:
    """Tell whether a column has numbers and, if it has words, give its commonest values."""
    sketch = survey.categories
    if sketch.numerals != Numerals.WORDS:
        return True, []
    if sketch.counts is None and asked_for:
        raise InputError(f"{name!r} has too many different values to count. Leave it out.")
    counts = pd.Series() if sketch.counts is None else merge_spellings(sketch.counts)
    counts = counts[[bool(key_of(each)) for each in counts.index]]
    numeric = counts[[len(numeric_codes([each])) > 0 for each in counts.index]]
    words = len(counts) - len(numeric)
    if sketch.counts is None or (not asked_for and words > max(_FEW_VALUES, survey.values / 2)):
        _note_left_out([name], "free text, or too many different values")
        return False, []
    commonest = sorted(counts.index, key=lambda each: (-counts[each], each))[:_COMMONEST]
    return len(numeric) > 0, sorted(commonest)


def _name(column: str | None, category: str | None, aggregate: str, window: float | None) -> str:
    parts = (column, category, aggregate, window)
    return "_".join(spell(part) for part in parts if part is not None)


def _note_left_out(names: list[str], why: str) -> None:
    if names:
        remark(f"Left out of the history's features: {listing(names)} ({why}).")


# What the user is told about a history.


@contextmanager
def naming(title: str) -> Iterator[None]:
    """Let an error say which table it is about."""
    try:
        yield
    except InputError as error:
        raise InputError(f"In {title}: {error}", error.code) from None


def no_match_error(title: str, history: HistoryDefinition, strangers: list[str]) -> InputError:
    advice = "; to score applicants who have no history, give one with no rows"
    return InputError(
        f"No row of {title} matches an application's {history.application_key!r}. Its "
        f"{history.key!r} has {listing(strangers) or 'no values'}. Check the key"
        f"{advice if history.features else ''}."
    )


def tie_error(ids: list[Any], one: dict[str, Any], other: dict[str, Any]) -> InputError:
    """Make the error for a tie. `one` and `other` are two latest rows of the first id."""
    name = next(name for name in one if spell(one[name]) != spell(other[name]))
    return InputError(
        f"The history has latest rows that differ, for keys such as {listing(map(spell, ids))}: "
        f"the first has {spell(one[name])!r} and {spell(other[name])!r} in {name!r}. Keep one "
        "row for each, or name a time that tells them apart."
    )


def tell_of_matches(
    title: str,
    history: HistoryDefinition,
    matches: Any,
    counts: dict[str, int],
    applications: int,
    undated: int,
) -> None:
    of_rows = f"of the {matches.rows:,} rows of {title}"
    if history.time is None:
        remark(f"Every row of {title} counts: it has no time, so nothing keeps later rows out.")
    if unmatched := matches.rows - matches.matched:
        remark(
            f"{unmatched:,} {of_rows} have a key that matches no application.",
            code="unmatched",
            examples=listing(matches.strangers),
        )
    if counts["late"]:
        say = warn if counts["late"] == matches.matched else remark
        say(f"{counts['late']:,} {of_rows} came too late for any application, and do not count.")
    if counts["undated"]:
        remark(f"{counts['undated']:,} {of_rows} have no {history.time!r}, and do not count.")
    if undated:
        warn(f"{undated:,} applications have no {history.as_of!r}, so none of {title} counts.")
    if counts["without"]:
        remark(f"{counts['without']:,} of {applications:,} applications have no rows in {title}.")
