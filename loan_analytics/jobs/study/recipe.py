"""`run_study`: the main job, top to bottom."""

import os
import sys
import tempfile
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import loan_analytics
from loan_analytics.cluster.alignment import in_fixed_order, with_column
from loan_analytics.cluster.origins import origin_of
from loan_analytics.cluster.partitions import Rows, as_lazy
from loan_analytics.columns import LABELS, OTHER_RISK
from loan_analytics.counting.counts import take_census
from loan_analytics.errors import InputError
from loan_analytics.findings.study import StudyFindings
from loan_analytics.findings.study_warnings import warnings_of
from loan_analytics.jobs.against import compare_models, load, name_of, with_its_features
from loan_analytics.jobs.histories import is_as_of, with_all_features
from loan_analytics.jobs.inputs import job_notes
from loan_analytics.jobs.label_join import join_labels
from loan_analytics.jobs.study import (
    benchmarks,
    groups,
    histories,
    learnt_bins,
    screening,
    sides,
    tables,
)
from loan_analytics.jobs.study.choice import choose, fold_aucs
from loan_analytics.jobs.study.comparison import evaluate_model, with_policy
from loan_analytics.jobs.study.counting import ColumnRoles
from loan_analytics.jobs.study.files import settle_codes
from loan_analytics.jobs.study.fitting import Fitter, screen_columns
from loan_analytics.jobs.study.folds import cross_validate
from loan_analytics.jobs.study.holdout import Holdout, Predictions, Tested
from loan_analytics.jobs.study.loading import Subset, Table
from loan_analytics.jobs.study.options import StudyOptions
from loan_analytics.jobs.study.result import Invocation, Study
from loan_analytics.jobs.study.snapshots import check_split
from loan_analytics.jobs.study.stages import write_stages
from loan_analytics.jobs.study.twins import find_twins
from loan_analytics.models.fitted import Fitted
from loan_analytics.models.kinds import Kind
from loan_analytics.notes import Notes, remark, warn
from loan_analytics.options import taking
from loan_analytics.progress import step
from loan_analytics.tapes.definition import TARGET
from loan_analytics.target import Outcomes
from loan_analytics.values.numbers import to_floats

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
        return _study(loans, options, invocation, notes)


def _study(loans: Rows, options: StudyOptions, invocation: Invocation, notes: Notes) -> Study:
    origin, other = origin_of(loans), load(options.against)
    if options.labels is not None:
        with step("Joining the labels"):
            with_start = options.names_column("start") or is_as_of("start", options.history)
            joined = join_labels(
                loans, options.labels, id=options.id, target=options.target, with_start=with_start
            )
            loans, options = joined.rows, options.with_labels(joined)
    labels = origin[LABELS] = origin_of(loans).get(LABELS, {}) if options.target == TARGET else {}
    remark(labels.get("definition"))
    applications = loans = in_fixed_order(loans) if other else loans
    loans, drawn = with_all_features(loans, options.history)
    if other is not None:
        rows = {name: history._rows for name, history in options.history.items()}
        applications = with_its_features(other, applications, rows)
    options = replace(options, history=histories.as_tables(options.history))
    columns = list(loans.columns)
    options = options.located(columns)
    _check_names_are_free(options)
    loans, options, origin = settle_codes(loans, options, origin, invocation.files is not None)
    target, outcomes = options.target, Outcomes.from_options(options.bad, options.good)

    with step("Reading and counting"):
        needed = loans[options.needed(columns)]
        if other is not None:
            needed = with_column(needed, OTHER_RISK, other.risks(applications))
        importing = partial(_import_for_later, options.kinds)
        table = Table.load(needed, options.id, meanwhile=importing)
        counted = table[[name for name in dict.fromkeys([target, options.weekday]) if name]]
        census = take_census(counted, target, options.weekday, outcomes)
        _check_both_outcomes(census.default_counts, target)

    with step("Splitting"):
        train, test, both = sides.split(table, outcomes, options)
        sizes = sides.sizes(train, test, both, options)
        check_split(labels, loans, train, test, options)
        rates = tables.rates(both, options)
        holdout = Holdout.from_rows(test, ColumnRoles.from_options(options))

    with step("Screening and binning the columns"):
        profiles, unusable = screen_columns(train, options, columns)
        usable = [name for name in profiles if name not in unusable]

        def fitter_for(options: StudyOptions, rows: Subset) -> Fitter:
            features = [name for name in usable if name not in options.drop]
            definitions = {name: each.definition for name, each in drawn.items()}
            codes = origin.get("special_codes", {})
            return Fitter(rows, both, features, options.in_force(), codes, definitions)

        fitter = fitter_for(options, train)
        test_rows = learnt_bins.rows_digest(holdout)
        binned = [bins.name for bins in fitter.binning.bins]
        warn(*fitter.leaks(), learnt_bins.warning(options, test_rows, binned))

    fitted, results, risks = {}, {}, {}
    kinds = _able(options, bool(fitter.numeric))
    for kind in kinds:
        name = kind.name
        with step(f"Fitting and testing {name}"):
            model = Fitted(fitter.fit(kind))
            risks[name] = holdout.risks(model)
            results[name] = evaluate_model(model, risks[name], train, holdout, options)
            fitted[name] = Fitted(with_policy(model, results[name], options))
            model.free_workers()

    afresh = partial(fitter_for, learnt_bins.without_learnt_bins(options))
    folds = cross_validate(train, kinds, afresh, options)

    with step("Drawing up the tables"):
        twins = find_twins({n: profiles[n] for n in usable}, train, holdout, risks, sizes["count"])
        warn(twins.warning() if twins else None)
        choice = choose(results, Tested(holdout, risks), folds, twins)
        chosen = choice.recommended
        rival = (chosen, risks[chosen]), results[chosen].at_cutoff.threshold
        compared = {
            name: found
            for name in options.benchmark
            for codes in [options.special_codes.get(name, [])]
            if (found := benchmarks.compare(name, codes, train, holdout, *rival))
        }
        cells = tables.cells(fitter.binning, results, holdout)
        left_out = options.set_aside(columns) | unusable | fitter.refused
        made = tables.of_models(results, choice, compared) | {
            "stability": tables.stability(results, fitter.binning, cells),
            "columns": tables.columns(
                columns, options, profiles, left_out, fitter.binning, fitted, choice.card
            ),
            "bins": fitter.binning.table(),
        }
        against = None
        if other is not None:
            batches = partial(holdout.batches, risks[chosen], holdout.column(to_floats, OTHER_RISK))
            names, ours = (chosen, name_of(options.against)), fitted[chosen]
            against = compare_models(batches, names, ours.policy, ours.card, other)
            made |= against.tables(made.get("swap_set"))
        if rates:
            made["default_rates"] = tables.stacked(rates, "column")
        if options.protected:
            made |= groups.tables(options.protected, holdout, risks, results, choice)
        made |= tables.of_cards(fitted)
        if drawn:
            refitter = partial(fitter_for, rows=train)
            made["histories"] = histories.gains(drawn, fitter, refitter, options, holdout)
        dated = [options.by_time, *(n for n, why in unusable.items() if why == screening.DATES)]
        dates = sides.dates(train, test, both, [name for name in dated if name][:_MOST_DATES])

    predictions = Predictions(holdout.outcomes, options.id or "row", target, risks)
    stages = tempfile.TemporaryDirectory(prefix="loan-analytics-") if options.keep_stages else None
    if stages is not None:
        with step("Writing the stages"):
            name = next(kind.name for kind in options.kinds if not kind.binned)
            shown = replace(predictions, risks={name: risks[name]})
            write_stages(Path(stages.name), census, fitted[name].model[0], (train, test), shown)

    table.check_unchanged()
    options = replace(options, models=list(fitted), labels=_named(options.labels))
    options = replace(options, against=_path(options.against))
    findings = StudyFindings(
        census=census,
        sides=sizes,
        dates=dates,
        results=results,
        choice=choice,
        folds=fold_aucs(folds),
        benchmarks=compared,
        against=against,
        cells=cells,
        feature_words=histories.words_of(drawn),
        tables=made,
        notes=notes,
        options=replace(options, learnt_on=None).shown(),
        origin=origin,
    )
    screening.tell_of_lookalikes(profiles, findings.columns_in_use, options.group is not None)
    warn(*warnings_of(findings))
    return Study(findings, predictions, fitted, options, stages, invocation, test_rows)


def _import_for_later(kinds: list[Kind]) -> None:
    """Matplotlib, scikit-learn and Numba, which the workers need not wait for."""
    import_module("loan_analytics.report.study.sections")
    for kind in kinds:
        getattr(loan_analytics, kind.class_name)
    if compiled := sys.modules.get("loan_analytics.compiled"):  # one of the models has kernels
        compiled.start_numba()


def _check_names_are_free(options: StudyOptions) -> None:
    """The predictions have a column for the id, the label and each model."""
    names = [options.id or "row", options.target, *(kind.name for kind in options.kinds)]
    if taken := [name for name in names[:2] if names.count(name) > 1]:
        raise InputError(
            f"The predictions would have two columns called {taken[0]!r}. Rename yours."
        )


def _check_both_outcomes(counts: dict[str, int], target: str) -> None:
    if not counts["0"] or not counts["1"]:
        raise InputError(
            f"The label {target!r} has one class only: {counts['0']:,} repaid and "
            f"{counts['1']:,} defaulted."
        )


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
