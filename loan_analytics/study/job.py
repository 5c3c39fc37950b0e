"""`run_study`: the main job, top to bottom."""

import os
import tempfile
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from loan_analytics.cluster.partitions import Rows, as_lazy
from loan_analytics.core.columns import OTHER_RISK
from loan_analytics.core.notes import Notes, remark, warn
from loan_analytics.core.options import taking
from loan_analytics.core.progress import step
from loan_analytics.core.values import to_floats
from loan_analytics.jobs.against import Comparison, compare_models, name_of
from loan_analytics.jobs.inputs import job_notes
from loan_analytics.models.fitted import Fitted
from loan_analytics.models.kinds import Kind
from loan_analytics.study import comparison as benchmarks
from loan_analytics.study import inputs as histories
from loan_analytics.study import result as learnt_bins
from loan_analytics.study import screening, sides, tables
from loan_analytics.study import tables as groups
from loan_analytics.study.comparison import choose, evaluate_model, fold_aucs, with_policy
from loan_analytics.study.findings import Benchmark, ModelResult, StudyFindings, warnings_of
from loan_analytics.study.fitting import Fitter, cross_validate, screen_columns
from loan_analytics.study.inputs import StudyData, load_data
from loan_analytics.study.loading import Subset
from loan_analytics.study.options import StudyOptions
from loan_analytics.study.result import Invocation, Study
from loan_analytics.study.sides import Column, Predictions, Tested, write_stages
from loan_analytics.study.twins import find_twins

_MOST_DATES = 3


@taking(StudyOptions)
def run_study(loans: Rows, options: StudyOptions) -> Study:
    """Count, split, fit and evaluate, as `loan-analytics run` does.

    Nothing is fitted, and no cut-off is chosen, on the test rows.

    Parameters
    ----------
    loans : dask or pandas DataFrame
        A row for each application, as from `read_loans`.
    {options}

    Returns
    -------
    Study
        It displays in Jupyter, and has `summary`, `tables`, `predictions`, `models`, `figures()`
        and `save(folder)`.

    Examples
    --------
    >>> from loan_analytics import make_loans
    >>> study = run_study(make_loans(1000), models="scorecard", features=["DAYS_BIRTH"])
    >>> list(study.models), study.summary["rows"]
    (['scorecard'], 1000)
    """
    return study_loans(loans, options, Invocation())


def study_loans(loans: Rows, options: StudyOptions, invocation: Invocation) -> Study:
    loans = as_lazy(loans)
    with job_notes(loans) as notes:
        return _study(load_data(loans, options, invocation.files is not None), invocation, notes)


def _study(data: StudyData, invocation: Invocation, notes: Notes) -> Study:
    options, train, holdout = data.options, data.train, data.holdout
    with step("Screening and binning the columns"):
        profiles, unusable = screen_columns(train, options, data.columns)
        usable = {name: found for name, found in profiles.items() if name not in unusable}
        fitter_for = partial(_fitter, data, list(usable))
        fitter = fitter_for(options, train)
        test_rows = learnt_bins.rows_digest(holdout)
        binned = [bins.name for bins in fitter.binning.bins]
        warn(*fitter.leaks(), learnt_bins.warning(options, test_rows, binned))

    kinds = _able(options, bool(fitter.numeric))
    models = _fit_and_test(data, fitter, kinds)
    afresh = partial(fitter_for, learnt_bins.without_learnt_bins(options))
    folds = cross_validate(train, kinds, afresh, options)

    with step("Choosing a model"):
        twins = find_twins(usable, train, holdout, models.risks, data.sizes["count"])
        warn(twins.warning() if twins else None)
        choice = choose(models.results, Tested(holdout, models.risks), folds, twins)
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
        if rates := tables.rates(data.both, options):
            made["default_rates"] = tables.stacked(rates, "column")
        if options.protected:
            made |= groups.tables(options.protected, holdout, models.risks, models.results, choice)
        made |= tables.of_cards(models.fitted)
        if data.histories:
            refitter = partial(fitter_for, rows=train)
            made["histories"] = histories.gains(data.histories, fitter, refitter, options, holdout)
        dated = [options.by_time, *(n for n, why in unusable.items() if why == screening.DATES)]
        dates = sides.dates(train, data.test, data.both, list(filter(None, dated))[:_MOST_DATES])

    predictions = Predictions(holdout.outcomes, options.id or "row", options.target, models.risks)
    stages = _keep_stages(data, models, predictions) if options.keep_stages else None
    data.both.check_unchanged()

    options = replace(
        options,
        models=list(models.fitted),
        labels=_named(options.labels),
        against=_path(options.against),
    )
    findings = StudyFindings(
        census=data.census,
        sides=data.sizes,
        dates=dates,
        results=models.results,
        choice=choice,
        folds=fold_aucs(folds),
        benchmarks=compared,
        against=against,
        cells=cells,
        feature_words=histories.feature_words(data.histories),
        tables=made,
        notes=notes,
        options=replace(options, learnt_on=None).shown(),
        origin=data.origin,
    )
    screening.tell_of_lookalikes(profiles, findings.columns_in_use, options.group is not None)
    warn(*warnings_of(findings))
    return Study(findings, predictions, models.fitted, options, stages, invocation, test_rows)


@dataclass(frozen=True)
class _Models:
    """Each field goes by the models' names."""

    fitted: dict[str, Fitted]
    risks: dict[str, Column]  # of the test rows
    results: dict[str, ModelResult]


def _fitter(data: StudyData, usable: list[str], options: StudyOptions, rows: Subset) -> Fitter:
    features = [name for name in usable if name not in options.drop]
    definitions = {name: each.definition for name, each in data.histories.items()}
    codes = data.origin.get("special_codes", {})
    return Fitter(rows, data.both, features, options.in_force(), codes, definitions)


def _fit_and_test(data: StudyData, fitter: Fitter, kinds: list[Kind]) -> _Models:
    models = _Models({}, {}, {})
    for kind in kinds:
        with step(f"Fitting and testing {kind.name}"):
            model = Fitted(fitter.fit(kind))
            risks = data.holdout.risks(model)
            result = evaluate_model(model, risks, data.train, data.holdout, data.options)
            models.risks[kind.name], models.results[kind.name] = risks, result
            models.fitted[kind.name] = Fitted(with_policy(model, result, data.options))
            model.free_workers()
    return models


def _against_benchmarks(data: StudyData, models: _Models, chosen: str) -> dict[str, Benchmark]:
    ours, cutoff = (chosen, models.risks[chosen]), models.results[chosen].at_cutoff.threshold
    compared = {}
    for name in data.options.benchmark:
        codes = data.options.special_codes.get(name, [])
        if found := benchmarks.compare(name, codes, data.train, data.holdout, ours, cutoff):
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
) -> tempfile.TemporaryDirectory[str]:
    folder = tempfile.TemporaryDirectory(prefix="loan-analytics-")
    with step("Writing the stages"):
        name = next(kind.name for kind in data.options.kinds if not kind.binned)
        scaler = models.fitted[name].model[0]
        own = replace(predictions, risks={name: models.risks[name]})
        write_stages(Path(folder.name), data.census, scaler, (data.train, data.test), own)
    return folder


def _able(options: StudyOptions, has_numbers: bool) -> list[Kind]:
    """The models that can be fitted, with a note on each of the others."""
    able, by_default = [], not options.models and not options.keep_stages
    for kind in options.kinds:
        if options.weight is not None and not kind.weighs:
            remark(f"{kind.name} is skipped: it cannot use weights.")
        elif by_default and not kind.binned and not has_numbers:
            remark(f"{kind.name} is skipped: it needs columns of numbers.")
        else:
            able.append(kind)
    return able


def _path(model: Any) -> str | None:
    """A model that was never saved has no name to store."""
    return os.fspath(model) if isinstance(model, str | os.PathLike) else None


def _named(labels: Any) -> Any:
    """A frame of labels has no name to report or to store."""
    return None if hasattr(labels, "columns") else labels
