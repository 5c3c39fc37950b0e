"""The options of `portfolio`."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

from loan_analytics.options import VALUES, Form, Options, between, choice, column, option, whole

_column, _default = (partial(option, group=group) for group in ("columns", "definition"))
_NEEDED = Form(column().settings | {"required": True}, locate=column().locate)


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
    months: int = _default(12, whole(0), "the age by which a default counts in the labels")
    period: str = _default(
        "quarter", choice("month", "quarter", "year"), "of the cohorts: month, quarter or year"
    )
