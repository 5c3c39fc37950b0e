"""The analyst's rules for binning a column. It imports nothing slow."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from numbers import Real
from typing import Any

from loan_analytics.core.columns import BLANK, as_list, find_column, match_column
from loan_analytics.core.errors import (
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
ALL_COLUMNS = "*"
MAX_CATEGORIES = 250  # that stand by themselves
_FOR_ALL_COLUMNS = ["max_bins", "min_share", "min_defaults", "blank", "other"]
_TREATMENTS = ["own", "neutral", "worst"]


@dataclass(frozen=True)
class Rule:
    edges: tuple[float, ...] | None = None
    groups: tuple[tuple[Any, ...], ...] | None = None
    order: tuple[Any, ...] | None = None
    trend: str | None = None
    max_bins: int | None = None
    min_share: float | None = None
    min_defaults: int | None = None
    blank: str = "own"
    other: str = "own"
    keep: bool = False
    reason: str | None = None
    reasons: dict[str, str] = field(default_factory=dict)  # for the blank and for special codes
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
    found = {name: _read_rule(f"rules.{name}", given) for name, given in (rules or {}).items()}
    for key in _given((rules or {}).get(ALL_COLUMNS, {})):
        if key not in _FOR_ALL_COLUMNS:
            raise InputError(
                f'rules."*" can hold only {listing(_FOR_ALL_COLUMNS)}. Give {key} to a column.'
            )
    return found


def rule_of(rules: Mapping[str, Any], name: str) -> Rule:
    """A column's own rule, with those for all columns where it says nothing."""
    given = _given(rules.get(ALL_COLUMNS, {})) | _given(rules.get(name, {}))
    return _read_rule(f"rules.{name}", given)


def locate_rules(rules: Any, columns: Iterable[Any]) -> dict[str, dict[str, Any]]:
    """The same rules, with column names spelt as the table spells them."""
    columns, located = list(columns), {}
    for name, rule in read_rules(rules).items():
        given = dict(rules[name])
        if name == ALL_COLUMNS:
            pass
        elif rule.derived is None:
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
    given = _given(given)
    for one in ("groups", "order"):
        if one in given and (clash := [key for key in ("edges", *DERIVATIONS) if key in given]):
            raise InputError(f"{where}: {clash[0]} and {one} do not go together. Remove one.")
    if len(hows := [how for how in DERIVATIONS if how in given]) > 1:
        raise InputError(f"{where} can be defined one way only, not by {listing(hows)}.")
    return Rule(
        **{
            "derived" if key in hows else key: _read_value(f"{where}.{key}", key, value)
            for key, value in given.items()
        }
    )


def _given(rule: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in rule.items() if value is not None}


def _read_value(where: str, key: str, value: Any) -> Any:
    if key == "edges":
        return _edges(where, value)
    if key == "groups":
        return _groups(where, value)
    if key == "order":
        return _order(where, value)
    if key == "reasons":
        if not isinstance(value, Mapping):
            raise InputError(f"{where} must map {BLANK!r} or codes to words, not be {value!r}.")
        return {c: _read_value(f"{where}.{c}", "reason", words) for c, words in value.items()}
    if key in DERIVATIONS:
        if len(inputs := as_list(value)) != 2 or not all(isinstance(n, str) for n in inputs):
            raise InputError(f"{where} must name two columns, as [a, b], not {value!r}.")
        return key, *inputs
    if key == "max_bins":
        check_whole(where, value, 1)
    elif key == "min_defaults":
        check_whole(where, value, 0)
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


def _order(where: str, given: Any) -> tuple[Any, ...]:
    order = as_list(given)
    nested = any(isinstance(each, list | tuple | Mapping) for each in order)
    if nested or isinstance(given, set) or BLANK in order or not 1 < len(order) <= MAX_CATEGORIES:
        raise InputError(
            f"{where} must list 2 to {MAX_CATEGORIES} categories, such as ['low', 'mid', 'high'], "
            f"and no blank; not {given!r:.80}."
        )
    return tuple(order)


def _groups(where: str, given: Any) -> tuple[tuple[Any, ...], ...]:
    groups = as_list(given)
    if not all(isinstance(group, list | tuple) and group for group in groups):
        raise InputError(
            f"{where} must be lists of categories, such as [['OWN', 'MORTGAGE'], ['RENT']], not "
            f"{given!r}."
        )
    return tuple(map(tuple, groups))
