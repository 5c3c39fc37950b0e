"""Which columns of a tape hold what, and what counts as a default."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any

from loan_analytics.core.columns import START, TARGET, as_list, find_column
from loan_analytics.core.errors import InputError, check_between, listing
from loan_analytics.core.values import key_of, spell

# The options that name values, by the role of the column that holds those.
NAMED_VALUES = {"status": ["bad", "closed", "inactive"], "exit": ["exit_bad", "exit_closed"]}


@dataclass(frozen=True, kw_only=True)
class Definition:
    columns: dict[str, Any]  # by role: id, month, status, and perhaps exit, start and balance
    bad: tuple[str, ...]
    bad_from: float | None
    closed: tuple[str, ...]
    inactive: tuple[str, ...]
    indeterminate_from: float | None
    exit_bad: tuple[str, ...]
    exit_closed: tuple[str, ...]
    bands: tuple[float, ...]

    @classmethod
    def from_options(
        cls,
        available: Iterable[Any],
        roles: Mapping[str, Any],
        *,
        bad_from: float | None,
        indeterminate_from: float | None,
        bands: Any,
        **named_values: Any,
    ) -> "Definition":
        columns = {
            role: find_column(available, name, f"It was named as {role} (--{role}).")
            for role, name in roles.items()
            if name is not None or role in ("id", "month", "status")
        }
        for edge in as_list(bands):
            check_between("Each of bands (--bands)", edge, -math.inf)
        return cls(
            columns=columns,
            bad_from=bad_from,
            indeterminate_from=indeterminate_from,
            bands=tuple(sorted(set(as_list(bands)))),
            **{name: tuple(map(spell, as_list(values))) for name, values in named_values.items()},
        )

    def __post_init__(self) -> None:
        columns = self.columns
        if len(set(columns.values())) < len(columns):
            given = ", ".join(f"{role}={name!r}" for role, name in columns.items())
            raise InputError(f"A column can have only one part, unlike in {given}.")
        if columns["id"] in (START, TARGET):
            raise InputError(f"The id column cannot be called {columns['id']!r}, as a result is.")
        if self.bad_from is not None:
            check_between("bad_from (--bad-from)", self.bad_from, -math.inf)
        if self.indeterminate_from is not None:
            label = "indeterminate_from (--indeterminate-from)"
            check_between(label, self.indeterminate_from, -math.inf)
            if self.bad_from is not None and self.indeterminate_from >= self.bad_from:
                raise InputError(f"{label} must be below bad_from, where defaults begin.")
        for options in NAMED_VALUES.values():
            for one, other in combinations(options, 2):
                keys = set(map(key_of, getattr(self, other)))
                if both := [value for value in getattr(self, one) if key_of(value) in keys]:
                    raise InputError(f"{listing(both)} cannot be both {one} and {other}.")
        for option in NAMED_VALUES["exit"]:
            if getattr(self, option) and "exit" not in columns:
                flag = "--" + option.replace("_", "-")
                raise InputError(f"{option} ({flag}) needs the column of exits: exit (--exit).")

    @property
    def names_a_default(self) -> bool:
        return bool(self.bad or self.exit_bad) or self.bad_from is not None

    def check_names_a_default(self) -> None:
        if not self.names_a_default:
            raise InputError(
                "Say what counts as a default, with bad (--bad), bad_from (--bad-from) or "
                "exit_bad (--exit-bad)."
            )

    def in_words(self) -> str:
        ways = []
        if self.bad:
            ways.append(f"its status is {either(self.bad)}")
        if self.bad_from is not None:
            ways.append(f"its status is {self.bad_from:g} or more")
        if self.exit_bad:
            ways.append(f"its exit is {either(self.exit_bad)}")
        return f"A loan defaults in the first month in which {', or '.join(ways)}."


def either(values: Iterable[str]) -> str:
    *others, last = values
    return f"{', '.join(others)} or {last}" if others else last
