"""The options of `lifetime`: the loans' ages, and those of a study that apply."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from loan_analytics.core.columns import as_list
from loan_analytics.core.errors import InputError
from loan_analytics.core.options import COLUMNS, Form, Option, Options, between, column, option
from loan_analytics.histories.options import HISTORIES
from loan_analytics.jobs.options import FILES
from loan_analytics.study.options import StudyOptions

_OFFERED = """age entry target bad good id labels history group test_size seed stratify by_time
    test_from features drop protected special_codes rules max_columns whole_points base_score pdo"""


@dataclass(frozen=True, kw_only=True)
class LifetimeOptions(StudyOptions):
    """A study's steps take it. The options that it does not offer keep their defaults."""

    age: Any = option(
        None, column(), "each loan's age in months when it ended, or was last seen", group="columns"
    )
    entry: str | None = option(
        None, column(), "its age when it was first seen (default: 0)", group="columns"
    )
    protected: Any = option(None, COLUMNS, "keep these columns out in any form", group="models")
    base_score: float = option(
        600, between("POINTS", -float("inf")), "the score of the baseline hazard", group="cards"
    )
    pdo: float = option(20, between("POINTS", 0), "the points that halve a hazard", group="cards")

    def __post_init__(self) -> None:
        object.__setattr__(self, "benchmark", [])
        super().__post_init__()
        if self.age is None:
            raise InputError("Name the column of the loans' ages in months with --age.")

    @classmethod
    def described(cls) -> list[Option]:
        return [each for each in super().described() if each.name in _OFFERED.split()]

    @property
    def ages(self) -> list[str]:
        return [self.age, *as_list(self.entry)]

    def _barred(self) -> dict[str, str]:
        return super()._barred() | dict.fromkeys(self.ages, "the loan's time at risk")

    def needed(self, columns: Sequence[str]) -> list[str]:
        return list(dict.fromkeys([*super().needed(columns), *self.ages]))


# The options of `forecast`.


def _number_or_name(typed: str) -> float | str:
    try:
        return float(typed)
    except ValueError:
        return typed


_TERM = Form({"type": _number_or_name, "metavar": "COLUMN|NUMBER"})
_needed = partial(option, None, Form(_TERM.settings | {"required": True}), group="loans")


@dataclass(frozen=True, kw_only=True)
class ForecastOptions(Options):
    age: Any = _needed("each loan's age in months")
    balance: Any = _needed("what it owes at the end of that age")
    remaining: Any = _needed("the months that are left of its term")
    lgd: Any = _needed("the share of the balance that a default loses, such as 0.45")
    rate: Any = option(0, _TERM, "its yearly interest rate, such as 0.07", group="loans")
    stress: float = option(1, between("FACTOR", 0), "multiplies the hazard of default")
    id: str | None = option(None, column(), "the id column (default: the one of the training run)")
    labels: Any = option(None, FILES, "the open loans, such as open.parquet, to join by id")
    history: Any = option(None, HISTORIES, "the rows of a history that the model uses; repeatable")

    @property
    def terms(self) -> list[Any]:
        return [self.age, self.balance, self.remaining, self.lgd, self.rate]

    @property
    def term_columns(self) -> dict[str, str]:
        """With the type to read each as: text for the fractions, so that a percent sign shows."""
        types = zip(self.terms, ["float", "float", "float", "text", "text"], strict=True)
        return {term: kind for term, kind in types if isinstance(term, str)}
