"""`run_study`: the main job, top to bottom."""

import shutil
import tempfile
import weakref
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from loan_analytics.core.columns import LABELS, OTHER_RISK
from loan_analytics.core.notes import Notes, collect_notes, remark, warn
from loan_analytics.core.options import taking
from loan_analytics.core.overwriting import CONFIG
from loan_analytics.core.progress import step
from loan_analytics.core.values import to_floats
from loan_analytics.estimators.inputs import feature_words
from loan_analytics.jobs.against import Comparison, compare_models, name_of
from loan_analytics.jobs.config import config_text, text_writer
from loan_analytics.jobs.inputs import job_notes
from loan_analytics.jobs.result import Outputs, Result
from loan_analytics.models.fitted import Fitted
from loan_analytics.models.kinds import Kind
from loan_analytics.study import fairness, screening, sides, tables
from loan_analytics.study.answer import study_summary, study_text
from loan_analytics.study.comparison import (
    choose,
    compare_benchmark,
    evaluate_model,
    fold_aucs,
    with_policy,
)
from loan_analytics.study.findings import (
    Benchmark,
    ModelResult,
    Recommendation,
    StudyFindings,
    warnings_of,
)
from loan_analytics.study.fitting import (
    Fitter,
    cross_validate,
    learnt_rules,
    rows_digest,
    with_rules,
    without_learnt_bins,
)
from loan_analytics.study.inputs import (
    StudyData,
    as_stored,
    history_gains,
    load_data,
    read_for_study,
    repeating,
)
from loan_analytics.study.loading import Subset
from loan_analytics.study.options import StudyOptions
from loan_analytics.study.report import study_charts, study_display, study_sections
from loan_analytics.study.sides import Predictions, SpooledColumn, Tested, write_stages

_MOST_DATES = 3


@taking(StudyOptions)
def run_study(loans: Any, options: StudyOptions) -> Result:
    """Count, split, fit and evaluate, as `loan-analytics run` does.

    Nothing is fitted, and no cut-off is chosen, on the test rows.

    Parameters
    ----------
    loans : DataFrame, path or list of paths
        A row for each application: a dask or pandas frame, or what `read_loans` takes.
    {options}

    Returns
    -------
    Result
        With the fitted `models`, and the test rows' risks as `predictions`.

    Examples
    --------
    >>> from loan_analytics import make_loans
    >>> study = run_study(make_loans(1000), models="scorecard", features=["DAYS_BIRTH"])
    >>> list(study.models), study.summary["rows"]
    (['scorecard'], 1000)
    """
    with job_notes() as notes:
        return _study(load_data(*read_for_study(loans, options)), repeating("run", loans), notes)


def _study(data: StudyData, command: list[str], notes: Notes) -> Result:
    options, train, holdout = data.options, data.split.train, data.holdout
    profiles, unusable = data.split.profiles, data.split.unusable
    with step("Binning the columns"):
        fitter_for = partial(_fitter, data, data.split.usable)
        fitter = fitter_for(options, train)
        of_snapshots = "snapshots_of" in data.origin[LABELS]
        fitter.refuse_leaks(known=["age", "status", "balance"] * of_snapshots)
    kinds = _able(options, bool(fitter.numeric))
    models = _fit_and_test(data, fitter, kinds)
    afresh = partial(fitter_for, without_learnt_bins(options))
    folds = cross_validate(train, data.split.key, kinds, afresh, options)

    with step("Choosing a model"):
        choice = choose(models.results, Tested(holdout, models.risks), folds)
        compared = _against_benchmarks(data, models, choice.recommended)
        against = _against_other_model(data, models, choice.recommended)

    with step("Drawing up the tables"):
        cells = tables.cells(fitter.binning, models.results, holdout)
        left_out = options.set_aside(data.columns) | unusable | fitter.refused
        made = tables.of_models(models.results, choice, compared)
        made["stability"] = tables.stability(models.results, fitter.binning, cells)
        made["columns"] = tables.columns(
            data.columns, options, profiles, left_out, fitter.binning, models.fitted, choice.card
        )
        made["bins"] = fitter.binning.table()
        if against is not None:
            made |= against.tables(made.get("swap_set"))
        if rates := tables.rates(data.split.both, options):
            made["default_rates"] = tables.stacked(rates, "column")
        if options.protected:
            made |= _fairness(data, fitter, models, choice)
        made |= tables.of_cards(models.fitted)
        if data.histories:
            refitter = partial(fitter_for, rows=train)
            made["histories"] = history_gains(data.histories, fitter, refitter, options, holdout)
        dated = [options.by_time, *(n for n, why in unusable.items() if why == screening.DATES)]
        dates = sides.dates(
            train, data.split.test, data.split.both, list(filter(None, dated))[:_MOST_DATES]
        )

    predictions = Predictions(holdout.outcomes, options.id or "row", options.target, models.risks)
    files = {"stages": _keep_stages(data, models, predictions)} if options.keep_stages else {}
    data.split.both.check_unchanged()

    options = as_stored(options)
    unsaved = [] if options.models else [kind.name for kind in kinds if kind.holds_rows]
    if choice.recommended in unsaved:
        remark(
            f"{choice.recommended} holds applicants' rows, so it is saved only if `models` names "
            f"it."
        )
    findings = StudyFindings(
        census=data.census,
        sides=data.split.sizes,
        dates=dates,
        results=models.results,
        choice=choice,
        folds=fold_aucs(folds),
        benchmarks=compared,
        against=against,
        cells=cells,
        feature_words=feature_words({n: each.definition for n, each in data.histories.items()}),
        tables=made,
        notes=notes,
        options=options.changed(learnt_on={}).shown(),
        origin=data.origin,
    )
    screening.tell_of_lookalikes(profiles, findings.columns_in_use)
    warn(*warnings_of(findings))

    rules = learnt_rules(models.fitted.get(choice.card or ""), options.rules)
    files[CONFIG] = text_writer(
        config_text(with_rules(options, rules, rows_digest(holdout)), "run")
    )
    charts = study_charts(findings)
    outputs = Outputs(
        job="study",
        title="Loan default study",
        text=study_text(findings),
        charts=charts,
        sections=partial(study_sections, findings, charts),
        display=partial(study_display, findings),
        main_chart="roc",
        frames={"predictions.parquet": predictions.blocks},
        files=files,
        unsaved_models=unsaved,
        command=command,
    )
    fitted = {name: each.model for name, each in models.fitted.items()}
    return Result(findings, study_summary(findings), made, fitted, outputs)


@dataclass(frozen=True)
class _Models:
    """Each field goes by the models' names."""

    fitted: dict[str, Fitted]
    risks: dict[str, SpooledColumn]  # of the test rows
    results: dict[str, ModelResult]


def _fitter(data: StudyData, usable: list[str], options: StudyOptions, rows: Subset) -> Fitter:
    features = [name for name in usable if name not in options.drop]
    definitions = {name: each.definition for name, each in data.histories.items()}
    codes = dict(options.reading.special_codes)
    return Fitter(rows, data.split.both, features, options.in_force(), codes, definitions)


def _fit_and_test(data: StudyData, fitter: Fitter, kinds: list[Kind]) -> _Models:
    models = _Models({}, {}, {})
    for kind in kinds:
        with step(f"Fitting and testing {kind.name}"):
            model = Fitted(fitter.fit(kind))
            risks = data.holdout.risks(model)
            result = evaluate_model(model, risks, data.split.train, data.holdout, data.options)
            models.risks[kind.name], models.results[kind.name] = risks, result
            models.fitted[kind.name] = Fitted(with_policy(model, result, data.options))
            model.free_workers()
    return models


def _fairness(
    data: StudyData, fitter: Fitter, models: _Models, choice: Recommendation
) -> dict[str, pd.DataFrame]:
    """Measure the protected groups and, where one falls short, search for fairer cards."""
    groups, holdout = fairness.protected_groups(data.options, data.split.both), data.holdout
    made = fairness.of_groups(groups, holdout, models.risks, models.results, choice)
    searched, share = [], models.results[choice.recommended].effect["approval_rate"]
    for row in fairness.falling_short(made["groups"], choice.recommended).itertuples():
        warn(
            f"Where {row.column!r} is {row.group}, applicants are approved at "
            f"{row.approval_ratio:.2f} of the best group's rate (95% interval {row.ratio_low:.2f} "
            f"to {row.ratio_high:.2f}), which is below four-fifths. That is a measurement, and no "
            f"legal verdict. The table of alternatives has cards with fewer columns.",
            code="four-fifths",
        )
        with collect_notes():  # they would be about cards that nobody has chosen
            searched.append(
                fairness.alternatives(
                    row.column, groups[row.column], fitter, data.split.train, holdout, share
                )
            )
    return made | {"alternatives": pd.concat(searched, ignore_index=True)} if searched else made


def _against_benchmarks(data: StudyData, models: _Models, chosen: str) -> dict[str, Benchmark]:
    ours, cutoff = (chosen, models.risks[chosen]), models.results[chosen].at_cutoff.threshold
    compared = {}
    for name in data.options.benchmark:
        codes = data.options.special_codes.get(name, [])
        if found := compare_benchmark(name, codes, data.split.train, data.holdout, ours, cutoff):
            compared[name] = found
    return compared


def _against_other_model(data: StudyData, models: _Models, chosen: str) -> Comparison | None:
    if data.other_model is None:
        return None
    other_risks = data.holdout.column(to_floats, OTHER_RISK)
    batches = partial(data.holdout.batches, models.risks[chosen], other_risks)
    names, ours = (chosen, name_of(data.options.against)), models.fitted[chosen]
    return compare_models(batches, names, ours.policy, ours.card, data.other_model)


def _keep_stages(
    data: StudyData, models: _Models, predictions: Predictions
) -> Callable[[Path], Any]:
    """Write the stages now, while the cluster has the rows, and give what copies them later."""
    folder = tempfile.mkdtemp(prefix="loan-analytics-")

    def copy(path: Path) -> None:
        shutil.copytree(folder, path).chmod((path.parent / "tables").stat().st_mode)

    weakref.finalize(copy, shutil.rmtree, folder, ignore_errors=True)
    with step("Writing the stages"):
        name = next(kind.name for kind in data.options.kinds if not kind.binned)
        scaler = models.fitted[name].model[0]
        own = replace(predictions, risks={name: models.risks[name]})
        write_stages(Path(folder), data.census, scaler, (data.split.train, data.split.test), own)
    return copy


def _able(options: StudyOptions, has_numbers: bool) -> list[Kind]:
    """Give the models that can be fitted, with a note on each of the others."""
    able, by_default = [], not options.models and not options.keep_stages
    for kind in options.kinds:
        if options.weight is not None and not kind.weighs:
            remark(f"{kind.name} is skipped: it cannot use weights.")
        elif by_default and not kind.binned and not has_numbers:
            remark(f"{kind.name} is skipped: it needs columns of numbers.")
        else:
            able.append(kind)
    return able
