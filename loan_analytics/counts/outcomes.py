"""Goods, bads and open loans by group: what every table of default rates is made from.

Sampling weights shape every figure but counts of rows, and their scale does not matter. An interval
is as wide as the rows' effective number makes it, however many loans they stand for.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.core.errors import InputError
from loan_analytics.core.values import TEXT, to_floats

Z95 = 1.959963984540054


class OutcomeCounts:
    """Arrays of floats, with an entry for each group. The counts of blocks add up.

    `goods`, `bads` and `open` (no outcome yet) are sums of weights. Only what was counted takes
    memory: without weights, rows and squared weights are those same arrays, and so are exposures
    without amounts.
    """

    def __init__(self, **counted: np.ndarray) -> None:
        self.counted = counted
        self.goods, self.bads = counted["goods"], counted["bads"]
        self.good_rows = counted.get("good_rows", self.goods)
        self.bad_rows = counted.get("bad_rows", self.bads)
        self.good_squares = counted.get("good_squares", self.goods)
        self.bad_squares = counted.get("bad_squares", self.bads)
        self.good_exposure = counted.get("good_exposure", self.goods)
        self.bad_exposure = counted.get("bad_exposure", self.bads)

    @classmethod
    def by_group(
        cls,
        groups: np.ndarray,
        size: int,
        labels: np.ndarray,
        weights: np.ndarray | None = None,
        *,
        risks: np.ndarray | None = None,
        exposures: np.ndarray | None = None,
        shares: np.ndarray | None = None,
    ) -> "OutcomeCounts":
        """Count by `groups`, from 0 to below `size`. A label is 1, 0, or NaN for an open loan.

        With `shares`, only that part of each row counts.
        """
        # The goods of all groups come first, then their bads, and then their open loans.
        cells = (labels == 1) * size + groups.astype(np.intp, copy=False)
        any_open = labels.dtype.kind == "f" and np.isnan(labels).any()
        if any_open:
            cells[np.isnan(labels)] += 2 * size

        def by_outcome(values: np.ndarray | None) -> np.ndarray:
            if shares is not None:
                values = shares if values is None else values * shares
            return np.bincount(cells, values, 3 * size).astype(float, copy=False).reshape(3, size)

        counted = {}
        counted["goods"], counted["bads"], counted["open"] = by_outcome(weights)
        if weights is not None:
            counted["good_rows"], counted["bad_rows"], counted["open_rows"] = by_outcome(
                weights > 0
            )
            squares = by_outcome(weights**2)
            counted["good_squares"], counted["bad_squares"], counted["open_squares"] = squares
        if exposures is not None:
            counted["good_exposure"], counted["bad_exposure"], _ = by_outcome(exposures)
        if risks is not None:
            good, bad, still_open = by_outcome(risks if weights is None else risks * weights)
            counted["expected"], counted["open_expected"] = good + bad, still_open
        if not any_open:
            counted = {name: line for name, line in counted.items() if not name.startswith("open")}
        return cls(**counted)

    @classmethod
    def merged(cls, parts: Sequence["OutcomeCounts"]) -> "OutcomeCounts":
        """Add up counts of the same groups."""
        return cls(**{name: np.sum(lines, axis=0) for name, lines in _by_name(parts).items()})

    @classmethod
    def joined(cls, parts: Sequence["OutcomeCounts"]) -> "OutcomeCounts":
        """Put the groups of one part after those of another."""
        return cls(**{name: np.concatenate(lines) for name, lines in _by_name(parts).items()})

    def __len__(self) -> int:
        return len(self.goods)

    def __getitem__(self, groups: Any) -> "OutcomeCounts":
        """Give the groups that a slice, a mask or an array of places selects."""
        return OutcomeCounts(**{name: line[groups] for name, line in self.counted.items()})

    def regrouped(self, groups: np.ndarray, size: int) -> "OutcomeCounts":
        """Add the groups up into `size` new ones, given the new group of each."""
        counted = {}
        for name, line in self.counted.items():
            counted[name] = np.bincount(groups, line, size).astype(float, copy=False)
        return OutcomeCounts(**counted)

    @property
    def weighted(self) -> bool:
        return "good_rows" in self.counted

    @property
    def known(self) -> np.ndarray:
        """The loans that have an outcome."""
        return self.goods + self.bads

    @property
    def known_rows(self) -> np.ndarray:
        return self.good_rows + self.bad_rows

    @property
    def total(self) -> np.ndarray:
        """Count all loans, open ones too."""
        return self.known + self.open

    @property
    def expected(self) -> np.ndarray:
        """The defaults predicted among the loans that have an outcome. It needs `risks`."""
        return self.counted["expected"]

    @property
    def open(self) -> np.ndarray:
        return self.counted.get("open", np.zeros(len(self)))

    @property
    def open_rows(self) -> np.ndarray:
        return self.counted.get("open_rows", self.open)

    @property
    def open_squares(self) -> np.ndarray:
        return self.counted.get("open_squares", self.open)

    @property
    def open_expected(self) -> np.ndarray:
        return self.counted.get("open_expected", np.zeros(len(self)))

    @property
    def rate(self) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            return self.bads / self.known

    @property
    def effective_rows(self) -> np.ndarray:
        """Give the number of equal rows that would give `rate` the same variance.

        Kish's number stands in where a group has one outcome only.
        """
        goods, bads, rate = self.goods, self.bads, self.rate
        with np.errstate(invalid="ignore", divide="ignore"):
            return np.where(
                goods * bads > 0,
                goods * bads / (self.bad_squares * (1 - rate) ** 2 + self.good_squares * rate**2),
                self.known**2 / (self.good_squares + self.bad_squares),
            )

    def effective(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Give the effective loans, defaults and expected defaults, for tests without weights."""
        scale = np.nan_to_num(self.effective_rows / self.known) if self.weighted else 1
        return scale * self.known, scale * self.bads, scale * self.expected

    def with_open_as_repaid(self) -> "OutcomeCounts":
        counted = {"goods": self.goods + self.open, "expected": self.expected + self.open_expected}
        if self.weighted:
            counted["good_rows"] = self.good_rows + self.open_rows
            counted["good_squares"] = self.good_squares + self.open_squares
        return OutcomeCounts(**{n: c for n, c in self.counted.items() if "bad" in n}, **counted)

    def rates(self) -> pd.DataFrame:
        """Give `count` and `defaults` in rows, and the weighted `rate` with its interval."""
        low, high = wilson_interval(self.rate, self.effective_rows)
        return pd.DataFrame(
            {
                "count": self.known_rows.round().astype(int),
                "defaults": self.bad_rows.round().astype(int),
                "rate": self.rate,
                "low": low,
                "high": high,
            }
        )

    def rates_by(self, names: Sequence[str]) -> pd.DataFrame:
        """Give the `rates` of the groups that have any outcome, indexed by the groups' names."""
        table = self.rates().set_axis(pd.Index(names, dtype=TEXT))
        return table[table["count"] > 0]


@dataclass(frozen=True, eq=False)
class CategoryCounts:
    """Outcomes by name, for groups that not every block has."""

    names: list[str]
    outcomes: OutcomeCounts

    @classmethod
    def merged(cls, parts: Sequence["CategoryCounts"]) -> "CategoryCounts":
        names = [name for part in parts for name in part.names]
        stacked = cls(names, OutcomeCounts.joined([part.outcomes for part in parts]))
        distinct = sorted(set(names))
        return cls(distinct, stacked.in_order(distinct))

    def without_empty(self) -> "CategoryCounts":
        held = np.flatnonzero(self.outcomes.total)
        return CategoryCounts([self.names[place] for place in held], self.outcomes[held])

    def in_order(self, order: Sequence[str]) -> OutcomeCounts:
        """Make a group for each name in `order`. Equal names add up, and others are left out."""
        places = {name: place for place, name in enumerate(order)}
        groups = np.array([places.get(name, len(order)) for name in self.names], np.intp)
        return self.outcomes.regrouped(groups, len(order) + 1)[:-1]


def wilson_interval(rate: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the ends of the 95% interval of a rate among this many rows, or NaN for none."""
    with np.errstate(invalid="ignore", divide="ignore"):
        centre = rate + Z95**2 / (2 * rows)
        reach = Z95 * np.sqrt(rate * (1 - rate) / rows + Z95**2 / (4 * rows**2))
        scale = 1 + Z95**2 / rows
        return ((centre - reach) / scale).clip(0, rate), ((centre + reach) / scale).clip(rate, 1)


def to_weights(column: pd.Series, what: str) -> np.ndarray:
    weights = to_floats(column)
    if not (valid := np.isfinite(weights) & (weights >= 0)).all():
        wrong = weights[~valid][0]
        raise InputError(
            f"{what} must be a number of at least 0 in every row, but one is "
            f"{'blank' if np.isnan(wrong) else f'{wrong:g}'}. Correct such rows, or leave them out."
        )
    return weights


def _by_name(parts: Sequence[OutcomeCounts]) -> dict[str, list[np.ndarray]]:
    """Give each part's array for all that any part has counted."""
    names = dict.fromkeys(name for part in parts for name in part.counted)
    return {name: [getattr(part, name) for part in parts] for name in names}


# The Aalen-Johansen estimate of the share of loans that default by each age.

_LEAST_AT_RISK, _LEAST_SHARE_AT_RISK = 10, 0.01
_LARGE_BOOK = 100


def cumulative_incidence(
    at_risk: np.ndarray, defaults: np.ndarray, repaid: np.ndarray
) -> pd.DataFrame:
    """Estimate `incidence`, with a 95% interval `low` to `high`, from counts at ascending ages.

    A repaid loan can no longer default, whereas one that is lost from sight still could. Nothing
    happens at an age with no loan at risk, or before enough of a large book have entered: one
    early default would otherwise set the share for all who enter later.
    """
    begun = np.logical_or.accumulate(well_seen(at_risk)) | (at_risk.max(initial=0) < _LARGE_BOOK)
    loans = np.where((at_risk > 0) & begun, at_risk, np.inf)
    default_hazard, exit_hazard = defaults / loans, (defaults + repaid) / loans
    survival = np.append(1.0, np.cumprod(1 - exit_hazard))[:-1]  # up to the start of each age
    steps = survival * default_hazard
    incidence = np.cumsum(steps).clip(max=1)

    # The delta method, with each sum over earlier ages multiplied out so that it is cumulative.
    with np.errstate(invalid="ignore", divide="ignore"):
        greenwood = np.where(exit_hazard < 1, exit_hazard / (1 - exit_hazard) / loans, 0)
        variance = (
            incidence**2 * np.cumsum(greenwood)
            - 2 * incidence * np.cumsum(incidence * greenwood + steps / loans)
            + np.cumsum(incidence**2 * greenwood + 2 * incidence * steps / loans)
            + np.cumsum(survival * steps * (1 - default_hazard) / loans)
        )
        # As many loans, all followed from the start, would give this variance. Where none or all
        # have defaulted there is no variance, and the loans at risk stand in.
        mixed = incidence * (1 - incidence)
        effective = np.where(
            (mixed > 1e-12) & (variance > 0), mixed / variance, np.maximum.accumulate(at_risk)
        )
    low, high = wilson_interval(incidence, effective)
    return pd.DataFrame({"incidence": incidence, "low": low, "high": high})


def well_seen(at_risk: np.ndarray) -> np.ndarray:
    """Find the span of ages with so many loans that no single one moves the curve."""
    most = at_risk.max(initial=0)
    enough = at_risk >= max(_LEAST_SHARE_AT_RISK * most, min(_LEAST_AT_RISK, most / 2))
    return np.logical_or.accumulate(enough) & np.logical_or.accumulate(enough[::-1])[::-1]
