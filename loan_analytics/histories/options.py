"""The options of `History`, which are the keys of `[history.NAME]`. It imports nothing slow."""

from argparse import ArgumentTypeError
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from loan_analytics.binning.rules import DERIVATIONS, read_rules
from loan_analytics.core.columns import as_list
from loan_analytics.core.errors import InputError, check_between, check_switch, listing
from loan_analytics.core.options import (
    COLUMNS,
    NAMES,
    TABLE,
    TRUTH,
    Form,
    Options,
    checking,
    option,
)
from loan_analytics.reading.options import DatabaseUrl


def _windows(label: str, given: Any) -> list[Any]:
    for window in as_list(given):
        check_between(f"Each of {label}", window, 0)
    return list(dict.fromkeys(as_list(given)))


def _rules(label: str, given: Any) -> Any:
    read_rules(given)
    for name, rule in given.items():
        if not rule or rule.keys() - set(DERIVATIONS):
            raise InputError(
                f"{label}.{name} must derive a column, by one of {listing(DERIVATIONS)}, and no "
                "more. Rules for bins belong with the study's own, under the feature's name."
            )
    return given


@dataclass(frozen=True, kw_only=True)
class HistoryOptions(Options):
    key: Any = option(None, Form(stored=NAMES), "the column that it shares with the applications")
    time: str | None = option(None, Form(), "its column of when each row arose")
    as_of: str | None = option(None, Form(), "the applications' column of dates")
    windows: Any = option(
        (),
        Form(
            clean=_windows,
            stored=replace(
                NAMES, words="a list, such as [90]", types=(list, int), items=(int, float)
            ),
        ),
        "lengths of time before as_of",
    )
    columns: Any = option(None, COLUMNS, "use these columns only")
    rules: Any = option(None, Form(clean=_rules, stored=TABLE), "columns derived within a row")
    latest: bool = option(
        False, Form(clean=checking(check_switch), stored=TRUTH), "take the latest row as it is"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        keys = as_list(self.key)
        if isinstance(self.key, Mapping) or len(keys) not in (1, 2):
            raise InputError(
                "A history needs a key: one column, or [the applications' column, the history's]."
            )
        if self.windows and (self.time is None or self.latest):
            raise InputError("A history's windows need its time, and do not go with latest.")


@dataclass(frozen=True, kw_only=True)
class HistoryTable(HistoryOptions):
    """`[history.NAME]` in a study's file."""

    files: Any = option(None, Form(stored=NAMES), "the files of its rows")
    query: str | None = option(None, Form(), "a SELECT, with a database's URL for files")
    reading: Any = option(None, Form(stored=TABLE), "how to read them, as under [reading]")


def _named_file(typed: str) -> tuple[str, str]:
    name, _, file = typed.partition("=")
    if not name or not file:
        raise ArgumentTypeError(f"{typed!r} is not of the form NAME=FILE")
    return name, file


def by_name(label: str, given: Any) -> dict[str, Any]:
    """A mapping as it is, and flags as each name's files."""
    if isinstance(given, list) and all(type(each) is tuple for each in given):
        return {name: [file for own, file in given if own == name] for name, _ in given}
    if given is not None and not isinstance(given, Mapping):
        raise InputError(f"{label} must map each history's name to it, as in {{'earlier': …}}.")
    return dict(given or {})


def with_files(tables: Mapping[str, Any], flags: Any) -> dict[str, Any]:
    """A study's `[history.NAME]` tables, with the files that `--history` names in their place."""
    tables = dict(tables)
    for name, files in by_name("--history", flags).items():
        if name not in tables:
            raise InputError(
                f"--history {name}=… needs a table [history.{name}] in the file of --config, with "
                "the key and the time."
            )
        tables[name] = tables[name] | {"files": files}
        if not any(map(DatabaseUrl.parse, files)):
            tables[name].pop("query", None)
    for name in tables:
        if not tables[name].get("files"):
            raise InputError(f"[history.{name}] needs files, or the flag --history {name}=FILE.")
    return tables


HISTORIES = Form(
    {"action": "append", "type": _named_file, "metavar": "NAME=FILE"},
    by_name,
    stored=TABLE,
    type_name="dict",
)
