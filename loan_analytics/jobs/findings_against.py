"""What setting one model beside another on the same loans found."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

# The sets of a swap: whether the model approves, and whether the other does.
SWAPS = {
    "approved by both": (True, True),
    "newly approved": (True, False),
    "newly declined": (False, True),
    "declined by both": (False, False),
}


@dataclass(frozen=True)
class AUCDifference:
    """Of one AUC over another, on the same rows."""

    of: str
    over: str
    size: float
    margin: float  # at 95%

    @property
    def is_clear(self) -> bool:
        return self.size > self.margin + 1e-12

    def fields(self) -> dict[str, Any]:
        bounds = {"difference_low": self.size - self.margin}
        bounds["difference_high"] = self.size + self.margin
        return {"compared_with": self.of, "auc_difference": self.size} | bounds

    def interval(self, sign: int = 1) -> str:
        low, high = sign * self.size - self.margin, sign * self.size + self.margin
        return f"{sign * self.size:z.3f} (95% interval {low:z.3f} to {high:z.3f})"


@dataclass(frozen=True, kw_only=True, eq=False)
class Comparison:
    ours: str
    other: str
    auc: float | None  # the other's; None unless the loans have both outcomes
    difference: AUCDifference | None
    cutoff: float
    other_cutoff: float | None  # without one, it approves the same share
    swaps: pd.DataFrame
    graded: bool  # or else deciles of risk take the place of grades
    migration: pd.DataFrame  # a row for every pair of grades
    changes: pd.DataFrame | None  # from the other card to ours, if both are cards

    def approval_rate(self, newly: str) -> float:
        """Ours with the "newly approved", and the other's with the "newly declined"."""
        return float(self.swaps.set_index("set")["share"][["approved by both", newly]].sum())

    @property
    def changed_grade(self) -> int:
        moves = self.migration
        return int(moves["loans"][moves["from"] != moves["to"]].sum())

    def summary(self) -> dict[str, Any]:
        fields = self.difference.fields() if self.difference else {}
        approved = None if self.other_cutoff is None else self.approval_rate("newly declined")
        return {
            "auc": self.auc,
            **{
                key: fields.get(key)
                for key in ("auc_difference", "difference_low", "difference_high")
            },
            "approval_rate": approved,
            "our_approval_rate": self.approval_rate("newly approved"),
            "changed_grade": self.changed_grade,
        }

    def tables(self, earlier_swaps: pd.DataFrame | None = None) -> dict[str, pd.DataFrame]:
        swaps = pd.DataFrame({"benchmark": "against"}, self.swaps.index).join(self.swaps)
        swaps = pd.concat([earlier_swaps, swaps], ignore_index=True)
        moves = self.migration[self.migration["loans"] > 0].reset_index(drop=True)
        return {"swap_set": swaps, "migration": moves}
