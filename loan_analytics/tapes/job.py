"""`portfolio`, top to bottom."""

import os
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import tomlkit

from loan_analytics.cluster.computing import persist, stream
from loan_analytics.cluster.dask_internals import origin_of
from loan_analytics.cluster.partitions import Rows, as_lazy
from loan_analytics.core.columns import AS_OF, LABELS
from loan_analytics.core.notes import remark, warn
from loan_analytics.core.output import write_blocks
from loan_analytics.core.progress import step
from loan_analytics.jobs.inputs import job_notes
from loan_analytics.reading.loans import read_table
from loan_analytics.reading.options import ReadingOptions
from loan_analytics.report.result import ReportResult
from loan_analytics.tapes import labels, tables
from loan_analytics.tapes import labels as frames
from loan_analytics.tapes import tables as checks
from loan_analytics.tapes.definition import NAMED_VALUES, Definition
from loan_analytics.tapes.options import PortfolioOptions
from loan_analytics.tapes.report import PortfolioFindings, report_html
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


def behaviour_config(
    scan: Scan, schedule: Schedule, files: list[str], read_with: dict[str, Any]
) -> str:
    """It tests on the latest snapshot, if there are earlier ones to learn from."""
    columns, calendar = scan.definition.columns, scan.codebook.calendar
    study: dict[str, Any] = {"id": columns["id"]}
    latest = calendar.last - schedule.months + 1
    if latest - schedule.every > calendar.first:
        date = calendar.values(np.array([latest]))[0].item()
        study |= {"by_time": AS_OF, "test_from": date.date() if calendar.dated else date}

    reading = {name: value for name, value in read_with.items() if value not in (None, "infer")}
    reading["dtypes"] = {columns["status"]: "text"} | reading["dtypes"]
    if calendar.day_first is not None:
        reading["dtypes"][columns["month"]] = "date-dmy" if calendar.day_first else "date-mdy"
    history = {
        # A URL may hold a password, so it is left to --history.
        "files": [os.path.abspath(file) for file in files if "://" not in file],
        "key": columns["id"],
        "time": columns["month"],
        "as_of": AS_OF,
        "windows": _WINDOW_DAYS if calendar.has_days else _WINDOW_MONTHS,
        "columns": [columns[role] for role in ("status", "balance") if role in columns],
        "reading": reading,
    }
    return _OPENING + tomlkit.dumps(study | {"history": {"tape": history}})


# A letter may turn up among the statuses long after the rows that types are guessed from.
_TYPES = {"id": "id", "month": "id", "status": "text", "exit": "text", "start": "id"}
BEHAVIOUR = "behaviour.toml"


class Portfolio(ReportResult[PortfolioFindings]):
    """Its frames stay on the cluster, so save it before that closes."""

    _TABLES: ClassVar = ["vintages", "roll_rates"]
    _OTHER_FILES: ClassVar = [
        *(f"{name}.parquet" for name in ("labels", "lifetimes", "open", "snapshots")),
        BEHAVIOUR,
    ]

    def __init__(
        self, findings: PortfolioFindings, files: dict[str, Rows], config: str | None
    ) -> None:
        made = {
            "vintages": findings.vintages.drop(columns="well_seen"),
            "roll_rates": findings.roll_rates,
        }
        super().__init__(findings, findings.summary(), made)
        self._files, self._config = files, config

    def _page(self, folder: Path) -> str:
        return report_html(self._findings)

    def _write_other_files(self, draft: Path) -> None:
        for name, frame in self._files.items():
            blocks = stream(partial(as_lazy, frame))
            write_blocks(blocks, draft / f"{name}.parquet", origin_of(frame).get(LABELS))
        if self._config is not None:
            (draft / BEHAVIOUR).write_text(self._config, encoding="utf-8")

    def __repr__(self) -> str:
        return self._findings.text()


def read_tape(
    files: Any, reading: ReadingOptions, options: PortfolioOptions
) -> tuple[Rows, Definition]:
    roles = {role: getattr(options, role) for role in _TYPES}
    dtypes = {name: _TYPES[role] for role, name in roles.items() if name is not None}
    if options.balance is not None:
        dtypes.setdefault(options.balance, "float")
    rows = read_table(files, reading, dtypes=dtypes)
    definition = Definition.from_options(
        rows.columns,
        roles | {"balance": options.balance},
        bad_from=options.bad_from,
        indeterminate_from=options.indeterminate_from,
        bands=options.bands,
        **{name: getattr(options, name) for names in NAMED_VALUES.values() for name in names},
    )
    definition.check_names_a_default()
    return rows, definition


def analyse_tape(
    rows: Rows, definition: Definition, options: PortfolioOptions, paths: list[str]
) -> Portfolio:
    with job_notes(rows) as notes, step("Reading the tape"):
        months = options.months
        schedule = None if options.every is None else Schedule(months, options.every)
        scan = scan_tape(as_lazy(rows), definition, schedule)
        label_counts = labels.count_labels(scan, months)
        snapshot_counts = labels.count_snapshots(scan, months) if schedule else None
        files = {
            "labels": frames.labels(scan, months, label_counts),
            "lifetimes": frames.lifetimes(scan),
            "open": frames.open_loans(scan),
        }
        if snapshot_counts is not None:
            files["snapshots"] = frames.snapshots(scan, months, snapshot_counts)
        # The workers sort these while the client draws up the tables and the report.
        files = {name: persist(frame)[0] for name, frame in files.items()}
        warn(*checks.warnings(scan), *checks.label_warnings(label_counts))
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
            band_moves=tables.moves(scan, scan.codebook.bands),
            statuses=tables.statuses(scan),
            bands=tables.bands(scan),
            exits=tables.exits(scan),
            notes=notes,
            options=options.shown(),
            origin=origin_of(rows),
        )
        if not label_counts.labelled:
            warn(f"No loan has a label at {months} months. Try fewer --months.")
        if snapshot_counts is not None:
            warn(*checks.snapshot_warnings(snapshot_counts))
            if not snapshot_counts.labelled:
                warn(f"No snapshot has a label over {months} months. Try fewer --months.")
    config = (
        behaviour_config(scan, schedule, paths, findings.origin["options"]) if schedule else None
    )
    return Portfolio(findings, files, config)
