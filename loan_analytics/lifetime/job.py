"""`lifetime`, top to bottom."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.cluster.dask_internals import origin_of
from loan_analytics.cluster.partitions import Rows, tally, transform_blocks
from loan_analytics.core.columns import AGE, ENTRY, LABEL, LABELS
from loan_analytics.core.errors import InputError
from loan_analytics.core.notes import warn
from loan_analytics.core.options import taking
from loan_analytics.core.overwriting import CONFIG
from loan_analytics.core.progress import step
from loan_analytics.counts.labels import Outcomes
from loan_analytics.estimators.inputs import Inputs
from loan_analytics.jobs.config import config_text, text_writer
from loan_analytics.jobs.inputs import is_as_of, job_notes, join_labels, with_all_features
from loan_analytics.jobs.result import Outputs, Result
from loan_analytics.lifetime.curves import (
    checked_outcomes,
    count_ages,
    warn_of_unused_entry,
    with_lifetimes,
)
from loan_analytics.lifetime.options import LifetimeOptions
from loan_analytics.lifetime.report import LifetimeFindings, lifetime_charts, lifetime_sections
from loan_analytics.lifetime.scorecard import fit_on_lifetimes, hazards_of
from loan_analytics.lifetime.tables import tables_on
from loan_analytics.models.kinds import BY_CLASS
from loan_analytics.study import screening, sides
from loan_analytics.study.fitting import binning_of, screen_columns
from loan_analytics.study.inputs import (
    as_stored,
    as_tables,
    read_for_study,
    repeating,
    settle_codes,
)
from loan_analytics.study.loading import PackedTable
from loan_analytics.study.screening import leaks_alone
from loan_analytics.study.twins import twin_share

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
        loans, options = read_for_study(loans, options)
        origin = origin_of(loans)
        loans, options = _with_ages(loans, options)
        loans, drawn = with_all_features(loans, options.history)
        columns = list(loans.columns)
        options = options.changed(history=as_tables(options.history)).located(columns)
        loans, options = settle_codes(loans, options)

        with step("Reading and splitting"):
            rows = transform_blocks(partial(_prepared, options), loans[options.needed(columns)])
            table = PackedTable.load(rows, options.id)
            checked_outcomes(table[options.target], options.bad, options.good)
            counts, total = tally(count_ages, table[[ENTRY, AGE, LABEL]])
            splitting = options.changed(target=_DEFAULTED)
            train, test, both = sides.split(table, Outcomes(), splitting)
            sizes = sides.sizes(train, test, both, splitting)["count"]

        with step("Fitting the model"):
            profiles, unusable = screen_columns(train, options, columns)
            features = [name for name in profiles if name not in unusable]
            raw, binning_options = binning_of(train, features, options.in_force())
            model = BY_CLASS["LifetimeScorecard"].build(options).set_params(**binning_options)
            definitions = {name: each.definition for name, each in drawn.items()}
            codes = dict(options.reading.special_codes)
            inputs = Inputs(raw, special_codes=codes, id=options.id, histories=definitions)
            fit_on_lifetimes(model, train[[*raw, ENTRY, AGE, LABEL]], inputs, features)
            hazards = hazards_of(model)
            in_use = [column.bins.name for column in hazards.columns_in_use()]
            screening.tell_of_lookalikes(profiles, in_use, options.group is not None)
            warn(*leaks_alone(hazards.default.binning), *leaks_alone(hazards.repayment.binning))

        with step("Testing the model"):
            tables = tables_on(test[[*raw, ENTRY, AGE, LABEL]], hazards)
            twins = twin_share({name: profiles[name] for name in features}, train, test, sizes)
            warn(twins.warning() if twins else None)
        table.check_unchanged()
        ended = {"defaults": int(counts.defaults.sum()), "repaid": int(counts.repaid.sum())}
        options = as_stored(options).changed(age=given.age, entry=given.entry)
        findings = LifetimeFindings(
            train_rows=int(sizes["training"]),
            test_rows=int(sizes["test"]),
            outcomes=ended | {"open": total - sum(ended.values())},
            evidence=hazards.evidence,
            tables=tables | {"lifetime-scorecard": model.table(), "baselines": hazards.baselines()},
            notes=notes,
            options=options.shown(),
            origin=origin,
        )
        warn(findings.misses())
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
    entry = options.entry or "entry"
    if options.labels is not None:
        with step("Joining the labels"):
            joined = join_labels(
                loans,
                options.labels,
                id=options.id,
                target=options.target,
                with_start=options.names_column("start") or is_as_of("start", options.history),
                also=[options.age, entry],
            )
        of_a_tape = "definition" in origin_of(joined.rows).get(LABELS, {})
        if of_a_tape and options.age not in joined.also:
            raise InputError(f"The labels have no {options.age!r}. {_USE_LIFETIMES}")
        age, entry = (joined.also.get(name, name) for name in (options.age, entry))
        options = options.with_labels(joined).changed(age=age, entry=options.entry and entry)
        loans = joined.rows
    if "snapshots_of" in origin_of(loans).get(LABELS, {}):
        raise InputError(f"In a snapshot, a label of 0 is no repayment. {_USE_LIFETIMES}")
    if options.entry is None:
        warn_of_unused_entry(loans, entry)
        if options.labels is not None and entry in joined.also.values():
            loans = loans.drop(columns=[entry])  # open loans come without it
    return loans, options


def _prepared(options: LifetimeOptions, block: pd.DataFrame) -> pd.DataFrame:
    outcomes = Outcomes.from_options(options.bad, options.good)
    block = with_lifetimes(outcomes, options.target, options.age, options.entry, block)
    return block.assign(**{_DEFAULTED: (block[LABEL] == 1).astype(np.int8)})
