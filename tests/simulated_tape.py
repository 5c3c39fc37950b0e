"""A made-up tape, for tests, the benchmark and the examples."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

STATUSES = ["0", "1", "2", "3", "4", "5", "C"]  # months late, and paid off
_PAID, _WRITTEN_OFF, _GONE = 6, 5, -1
_FIRST_MONTH = 2015 * 12
# By months late: the chance of falling further behind, and of catching up.
_WORSENS = np.array([0.035, 0.35, 0.6, 0.8, 0.9, 0, 0, 0], np.float32)
_CURES = np.array([0, 0.45, 0.2, 0.08, 0.04, 0, 0, 0], np.float32)
_PAYS_OFF, _IS_SOLD = 0.004, 0.0005


class Simulation:
    """Loans start evenly over all the months. Some are paid off, written off or sold."""

    def __init__(self, loans: int, months: int, seed: int = 0) -> None:
        random = np.random.default_rng(seed)
        self.ids = 100_000_000_000 + np.cumsum(random.integers(1, 400_000, loans))
        self.starts = random.integers(0, months, loans).astype(np.int16)
        self.frailty = random.lognormal(-0.8, 1.4, loans).astype(np.float32)
        self.statuses = np.array(list(self._months(months, random)))  # by month and loan
        numbers = _FIRST_MONTH + np.arange(months, dtype=np.int32)
        self.months = numbers // 12 * 100 + numbers % 12 + 1

    def _months(self, months: int, random: np.random.Generator) -> Iterator[np.ndarray]:
        ages = np.arange(months)
        # Trouble peaks in a loan's first year, and then fades.
        seasoning = (0.15 + 1.6 * ages / 8 * np.exp(1 - ages / 8)).astype(np.float32)
        status = np.full(len(self.ids), _GONE, np.int8)
        for month in range(months):
            draw = random.random(len(status), np.float32)
            live = (status != _GONE) & (status < _WRITTEN_OFF)
            current = status == 0
            risk = np.where(current, self.frailty * seasoning[month - self.starts], 1)
            worsens = draw < np.minimum(_WORSENS[status] * risk, 0.9)
            status = status + worsens
            status[~worsens & (1 - draw < _CURES[status])] = 0
            status[current & (1 - draw < _PAYS_OFF + _IS_SOLD)] = _PAID
            status[~live | (current & (1 - draw < _IS_SOLD))] = _GONE
            status[self.starts == month] = 0
            yield status

    def rows(self, loans: slice = slice(None), months: slice = slice(None)) -> pd.DataFrame:
        """Those of these loans and months, sorted by loan."""
        statuses = self.statuses[months, loans].T
        loan, month = np.nonzero(statuses != _GONE)
        return pd.DataFrame(
            {
                "loan_id": self.ids[loans][loan],
                "month": self.months[months][month],
                "status": pd.Categorical.from_codes(statuses[loan, month], STATUSES),
            }
        )

    def applications(self) -> pd.DataFrame:
        """What was known of each loan when it was granted."""
        noise = np.random.default_rng(len(self.ids)).normal(size=(3, len(self.ids)))
        weakness = np.log(self.frailty)
        return pd.DataFrame(
            {
                "loan_id": self.ids,
                "bureau_score": (640 - 35 * weakness + 15 * noise[0]).round().astype(int),
                "debt_to_income": (32 + 4 * weakness + 8 * noise[1]).clip(1).round(1),
                "amount": (np.exp(9 + 0.5 * noise[2]).round(-2)).astype(int),
            }
        )


def make_tape(loans: int = 2000, *, months: int = 48, seed: int = 0) -> pd.DataFrame:
    """`loan_id`, `month` as YYYYMM, and `status`: the months late, or C once paid off."""
    return Simulation(loans, months, seed).rows().astype({"status": str})
