"""All that a report shows, already computed, and the answer in plain words."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from loan_analytics.book.counts import Census
from loan_analytics.evaluation.metrics import Evaluation


@dataclass(frozen=True, eq=False)
class Findings:
    census: Census
    train_rows: int
    test_rows: int
    results: dict[str, Evaluation]  # at a threshold of 0.5
    at_cutoff: dict[str, Evaluation]  # at each model's cut-off, chosen on training rows
    ranking: list[str]  # by test AUC
    lead: tuple[float, float] | None  # of the best AUC over the second, and its 95% margin
    card: tuple[str, Any] | None  # the first model that is told in points, and its `Card`
    tables: dict[str, pd.DataFrame]
    warnings: list[str]  # the notes that put the results in doubt
    notes: list[str]
    options: dict[str, Any]
    origin: dict[str, Any]

    @property
    def best(self) -> str:
        return self.ranking[0]

    def rows_of(self, table: str, **where: str) -> pd.DataFrame:
        rows = self.tables[table]
        for column, value in where.items():
            rows = rows[rows[column] == value]
        return rows

    def decision(self) -> dict[str, float]:
        """What the best model's cut-off does to the test rows."""
        at = self.at_cutoff[self.best]
        approved = at.true_negatives + at.false_negatives
        return {
            "cutoff": at.threshold,
            "approval_rate": approved / self.test_rows,
            "default_rate": at.false_negatives / max(1, approved),
            "default_rate_before": 1 - at.baseline_accuracy,
            "defaults_avoided": at.recall,
            "goods_declined": at.false_positives / (at.false_positives + at.true_negatives),
        }

    def answer(self) -> list[str]:
        """Which model ranks best, how sure that is, and what its cut-off would do."""
        return [self._ranking(), self._certainty(), self._cutoff()]

    def accuracy_remark(self) -> str | None:
        behind = [n for n, r in self.results.items() if r.accuracy <= r.baseline_accuracy]
        if not behind:
            return None
        baseline = self.results[self.best].baseline_accuracy
        names = " and ".join(filter(None, [", ".join(behind[:-1]), behind[-1]]))
        return (
            f"On accuracy, {names} {'does' if len(behind) == 1 else 'do'} not beat the baseline of "
            f"approving everyone, which is right {baseline:.1%} of the time. Judge a model by its "
            "AUC and its cut-off instead."
        )

    def _ranking(self) -> str:
        result = self.results[self.best]
        opening = f"{self.best} ranks applicants best" if self.lead else f"{self.best} was tested"
        return (
            f"The model {opening}. Shown a loan that defaulted and one that was repaid, it calls "
            f"the right one riskier {result.auc:.0%} of the time (AUC {result.auc:.3f}); a coin "
            "toss gets 50%."
        )

    def _certainty(self) -> str:
        result = self.results[self.best]
        text = (
            f"That was measured on {self.test_rows:,} loans that no model had seen. With 95% "
            f"confidence the AUC is between {result.auc_low:.3f} and {result.auc_high:.3f}"
        )
        text += ", so it may be no better than chance." if result.auc_low <= 0.5 else "."
        if self.lead:
            lead, margin = self.lead
            verdict = "is more than chance would give" if lead > margin else "could be chance"
            text += f" Its lead of {lead:.3f} (± {margin:.3f}) over {self.ranking[1]} {verdict}."
        return text

    def _cutoff(self) -> str:
        decision, at = self.decision(), self.at_cutoff[self.best]
        gain, loss = self.options.get("gain"), self.options.get("loss")
        text = (
            f"Declining every risk above {decision['cutoff']:.1%} would approve "
            f"{decision['approval_rate']:.0%} of those loans, and take the default rate from "
            f"{decision['default_rate_before']:.1%} to {decision['default_rate']:.1%}. It would "
            f"avoid {decision['defaults_avoided']:.0%} of the defaults and turn away "
            f"{decision['goods_declined']:.0%} of the good loans. "
        )
        if gain is None or loss is None:
            return text + (
                "This cut-off had the best F1 on the training rows; with --gain and --loss it is "
                "chosen for profit."
            )
        profit = gain * at.true_negatives - loss * at.false_negatives
        everyone = profit + gain * at.false_positives - loss * at.true_positives
        return text + (
            f"This cut-off made most profit on the training rows. On the test rows it makes "
            f"{profit:,.0f}, against {everyone:,.0f} for approving everyone."
        )
