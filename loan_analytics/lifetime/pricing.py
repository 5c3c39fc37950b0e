"""`price` and `run_price`: what each application must pay to be worth making."""

import json
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.binning.bins import BinNumbers
from loan_analytics.cluster.alignment import with_column
from loan_analytics.cluster.dask_internals import origin_of
from loan_analytics.cluster.partitions import Rows, transform_blocks
from loan_analytics.core.columns import ID
from loan_analytics.core.options import taking
from loan_analytics.core.progress import step
from loan_analytics.core.values import MOST_MONTHS
from loan_analytics.jobs.against import loaded
from loan_analytics.jobs.inputs import job_notes, with_features
from loan_analytics.jobs.result import Outputs, Result
from loan_analytics.lifetime.options import OfferOptions, PriceOptions
from loan_analytics.lifetime.outlook import (
    Outlook,
    blocks_of,
    checked_results,
    read_for_outlook,
    run_on_workers,
    term_of,
)
from loan_analytics.lifetime.run_off import Followed, add_cash_flows, prices
from loan_analytics.report.chart import Chart, percent
from loan_analytics.report.page import Findings, Section

RESULTS = ["risk_lifetime", "expected_loss", "break_even_rate", "expected_profit"]
_CELLS_AT_A_TIME = 2**16  # loans times months, whose flows then stay in the processor's cache
_RISK_CELLS, _BANDS = 2000, 10


@taking(OfferOptions)
def price(model: Any, applications: Any, options: OfferOptions) -> Rows:
    """Give each application's expected loss, break-even rate and expected profit.

    The profit is the payments, early repayment and recovery that are to be expected, discounted at
    `cost_of_funds`, less `amount` and `cost`. Nothing here models who accepts a dearer offer, or
    how its rate changes a loan's risk.

    Parameters
    ----------
    model : LifetimeScorecard
        A fitted model.
    applications : dask or pandas DataFrame
        The applications, with the model's columns.
    {options}

    Returns
    -------
    dask or pandas DataFrame
        `risk_lifetime`, `expected_loss`, `break_even_rate` (blank if no rate below 100% pays) and,
        with `rate`, `expected_profit`. It has the index of `applications`, and is lazy if that is.

    Examples
    --------
    >>> from loan_analytics import LifetimeScorecard
    >>> past = pd.DataFrame({"home": "own", "age": list(range(1, 25)) * 10})
    >>> model = LifetimeScorecard().fit(past, [1] * 24 + [0] * 216, age="age")
    >>> found = price(model, past[:1], amount=1000, term=24, cost_of_funds=0.05, lgd=0.45)
    >>> found["break_even_rate"].round(2).tolist()
    [0.08]
    """
    outlook = Outlook.of(model, options)
    checked = partial(checked_results, partial(_prices, outlook), outlook.hazards.check())
    return transform_blocks(checked, outlook.rows(model, applications, options.terms))


def _prices(outlook: Outlook, found: BinNumbers) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Give a block's results, and their sums in narrow cells of risk."""
    term = partial(term_of, found.block)
    amount, months, offered = term("amount"), term("term").astype(np.intp), term("rate")
    _, futures, lgd = outlook.futures(found, 0 * months, months)
    funding = np.column_stack([months, lgd, term("cost_of_funds")])
    offers = np.column_stack([months, term("cost") / amount, offered])
    results, size = np.zeros((found.rows, 4)), _CELLS_AT_A_TIME // months.max(initial=1)
    for part in (slice(start, start + size) for start in range(0, found.rows, size)):
        flows = np.zeros((len(months[part]), months[part].max(), 4))
        for each, weight in zip(futures, outlook.weights, strict=True):
            own = Followed._make([*(column[part] for column in each[:5]), *each[5:]])
            results[part, 0] += weight * add_cash_flows(own, funding[part], weight, flows)
        results[part, 1:] = prices(flows, offers[part])
    results[:, [1, 3]] *= amount[:, None]
    rows = pd.DataFrame(results, found.block.index, RESULTS)
    pays = rows["expected_profit"] > 0
    sums = rows.assign(
        loans=1,
        amount=amount,
        offered_rate=offered,
        priced=rows["break_even_rate"].notna(),
        paying=pays,
        profit_of_paying=rows["expected_profit"] * pays,
    )
    sums = sums.groupby((np.sqrt(results[:, 0]) * _RISK_CELLS).astype(int)).sum()
    return (rows if "__given rate__" in found.block else rows[RESULTS[:3]].copy()), sums


@taking(PriceOptions)
def run_price(model: Any, applications: Any, options: PriceOptions) -> Result:
    """Price each application, and compare approving by expected profit with a single cut-off.

    Parameters
    ----------
    model : LifetimeScorecard or path
        A fitted model, or a saved one.
    applications : DataFrame, path or list of paths
        A row for each application, with the model's columns.
    {options}

    Returns
    -------
    Result
        Its frame "prices" has what `price` gives for each. That stays on the cluster, so save the
        result before the cluster closes.

    Examples
    --------
    >>> from loan_analytics import LifetimeScorecard
    >>> past = pd.DataFrame({"home": "own", "age": list(range(1, 25)) * 10})
    >>> model = LifetimeScorecard().fit(past, [1] * 24 + [0] * 216, age="age")
    >>> found = run_price(model, past[:3], amount=1000, term=24, cost_of_funds=0.05, lgd=0.45)
    >>> found.summary["amount"]
    3000.0
    """
    with job_notes() as notes, step("Pricing"):
        model = loaded(model)
        outlook = Outlook.of(model, options)
        loans, id, histories = read_for_outlook(
            model, applications, options, [*RESULTS, "unfamiliar"]
        )
        findings = Findings(notes=notes, options=options.shown(), origin=origin_of(loans))
        loans = with_features(loans, model._inputs(), histories)
        rows = outlook.rows(model, loans, options.terms)
        rows = rows if id is None else with_column(rows, ID, loans[id])
        kept, cells = run_on_workers(outlook, partial(_prices, outlook), rows)
        outlook.paths(MOST_MONTHS)
    whole = cells.sum().to_dict()
    summary = {
        "applications": int(whole["loans"]),
        "amount": whole["amount"],
        "expected_loss": whole["expected_loss"],
    }
    summary["unpriced"] = int(whole["loans"] - whole["priced"])
    text = (
        "{applications:,} applications ask for {amount:,.0f}, of which {expected_loss:,.0f} is "
        "expected to be lost."
        + " For {unpriced:,} of them, no rate below 100% pays."
        * bool(summary["unpriced"])
    ).format(**summary)
    tables = {"bands": _bands(cells, options.rate is not None)}
    if options.rate is not None:
        policies = tables["policies"] = _policies(cells)
        summary["policies"] = json.loads(policies.to_json(orient="records"))
        text += "".join(
            f"\nApproving {row.policy} takes {row.approved:,}, for an expected profit of "
            f"{row.expected_profit:,.0f}."
            for row in policies.itertuples()
        )
    charts = {"rates": Chart(_draw_rates, tables["bands"], size=(9.6, 3.2))}
    shown = summary | {"tables": tables, "charts": charts, "notes": notes}
    outputs = Outputs(
        job="price",
        title="Prices",
        text=text,
        charts=charts,
        sections=partial(list, [Section("lifetime/price.html", shown)]),
        main_chart="rates",
        frames={"prices.parquet": partial(blocks_of, kept, id)},
    )
    return Result(findings, summary, tables, {}, outputs)


def _bands(cells: pd.DataFrame, offered: bool) -> pd.DataFrame:
    before = cells["loans"].cumsum() - cells["loans"]
    bands = cells.groupby(before * _BANDS // cells["loans"].sum()).sum().reset_index(drop=True)
    table = {"band": bands.index + 1, "loans": bands["loans"], "amount": bands["amount"]}
    table["risk_lifetime"] = bands["risk_lifetime"] / bands["loans"]
    table["break_even_rate"] = bands["break_even_rate"] / bands["priced"]
    if offered:
        table |= {
            "offered_rate": bands["offered_rate"] / bands["loans"],
            "expected_profit": bands["expected_profit"],
        }
    return pd.DataFrame(table)


def _policies(cells: pd.DataFrame) -> pd.DataFrame:
    so_far, whole = cells[["loans", "expected_profit"]].cumsum(), cells.sum()
    best = so_far["expected_profit"].idxmax()
    cutoff = so_far.loc[best] if so_far.loc[best, "expected_profit"] > 0 else [0, 0]
    lines = [
        ("everyone", whole["loans"], whole["expected_profit"]),
        (f"up to the best cut-off (a risk of {((best + 1) / _RISK_CELLS) ** 2:.1%})", *cutoff),
        ("by expected profit", whole["paying"], whole["profit_of_paying"]),
    ]
    return pd.DataFrame(lines, columns=["policy", "approved", "expected_profit"]).astype(
        {"approved": int}
    )


def _draw_rates(axes: Any, bands: pd.DataFrame) -> None:
    for name, label in [("break_even_rate", "Break-even"), ("offered_rate", "Offered")]:
        if name in bands:
            axes.plot(bands["risk_lifetime"], bands[name], "o-", label=label)
    axes.set(title="Yearly rates, by band of risk", xlabel="Lifetime risk", ylim=(0, None))
    axes.grid(True)
    axes.legend()
    percent(axes.xaxis)
    percent(axes.yaxis)
