"""Score one block, binning each column once, and say what is odd about a batch.

Workers import it, so it needs no scikit-learn.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.binning.bins import BinNumbers
from loan_analytics.core.columns import ID
from loan_analytics.core.notes import warn
from loan_analytics.core.values import TEXT
from loan_analytics.evaluation.stability import SHIFTED
from loan_analytics.models.fitted import Predictor
from loan_analytics.models.input_check import InputCheck, InputCounts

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
    def check(self) -> InputCheck:
        return InputCheck(self.model.baseline.columns)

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
        self.check.refuse_other_units(self.check.count(found))
        return pd.DataFrame(self.results(found), index=block.index, copy=False)

    def scores_and_counts(self, block: pd.DataFrame) -> tuple[pd.DataFrame, Any]:
        """Give the scores with any id, and the counts that `judge` needs."""
        found = BinNumbers(block)
        results = self.results(found)
        counts = self.check.count(found), self.model.baseline.count(found, results["risk"])
        # Text travels lighter as categories.
        light = {n: pd.Categorical(v) if v.dtype == TEXT else v for n, v in results.items()}
        ids = {ID: block[ID].array} if ID in block else {}
        return pd.DataFrame(ids | light, copy=False), counts

    def judge(self, inputs: InputCounts, spread: list[np.ndarray]) -> None:
        """Say what is odd about a whole batch, from the sums of its blocks' counts."""
        self.check.judge(inputs)
        names = ["the score", *(bins.name for bins in self.model.baseline.bins)]
        drifts = zip(names, self.model.baseline.drifts(spread), strict=True)
        if shifted := {name: drift.psi for name, drift in drifts if drift.is_shift}:
            most = pd.Series(shifted).nlargest(_MOST_NAMED)
            where = ", ".join(f"{name} {psi:.2f}" for name, psi in most.items())
            warn(
                f"These applicants have drifted from the training rows. PSI above {SHIFTED}: "
                f"{where}.",
                code="drift",
            )

    def results(self, found: BinNumbers) -> dict[str, Any]:
        results, policy = self.model.results(found), self.model.policy
        unfamiliar = self.check.unfamiliar(found)
        if policy.cutoff is not None:
            results["decision"] = policy.decisions(results["risk"], pd.notna(unfamiliar))
        if policy.grades:
            results["grade"] = policy.grades_of(results["risk"])
        return results | {"unfamiliar": unfamiliar}
