"""A job's options are the fields of a pydantic model, and are described nowhere else.

Its flags, the keys of its config file, its function's signature and its docstring all follow from
those fields. Messages name an option in backticks, which a command shows as the flag. This module
imports neither dask nor pandas, so that `--help` is quick.
"""

import inspect
import textwrap
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import (
    Annotated,
    Any,
    Concatenate,
    Generic,
    Literal,
    NamedTuple,
    ParamSpec,
    Self,
    TypeVar,
    Union,
    cast,
    get_args,
    get_origin,
    overload,
)

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from loan_analytics.core.columns import as_list, find_column, match_column
from loan_analytics.core.errors import InputError, MissingColumn, nearest
from loan_analytics.core.overwriting import job_files
from loan_analytics.core.urls import is_url, public_url

P = ParamSpec("P")
Returned = TypeVar("Returned")
Mark = TypeVar("Mark")


class Typed(NamedTuple):
    """How options of a type are typed as flags, and what a docstring calls that type."""

    placeholder: str
    type_name: str = "str"
    several: Literal["repeated", "spaced", None] = None
    parse: Callable[[Any], Any] | None = None  # from what was typed to the option's value


class NamesColumns(NamedTuple):
    """Marks a type that names columns. `locate(value, columns)` spells them as the table does."""

    locate: Callable[[Any, Sequence[Any]], Any]


class Option(NamedTuple):
    """What a field of `Options` says of itself."""

    name: str
    default: Any
    help: str
    flag: str | None  # None for an option that cannot be typed on a command line
    group: str | None
    typed: Typed
    names_columns: NamesColumns | None

    @property
    def sentence(self) -> str:
        return f"{self.help[0].upper()}{self.help[1:]}."

    def numpydoc(self) -> str:
        default = f", default {self.default!r}" if as_list(self.default) else ", optional"
        words = textwrap.indent(textwrap.fill(self.sentence, 92, break_on_hyphens=False), "    ")
        return f"{self.name} : {self.typed.type_name}{default * (self.default is not ...)}\n{words}"


def option(default: Any, help: str, *, flag: str | None = "", group: str | None = None) -> Any:
    """Describe a field. With `...` it has no default. Its flag follows its name, unless given."""
    return Field(default, description=help, json_schema_extra={"flag": flag, "group": group})


class Checked(BaseModel):
    """A pydantic model of what a user gives. It cannot change, and knows all of its keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    @classmethod
    def given(cls, values: Any, where: str = "") -> Self:
        """Check the values. The error names every option at fault, each after `where`."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            faults = dict.fromkeys(cls._in_words(fault, where) for fault in error.errors())
            raise InputError(" ".join(faults), "bad-option") from None

    @classmethod
    def _in_words(cls, fault: Any, where: str) -> str:
        keys = [key for key in fault["loc"] if isinstance(key, str)]
        name, cause = ".".join(filter(None, [where, *keys])), fault.get("ctx", {}).get("error")
        if isinstance(cause, InputError):
            return str(cause)
        if fault["type"] == "extra_forbidden":
            return f"`{name}` is unknown.{nearest(keys[-1], cls.model_fields)}"
        if fault["type"] == "missing":
            return f"`{name}` is needed: {cls.model_fields[keys[0]].description}."
        wanted = str(cause or fault["msg"].replace("Input should", "must")).split(", unable")[0]
        wanted = wanted.split(" or instance")[0]
        if fault["type"] == "literal_error":
            choices = fault["ctx"]["expected"].split("'")[1::2]
            return f"`{name}` {wanted}, not {fault['input']!r}.{nearest(fault['input'], choices)}"
        return f"`{name}` {wanted}, not {fault['input']!r:.80}."

    def changed(self, **changes: Any) -> Self:
        """Give a copy with these values, which are not checked again."""
        return self.model_copy(update=changes)


class Options(Checked):
    """The options of one job. They are checked when given, so before a cluster starts."""

    @classmethod
    def described(cls) -> dict[str, Option]:
        """Give each option that the job offers, by name."""
        found = {}
        for name, field in cls.model_fields.items():
            extra: Any = field.json_schema_extra
            marks = [*field.metadata, *_marks_within(field.annotation)]
            found[name] = Option(
                name,
                ... if field.is_required() else field.default,
                field.description or "",
                "--" + name.replace("_", "-") if extra["flag"] == "" else extra["flag"],
                extra["group"],
                _last(Typed, marks) or Typed(name.upper()),
                _last(NamesColumns, marks),
            )
        return found

    @classmethod
    def keywords(cls) -> dict[str, Option]:
        """Give all that the function and the command take."""
        return cls.described()

    def located(self, columns: Sequence[Any]) -> Self:
        """Give a copy whose column names are spelt as the table spells them."""
        found = {}
        for name, each in self.described().items():
            if each.names_columns and (value := getattr(self, name)) is not None:
                try:
                    found[name] = each.names_columns.locate(value, columns)
                except MissingColumn as error:
                    raise MissingColumn(f"`{name}`: {error}", error.column) from None
        return self.changed(**found)

    def names_column(self, column: str, among: Sequence[str] | None = None) -> bool:
        """Tell whether any option, or any of those `among`, names this column."""
        return any(
            match_column(str(value).split(","), column)
            for name, each in self.described().items()
            if each.names_columns and (among is None or name in among)
            for value in as_list(getattr(self, name))
        )

    def changes(self) -> dict[str, Any]:
        """Give the options that differ from their defaults."""
        return {n: v for n, o in self.described().items() if (v := getattr(self, n)) != o.default}

    def shown(self) -> dict[str, Any]:
        """Give the options that say anything, for a report."""
        return {
            name: _as_shown(value)
            for name, each in self.described().items()
            if (value := getattr(self, name)) is not False
            and (as_list(value) or as_list(each.default))
        }


def _as_shown(value: Any) -> Any:
    """A report shows no row of a frame that was given as an option."""
    if isinstance(value, Mapping):
        return {key: _as_shown(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_as_shown, value))
    return "given" if hasattr(value, "columns") else public_url(value) if is_url(value) else value


def _marks_within(annotation: Any) -> list[Any]:
    """Find the marks of `Column` in `Column | None`."""
    parts = get_args(annotation) if get_origin(annotation) is Union else ()
    return [mark for part in parts for mark in getattr(part, "__metadata__", ())]


def _last(kind: type[Mark], marks: list[Any]) -> Mark | None:
    return next((mark for mark in reversed(marks) if isinstance(mark, kind)), None)


def documented(options: Any) -> Callable[[Returned], Returned]:
    """Show each option as a keyword, in place of the last parameter and of `{options}`."""
    described = options.keywords().values()
    keyword, needed = inspect.Parameter.KEYWORD_ONLY, inspect.Parameter.empty

    def decorate(public: Any) -> Any:
        signature = inspect.signature(public)
        *parameters, _ = signature.parameters.values()
        for each in described:
            default = needed if each.default is ... else each.default
            parameters.append(inspect.Parameter(each.name, keyword, default=default))
        public.__signature__ = signature.replace(parameters=parameters)
        entries = "\n".join(each.numpydoc() for each in described)
        public.__doc__ = (inspect.getdoc(public) or "").replace("{options}", entries)
        return public

    return decorate


class _Taking(Generic[P]):
    """Types a decorated job: its one or two inputs, and then its options as keywords."""

    @overload
    def __call__(
        self, job: Callable[[Any, Any], Returned]
    ) -> Callable[Concatenate[Any, P], Returned]: ...
    @overload
    def __call__(
        self, job: Callable[[Any, Any, Any], Returned]
    ) -> Callable[Concatenate[Any, Any, P], Returned]: ...
    def __call__(self, job: Any) -> Any: ...


def taking(options: Callable[P, Options]) -> _Taking[P]:
    """Turn `job(data, options)`, which stays as `__wrapped__`, into one that takes keywords."""
    model: Any = options

    def decorate(job: Callable[..., Any]) -> Any:
        *first, _ = inspect.signature(job).parameters

        @wraps(job)
        def public(*data: Any, **given: Any) -> Any:
            named = {name: given.pop(name) for name in first if name in given}
            with job_files():
                return job(*data, **named, options=model.given(given))

        return documented(model)(public)

    return cast(_Taking[P], decorate)


# The types of options.


def _plain_number(value: Any) -> Any:
    if isinstance(value, bool) or "timedelta" in type(value).__name__.lower():
        raise ValueError("must be a plain number")
    return value


def _single_values(given: Any) -> list[Any]:
    if isinstance(given, Mapping) or any(isinstance(v, list | dict) for v in as_list(given)):
        raise ValueError("must be a value or a list of values")
    return as_list(given)


def split_at_commas(given: Any) -> list[Any]:
    """Take several values from a list, whose texts may each hold some with commas between."""
    parts = (each.split(",") if isinstance(each, str) else [each] for each in as_list(given))
    return [value for part in parts for value in part if value != ""]


def from_pairs(typed: list[str]) -> dict[str, list[str]]:
    """Gather the values of each name from flags such as COLUMN=VALUE."""
    found: dict[str, list[str]] = {}
    for name, _, value in (each.rpartition("=") for each in typed):
        if not name or not value:
            raise ValueError(f"{name or value!r} lacks one side of its =")
        found.setdefault(name, []).append(value)
    return found


def _locate_each(names: list[Any], columns: Sequence[Any]) -> list[Any]:
    lists = ([name] if match_column(columns, name) else split_at_commas(name) for name in names)
    return list(dict.fromkeys(find_column(columns, name) for each in lists for name in each))


def _locate_keys(given: Mapping[str, Any], columns: Sequence[Any]) -> dict[str, Any]:
    return {find_column(columns, name): value for name, value in given.items()}


def _or_empty(given: Any) -> Any:
    return {} if given is None else given


Switch = Annotated[bool, Typed("", "bool")]
Whole = Annotated[int, Field(ge=0), BeforeValidator(_plain_number), Typed("N", "int")]
Count = Annotated[int, Field(ge=1), BeforeValidator(_plain_number), Typed("N", "int")]
_NUMBER = BeforeValidator(_plain_number), Typed("NUMBER", "float")
Number = Annotated[float, Field(allow_inf_nan=False), *_NUMBER]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False), *_NUMBER]
Share = Annotated[float, Field(gt=0, lt=1), *_NUMBER, Typed("SHARE", "float")]
Risk = Annotated[float, Field(ge=0, le=1), *_NUMBER, Typed("RISK", "float")]
Numbers = Annotated[
    Sequence[Number], BeforeValidator(split_at_commas), Typed("NUMBER", "list of float", "spaced")
]
Values = Annotated[
    Any, BeforeValidator(_single_values), Typed("VALUE", "value or list", "repeated")
]
Column = Annotated[str, Typed("COLUMN"), NamesColumns(lambda name, all: find_column(all, name))]
Columns = Annotated[
    Sequence[str],
    BeforeValidator(as_list),
    Typed("COLUMN", "str or list of str", "spaced"),
    NamesColumns(_locate_each),
]
MAPPING = BeforeValidator(_or_empty)
BY_COLUMN = MAPPING, NamesColumns(_locate_keys)
Codes = Annotated[
    dict[Any, Values], *BY_COLUMN, Typed("COLUMN=VALUE", "dict", "repeated", from_pairs)
]
