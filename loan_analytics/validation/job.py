"""`validate`, top to bottom."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from loan_analytics.cluster.alignment import with_column
from loan_analytics.cluster.dask_internals import origin_of
from loan_analytics.cluster.partitions import (
    Rows,
    add_up,
    as_lazy,
    is_lazy,
    stream_objects,
    tally,
    transform_blocks,
)
from loan_analytics.core.columns import BLANK, LABEL, OTHER_RISK, WEIGHT, find_columns, match_column
from loan_analytics.core.errors import InputError, nearest
from loan_analytics.core.notes import Notes, collect_notes, remark, warn
from loan_analytics.core.options import taking
from loan_analytics.core.output import Spool
from loan_analytics.core.overwriting import check_file
from loan_analytics.core.progress import step
from loan_analytics.core.values import key_of, merge_spellings, to_finite
from loan_analytics.counts.census import Segments
from loan_analytics.counts.labels import Outcomes
from loan_analytics.jobs.against import (
    Comparison,
    Outsider,
    compare_models,
    load,
    name_of,
    with_its_features,
)
from loan_analytics.jobs.inputs import (
    check_not_in_percent,
    first_look,
    is_frame,
    job_notes,
    join_labels,
    read_histories,
    table_of,
    with_features,
)
from loan_analytics.jobs.result import Outputs, Result
from loan_analytics.modelfile.archive import MODEL_FILE
from loan_analytics.models.fitted import Fitted, fit_recalibration, is_pipeline
from loan_analytics.models.input_check import InputCheck
from loan_analytics.models.policy import DevelopmentMetrics, Policy
from loan_analytics.validation.backtests import (
    FEWEST_OF_EACH,
    FEWEST_OUTCOMES,
    IMMATURE_SHARE,
    Cohort,
)
from loan_analytics.validation.blocks import (
    GRADE,
    RISK,
    TIME,
    Cohorts,
    Counter,
    Counts,
    PeriodCounts,
    in_time_order,
    periods_of,
)
from loan_analytics.validation.options import ValidationOptions
from loan_analytics.validation.report import (
    validation_charts,
    validation_display,
    validation_sections,
    validation_text,
)
from loan_analytics.validation.tables import all_tables, summary
from loan_analytics.validation.verdicts import ValidationFindings

# What a validation's reader must know about its input.

_NAMED = 6


def label_doubts(
    labels: pd.Series, outcomes: Outcomes, target: str | None, whole: Cohort
) -> list[str]:
    """Doubt a named label that no row has, unless the loans are too young or few to show it."""
    if target is None:
        return ["The table has no label, so only stability is judged. Name one with `target`."]
    written = list(labels.drop("", errors="ignore").index)
    outcomes.check_complete(written, target)
    try:
        outcomes.check_found(written, target)
    except InputError as error:
        named = (*outcomes.bad, *outcomes.good)
        others = [each for each in written if key_of(each) not in map(key_of, named)]
        absent = [each for each in named if key_of(each) not in map(key_of, written)]
        too_early = whole.immature or whole.outcomes * whole.risk < FEWEST_OF_EACH
        if not too_early or any(nearest(each, others) for each in absent):
            raise
        if written:
            return [str(error)]
    return (
        []
        if whole.outcomes
        else [f"No loan has an outcome in {target!r}, so only stability is judged."]
    )


def unrated(rows: int, column: str | None) -> list[str]:
    return [f"{rows:,} row(s) have a blank in {column!r} and are left out."] if rows else []


def about_labels(labels: pd.Series, outcomes: Outcomes, target: str | None) -> list[str]:
    if labels.empty:
        return []
    labels = merge_spellings(labels).sort_values(ascending=False, kind="stable")
    waiting = labels[np.isnan(outcomes.read(list(labels.index), target))]
    text = f"{waiting.sum():,} loan(s) have no outcome, and count for stability alone"
    return [f"{text}: {_listed(waiting)}."] if len(waiting) else []


def _listed(labels: pd.Series) -> str:
    return ", ".join(f"{label or BLANK} {rows:,}" for label, rows in labels[:_NAMED].items())


def about_periods(periods: list[Cohort], whole: Cohort, column: str | None) -> list[str]:
    notes = [
        f"{each.loans:,} loan(s) have no date in {column!r}. They count overall, and as {BLANK}."
        for each in periods
        if each.name == BLANK
    ]
    immature = [each.name for each in periods if each.immature]
    if immature and whole.outcomes:
        earlier = f" and {len(immature) - _NAMED} earlier" if len(immature) > _NAMED else ""
        which = ", ".join(immature[-_NAMED:]) + earlier if column else "the whole table"
        notes.append(
            f"Immature: {which}. Over {IMMATURE_SHARE:.0%} of the loans there have no outcome "
            "yet, so the default rate is biased."
        )
    return notes


@taking(ValidationOptions)
def validate(loans: Any, options: ValidationOptions) -> Result:
    """Judge a model's ranking, calibration and stability: overall, by grade and by period.

    It keeps counts only, and reads the loans once, unless `labels`, `by` or `against` is given.

    Parameters
    ----------
    loans : DataFrame, path or list of paths
        A row for each loan, with the model's columns or a column of risks. With no label, only
        stability is judged.
    {options}

    Returns
    -------
    Result
        Its `summary` has the `verdicts`.

    Examples
    --------
    >>> loans = pd.DataFrame({"pd": [0.05, 0.2] * 1000, "TARGET": ([0, 1] + [0] * 3) * 400})
    >>> validate(loans, risk="pd").summary["verdicts"]["calibration"]
    'red'
    """
    given, other = load(options.model), load(options.against, may_be_column=True)
    model = given if isinstance(given, Fitted) else None
    if options.recalibrate is not None:
        if model is None:
            raise InputError(
                "`recalibrate` needs one of our models, as no other risks can be saved as one."
            )
        check_file(options.recalibrate, MODEL_FILE)
        model.check_recalibrates()
    with job_notes() as notes:
        loans, options = _read(loans, options, [each for each in (given, other) if each])
        if options.labels is not None:
            loans, options = _with_labels(loans, options, model)
        its_columns = with_its_features(other, as_lazy(loans), options.history) if other else None
        if model is not None:
            loans = with_features(loans, model.inputs, options.history)
        options = options.located(list(loans.columns))
        check_not_in_percent(loans, options.risk)
        if isinstance(given, Outsider):
            given.check_input(loans, "the model")
            loans = with_column(loans, RISK, given.risks(loans))
            options = options.changed(risk=RISK)
        if options.points is not None:
            loans, options = _with_risks_of_points(loans, options), options.changed(risk=RISK)
        findings = _examine(loans, options, model, notes)

        loans, comparisons, models = as_lazy(loans), [], {}
        if other is not None:
            names = (
                name_of(options.model) or str(options.points or options.risk),
                name_of(options.against),
            )
            comparisons.append(_compare(loans, options, names, model, other, its_columns))
        if model is not None and options.recalibrate is not None:
            findings = replace(
                findings, recalibration=(fit := fit_recalibration(findings.mature.counts))
            )
            copy = models["recalibrated"] = model.recalibrated(*fit)
            names = "the recalibrated model", name_of(options.model)
            comparisons.append(_compare(loans, options, names, Fitted(copy), model, loans))

    findings = replace(findings, comparisons=comparisons)
    charts = validation_charts(findings)
    outputs = Outputs(
        job="validation",
        title="Model validation",
        text=validation_text(findings),
        charts=charts,
        sections=partial(validation_sections, findings, charts),
        display=partial(validation_display, findings),
        main_chart="calibration" if "calibration" in charts else "grades",
        models_elsewhere=dict.fromkeys(models, options.recalibrate),
    )
    return Result(findings, summary(findings), all_tables(findings), models, outputs)


def _read(
    source: Any, options: ValidationOptions, models: list[Fitted | Outsider]
) -> tuple[Rows, ValidationOptions]:
    """Read the models' numbers as numbers, and the rest as text, so that a percent sign shows.

    A column that several models use is read as the first one learnt it.
    """
    table = first_look(source, options.reading)
    columns = list(table.columns)
    if options.labels is None and not options.history:  # or else more columns are to come
        options.located(columns)
    types = {
        name: "id" if options.names_column(name, ["by_time", "id"]) else "text"
        for name in columns
        if options.names_column(name, ["by_time"])
        or not options.names_column(name, ["by", "weight"])
    }
    codes: dict[str, list[str]] = {}
    histories: dict[str, Any] = {}
    for model in reversed(models):
        own_types, own_codes = ({}, {}) if is_frame(source) else model.inputs.reading(columns)
        types |= own_types
        codes = {name: each for name, each in codes.items() if name not in own_types} | own_codes
        histories |= read_histories(options.history, options.reading, model.inputs)
    return table_of(source, options.reading, types, codes), options.changed(history=histories)


def _with_risks_of_points(loans: Rows, options: ValidationOptions) -> Rows:
    """Put points on a logistic curve that fits these loans, which changes no ranking and no PSI."""
    points = loans[options.points]
    rows, total, squares = tally(_moments, points)
    mean = total / max(rows, 1)
    slope = -1 / (max(0, squares / max(rows, 1) - mean**2) ** 0.5 or 1)

    def with_risks(intercept: float, factor: float) -> Rows:
        line = partial(_logistic, intercept - factor * slope * mean, factor * slope)
        return with_column(loans, RISK, transform_blocks(line, points))

    with collect_notes() as notes, suppress(InputError):  # the outcomes may be too few to fit
        trial = _examine(with_risks(0, 1), options.changed(risk=RISK, by=[]), None, notes)
        return with_risks(*fit_recalibration(trial.mature.counts))
    return with_risks(0, 1)


def _moments(points: pd.Series) -> np.ndarray:
    values = to_finite(points)
    return np.array([np.count_nonzero(~np.isnan(values)), np.nansum(values), np.nansum(values**2)])


def _logistic(intercept: float, slope: float, points: pd.Series) -> pd.Series:
    return pd.Series(expit(intercept + slope * to_finite(points)), points.index)


def _with_labels(
    loans: Rows, options: ValidationOptions, model: Fitted | None
) -> tuple[Rows, ValidationOptions]:
    id = options.id or (model and match_column(loans.columns, model.inputs.id))
    with step("Joining the labels"):
        with_start = options.names_column("start")
        joined = join_labels(
            loans, options.labels, id=id, target=options.target, with_start=with_start
        )
    return joined.rows, options.changed(id=joined.id, target=joined.target)


def _compare(
    loans: Rows,
    options: ValidationOptions,
    names: Any,
    model: Fitted | None,
    other: Fitted | Outsider,
    others_columns: Any,
) -> Comparison:
    """Compare the risks. The paired difference takes several passes, so the client spools them."""
    counter = _counter(options, model)

    def build() -> Rows:
        rows = other.risks(others_columns).to_frame(OTHER_RISK)
        if model is not None:
            rows = with_column(rows, RISK, model.risks(loans))
        for role in counter.names.keys() & {RISK, LABEL, WEIGHT}:
            rows = with_column(rows, role, loans[counter.names[role]])
        return rows

    with step("Comparing"):
        batches = partial(iter, Spool(stream_objects(counter.scored, build)))
        policy, card = (model.policy, model.card) if model else (Policy(), None)
        return compare_models(batches, names, policy, card, other)


def _examine(
    loans: Rows, options: ValidationOptions, model: Fitted | None, said: Notes
) -> ValidationFindings:
    with step("Validating"):
        counter = _with_segments(_counter(options, model), loans, options.by)
        counts = _count(loans, counter, model)
    if not counts.periods:
        blank = f"Every row has a blank in {options.risk!r}. Name a column of probabilities."
        raise InputError(
            blank
            if counts.unrated
            else f"The table has no rows{' of any weight' * bool(options.weight)}."
        )

    counter.check.judge(counts.inputs)
    if model is not None and is_pipeline(model.model):  # whose last step sees no raw value
        model.check_input(loans)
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
    warn(*label_doubts(*labels, whole), *unrated(counts.unrated, options.points or options.risk))
    remark(*about_labels(*labels), *about_periods(periods, whole, options.by_time))
    return ValidationFindings(
        whole=whole,
        periods=periods,
        mature=cohorts.combine("mature", list(mature)) if sets_aside else whole,
        earlier=cohorts.combine("earlier", earlier) if earlier else None,
        compared=cohorts.combine("later", later) if cohorts.reference else whole,
        segments=cohorts.of_segments(counts.segments),
        mature_segments=cohorts.segment_totals(list(mature if sets_aside else parts)),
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
    roles[WEIGHT] = options.weight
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
        cutoff=model.policy.cutoff,
        check=InputCheck([] if is_pipeline(model.model) else model.baseline.columns),
    )


def _with_segments(counter: Counter, loans: Rows, columns: Sequence[str]) -> Counter:
    names = {f"__by_{name}__": name for name in columns}
    segments = {role: Segments.for_report(loans[name], name) for role, name in names.items()}
    return replace(counter, names=counter.names | names, segments=segments)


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
    """Give the parts in time order."""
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
    models = {"model": name_of(options.model), "against": name_of(options.against)}
    history = dict.fromkeys(options.history, "given")
    risk = None if options.risk == RISK else options.risk
    return options.changed(**models, history=history, risk=risk).shown()
