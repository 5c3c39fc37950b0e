from argparse import ArgumentParser, Namespace
from pathlib import Path

from loan_analytics.cli.commands import score
from loan_analytics.cli.flags import add_files, add_options, options_from
from loan_analytics.cli.session import connect
from loan_analytics.lifetime.options import ForecastOptions
from loan_analytics.reading.options import ReadingOptions

SUMMARY = "forecast the defaults and losses of open loans, with a saved lifetime model"
WORKERS_IMPORT = "loan_analytics.lifetime.tables"


def add_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL", help="such as out/models/lifetime-scorecard.model")
    add_files(parser)
    add("--out", type=Path, required=True, metavar="DIR", help="the folder for the results")
    add_options(parser, ForecastOptions, ReadingOptions)


def files_read(flags: Namespace) -> list[str] | None:
    return None if "labels" in flags else score.files_read(flags)


def run(flags: Namespace) -> str:
    from loan_analytics.deploy.score_files import read_applications
    from loan_analytics.jobs.inputs import read_histories
    from loan_analytics.lifetime.forecast import Forecast, forecast_book
    from loan_analytics.lifetime.scorecard import inputs_of
    from loan_analytics.modelfile.saving import load_model
    from loan_analytics.report.result import check_results_folder

    reading, options = options_from(flags, ReadingOptions), options_from(flags, ForecastOptions)
    check_results_folder(flags.out, Forecast)
    model = load_model(flags.model)
    inputs = inputs_of(model)
    loans, options = read_applications(flags.files, reading, options, inputs, options.term_columns)
    histories = read_histories(options.history, reading, inputs)
    with connect(flags):
        result = forecast_book(loans, options, model, histories)
        result.save(flags.out)
    return f"{result}\n\nThe report is {flags.out / 'report.html'}"
