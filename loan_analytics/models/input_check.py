"""Check that a model's input is of the kind that it learnt from, in every job that applies it."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from loan_analytics.binning.bins import BinNumbers, Bins
from loan_analytics.core.errors import InputError, refuse
from loan_analytics.core.notes import warn
from loan_analytics.core.values import TEXT, as_written
from loan_analytics.evaluation.stability import ColumnBaseline
from loan_analytics.models.cards import Term

# A column may come in other units, such as 13.5 for 0.135. The test is how unlikely the training
# edges and counts make its far values.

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
        """Give the lowest and the highest of its far values."""
        power = 1 if self.outward else -1
        low, high = sorted([self.edge * _FAR**power, self.edge * _FURTHEST**power])
        return low, high

    def is_crowded(self, far: int, numbers: int, zeros: int) -> bool:
        """Tell whether most values are far, and neither chance nor some drift explains that."""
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
    """Tells whether a column of numbers comes in the units of training."""

    bins: Bins
    limits: tuple[float, ...]
    tails: list[Tail]

    @classmethod
    def from_column(cls, column: ColumnBaseline) -> "Units":
        edges, rows = np.asarray(column.bins.edges), column.counts[: column.bins.ordinary] + 0.5
        tails = [*_tails(edges, rows, 1), *_tails(-edges[::-1], rows[::-1], -1)]
        return cls(column.bins, column.limits, tails)

    def count(self, found: BinNumbers) -> np.ndarray:
        """Count the numbers, the zeros, those beyond the limits, and the far ones of each tail."""
        values = as_written(self.bins.values_in(found.block))[found[self.bins] < self.bins.ordinary]
        beyond = np.searchsorted(self.limits, values, "right") % 2 == 0 if self.limits else []
        spans = (tail.span for tail in self.tails)
        far = [(values > low) & (values < high) for low, high in spans]
        return np.array([len(values), *map(np.count_nonzero, [values == 0, beyond, *far])])

    def fault(self, counts: np.ndarray) -> str | None:
        numbers, zeros, beyond, *far = counts.tolist()
        crowded = [
            n for tail, n in zip(self.tails, far, strict=True) if tail.is_crowded(n, numbers, zeros)
        ]
        worst = max([beyond * (2 * beyond >= numbers - zeros), *crowded])
        if worst < _BATCH:
            return None
        return (
            f"Column {self.bins.name!r} is far off its training range: {worst:,} of its "
            f"{numbers:,} values are over ten times as large or as small."
        )


def _tails(edges: np.ndarray, rows: np.ndarray, sign: int) -> list[Tail]:
    """Find the tails on the positive side."""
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


RARELY_BLANK = 0.001  # under this share of the training rows, a blank is unfamiliar
SEPARATOR = ", "
_BATCH = 10  # fewer far values are referred, and not refused
_MOST_NAMED = 10


class InputCounts(NamedTuple):
    """What a block shows of its columns. `tally` can add these up."""

    rows: int
    unfamiliar_rows: int
    unfamiliar: np.ndarray  # by column
    units: list[np.ndarray]


class InputCheck:
    """Finds unfamiliar values, row by row, and columns in other units, over a batch."""

    def __init__(self, columns: list[ColumnBaseline]) -> None:
        self._units = [Units.from_column(c) for c in columns if c.bins.edges is not None]
        # Each is 1 in the bins of unfamiliar values, so frames, dicts and SQL can all look it up.
        self.terms = [term for term in map(_unfamiliar_term, columns) if term.varies]

    def unfamiliar(self, found: BinNumbers) -> Any:
        """Name each row's unfamiliar columns, as text."""
        texts, text_of_row = [""], np.zeros(found.rows, np.intp)  # each combination is spelt once
        for term in self.terms:
            rows = np.flatnonzero(term.evaluate(found))
            before, which = np.unique(text_of_row[rows], return_inverse=True)
            text_of_row[rows] = len(texts) + which
            texts += [(texts[n] + SEPARATOR if n else "") + term.name for n in before]
        return pd.array([None, *texts[1:]], dtype=TEXT).take(text_of_row)

    def count(self, found: BinNumbers) -> InputCounts:
        flags = np.array([term.evaluate(found) for term in self.terms], bool)
        flags = flags.reshape(len(self.terms), found.rows)
        units = [each.count(found) for each in self._units]
        return InputCounts(found.rows, int(flags.any(axis=0).sum()), flags.sum(axis=1), units)

    def count_block(self, block: pd.DataFrame) -> InputCounts:
        return self.count(BinNumbers(block))

    def refuse_other_units(self, counts: InputCounts) -> None:
        faults = [each.fault(own) for each, own in zip(self._units, counts.units, strict=True)]
        remedy = (
            "Give it in the units of training (is 13.5% written 13.5, or 0.135?), or fit again."
        )
        refuse(*faults, remedy * any(faults), code="other-units")

    def judge(self, counts: InputCounts, model: str = "the model", *, most: float = 1) -> None:
        """Tell of unfamiliar values in a whole batch. More than the share `most` is refused."""
        self.refuse_other_units(counts)
        if not counts.unfamiliar_rows:
            return
        rows = pd.Series(counts.unfamiliar, [term.name for term in self.terms])
        where = (
            f"{name} {count:,}" for name, count in rows[rows > 0].nlargest(_MOST_NAMED).items()
        )
        text = (
            f"{counts.unfamiliar_rows:,} of {counts.rows:,} rows have a value that is unfamiliar "
            f"to {model}: a new category, a number far off the training range, or a blank where "
            f"training had next to none. Rows by column: {', '.join(where)}."
        )
        if rows.max() > max(_BATCH, most * counts.rows):
            raise InputError(f"{text} Write them as in training, or fit again.", "unfamiliar")
        warn(text, code="unfamiliar")


def _unfamiliar_term(column: ColumnBaseline) -> Term:
    bins = column.bins
    if bins.edges is None:
        known = (*(each for group in bins.groups for each in group), *sorted(column.rare or ()))
        bins = replace(bins, groups=(known,), blank_joins=False)
        flags = [False, column.rare is not None]
    else:
        bins = replace(bins, edges=np.array(column.limits))
        flags = [bool(column.limits) and place % 2 == 0 for place in range(bins.ordinary)]
    flags += [False] * len(bins.specials) + [column.blank_share < RARELY_BLANK]
    return Term((bins,), np.array(flags, float), np.ones((len(bins), 2)))
