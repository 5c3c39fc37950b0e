"""A fitted model as plain data. It must import neither scikit-learn nor Numba."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.binning.bins import BinNumbers
from loan_analytics.estimators.inputs import Inputs
from loan_analytics.evaluation.stability import Baseline
from loan_analytics.models.cards import REASONS, AdditiveModel, Card
from loan_analytics.models.policy import Policy


@dataclass(frozen=True, eq=False)
class Predictor:
    """All that a block step or an export needs of a model. `Fitted` gives it, and its rows."""

    inputs: Inputs
    # None where a block alone does not give the risks, as for a kNN. The results then come with the
    # block, each under `carried(name)`.
    log_odds: AdditiveModel | None
    card: Card | None
    policy: Policy
    baseline: Baseline

    @property
    def result_names(self) -> list[str]:
        return ["risk"] if self.card is None else ["risk", "points", *REASONS]

    def risks(self, found: BinNumbers) -> np.ndarray:
        if self.log_odds is None:
            return found.block[carried("risk")].to_numpy()
        return self.log_odds.risks(found)

    def results(self, found: BinNumbers) -> dict[str, Any]:
        """An array for each of `result_names`."""
        if self.log_odds is None:
            return {name: found.block[carried(name)].values for name in self.result_names}
        results = {"risk": self.risks(found)}
        if self.card is not None:
            results["points"] = self.card.points.evaluate(found)
            results |= self.card.reasons(found)
        return results

    def result_frame(self, block: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame(self.results(BinNumbers(block)), index=block.index)

    def count_spread(self, block: pd.DataFrame) -> list[np.ndarray]:
        """The counts from which `Baseline.drifts` follow."""
        found = BinNumbers(block)
        return self.baseline.count(found, self.risks(found))


def carried(result: str) -> str:
    return f"__{result}__"
