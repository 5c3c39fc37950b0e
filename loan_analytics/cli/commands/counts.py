import json
from argparse import ArgumentParser, Namespace

from loan_analytics.cli.flags import add_files, add_options, options_from
from loan_analytics.cli.session import connect
from loan_analytics.jobs.options import CountOptions
from loan_analytics.reading.options import ReadingOptions

SUMMARY = "count defaults, and applications per weekday"
WORKERS_IMPORT = "loan_analytics.reading.loans"


def add_flags(parser: ArgumentParser) -> None:
    add_files(parser)
    parser.add_argument("--json", action="store_true", help="print JSON, not key<TAB>count lines")
    add_options(parser, CountOptions, ReadingOptions)


def run(flags: Namespace) -> str:
    from loan_analytics.core.progress import step
    from loan_analytics.counts.census import census_text, take_census
    from loan_analytics.counts.labels import Outcomes
    from loan_analytics.jobs.inputs import read_labelled

    options = options_from(flags, CountOptions)
    loans = read_labelled(flags.files, options_from(flags, ReadingOptions), options)
    options, outcomes = (
        options.located(loans.columns),
        Outcomes.from_options(options.bad, options.good),
    )
    with connect(flags), step("Counting"):
        census = take_census(loans, options.target, options.weekday, outcomes)
    return json.dumps(census.fields()) if flags.json else census_text(census)
