"""`run_study`: the main job, top to bottom."""

import tempfile
from pathlib import Path
from typing import Any

import pandas as pd
from scipy.special import logit

from loan_analytics.book.census import take_census
from loan_analytics.book.split import train_test_split
from loan_analytics.cluster.computing import collect, persist
from loan_analytics.cluster.partitions import Rows, as_lazy, meta_of
from loan_analytics.columns import READING
from loan_analytics.errors import InputError, listing, noting
from loan_analytics.evaluation.metrics import auc_lead, counts_of, evaluate, summarise
from loan_analytics.evaluation.stability import baseline_of
from loan_analytics.jobs.study import loading, screening, tables
from loan_analytics.jobs.study.fitting import Fitter
from loan_analytics.jobs.study.options import Options
from loan_analytics.jobs.study.result import Study
from loan_analytics.jobs.study.stages import write_stages
from loan_analytics.progress import step
from loan_analytics.report.findings import Findings


def run_study(
    loans: Rows,
    *,
    target: str = "TARGET",
    id: str | None = None,
    weekday: str | None = None,
    bad: Any = None,
    good: Any = None,
    models: Any = None,
    neighbors: int = 5,
    max_index_rows: int | None = 50_000,
    test_size: float = 0.2,
    seed: int = 47,
    stratify: bool = False,
    by_time: str | None = None,
    features: Any = None,
    drop: Any = None,
    protected: Any = None,
    special_codes: dict[str, Any] | None = None,
    rates_by: Any = None,
    gain: float | None = None,
    loss: float | None = None,
    keep_stages: bool = False,
) -> Study:
    """Count, split, fit and evaluate, as `loan-analytics run` does. The options are its flags.

    Nothing is fitted or chosen on the test rows. The result displays in Jupyter, and has
    `summary`, `tables`, `predictions`, `models`, `figures()` and `save(folder)`.
    """
    given = {name: value for name, value in locals().items() if name != "loans"}
    loans = as_lazy(loans)
    options = Options(list(loans.columns), **given)
    origin = meta_of(loans).attrs.get(READING, {})
    target = options.target

    with step("Reading and counting"):
        loaded = loading.load(loans[options.needed()], options.id)
        census = take_census(loaded, target, options.weekday, options.outcomes)
        notes = [*origin.get("notes", []), *census.notes]
        _check_both_outcomes(census.default_counts, f"The label {target!r} has one class only")

    with step("Splitting"), noting(notes):
        labelled = loading.with_outcomes(loaded, target, options.id, options.outcomes)
        rates = tables.rates(labelled, options)
        train, test = persist(
            *train_test_split(
                labelled,
                test_size=test_size,
                seed=seed,
                key=options.id,
                stratify=target if stratify else None,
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
        profiles = screening.profile(train[options.candidates()], options.special_codes)
        unusable = {} if options.features else screening.unusable(train, profiles)
        for reason in dict.fromkeys(unusable.values()):
            names = listing(name for name in unusable if unusable[name] == reason)
            notes.append(f"Left out of the models: {names} ({reason}).")
        usable = [name for name in profiles if name not in unusable]
        if not usable:
            raise InputError("No column is left to learn from. Name some with --features.")
        fitter = Fitter(train, usable, options, origin.get("special_codes", {}))
        warnings = screening.probable_leaks(fitter.binning)
        if not fitter.numeric and not options.models_named and not keep_stages:
            options.models.remove("knn")
            notes.append("knn is skipped: it needs columns of numbers.")

    fitted, results, at_cutoff = {}, {}, {}
    predictions = pd.DataFrame({options.id or "row": tested.index, target: labels})
    for name in options.models:
        with step(f"Fitting and testing {name}"), noting(notes):
            fitted[name] = model = fitter.fit(name)
            predictions[name] = _risks(model, test)
            results[name] = evaluate(labels, predictions[name])
            cutoff = baseline_of(model).risks.best_cutoff(gain, loss)
            at_cutoff[name] = summarise(counts_of(results[name]), cutoff)

    with step("Drawing up the tables"):
        left_out = options.set_aside() | unusable
        made = tables.of_models(results, at_cutoff, options) | {
            "stability": tables.stability(fitted, predictions, fitter.binning, test[usable]),
            "columns": tables.columns(options, profiles, left_out, fitter.binning),
            "bins": fitter.binning.table(),
        }
        if rates:
            made["default_rates"] = tables.stacked(rates, "column")
        if options.protected:
            declined = {n: predictions[n].to_numpy() > at_cutoff[n].threshold for n in fitted}
            groups = {c: tables.groups(tested[c], labels, declined) for c in options.protected}
            made["groups"] = tables.stacked(groups, "column")
        passing_score = None
        if "scorecard" in fitted:
            made["scorecard"] = fitted["scorecard"].table()
            passing_score = fitted["scorecard"]._score_at(logit(at_cutoff["scorecard"].threshold))

    stages = tempfile.TemporaryDirectory(prefix="loan-analytics-") if keep_stages else None
    if stages is not None:
        with step("Writing the stages"):
            write_stages(Path(stages.name), census, fitted["knn"][0], (train, test), predictions)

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
        passing_score=passing_score,
        tables=made,
        warnings=warnings,
        notes=warnings + notes,
        options=options.shown(),
        origin=origin,
    )
    return Study(findings, predictions, fitted, stages)


def _risks(model: Any, rows: Rows) -> Any:
    return collect(lambda: model.predict_proba(rows)["1"]).to_numpy()


def _check_both_outcomes(counts: dict[str, int], problem: str) -> None:
    if not counts["0"] or not counts["1"]:
        raise InputError(f"{problem}: {counts['0']:,} repaid and {counts['1']:,} defaulted.")
