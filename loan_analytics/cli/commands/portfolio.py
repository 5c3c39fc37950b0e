from argparse import ArgumentParser, Namespace
from pathlib import Path

from loan_analytics.cli.flags import add_files, add_options, options_from
from loan_analytics.cli.session import connect
from loan_analytics.reading.options import ReadingOptions
from loan_analytics.tapes.options import PortfolioOptions

SUMMARY = "turn a monthly tape into labels, vintages and roll rates"
WORKERS_IMPORT = "loan_analytics.tapes.labels"


def add_flags(parser: ArgumentParser) -> None:
    add_files(parser)
    parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="the folder for the results"
    )
    add_options(parser, PortfolioOptions, ReadingOptions)


def run(flags: Namespace) -> str:
    from loan_analytics.report.result import check_results_folder
    from loan_analytics.tapes.job import BEHAVIOUR, Portfolio, analyse_tape, read_tape

    reading, options = options_from(flags, ReadingOptions), options_from(flags, PortfolioOptions)
    check_results_folder(flags.out, Portfolio)
    rows, definition = read_tape(flags.files, reading, options)
    with connect(flags):
        result = analyse_tape(rows, definition, options, flags.files)
        result.save(flags.out)
    text = f"{result}\n\nThe report is {flags.out / 'report.html'}"
    if options.every is not None:
        text += f"\nFor a behavioural scorecard, see {flags.out / BEHAVIOUR}"
    return text
