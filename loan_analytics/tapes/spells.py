"""Sort the rows of some loans into spells: runs of consecutive months in one state.

Each row becomes one integer: its loan, month, status and exit, from the highest bits down. Once
sorted, duplicates are neighbours, and so are the months of a spell.
"""

from typing import NamedTuple

import numpy as np

from loan_analytics.tapes.codebook import Codebook
from loan_analytics.tapes.months import MONTH_BITS
from loan_analytics.tapes.parcels import Parcel

NEVER = np.iinfo(np.int16).max


class Spells(NamedTuple):
    """Sorted by loan and month."""

    loan: np.ndarray
    first: np.ndarray
    last: np.ndarray
    status: np.ndarray
    exit: np.ndarray

    @property
    def lengths(self) -> np.ndarray:
        return (self.last - self.first + 1).astype(np.int64)

    def next_month(self, where: np.ndarray, loan: np.ndarray, after: np.ndarray) -> np.ndarray:
        """Each of these loans' first month in the chosen spells that is later than `after`."""
        own_loan, first = np.append(self.loan[where], -1), np.append(self.first[where], NEVER)
        ends = (self.loan[where] << MONTH_BITS) + self.last[where]
        spell = np.searchsorted(ends, (loan << MONTH_BITS) + after, "right")
        return np.where(own_loan[spell] == loan, np.maximum(first[spell], after + 1), NEVER)


def pack_rows(
    codebook: Codebook, parcels: list[Parcel], run_loans: np.ndarray, loans: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows as integers, and the earliest and latest start that each loan is given."""
    shifts = {"month": codebook.state_bits, "status": codebook.exit_bits, "exit": 0}
    rows = np.empty(sum(parcel.rows for parcel in parcels), np.int64)
    earliest, latest = np.full(loans, NEVER, np.int16), np.full(loans, -1, np.int16)
    row = run = 0
    for parcel in parcels:
        loan = run_loans[run : run + len(parcel.packed_ids)]
        if parcel.rows > len(loan):
            loan = np.repeat(loan, parcel.run_lengths)
        own = rows[row : row + parcel.rows]
        np.left_shift(loan, MONTH_BITS + codebook.state_bits, out=own)
        for role, codes in parcel.codes.items():
            numbers = codebook.numbers_of(role, parcel.block.spellings[role])
            if role == "start":
                np.maximum.at(latest, loan, numbers.astype(np.int16).take(codes))
                numbers[-1] = NEVER  # so that a blank is neither the latest nor the earliest
                np.minimum.at(earliest, loan, numbers.astype(np.int16).take(codes))
            else:
                own |= (numbers << shifts[role]).take(codes)
        row += parcel.rows
        run += len(parcel.packed_ids)
    return rows, earliest, latest


def find_spells(codebook: Codebook, rows: np.ndarray) -> Spells:
    """From sorted rows. Identical ones count once; those that differ make spells that overlap."""
    state_bits, exit_bits = codebook.state_bits, codebook.exit_bits
    steps = np.diff(rows)
    begins = np.ones(len(rows) + 1, bool)
    begins[1:-1] = (steps != 1 << state_bits) & (steps != 0)
    del steps
    bounds = np.flatnonzero(begins)
    first_rows, last_rows = rows[bounds[:-1]], rows[bounds[1:] - 1]

    def bits(values: np.ndarray, low: int, count: int) -> np.ndarray:
        return ((values >> low) & ((1 << count) - 1)).astype(np.int16)

    return Spells(
        loan=first_rows >> (MONTH_BITS + state_bits),
        first=bits(first_rows, state_bits, MONTH_BITS),
        last=bits(last_rows, state_bits, MONTH_BITS),
        status=bits(first_rows, exit_bits, state_bits - exit_bits),
        exit=bits(first_rows, 0, exit_bits),
    )
