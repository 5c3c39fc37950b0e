"""`validate`, top to bottom."""

import os
from dataclasses import replace
from typing import Any

import pandas as pd

from loan_analytics.cluster.alignment import with_column
from loan_analytics.cluster.origins import origin_of
from loan_analytics.cluster.partitions import Rows, add_up, as_lazy, is_lazy, tally
from loan_analytics.columns import BLANK, LABEL, find_columns
from loan_analytics.errors import InputError
from loan_analytics.evaluation.cohort import FEWEST_OUTCOMES
from loan_analytics.findings.validation import ValidationFindings
from loan_analytics.jobs.histories import with_features
from loan_analytics.jobs.inputs import first_look, job_notes
from loan_analytics.jobs.validation import notes
from loan_analytics.jobs.validation.blocks import GRADE, RISK, TIME, Counter, Counts, PeriodCounts
from loan_analytics.jobs.validation.cohorts import Cohorts
from loan_analytics.jobs.validation.options import ValidationOptions
from loan_analytics.jobs.validation.periods import in_time_order, periods_of
from loan_analytics.jobs.validation.result import Validation
from loan_analytics.modelfile.saving import load_model
from loan_analytics.models.fitted import Fitted
from loan_analytics.models.policy import DevelopmentMetrics
from loan_analytics.models.recalibration import fit_recalibration
from loan_analytics.notes import Notes, remark, warn
from loan_analytics.options import taking
from loan_analytics.progress import step
from loan_analytics.reading.loans import read_table
from loan_analytics.reading.options import ReadingOptions
from loan_analytics.target import Outcomes


@taking(ValidationOptions)
def validate(loans: Rows, options: ValidationOptions) -> Validation:
    """Judge a model's ranking, calibration and stability: overall, by grade and by period.

    It reads the loans once, and keeps counts only.

    Parameters
    ----------
    loans : dask or pandas DataFrame
        A row for each loan, with the model's columns or a column of risks. With no label, only
        stability is judged.
    {options}

    Returns
    -------
    Validation
        It displays in Jupyter, and has `summary`, `tables`, `figures()` and `save(folder)`.

    Examples
    --------
    >>> loans = pd.DataFrame({"pd": [0.05, 0.2] * 1000, "TARGET": ([0, 1] + [0] * 3) * 400})
    >>> validate(loans, risk="pd").summary["verdicts"]["calibration"]
    'red'
    """
    return validate_loans(loans, options, fitted(options.model))


def read_for_validation(
    files: Any, reading: ReadingOptions, options: ValidationOptions, model: Fitted | None
) -> Rows:
    """The model's numbers are read as numbers. The rest is text, so that a percent sign shows."""
    table = first_look(files, reading)  # while it lives, an archive is not unpacked again
    columns = list(table.columns)
    by_time = options.located(columns).by_time
    types = {name: "id" if name == by_time else "text" for name in columns}
    models_types, codes = model.inputs.reading(columns) if model else ({}, {})
    return read_table(files, reading, dtypes=types | models_types, special_codes=codes)


def validate_loans(
    loans: Rows, options: ValidationOptions, model: Fitted | None, recalibrating: bool = False
) -> Validation:
    """With `recalibrating`, the summary also has the intercept and slope that fit these loans."""
    loans = loans if isinstance(loans, pd.DataFrame) else as_lazy(loans)
    with job_notes(loans) as said:
        if model is not None:
            loans = with_features(loans, model.inputs, options.history)
        findings = _examine(loans, options.located(list(loans.columns)), model, said)
    if recalibrating:
        findings = replace(findings, recalibration=fit_recalibration(findings.mature.counts))
    return Validation(findings)


def fitted(model: Any) -> Fitted | None:
    if model is None:
        return None
    return Fitted(load_model(model) if isinstance(model, str | os.PathLike) else model)


def _examine(
    loans: Rows, options: ValidationOptions, model: Fitted | None, said: Notes
) -> ValidationFindings:
    counter = _counter(options, model)
    with step("Validating"):
        counts = _count(loans, counter, model)
    if not counts.periods:
        blank = f"Every row has a blank in {options.risk!r}. Name a column of probabilities."
        raise InputError(blank if counts.unrated else "The table has no rows.")

    parts = _by_period(counts, options)
    cohorts = Cohorts(parts, counts.risks, counter, model)
    whole = cohorts.combine("all", list(parts))
    periods = [cohorts.combine(name, [name]) for name in parts]
    mature = {each.name: each for each in periods if not each.immature}
    ranked = [
        place for place, (name, each) in enumerate(mature.items()) if each.ranks and name != BLANK
    ]
    earlier = list(mature)[: max(ranked, default=0)]
    sets_aside = (
        len(mature) < len(parts) and sum(e.outcomes for e in mature.values()) >= FEWEST_OUTCOMES
    )
    later = [name for name in parts if name not in cohorts.reference]
    labels = (counts.labels, counter.outcomes, options.target)
    warn(*notes.label_doubts(*labels, whole), *notes.unrated(counts.unrated, options.risk))
    remark(*notes.about_labels(*labels), *notes.about_periods(periods, whole, options.by_time))
    return ValidationFindings(
        whole=whole,
        periods=periods,
        mature=cohorts.combine("mature", list(mature)) if sets_aside else whole,
        earlier=cohorts.combine("earlier", earlier) if earlier else None,
        compared=cohorts.combine("later", later) if cohorts.reference else whole,
        reference=cohorts.reference,
        columns=cohorts.columns,
        grades=cohorts.grades,
        graded_by="column" if options.grade else "policy" if counter.policy else "deciles",
        squared_error=counts.squared_error,
        baseline=None if model is None else model.baseline,
        development=DevelopmentMetrics() if model is None else model.development,
        notes=said,
        options=_shown(options),
        origin=origin_of(loans),
    )


def _counter(options: ValidationOptions, model: Fitted | None) -> Counter:
    roles = {RISK: options.risk, LABEL: options.target, GRADE: options.grade, TIME: options.by_time}
    names: Any = {role: name for role, name in roles.items() if name is not None}
    counter = Counter(names, Outcomes.from_options(options.bad, options.good), options.period)
    if model is None:
        return counter
    points = model.card.points if model.card else None
    return replace(
        counter,
        model=model.predictor,
        points=points and replace(points, terms=[term for term in points.terms if term.varies]),
        policy=model.policy if model.policy.grades and options.grade is None else None,
    )


def _count(loans: Rows, counter: Counter, model: Fitted | None) -> Counts:
    features = find_columns(loans.columns, model.inputs.columns) if model else []
    used = loans[list(dict.fromkeys([*features, *counter.names.values()]))]
    if used.columns.has_duplicates:
        raise InputError("Some columns have the same name. Give each only once.")

    def build() -> Rows:
        X = used[features] if features else loans[list(used.columns[:1]) or list(loans.columns[:1])]
        rows = X if model is None else model.rows(X)
        for role, name in counter.names.items():
            rows = with_column(rows, role, used[name])
        return rows

    return tally(counter.count, build if is_lazy(loans) else build(), counter.merge)


def _by_period(counts: Counts, options: ValidationOptions) -> dict[str, PeriodCounts]:
    """The parts in time order."""
    if counts.clues is None:
        return {"all": counts.periods[""]}
    style = counts.clues.style(options.by_time)
    remark(style.note)
    found: dict[str, PeriodCounts] = {}
    labels = periods_of(list(counts.periods), style, options.period, options.by_time)
    for label, part in zip(labels, counts.periods.values(), strict=True):
        found[label] = add_up([found[label], part]) if label in found else part
    return {label: found[label] for label in in_time_order(found)}


def _shown(options: ValidationOptions) -> dict[str, Any]:
    model = options.model
    if model is not None:
        model = os.fspath(model) if isinstance(model, str | os.PathLike) else type(model).__name__
    return replace(options, model=model, history=dict.fromkeys(options.history, "given")).shown()
