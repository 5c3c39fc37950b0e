"""Loans at each risk, in a bounded number of cells whatever the number of rows.

A cell is one distinct risk while those are few enough. Past that, risks that differ only in their
last bits share a cell. The cells do not depend on how the rows were partitioned.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from loan_analytics.evaluation.risk_counts import RiskCounts

# The lines of `sums`. `EXPECTED` adds up the risks of loans with an outcome, and `RISK` of all.
LOANS, OUTCOMES, DEFAULTS, EXPECTED, RISK = range(5)
FINE, COARSE = 2**16, 2**12  # the most cells, for a whole table and for each part of one


def loan_sums(risks: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each loan's part in the five lines. A label is 1, 0, or NaN for no outcome yet."""
    known = ~np.isnan(labels)
    return np.array([np.ones(len(risks)), known, labels == 1, known * risks, risks])


@dataclass(frozen=True, eq=False)
class RiskSketch:
    risks: np.ndarray  # the highest in each cell, ascending
    sums: np.ndarray
    most_cells: int
    dropped_bits: int = 0
    limits: Sequence[float] = ()  # no cell has risks on both sides of one

    @classmethod
    def from_risks(
        cls,
        risks: np.ndarray,
        sums: np.ndarray,
        most_cells: int,
        bits: int = 0,
        limits: Sequence[float] = (),
    ) -> "RiskSketch":
        if not len(risks):
            return cls(risks, sums, most_cells, bits, limits)
        order = np.argsort(risks)
        risks = risks[order] + 0.0  # no negative zero
        # Less one, so that a round risk such as 0.5 ends its cell, as it ends what is approved.
        keys = (risks.view(np.int64) - 1).view(np.uint64)
        steps = keys[1:] ^ keys[:-1]
        above = np.searchsorted(risks, limits, "right")
        steps[above[(above > 0) & (above < len(risks))] - 1] = np.iinfo(np.uint64).max
        if len(steps) >= most_cells:
            bits = max(bits, int(np.partition(steps, -most_cells)[-most_cells]).bit_length())
        starts = np.append(0, np.flatnonzero(steps >> np.uint64(bits)) + 1)
        highest = risks[np.append(starts[1:], len(risks)) - 1]
        sums = np.add.reduceat(sums.take(order, axis=1), starts, axis=1)
        return cls(highest, sums, most_cells, bits, limits)

    @classmethod
    def merged(cls, parts: list["RiskSketch"]) -> "RiskSketch":
        risks = np.concatenate([part.risks for part in parts])
        sums = np.concatenate([part.sums for part in parts], axis=1)
        bits = max(part.dropped_bits for part in parts)
        return cls.from_risks(risks, sums, parts[0].most_cells, bits, parts[0].limits)

    def outcomes(self) -> RiskCounts:
        """Of the loans that have one."""
        held = self.sums[OUTCOMES] > 0
        outcomes, defaults = self.sums[OUTCOMES, held], self.sums[DEFAULTS, held]
        return RiskCounts(self.risks[held], outcomes - defaults, defaults)

    def auc_error(self) -> float:
        return self.outcomes().tie_error() if self.dropped_bits else 0.0

    def deciles(self, line: int) -> np.ndarray:
        """The risks at which all but the last of about ten bands end, equal in that line."""
        held = self.sums[line] > 0
        counts = RiskCounts(self.risks[held], self.sums[line, held], np.zeros(held.sum()))
        return counts.risks[counts.band_ends(10)[:-1]]

    def up_to(self, limits: Any) -> np.ndarray:
        """The sums in bands that end at these risks, and above them."""
        return sums_in(np.searchsorted(limits, self.risks), len(limits) + 1, self.sums)


def sums_in(groups: np.ndarray, size: int, sums: np.ndarray) -> np.ndarray:
    return np.array([np.bincount(groups, line, size) for line in sums], dtype=float)
