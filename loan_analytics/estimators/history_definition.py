"""How features follow from a history's rows. A model stores this, and never the rows."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any, Self

from loan_analytics.core.dates import DateStyle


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
