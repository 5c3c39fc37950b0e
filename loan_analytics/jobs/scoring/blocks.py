"""Score one block, binning each column once. Workers import it, so it needs no scikit-learn."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from loan_analytics.binning.bins import BinNumbers
from loan_analytics.evaluation.stability import Baseline
from loan_analytics.jobs.scoring.familiarity import Familiar, unfamiliar
from loan_analytics.jobs.scoring.units import Units
from loan_analytics.models.additive.card import REASONS, Card
from loan_analytics.models.additive.terms import AdditiveModel
from loan_analytics.models.policy import Policy
from loan_analytics.notes import warn
from loan_analytics.values.categories import TEXT
from loan_analytics.values.numbers import as_written

ID = "__id__"


@dataclass(frozen=True, eq=False)
class Scorer:
    """All that turns a block of raw columns into results."""

    log_odds: (
        AdditiveModel | None
    )  # None if the model's own results come with the block, under `carried`
    card: Card | None
    policy: Policy
    familiar: list[Familiar]
    units: list[Units]
    baseline: Baseline

    @property
    def model_results(self) -> list[str]:
        return ["risk"] if self.card is None else ["risk", "points", *REASONS]

    @property
    def names(self) -> list[str]:
        policy = ["decision"] * (self.policy.cutoff is not None)
        return [*self.model_results, *policy, *["grade"] * bool(self.policy.grades), "unfamiliar"]

    def scores(self, block: pd.DataFrame) -> pd.DataFrame:
        found = BinNumbers(block)
        results = self._results(found)[0]
        warn(*self.notes_on_units(self._count_units(found)))
        return pd.DataFrame(results, index=block.index, copy=False)

    def scores_and_counts(self, block: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, Any]]:
        """With any id, and the counts that the notes need. Text is categorical, to travel light."""
        found = BinNumbers(block)
        results, by_column = self._results(found)
        counts = {
            "unfamiliar": by_column,
            "unfamiliar rows": int(pd.notna(results["unfamiliar"]).sum()),
            "risks": self.baseline.count_risks(results["risk"]),
            "columns": self.baseline.count_columns(found),
            "units": self._count_units(found),
        }
        light = {n: pd.Categorical(v) if v.dtype == TEXT else v for n, v in results.items()}
        ids = {ID: block[ID].array} if ID in block else {}
        return pd.DataFrame(ids | light, copy=False), counts

    def notes_on_units(self, counts: list[np.ndarray]) -> list[str]:
        notes = (units.note(own.tolist()) for units, own in zip(self.units, counts, strict=True))
        return list(filter(None, notes))

    def _results(self, found: BinNumbers) -> tuple[dict[str, Any], np.ndarray]:
        if self.log_odds is None:
            results = {name: found.block[carried(name)].values for name in self.model_results}
        else:
            results = additive_results(self.log_odds, self.card, found)
        if self.policy.cutoff is not None:
            results["decision"] = self.policy.decisions(results["risk"])
        if self.policy.grades:
            results["grade"] = self.policy.grades_of(results["risk"])
        results["unfamiliar"], by_column = unfamiliar(self.familiar, found)
        return results, by_column

    def _count_units(self, found: BinNumbers) -> list[np.ndarray]:
        return [
            units.count(as_written(bins.values_in(found.block))[found[bins] < bins.ordinary])
            for units in self.units
            for bins in [units.bins]
        ]


def additive_results(
    log_odds: AdditiveModel, card: Card | None, found: BinNumbers
) -> dict[str, Any]:
    risk = {"risk": expit(log_odds.evaluate(found))}
    return (
        risk
        if card is None
        else risk | {"points": card.points.evaluate(found)} | card.reasons(found)
    )


def additive_block(log_odds: AdditiveModel, card: Card | None, block: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(additive_results(log_odds, card, BinNumbers(block)), index=block.index)


def carried(result: str) -> str:
    return f"__{result}__"
