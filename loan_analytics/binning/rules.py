"""The analyst's rules for binning a column. It imports nothing slow."""

import math
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, model_validator

from loan_analytics.core.columns import BLANK, as_list, find_column, match_column
from loan_analytics.core.errors import InputError, listing
from loan_analytics.core.options import Count, Options, Share, Typed, Whole, option

DERIVATIONS = ["ratio", "difference", "days", "months"]
ALL_COLUMNS = "*"
MAX_CATEGORIES = 250  # that stand by themselves
_FOR_ALL_COLUMNS = ["max_bins", "min_share", "min_defaults", "blank", "other"]


def _distinct_edges(edges: tuple[float, ...]) -> tuple[float, ...]:
    if len(set(edges)) != len(edges) or any(map(math.isnan, edges)):
        raise ValueError("must be distinct numbers, such as [10, 20]")
    return tuple(sorted(filter(math.isfinite, edges)))


def _order(given: Any) -> list[Any]:
    order = as_list(given)
    nested = any(isinstance(each, list | tuple | Mapping) for each in order)
    if nested or isinstance(given, set) or BLANK in order or not 1 < len(order) <= MAX_CATEGORIES:
        raise ValueError(f"must list 2 to {MAX_CATEGORIES} categories in order, and no blank")
    return order


def _groups(given: Any) -> list[Any]:
    if not all(isinstance(group, list | tuple) and group for group in as_list(given)):
        raise ValueError("must be lists of categories, such as [['OWN', 'MORTGAGE'], ['RENT']]")
    return as_list(given)


def _two_columns(given: Any) -> list[str]:
    if len(names := as_list(given)) != 2 or not all(isinstance(name, str) for name in names):
        raise ValueError("must name two columns, as [a, b]")
    return names


def _some_words(words: str) -> str:
    if not words.strip():
        raise ValueError("must be some words")
    return words


Edges = Annotated[tuple[float, ...], BeforeValidator(as_list), AfterValidator(_distinct_edges)]
TwoColumns = Annotated[tuple[str, str], BeforeValidator(_two_columns)]
Words = Annotated[str, AfterValidator(_some_words)]
Groups = Annotated[tuple[tuple[Any, ...], ...], BeforeValidator(_groups)]
Order = Annotated[tuple[Any, ...], BeforeValidator(_order)]
Treatment = Literal["own", "neutral", "worst"]


class Rule(Options):
    """What the analyst says of one column."""

    edges: Edges | None = option(None, "the numbers at which its ranges start")
    groups: Groups | None = option(None, "its lists of categories, of which one may be '(blank)'")
    order: Order | None = option(None, "its categories in order, so that only neighbours merge")
    trend: Literal["rising", "falling", "peak", "valley"] | None = option(
        None, "how risk moves as it grows: rising, falling, peak or valley"
    )
    max_bins: Count | None = option(None, "the most bins to learn")
    min_share: Share | None = option(None, "the least share of the rows in a learnt bin")
    min_defaults: Whole | None = option(None, "the fewest defaults in a learnt bin")
    blank: Treatment = option("own", "what a blank earns: its own points, neutral or the worst")
    other: Treatment = option("own", "the same for a rare or unseen category")
    keep: bool = option(False, "force it onto the card")
    reason: Words | None = option(None, "its words in the reasons; columns may share them")
    reasons: dict[Any, Words] = option({}, "the words for '(blank)' and for each special code")
    ratio: TwoColumns | None = option(None, "derive it from [a, b], as a divided by b")
    difference: TwoColumns | None = option(None, "derive it as a less b")
    days: TwoColumns | None = option(None, "derive it as the days from a to b")
    months: TwoColumns | None = option(None, "derive it as the whole months from a to b")

    @model_validator(mode="after")
    def _check_keys_agree(self) -> Self:
        hows = [how for how in DERIVATIONS if getattr(self, how)]
        of_numbers = self.edges is not None or hows
        if len(hows) > 1:
            raise ValueError("can define a column in one way only")
        if of_numbers and (self.groups is not None or self.order is not None):
            raise ValueError("must have the keys for numbers or those for categories")
        return self

    @property
    def derived(self) -> tuple[str, str, str] | None:
        """Tell how the column is worked out, and from which two others."""
        found: Any = ((how, *inputs) for how in DERIVATIONS if (inputs := getattr(self, how)))
        return next(found, None)

    @property
    def gives_bins(self) -> bool:
        return self.edges is not None or self.groups is not None


def read_rules(rules: Any) -> dict[str, Rule]:
    if rules is not None and not isinstance(rules, Mapping):
        raise InputError("`rules` must map columns to rules, as in {'age': {'trend': 'falling'}}.")
    found = {name: Rule.given(_given(own), f"rules.{name}") for name, own in (rules or {}).items()}
    for key in _given((rules or {}).get(ALL_COLUMNS, {})):
        if key not in _FOR_ALL_COLUMNS:
            raise InputError(
                f'rules."*" can hold only {listing(_FOR_ALL_COLUMNS)}. Give {key} to a column.'
            )
    return found


def _checked(rules: Any) -> Any:
    read_rules(rules)
    return rules or {}


Rules = Annotated[Any, AfterValidator(_checked), Typed("", "dict")]


def rule_of(rules: Mapping[str, Any], name: str) -> Rule:
    """Give a column's own rule, with those for all columns where it says nothing."""
    given = _given(rules.get(ALL_COLUMNS, {})) | _given(rules.get(name, {}))
    return Rule.given(given, f"rules.{name}")


def locate_rules(rules: Any, columns: Iterable[Any]) -> dict[str, dict[str, Any]]:
    """Give the same rules, with column names spelt as the table spells them."""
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


def _given(rule: Any) -> Any:
    """Drop the keys whose value is None. What is no mapping is left for `Rule` to refuse."""
    return {k: v for k, v in rule.items() if v is not None} if isinstance(rule, Mapping) else rule
