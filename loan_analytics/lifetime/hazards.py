"""A fitted lifetime model as plain data. Workers import it, so it needs no scikit-learn."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.binning.bins import BinnedColumn, Binning, BinNumbers
from loan_analytics.core.columns import AGE
from loan_analytics.core.compiled import kernel
from loan_analytics.core.notes import warn
from loan_analytics.lifetime.curves import AGES
from loan_analytics.models.cards import AdditiveModel, Scale, Term

# Follow each loan month by month. `ratios` and `baselines` have columns (default, repayment).


@kernel
def _month(ratios: np.ndarray, baselines: np.ndarray, loan: int, age: int) -> tuple[float, float]:
    """The chances that an open loan defaults at this age, and that it stays open."""
    age = min(age, len(baselines) - 1)
    default = min(1.0, ratios[loan, 0] * baselines[age, 0])
    return default, max(0.0, 1 - default - ratios[loan, 1] * baselines[age, 1])


@kernel
def cumulative_risks(
    ratios: np.ndarray, baselines: np.ndarray, first_ages: np.ndarray, horizons: np.ndarray
) -> np.ndarray:
    """`horizons` are ascending numbers of months."""
    risks = np.empty((len(ratios), len(horizons)))
    for loan in range(len(ratios)):
        risk, survival, months = 0.0, 1.0, 0
        for place, horizon in enumerate(horizons):
            for month in range(months, horizon):
                default, stays = _month(ratios, baselines, loan, first_ages[loan] + month)
                risk += survival * default
                survival *= stays
            risks[loan, place], months = min(1.0, risk), horizon
    return risks


@kernel
def expected_losses(
    ratios: np.ndarray, baselines: np.ndarray, terms: np.ndarray, first: int, last: int
) -> tuple[np.ndarray, np.ndarray]:
    """`terms` has each loan's age, balance, months remaining, lgd and yearly rate.

    It gives each loan's risk_12, risk_lifetime, loss_12 and loss_lifetime; and each month's
    defaults, opening balance, loss, and loss at ages outside the evidence from `first` to `last`.
    """
    loans, book = np.zeros((len(ratios), 4)), np.zeros((len(baselines), 4))
    for loan in range(len(ratios)):
        age, balance, remaining, lgd, rate = terms[loan]
        if remaining == 0:
            continue
        growth, discount = 1 + rate / 12, 1 / (1 + rate / 12)
        # With level payments, the principal that is repaid grows by the interest each month.
        principal = balance / remaining
        if growth > 1:
            principal = balance * (rate / 12) / np.expm1(remaining * np.log1p(rate / 12))
        risk, loss, survival, severity = 0.0, 0.0, 1.0, lgd
        for month in range(int(remaining)):
            now = int(age) + 1 + month
            default, stays = _month(ratios, baselines, loan, now)
            severity *= discount
            chance = survival * default
            lost = chance * severity * balance
            book[month, 0] += chance
            book[month, 1] += survival * balance
            book[month, 2] += lost
            if not first <= now <= last:
                book[month, 3] += lost
            risk, loss = risk + chance, loss + lost
            if month < 12:
                loans[loan, 0], loans[loan, 2] = min(1.0, risk), loss
            survival *= stays
            balance -= principal
            principal *= growth
        loans[loan, 1], loans[loan, 3] = min(1.0, risk), loss
    return loans, book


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
        """List the columns that count on either card, each once."""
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
        """Give the risks after each loan's `AGE`. `from_0` adds a month, for age 0 itself."""
        first_ages = block[AGE].to_numpy(np.intp) + 1
        risks = self.risks(BinNumbers(block), first_ages, np.array(months) + from_0)
        return pd.DataFrame(risks, block.index, months)

    def losses(self, found: BinNumbers, stress: float) -> tuple[pd.DataFrame, np.ndarray]:
        """Give the losses of each loan in a block that has `TERMS`, and of all in each month."""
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
