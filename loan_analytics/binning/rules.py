"""The analyst's rules for binning a column. It imports nothing slow."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any

from loan_analytics.columns import as_list, find_column, match_column
from loan_analytics.errors import (
    InputError,
    check_between,
    check_choice,
    check_switch,
    check_whole,
    listing,
    nearest,
)

TRENDS = ["rising", "falling", "peak", "valley"]
DERIVATIONS = ["ratio", "difference", "days", "months"]
_TREATMENTS = ["own", "neutral", "worst"]


@dataclass(frozen=True)
class Rule:
    edges: tuple[float, ...] | None = None
    groups: tuple[tuple[Any, ...], ...] | None = None
    trend: str | None = None
    max_bins: int | None = None
    min_share: float | None = None
    blank: str = "own"
    other: str = "own"
    keep: bool = False
    reason: str | None = None
    derived: tuple[str, str, str] | None = None  # how, and from which two columns

    @property
    def gives_bins(self) -> bool:
        return self.edges is not None or self.groups is not None


_KEYS = [each.name for each in fields(Rule) if each.name != "derived"] + DERIVATIONS


def read_rules(rules: Any) -> dict[str, Rule]:
    if rules is not None and not isinstance(rules, Mapping):
        raise InputError(
            "rules must map columns to their rules, as in {'age': {'trend': 'falling'}}."
        )
    return {name: _read_rule(f"rules.{name}", given) for name, given in (rules or {}).items()}


def locate_rules(rules: Any, columns: Iterable[Any]) -> dict[str, dict[str, Any]]:
    """The same rules, with column names spelt as the table spells them."""
    columns, located = list(columns), {}
    for name, rule in read_rules(rules).items():
        given = dict(rules[name])
        if rule.derived is None:
            name = find_column(columns, name, "It is named in the rules.")
        elif not isinstance(name, str) or match_column(columns, name) is not None:
            raise InputError(f"rules.{name} defines a new column, so it needs a name of its own.")
        else:
            how, *inputs = rule.derived
            given[how] = [find_column(columns, n, f"rules.{name}.{how} names it.") for n in inputs]
        if name in located:
            raise InputError(f"The rules name the column {name!r} twice. Join the two.")
        located[name] = given
    return located


def _read_rule(where: str, given: Any) -> Rule:
    if not isinstance(given, Mapping):
        raise InputError(f"{where} must map keys such as 'edges' to values, not be {given!r}.")
    for key in given:
        if key not in _KEYS:
            hint = nearest(key, _KEYS) or f" The keys are {listing(_KEYS, 20)}."
            raise InputError(f"{where} has the unknown key {key!r}.{hint}")
    given = {key: value for key, value in given.items() if value is not None}
    for one, *others in (["edges", "groups"], ["groups", "trend", *DERIVATIONS]):
        if one in given and (clash := [key for key in others if key in given]):
            raise InputError(f"{where}: {one} and {clash[0]} do not go together. Remove one.")
    if len(hows := [how for how in DERIVATIONS if how in given]) > 1:
        raise InputError(f"{where} can be defined one way only, not by {listing(hows)}.")
    return Rule(
        **{
            "derived" if key in hows else key: _read_value(f"{where}.{key}", key, value)
            for key, value in given.items()
        }
    )


def _read_value(where: str, key: str, value: Any) -> Any:
    if key == "edges":
        return _edges(where, value)
    if key == "groups":
        return _groups(where, value)
    if key in DERIVATIONS:
        if len(inputs := as_list(value)) != 2 or not all(isinstance(n, str) for n in inputs):
            raise InputError(f"{where} must name two columns, as [a, b], not {value!r}.")
        return key, *inputs
    if key == "max_bins":
        check_whole(where, value, 1)
    elif key == "min_share":
        check_between(where, value, 0, 1)
    elif key == "keep":
        check_switch(where, value)
    elif key == "reason":
        if not isinstance(value, str) or not value.strip():
            raise InputError(f"{where} must be some words, not {value!r}.")
    else:
        check_choice(where, value, TRENDS if key == "trend" else _TREATMENTS)
    return value


def _edges(where: str, given: Any) -> tuple[float, ...]:
    try:
        edges = sorted(float(e if isinstance(e, Real) else str(e)) for e in as_list(given))
    except ValueError:
        edges = [math.nan]
    if len(set(edges)) != len(edges) or any(map(math.isnan, edges)):
        raise InputError(f"{where} must be distinct numbers, such as [10, 20], not {given!r}.")
    return tuple(filter(math.isfinite, edges))


def _groups(where: str, given: Any) -> tuple[tuple[Any, ...], ...]:
    groups = as_list(given)
    if not all(isinstance(group, list | tuple) and group for group in groups):
        raise InputError(
            f"{where} must be lists of categories, such as [['OWN', 'MORTGAGE'], ['RENT']], not "
            f"{given!r}."
        )
    return tuple(map(tuple, groups))
