"""A fitted lifetime model as plain data. Workers import it, so it needs no scikit-learn."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.binning.binned_columns import BinnedColumn, Binning
from loan_analytics.binning.bins import BinNumbers
from loan_analytics.core.columns import AGE
from loan_analytics.core.notes import warn
from loan_analytics.lifetime.curves import AGES
from loan_analytics.lifetime.kernels import cumulative_risks, expected_losses
from loan_analytics.models.cards import Scale
from loan_analytics.models.terms import AdditiveModel, Term

BALANCE, REMAINING = "__balance__", "__remaining__"
TERMS = [AGE, BALANCE, REMAINING, "__lgd__", "__rate__"]
RESULTS = ["risk_12", "risk_lifetime", "loss_12", "loss_lifetime"]


@dataclass(frozen=True, eq=False)
class Hazard:
    """The chance of one event in a month: the baseline at that age, times the loan's ratio."""

    binning: Binning  # whose goods are months at risk, and whose bads are events
    points: AdditiveModel
    scale: Scale
    baseline: np.ndarray  # by age, at the base score

    def log_ratios(self, found: BinNumbers) -> np.ndarray:
        return self.scale.log_odds_of(self.points).evaluate(found)

    def table(self) -> pd.DataFrame:
        table = self.binning.table().rename(columns={"defaults": "events"})
        months, events = np.vstack([c.bins.as_printed(c.counts) for c in self.binning.columns]).T
        table["rate"] = events / np.where(months > 0, months, np.nan)
        return table.assign(
            points=np.concatenate([t.as_printed().values for t in self.points.terms])
        )

    def state(self) -> dict[str, Any]:
        """Without the binning, which `restore` needs too."""
        return {"points": [t.table.tolist() for t in self.points.terms], "baseline": self.baseline}

    @classmethod
    def restore(cls, state: dict[str, Any], scale: Scale) -> "Hazard":
        binning, baseline = Binning.restore(state["binning"]), state["baseline"].reshape(AGES)
        terms = [
            Term((column.bins,), np.array(table, float).reshape(len(column.bins)), column.counts)
            for column, table in zip(binning.columns, state["points"], strict=True)
        ]
        return cls(binning, AdditiveModel(0.0, terms), scale, baseline.astype(float))


@dataclass(frozen=True, eq=False)
class Hazards:
    default: Hazard
    repayment: Hazard
    evidence: tuple[int, int]  # the first and last age with enough loans at risk

    def columns_in_use(self) -> list[BinnedColumn]:
        """Those that count on either card, each once."""
        return list(
            {
                column.bins.name: column
                for card in (self.repayment, self.default)
                for column in card.binning.columns
                if column.bins in card.points.bins
            }.values()
        )

    def table(self) -> pd.DataFrame:
        cards = {"default": self.default, "repayment": self.repayment}
        tables = {name: card.table() for name, card in cards.items() if card.points.terms}
        return pd.concat(tables, names=["card"]).reset_index("card").reset_index(drop=True)

    def baselines(self) -> pd.DataFrame:
        """Up to the first age beyond the evidence, whose hazards then hold."""
        both = {"default": self.default.baseline, "repayment": self.repayment.baseline}
        return pd.DataFrame(both)[: self.evidence[1] + 2].reset_index(names="age")

    def risks(self, found: BinNumbers, first_ages: np.ndarray, months: np.ndarray) -> np.ndarray:
        """A column for each of `months`: the chance of default in so many, from a first age on."""
        distinct, places = np.unique(months.astype(np.intp), return_inverse=True)
        return cumulative_risks(*self.of_loans(found), first_ages, distinct)[:, places]

    def risk_frame(self, months: list[int], from_0: bool, block: pd.DataFrame) -> pd.DataFrame:
        """After each loan's `AGE`. `from_0` adds a month, for age 0 itself."""
        first_ages = block[AGE].to_numpy(np.intp) + 1
        risks = self.risks(BinNumbers(block), first_ages, np.array(months) + from_0)
        return pd.DataFrame(risks, block.index, months)

    def losses(self, found: BinNumbers, stress: float) -> tuple[pd.DataFrame, np.ndarray]:
        """Of each loan in a block that has `TERMS`, and of them all in each month."""
        block = found.block
        terms = np.array(block[TERMS], float, order="C")
        if ((block[BALANCE] > 0) & (block[REMAINING] == 0)).any():
            warn("Some loans have a balance but no months remaining, and so get no risk or loss.")
        loans, months = expected_losses(*self.of_loans(found, stress), terms, *self.evidence)
        return pd.DataFrame(loans, block.index, RESULTS), months

    def loss_frame(self, stress: float, block: pd.DataFrame) -> pd.DataFrame:
        return self.losses(BinNumbers(block), stress)[0]

    def of_loans(self, found: BinNumbers, stress: float = 1) -> tuple[np.ndarray, np.ndarray]:
        """The two ratios of each loan, and the two baselines at each age."""
        both = self.default, self.repayment
        ratios = np.exp(np.column_stack([hazard.log_ratios(found) for hazard in both]))
        return ratios * [stress, 1], np.column_stack([hazard.baseline for hazard in both])
