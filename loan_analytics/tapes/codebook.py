"""What each distinct value of a tape means, decided once from all of them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from loan_analytics.core.columns import BLANK
from loan_analytics.core.values import key_of, usual_spellings
from loan_analytics.tapes.bands import band_names, usual_edges
from loan_analytics.tapes.definition import Definition
from loan_analytics.tapes.months import Calendar, read_months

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
        """From the rows of each spelling. With no `closed`, all but the bad ones close a loan."""
        keys = {spelling: key_of(spelling) for spelling in rows}
        usual = sorted(set(usual_spellings(pd.Series(rows, dtype=np.int64)).values()))
        table = pd.DataFrame({"name": usual, "key": [keys[name] for name in usual]}, dtype=object)
        numbers = pd.to_numeric(table["key"], errors="coerce").astype(float)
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

    @classmethod
    def from_counts(
        cls, definition: Definition, spellings: Mapping[str, Mapping[str, int]]
    ) -> "Codebook":
        """From the rows of each spelling, by role."""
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
        return cls(calendar, months, statuses, exits, current, bands, marked, has_balances)

    @property
    def exit_bits(self) -> int:
        return (len(self.exits) - 1).bit_length()

    @property
    def state_bits(self) -> int:
        return self.exit_bits + (len(self.statuses) - 1).bit_length()

    def numbers_of(self, role: str, spellings: Iterable[str]) -> np.ndarray:
        """The number that stands for each spelling, and then for a blank."""
        if role in self.months:
            known, blank = self.months[role], -1
        else:
            states = self.statuses if role == "status" else self.exits
            known, blank = states.positions, len(states) - 1
        return np.array([*(known[each] for each in spellings), blank], np.int64)


def _current(statuses: States, rows: np.ndarray) -> int:
    """The status 0 or, on a tape without it, the commonest that is neither bad nor closed."""
    totals = np.where(statuses.numbers == 0, np.inf, rows)
    totals[statuses.bad | statuses.closed] = 0
    return int(totals.argmax()) if totals.any() else -1


def _bands(definition: Definition, statuses: States, rows: np.ndarray) -> np.ndarray:
    """A number that closes a loan is a code, and stays by itself. So do the commonest words."""
    names, words = np.array(statuses.names, object), np.isnan(statuses.numbers)
    ranks = pd.Series(rows).where(words & (rows > 0)).rank(ascending=False, method="first")
    names[(ranks > _MOST_WORDS).to_numpy()] = _OTHER
    banded = ~words & ~statuses.closed
    numbers = statuses.numbers[banded]
    if edges := definition.bands or usual_edges(numbers, statuses.bad[banded], definition.bad_from):
        names[banded] = band_names(numbers, edges)
    return names
