"""The options of `forecast`."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from loan_analytics.core.options import Form, Options, between, column, option
from loan_analytics.histories.options import HISTORIES
from loan_analytics.jobs.forms import FILES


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
