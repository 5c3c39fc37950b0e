"""The options of `lifetime`: the loans' ages, and those of a study that apply."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any

from loan_analytics.core.columns import as_list
from loan_analytics.core.options import Column, Columns, Number, Option, Positive, Typed, option
from loan_analytics.histories.options import Histories
from loan_analytics.jobs.options import Files, JobOptions
from loan_analytics.study.options import StudyOptions

_OFFERED = """age entry target bad good id labels history group test_size seed stratify by_time
    test_from features drop protected special_codes rules max_columns whole_points base_score pdo"""


class LifetimeOptions(StudyOptions):
    """A study's steps take these. The options that it does not offer keep their defaults."""

    age: Column = option(
        ..., "each loan's age in months when it ended, or was last seen", group="columns"
    )
    entry: Column | None = option(
        None, "its age when it was first seen (default: 0)", group="columns"
    )
    protected: Columns = option([], "keep these columns out in any form", group="models")
    base_score: Number = option(600, "the score of the baseline hazard", group="cards")
    pdo: Positive = option(20, "the points that halve a hazard", group="cards")

    @classmethod
    def described(cls) -> dict[str, Option]:
        return {name: o for name, o in super().described().items() if name in _OFFERED.split()}

    @property
    def ages(self) -> list[str]:
        return [self.age, *as_list(self.entry)]

    def _barred(self) -> dict[str, str]:
        return super()._barred() | dict.fromkeys(self.ages, "the loan's time at risk")

    def needed(self, columns: Sequence[str]) -> list[str]:
        return list(dict.fromkeys([*super().needed(columns), *self.ages]))


def _number_or_name(typed: str) -> float | str:
    try:
        return float(typed)
    except ValueError:
        return typed


LoanTerm = Annotated[Any, Typed("COLUMN|NUMBER", "str or float", parse=_number_or_name)]
_loans = partial(option, group="loans")


class ForecastOptions(JobOptions):
    age: LoanTerm = _loans(..., "each loan's age in months")
    balance: LoanTerm = _loans(..., "what it owes at the end of that age")
    remaining: LoanTerm = _loans(..., "the months that are left of its term")
    lgd: LoanTerm = _loans(..., "the share of the balance that a default loses, such as 0.45")
    rate: LoanTerm = _loans(0, "its yearly interest rate, such as 0.07")
    stress: Positive = option(1, "multiplies the hazard of default")
    id: Column | None = option(None, "the id column (default: the one of the training run)")
    labels: Files = option(None, "the open loans, such as open.parquet, to join by id")
    history: Histories = option({}, "the rows of a history that the model uses")

    @property
    def terms(self) -> list[Any]:
        return [self.age, self.balance, self.remaining, self.lgd, self.rate]

    @property
    def term_columns(self) -> dict[str, str]:
        """Give the named columns' types: text for shares, so that a percent sign shows."""
        types = zip(self.terms, ["float", "float", "float", "text", "text"], strict=True)
        return {term: kind for term, kind in types if isinstance(term, str)}
