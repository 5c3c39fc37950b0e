"""What a model reads from a table, and how its features follow from a history."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from loan_analytics.core.columns import find_columns, match_column
from loan_analytics.core.errors import InputError, listing
from loan_analytics.core.values import key_of, numeric_codes, spell
from loan_analytics.reading.dates import DateStyle

# How features follow from a history's rows. A model stores this, and never the rows.


@dataclass(frozen=True)
class Feature:
    name: str
    aggregate: str  # a key of `AGGREGATES`
    column: str | None = None  # None for the rows themselves, whose value is their age
    category: str | None = None  # of a share
    window: float | None = None


@dataclass(frozen=True)
class HistoryDefinition:
    application_key: str
    key: str
    time: str | None
    as_of: str | None
    as_of_style: DateStyle | None  # None unless it holds dates
    rules: dict[str, list[str]]  # each derived column: how, and from which two columns
    special_codes: dict[str, list[str]]  # read as blanks
    unit: str = ""  # of windows and ages: "days", "months", or none for the column's own
    dates: dict[str, DateStyle] = field(default_factory=dict)  # the columns that hold them
    text: list[str] = field(default_factory=list)  # the columns that hold words
    features: list[Feature] = field(default_factory=list)
    more_keys: list[str] = field(default_factory=list)  # further columns of the key, in both tables
    distinct: bool = False  # rows that repeat each other count once
    known: dict[str, list[str]] = field(default_factory=dict)  # all values of a list of codes
    reading: dict[str, Any] = field(default_factory=dict)  # the options that its files needed

    @property
    def names(self) -> list[str]:
        return [feature.name for feature in self.features]

    @property
    def application_columns(self) -> list[str]:
        return [
            name for name in (self.application_key, *self.more_keys, self.as_of) if name is not None
        ]

    @property
    def keys(self) -> list[str]:
        return [self.key, *self.more_keys]

    def check_known(self, column: str, values: Iterable[Any]) -> None:
        """Refuse a new code, which would pass for none of the known ones."""
        known = {"", *self.known[column]}
        words = (each for each in values if key_of(each) not in known)
        if new := sorted(spell(each) for each in words if not len(numeric_codes([each]))):
            raise InputError(
                f"The history's {column!r} has {listing(new)}, where training had only "
                f"{listing(self.known[column])}. Write it as in training, or fit again.",
                "unfamiliar",
            )

    @property
    def columns(self) -> list[str]:
        """List the history's columns that the features need, apart from its key."""
        used = [name for each in self.features for name in self.sources(each.column)]
        return list(dict.fromkeys([*self.sources(self.time), *used]))

    def sources(self, column: str | None) -> list[str]:
        """Give the raw columns behind a column."""
        if column is None:
            return []
        return self.rules[column][1:] if column in self.rules else [column]

    def dates_behind(self, column: str | None) -> list[str]:
        """List the dates that must be before an application's `as_of`, or the column is blank."""
        if self.as_of_style is None:
            return []
        return [name for name in self.sources(column) if name in self.dates]

    def styles_for(self, rule: str) -> tuple[DateStyle, ...]:
        """Give the styles of the two dates that a rule spans. A rule on numbers has none."""
        how, *inputs = self.rules[rule]
        return tuple(self.dates[name] for name in inputs if how in ("days", "months"))

    def counts_days(self, column: str | None) -> bool:
        """Tell whether a column holds dates, which count as the days before `as_of`."""
        return self.as_of_style is not None and column in self.dates

    def within(self, names: Collection[str]) -> Self:
        """Keep only these features, and what they need."""
        features = [each for each in self.features if each.name in names]
        used = {each.column for each in features}
        rules = {name: rule for name, rule in self.rules.items() if name in used}
        columns = replace(self, features=features).columns
        return replace(
            self,
            features=features,
            rules=rules,
            special_codes={n: codes for n, codes in self.special_codes.items() if n in columns},
            dates={name: style for name, style in self.dates.items() if name in columns},
            text=[name for name in self.text if name in columns],
            known={name: keys for name, keys in self.known.items() if name in columns},
        )

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Self:
        """Rebuild a definition from what `dataclasses.asdict` made of it."""
        own: dict[str, Any] = {
            "as_of_style": state["as_of_style"] and DateStyle(**state["as_of_style"]),
            "dates": {name: DateStyle(**style) for name, style in state["dates"].items()},
            "features": [Feature(**each) for each in state["features"]],
        }
        return cls(**state | own)


# Every aggregate, declared once.
#
# A frame, a list of dicts and SQL each reduce a column's values to the same five `Totals`, and a
# feature is one of those, or its ratio to the count.

SECONDS_PER_DAY = 86_400.0
# A database adds in any order. Sums keep this many digits, so that their last bits, which follow
# from the order, cannot take them across the edge of a bin.
SUM_DIGITS = 12
LATEST = "latest"


class Totals(NamedTuple):
    """Five totals of the values that are not blank. Each is a number, an array or some SQL."""

    rows: Any
    sum: Any
    min: Any
    max: Any
    last: Any  # from the latest time, and the largest if several tie


class Aggregate(NamedTuple):
    total: str  # a field of `Totals`
    words: str
    averaged: bool = False  # the total is divided by the rows
    windowed: bool = True


OF_ROWS = {
    "count": Aggregate("rows", "the number of rows in {history}"),
    "since_last": Aggregate("min", "the {unit} since the latest row in {history}", windowed=False),
    "since_first": Aggregate("max", "the {unit} since the first row in {history}", windowed=False),
}
OF_NUMBERS = {
    "mean": Aggregate("sum", "the average {column} in {history}", averaged=True),
    "min": Aggregate("min", "the lowest {column} in {history}"),
    "max": Aggregate("max", "the highest {column} in {history}"),
    "sum": Aggregate("sum", "the total {column} in {history}"),
    "last": Aggregate("last", "the latest known {column} in {history}", windowed=False),
}
AGGREGATES = OF_ROWS | OF_NUMBERS
AGGREGATES["share"] = Aggregate(
    "sum", "the share of rows in {history} whose {column} is “{category}”", averaged=True
)
AGGREGATES[LATEST] = Aggregate("last", "the {column} of the latest row in {history}")


def finish(aggregate: str, totals: Totals) -> Any:
    """Compute the feature from totals that are NaN where there are no rows."""
    own = AGGREGATES[aggregate]
    value = getattr(totals, own.total)
    if own.total == "sum":
        size = abs(value) + np.maximum(abs(totals.min), abs(totals.max))
        decimals = SUM_DIGITS - 1 - np.floor(np.log10(size + 1e-200))
        scale = 10.0 ** np.maximum(decimals, 0)
        value = np.floor(value * scale + 0.5) / scale
    return value / totals.rows if own.averaged else value


def as_ages(totals: Totals, now: Any, unit: float) -> Totals:
    """Turn the totals of negated times into totals of how long before `now` they are."""
    ages = ((now + each) / unit for each in (totals.min, totals.max, totals.last))
    return Totals(totals.rows, (totals.rows * now + totals.sum) / unit, *ages)


def in_words(feature: Feature, history: str, definition: HistoryDefinition) -> str:
    """Say what a feature is, as in: the highest days late in “earlier” in the last 90 days."""
    column = (feature.column or "").replace("_", " ")
    if definition.counts_days(feature.column):
        column = f"number of days since {column}"
    words = AGGREGATES[feature.aggregate].words.format(
        history=f"“{history}”",
        column=column,
        category=feature.category,
        unit=definition.unit or f"time, in the units of {definition.time},",
    )
    if feature.window is None:
        return words
    unit = definition.unit or f"units of {definition.time}"
    return f"{words} in the last {spell(feature.window)} {unit}"


def feature_words(histories: Mapping[str, HistoryDefinition]) -> dict[str, str]:
    """Say what each feature of these histories is."""
    return {
        feature.name: in_words(feature, name, history)
        for name, history in histories.items()
        for feature in history.features
    }


@dataclass(frozen=True)
class Inputs:
    """The raw columns that a model needs, and how its training rows were read."""

    columns: list[str]
    text: list[str] = field(default_factory=list)
    special_codes: dict[str, list[str]] = field(default_factory=dict)  # read as blanks
    id: str | None = None
    named: bool = True  # else they came as an array, and are found by position
    typed: bool = True  # else it is not known which of them are text
    # By name, the histories of which some `columns` are features.
    histories: dict[str, "HistoryDefinition"] = field(default_factory=dict)

    def reading(self, columns: Iterable[str]) -> tuple[dict[str, str], dict[str, list[str]]]:
        """Give the `dtypes` and `special_codes` that read a file's columns as they were learnt."""
        columns = list(columns)
        to_come = [each for name in self.histories for each in self._lacking(name, columns)]
        wanted = [name for name in self.columns if name not in to_come]
        found = dict(zip(wanted, find_columns(columns, wanted), strict=True))
        types = {own: "text" if name in self.text else "float" for name, own in found.items()}
        types = types if self.typed else dict.fromkeys(types, "")
        return types, {found[n]: codes for n, codes in self.special_codes.items() if n in found}

    def to_compute(self, columns: Iterable[str], given: Any) -> dict[str, Any]:
        """Pick the `given` histories that it uses. The features of others must be columns."""
        given = {} if given is None else given
        if not isinstance(given, Mapping):
            raise InputError("history must map each name to its rows, as in {'earlier': rows}.")
        for name in self.histories:
            if name not in given and (lacking := self._lacking(name, columns)):
                raise InputError(
                    f"The model needs the history {name!r}, for {listing(lacking, 3)}. Give its "
                    f"rows with `history`, under the name {name}, or give the "
                    "applications those columns."
                )
        return {name: given[name] for name in self.histories if name in given}

    def _lacking(self, history: str, columns: Iterable[str]) -> list[str]:
        return [n for n in self.histories[history].names if match_column(columns, n) is None]
