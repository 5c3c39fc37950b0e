"""The options of `validate`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

from loan_analytics.core.columns import match_column
from loan_analytics.core.errors import InputError
from loan_analytics.core.options import COLUMNS, Form, Options, choice, column, option
from loan_analytics.histories.options import HISTORIES
from loan_analytics.jobs.options import FILES, SAVED_MODEL, LabelOptions

_column = partial(option, group="columns")


@dataclass(frozen=True, kw_only=True)
class ValidationOptions(LabelOptions):
    model: Any = option(
        None, Form(type_name="estimator or path"), "a fitted model, or a saved one", flag=None
    )
    risk: str | None = _column(
        None, column(), "a column of probabilities of default, in place of a model"
    )
    grade: str | None = _column(
        None, column(), "a column of grades (default: the model's, or deciles of risk)"
    )
    by_time: str | None = _column(
        None, column(), "the column of dates or counted months that gives the periods"
    )
    period: str = option(
        "quarter",
        choice("month", "quarter", "year"),
        "the length of a period: month, quarter or year",
    )
    history: Any = option(
        None, HISTORIES, "the rows of a history that the model uses, by its name; repeatable"
    )
    labels: Any = _column(None, FILES, "labels to join by id, such as those of `portfolio`")
    id: str | None = _column(None, column(), "the column of ids, by which the labels are joined")
    weight: str | None = _column(None, column(), "a column of sampling weights")
    by: Any = _column(None, COLUMNS, "also judge each segment of these columns")
    against: Any = option(None, SAVED_MODEL, "a saved model to compare with on the same loans")

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.model is None) == (self.risk is None):
            raise InputError(
                "Give either a model or risk (--risk), a column of probabilities of default, "
                f"{'to validate' if self.risk is None else 'and not both'}."
            )
        if self.by_time is None and self.period != ValidationOptions.period:
            raise InputError("period (--period) needs by_time (--by-time), a column of dates.")

    def located(self, columns: Sequence[Any]) -> Self:
        """A table may lack the label, unless the options speak of one: that may be a typo."""
        unnamed = self.target == LabelOptions.target and not self.bad and not self.good
        unlabelled: Any = {"target": None}
        absent = unnamed and match_column(columns, self.target) is None
        return Options.located(replace(self, **unlabelled) if absent else self, columns)
