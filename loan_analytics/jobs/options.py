"""Options that several jobs share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

from loan_analytics.core.columns import ID_COLUMN, NAME_TARGET, WEEKDAY_COLUMN, match_column
from loan_analytics.core.options import VALUES, Options, column, option

_option = partial(option, group="columns")


@dataclass(frozen=True, kw_only=True)
class LabelOptions(Options):
    target: str = _option("TARGET", column(NAME_TARGET), "the column of the label")
    bad: Any = _option(None, VALUES, "a label that means default; repeatable")
    good: Any = _option(None, VALUES, "a label that means repaid; repeatable")


@dataclass(frozen=True, kw_only=True)
class CountOptions(LabelOptions):
    id: str | None = _option(
        None, column(), f"the column of loan or borrower ids (default: {ID_COLUMN}, if there)"
    )
    weekday: str | None = _option(
        None, column(), f"a column of weekdays or dates (default: {WEEKDAY_COLUMN})"
    )

    def located(self, columns: Sequence[Any]) -> Self:
        found = super().located(columns)
        usual: Any = {"id": ID_COLUMN, "weekday": WEEKDAY_COLUMN}
        usual = {key: getattr(found, key) or match_column(columns, n) for key, n in usual.items()}
        return replace(found, **usual)
