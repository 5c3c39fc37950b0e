"""The options of `History`, which are the keys of `[history.NAME]`."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, model_validator

from loan_analytics.binning.rules import DERIVATIONS, Rules
from loan_analytics.core.columns import as_list
from loan_analytics.core.errors import InputError, listing
from loan_analytics.core.options import (
    MAPPING,
    Codes,
    Columns,
    Options,
    Positive,
    Switch,
    Typed,
    option,
)


def _key(given: Any) -> Any:
    if isinstance(given, Mapping) or not as_list(given):
        raise ValueError(
            "must be columns of both tables, or [the applications' column, the history's]"
        )
    return given


def _only_derived(rules: Any) -> Any:
    for name, rule in rules.items():
        if not rule or rule.keys() - set(DERIVATIONS):
            raise InputError(
                f"rules.{name} must derive a column, by one of {listing(DERIVATIONS)}, and no "
                "more. Rules for bins belong with the study's own, under the feature's name."
            )
    return rules


class HistoryOptions(Options):
    key: Annotated[Any, AfterValidator(_key), Typed("", "str or list of str")] = option(
        ..., "the columns that both tables have, or [the applications' column, the history's]"
    )
    time: str | None = option(None, "when each row arose: dates, YYYYMM or other numbers")
    as_of: str | None = option(None, "the applications' column of the same kind (default: 0)")
    windows: Annotated[Sequence[Positive], BeforeValidator(as_list), Typed("", "list")] = option(
        [], "also aggregate the rows at most so many days, months or units before as_of"
    )
    columns: Columns = option([], "use only these (default: all but ids and free text)")
    rules: Annotated[Rules, AfterValidator(_only_derived)] = option(
        {}, "columns derived within a row, as in {'days_late': {'days': ['due', 'paid']}}"
    )
    latest: Switch = option(False, "give the columns of the one latest row, and no aggregates")
    distinct: Switch = option(False, "count rows that repeat each other once")
    special_codes: Codes = option({}, "each column's values that count as blanks")

    @model_validator(mode="after")
    def _check_windows(self) -> Self:
        if self.windows and (self.time is None or self.latest):
            raise InputError("A history's `windows` need its `time`, and do not go with `latest`.")
        return self


class HistoryTable(HistoryOptions):
    """The table `[history.NAME]` of a config file."""

    files: Annotated[Sequence[Any], BeforeValidator(as_list)] = option([], "the files of its rows")
    query: str | None = option(None, "a SELECT, with a database's URL for files")
    reading: dict[str, Any] = option({}, "how to read them, as under [reading]")


def _files_by_name(typed: list[str]) -> dict[str, list[str]]:
    """Split at the first =, because a URL may hold more."""
    pairs = [each.partition("=") for each in typed]
    if not all(name and file for name, _, file in pairs):
        raise ValueError("give each as NAME=FILE")
    return {name: [file for own, _, file in pairs if own == name] for name, _, _ in pairs}


Histories = Annotated[
    Mapping[str, Any], MAPPING, Typed("NAME=FILE", "dict", "repeated", _files_by_name)
]
