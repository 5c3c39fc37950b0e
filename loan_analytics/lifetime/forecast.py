"""`forecast`, top to bottom."""

import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.cluster.alignment import with_column
from loan_analytics.cluster.computing import persist
from loan_analytics.cluster.dask_internals import origin_of
from loan_analytics.cluster.partitions import (
    Rows,
    map_objects,
    stream_objects,
    tally,
    transform_blocks,
    unboxing,
)
from loan_analytics.core.columns import ID, LABELS
from loan_analytics.core.errors import InputError, check_between
from loan_analytics.core.notes import collect_notes, warn
from loan_analytics.core.options import taking
from loan_analytics.core.progress import step
from loan_analytics.core.values import Quantity
from loan_analytics.jobs.against import loaded
from loan_analytics.jobs.inputs import (
    job_notes,
    join_labels,
    numbered,
    read_applications,
    read_histories,
    with_features,
)
from loan_analytics.jobs.result import Outputs, Result
from loan_analytics.lifetime.hazards import RESULTS, TERMS
from loan_analytics.lifetime.options import ForecastOptions
from loan_analytics.lifetime.report import ForecastFindings, forecast_charts, forecast_sections
from loan_analytics.lifetime.scorecard import hazards_of, inputs_of, with_quantity
from loan_analytics.lifetime.tables import forecast_block, loans_of, totals_of

_QUANTITIES = [
    Quantity.months("age"),
    Quantity("balance", "an amount of 0 or more", 0, sys.float_info.max),
    Quantity.months("remaining"),
    Quantity("lgd", "a share from 0 to 1 (such as 0.45)", 0, 1, fraction=True),
    Quantity("rate", "a yearly rate from 0 to below 1 (such as 0.07)", 0, 1 - 1e-12, fraction=True),
]


def forecast(
    model: Any,
    loans: Any,
    *,
    age: Any,
    balance: Any,
    remaining: Any,
    lgd: Any,
    rate: Any = 0,
    stress: float = 1,
) -> Rows:
    """Each open loan's risk and expected loss, over 12 months and over the rest of its life.

    A month's loss is the chance of default in it, times `lgd`, times its opening balance on a
    level-payment schedule, discounted at `rate`. There is no model of the economy, of recoveries
    or of accounting stages.

    Parameters
    ----------
    model : LifetimeScorecard
        A fitted model.
    loans : dask or pandas DataFrame
        The open loans, with the model's columns.
    age : str or int
        The column of each loan's age in months, or one number for all, as for the next four.
    balance : str or float
        What it owes at the end of that age.
    remaining : str or int
        The months that are left of its term. No horizon is longer.
    lgd : str or float
        The share of the balance that a default loses, such as 0.45.
    rate : str or float, default 0
        Its yearly interest rate, such as 0.07.
    stress : float, default 1
        Multiplies the hazard of default.

    Returns
    -------
    dask or pandas DataFrame
        `risk_12`, `risk_lifetime`, `loss_12` and `loss_lifetime`, with the index of `loans`, and
        lazy if `loans` is.

    Examples
    --------
    >>> import pandas as pd
    >>> from loan_analytics import LifetimeScorecard
    >>> past = pd.DataFrame({"home": "own", "age": list(range(1, 25)) * 10})
    >>> model = LifetimeScorecard().fit(past, [1] * 24 + [0] * 216, age="age")
    >>> found = forecast(model, past[:1], age=0, balance=1000, remaining=24, lgd=0.45, rate=0.07)
    >>> found["risk_lifetime"].round(1).tolist()
    [0.1]
    """
    hazards = hazards_of(model)
    check_between("stress", stress, 0)
    rows = with_terms(model, loans, [age, balance, remaining, lgd, rate])
    return transform_blocks(partial(hazards.loss_frame, stress), rows)


def with_terms(model: Any, loans: Any, terms: list[Any]) -> Rows:
    """The model's columns of the loans, and the five of `TERMS`."""
    loans = model._as_frame(loans)
    rows = model._match_columns(loans)
    for name, quantity, given in zip(TERMS, _QUANTITIES, terms, strict=True):
        rows = with_quantity(rows, name, quantity, given, loans)
    return rows


@taking(ForecastOptions)
def run_forecast(model: Any, loans: Any, options: ForecastOptions) -> Result:
    """Forecast the defaults and losses of a book of open loans, month by month.

    Parameters
    ----------
    model : LifetimeScorecard or path
        A fitted model, or a saved one.
    loans : DataFrame, path or list of paths
        A row for each open loan, with the model's columns.
    {options}

    Returns
    -------
    Result
        Its frame "loans" has what `forecast` gives for each. That stays on the cluster, so save the
        result before the cluster closes.

    Examples
    --------
    >>> from loan_analytics import LifetimeScorecard
    >>> past = pd.DataFrame({"home": "own", "age": list(range(1, 25)) * 10})
    >>> model = LifetimeScorecard().fit(past, [1] * 24 + [0] * 216, age="age")
    >>> found = run_forecast(model, past[:3], age=0, balance=1000, remaining=24, lgd=0.45)
    >>> found.summary["balance"]
    3000.0
    """
    with job_notes() as notes:
        model = loaded(model)
        hazards, inputs, terms = hazards_of(model), inputs_of(model), options.terms
        loans, id = read_applications(loans, options, inputs, options.term_columns)
        histories, origin = (
            read_histories(options.history, options.reading, inputs),
            origin_of(loans),
        )
        if id in [*RESULTS, "unfamiliar"]:
            raise InputError(f"The id column cannot be called {id!r}, as a result is.")
        if options.labels is not None:
            with step("Joining the open loans"), collect_notes() as mismatches:
                types = options.term_columns
                texts = [name for name, kind in types.items() if kind == "text"]
                joined = join_labels(
                    loans, options.labels, id=id, target=None, also=list(types), as_text=texts
                )
            warn(*mismatches.texts)  # a loan that is left out or repeated changes the totals
            loans, id, terms = joined.rows, joined.id, [joined.also.get(t, t) for t in terms]
        if "definition" in origin_of(loans).get(LABELS, {}):
            raise InputError(
                "These loans come with their outcomes, so some have ended. Of the files that "
                "`portfolio` writes, give open.parquet."
            )
        loans = with_features(loans, inputs_of(model), histories)
        rows = with_terms(model, loans, terms)
        rows = rows if id is None else with_column(rows, ID, loans[id])
        with step("Forecasting"):
            (blocks,) = persist(map_objects(partial(forecast_block, hazards, options.stress), rows))
            totals = tally(unboxing(totals_of), blocks)
        if not totals.loans:
            raise InputError("There are no loans to forecast.")
        if totals.unfamiliar:
            warn(
                f"{totals.unfamiliar:,} of {totals.loans:,} loans have a category that training "
                "never saw, or a blank where it had next to none. Their risks may be off: see the "
                "column `unfamiliar`."
            )
        months = totals.months[: max(1, len(np.trim_zeros(totals.months.sum(axis=1), "b")))]
        table = pd.DataFrame(
            months, columns=["defaults", "balance", "loss", "loss_beyond_evidence"]
        )
        table.insert(0, "month", table.index + 1)
        findings = ForecastFindings(
            loans=totals.loans,
            balance=totals.balance,
            months=table,
            evidence=hazards.evidence,
            notes=notes,
            options=options.shown(),
            origin=origin,
        )
    charts = forecast_charts(findings)
    outputs = Outputs(
        job="forecast",
        title="Expected loss",
        text=findings.text(),
        charts=charts,
        sections=partial(forecast_sections, findings, charts),
        main_chart="loss",
        frames={"loans.parquet": partial(_loans, blocks, id)},
    )
    return Result(findings, findings.summary(), {"months": table}, {}, outputs)


def _loans(blocks: Rows, id: str | None) -> Iterator[pd.DataFrame]:
    return numbered(stream_objects(unboxing(loans_of), lambda: blocks), id)
