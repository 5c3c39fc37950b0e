"""`forecast` and `run_forecast`: the expected loss of open loans, and their provision."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from loan_analytics.binning.bins import BinNumbers
from loan_analytics.cluster.alignment import with_column
from loan_analytics.cluster.dask_internals import origin_of
from loan_analytics.cluster.partitions import (
    Rows,
    map_blocks,
    meta_of,
    tally,
    transform_blocks,
    unboxing,
)
from loan_analytics.core.columns import ID, LABELS, find_columns, match_column
from loan_analytics.core.errors import InputError
from loan_analytics.core.notes import Note, Severity, collect_notes, pass_on, remark
from loan_analytics.core.options import taking
from loan_analytics.core.progress import step
from loan_analytics.core.values import MOST_MONTHS
from loan_analytics.counts.census import Segments, count_values
from loan_analytics.jobs.against import loaded
from loan_analytics.jobs.inputs import job_notes, join_labels, with_features
from loan_analytics.jobs.result import Outputs, Result
from loan_analytics.lifetime.curves import holds_dates
from loan_analytics.lifetime.options import BookOptions, ForecastOptions
from loan_analytics.lifetime.outlook import (
    NO_SCENARIO,
    QUANTITIES,
    Outlook,
    blocks_of,
    checked_results,
    read_for_outlook,
    run_on_workers,
    term_of,
)
from loan_analytics.lifetime.report import ForecastFindings, forecast_charts, forecast_sections
from loan_analytics.lifetime.run_off import Followed, cumulative_risks, expected_losses
from loan_analytics.split import repeated_ids

RESULTS = ["risk_12", "risk_lifetime", "loss_12", "loss_lifetime"]
_MONTHS = ["defaults", "balance", "loss", "loss_beyond_evidence"]
_STAGE_2_DAYS, _STAGE_3_DAYS = 30, 90
_LEAST_RISE = 0.01  # in the lifetime risk, for stage 2
_OVERDUE_MONTHS = 12  # for which a balance that is past its term stays at risk


@taking(BookOptions)
def forecast(model: Any, loans: Any, options: BookOptions) -> Rows:
    """Give each open loan's risk and expected loss, over 12 months and over the rest of its life.

    A month's loss is the chance of default in it, times the loss given default, times the exposure
    at its start, discounted at `rate`. Each of the loan's terms is a column's name or one number.
    Scenarios are weighted by their losses, and never by their paths.

    Parameters
    ----------
    model : LifetimeScorecard
        A fitted model.
    loans : dask or pandas DataFrame
        The open loans, with the model's columns.
    {options}

    Returns
    -------
    dask or pandas DataFrame
        `risk_12`, `risk_lifetime`, `loss_12` and `loss_lifetime`; `loss_lifetime_NAME` for each
        scenario; and with `days_past_due`, `stage` and `provision`. It has the index of `loans`,
        and is lazy if that is.

    Examples
    --------
    >>> from loan_analytics import LifetimeScorecard
    >>> past = pd.DataFrame({"home": "own", "age": list(range(1, 25)) * 10})
    >>> model = LifetimeScorecard().fit(past, [1] * 24 + [0] * 216, age="age")
    >>> found = forecast(model, past[:1], age=0, balance=1000, remaining=24, lgd=0.45, rate=0.07)
    >>> found["risk_lifetime"].round(1).tolist()
    [0.1]
    """
    outlook = Outlook.of(model, options)
    outlook.paths(MOST_MONTHS)
    results = partial(_losses, outlook, options.increase, {})
    checked = partial(checked_results, results, outlook.hazards.check())
    return transform_blocks(checked, outlook.rows(model, loans, options.terms))


class BookTotals(NamedTuple):
    stages: pd.DataFrame  # the loans, balances and losses of each; with no stages, all are in 1
    segments: dict[str, pd.DataFrame]  # the same for each segment of each column
    months: list[np.ndarray]  # for each scenario
    provisions: np.ndarray  # likewise
    overdue: int


def _losses(
    outlook: Outlook, increase: float, segments: dict[str, Segments], found: BinNumbers
) -> tuple[pd.DataFrame, BookTotals]:
    term = partial(term_of, found.block)
    ages = term("age").astype(np.intp)
    balance = term("balance")
    limit = np.nan_to_num(term("limit"))
    overdue = (term("remaining") == 0) & (balance > 0)
    months = np.where(overdue, _OVERDUE_MONTHS, term("remaining")).astype(np.intp)
    amortisation = term("amortisation", np.where(overdue | (limit > 0), 0, months))
    at_mean, futures, lgd = outlook.futures(found, ages, months)
    scales = _scales(futures, outlook.weights, ages, months, term("risk_12"))
    terms = [ages, balance, months, lgd, term("rate"), amortisation, limit, term("ccf", 0), scales]
    given = np.column_stack(terms), *outlook.hazards.evidence
    by_loan, by_month = zip(*(expected_losses(each, *given) for each in futures), strict=True)
    weighted = np.average(by_loan, axis=0, weights=outlook.weights)
    loans = pd.DataFrame(weighted[:, :4], found.block.index, RESULTS)
    for name, own in zip(outlook.economies, by_loan, strict=True):
        if name != NO_SCENARIO:
            loans[f"loss_lifetime_{name}"] = own[:, 3]
    provisions, stages = np.zeros(len(futures)), np.ones(found.rows, int)
    if "__given days_past_due__" in found.block:
        days, now = term("days_past_due"), weighted[:, 1]
        at_first = _risks(at_mean, ages, months, np.ones(found.rows))
        risen = (now >= increase * at_first) & (now >= at_first + _LEAST_RISE)
        stages = np.select([days >= _STAGE_3_DAYS, (days >= _STAGE_2_DAYS) | risen], [3, 2], 1)
        # The three stages take the losses in 12 months, over the lifetime, and of a default now.
        needed = np.array(by_loan)[:, np.arange(found.rows), stages + 1]
        loans = loans.assign(stage=stages, provision=np.average(needed, 0, outlook.weights))
        provisions = needed.sum(axis=1)
    amounts = loans.filter(["loss_12", "loss_lifetime", "provision"])
    amounts = amounts.assign(loans=1, balance=balance)
    by_segment = {
        name: amounts.groupby(own.assign(found.block[f"__by {name}__"])).sum()
        for name, own in segments.items()
    }
    by_stage = amounts.groupby(stages).sum()
    return loans, BookTotals(by_stage, by_segment, list(by_month), provisions, int(overdue.sum()))


def _risks(
    followed: Followed, ages: np.ndarray, months: np.ndarray, scales: np.ndarray
) -> np.ndarray:
    if not len(ages):
        return np.empty(0)
    return cumulative_risks(followed, ages + 1, months[:, None].copy(), scales)[:, 0]


def _scales(
    futures: list[Followed],
    weights: list[float],
    ages: np.ndarray,
    months: np.ndarray,
    wanted: np.ndarray,
) -> np.ndarray:
    """Find the factors on the first year's hazards that give these weighted risks in 12 months."""
    scales, given = np.ones(len(ages)), ~np.isnan(wanted) & (months > 0)
    wanted = np.log1p(-wanted.clip(max=1 - 1e-9))
    for _ in range(100 if given.any() else 0):
        risks = [_risks(each, ages, months.clip(max=12), scales) for each in futures]
        reached = np.log1p(-np.average(risks, 0, weights).clip(max=1 - 1e-12))
        steps = np.divide(wanted, reached, np.ones(len(ages)), where=given & (reached < 0))
        scales *= steps
        if np.abs(steps - 1).max() < 1e-10:
            break
    return scales


@taking(ForecastOptions)
def run_forecast(model: Any, loans: Any, options: ForecastOptions) -> Result:
    """Forecast the defaults and losses of a book of open loans, and work out its provision.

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
    with job_notes() as notes, step("Forecasting"):
        model = loaded(model)
        outlook, taken = Outlook.of(model, options), [*RESULTS, "stage", "provision", "unfamiliar"]
        loans, id, histories = read_for_outlook(model, loans, options, taken)
        origin = origin_of(loans)
        loans, id, terms = _open_loans(model, loans, id, options)
        loans = with_features(loans, model._inputs(), histories)
        rows = outlook.rows(model, loans, terms)
        rows = rows if id is None else with_column(rows, ID, loans[id])
        segments = {}
        for name in find_columns(loans.columns, options.by):
            column = _segment_column(loans[name], terms)
            segments[name] = Segments.for_report(column, name)
            rows = with_column(rows, f"__by {name}__", column)
        kept, totals = run_on_workers(
            outlook, partial(_losses, outlook, options.increase, segments), rows
        )
        if id is not None and (
            repeats := repeated_ids(map_blocks(unboxing(_ids_of), kept, meta=meta_of(rows)[ID]))
        ):
            raise InputError(
                f"{repeats:,} rows repeat an id in {id!r}, so their loans would count more than "
                f"once. Give one row for each open loan, and no tape.",
                "repeated-ids",
            )
        if totals.overdue:
            remark(
                f"{totals.overdue:,} loans owe money though no months are `remaining`. Their whole "
                f"balance is taken to be at risk for {_OVERDUE_MONTHS} more."
            )
        tables = _tables(outlook, totals, segments)
        findings = ForecastFindings(
            book=totals.stages.sum().to_dict(),
            tables=tables,
            evidence=outlook.hazards.evidence,
            notes=notes,
            options=options.shown(),
            origin=origin,
        )
    charts = forecast_charts(findings)
    outputs = Outputs(
        job="forecast",
        title="Expected credit loss",
        text=findings.text(),
        charts=charts,
        sections=partial(forecast_sections, findings, charts),
        main_chart="loss",
        frames={"loans.parquet": partial(blocks_of, kept, id)},
    )
    return Result(findings, findings.summary(), tables, {}, outputs)


def _segment_column(column: Rows, terms: dict[str, Any]) -> Rows:
    """Turn one of the loans' terms, which are read as text, into the numbers to cut into bands."""
    for term, given in terms.items():
        is_named = isinstance(given, str) and match_column([column.name], given)
        if is_named and not holds_dates(column):
            return transform_blocks(QUANTITIES[term].of_column, column)
    return column


def _ids_of(found: tuple[pd.DataFrame, Any]) -> pd.Series:
    return found[0][ID]


def _open_loans(
    model: Any, loans: Rows, id: Any, options: ForecastOptions
) -> tuple[Rows, Any, dict[str, Any]]:
    """Join any list of the open loans, and refuse a book in which some have ended."""
    terms = options.terms
    if options.labels is not None:
        named = [given for given in terms.values() if isinstance(given, str)]
        with collect_notes() as mismatches:
            joined = join_labels(
                loans, options.labels, id=id, target=None, also=named or [""], as_text=named
            )
        for note in mismatches:  # an application that is not among the open loans has just closed
            pass_on(
                [
                    Note(note, Severity.WARNING, note.code, note.examples)
                    if note.code == "unused-labels"
                    else note
                ]
            )
        loans, id = joined.rows, joined.id
        terms = {
            name: joined.also.get(given, given) if isinstance(given, str) else given
            for name, given in terms.items()
        }
    elif (target := match_column(loans.columns, model._target)) is not None:
        labels = tally(count_values, loans[target])
        if ended := labels[~np.isnan(model._outcomes.read(list(labels.index), target))].sum():
            raise InputError(
                f"By their {target!r}, {ended:,} of these loans have ended. Give the open ones "
                f"alone.",
                "ended-loans",
            )
    if "definition" in origin_of(loans).get(LABELS, {}):
        raise InputError(
            "These loans come with their outcomes, so some have ended. Of the files that "
            "`portfolio` writes, give open.parquet.",
            "ended-loans",
        )
    return loans, id, terms


def _tables(
    outlook: Outlook, totals: BookTotals, segments: dict[str, Segments]
) -> dict[str, pd.DataFrame]:
    weighted = np.average(totals.months, axis=0, weights=outlook.weights)
    length = max(1, len(np.trim_zeros(weighted.sum(axis=1), "b")))
    months = pd.DataFrame(weighted[:length], pd.RangeIndex(1, length + 1, name="month"), _MONTHS)
    tables = {"months": months.reset_index()}
    staged, owed = "provision" in totals.stages, totals.stages["balance"].sum()

    def with_coverage(table: pd.DataFrame, balance: Any) -> pd.DataFrame:
        return table.assign(coverage=table["provision" if staged else "loss_lifetime"] / balance)

    if staged:
        stages = totals.stages.reindex([1, 2, 3], fill_value=0)
        tables["stages"] = with_coverage(stages, stages["balance"]).reset_index(names="stage")
    for name, own in segments.items():
        table = totals.segments[name].rename(own.labels.__getitem__)
        table = with_coverage(table, table["balance"]).reset_index(names="segment")
        table["column"] = name
        tables["segments"] = pd.concat([tables.get("segments"), table], ignore_index=True)
    if NO_SCENARIO not in outlook.economies:
        losses = np.array(totals.months)[:, :length, 2]
        found: dict[str, Any] = {"scenario": list(outlook.economies), "weight": outlook.weights}
        found |= {"loss_12": losses[:, :12].sum(axis=1), "loss_lifetime": losses.sum(axis=1)}
        found |= {"provision": totals.provisions} if staged else {}
        tables["scenarios"] = with_coverage(pd.DataFrame(found), owed)
        tables["months"][[f"loss_{name}" for name in outlook.economies]] = losses.T
    return tables | ({"paths": paths} if len(paths := outlook.paths(length)) else {})
