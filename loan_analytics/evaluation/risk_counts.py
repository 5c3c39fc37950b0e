"""The goods and bads at each distinct risk: all that any metric or table needs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.book.rates import Z95, with_rates

# Every risk with three significant digits.
_GRID = np.array([0, *(n / 10**power for power in range(8, 2, -1) for n in range(100, 1000)), 1])


@dataclass(frozen=True, eq=False)
class RiskCounts:
    risks: np.ndarray  # ascending
    goods: np.ndarray
    bads: np.ndarray

    @classmethod
    def of(cls, risks: np.ndarray, labels: np.ndarray, weights: Any = 1) -> "RiskCounts":
        return cls._grouped(risks, weights * (labels != 1), weights * (labels == 1))

    @classmethod
    def rounded(cls, risks: np.ndarray, labels: np.ndarray, weights: Any = 1) -> "RiskCounts":
        """Bounded in size: risks round up to three digits, so such cut-offs count exactly."""
        return cls.of(_GRID[np.searchsorted(_GRID, risks.clip(0, 1))], labels, weights)

    @classmethod
    def merged(cls, parts: list["RiskCounts"]) -> "RiskCounts":
        fields = zip(*((part.risks, part.goods, part.bads) for part in parts), strict=True)
        return cls._grouped(*map(np.concatenate, fields))

    @classmethod
    def _grouped(cls, risks: np.ndarray, goods: np.ndarray, bads: np.ndarray) -> "RiskCounts":
        distinct, places = np.unique(risks, return_inverse=True)
        sums = (np.bincount(places, each, len(distinct)).astype(float) for each in (goods, bads))
        return cls(distinct, *sums)

    @property
    def rows(self) -> np.ndarray:
        return self.goods + self.bads

    def placements(self) -> tuple[np.ndarray, np.ndarray]:
        """At each risk, the share of bads above it and of goods below it, with ties as halves."""
        bads_above = 1 - (np.cumsum(self.bads) - self.bads / 2) / self.bads.sum()
        return bads_above, (np.cumsum(self.goods) - self.goods / 2) / self.goods.sum()

    def auc(self) -> float:
        return float(self.bads @ self.placements()[1] / self.bads.sum())

    def auc_interval(self) -> tuple[float, float]:
        """DeLong's 95% interval."""
        auc, variance = self.auc(), 0.0
        for counts, placed in zip((self.goods, self.bads), self.placements(), strict=True):
            if counts.sum() < 2:
                return 0.0, 1.0
            variance += counts @ (placed - auc) ** 2 / (counts.sum() - 1) / counts.sum()
        reach = Z95 * variance**0.5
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
        rows = np.add.reduceat(self.rows, starts)
        table = {
            "risk_from": self.risks[starts],
            "risk_to": self.risks[ends],
            "mean_risk": np.add.reduceat(self.rows * self.risks, starts) / rows,
            "count": rows.astype(int),
            "defaults": np.add.reduceat(self.bads, starts).astype(int),
        }
        return with_rates(pd.DataFrame(table))

    def decisions(self, gain: float | None, loss: float | None) -> pd.DataFrame:
        """What approving up to each risk would do."""
        goods, bads = np.cumsum(self.goods), np.cumsum(self.bads)
        table = pd.DataFrame(
            {
                "cutoff": self.risks,
                "approved": (goods + bads).astype(int),
                "approval_rate": (goods + bads) / self.rows.sum(),
                "default_rate": bads / (goods + bads),
                "defaults_avoided": 1 - bads / bads[-1],
            }
        )
        if gain is not None and loss is not None:
            table["profit"] = gain * goods - loss * bads
        return table

    def best_cutoff(self, gain: float | None, loss: float | None) -> float:
        """The cut-off of most profit or, with no amounts given, of the best F1."""
        if gain is not None and loss is not None:
            return float(self.risks[self.decisions(gain, loss)["profit"].argmax()])
        caught = self.bads.sum() - np.cumsum(self.bads)
        declined = self.rows.sum() - np.cumsum(self.rows)
        return float(self.risks[np.argmax(caught / (declined + self.bads.sum()))])
