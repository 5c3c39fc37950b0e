"""The three questions of a validation, each answered with a colour and in words."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from loan_analytics.core.columns import BLANK
from loan_analytics.counts.outcomes import Z95
from loan_analytics.evaluation.stability import FEWEST_LOANS, Baseline
from loan_analytics.jobs.against import Comparison
from loan_analytics.models.policy import DevelopmentMetrics
from loan_analytics.report.page import Findings
from loan_analytics.validation.backtests import (
    AMBER,
    AUC_FALL,
    COLOURS,
    FEWEST_OF_EACH,
    FEWEST_OUTCOMES,
    GREEN,
    LOW_AUC,
    PSI,
    RATE_GAP,
    RED,
    Check,
    Cohort,
    Limits,
    check_drift,
    check_fall,
    check_grades,
    check_level,
    check_rate,
    check_rate_so_far,
    worst_of,
)

# All that `validate` found.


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
        """The yardstick against which stability is measured."""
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
        """Check the AUC's level and then, if the model knows its test AUC, its fall."""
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


_NAMED_COLUMNS = 3
_BY_CHANCE = "That gap could be chance."
_PERCENT_LIKE = 25  # times the default rate


class Answer(NamedTuple):
    colour: str | None  # None where the loans allow no verdict
    headline: str
    detail: str

    @property
    def text(self) -> str:
        return f"{self.headline} {self.detail}"


class _Case:
    """Gathers the evidence on one question. The first of its worst points is the headline."""

    def __init__(self, all_is_well: str, figures: str) -> None:
        self._points, self._details = [(GREEN, all_is_well)], [figures]

    def add(self, colour: str, headline: str, detail: str = "") -> None:
        if colour != GREEN:
            self._points.append((colour, headline))
            self.say(detail)

    def say(self, detail: str) -> None:
        self._details += [detail] if detail else []

    def answer(self) -> Answer:
        colour = worst_of(*(colour for colour, _ in self._points))
        headline = next(headline for own, headline in self._points if own == colour)
        return Answer(colour, headline, " ".join(self._details))


def answers(f: ValidationFindings) -> dict[str, Answer]:
    return {"ranking": _ranking(f), "calibration": _calibration(f), "stability": _stability(f)}


def share(value: float) -> str:
    """Show a share with enough digits for a book that has few defaults."""
    if math.isnan(value):
        return "–"
    return f"{value:.{1 if value >= 0.02 or not value else 2 if value >= 0.002 else 3}%}"


def _ranking(f: ValidationFindings) -> Answer:
    loans, then = f.mature, f.development.auc
    if not loans.ranks:
        return _too_few(loans, f", with {FEWEST_OF_EACH} defaults and {FEWEST_OF_EACH} repaid")
    low, high = loans.auc_interval
    built = "" if then is None else f", against {then:.3f} when the model was built"
    if error := f.development.auc_standard_error:
        built += f" (± {Z95 * error:.3f})"
    case = _Case(
        "It ranks well enough." if then is None else "It still ranks about as well as it did.",
        f"{_where(f)} AUC is {loans.auc:.3f} (95%: {low:.3f} to {high:.3f}){built}.",
    )
    checks = f.ranking_checks(loans)
    if high < 0.5:
        case.add(
            RED, "It ranks backwards.", "Are these chances of repaying, or is the label reversed?"
        )
    weak = "It hardly tells defaults from repaid loans." if checks[0].significant == RED else ""
    case.add(checks[0].significant, weak or "It ranks weakly.")
    if then is not None:
        case.add(checks[1].significant, "It ranks worse than when it was built.")
        case.say(_by_chance(checks[1]))
    if latest := _latest(f, [each for each in f.dated if each.ranks and not each.immature]):
        own = f.ranking_checks(latest)
        if (earlier := f.earlier) and earlier.ranks and then is None:
            own.append(check_fall(latest, earlier.auc, earlier.auc_standard_error))
        case.add(
            worst_of(*(check.highly_significant for check in own)),
            f"Its ranking has weakened in {latest.name}.",
            f"In {latest.name}, the latest period that can be judged, it is {latest.auc:.3f}.",
        )
    _add_segments(case, "It ranks clearly worse", _weakly_ranked(f))
    if any(check.unsure for check in checks):
        case.add(AMBER, "The defaults are too few to be sure of its ranking.")
    elif loans.auc < LOW_AUC.amber:
        case.add(AMBER, "It seems to rank weakly.")
    if loans.immature:
        case.say(f"This may change: {loans.open_share:.0%} of the loans have no outcome yet.")
    return case.answer()


def _calibration(f: ValidationFindings) -> Answer:
    loans = f.mature
    if "points" in f.options:
        shown = "Any risks that are shown were fitted to these loans."
        return Answer(None, "Points state no risk to compare with.", shown)
    if loans.outcomes < FEWEST_OUTCOMES:
        return _too_few(loans, "")
    case = _Case("Defaults are as predicted.", f"{_where(f)} {_against_risk(loans)}.")
    overall, grades = check_rate(loans), check_grades(loans)
    case.say("" if loans.immature else _by_chance(overall))
    if f.training_rate is not None:
        case.say(f"The training loans defaulted at {share(f.training_rate)}.")
    if loans.immature:
        _add_segments(case, "More loans default than it predicts", _underpredicted(f))
        return _immature_calibration(case, loans)
    case.add(overall.significant, f"{_direction(loans)}.")
    if (
        f.baseline is None
        and overall.significant == RED
        and loans.risk > _PERCENT_LIKE * loans.rate
    ):
        case.say("Are the risks in percent?")
    if worst_of(grades.highly_significant, overall.significant) != overall.significant:
        case.add(
            grades.highly_significant,
            "The risks of the grades are off.",
            f"A grade's defaults are typically {grades.gap:.0%} from what was predicted.",
        )
    tested = [each for each in f.dated if not each.immature and each.outcomes >= FEWEST_OUTCOMES]
    if latest := _latest(f, tested):
        colour, young = check_rate(latest).highly_significant, ""
        if latest.rate < latest.risk and colour != GREEN:
            colour, young = AMBER, " Its loans may not have had the time to default."
        case.add(
            colour,
            f"{_direction(latest)} in {latest.name}.",
            f"In {latest.name}, the latest period that can be judged, the {_against_risk(latest)}."
            + young,
        )
        above = [
            e.name for e in tested if e.rate > e.risk and check_rate(e).among(len(tested)) != GREEN
        ]
        case.add(
            AMBER if above else GREEN,
            "More loans defaulted than it predicted in some periods.",
            f"The rate is clearly above the risk in {_some_of(above, len(tested))}.",
        )
    _add_immature_periods(case, f.dated)
    _add_segments(case, "More loans default than it predicts", _underpredicted(f))
    if overall.unsure:
        case.add(
            AMBER,
            "The defaults are too few to be sure that its risks hold.",
            f"The true rate could be as high as {share(loans.rate_at(0.95))}.",
        )
    return case.answer()


def _immature_calibration(case: _Case, loans: Cohort) -> Answer:
    case.say(
        f"But {loans.open_share:.0%} of the loans have no outcome yet, which biases that rate."
    )
    case.add(
        check_rate_so_far(loans).significant,
        "More loans default than it predicts.",
        f"Even if they are all repaid, it is {_so_far(loans)}.",
    )
    case.add(AMBER, "It is too early to tell whether its risks hold.")
    return case.answer()


def _add_immature_periods(case: _Case, periods: list[Cohort]) -> None:
    immature = [each for each in periods if each.immature and each.outcomes >= FEWEST_OUTCOMES]
    checks = {each: check_rate_so_far(each).highly_significant for each in reversed(immature)}
    if checks:
        worst = max(checks, key=lambda each: COLOURS.index(checks[each]))
        case.add(
            checks[worst],
            f"More loans have already defaulted in {worst.name} than it predicted.",
            f"{worst.name} is immature, but even with every open loan repaid its rate is "
            f"{_so_far(worst)}.",
        )


def _weakly_ranked(f: ValidationFindings) -> list[tuple[Check, str, str]]:
    """Judge ranking against the other segments, since like loans are harder to rank than all."""
    found = []
    for column, segments in f.segments.items():
        ranked = [each for each in segments if each.ranks]
        for each in ranked if len(ranked) > 1 else []:
            others = [other for other in ranked if other is not each]
            weights = np.array([other.defaults for other in others], float)
            weights /= weights.sum()
            usual = float(weights @ [other.auc for other in others])
            error = math.hypot(*(weights * [other.auc_standard_error for other in others]))
            # Segments always differ a little, so only a fall that would be red counts.
            check = check_fall(each, usual, error)._replace(limits=Limits(AUC_FALL.red, math.inf))
            told = f"the AUC is {each.auc:.3f}, against {usual:.3f} in the other segments"
            found.append((check, f"{column} is {each.name}", told))
    return found


def _underpredicted(f: ValidationFindings) -> list[tuple[Check, str, str]]:
    found = []
    for column, segments in f.mature_segments.items():
        for each in (each for each in segments if each.outcomes >= FEWEST_OUTCOMES):
            where = f"{column} is {each.name}"
            if each.immature:
                found.append(
                    (check_rate_so_far(each), where, f"the rate so far is {_so_far(each)}")
                )
            else:
                check = check_rate(each) if each.rate > each.risk else Check(0, 1, RATE_GAP)
                found.append((check, where, f"the {_against_risk(each)}"))
    return found


def _add_segments(case: _Case, fault: str, checked: list[tuple[Check, str, str]]) -> None:
    """Each check comes with the words for its segment, and for its figures."""
    for check, where, told in sorted(checked, key=lambda each: each[0].p)[:_NAMED_COLUMNS]:
        case.add(check.among(len(checked)), f"{fault} where {where}.", f"Where {where}, {told}.")


def _by_chance(check: Check) -> str:
    return _BY_CHANCE if check.gap >= check.limits.amber and check.significant == GREEN else ""


def _some_of(names: list[str], periods: int) -> str:
    return f"{len(names)} of {periods} periods, most lately in {''.join(names[-1:])}"


def _so_far(loans: Cohort) -> str:
    return f"{share(loans.rate_so_far)} against {share(loans.risk_of_all)}"


def _stability(f: ValidationFindings) -> Answer:
    loans = f.compared
    if f.baseline is None and not f.reference:
        need = f"earlier periods of {FEWEST_LOANS} loans"
        return Answer(None, "There is nothing to compare with.", f"That needs a model, or {need}.")
    if loans.drift is None:
        return Answer(None, "The loans are too few.", f"A PSI needs {FEWEST_LOANS} of them.")
    case = _Case(
        "The borrowers are much as they were.",
        f"The PSI of the risks is {loans.psi:.3f}, against {f.yardstick}.",
    )
    overall = check_drift(loans.drift)
    case.add(overall.significant, "The mix of risks has shifted.")
    case.say(_by_chance(overall))
    latest = _latest(f, [each for each in f.dated if each.drift])
    if latest and latest.drift:
        case.add(
            check_drift(latest.drift).highly_significant,
            f"The mix of risks has shifted in {latest.name}.",
            f"In {latest.name}, the latest period that can be judged, it is {latest.psi:.3f}.",
        )
        drifts = {each.name: check_drift(each.drift) for each in f.dated if each.drift}
        shifted = [name for name, check in drifts.items() if check.among(len(drifts)) != GREEN]
        case.add(
            AMBER if shifted else GREEN,
            "The mix of risks has shifted in some periods.",
            f"It is clearly above {PSI.amber} in {_some_of(shifted, len(drifts))}.",
        )
    for each, where in [(loans, ""), *([(latest, f" in {latest.name}")] if latest else [])]:
        moved = [
            (-d.psi, n)
            for n, d in each.column_drift.items()
            if check_drift(d).highly_significant == RED
        ]
        if moved:
            named = ", ".join(f"{n} (PSI {-psi:.2f})" for psi, n in sorted(moved)[:_NAMED_COLUMNS])
            more = f" and {len(moved) - _NAMED_COLUMNS} more" if moved[_NAMED_COLUMNS:] else ""
            case.add(
                AMBER, "Some of its columns have shifted.", f"Moved most{where}: {named}{more}."
            )
            break
    if overall.unsure:
        case.add(AMBER, "The loans are too few to be sure that the mix holds.")
    return case.answer()


def _latest(f: ValidationFindings, judged: list[Cohort]) -> Cohort | None:
    """Check the latest period alone, since a recent fault can hide in a long record."""
    return judged[-1] if judged and len(f.periods) > 1 else None


def _where(f: ValidationFindings) -> str:
    return "The" if f.mature is f.whole else "In the mature periods, the"


def _direction(loans: Cohort) -> str:
    return f"{'More' if loans.rate > loans.risk else 'Fewer'} loans default than it predicts"


def _against_risk(loans: Cohort) -> str:
    told = f"default rate is {share(loans.rate)}, where the model predicted {share(loans.risk)}"
    if not loans.risk or abs(excess := loans.rate / loans.risk - 1) < 0.005:
        return told
    return f"{told}: {abs(excess):,.0%} {'more' if excess > 0 else 'fewer'} defaults"


def _too_few(loans: Cohort, also: str) -> Answer:
    if not loans.outcomes:
        return Answer(None, "There are no outcomes to judge by.", "That needs loans with a label.")
    return Answer(
        None,
        "The outcomes are too few.",
        f"The loans have {loans.outcomes:,}, with {loans.defaults:,} default(s). A verdict takes "
        f"{FEWEST_OUTCOMES}{also}.",
    )
