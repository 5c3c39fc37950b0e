from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from loan_analytics.cli.flags import add_files, add_options, options_from
from loan_analytics.cli.session import connect, tell
from loan_analytics.jobs.study.options import StudyOptions
from loan_analytics.reading.options import ReadingOptions

SUMMARY = "count, split, fit and evaluate models, and report"
WORKERS_IMPORT = "loan_analytics.cli.warm_worker"


def add_flags(parser: ArgumentParser) -> None:
    add_files(parser)
    parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="the folder for the results"
    )
    add_options(parser, StudyOptions, ReadingOptions)


def run(flags: Namespace) -> None:
    from loan_analytics.jobs.study.files import read_for_study

    reading, options = options_from(flags, ReadingOptions), options_from(flags, StudyOptions)
    study(flags, *read_for_study(flags.files, reading, options))


def study(flags: Namespace, loans: Any, options: StudyOptions) -> None:
    from loan_analytics.jobs.study.recipe import run_study  # while the workers import too
    from loan_analytics.output import check_writable

    check_writable(flags.out)
    with connect(flags):
        result = run_study(loans, **vars(options))
    result.save(flags.out)
    tell(result.summary["notes"])
    print(f"{result}\n\nThe report is {flags.out / 'report.html'}")
