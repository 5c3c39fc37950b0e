"""The bin of one raw value, as `Bins.assign` finds it in a column, but with no frame built."""

import datetime
import math
import re
from bisect import bisect_right
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache
from typing import Any

import pandas as pd

from loan_analytics.binning.bins import Bins
from loan_analytics.binning.derived import Derived
from loan_analytics.errors import InputError
from loan_analytics.reading.dates import DateStyle, to_dates
from loan_analytics.values.categories import key_of, spell
from loan_analytics.values.numbers import number_of, numeric_codes

Row = dict[str, Any]

_ISO_DAY = re.compile(r"(19|20)[0-9]{2}-[0-9]{2}-[0-9]{2}")


def blanking(codes: Iterable[Any]) -> Callable[[Any], Any]:
    """As `blank_out`: it gives None for a special code, and any other value as it is."""
    keys, numbers = set(map(key_of, codes)), set(numeric_codes(codes).tolist())

    def blanked(value: Any) -> Any:
        with suppress(InputError):
            if number_of(value, None) in numbers:
                return None
        return None if key_of(value) in keys else value

    return blanked if keys else lambda value: value


def deriving(derived: Derived) -> Callable[[Row], float]:
    """As `Derived.evaluate`."""
    one, other = derived.inputs
    first, second = (blanking(derived.codes.get(name, [])) for name in derived.inputs)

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


def placing(bins: Bins) -> Callable[[Any], int]:
    """It takes a float for a column of numbers, and a raw value for one of text."""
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
