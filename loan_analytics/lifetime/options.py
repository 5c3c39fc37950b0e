"""The options of `lifetime`, `forecast` and `price`, and of an economic driver."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from loan_analytics.core.columns import as_list
from loan_analytics.core.errors import InputError, listing, refuse
from loan_analytics.core.options import (
    MAPPING,
    Column,
    Columns,
    Count,
    Number,
    Option,
    Options,
    Positive,
    Risk,
    Typed,
    Whole,
    from_pairs,
    option,
    split_at_commas,
)
from loan_analytics.histories.options import Histories
from loan_analytics.jobs.options import Files, JobOptions
from loan_analytics.study.options import StudyOptions

_OFFERED = """age entry start end term economy exposure lost backtest target bad good id labels
    history group test_size seed stratify by_time test_from features drop protected special_codes
    rules max_columns whole_points base_score pdo"""
_column, _loans, _economy = (
    partial(option, group=each) for each in ("columns", "loans", "economy")
)
Date = Annotated[Any, Typed("DATE", "str or date")]


def _region(given: Any) -> dict[str, str]:
    pair = dict(given) if isinstance(given, Mapping) else {as_list(given)[0]: as_list(given)[-1]}
    if len(pair) != 1:
        raise ValueError("must map the loans' column to the series', as in {'state': 'State'}")
    return pair


class DriverOptions(Options):
    date: str = option(..., "its column of dates, months or quarters")
    value: str = option(..., "its column of values")
    trend: Literal["rising", "falling"] = option(
        ..., "whether default is 'rising' or 'falling' as it grows; the opposite gets no effect"
    )
    form: Literal["level", "change", "since_start"] = option(
        "level",
        "'level', 'change' over 12 months, or 'since_start': the log of its ratio to its value at "
        "the loan's start",
    )
    region: Annotated[dict[str, str], BeforeValidator(_region), Typed("", "dict")] | None = option(
        None, "from the loans' column of regions to the series' own, as in {'state': 'State'}"
    )
    lag: Annotated[Whole, Field(le=120)] = option(0, "the months after which it takes effect")

    @property
    def regions(self) -> list[str]:
        """List the loans' column of regions and the series', if it has any."""
        return [name for pair in (self.region or {}).items() for name in pair]


class LifetimeOptions(StudyOptions):
    """A study's steps take these. The options that it does not offer keep their defaults."""

    age: Column | None = _column(None, "each loan's age in months when it ended, or was last seen")
    entry: Column | None = _column(
        None, "its age when first seen (default: the column entry, or 0)"
    )
    start: Column | None = _column(None, "the date on which it began")
    end: Column | None = _column(
        None, "the date on which it ended or was last seen, in place of age"
    )
    term: Column | None = _column(None, "its term in months, or the date on which it matures")
    exposure: Column | None = _column(None, "what a default owed")
    lost: Column | None = _column(
        None, "what was lost of that in the end; blank in an open workout"
    )
    economy: Annotated[Mapping[str, Any], MAPPING, Typed("", "dict")] = option(
        {}, "from names to the `Driver`s that move the hazards", flag=None
    )
    backtest: Annotated[
        Sequence[Any], BeforeValidator(split_at_commas), Typed("DATE", "list of dates", "spaced")
    ] = _economy([], "stand at these dates, fit on what was known, and compare with what came")
    protected: Columns = option([], "keep these columns out in any form", group="models")
    base_score: Number = option(600, "the score of the baseline hazard", group="cards")
    pdo: Positive = option(20, "the points that halve a hazard", group="cards")

    @model_validator(mode="after")
    def _check_columns_agree(self) -> Self:
        check_loan_columns(dict(self))
        return self

    @classmethod
    def described(cls) -> dict[str, Option]:
        return {name: o for name, o in super().described().items() if name in _OFFERED.split()}

    @property
    def loan_columns(self) -> dict[str, str]:
        return {role: name for role in LOAN_ROLES if (name := getattr(self, role)) is not None}

    def _barred(self) -> dict[str, str]:
        own = {
            name: f"the loan's {role}" for role, name in self.loan_columns.items() if role != "term"
        }
        return super()._barred() | own


LOAN_ROLES = ["age", "entry", "start", "end", "term", "exposure", "lost"]


def check_loan_columns(given: Mapping[str, Any]) -> None:
    has = {name for name, value in given.items() if value is not None}
    dated = [name for name in ("economy", "backtest") if given.get(name)] + ["end"] * ("end" in has)
    refuse(
        "Give either `age`, or `start` and `end`." * (("age" in has) == ("end" in has)),
        *(f"`{name}` needs `start`." for name in dated if "start" not in has),
        "Give both `exposure` and `lost`, or neither." * (("exposure" in has) != ("lost" in has)),
        code="bad-option",
    )


def _number_or_name(typed: str) -> float | str:
    try:
        return float(typed)
    except ValueError:
        return typed


def _typed_shares(typed: list[str]) -> dict[str, str]:
    return {name: shares[-1] for name, shares in from_pairs(split_at_commas(typed)).items()}


LoanTerm = Annotated[Any, Typed("COLUMN|NUMBER", "str or float", parse=_number_or_name)]
Weights = Annotated[dict[str, Risk], MAPPING, Typed("NAME=SHARE", "dict", "spaced", _typed_shares)]


class OutlookOptions(Options):
    """The options that `forecast` and `price` share."""

    lgd: LoanTerm = _loans(None, "the share that a default loses (default: as the model learnt)")
    as_of: Date = _economy(None, "the month at whose end we stand, if the model has an economy")
    scenarios: Histories = _economy(
        {}, "by name, the tables that carry the drivers into the future"
    )
    weights: Weights = _economy({}, "each scenario's weight; they add up to 1")
    reversion: Count = _economy(
        24, "the months in which a driver then returns to its training mean"
    )
    stress: Positive = _economy(1, "multiplies the hazard of default")

    @model_validator(mode="after")
    def _check_weights(self) -> Self:
        is_single = len(self.scenarios) < 2 and not self.weights
        if not is_single and self.weights.keys() != self.scenarios.keys():
            raise InputError(
                f"`weights` must give one to each of the `scenarios`: {listing(self.scenarios)}."
            )
        if not is_single and abs((total := sum(self.weights.values())) - 1) > 1e-6:
            raise InputError(f"`weights` must add up to 1, not {total:g}.")
        return self

    @property
    def terms(self) -> dict[str, Any]:
        """Give what is said of each loan: a column's name, a number, or a value for each."""
        own = (
            n for n, each in self.described().items() if each.typed.placeholder == "COLUMN|NUMBER"
        )
        return {name: value for name in own if (value := getattr(self, name)) is not None}


class BookOptions(OutlookOptions):
    age: LoanTerm = _loans(..., "each loan's age in months or, with as_of, the date of its start")
    balance: LoanTerm = _loans(..., "what it owes at the end of that age")
    remaining: LoanTerm = _loans(
        ..., "the months left of its term or, with as_of, its date of maturity"
    )
    rate: LoanTerm = _loans(0, "its yearly interest rate, such as 0.07")
    amortisation: LoanTerm = _loans(
        None, "the months that would pay it off, with the rest due at remaining; 0 is interest only"
    )
    limit: LoanTerm = _loans(None, "a credit line's limit; blank for any other loan")
    ccf: LoanTerm = _loans(None, "the share of a line's undrawn amount that is drawn by default")
    risk_12: LoanTerm = _loans(None, "another model's chance of default in 12 months, to scale to")
    days_past_due: LoanTerm = _loans(None, "its days past due, which adds stages and the provision")
    increase: Annotated[Number, Field(ge=1)] = _loans(
        2, "stage 2 begins where the lifetime risk is so many times that at origination"
    )

    @model_validator(mode="after")
    def _check_lines(self) -> Self:
        if (self.limit is None) != (self.ccf is None):
            raise InputError("Give both `limit` and `ccf`, or neither.")
        return self


class OfferOptions(OutlookOptions):
    amount: LoanTerm = _loans(..., "what is lent")
    term: LoanTerm = _loans(..., "the months over which it is repaid, in level payments")
    cost_of_funds: LoanTerm = _loans(..., "the yearly rate at which payments are discounted")
    rate: LoanTerm = _loans(None, "the yearly rate that is offered, which adds the expected profit")
    cost: LoanTerm = _loans(0, "the cost of making the loan")


class _ApplyingOptions(JobOptions):
    id: Column | None = option(None, "the id column (default: the one of the training run)")
    history: Histories = option({}, "the rows of a history that the model uses")


class ForecastOptions(_ApplyingOptions, BookOptions):
    labels: Files = option(None, "the open loans, such as open.parquet, to join by id")
    by: Columns = option([], "also total each segment of these columns")


class PriceOptions(_ApplyingOptions, OfferOptions):
    """The options of the command `price`."""
