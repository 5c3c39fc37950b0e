"""The options of `portfolio`."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

from loan_analytics.core.columns import as_list
from loan_analytics.core.errors import InputError, check_whole
from loan_analytics.core.options import (
    VALUES,
    Form,
    Options,
    between,
    choice,
    column,
    option,
    whole,
)

_column, _default = (partial(option, group=group) for group in ("columns", "definition"))
_NEEDED = Form(column().settings | {"required": True}, locate=column().locate)


def _numbers(label: str, typed: Any) -> list[float]:
    """With spaces or commas between."""
    try:
        return [float(each) for item in as_list(typed) for each in str(item).split(",") if each]
    except ValueError:
        raise InputError(f"{label} must be numbers, as in 1 30 60 90, not {typed}.") from None


_EDGES = Form({"action": "extend", "nargs": "+", "metavar": "NUMBER"}, _numbers)


@dataclass(frozen=True, kw_only=True)
class PortfolioOptions(Options):
    id: Any = _column(None, _NEEDED, "the loan")
    month: Any = _column(None, _NEEDED, "dates, YYYYMM, or whole numbers of months")
    status: Any = _column(None, _NEEDED, "the loan's state, such as the months that it is late")
    bad: Any = _default(None, VALUES, "a status that is a default; repeatable")
    bad_from: float | None = _default(
        None, between("NUMBER", -math.inf), "every status from this number up is a default"
    )
    closed: Any = _default(None, VALUES, "a status that closes a loan; repeatable")
    exit: Any = _column(None, column(), "why a loan ended; blank until it does")
    exit_bad: Any = _default(None, VALUES, "an exit that is a default; repeatable")
    start: Any = _column(None, column(), "when the loan began (default: its first month here)")
    months: int = _default(
        12, whole(0), "the age by which a default counts, and each snapshot's window"
    )
    period: str = _default(
        "quarter", choice("month", "quarter", "year"), "of the cohorts: month, quarter or year"
    )
    balance: Any = _column(None, column(), "what the loan owes; adds tables by amount")
    bands: Any = _default(None, _EDGES, "the lowest number of each band, such as 1 30 60 90")
    exit_closed: Any = _default(
        None, VALUES, "an exit that closes a loan, where other values are no exit; repeatable"
    )
    indeterminate_from: float | None = _default(
        None,
        between("NUMBER", -math.inf),
        "give no label to a loan that reaches this status without defaulting",
    )
    inactive: Any = _default(
        None, VALUES, "a status of no use; a loan with only these gets no label; repeatable"
    )
    every: int | None = _default(
        None, whole(1), "also label the running loans at dates this many months apart"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.every is not None:
            check_whole("With --every, months (--months)", self.months, 1)
