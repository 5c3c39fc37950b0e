"""The goods and bads at each distinct risk: all that any metric or table needs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.counting.rates import Z95
from loan_analytics.evaluation.weights import rates_of, sums_by

# Every risk with three significant digits.
_GRID = np.array([0, *(n / 10**power for power in range(8, 2, -1) for n in range(100, 1000)), 1])


@dataclass(frozen=True, eq=False)
class RiskCounts:
    risks: np.ndarray  # ascending
    goods: np.ndarray
    bads: np.ndarray
    sample: np.ndarray | None = None  # where those are sampling weights, the other four `SUMS`
    means: np.ndarray | None = None  # where near risks share a cell, and `risks` are the highest

    @classmethod
    def sampled(cls, risks: np.ndarray, labels: np.ndarray, weights: Any) -> "RiskCounts":
        """With sampling weights, or None. A row of no weight is left out."""
        if weights is None:
            return cls.from_risks(risks, labels)
        kept = weights > 0
        distinct, places = np.unique(risks[kept], return_inverse=True)
        sums = sums_by(places, len(distinct), labels[kept], weights[kept])
        return cls(distinct, sums[0], sums[1], sums[2:])

    @classmethod
    def from_risks(cls, risks: np.ndarray, labels: np.ndarray, weights: Any = 1) -> "RiskCounts":
        """A weight of 2 counts as two rows."""
        return cls._grouped(risks, weights * (labels != 1), weights * (labels == 1))

    @classmethod
    def rounded(cls, risks: np.ndarray, labels: np.ndarray, weights: Any = 1) -> "RiskCounts":
        """Bounded in size: risks round up to three digits, so such cut-offs count exactly."""
        return cls.from_risks(_GRID[np.searchsorted(_GRID, risks.clip(0, 1))], labels, weights)

    @classmethod
    def merged(cls, parts: list["RiskCounts"]) -> "RiskCounts":
        fields = zip(*((part.risks, *part._lines()) for part in parts), strict=True)
        return cls._grouped(*map(np.concatenate, fields))

    @classmethod
    def _grouped(cls, risks: np.ndarray, *lines: np.ndarray) -> "RiskCounts":
        distinct, places = np.unique(risks, return_inverse=True)
        goods, bads, *sample = (
            np.bincount(places, each, len(distinct)).astype(float, copy=False) for each in lines
        )
        return cls(distinct, goods, bads, np.array(sample) if sample else None)

    def _lines(self) -> list[np.ndarray]:
        return [self.goods, self.bads, *([] if self.sample is None else self.sample)]

    @property
    def sums(self) -> list[np.ndarray]:
        """Each of `SUMS`, at each risk."""
        return self._lines() * (3 if self.sample is None else 1)

    @property
    def rows(self) -> np.ndarray:
        return self.goods + self.bads

    @property
    def mean_risks(self) -> np.ndarray:
        return self.risks if self.means is None else self.means

    def mean_risk(self) -> float:
        return float(self.rows @ self.mean_risks / self.rows.sum())

    def up_to(self, limits: Any) -> tuple[np.ndarray, np.ndarray]:
        """The `SUMS` and the expected defaults in bands that end at these risks, and above them."""
        bands, size = np.searchsorted(limits, self.risks), len(limits) + 1
        sums = np.array([np.bincount(bands, line, size) for line in self.sums])
        return sums, np.bincount(bands, self.rows * self.mean_risks, size)

    def placements(self) -> tuple[np.ndarray, np.ndarray]:
        """At each risk, the share of bads above it and of goods below it, with ties as halves."""
        bads_above = 1 - (np.cumsum(self.bads) - self.bads / 2) / self.bads.sum()
        return bads_above, (np.cumsum(self.goods) - self.goods / 2) / self.goods.sum()

    def auc(self) -> float:
        return float(self.bads @ self.placements()[1] / self.bads.sum())

    def ks(self) -> float:
        goods, bads = (np.cumsum(each) / each.sum() for each in (self.goods, self.bads))
        return float(np.abs(goods - bads).max())

    def tie_error(self) -> float:
        """The most by which the AUC can be off, if loans that count as tied are not."""
        pairs = self.goods.sum() * self.bads.sum()
        return float(self.goods @ self.bads / pairs / 2) if pairs else 0.0

    def auc_variance(self) -> float:
        """DeLong's. It is infinite with fewer than two rows of either outcome."""
        auc, sides = self.auc(), zip(self.placements(), self.sums[4:], strict=True)
        return self.variance_from([squares @ (placed - auc) ** 2 for placed, squares in sides])

    def variance_from(self, spreads: Any) -> float:
        """Of a mean over the goods plus one over the bads, given each side's sum of squares."""
        weights, squares = (np.sum(lines, axis=1) for lines in (self.sums[:2], self.sums[4:]))
        spare = weights**2 - squares
        return float((spreads / spare).sum()) if (spare > 1e-9 * squares).all() else np.inf

    def auc_interval(self) -> tuple[float, float]:
        """At 95%."""
        auc, reach = self.auc(), Z95 * self.auc_variance() ** 0.5
        return float(max(0, auc - reach)), float(min(1, auc + reach))

    def band_ends(self, bands: int) -> np.ndarray:
        """The place of the last risk in each of about `bands` equal bands. Ties stay together."""
        through = np.append(0, np.cumsum(self.rows))
        wanted = through[-1] * np.arange(1, bands + 1) / bands
        above = np.searchsorted(through, wanted).clip(1, len(self.risks))
        nearer_below = wanted - through[above - 1] < through[above] - wanted
        return np.unique(np.append((above - nearer_below).clip(1), len(self.risks))) - 1

    def bands(self, bands: int = 10) -> pd.DataFrame:
        ends = self.band_ends(bands)
        starts = np.append(0, ends[:-1] + 1)
        sums = np.array([np.add.reduceat(line, starts) for line in self.sums])
        expected = np.add.reduceat(self.rows * self.mean_risks, starts)
        table = {
            "risk_from": self.risks[starts],
            "risk_to": self.risks[ends],
            "mean_risk": expected / sums[:2].sum(axis=0),
        }
        return pd.DataFrame(table).join(rates_of(sums))

    def decisions(self, places: np.ndarray) -> pd.DataFrame:
        """What approving up to the risk at each of these places would do."""
        goods, bads, good_rows, bad_rows = (np.cumsum(line)[places] for line in self.sums[:4])
        return pd.DataFrame(
            {
                "cutoff": self.risks[places],
                "approved": (good_rows + bad_rows).astype(int),
                "approval_rate": (goods + bads) / np.cumsum(self.rows)[-1],
                "default_rate": bads / (goods + bads),
                "defaults_avoided": 1 - bads / np.cumsum(self.bads)[-1],
            }
        )

    def profits(self, gain: float, loss: float) -> np.ndarray:
        """Of approving up to each risk."""
        return gain * np.cumsum(self.goods) - loss * np.cumsum(self.bads)

    def best_cutoff(self, gain: float | None, loss: float | None) -> float:
        """The cut-off of most profit or, with no amounts given, of the best F1."""
        if gain is not None and loss is not None:
            return float(self.risks[self.profits(gain, loss).argmax()])
        caught = self.bads.sum() - np.cumsum(self.bads)
        declined = self.rows.sum() - np.cumsum(self.rows)
        return float(self.risks[np.argmax(caught / (declined + self.bads.sum()))])
