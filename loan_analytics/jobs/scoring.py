"""Score one block, binning each column once, and say what is odd about a batch.

Workers import it, so it needs no scikit-learn.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from loan_analytics.binning.bins import BinNumbers, Bins
from loan_analytics.core.columns import ID
from loan_analytics.core.notes import warn
from loan_analytics.core.values import TEXT, as_written, key_of, to_categories
from loan_analytics.evaluation.stability import SHIFTED, ColumnBaseline
from loan_analytics.models.fitted import Predictor

# Notice a column that comes in other units than in training, such as 13.5 for 0.135.
#
# A model keeps only edges and counts, so the test is how unlikely those make the far values.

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
_MOST_NAMED = 10


@dataclass(frozen=True, eq=False)
class Scorer:
    """Turns a block of `Fitted.raw_rows` into results."""

    model: Predictor

    def with_cutoff(self, cutoff: float | None) -> "Scorer":
        """Use this cut-off, if there is one, in place of the stored one."""
        if cutoff is None:
            return self
        return Scorer(replace(self.model, policy=self.model.policy.changed(cutoff=cutoff)))

    @cached_property
    def units(self) -> list[Units]:
        numeric = [c for c in self.model.baseline.columns if c.bins.edges is not None]
        return [Units.from_bins(column.bins, column.counts) for column in numeric]

    @property
    def names(self) -> list[str]:
        names = self.model.result_names
        if self.model.policy.cutoff is not None:
            names.append("decision")
        if self.model.policy.grades:
            names.append("grade")
        return [*names, "unfamiliar"]

    def scores(self, block: pd.DataFrame) -> pd.DataFrame:
        found = BinNumbers(block)
        results = self._results(found)[0]
        warn(*self._notes_on_units(self._count_units(found)))
        return pd.DataFrame(results, index=block.index, copy=False)

    def scores_and_counts(self, block: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, Any]]:
        """With any id, and the counts that `notes` needs. Text is categorical, to travel light."""
        found = BinNumbers(block)
        results, by_column = self._results(found)
        counts = {
            "rows": len(block),
            "unfamiliar": by_column,
            "unfamiliar rows": int(pd.notna(results["unfamiliar"]).sum()),
            "spread": self.model.baseline.count(found, results["risk"]),
            "units": self._count_units(found),
        }
        light = {n: pd.Categorical(v) if v.dtype == TEXT else v for n, v in results.items()}
        ids = {ID: block[ID].array} if ID in block else {}
        return pd.DataFrame(ids | light, copy=False), counts

    def notes(self, counts: dict[str, Any], rows: int) -> list[str]:
        """On a whole batch, from the sums of its blocks' counts."""
        notes = self._notes_on_units(counts["units"])
        names = [bins.name for bins in self.model.baseline.bins]
        if counts["unfamiliar rows"]:
            by_column = pd.Series(counts["unfamiliar"], names)
            most = by_column[by_column > 0].nlargest(_MOST_NAMED)
            notes.append(
                f"{counts['unfamiliar rows']:,} of {rows:,} applications have an unfamiliar value, "
                "which is a category that training never saw, or a blank where it had next to "
                "none. Their risks may be off: see the column `unfamiliar`. Rows by column: "
                f"{', '.join(f'{name} {count:,}' for name, count in most.items())}."
            )
        drifts = zip(
            ["the score", *names], self.model.baseline.drifts(counts["spread"]), strict=True
        )
        if shifted := {name: drift.psi for name, drift in drifts if drift.is_shift}:
            most = pd.Series(shifted).nlargest(_MOST_NAMED)
            where = ", ".join(f"{name} {psi:.2f}" for name, psi in most.items())
            notes.append(
                "These applicants have drifted from the training rows, so their risks may be off. "
                f"PSI above {SHIFTED}: {where}."
            )
        return notes

    def _results(self, found: BinNumbers) -> tuple[dict[str, Any], np.ndarray]:
        results, policy = self.model.results(found), self.model.policy
        if policy.cutoff is not None:
            results["decision"] = policy.decisions(results["risk"])
        if policy.grades:
            results["grade"] = policy.grades_of(results["risk"])
        results["unfamiliar"], by_column = unfamiliar_columns(self.model.baseline.columns, found)
        return results, by_column

    def _count_units(self, found: BinNumbers) -> list[np.ndarray]:
        counts = []
        for units in self.units:
            values = as_written(units.bins.values_in(found.block))
            counts.append(units.count(values[found[units.bins] < units.bins.ordinary]))
        return counts

    def _notes_on_units(self, counts: list[np.ndarray]) -> list[str]:
        notes = (units.note(own.tolist()) for units, own in zip(self.units, counts, strict=True))
        return [note for note in notes if note]


def unfamiliar_columns(columns: list[ColumnBaseline], found: BinNumbers) -> tuple[Any, np.ndarray]:
    """Each row's unfamiliar columns as text, and the number of such rows in each column."""
    texts = [""]  # each combination of columns is spelt once
    text_of_row = np.zeros(found.rows, np.intp)
    counts = np.zeros(len(columns), int)
    for place, column in enumerate(columns):
        rows = _unfamiliar_rows(column, found)
        counts[place] = len(rows)
        before, which = np.unique(text_of_row[rows], return_inverse=True)
        text_of_row[rows] = len(texts) + which
        texts += [(texts[n] + SEPARATOR if n else "") + column.bins.name for n in before]
    return pd.array([None, *texts[1:]], dtype=TEXT).take(text_of_row), counts


def _unfamiliar_rows(column: ColumnBaseline, found: BinNumbers) -> np.ndarray:
    """The positions of new categories, and of blanks where training had next to none."""
    bins, numbers = column.bins, found[column.bins]
    unfamiliar = np.zeros(found.rows, bool)
    if column.blank_share < RARELY_BLANK:
        unfamiliar = numbers == len(bins) - 1
    if column.rare is not None and len(others := np.flatnonzero(numbers == bins.ordinary)):
        codes, spellings = to_categories(found.block[bins.name].iloc[others])
        is_new = np.array([key_of(spelling) not in column.rare for spelling in spellings])
        unfamiliar[others] = is_new[codes]
    return np.flatnonzero(unfamiliar)
