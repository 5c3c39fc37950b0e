"""The options of `validate`."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any, Self

from pydantic import model_validator

from loan_analytics.core.columns import TARGET, match_column
from loan_analytics.core.errors import InputError
from loan_analytics.core.options import Column, Columns, Options, Typed, option
from loan_analytics.histories.options import Histories
from loan_analytics.jobs.options import Files, Label, LabelOptions, Period, SavedModel

_column = partial(option, group="columns")


class ValidationOptions(LabelOptions):
    target: Label | None = _column(TARGET, "the column of the label, if there is one")  # type: ignore[assignment]
    model: SavedModel = option(None, "a saved model, or any with predict_proba", flag=None)
    risk: Column | None = _column(None, "a column of probabilities of default, in place of a model")
    points: Column | None = _column(
        None, "a column of scores, of which higher is safer, in place of a model"
    )
    grade: Column | None = _column(
        None, "a column of grades (default: the model's, or deciles of risk)"
    )
    by_time: Column | None = _column(
        None, "the column of dates or counted months that gives the periods"
    )
    period: Period = option("quarter", "the length of a period: month, quarter or year")
    history: Histories = option({}, "the rows of a history that the model uses, by its name")
    labels: Files = _column(None, "labels to join by id, such as those of `portfolio`")
    id: Column | None = _column(None, "the column of ids, by which the labels are joined")
    weight: Column | None = _column(None, "a column of sampling weights")
    by: Columns = _column([], "also judge each segment of these columns")
    against: SavedModel = option(None, "a model, a saved one or a column of risks, to compare with")
    recalibrate: Annotated[Any, Typed("FILE", "path")] = option(
        None, "where to save, with the results, a copy of the model that fits these loans"
    )

    @model_validator(mode="after")
    def _check_options_agree(self) -> Self:
        if sum(each is not None for each in (self.model, self.risk, self.points)) != 1:
            raise InputError("Give one thing to validate: either a model, `risk` or `points`.")
        if self.by_time is None and self.period != "quarter":
            raise InputError("`period` needs `by_time`, a column of dates.")
        return self

    def located(self, columns: Sequence[Any]) -> Self:
        """A table may lack the label, unless the options speak of one: that may be a typo."""
        unnamed = self.target == TARGET and not self.bad and not self.good
        absent = unnamed and match_column(columns, self.target) is None
        return Options.located(self.changed(target=None) if absent else self, columns)
