"""`run_study`: the main job, top to bottom."""

import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd

from loan_analytics.book.counts import take_census
from loan_analytics.book.labels import Outcomes
from loan_analytics.book.split import train_test_split
from loan_analytics.cluster.computing import collect, persist
from loan_analytics.cluster.partitions import Rows, as_lazy, meta_of
from loan_analytics.columns import READING
from loan_analytics.errors import InputError, listing, noting
from loan_analytics.evaluation.metrics import auc_lead, counts_of, evaluate, summarise
from loan_analytics.jobs.study import loading, screening, tables
from loan_analytics.jobs.study.fitting import Fitter
from loan_analytics.jobs.study.options import StudyOptions
from loan_analytics.jobs.study.result import Study
from loan_analytics.jobs.study.stages import write_stages
from loan_analytics.models.fitted import Fitted
from loan_analytics.options import taking
from loan_analytics.progress import step
from loan_analytics.report.study.findings import Findings


@taking(StudyOptions)
def run_study(loans: Rows, options: StudyOptions) -> Study:
    """Count, split, fit and evaluate, as `loan-analytics run` does. The options are its flags.

    Nothing is fitted or chosen on the test rows. The result displays in Jupyter, and has
    `summary`, `tables`, `predictions`, `models`, `figures()` and `save(folder)`.
    """
    loans = as_lazy(loans)
    columns = list(loans.columns)
    options = options.located(columns)
    kinds, outcomes = options.kinds, Outcomes.of(options.bad, options.good)
    origin = meta_of(loans).attrs.get(READING, {})
    target = options.target

    with step("Reading and counting"):
        loaded = loading.load(loans[options.needed(columns)], options.id)
        census = take_census(loaded, target, options.weekday, outcomes)
        notes = [*origin.get("notes", []), *census.notes]
        _check_both_outcomes(census.default_counts, f"The label {target!r} has one class only")

    with step("Splitting"), noting(notes):
        labelled = loading.with_outcomes(loaded, target, options.id, outcomes)
        rates = tables.rates(labelled, options)
        train, test = persist(
            *train_test_split(
                labelled,
                test_size=options.test_size,
                seed=options.seed,
                key=options.id,
                stratify=target if options.stratify else None,
                by_time=options.by_time,
            )
        )
        del loaded, labelled
        tested = collect(lambda: test[[target, *options.protected]])
        labels = tested[target].to_numpy()
        _check_both_outcomes(
            {"0": int((labels == 0).sum()), "1": int(labels.sum())},
            "The test rows lack an outcome; use more rows, --stratify or a larger --test-size",
        )

    with step("Screening and binning the columns"):
        profiles = screening.profile(train[options.candidates(columns)], options.special_codes)
        unusable = {} if options.features else screening.unusable(train, profiles)
        for reason in dict.fromkeys(unusable.values()):
            names = listing(name for name in unusable if unusable[name] == reason)
            notes.append(f"Left out of the models: {names} ({reason}).")
        usable = [name for name in profiles if name not in unusable]
        if not usable:
            raise InputError("No column is left to learn from. Name some with --features.")
        fitter = Fitter(train, usable, options, origin.get("special_codes", {}))
        warnings = screening.probable_leaks(fitter.binning)
        if not fitter.numeric and not options.models and not options.keep_stages:
            notes += [
                f"{k.name} is skipped: it needs columns of numbers." for k in kinds if not k.binned
            ]
            kinds = [kind for kind in kinds if kind.binned]

    fitted, results, at_cutoff = {}, {}, {}
    predictions = pd.DataFrame({options.id or "row": tested.index, target: labels})
    for kind in kinds:
        name = kind.name
        with step(f"Fitting and testing {name}"), noting(notes):
            fitted[name] = model = Fitted(fitter.fit(kind))
            predictions[name] = collect(partial(model.risks, test)).to_numpy()
            results[name] = evaluate(labels, predictions[name])
            cutoff = model.baseline.risks.best_cutoff(options.gain, options.loss)
            at_cutoff[name] = summarise(counts_of(results[name]), cutoff)

    with step("Drawing up the tables"):
        left_out = options.set_aside(columns) | unusable
        made = tables.of_models(results, at_cutoff, options) | {
            "stability": tables.stability(fitted, predictions, fitter.binning, test[usable]),
            "columns": tables.columns(columns, target, profiles, left_out, fitter.binning),
            "bins": fitter.binning.table(),
        }
        if rates:
            made["default_rates"] = tables.stacked(rates, "column")
        if options.protected:
            declined = {n: predictions[n].to_numpy() > at_cutoff[n].threshold for n in fitted}
            groups = {c: tables.groups(tested[c], labels, declined) for c in options.protected}
            made["groups"] = tables.stacked(groups, "column")
        card = next(((name, each.card) for name, each in fitted.items() if each.card), None)
        if card is not None:
            made["scorecard"] = fitted[card[0]].model.table()

    stages = tempfile.TemporaryDirectory(prefix="loan-analytics-") if options.keep_stages else None
    if stages is not None:
        with step("Writing the stages"):
            name = next(kind.name for kind in kinds if not kind.binned)
            shown = predictions[[*predictions.columns[:2], name]]
            write_stages(Path(stages.name), census, fitted[name].model[0], (train, test), shown)

    ranking = sorted(results, key=lambda name: -results[name].auc)
    leaders = [predictions[name].to_numpy() for name in ranking[:2]]
    findings = Findings(
        census=census,
        train_rows=int(fitter.binning.totals.sum()),
        test_rows=len(labels),
        results=results,
        at_cutoff=at_cutoff,
        ranking=ranking,
        lead=auc_lead(labels, *leaders) if len(leaders) == 2 else None,
        card=card,
        tables=made,
        warnings=warnings,
        notes=warnings + notes,
        options=replace(options, models=list(fitted)).shown(),
        origin=origin,
    )
    return Study(findings, predictions, {n: each.model for n, each in fitted.items()}, stages)


def _check_both_outcomes(counts: dict[str, int], problem: str) -> None:
    if not counts["0"] or not counts["1"]:
        raise InputError(f"{problem}: {counts['0']:,} repaid and {counts['1']:,} defaulted.")
