"""A column that a model works out from two raw ones."""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.core.dates import DateStyle, month_numbers, to_dates
from loan_analytics.core.numbers import as_written
from loan_analytics.core.special_codes import blank_out

OF_DATES = ("days", "months")


@dataclass(frozen=True)
class Derived:
    how: str
    inputs: tuple[str, str]
    codes: dict[str, list[str]] = field(default_factory=dict)  # of the inputs: they are blanks here
    styles: tuple[DateStyle, ...] = ()  # of inputs that are dates

    def evaluate(self, block: pd.DataFrame) -> np.ndarray:
        """Time is in calendar days, or in completed months."""
        if self.codes:
            block = blank_out(block[list(dict.fromkeys(self.inputs))], self.codes)
        columns = [block[name] for name in self.inputs]
        if self.how in OF_DATES:
            start, end = map(to_dates, columns, self.styles)
            if self.how == "days":
                return as_written(end.dt.normalize() - start.dt.normalize())
            unfinished = end.dt.day.to_numpy() < start.dt.day.to_numpy()
            return month_numbers(end) - month_numbers(start) - unfinished
        a, b = map(as_written, columns)
        with np.errstate(all="ignore"):
            return a - b if self.how == "difference" else a / np.where(b == 0, np.nan, b)

    def state(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "Derived":
        a, b = state["inputs"]
        styles = tuple(DateStyle(**style) for style in state["styles"])
        if state["how"] not in (OF_DATES if len(styles) == 2 else ("ratio", "difference")):
            raise ValueError("an unknown way to derive a column")
        return cls(state["how"], (a, b), state["codes"], styles)
