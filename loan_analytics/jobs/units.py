"""Notice a column that comes in other units than in training, such as 13.5 for 0.135.

A model keeps only edges and counts, so the test is how unlikely those make the far values.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import bdtrc

from loan_analytics.binning.bins import Bins

# Far is this many times beyond the last edge. What lies further still is a code, like 999999999.
_FAR, _FURTHEST = 10.0, 10_000.0
_CHANCE = 1e-3
# The steepest power laws that we trust, away from zero and towards it.
_STEEPEST_OUT, _STEEPEST_IN = 3.0, 1.0


@dataclass(frozen=True)
class Tail:
    """Values beyond a column's outermost edge, or between zero and its innermost."""

    edge: float
    outward: bool
    share: float  # of the training numbers
    slope: float | None  # of the log-odds of that share against the log of the value, if known

    @property
    def span(self) -> tuple[float, float]:
        """Of its far values."""
        power = 1 if self.outward else -1
        low, high = sorted([self.edge * _FAR**power, self.edge * _FURTHEST**power])
        return low, high

    def is_crowded(self, far: int, numbers: int, zeros: int) -> bool:
        """Whether most values are far, and neither chance nor some drift explains that."""
        if not far or 2 * far < numbers - zeros:
            return False
        slope = self.slope
        if slope is None:  # a lone edge may just set the zeros apart, and say nothing of the rest
            slope = 0.0 if zeros else float(abs(self.edge) < 1) if self.outward else 0.5
        expected = self.share / (self.share + (1 - self.share) * _FAR**slope)
        drifted = 1 - (1 - expected) ** 3
        return far >= drifted * numbers and bdtrc(far - 1, numbers, expected) < _CHANCE


@dataclass(frozen=True, eq=False)
class Units:
    bins: Bins
    tails: list[Tail]

    @classmethod
    def from_bins(cls, bins: Bins, counts: np.ndarray) -> "Units":
        edges, rows = np.asarray(bins.edges), counts[: bins.ordinary] + 0.5
        return cls(bins, [*_tails(edges, rows, 1), *_tails(-edges[::-1], rows[::-1], -1)])

    def count(self, values: np.ndarray) -> np.ndarray:
        """The numbers, the zeros, and the far values of each tail."""
        spans = (tail.span for tail in self.tails)
        far = (np.count_nonzero((values > low) & (values < high)) for low, high in spans)
        return np.array([len(values), np.count_nonzero(values == 0), *far])

    def note(self, counts: list[int]) -> str | None:
        numbers, zeros, *far = counts
        for tail, found in zip(self.tails, far, strict=True):
            if tail.is_crowded(found, numbers, zeros):
                size = "over ten times" if tail.outward else "under a tenth of"
                return (
                    f"Column {self.bins.name!r} is far off its training range, so these risks are "
                    f"probably wrong: {found:,} of {numbers:,} values are {size} {tail.edge:.6g}, "
                    f"the {'outermost' if tail.outward else 'innermost'} edge of its bins. Give it "
                    "in the units of training (is 13.5% written 13.5, or 0.135?), or fit again."
                )
        return None


def _tails(edges: np.ndarray, rows: np.ndarray, sign: int) -> list[Tail]:
    """Those on the positive side."""
    positive = np.flatnonzero(edges > 0)
    if not len(positive):
        return []
    first, last = positive[0], positive[-1]
    shares = rows / rows.sum()
    below = np.cumsum(shares)[:-1]
    outward = inward = None
    if last > first:
        odds = below / (1 - below)
        slope = float(np.log(odds[last] / odds[first]) / np.log(edges[last] / edges[first]))
        outward, inward = min(slope, _STEEPEST_OUT), min(slope, _STEEPEST_IN)
    outer = Tail(sign * float(np.abs(edges).max()), True, float(shares[-1]), outward)
    inner = Tail(sign * float(edges[first]), False, float(shares[first]), inward)
    return [outer] if edges[0] < 0 else [outer, inner]
