"""All that `validate` found."""

from dataclasses import dataclass, field

from loan_analytics.core.columns import BLANK
from loan_analytics.evaluation.stability import Baseline
from loan_analytics.jobs.findings_against import Comparison
from loan_analytics.models.policy import DevelopmentMetrics
from loan_analytics.report.findings import Findings
from loan_analytics.validation.backtests import Check, check_fall, check_level
from loan_analytics.validation.cohort import Cohort


@dataclass(frozen=True, kw_only=True, eq=False)
class ValidationFindings(Findings):
    whole: Cohort
    periods: list[Cohort]  # in time order, and then any loans with no date
    mature: Cohort  # the mature periods together, or else the whole
    earlier: Cohort | None  # the mature periods before the last one that has an AUC
    compared: Cohort  # the loans whose stability is judged
    segments: dict[str, list[Cohort]]  # by column
    mature_segments: dict[str, list[Cohort]]  # within `mature`, with their totals alone
    reference: list[str]  # the periods that they are compared with, where there is no model
    columns: list[str]  # of the model
    grades: list[str]
    graded_by: str  # "column", "policy" or "deciles"
    squared_error: float
    baseline: Baseline | None
    development: DevelopmentMetrics
    recalibration: tuple[float, float] | None = None  # its intercept and slope
    # With the model of `against`, and of a recalibrated copy with this one.
    comparisons: list[Comparison] = field(default_factory=list)

    @property
    def dated(self) -> list[Cohort]:
        return [each for each in self.periods if each.name != BLANK and "by_time" in self.options]

    @property
    def yardstick(self) -> str:
        """What stability is measured against."""
        return "the training loans" if self.baseline else f"the loans of {span(self.reference)}"

    @property
    def training_rate(self) -> float | None:
        if self.baseline is None:
            return None
        return float(self.baseline.risks.bads.sum() / self.baseline.risks.known.sum())

    @property
    def development_mix(self) -> list[float] | None:
        """Each grade's share when the model was built, if these are the grades that it had."""
        mix = self.development.grade_mix
        if not mix or self.graded_by != "policy" or not set(mix) <= set(self.grades):
            return None
        return [mix.get(grade, 0.0) for grade in self.grades]

    def ranking_checks(self, loans: Cohort) -> list[Check]:
        """Of the AUC's level and then, if the model knows its test AUC, of its fall."""
        then, error = self.development.auc, self.development.auc_standard_error
        return [check_level(loans), *([] if then is None else [check_fall(loans, then, error)])]

    @property
    def recalibration_note(self) -> str | None:
        if self.recalibration is None:
            return None
        intercept, slope = self.recalibration
        mature = self.mature
        which = "" if mature is self.whole else " of the mature periods"
        doubt = (
            " They are immature, so it inherits the bias of their rate." if mature.immature else ""
        )
        return (
            f"The recalibrated model's log-odds are {intercept:.4f} + {slope:.4f} × this "
            f"one's, fitted to the {mature.outcomes:,} outcomes{which}.{doubt} Validate it on "
            "other loans than these."
        )


def span(periods: list[str]) -> str:
    return " to ".join(dict.fromkeys(periods[:1] + periods[-1:]))
