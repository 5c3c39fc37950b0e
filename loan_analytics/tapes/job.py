"""`portfolio`, top to bottom."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import tomlkit

from loan_analytics.cluster.computing import persist, stream
from loan_analytics.cluster.dask_internals import origin_of
from loan_analytics.cluster.partitions import Rows, as_lazy
from loan_analytics.core.columns import AS_OF, LABELS
from loan_analytics.core.errors import refuse
from loan_analytics.core.notes import remark, warn
from loan_analytics.core.options import taking
from loan_analytics.core.progress import step
from loan_analytics.jobs.config import text_writer
from loan_analytics.jobs.inputs import job_notes, table_of
from loan_analytics.jobs.result import Outputs, Result
from loan_analytics.tapes import checks, labels, tables
from loan_analytics.tapes.options import PortfolioOptions
from loan_analytics.tapes.report import PortfolioFindings, portfolio_charts, portfolio_sections
from loan_analytics.tapes.scan import Scan, Schedule, scan_tape

# The config with which `run` makes a behavioural scorecard from a tape's snapshots.

_OPENING = """\
# A behavioural scorecard, with the tape as its own history:
#
#     loan-analytics run snapshots.parquet --config behaviour.toml --out DIR
#     loan-analytics score DIR/models/scorecard.model open.parquet --history tape=TAPE --out FILE
#
# `portfolio` writes this file anew each time, so make your changes in a copy.

"""
_WINDOW_MONTHS, _WINDOW_DAYS = [3, 12], [92, 366]


def behaviour_config(scan: Scan, schedule: Schedule, origin: dict[str, Any]) -> str:
    """Write a config that tests on the latest snapshot, if there are earlier ones to learn from."""
    columns, calendar = scan.definition.columns, scan.codebook.calendar
    study: dict[str, Any] = {"id": columns["id"]}
    latest = calendar.last - schedule.months + 1
    if latest - schedule.every > calendar.first:
        date = calendar.values(np.array([latest]))[0].item()
        study |= {"by_time": AS_OF, "test_from": date.date() if calendar.dated else date}

    read_with = origin.get("options", {})
    reading = {name: value for name, value in read_with.items() if value not in (None, "infer")}
    reading["dtypes"] = {columns["status"]: "text"} | reading.get("dtypes", {})
    if calendar.day_first is not None:
        reading["dtypes"][columns["month"]] = "date-dmy" if calendar.day_first else "date-mdy"
    history = {
        # A URL may hold a password, so it is left to `history`.
        "files": [] if "query" in reading else origin.get("paths", []),
        "key": columns["id"],
        "time": columns["month"],
        "as_of": AS_OF,
        "windows": _WINDOW_DAYS if calendar.has_days else _WINDOW_MONTHS,
        "columns": [columns[role] for role in ("status", "balance") if role in columns],
        "distinct": True,
        "reading": reading,
    }
    return _OPENING + tomlkit.dumps(study | {"history": {"tape": history}})


# A letter may turn up among the statuses long after the rows that types are guessed from.
_TYPES = {"id": "id", "month": "id", "status": "text", "exit": "text", "start": "id"}
_TYPES["balance"] = "float"
BEHAVIOUR = "behaviour.toml"


@taking(PortfolioOptions)
def run_portfolio(tape: Any, options: PortfolioOptions) -> Result:
    """Turn a monthly tape into labels, lifetimes, vintages and roll rates, as `portfolio` does.

    Parameters
    ----------
    tape : DataFrame, path or list of paths
        A row for each loan and month, in any order.
    {options}

    Returns
    -------
    Result
        Its frames are "labels", "lifetimes", "open" and, with `every`, "snapshots". They stay on
        the cluster, so save the result before that closes.

    Examples
    --------
    >>> rows = pd.DataFrame({"loan": [*"aaabbb"], "at": [1, 2, 3] * 2, "late": [0, 1, 2, 0, 0, 0]})
    >>> found = run_portfolio(rows, id="loan", month="at", status="late", bad_from=2, months=2)
    >>> found.frame("labels")["TARGET"].tolist()
    [1, 0]
    """
    options.check_names_a_default()
    with job_notes() as notes, step("Reading the tape"):
        types = {name: _TYPES[role] for role, name in reversed(options.columns.items())}
        rows = table_of(tape, options.reading, types)
        options = definition = options.located(list(rows.columns))
        months = options.months
        schedule = None if options.every is None else Schedule(months, options.every)
        scan = scan_tape(as_lazy(rows), definition, schedule)
        label_counts = labels.count_labels(scan, months)
        snapshot_counts = labels.count_snapshots(scan, months) if schedule else None
        within = (checks.vanishing_within(scan, c) for c in (label_counts, snapshot_counts) if c)
        vanishing = next(filter(None, within), None) or checks.vanishing(scan)
        refuse(*checks.faults(scan), vanishing, code="unfit-tape")
        files = {
            "labels": labels.labels(scan, months, label_counts),
            "lifetimes": labels.lifetimes(scan),
            "open": labels.open_loans(scan),
        }
        if snapshot_counts is not None:
            files["snapshots"] = labels.snapshots(scan, months, snapshot_counts)
        # The workers sort these while the client draws up the tables and the report.
        files = {name: persist(frame)[0] for name, frame in files.items()}
        warn(*checks.warnings(scan))
        remark(*checks.remarks(scan))
        calendar = scan.codebook.calendar
        findings = PortfolioFindings(
            rows=scan.rows,
            repeated_rows=scan.repeated_rows,
            loans=scan.counts.loans,
            first_month=calendar.name(calendar.first),
            last_month=calendar.name(calendar.last),
            definition=definition,
            months=months,
            label_counts=label_counts,
            snapshot_counts=snapshot_counts,
            vintages=tables.vintages(scan, options.period),
            whole_curve=tables.whole_curve(scan),
            roll_rates=tables.roll_rates(scan),
            default_rates=tables.default_rates(scan, options.period),
            band_moves=tables.moves(scan, scan.codebook.bands),
            statuses=tables.statuses(scan),
            bands=tables.bands(scan),
            exits=tables.exits(scan),
            notes=notes,
            options=options.shown(),
            origin=origin_of(rows),
        )
        if not label_counts.labelled:
            warn(f"No loan has a label at {months} months. Try fewer `months`.")
        if snapshot_counts is not None:
            warn(checks.snapshot_warning(snapshot_counts))
            if not snapshot_counts.labelled:
                warn(f"No snapshot has a label over {months} months. Try fewer `months`.")
    charts = portfolio_charts(findings)
    outputs = Outputs(
        job="portfolio",
        title="Loan portfolio",
        text=findings.text(),
        charts=charts,
        sections=partial(portfolio_sections, findings, charts),
        main_chart="vintages",
        frames={f"{name}.parquet": partial(_blocks, frame) for name, frame in files.items()},
    )
    if schedule:
        outputs.files[BEHAVIOUR] = text_writer(behaviour_config(scan, schedule, findings.origin))
    made = {
        "vintages": findings.vintages.drop(columns="well_seen"),
        "roll_rates": findings.roll_rates,
        "default_rates": findings.default_rates,
    }
    return Result(findings, findings.summary(), made, {}, outputs)


def _blocks(frame: Rows) -> Iterator[pd.DataFrame]:
    for block in stream(partial(as_lazy, frame)):
        block = block.copy(deep=False)
        block.attrs = block.attrs | {LABELS: origin_of(frame).get(LABELS, {})}
        yield block
