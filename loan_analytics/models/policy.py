"""What a lender stores with a model: how it is used, and how it did when it was built.

It imports nothing slow.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from loan_analytics.core.errors import InputError, check_share


@dataclass(frozen=True)
class Policy:
    cutoff: float | None = None  # the highest risk that is approved
    grades: dict[str, float] | None = None  # each grade's highest risk, safest first

    def __post_init__(self) -> None:
        if self.cutoff is not None:
            check_share("cutoff", self.cutoff)
            object.__setattr__(self, "cutoff", float(self.cutoff))
        object.__setattr__(self, "grades", _checked_grades(self.grades))

    def decisions(self, risks: Any) -> Any:
        return _named(["approve", "decline"], [self.cutoff], risks)

    def grades_of(self, risks: Any) -> Any:
        grades = self.grades or {}
        return _named(list(grades), list(grades.values())[:-1], risks)


@dataclass(frozen=True)
class DevelopmentMetrics:
    """How the model did on the test rows of its study."""

    auc: float | None = None
    grade_mix: dict[str, float] | None = None  # each grade's share of the loans
    auc_standard_error: float | None = None


def _checked_grades(grades: Any) -> dict[str, float] | None:
    if grades is not None and not isinstance(grades, Mapping):
        raise InputError(
            f"grades must map each grade to its highest risk, as in A = 0.1, not be {grades!r}."
        )
    if not grades:
        return None
    for name, risk in grades.items():
        check_share(f"grades.{name}", risk)
    if len(set(grades.values())) < len(grades):
        raise InputError("Two grades have the same highest risk. Give each its own.")
    ranked = sorted(grades, key=grades.__getitem__)
    if grades[ranked[-1]] != 1:
        raise InputError(
            f"Risks above {grades[ranked[-1]]:g} would have no grade. Give the last of the grades "
            "a highest risk of 1."
        )
    return {str(name): float(grades[name]) for name in ranked}


def _named(names: list[str], highest: list[Any], risks: Any) -> Any:
    import numpy as np
    import pandas as pd

    from loan_analytics.core.values import TEXT

    return pd.array(names, dtype=TEXT).take(np.searchsorted(highest, np.asarray(risks)))
