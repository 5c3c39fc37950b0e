from argparse import ArgumentParser, Namespace
from pathlib import Path

from loan_analytics.cli.flags import add_files, add_options, options_from
from loan_analytics.cli.session import connect, tell
from loan_analytics.errors import InputError
from loan_analytics.jobs.validation.options import ValidationOptions
from loan_analytics.reading.options import ReadingOptions

SUMMARY = "check a model's ranking, calibration and stability, period by period"
WORKERS_IMPORT = "loan_analytics.jobs.validation.blocks"


def add_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", nargs="?", metavar="MODEL", help="a saved model, unless --risk is given")
    add_files(parser)
    add("--out", type=Path, required=True, metavar="DIR", help="the folder for the results")
    add("--recalibrate", type=Path, metavar="FILE", help="save a copy that fits these loans")
    add_options(parser, ValidationOptions, ReadingOptions)


def run(flags: Namespace) -> None:
    from loan_analytics.jobs.validation.files import FileValidation

    model, files = flags.model, flags.files
    if "risk" in flags and model is not None and not model.endswith(".model"):
        model, files = None, [model, *files]
    elif "risk" not in flags and model is None:
        raise InputError("Give a MODEL and then the loans' files, or the files and --risk COLUMN.")
    reading = options_from(flags, ReadingOptions)
    options = options_from(flags, ValidationOptions, model=model)
    job = FileValidation(files, flags.out, flags.recalibrate, reading, options)
    with connect(flags):
        result = job.run()
    tell(result.summary["notes"])
    print(f"{result}\n\nThe report is {flags.out / 'report.html'}")
    if flags.recalibrate is not None:
        print(f"The recalibrated model is {flags.recalibrate}")
