"""Describe a job's options once. All else follows from that.

That is its flags, the keys of its file, its function's signature and docstring, and the list in its
report. This module imports nothing slow.
"""

import datetime
import inspect
import textwrap
from argparse import ArgumentTypeError, BooleanOptionalAction
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import partial, wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from loan_analytics.core.columns import as_list, find_column, match_column
from loan_analytics.core.errors import (
    InputError,
    MissingColumn,
    check_between,
    check_choice,
    check_share,
    check_whole,
)

P = ParamSpec("P")
Described = TypeVar("Described")
Input = TypeVar("Input")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Stored:
    """How a sort of option is written in a TOML file."""

    words: str
    types: tuple[type, ...]
    sample: str  # in which {} stands for the flag's placeholder
    none: str | None = None  # the word for None, where that is not the default
    items: tuple[type, ...] = (str,)  # of a list


_SINGLE = (str, int, float, bool, datetime.date, datetime.datetime)
WORDS = Stored("text in quotes", (str,), '"{}"')
NUMBER = Stored("a number, without quotes", (int, float), "{}")
TRUTH = Stored("true or false, without quotes", (bool,), "true")
NAMES = Stored('a list, such as ["a", "b"]', (list, str), '["{}"]', items=_SINGLE)
TABLE = Stored("a table, such as { a = 1 }", (dict,), "{{ NAME = VALUE }}")


@dataclass(frozen=True)
class Form:
    """A sort of option: how it is typed as a flag, checked, and matched to a table's columns."""

    settings: dict[str, Any] = field(default_factory=dict)  # for argparse
    clean: Callable[[str, Any], Any] = lambda label, value: value
    locate: Callable[[Any, Sequence[Any]], Any] = lambda value, columns: value
    stored: Stored = WORDS
    type_name: str = "str"  # in a docstring


@dataclass(frozen=True)
class Option:
    name: str
    default: Any
    form: Form
    help: str
    flag: str | None  # None for an option that cannot be typed on a command line
    group: str | None

    @property
    def label(self) -> str:
        return self.name if self.flag is None else f"{self.name} ({self.flag})"

    def numpydoc(self) -> str:
        default = "optional" if self.default is None else f"default {self.default!r}"
        words = self.help.replace("; repeatable", "")
        sentence = textwrap.fill(f"{words[0].upper()}{words[1:]}.", 92, break_on_hyphens=False)
        return (
            f"{self.name} : {self.form.type_name}, {default}\n{textwrap.indent(sentence, ' ' * 4)}"
        )


def option(
    default: Any, form: Form, help: str, *, flag: str | None = "", group: str | None = None
) -> Any:
    """A field of an `Options` class. Its flag follows from its name, unless one is given."""
    return field(
        default=default, metadata={"form": form, "help": help, "flag": flag, "group": group}
    )


@dataclass(frozen=True, kw_only=True)
class Options:
    """Checks itself when made, so that mistakes show before a cluster starts."""

    def __post_init__(self) -> None:
        for each in self.described():
            value = getattr(self, each.name)
            if value is not None or each.default is not None or "action" in each.form.settings:
                object.__setattr__(self, each.name, each.form.clean(each.label, value))

    @classmethod
    def described(cls) -> list[Option]:
        found = []
        for each in fields(cls):
            described = Option(each.name, each.default, **each.metadata)
            if described.flag == "":
                described = replace(described, flag="--" + each.name.replace("_", "-"))
            found.append(described)
        return found

    def located(self, columns: Sequence[Any]) -> Self:
        """With column names spelt as the table spells them."""
        found = {}
        for each in self.described():
            if (value := getattr(self, each.name)) is not None:
                try:
                    found[each.name] = each.form.locate(value, columns)
                except MissingColumn as error:
                    raise MissingColumn(f"{each.label}: {error}", error.column) from None
        return replace(self, **found)

    def names_column(self, name: str, among: Sequence[str] | None = None) -> bool:
        """Whether any option, or any of those `among`, names this column."""
        for each in self.described():
            takes_columns = str(each.form.settings.get("metavar")).startswith("COLUMN")
            if takes_columns and (among is None or each.name in among):
                for value in as_list(getattr(self, each.name)):
                    if match_column(str(value).split(","), name):
                        return True
        return False

    def shown(self) -> dict[str, Any]:
        """Those that say anything, for a report."""
        return {
            each.name: value
            for each in self.described()
            if (value := getattr(self, each.name)) is not False
            and (as_list(value) or each.default is not None)
        }


def taking(
    options: Callable[P, Described],
) -> Callable[[Callable[[Input, Described], Result]], Callable[Concatenate[Input, P], Result]]:
    """Turn `job(data, options)` into a function that takes each option as a keyword.

    In its docstring, `{options}` becomes an entry for each.
    """

    def decorate(job: Any) -> Any:
        signature = inspect.signature(job)
        first = next(iter(signature.parameters.values()))
        keywords = inspect.signature(options).parameters.values()
        signature = signature.replace(parameters=[first, *keywords])

        @wraps(job)
        def public(*args: Any, **kwargs: Any) -> Any:
            given = signature.bind(*args, **kwargs).arguments
            return job(given.pop(first.name), options(**given))  # type: ignore[call-arg]

        public.__signature__ = signature  # type: ignore[attr-defined]
        entries = "\n".join(each.numpydoc() for each in options.described())  # type: ignore[attr-defined]
        public.__doc__ = (inspect.getdoc(job) or "").replace("{options}", entries)
        return public

    return decorate


def checking(check: Callable[..., Any], *limits: Any) -> Callable[[str, Any], Any]:
    return lambda label, value: check(label, value, *limits) or value


def whole(least: int, metavar: str = "N") -> Form:
    return Form(
        {"type": int, "metavar": metavar},
        checking(check_whole, least),
        stored=NUMBER,
        type_name="int",
    )


def between(metavar: str, *limits: float) -> Form:
    return Form(
        {"type": float, "metavar": metavar},
        checking(check_between, *limits),
        stored=NUMBER,
        type_name="float",
    )


def choice(*choices: str) -> Form:
    return Form(
        {}, checking(check_choice, choices), type_name=f"{{{', '.join(map(repr, choices))}}}"
    )


def text(metavar: str) -> Form:
    return Form({"metavar": metavar})


def column(remedy: str = "") -> Form:
    return Form({"metavar": "COLUMN"}, locate=lambda name, all: find_column(all, name, remedy))


def pairs(what: str, several: bool) -> Form:
    """Column to a value, or to `several`. As a flag, COLUMN=VALUE."""
    return Form(
        {"action": "append", "type": _pair, "metavar": f"COLUMN={what}"},
        partial(_by_column, several),
        lambda given, columns: {find_column(columns, name): v for name, v in given.items()},
        replace(TABLE, sample=f'{{{{ COLUMN = "{what}" }}}}'),
        "dict",
    )


class _Pair(tuple[str, str]):
    pass


def _pair(typed: str) -> _Pair:
    name, equals, value = typed.rpartition("=")
    if not equals or not name or not value:
        raise ArgumentTypeError(f"{typed!r} is not of the form COLUMN=VALUE")
    return _Pair((name, value))


def _by_column(several: bool, label: str, given: Any) -> dict[Any, Any]:
    if all(isinstance(each, _Pair) for each in as_list(given)):
        found: dict[Any, Any] = {}
        for name, value in as_list(given):
            found[name] = [*found.get(name, []), value] if several else value
        return found
    if not isinstance(given, Mapping):
        raise InputError(f"{label} must map columns to values, not be {given!r}.")
    for name, value in given.items():
        values = as_list(value) if several else [value]
        if isinstance(value, Mapping) or any(isinstance(each, list | dict) for each in values):
            wanted = "a value or a list of values" if several else "one value"
            raise InputError(f"{label} must give {name!r} {wanted}, not {value!r:.80}.")
    return {name: as_list(value) if several else value for name, value in given.items()}


def _columns(given: list[Any], columns: Sequence[Any]) -> list[Any]:
    """Names may also be joined by commas."""
    lists = ([item] if match_column(columns, item) else str(item).split(",") for item in given)
    return list(dict.fromkeys(find_column(columns, n) for names in lists for n in names if n))


def _listed(label: str, values: Any) -> list[Any]:
    return as_list(values)


SWITCH = Form({"action": "store_true"}, stored=TRUTH, type_name="bool")
YES_OR_NO = Form({"action": BooleanOptionalAction}, stored=TRUTH, type_name="bool")
RISK = Form(
    {"type": float, "metavar": "RISK"}, checking(check_share), stored=NUMBER, type_name="float"
)
VALUES = Form(
    {"action": "append", "metavar": "VALUE"},
    _listed,
    stored=replace(NAMES, types=(list, str, int, float, bool)),
    type_name="value or list",
)
COLUMNS = Form(
    {"action": "extend", "nargs": "+", "metavar": "COLUMN"},
    _listed,
    _columns,
    NAMES,
    "str or list of str",
)
