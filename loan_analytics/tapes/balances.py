"""The balances of some loans, month by month."""

from dataclasses import dataclass

import numpy as np

from loan_analytics.tapes.codebook import Codebook
from loan_analytics.tapes.parcels import Parcel
from loan_analytics.tapes.spells import Spells


@dataclass(frozen=True)
class Balances:
    values: np.ndarray  # for each month of each spell in turn; NaN for a blank
    conflicts: np.ndarray  # loans and months with several balances, packed as in a row

    @classmethod
    def sorted_with(cls, rows: np.ndarray, parcels: list[Parcel], codebook: Codebook) -> "Balances":
        """Sorts the parcels' `rows` in place."""
        order = np.argsort(rows, kind="stable")  # the quickest on rows that are partly in order
        rows[:] = rows[order]
        values = np.concatenate([np.empty(0), *(parcel.amounts() for parcel in parcels)])[order]
        repeats = np.flatnonzero(rows[1:] == rows[:-1]) + 1
        one, other = values[repeats], values[repeats - 1]
        differing = repeats[(one != other) & ~(np.isnan(one) & np.isnan(other))]
        return cls(np.delete(values, repeats), np.unique(rows[differing] >> codebook.state_bits))

    def at(self, spells: Spells, spell: np.ndarray, month: np.ndarray) -> np.ndarray:
        return self.values[_offsets(spells)[spell] + month - spells.first[spell]]

    def before_last(self, spells: Spells) -> np.ndarray:
        """The sum over each spell's months but the last."""
        values, offsets = np.where(np.isnan(self.values), 0, self.values), _offsets(spells)
        values[offsets + spells.lengths - 1] = 0
        return np.add.reduceat(values, offsets)

    def first_and_at(self, spells: Spells, default: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each loan's first balance that is not blank, and its latest by the month of default.

        Either is 0 if there is none.
        """
        offsets = _offsets(spells)
        bounds = np.append(offsets[np.diff(spells.loan, prepend=-1) > 0], len(self.values))
        known = np.append(np.flatnonzero(~np.isnan(self.values)), len(self.values))
        first = known[np.searchsorted(known, bounds[:-1])]
        has_one = first < bounds[1:]
        opening, at_default = np.zeros((2, len(default)))
        opening[has_one] = self.values[first[has_one]]
        defaulting = (spells.first == default[spells.loan]) & (offsets >= first[spells.loan])
        latest = known[np.searchsorted(known, offsets[defaulting], "right") - 1]
        at_default[spells.loan[defaulting]] = self.values[latest]
        return opening, at_default


def _offsets(spells: Spells) -> np.ndarray:
    """Where each spell's first month stands among the values."""
    return np.cumsum(spells.lengths) - spells.lengths
