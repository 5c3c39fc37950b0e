"""Refine a plain card on fine bins, then add pairs. Every look at the rows is one `tally`."""

from functools import partial

import numpy as np

from loan_analytics.cluster.partitions import Rows, tally
from loan_analytics.models.additive.fine import sums, trends
from loan_analytics.models.additive.fine.pairs import select, shortlist
from loan_analytics.models.additive.fine.parts import Column, Part, curve, fixed, level
from loan_analytics.models.additive.fine.posterior import (
    Quadratic,
    by_part,
    choose_smoothness,
    sizes_of,
    variances_of,
)
from loan_analytics.models.additive.fine.sides import Side
from loan_analytics.models.additive.fine.sums import Layout

MOST_SIDES = 32
# With few defaults the prior is centred on the plain card, and with this many on half of it.
HALF_TRUST = 1000
_RUNNERS_UP = 14  # shortlisted beyond the pairs that are wanted, since many repeat each other
_MOST_PASSES = 25
_SETTLED = 0.1  # a step of this root mean square in log-odds leaves an error of about its square


class Fit:
    """It starts as the plain card. `parts` are being fitted: the intercept, curves, then pairs."""

    def __init__(self, codes: Rows, columns: list[Column], intercept: float) -> None:
        self.codes, self.columns = codes, columns
        self.parts = [level(intercept)]
        self.fixed = {place: fixed(place, column) for place, column in enumerate(columns)}
        self.signs: dict[int, np.ndarray] = {}  # of the steps of each curve that has a trend
        buckets, squared_residuals = tally(partial(sums.bucket_sums, self._layout()), codes)
        self._copies = _copies(buckets, squared_residuals)
        rarer = buckets[:2].sum(axis=1).min() / self._copies
        self._trust = HALF_TRUST / (HALF_TRUST + rarer)

    def add_curves(self, places: list[int]) -> None:
        curves = [curve(place, self.columns[place], self._trust) for place in places]
        self.parts = sorted(self.parts + curves, key=lambda part: len(part.columns))
        self.fixed = {place: part for place, part in self.fixed.items() if place not in places}
        loss, likelihood = self._look(self.parts)
        choose_smoothness(self.parts, likelihood, 6)
        free = by_part(likelihood.posterior(variances_of(self.parts))[0], self.parts)
        for place, part in zip(places, curves, strict=True):
            if (column := self.columns[place]).trend and column.ranges > 1:
                table = part.offset + part.shapes @ free[self.parts.index(part)]
                self.signs[place] = trends.directions(column, table)
        self._settle(loss, likelihood)

    def add_pairs(self, places: list[int], most: int) -> None:
        """Among these columns. One that has no curve gets it if it is in a pair."""
        sides = self._sides(places)
        if len(sides) < 2:
            return
        layouts = self._layout(), Layout.from_parts([side.as_part() for side in sides])
        cells = tally(partial(sums.pair_sums, *layouts), self.codes) / self._copies
        candidates = shortlist(sides, cells, most + _RUNNERS_UP)
        if not candidates:
            return
        loss, likelihood = self._look(self.parts + [each.part for each in candidates])
        taken, likelihood = select(self.parts, candidates, likelihood, most)
        self.parts += taken
        if newcomers := sorted({c for part in taken for c in part.columns} & self.fixed.keys()):
            self.add_curves(newcomers)
        else:
            self._settle(loss, likelihood)

    def _sides(self, places: list[int]) -> list[Side]:
        """Of the strongest columns. A pair could lift a bin that a rule makes the worst."""
        singles = [*self.parts[1:], *self.fixed.values()]
        tables = {part.columns[0]: part.table() for part in singles}
        free = [place for place in places if not self.columns[place].worst.any()]
        free.sort(key=lambda place: -self.columns[place].spread(tables[place]))
        return [Side.from_column(p, self.columns[p], tables[p]) for p in sorted(free[:MOST_SIDES])]

    def _layout(self, parts: list[Part] | None = None) -> Layout:
        counting = [part for part in self.fixed.values() if part.offset.any()]
        return Layout.from_parts((parts or self.parts) + counting)

    def _look(self, parts: list[Part]) -> tuple[float, Quadratic]:
        """The loss at the present sizes, and the likelihood around them."""
        count = partial(sums.newton_sums, self._layout(parts), [part.shapes for part in parts])
        loss, pull, upper = (each / self._copies for each in tally(count, self.codes))
        hessian = np.triu(upper) + np.triu(upper, 1).T
        return loss, Quadratic(hessian, pull + hessian @ sizes_of(parts))

    def _settle(self, loss: float, likelihood: Quadratic) -> None:
        """Newton steps, with the smoothness chosen anew after each."""
        for _ in range(_MOST_PASSES):
            before, variances = sizes_of(self.parts), variances_of(self.parts)
            free, root = likelihood.posterior(variances)
            step = trends.nearest_allowed(self.parts, self.signs, free, root) - before
            self._move_to(before + step)
            if step @ likelihood.hessian @ step < _SETTLED**2 * likelihood.hessian[0, 0]:
                return
            to_beat = loss + before**2 @ (0.5 / variances)
            for share in (1, 1 / 2, 1 / 4, 1 / 8):  # a step can overshoot
                self._move_to(sizes := before + share * step)
                loss, likelihood = self._look(self.parts)
                if loss + sizes**2 @ (0.5 / variances) <= to_beat:
                    break
            choose_smoothness(self.parts, likelihood, 2)

    def _move_to(self, sizes: np.ndarray) -> None:
        for part, own in zip(self.parts, by_part(sizes, self.parts), strict=True):
            part.sizes = own


def _copies(buckets: np.ndarray, squared_residuals: float) -> float:
    """How many times the weights, or repeated rows, count each independent loan.

    Loans with the same bins share a bucket, where copies add up and others' residuals cancel. Where
    there are few combinations of bins, different loans share them too, and each counts in full.
    """
    goods, bads, residuals = buckets
    loans = goods + bads
    filled, mixed = (loans > 0).sum(), loans[(goods > 0) & (bads > 0)].sum() / loans.sum()
    if filled < 100 or (filled < len(loans) / 2 and mixed > 0.5):
        return 1.0
    return float(residuals @ residuals / squared_residuals)
