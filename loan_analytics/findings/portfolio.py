"""All that `portfolio` found, and what it says in words."""

import textwrap
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.findings import Findings
from loan_analytics.tapes.labels import LabelCounts

_WIDTH = 100
_LEVEL = 0.8  # defaults have levelled off once this share of them has come
_FEW_DEFAULTS = 10
# An age says little once fewer than this share of the loans are old enough for it.
_ENOUGH_LOANS = 0.1


@dataclass(frozen=True, kw_only=True, eq=False)
class PortfolioFindings(Findings):
    rows: int
    repeated_rows: int
    loans: int
    first_month: str
    last_month: str
    months: int
    label_counts: LabelCounts
    vintages: pd.DataFrame
    defaults_by_age: pd.DataFrame
    roll_rates: pd.DataFrame
    statuses: pd.DataFrame
    exits: pd.DataFrame

    @property
    def labels(self) -> int:
        return self.label_counts.good + self.label_counts.defaults

    @property
    def rate(self) -> float | None:
        return self.label_counts.defaults / self.labels if self.labels else None

    def summary(self) -> dict[str, Any]:
        def rows_by(key: str, table: pd.DataFrame) -> dict[str, int]:
            return dict(zip(table[key], table["rows"].tolist(), strict=True))

        return {
            "rows": self.rows,
            "repeated_rows": self.repeated_rows,
            "loans": self.loans,
            "first_month": self.first_month,
            "last_month": self.last_month,
            "months": self.months,
            "labels": self.labels,
            "defaults": self.label_counts.defaults,
            "rate": self.rate,
            "too_young": self.label_counts.too_young,
            "too_young_defaults": self.label_counts.too_young_defaults,
            "vanished": self.label_counts.vanished,
            "transitions": int(self.roll_rates["loans"].sum()),
            "statuses": rows_by("status", self.statuses),
            "unnamed_statuses": rows_by("status", self.statuses.query("meaning == 'unnamed'")),
            "exits": rows_by("exit", self.exits),
            "notes": self.notes.texts,
        }

    def curve(self) -> pd.Series:
        """The whole book's default rate by age. Each age adds that of the loans old enough."""
        ages = self.defaults_by_age[self.defaults_by_age["loans"] >= _ENOUGH_LOANS * self.loans]
        return (ages["defaults"] / ages["loans"]).cumsum().clip(upper=1)

    def definition(self) -> str:
        options, ways = self.options, []
        if "bad" in options:
            ways.append(f"its status is {_either(options['bad'])}")
        if "bad_from" in options:
            ways.append(f"its status is {options['bad_from']:g} or more")
        if "exit_bad" in options:
            ways.append(f"its exit is {_either(options['exit_bad'])}")
        return f"A loan defaults in the first month in which {', or '.join(ways)}."

    def timing(self) -> str | None:
        """How much of the defaults the labels' window catches."""
        curve = self.curve()
        if self.defaults_by_age["defaults"][: len(curve)].sum() < _FEW_DEFAULTS:
            return None
        oldest, shares = len(curve) - 1, curve.to_numpy() / curve.iloc[-1]
        ages = sorted({int(np.argmax(shares >= _LEVEL)), self.months} & set(range(oldest)))
        if not ages:
            return None
        later = "".join(f", and {shares[age]:.0%} by age {age}" for age in ages[1:])
        return (
            f"Of the defaults in the first {oldest} months, {shares[ages[0]]:.0%} have come by "
            f"age {ages[0]}{later}."
        )

    def text(self) -> str:
        counts = self.label_counts
        rate = "" if self.rate is None else f" ({self.rate:.2%})"
        lines = [
            f"{self.rows:,} rows: {self.loans:,} loans, from month {self.first_month} to "
            f"{self.last_month}",
            f"{self.labels:,} labels at {self.months} months, {counts.defaults:,} of them "
            f"defaults{rate}",
            f"Left out: {counts.too_young:,} too young, and {counts.vanished:,} that vanish "
            "sooner without closing",
            "",
            textwrap.fill(" ".join(filter(None, [self.definition(), self.timing()])), _WIDTH),
        ]
        return "\n".join(lines)


def _either(values: list[Any]) -> str:
    *others, last = map(str, values)
    return f"{', '.join(others)} or {last}" if others else last
