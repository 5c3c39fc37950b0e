"""Score one block, binning each column once, and say what is odd about a batch.

Workers import it, so it needs no scikit-learn.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.binning.bins import BinNumbers
from loan_analytics.core.notes import warn
from loan_analytics.core.numbers import as_written
from loan_analytics.core.values import TEXT, key_of, to_categories
from loan_analytics.evaluation.stability import SHIFTED, ColumnBaseline
from loan_analytics.jobs.units import Units
from loan_analytics.models.predictor import Predictor

ID = "__id__"
RARELY_BLANK = 0.001  # under this share of the training rows, a blank is unfamiliar
SEPARATOR = ", "
_MOST_NAMED = 10


@dataclass(frozen=True, eq=False)
class Scorer:
    """Turns a block of `Fitted.raw_rows` into results."""

    model: Predictor

    def with_cutoff(self, cutoff: float | None) -> "Scorer":
        """In place of the stored one."""
        if cutoff is None:
            return self
        return Scorer(replace(self.model, policy=replace(self.model.policy, cutoff=cutoff)))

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
