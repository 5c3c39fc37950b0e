from argparse import ArgumentParser, Namespace
from pathlib import Path

from loan_analytics.cli.flags import add_files, add_options, options_from
from loan_analytics.cli.session import connect, tell
from loan_analytics.jobs.portfolio.options import PortfolioOptions
from loan_analytics.reading.options import ReadingOptions

SUMMARY = "turn a monthly tape into labels, vintages and roll rates"
WORKERS_IMPORT = "loan_analytics.tapes.labels"


def add_flags(parser: ArgumentParser) -> None:
    add_files(parser)
    parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="the folder for the results"
    )
    add_options(parser, PortfolioOptions, ReadingOptions)


def run(flags: Namespace) -> None:
    from loan_analytics.jobs.portfolio.recipe import Portfolio

    reading, options = options_from(flags, ReadingOptions), options_from(flags, PortfolioOptions)
    portfolio = Portfolio(flags.files, flags.out, reading, options)
    with connect(flags):
        findings = portfolio.run()
    tell(findings.notes)
    print(f"{findings.text()}\n\nThe report is {flags.out / 'report.html'}")
