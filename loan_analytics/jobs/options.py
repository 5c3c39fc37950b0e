"""The options that several jobs share, and the config file that can hold any job's options."""

import os
import tomllib
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator

from loan_analytics.core.columns import (
    ID_COLUMN,
    NAME_TARGET,
    WEEKDAY_COLUMN,
    as_list,
    find_column,
    match_column,
)
from loan_analytics.core.errors import InputError, listing, nearest
from loan_analytics.core.notes import warn
from loan_analytics.core.options import Column, NamesColumns, Option, Options, Typed, Values, option
from loan_analytics.core.overwriting import will_read
from loan_analytics.core.urls import place
from loan_analytics.reading.options import DatabaseUrl, ReadingOptions

READING = "reading"  # the config's table of options for reading files
_MOST_CONFIG_BYTES = 16 * 2**20
_column = partial(option, group="columns")


def _paths_or_frame(given: Any) -> Any:
    paths = [] if hasattr(given, "columns") else as_list(given)
    if not all(isinstance(path, str | os.PathLike) for path in paths):
        raise ValueError("must be a path, a list of paths or a frame")
    return given


Files = Annotated[Any, AfterValidator(_paths_or_frame), Typed("FILE", "path or DataFrame")]
SavedModel = Annotated[Any, Typed("MODEL", "path or estimator")]
Period = Literal["month", "quarter", "year"]
Label = Annotated[Column, NamesColumns(lambda name, all: find_column(all, name, NAME_TARGET))]


class JobOptions(Options):
    """A job also takes the options for reading its files, and a config file that holds either."""

    config: Annotated[Any, Typed("FILE", "path")] = option(
        None, "a TOML file of options, which those that are given here override"
    )
    reading: ReadingOptions = option(ReadingOptions.model_construct(), "", flag=None)

    @classmethod
    def described(cls) -> dict[str, Option]:
        """Give the job's own options, which are the first keys of its config file."""
        return {n: each for n, each in super().described().items() if n not in ("config", READING)}

    @classmethod
    def keywords(cls) -> dict[str, Option]:
        own, reading = cls.described(), ReadingOptions.described()
        del reading["special_codes"]  # which belong to models
        return own | {"config": super().described()["config"]} | reading

    @classmethod
    def given(cls, values: Any, where: str = "") -> Self:
        values, path = dict(values), values.get("config")
        stored = {} if path is None else cls._stored(path)
        for name in sorted(values.keys() - cls.keywords().keys() - {READING}):
            raise InputError(f"`{name}` is unknown.{nearest(name, cls.keywords())}", "bad-option")
        stored_reading, reading = cls._reading_from(stored), cls._reading_from(values)
        if "history" in stored and isinstance(values.get("history"), Mapping):
            values["history"] = _with_files(stored["history"], values["history"])
        values[READING] = ReadingOptions.given(stored_reading | reading)
        return super().given(stored | values)

    @classmethod
    def _reading_from(cls, values: dict[str, Any]) -> dict[str, Any]:
        """Take out the options for reading, which may stand among the others or in their table."""
        table = values.pop(READING, {})
        if not isinstance(table, Mapping):
            raise InputError(f"`{READING}` must be a table of options, not {table!r:.80}.")
        loose = values.keys() & ReadingOptions.model_fields.keys() - cls.model_fields.keys()
        return {**table, **{name: values.pop(name) for name in loose}}

    @classmethod
    def _stored(cls, path: Any) -> dict[str, Any]:
        """Read a config. It may be another job's, whose own options are then ignored."""
        stored = read_config(path)
        # A line that is added at the end of the file falls into its last table.
        rules = stored.get("rules")
        for table in [stored.get(READING), *(rules.values() if isinstance(rules, dict) else [])]:
            for key in cls.described().keys() & (table if isinstance(table, dict) else ()):
                if key != "special_codes":
                    raise InputError(f"In {path}, {key} belongs above the first [bracketed] line.")
        others = stored.keys() & cls.model_fields.keys() - cls.keywords().keys() - {READING}
        if unused := [key for key in others if stored.pop(key) != cls.model_fields[key].default]:
            warn(f"The config's {listing(unused, 99)} are for another job, and are ignored.")
        return stored


def read_config(path: Any) -> dict[str, Any]:
    will_read(path)
    try:
        with place(path).open("rb") as file:
            content = file.read(_MOST_CONFIG_BYTES + 1)
        if len(content) > _MOST_CONFIG_BYTES:
            raise ValueError("it is over 16 MiB")
        return tomllib.loads(content.decode("utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(
            f"Cannot read the `config` {path}: {error}. It must be TOML, saved as UTF-8: each "
            'key = value once, with text in straight "quotes" and lists in [brackets].',
            "bad-config",
        ) from None


def _with_files(tables: Any, given: Mapping[str, Any]) -> dict[str, Any]:
    """Put the files that are given for a history in the place of those that its table names."""
    tables = dict(tables)
    for name, files in given.items():
        if isinstance(tables.get(name), dict) and isinstance(files, str | os.PathLike | list):
            query = (
                tables[name].get("query") if any(map(DatabaseUrl.parse, as_list(files))) else None
            )
            files = tables[name] | {"files": files, "query": query}
        tables[name] = files
    return tables


class LabelOptions(JobOptions):
    target: Label = _column("TARGET", "the column of the label")
    bad: Values = _column([], "a label that means default")
    good: Values = _column([], "a label that means repaid")


class CountOptions(LabelOptions):
    id: Column | None = _column(
        None, f"the column of loan or borrower ids (default: {ID_COLUMN}, if there)"
    )
    weekday: Column | None = _column(
        None, f"a column of weekdays or dates (default: {WEEKDAY_COLUMN})"
    )

    def located(self, columns: Sequence[Any]) -> Self:
        found = super().located(columns)
        id = found.id or match_column(columns, ID_COLUMN)
        return found.changed(id=id, weekday=found.weekday or match_column(columns, WEEKDAY_COLUMN))
