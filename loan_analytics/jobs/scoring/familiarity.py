"""Which of a row's values the model has no experience of."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.binning.bins import BinNumbers, Bins
from loan_analytics.values.categories import TEXT, key_of, to_categories

RARELY_BLANK = 0.001
SEPARATOR = ", "


@dataclass(frozen=True, eq=False)
class Familiar:
    bins: Bins
    blanks: bool  # training had enough of them
    rare: frozenset[str] | None  # the keys that training put in "other"; None if they are unknown

    def is_unseen(self, other: Any) -> bool:
        """For a value that falls in "other"."""
        return self.rare is not None and key_of(other) not in self.rare

    def strangers(self, found: BinNumbers) -> np.ndarray:
        """The positions of the unfamiliar rows."""
        numbers = found[self.bins]
        strange = np.zeros(found.rows, bool) if self.blanks else numbers == len(self.bins) - 1
        if self.rare is not None and len(others := np.flatnonzero(numbers == self.bins.ordinary)):
            rows, spellings = to_categories(found.block[self.bins.name].iloc[others])
            strange[others] = np.array(list(map(self.is_unseen, spellings)))[rows]
        return np.flatnonzero(strange)


def unfamiliar(columns: list[Familiar], found: BinNumbers) -> tuple[Any, np.ndarray]:
    """Each row's unfamiliar columns as text, and the number of such rows in each column."""
    texts, chosen, counts = [""], np.zeros(found.rows, np.intp), np.zeros(len(columns), int)
    for place, column in enumerate(columns):
        rows = column.strangers(found)
        counts[place] = len(rows)
        before, which = np.unique(chosen[rows], return_inverse=True)
        chosen[rows] = len(texts) + which
        texts += [(texts[n] + SEPARATOR if n else "") + column.bins.name for n in before]
    return pd.array([None, *texts[1:]], dtype=TEXT).take(chosen), counts
