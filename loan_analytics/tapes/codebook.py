"""What each distinct value of a tape means, decided once from all of them."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.core.columns import BLANK
from loan_analytics.core.errors import InputError
from loan_analytics.core.values import TEXT, key_of, spell, usual_spellings
from loan_analytics.reading.dates import (
    PERIODS,
    DateStyle,
    lacks_day,
    month_numbers,
    period_label,
    to_dates,
)
from loan_analytics.tapes.options import Definition

# A tape's months as small numbers, counted from the earliest, and back.

LONGEST_TAPE = 2400
MONTH_BITS = LONGEST_TAPE.bit_length()
_COUNT = re.compile(r"-?\d{1,5}")
_MONTH_AND_YEAR = r"(0?[1-9]|1[0-2])(19|20)\d\d"
_SHORTEST_MONTH = 28  # days
_STEPS = (3, 6, 12)  # the months from row to row, of a tape that is not monthly


@dataclass(frozen=True)
class Calendar:
    dated: bool  # or else the tape counts its months in whole numbers
    origin: int  # what the tape calls month 0
    first: int  # the months of the tape's first and last rows
    last: int
    notes: tuple[str, ...]
    has_days: bool  # whether the rows' months are whole dates, unlike 202403, 2024-03 or counts
    day_first: bool | None  # of those dates, if they are written like 08/01/2007
    step: int = 1  # the months from one row of a loan to the next
    seasoned: bool = False  # the loans of its first month were running already, at unknown ages

    def name(self, month: int) -> str:
        number = self.origin + int(month)
        return period_label(number, "month") if self.dated else str(number)

    def values(self, months: np.ndarray) -> np.ndarray:
        """Give the months' first days, or the tape's own numbers."""
        numbers = months.astype(np.int64) + self.origin
        if not self.dated:
            return numbers
        return (numbers - 1970 * 12).astype("datetime64[M]").astype("datetime64[us]")

    def cohorts(self, months: np.ndarray, period: str) -> np.ndarray:
        """Give labels such as 2015Q1 or, for whole numbers, the period's first month."""
        numbers = months.astype(np.int64) + self.origin
        if not self.dated:
            return numbers - numbers % PERIODS[period]
        distinct, positions = np.unique(numbers, return_inverse=True)
        return np.array([period_label(each, period) for each in distinct], object)[positions]


def read_months(
    columns: dict[str, Any], spellings: Mapping[str, Iterable[str]]
) -> tuple[Calendar, dict[str, dict[str, int]]]:
    """Give the calendar, and the month of each spelling in the roles `month` and `start`."""
    texts: dict[str, pd.Series] = {
        role: pd.Series(sorted(spellings[role]), dtype=TEXT, name=columns[role])
        for role in ("month", "start")
        if role in columns
    }
    padded = {role: _as_dates(text) for role, text in texts.items()}
    dated = not _counts_months(padded["month"])
    styles: list[DateStyle] = []
    numbers = {}
    for role, text in padded.items():
        if dated:
            styles.append(DateStyle.of_periods(text, styles[0].day_first if styles else None))
            numbers[role] = month_numbers(
                to_dates(text, replace(styles[-1], quarter_end=True))
            ).astype(np.int64)
        else:
            numbers[role] = _whole_numbers(text, columns["month"])
    values = [
        (int(number), spelling, str(columns[role]))
        for role in texts
        for number, spelling in zip(numbers[role], texts[role], strict=True)
    ]
    origin, earliest, earliest_column = min(values)
    end, latest, latest_column = max(values)
    if end - origin > LONGEST_TAPE:
        raise InputError(
            f"The tape runs from {earliest!r} in {earliest_column!r} to {latest!r} in "
            f"{latest_column!r}, which is more than {LONGEST_TAPE:,} months. Correct the one that "
            "is wrong. Months are dates, YYYYMM, or whole numbers of months."
        )
    months = {
        role: dict(zip(texts[role], (numbers[role] - origin).tolist(), strict=True))
        for role in texts
    }
    first, last = min(months["month"].values()), max(months["month"].values())
    notes = tuple(style.note for style in styles if style.note)
    has_days = dated and not lacks_day(padded["month"]).all()
    day_first = styles[0].day_first if dated else None
    gaps = np.diff(np.unique(numbers["month"]))
    step = int(np.gcd.reduce(gaps)) if len(gaps) > 1 else 1
    step = step if step in _STEPS else 1
    return Calendar(dated, origin, first, last, notes, has_days, day_first, step), months


def _as_dates(text: pd.Series) -> pd.Series:
    """Spell out quarters such as 20221, and restore the zero that 082009 loses as a number."""
    if text.str.fullmatch(r"(19|20)\d\d[1-4]").all():
        return text.str[:4] + "Q" + text.str[4:]
    are_months = text.str.fullmatch(_MONTH_AND_YEAR).all() and text.str[:-4].nunique() > 1
    return text.str.zfill(6) if are_months else text


def _counts_months(text: pd.Series) -> bool:
    """Tell months from a spreadsheet's dates, which have five digits and lie a month apart."""
    keys = [key_of(each) for each in text]
    if not all(map(_COUNT.fullmatch, keys)) or text.str.fullmatch(r"0[1-9](19|20)\d\d").all():
        return False
    numbers = np.unique(np.array(keys, np.int64))
    return len(numbers) < 2 or numbers[0] < 10_000 or np.diff(numbers).min() < _SHORTEST_MONTH


def _whole_numbers(text: pd.Series, month: Any) -> np.ndarray:
    keys = [key_of(each) for each in text]
    for spelling, key in zip(text, keys, strict=True):
        if not _COUNT.fullmatch(key):
            raise InputError(
                f"{month!r} holds whole numbers of months, but {text.name!r} has "
                f"{spelling[:80]!r}. Write both as dates, or both as numbers of months."
            )
    return np.array(keys, np.int64)


# Group a tape's statuses into bands, such as 30 to 59 days late.

_MOST_NUMBERS = 10
_DAYS_FROM, _DAYS = 15, 30  # a threshold this high counts days late, not months


def usual_edges(numbers: np.ndarray, bad: np.ndarray, bad_from: float | None) -> list[float]:
    """Band ascending statuses that are too many to show. No band mixes bad numbers with others."""
    if len(numbers) <= _MOST_NUMBERS:
        return []
    step = _DAYS if (bad_from or 0) >= _DAYS_FROM else 1
    top = max(6, math.ceil((bad_from or 0) / step))
    edges = {-2, -1, 0, 1, *range(step, top * step + 1, step)}
    turns = numbers[1:][bad[1:] != bad[:-1]]
    return sorted(edges.union(turns if bad_from is None else [*turns[turns < bad_from], bad_from]))


def band_names(numbers: np.ndarray, edges: Sequence[float]) -> np.ndarray:
    """Give the band of each status, given each band's lowest number."""
    whole = all(number % 1 == 0 for number in (*numbers, *edges))
    below = numbers[numbers < edges[0]]
    names = [spell(float(below[0])) if len(below) == 1 else f"under {spell(float(edges[0]))}"]
    for low, high in pairwise(map(float, edges)):
        if not whole:
            names.append(f"{spell(low)} to under {spell(high)}")
        else:
            names.append(spell(low) if high == low + 1 else f"{spell(low)} to {spell(high - 1)}")
    names.append(f"{spell(float(edges[-1]))} or more")
    return np.array(names, object)[np.searchsorted(edges, numbers, "right")]


_MOST_WORDS = 8  # that a report shows apart
_OTHER = "(other)"


@dataclass(frozen=True)
class States:
    """The statuses or the exits: numbers in order, then words, and last the blank."""

    names: list[str]
    numbers: np.ndarray  # NaN for a word
    bad: np.ndarray
    closed: np.ndarray
    positions: dict[str, int]  # of each spelling

    def __len__(self) -> int:
        return len(self.names)

    @property
    def filled(self) -> np.ndarray:
        return np.arange(len(self)) < len(self) - 1

    @classmethod
    def from_counts(
        cls,
        rows: Mapping[str, int],
        bad: Iterable[str],
        bad_from: float | None,
        closed: Iterable[str] | None,
    ) -> "States":
        """Work out what the values mean, from the rows of each spelling."""
        keys = {spelling: key_of(spelling) for spelling in rows}
        usual = sorted(set(usual_spellings(pd.Series(rows, dtype=np.int64)).values()))
        table = pd.DataFrame({"name": usual, "key": [keys[name] for name in usual]}, dtype=object)
        numbers = pd.to_numeric(table["key"].str.removesuffix("+"), errors="coerce").astype(float)
        table["number"] = numbers.where(np.isfinite(numbers))
        table = table.sort_values(["number", "key"])
        is_bad = table["key"].isin([key_of(value) for value in bad])
        closes = ~is_bad if closed is None else table["key"].isin([key_of(v) for v in closed])
        if bad_from is not None:
            is_bad |= (table["number"] >= bad_from) & ~closes
        position = {key: at for at, key in enumerate(table["key"])}
        return cls(
            [*table["name"].where(table["number"].isna(), table["key"]), BLANK],
            np.append(table["number"], np.nan),
            np.append(is_bad, False),
            np.append(closes, False),
            {spelling: position[key] for spelling, key in keys.items()},
        )


@dataclass(frozen=True)
class Codebook:
    calendar: Calendar
    months: dict[str, dict[str, int]]  # by role and spelling
    statuses: States
    exits: States
    current: int  # the status that a cure returns to; -1 if there is none
    bands: np.ndarray  # the name of each status's band
    # Which statuses are `late`, given `indeterminate_from`, and `active`, given `inactive`.
    marked: dict[str, np.ndarray]
    has_balances: bool
    vanishing_repays: bool
    # By status, the least balance at which it is a default, if there is any such limit.
    least_balances: np.ndarray | None

    @classmethod
    def from_counts(
        cls, definition: Definition, spellings: Mapping[str, Mapping[str, int]]
    ) -> "Codebook":
        """Work out what the values mean, from the rows of each spelling."""
        statuses = States.from_counts(
            spellings["status"], definition.bad, definition.bad_from, definition.closed
        )
        exits = States.from_counts(
            spellings.get("exit", {}), definition.exit_bad, None, definition.exit_closed or None
        )
        calendar, months = read_months(definition.columns, spellings)
        rows = np.zeros(len(statuses))
        for spelling, count in spellings["status"].items():
            rows[statuses.positions[spelling]] += count
        marked = {}
        if definition.indeterminate_from is not None:
            marked["late"] = (statuses.numbers >= definition.indeterminate_from) & ~statuses.closed
        if unused := set(map(key_of, definition.inactive)):
            used = np.array([key_of(name) not in unused for name in statuses.names])
            marked["active"] = used & ~statuses.closed
        current, bands = _current(statuses, rows), _bands(definition, statuses, rows)
        has_balances = "balance" in definition.columns
        least = None
        if definition.min_balance and definition.bad_from is not None:
            least = np.where(
                statuses.numbers >= definition.bad_from, definition.min_balance, -np.inf
            )
        rest = has_balances, definition.vanished == "repaid", least
        return cls(calendar, months, statuses, exits, current, bands, marked, *rest)

    @property
    def exit_bits(self) -> int:
        return (len(self.exits) - 1).bit_length()

    @property
    def state_bits(self) -> int:
        return self.exit_bits + (len(self.statuses) - 1).bit_length()

    def numbers_of(self, role: str, spellings: Iterable[str]) -> np.ndarray:
        """Give the number that stands for each spelling, and then for a blank."""
        if role in self.months:
            known, blank = self.months[role], -1
        else:
            states = self.statuses if role == "status" else self.exits
            known, blank = states.positions, len(states) - 1
        return np.array([*(known[each] for each in spellings), blank], np.int64)


def _current(statuses: States, rows: np.ndarray) -> int:
    """Find the status 0 or, without it, the commonest that is neither bad nor closed."""
    totals = np.where(statuses.numbers == 0, np.inf, rows)
    totals[statuses.bad | statuses.closed] = 0
    return int(totals.argmax()) if totals.any() else -1


def _bands(definition: Definition, statuses: States, rows: np.ndarray) -> np.ndarray:
    """Band the statuses. A closing number is a code and stays apart, as the commonest words do."""
    names, words = np.array(statuses.names, object), np.isnan(statuses.numbers)
    ranks = pd.Series(rows).where(words & (rows > 0)).rank(ascending=False, method="first")
    names[(ranks > _MOST_WORDS).to_numpy()] = _OTHER
    banded = ~words & ~statuses.closed
    numbers = statuses.numbers[banded]
    if edges := definition.bands or usual_edges(numbers, statuses.bad[banded], definition.bad_from):
        names[banded] = band_names(numbers, edges)
    return names
