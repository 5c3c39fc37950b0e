"""The steps of a WITH, each of which reads the one before."""

import re
from collections.abc import Sequence
from itertools import chain, count
from typing import NamedTuple

from loan_analytics.deploy.sql_bins import Dialect, quoted

LINE = "\n    "


class Step(NamedTuple):
    name: str
    comment: str
    columns: list[str]


class Names:
    """A name for each piece of SQL, from its kind and its column, which every database takes."""

    def __init__(self) -> None:
        self._names: dict[str, dict[str, str]] = {}

    def keep(self, kind: str, column: str, sql: str) -> str:
        names = self._names.setdefault(kind, {})
        if sql not in names:
            stem = "_".join([kind, *(re.findall("[a-z0-9]+", column.lower()) or ["column"])])[:50]
            choices = chain([stem], (f"{stem}_{n}" for n in count(2)))
            names[sql] = next(name for name in choices if name not in names.values())
        return names[sql]

    def columns(self, *kinds: str) -> list[str]:
        named = (self._names.get(kind, {}) for kind in kinds)
        return [f"{sql} AS {name}" for names in named for sql, name in names.items()]


def chained(steps: Sequence[Step], table: str, dialect: Dialect, prefix: str = "scoring") -> str:
    source, written = ".".join(map(quoted, table.split("."))), []
    for step in steps:
        # Steps that are pasted into each other have a cost that multiplies.
        limit = f"LIMIT {2**63 - 1}" if dialect.merges_steps else ""
        select, rest = dialect.write(f"SELECT * FROM {source} AS a {limit}").split(" * ", 1)
        source, comment = f"{prefix}_{step.name}", step.comment and f"\n-- {step.comment}\n"
        if len(step.columns) == 1 and "\n" not in step.columns[0]:
            written.append(f"{comment}{source} AS ({select} {step.columns[0]} {rest})")
        else:
            columns = f",{LINE}".join(step.columns)
            written.append(f"{comment}{source} AS ({select}{LINE}{columns}\n  {rest})")
    return ",\n".join(written)
