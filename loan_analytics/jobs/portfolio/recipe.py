"""`portfolio`, top to bottom."""

from pathlib import Path
from typing import Any

from loan_analytics.cluster.computing import stream
from loan_analytics.cluster.origins import origin_of
from loan_analytics.cluster.partitions import as_lazy
from loan_analytics.findings.portfolio import Findings
from loan_analytics.jobs.inputs import read
from loan_analytics.jobs.portfolio.options import PortfolioOptions
from loan_analytics.output import (
    check_writable,
    whole_folder,
    write_blocks,
    write_results,
)
from loan_analytics.progress import step
from loan_analytics.reading.options import ReadingOptions
from loan_analytics.report.portfolio.sections import report_html
from loan_analytics.tapes import checks, labels, tables
from loan_analytics.tapes.definition import Definition
from loan_analytics.tapes.scan import scan_tape

_OWNED = [
    "labels.parquet",
    "summary.json",
    "report.html",
    "tables/vintages.csv",
    "tables/roll_rates.csv",
]
# A letter may turn up among the statuses long after the rows that types are guessed from.
_KINDS = {"id": "id", "month": "id", "status": "text", "exit": "text", "start": "id"}


class Portfolio:
    """Checks its inputs when made, so that mistakes show before a cluster starts."""

    def __init__(
        self, files: Any, out: Path, reading: ReadingOptions, options: PortfolioOptions
    ) -> None:
        check_writable(out)
        self._out, self._options = out, options
        roles = {role: getattr(options, role) for role in _KINDS}
        dtypes = {name: _KINDS[role] for role, name in roles.items() if name is not None}
        self._rows = as_lazy(read(files, reading, dtypes=dtypes))
        self._definition = Definition.from_options(
            self._rows.columns,
            roles,
            bad=options.bad,
            bad_from=options.bad_from,
            closed=options.closed,
            exit_bad=options.exit_bad,
        )
        self._definition.check_names_a_default()

    def run(self) -> Findings:
        options = self._options
        with step("Reading the tape"):
            scan = scan_tape(self._rows, self._definition)
            label_counts = labels.count_labels(scan, options.months)

        calendar = scan.codebook.calendar
        findings = Findings(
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
            doubts=checks.warnings(scan),
            remarks=[
                *(note.text for note in origin_of(self._rows).get("notes", [])),
                *checks.remarks(scan),
            ],
            options=options.shown(),
            origin=origin_of(self._rows),
        )

        with step("Writing the results"), whole_folder(self._out, _OWNED) as draft:
            # Built once, since a second sort could cut its partitions elsewhere.
            labelled = labels.labels(scan, options.months, label_counts)
            write_blocks(stream(lambda: labelled), draft / "labels.parquet")
            made = {"vintages": findings.vintages, "roll_rates": findings.roll_rates}
            write_results(draft, findings.summary(), made, report_html(findings))
        return findings
