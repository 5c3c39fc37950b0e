"""A fitted lifetime model as plain data. Workers import it, so it needs no scikit-learn."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.binning.bins import BinnedColumn, Binning, BinNumbers
from loan_analytics.core.columns import AGE, TERM
from loan_analytics.evaluation.stability import ColumnBaseline
from loan_analytics.lifetime.curves import AGES
from loan_analytics.lifetime.economy import CARDS, Economy, Paths
from loan_analytics.lifetime.losses import LossCard
from loan_analytics.lifetime.run_off import Followed, cumulative_risks
from loan_analytics.models.cards import AdditiveModel, Scale, terms_on
from loan_analytics.models.input_check import InputCheck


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
        """Give what is stored, without the binning, which `restore` needs too."""
        return {"points": [t.table.tolist() for t in self.points.terms], "baseline": self.baseline}

    @classmethod
    def restore(cls, state: dict[str, Any], scale: Scale) -> "Hazard":
        binning, baseline = Binning.restore(state["binning"]), state["baseline"].reshape(AGES)
        terms = terms_on(binning, state["points"])
        return cls(binning, AdditiveModel(0.0, terms), scale, baseline.astype(float))


@dataclass(frozen=True, eq=False)
class Maturity:
    """How loans are repaid, given their terms."""

    column: str | None  # of the terms, if they came from one that holds months
    edges: np.ndarray  # at which each class of terms after the first starts
    baselines: np.ndarray  # of early repayment, by class and age
    hazard: float  # of repayment, from a loan's term on

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "Maturity":
        baselines = state["baselines"].astype(float).reshape(len(state["edges"]) + 1, AGES)
        return cls(state["column"], np.array(state["edges"]), baselines, float(state["hazard"]))


@dataclass(frozen=True, eq=False)
class Hazards:
    default: Hazard
    repayment: Hazard
    evidence: tuple[int, int]  # the first and last age with enough loans at risk
    economy: Economy = field(default_factory=Economy)
    maturity: Maturity | None = None
    loss: LossCard | None = None

    def columns_in_use(self) -> list[BinnedColumn]:
        """List the columns that count on any card, each once."""
        cards = [(self.loss.binning, self.loss.log_odds)] if self.loss else []
        cards += [(card.binning, card.points) for card in (self.repayment, self.default)]
        return list(
            {
                column.bins.name: column
                for binning, model in cards
                for column in binning.columns
                if column.bins in model.bins
            }.values()
        )

    def table(self) -> pd.DataFrame:
        cards = {"default": self.default, "repayment": self.repayment}
        tables = {name: card.table() for name, card in cards.items() if card.points.terms}
        return pd.concat(tables, names=["card"]).reset_index("card").reset_index(drop=True)

    def baselines(self) -> pd.DataFrame:
        """Give the baselines up to the first age beyond the evidence, whose hazards then hold."""
        both = {"default": self.default.baseline, "repayment": self.repayment.baseline}
        return pd.DataFrame(both)[: self.evidence[1] + 2].reset_index(names="age")

    def check(self) -> InputCheck:
        return InputCheck([ColumnBaseline.from_binned(each) for each in self.columns_in_use()])

    def followed(self, found: BinNumbers, terms: Any = None) -> Followed:
        """Give the kernels the hazards of a block's loans, with the drivers at their means."""
        both = self.default, self.repayment
        ratios = np.exp(
            [*(hazard.log_ratios(found) for hazard in both), np.full(found.rows, -np.inf)]
        )
        terms = found.block.get(TERM) if terms is None else terms
        maturity = self.maturity
        if maturity is None or terms is None:
            terms = np.full(found.rows, 2 * AGES)
            maturity = Maturity(None, np.empty(0), self.repayment.baseline[None], 1.0)
        terms, flat = np.array(terms, np.intp), Paths.flat(found.rows)
        return Followed(
            np.ascontiguousarray(ratios.T),
            terms,
            maturity.edges.searchsorted(terms, "right"),
            flat.group,
            flat.offset,
            np.ones((1, 1, len(CARDS))),
            self.default.baseline,
            maturity.baselines,
            maturity.hazard,
        )

    def risks(
        self,
        found: BinNumbers,
        first_ages: np.ndarray,
        months: np.ndarray,
        economy: Economy | None = None,
    ) -> np.ndarray:
        """Give the chance of default in each number of `months`, from a first age on."""
        if not found.rows:
            return np.empty((0, len(months)))
        distinct, places = np.unique(months.astype(np.intp), return_inverse=True)
        followed = self.followed(found)
        if economy is not None:
            followed = meeting(
                followed, economy, found.block, first_ages, first_ages + distinct[-1] - 1
            )
        horizons = np.tile(distinct, (found.rows, 1))
        return cumulative_risks(followed, first_ages, horizons, np.ones(found.rows))[:, places]

    def risk_frame(self, months: list[int], from_0: bool, block: pd.DataFrame) -> pd.DataFrame:
        """Give the risks after each loan's `AGE`. `from_0` adds a month, for age 0 itself."""
        first_ages = block[AGE].to_numpy(np.intp) + 1
        risks = self.risks(BinNumbers(block), first_ages, np.array(months) + from_0)
        return pd.DataFrame(risks, block.index, months)


def meeting(
    followed: Followed,
    economy: Economy,
    block: pd.DataFrame,
    first_ages: np.ndarray,
    last_ages: np.ndarray,
) -> Followed:
    """Let the loans meet an economy, between these ages."""
    paths = economy.paths(block, first_ages, last_ages)
    multipliers = economy.multipliers(paths)
    return followed._replace(group=paths.group, offset=paths.offset, multipliers=multipliers)
