"""What a lender stores with a model: how it is used, and how it did when it was built.

It imports nothing slow.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import AfterValidator

from loan_analytics.core.options import Checked, Risk, Typed, from_pairs, split_at_commas


def _ranked(grades: Mapping[Any, float]) -> dict[str, float] | None:
    if len(set(grades.values())) < len(grades):
        raise ValueError("must each have a highest risk of their own")
    if grades and max(grades.values()) != 1:
        raise ValueError("must end in a grade whose highest risk is 1")
    return {str(name): grades[name] for name in sorted(grades, key=grades.__getitem__)} or None


def _typed_grades(typed: list[str]) -> dict[str, str]:
    found = from_pairs(split_at_commas(typed))
    if any(len(risks) > 1 for risks in found.values()):
        raise ValueError("name each grade once, as in A=0.1 B=0.3 C=1")
    return {name.strip(): risk for name, (risk,) in found.items()}


Grades = Annotated[
    dict[Any, Risk],
    AfterValidator(_ranked),
    Typed("GRADE=RISK", "dict", "spaced", _typed_grades),
]


class Policy(Checked):
    """How a lender uses a model's risks."""

    cutoff: Risk | None = None  # the highest risk that is approved
    grades: Grades | None = None  # each grade's highest risk, safest first

    def decisions(self, risks: Any, unfamiliar: Any) -> Any:
        """Decide by the risk, but refer to a person whom the model knows too little of."""
        decisions = _named(["approve", "decline"], [self.cutoff], risks)
        decisions[unfamiliar] = "refer"
        return decisions

    def grades_of(self, risks: Any) -> Any:
        grades = self.grades or {}
        return _named(list(grades), list(grades.values())[:-1], risks)


@dataclass(frozen=True)
class DevelopmentMetrics:
    """How the model did on the test rows of its study."""

    auc: float | None = None
    grade_mix: dict[str, float] | None = None  # each grade's share of the loans
    auc_standard_error: float | None = None


def _named(names: list[str], highest: list[Any], risks: Any) -> Any:
    import numpy as np
    import pandas as pd

    from loan_analytics.core.values import TEXT

    return pd.array(names, dtype=TEXT).take(np.searchsorted(highest, np.asarray(risks)))
