"""`lifetime`, top to bottom."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.cluster.dask_internals import origin_of
from loan_analytics.cluster.partitions import Rows, tally, transform_blocks, with_columns
from loan_analytics.core.columns import AGE, ENTRY, LABEL, LABELS, POSITION, companions
from loan_analytics.core.errors import InputError
from loan_analytics.core.notes import warn
from loan_analytics.core.options import taking
from loan_analytics.core.overwriting import CONFIG
from loan_analytics.core.progress import step
from loan_analytics.counts.labels import Outcomes, checked_outcomes
from loan_analytics.estimators.inputs import Inputs
from loan_analytics.jobs.config import config_text, text_writer
from loan_analytics.jobs.inputs import is_as_of, job_notes, join_labels, with_all_features
from loan_analytics.jobs.result import Outputs, Result
from loan_analytics.lifetime.curves import AgeCounts, LoanColumns, count_ages, entry_column
from loan_analytics.lifetime.economy import Series, as_table, drivers_from
from loan_analytics.lifetime.options import LOAN_ROLES, LifetimeOptions
from loan_analytics.lifetime.outlook import hazards_of
from loan_analytics.lifetime.report import LifetimeFindings, lifetime_charts, lifetime_sections
from loan_analytics.lifetime.scorecard import fit_on_lifetimes
from loan_analytics.lifetime.tables import backtest, by_year, of_model, tables_on
from loan_analytics.models.kinds import BY_CLASS
from loan_analytics.reading.dates import month_of
from loan_analytics.split import repeated_ids
from loan_analytics.study import screening
from loan_analytics.study.fitting import binning_of
from loan_analytics.study.inputs import (
    as_stored,
    as_tables,
    read_for_study,
    repeating,
    settle_codes,
)
from loan_analytics.study.loading import PackedTable
from loan_analytics.study.screening import leaks_in
from loan_analytics.study.splitting import columns_to_load, split_study

_DEFAULTED = "__defaulted__"  # the label that the split sees, which must keep the open loans
_USE_LIFETIMES = "Of the files that `portfolio` writes, give lifetimes.parquet, whose `age` is age."


@taking(LifetimeOptions)
def run_lifetime(loans: Any, options: LifetimeOptions) -> Result:
    """Fit and test a model of default and repayment in each month of a loan's life.

    Parameters
    ----------
    loans : DataFrame, path or list of paths
        A row for each loan, with what was known at its start, its age and how it ended.
    {options}

    Returns
    -------
    Result
        Its one model, "lifetime-scorecard", is for `forecast` and `run_forecast`.

    Examples
    --------
    >>> loans = pd.DataFrame({"home": ["own", "rent"] * 300, "age": [6, 12, 18] * 200})
    >>> found = run_lifetime(loans.assign(TARGET=[1, 0, 0, 0, None] * 120), age="age")
    >>> found.summary["defaults"], found.summary["open"]
    (120, 120)
    """
    with job_notes() as notes:
        command, given = repeating("lifetime", loans), options
        economy = drivers_from(options.economy)
        drivers = [Series.from_driver(*each) for each in economy.items()]
        loans, options = read_for_study(loans, options)
        origin = origin_of(loans)
        loans, options = _with_ages(loans, options)
        loans, drawn = with_all_features(loans, options.history)
        names = list(loans.columns)
        options = options.changed(history=as_tables(options.history)).located(names)
        loans, options = settle_codes(loans, options)
        with step("Reading and splitting"):
            outcomes = checked_outcomes(loans[options.target], options.bad, options.good)
            columns = LoanColumns.of(loans, options.target, outcomes, options.loan_columns, drivers)
            needed = loans[
                list(dict.fromkeys([*columns_to_load(options, names, {}), *columns.needed]))
            ]
            table = PackedTable.load(
                transform_blocks(partial(_prepared, columns), needed), options.id
            )
            counts, total = tally(count_ages, table[[ENTRY, AGE, LABEL]])
            _check_loans(table, options, counts)
            names.remove(options.target)
            split = split_study(table, Outcomes(), options.changed(target=_DEFAULTED), names, {})
        with step("Fitting the model"):
            raw, binning_options = binning_of(split.train, split.usable, options.in_force())
            model = BY_CLASS["LifetimeScorecard"].build(options).set_params(**binning_options)
            definitions = {name: each.definition for name, each in drawn.items()}
            codes = dict(options.reading.special_codes)
            inputs = Inputs(raw, special_codes=codes, id=options.id, histories=definitions)
            used = [*raw, *(n for n in companions(table.dtypes) if n not in (_DEFAULTED, POSITION))]
            given_columns = columns, drivers, split.usable, options.features
            fitter = fit_on_lifetimes(model, split.train[used], inputs, *given_columns)
            hazards = hazards_of(model)
            screening.tell_of_lookalikes(
                split.profiles, [c.bins.name for c in hazards.columns_in_use()]
            )
            leaks = leaks_in(hazards.default.binning) | leaks_in(hazards.repayment.binning)
            screening.refuse_leaks(
                leaks, lambda name: options.insists_on(name) or name == options.term
            )
        with step("Testing the model"):
            tables = tables_on(split.test[used], hazards) | of_model(hazards)
            if options.start is not None:
                tables["years"] = by_year(split.both[used], hazards)
        if options.backtest:
            dates = sorted({month_of(each, "backtest") for each in options.backtest})
            tables["backtest"] = backtest(split.both[used], fitter, dates)
        table.check_unchanged()
        ended = {"defaults": int(counts.defaults.sum()), "repaid": int(counts.repaid.sum())}
        as_given: dict[str, Any] = {role: getattr(given, role) for role in LOAN_ROLES}
        as_given["economy"] = {name: as_table(each) for name, each in economy.items()}
        options = as_stored(options).changed(group=split.options.group, **as_given)
        findings = LifetimeFindings(
            train_rows=int(split.sizes["count"]["training"]),
            test_rows=int(split.sizes["count"]["test"]),
            outcomes=ended | {"open": total - sum(ended.values())},
            evidence=hazards.evidence,
            tables=tables,
            notes=notes,
            options=options.shown(),
            origin=origin,
        )
        warn(findings.backtest_misses(), code="backtest")
        warn(findings.misses(), code="miscalibrated")
    charts = lifetime_charts(findings)
    outputs = Outputs(
        job="lifetime",
        title="Lifetime risk",
        text=findings.text(),
        charts=charts,
        sections=partial(lifetime_sections, findings, charts),
        main_chart="default",
        files={CONFIG: text_writer(config_text(options, "lifetime"))},
        command=command,
    )
    models = {"lifetime-scorecard": model}
    return Result(findings, findings.summary(), findings.tables, models, outputs)


def _with_ages(loans: Rows, options: LifetimeOptions) -> tuple[Rows, LifetimeOptions]:
    """Join any labels, and let the options name the columns that came from them."""
    named = {"entry": "entry"} | options.loan_columns
    if options.labels is not None:
        with step("Joining the labels"):
            with_start = options.names_column("start") or is_as_of("start", options.history)
            with_start = with_start and "start" not in named.values()
            joined = join_labels(
                loans,
                options.labels,
                id=options.id,
                target=options.target,
                with_start=with_start,
                also=list(named.values()),
            )
        of_a_tape = "definition" in origin_of(joined.rows).get(LABELS, {})
        if of_a_tape and options.age not in joined.also:
            raise InputError(f"The labels have no {options.age!r}. {_USE_LIFETIMES}")
        named = {role: joined.also.get(name, name) for role, name in named.items()}
        loans, options = joined.rows, options.with_labels(joined)
    if "snapshots_of" in origin_of(loans).get(LABELS, {}):
        raise InputError(f"In a snapshot, a label of 0 is no repayment. {_USE_LIFETIMES}")
    entry = named["entry"] if options.entry else entry_column(loans, named["entry"])
    return loans, options.changed(**named | {"entry": entry})


def _check_loans(table: PackedTable, options: LifetimeOptions, counts: AgeCounts) -> None:
    if not counts.defaults.any() and not counts.repaid.any():
        raise InputError(
            f"No loan has ended: by {options.target!r}, all of them are still open.", "all-open"
        )
    if options.id is not None and (repeats := repeated_ids(table[options.id])):
        raise InputError(
            f"{repeats:,} rows repeat an id in {options.id!r}, but each loan must have one row. "
            f"For a row in each month, run `portfolio` first. If the ids name borrowers, give them "
            f"as `group`.",
            "repeated-ids",
        )


def _prepared(columns: LoanColumns, block: pd.DataFrame) -> pd.DataFrame:
    block = columns.prepare(block)
    return with_columns(block, {_DEFAULTED: (block[LABEL] == 1).astype(np.int8)})
