"""Every aggregate, declared once.

A frame, a list of dicts and SQL each reduce a column's values to the same five `Totals`, and a
feature is one of those, or its ratio to the count.
"""

from typing import Any, NamedTuple

import numpy as np

from loan_analytics.core.values import spell
from loan_analytics.estimators.inputs import Feature, HistoryDefinition

SECONDS_PER_DAY = 86_400.0
# A database adds in any order. Sums keep this many digits, so that their last bits, which follow
# from the order, cannot take them across the edge of a bin.
SUM_DIGITS = 12
LATEST = "latest"


class Totals(NamedTuple):
    """Of the values that are not blank. Each is a number, an array or an SQL expression."""

    rows: Any
    sum: Any
    min: Any
    max: Any
    last: Any  # from the latest time, and the largest if several tie


class Aggregate(NamedTuple):
    total: str  # a field of `Totals`
    words: str
    averaged: bool = False  # the total is divided by the rows
    windowed: bool = True


OF_ROWS = {
    "count": Aggregate("rows", "the number of rows in {history}"),
    "since_last": Aggregate("min", "the {unit} since the latest row in {history}", windowed=False),
    "since_first": Aggregate("max", "the {unit} since the first row in {history}", windowed=False),
}
OF_NUMBERS = {
    "mean": Aggregate("sum", "the average {column} in {history}", averaged=True),
    "min": Aggregate("min", "the lowest {column} in {history}"),
    "max": Aggregate("max", "the highest {column} in {history}"),
    "sum": Aggregate("sum", "the total {column} in {history}"),
    "last": Aggregate("last", "the latest known {column} in {history}", windowed=False),
}
AGGREGATES = OF_ROWS | OF_NUMBERS
AGGREGATES["share"] = Aggregate(
    "sum", "the share of rows in {history} whose {column} is “{category}”", averaged=True
)
AGGREGATES[LATEST] = Aggregate("last", "the {column} of the latest row in {history}")


def finish(aggregate: str, totals: Totals) -> Any:
    """The feature, from totals that are NaN where there are no rows."""
    own = AGGREGATES[aggregate]
    value = getattr(totals, own.total)
    if own.total == "sum":
        size = abs(value) + np.maximum(abs(totals.min), abs(totals.max))
        decimals = SUM_DIGITS - 1 - np.floor(np.log10(size + 1e-200))
        scale = 10.0 ** np.maximum(decimals, 0)
        value = np.floor(value * scale + 0.5) / scale
    return value / totals.rows if own.averaged else value


def as_ages(totals: Totals, now: Any, unit: float) -> Totals:
    """From the totals of minus some times, those of how long before `now` they are."""
    ages = ((now + each) / unit for each in (totals.min, totals.max, totals.last))
    return Totals(totals.rows, (totals.rows * now + totals.sum) / unit, *ages)


def in_words(feature: Feature, history: str, definition: HistoryDefinition) -> str:
    """As in: the highest days late in “earlier” in the last 90 days."""
    column = (feature.column or "").replace("_", " ")
    if definition.counts_days(feature.column):
        column = f"number of days since {column}"
    words = AGGREGATES[feature.aggregate].words.format(
        history=f"“{history}”",
        column=column,
        category=feature.category,
        unit=definition.unit or f"time, in the units of {definition.time},",
    )
    if feature.window is None:
        return words
    unit = definition.unit or f"units of {definition.time}"
    return f"{words} in the last {spell(feature.window)} {unit}"
