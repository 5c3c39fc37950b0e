"""Which columns of a tape hold what, what counts as a default, and the options of `portfolio`."""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import combinations
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, model_validator

from loan_analytics.core.columns import START, TARGET, find_column
from loan_analytics.core.errors import InputError, listing
from loan_analytics.core.options import (
    Count,
    NamesColumns,
    Number,
    Numbers,
    Options,
    Positive,
    Typed,
    Values,
    Whole,
    option,
)
from loan_analytics.jobs.options import JobOptions, Period

# The options that name values, by the role of the column that holds those.
NAMED_VALUES = {"status": ["bad", "closed", "inactive"], "exit": ["exit_bad", "exit_closed"]}
ROLES = ["id", "month", "status", "exit", "start", "balance"]

_column, _default = (partial(option, group=group) for group in ("columns", "definition"))


def _spelt(values: list[Any]) -> tuple[str, ...]:
    from loan_analytics.core.values import spell

    return tuple(map(spell, values))


TapeColumn = Annotated[Any, Typed("COLUMN"), NamesColumns(lambda name, all: find_column(all, name))]
Statuses = Annotated[Values, AfterValidator(_spelt)]


class Definition(Options):
    """The options that `Tape` and `run_portfolio` share."""

    id: TapeColumn = _column(..., "the loan; ids match as values do, so 007 and 7 are one loan")
    month: TapeColumn = _column(..., "dates, YYYYMM, or whole numbers of months, such as -60 to 0")
    status: TapeColumn = _column(..., "the loan's state: words, or numbers such as months late")
    bad: Statuses = _default((), "a status that is a default, whatever cure follows")
    bad_from: Number | None = _default(
        None, "every status from this number up is a default, unless closed names it"
    )
    closed: Statuses = _default((), "a status that closes a loan")
    exit: TapeColumn = _column(None, "why a loan ended; blank until then, but see exit_closed")
    exit_bad: Statuses = _default((), "an exit that is a default; any other closes the loan")
    start: TapeColumn = _column(
        None, "when the loan began, at age 0 (default: its first month here)"
    )
    balance: TapeColumn = _column(None, "what the loan owes, which adds tables by amount")
    bands: Annotated[Numbers, AfterValidator(lambda edges: sorted(set(edges)))] = _default(
        [], "the lowest number of each band of statuses for roll rates, such as 1 30 60 90"
    )
    exit_closed: Statuses = _default((), "an exit that closes a loan, where others are no exit")
    indeterminate_from: Number | None = _default(
        None, "give no label to a loan that reaches this status in its window without defaulting"
    )
    inactive: Statuses = _default(
        (), "a status of a loan that is not in use; one with no other in its window gets no label"
    )
    vanished: Literal["repaid", "unknown"] | None = _default(
        None, "what became of loans whose rows just stop: 'repaid', or 'unknown' as after a sale"
    )
    min_balance: Positive | None = _default(
        None, "the least balance at which arrears from bad_from up are a default"
    )

    @property
    def columns(self) -> dict[str, Any]:
        """Give the columns that are named, by their role."""
        return {role: name for role in ROLES if (name := getattr(self, role)) is not None}

    def located(self, columns: Sequence[Any]) -> Self:
        from loan_analytics.core.values import key_of

        found = super().located(columns)
        if len(set(found.columns.values())) < len(found.columns):
            given = ", ".join(f"{role}={name!r}" for role, name in found.columns.items())
            raise InputError(f"A column can have only one part, unlike in {given}.")
        if found.id in (START, TARGET):
            raise InputError(f"The id column cannot be called {found.id!r}, as a result is.")
        least, most = self.indeterminate_from, self.bad_from
        if least is not None and most is not None and least >= most:
            raise InputError("`indeterminate_from` must be below `bad_from`, where defaults begin.")
        for options in NAMED_VALUES.values():
            for one, other in combinations(options, 2):
                keys = set(map(key_of, getattr(self, other)))
                if both := [value for value in getattr(self, one) if key_of(value) in keys]:
                    raise InputError(f"{listing(both)} cannot be both `{one}` and `{other}`.")
        if self.exit is None and (self.exit_bad or self.exit_closed):
            raise InputError("`exit_bad` and `exit_closed` need the column of exits: `exit`.")
        if self.min_balance is not None and None in (self.balance, self.bad_from):
            raise InputError("`min_balance` needs `balance` and `bad_from`.")
        return found

    @property
    def names_a_default(self) -> bool:
        return bool(self.bad or self.exit_bad) or self.bad_from is not None

    def check_names_a_default(self) -> None:
        if not self.names_a_default:
            raise InputError("Say what counts as a default, with `bad`, `bad_from` or `exit_bad`.")

    def in_words(self) -> str:
        ways = []
        if self.bad:
            ways.append(f"its status is {either(self.bad)}")
        if self.bad_from is not None:
            owing = f" and it owes at least {self.min_balance:,g}" if self.min_balance else ""
            ways.append(f"its status is {self.bad_from:g} or more{owing}")
        if self.exit_bad:
            ways.append(f"its exit is {either(self.exit_bad)}")
        return f"A loan defaults in the first month in which {', or '.join(ways)}."


def either(values: Iterable[str]) -> str:
    *others, last = values
    return f"{', '.join(others)} or {last}" if others else last


class PortfolioOptions(Definition, JobOptions):
    months: Whole = _default(12, "the age by which a default counts, and each snapshot's window")
    period: Period = _default("quarter", "the length of a cohort: month, quarter or year")
    every: Count | None = _default(
        None, "also label the running loans at dates so many months apart"
    )

    @model_validator(mode="after")
    def _check_window(self) -> Self:
        if self.every is not None and not self.months:
            raise InputError("With `every`, `months` must be at least 1.")
        return self
