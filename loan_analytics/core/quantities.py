"""Numbers that have a meaning, and so a range: a loan's age, its balance, a rate."""

from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from loan_analytics.core.errors import InputError
from loan_analytics.core.numbers import as_written, to_fractions
from loan_analytics.core.values import spell

MOST_MONTHS = 1200


class Quantity(NamedTuple):
    option: str  # through which the user gives it
    words: str  # what it must be
    lowest: float
    highest: float
    whole: bool = False
    fraction: bool = False

    @classmethod
    def months(cls, option: str, lowest: int = 0) -> "Quantity":
        words = f"a whole number of months from {lowest} to {MOST_MONTHS}"
        return cls(option, words, lowest, MOST_MONTHS, whole=True)

    def of_column(self, column: pd.Series) -> pd.Series:
        """As numbers. A blank, or any value out of range, is refused."""
        if column.dtype.kind == "m":  # its days would pass for months
            raise InputError(f"{self.option} must be {self.words}, but {column.name!r} has days.")
        values = to_fractions(column, self.words) if self.fraction else as_written(column)
        if not (fits := self._fits(values)).all():
            value = values[fits.argmin()]
            where = "it" if column.name is None else f"the column {column.name!r}"
            raise InputError(
                f"{self.option} must be {self.words} for every loan, but {where} has "
                f"{'a blank' if np.isnan(value) else spell(value)}. Correct it, or leave out "
                "those loans."
            )
        return pd.Series(values.astype(np.int16 if self.whole else float), column.index)

    def of_number(self, value: Any) -> Any:
        if isinstance(value, bool) or not isinstance(value, Real) or not self._fits(float(value)):
            raise InputError(f"{self.option} must be {self.words}, not {value}.")
        return np.int16(float(value)) if self.whole else float(value)

    def _fits(self, values: Any) -> Any:
        fits = (values >= self.lowest) & (values <= self.highest)
        return fits & (values == np.floor(values)) if self.whole else fits
