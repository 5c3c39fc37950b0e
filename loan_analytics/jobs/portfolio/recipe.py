"""`portfolio`, top to bottom."""

from pathlib import Path
from typing import Any, ClassVar

from loan_analytics.cluster.computing import stream
from loan_analytics.cluster.origins import origin_of
from loan_analytics.cluster.partitions import Rows, as_lazy
from loan_analytics.findings.portfolio import PortfolioFindings
from loan_analytics.jobs.inputs import job_notes
from loan_analytics.jobs.portfolio.options import PortfolioOptions
from loan_analytics.jobs.report_result import ReportResult
from loan_analytics.notes import remark, warn
from loan_analytics.output import write_blocks
from loan_analytics.progress import step
from loan_analytics.reading.loans import read_table
from loan_analytics.reading.options import ReadingOptions
from loan_analytics.report.portfolio.sections import report_html
from loan_analytics.tapes import checks, labels, tables
from loan_analytics.tapes.definition import Definition
from loan_analytics.tapes.scan import scan_tape

# A letter may turn up among the statuses long after the rows that types are guessed from.
_TYPES = {"id": "id", "month": "id", "status": "text", "exit": "text", "start": "id"}


class Portfolio(ReportResult[PortfolioFindings]):
    """Its labels stay on the cluster, so save it before that closes."""

    _TABLES: ClassVar = ["vintages", "roll_rates"]
    _OTHER_FILES: ClassVar = ["labels.parquet"]

    def __init__(self, findings: PortfolioFindings, labelled: Rows) -> None:
        made = {"vintages": findings.vintages, "roll_rates": findings.roll_rates}
        super().__init__(findings, findings.summary(), made)
        self._labels = labelled

    def _page(self, folder: Path) -> str:
        return report_html(self._findings)

    def _write_other_files(self, draft: Path) -> None:
        write_blocks(stream(lambda: self._labels), draft / "labels.parquet")

    def __repr__(self) -> str:
        return self._findings.text()


def read_tape(
    files: Any, reading: ReadingOptions, options: PortfolioOptions
) -> tuple[Rows, Definition]:
    roles = {role: getattr(options, role) for role in _TYPES}
    dtypes = {name: _TYPES[role] for role, name in roles.items() if name is not None}
    rows = read_table(files, reading, dtypes=dtypes)
    definition = Definition.from_options(
        rows.columns,
        roles,
        bad=options.bad,
        bad_from=options.bad_from,
        closed=options.closed,
        exit_bad=options.exit_bad,
    )
    definition.check_names_a_default()
    return rows, definition


def analyse_tape(rows: Rows, definition: Definition, options: PortfolioOptions) -> Portfolio:
    with job_notes(rows) as notes, step("Reading the tape"):
        scan = scan_tape(as_lazy(rows), definition)
        label_counts = labels.count_labels(scan, options.months)
        warn(*checks.warnings(scan))
        remark(*checks.remarks(scan))
        calendar = scan.codebook.calendar
        findings = PortfolioFindings(
            rows=scan.rows,
            repeated_rows=scan.repeated_rows,
            loans=scan.counts.loans,
            first_month=calendar.name(calendar.first),
            last_month=calendar.name(calendar.last),
            months=options.months,
            label_counts=label_counts,
            vintages=tables.vintages(scan, options.period),
            defaults_by_age=tables.defaults_by_age(scan),
            roll_rates=tables.roll_rates(scan),
            statuses=tables.statuses(scan),
            exits=tables.exits(scan),
            notes=notes,
            options=options.shown(),
            origin=origin_of(rows),
        )
        if not findings.labels:
            warn(f"No loan has a label at {options.months} months. Try fewer --months.")
    return Portfolio(findings, labels.labels(scan, options.months, label_counts))
