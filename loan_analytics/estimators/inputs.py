"""What a model reads from a table. It imports nothing slow."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from loan_analytics.core.columns import find_columns, match_column
from loan_analytics.core.errors import InputError, listing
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

    @property
    def names(self) -> list[str]:
        return [feature.name for feature in self.features]

    @property
    def application_columns(self) -> list[str]:
        return [name for name in (self.application_key, self.as_of) if name is not None]

    @property
    def columns(self) -> list[str]:
        """Those of the history that the features need, apart from its key."""
        used = [name for each in self.features for name in self.sources(each.column)]
        return list(dict.fromkeys([*self.sources(self.time), *used]))

    def sources(self, column: str | None) -> list[str]:
        """The raw columns behind a column."""
        if column is None:
            return []
        return self.rules[column][1:] if column in self.rules else [column]

    def dates_behind(self, column: str | None) -> list[str]:
        """A column is blank for an application unless all of these are before its `as_of`."""
        if self.as_of_style is None:
            return []
        return [name for name in self.sources(column) if name in self.dates]

    def styles_for(self, rule: str) -> tuple[DateStyle, ...]:
        """Of the dates that a rule takes the time between; none for a rule on numbers."""
        how, *inputs = self.rules[rule]
        return tuple(self.dates[name] for name in inputs if how in ("days", "months"))

    def counts_days(self, column: str | None) -> bool:
        """Whether it holds dates, which count as the days before `as_of`."""
        return self.as_of_style is not None and column in self.dates

    def within(self, names: Collection[str]) -> Self:
        """With only these features, and what they need."""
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
        )

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Self:
        """From `dataclasses.asdict`."""
        own: dict[str, Any] = {
            "as_of_style": state["as_of_style"] and DateStyle(**state["as_of_style"]),
            "dates": {name: DateStyle(**style) for name, style in state["dates"].items()},
            "features": [Feature(**each) for each in state["features"]],
        }
        return cls(**state | own)


@dataclass(frozen=True)
class Inputs:
    """The raw columns that a model needs, and how its training rows were read."""

    columns: list[str]
    text: list[str] = field(default_factory=list)
    special_codes: dict[str, list[str]] = field(default_factory=dict)  # read as blanks
    id: str | None = None
    named: bool = True  # else they came as an array, and are found by position
    # By name, the histories of which some `columns` are features.
    histories: dict[str, "HistoryDefinition"] = field(default_factory=dict)

    def reading(self, columns: Iterable[str]) -> tuple[dict[str, str], dict[str, list[str]]]:
        """The `dtypes` and `special_codes` for a file: as it learnt each, however they look now."""
        columns = list(columns)
        to_come = [each for name in self.histories for each in self._lacking(name, columns)]
        wanted = [name for name in self.columns if name not in to_come]
        found = dict(zip(wanted, find_columns(columns, wanted), strict=True))
        types = {own: "text" if name in self.text else "float" for name, own in found.items()}
        return types, {found[n]: codes for n, codes in self.special_codes.items() if n in found}

    def to_compute(self, columns: Iterable[str], given: Any) -> dict[str, Any]:
        """Those of the `given` histories that it uses. The features of others must be columns."""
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
