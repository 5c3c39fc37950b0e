"""Which columns of a tape hold what, and what counts as a default."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from loan_analytics.columns import as_list, find_column
from loan_analytics.errors import InputError, check_between, listing
from loan_analytics.values.categories import key_of, spell

START, TARGET = "start", "TARGET"


@dataclass(frozen=True)
class Definition:
    columns: dict[str, Any]  # by role: id, month, status, and perhaps exit and start
    bad: tuple[str, ...]
    bad_from: float | None
    closed: tuple[str, ...]
    exit_bad: tuple[str, ...]

    @classmethod
    def from_options(
        cls,
        available: Iterable[Any],
        roles: Mapping[str, Any],
        *,
        bad: Any,
        bad_from: float | None,
        closed: Any,
        exit_bad: Any,
    ) -> "Definition":
        columns = {
            role: find_column(available, name, f"It was named as {role} (--{role}).")
            for role, name in roles.items()
            if name is not None or role not in ("exit", "start")
        }
        if len(set(columns.values())) < len(columns):
            given = ", ".join(f"{role}={name!r}" for role, name in columns.items())
            raise InputError(f"A column can have only one part, unlike in {given}.")
        if columns["id"] in (START, TARGET):
            raise InputError(f"The id column cannot be called {columns['id']!r}, as a result is.")
        if bad_from is not None:
            check_between("bad_from (--bad-from)", bad_from, -math.inf)
        bad, closed, exit_bad = (tuple(map(spell, as_list(v))) for v in (bad, closed, exit_bad))
        if both := [value for value in bad if key_of(value) in map(key_of, closed)]:
            raise InputError(f"{listing(both)} cannot be both bad and closed.")
        if exit_bad and "exit" not in columns:
            raise InputError("exit_bad (--exit-bad) needs the column of exits: exit (--exit).")
        return cls(columns, bad, bad_from, closed, exit_bad)

    @property
    def names_a_default(self) -> bool:
        return bool(self.bad or self.exit_bad) or self.bad_from is not None

    def check_names_a_default(self) -> None:
        if not self.names_a_default:
            raise InputError(
                "Say what counts as a default, with bad (--bad), bad_from (--bad-from) or "
                "exit_bad (--exit-bad)."
            )
