from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

from loan_analytics.cli.flags import add_files, add_options, options_from
from loan_analytics.cli.session import connect
from loan_analytics.core.errors import InputError
from loan_analytics.core.overwriting import check_file
from loan_analytics.reading.options import ReadingOptions
from loan_analytics.validation.options import ValidationOptions

SUMMARY = "check a model's ranking, calibration and stability, period by period"
WORKERS_IMPORT = "loan_analytics.validation.blocks"


def add_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", nargs="?", metavar="MODEL", help="a saved model, unless --risk is given")
    add_files(parser)
    add("--out", type=Path, required=True, metavar="DIR", help="the folder for the results")
    add("--recalibrate", type=Path, metavar="FILE", help="save a copy that fits these loans")
    add_options(parser, ValidationOptions, ReadingOptions)


def run(flags: Namespace) -> str:
    from loan_analytics.core.output import whole_file
    from loan_analytics.jobs.against import load
    from loan_analytics.jobs.inputs import read_histories
    from loan_analytics.modelfile.archive import MODEL_FILE
    from loan_analytics.modelfile.saving import save_model
    from loan_analytics.report.result import check_results_folder
    from loan_analytics.validation.job import Validation, read_for_validation, validate_loans

    path, files = flags.model, flags.files
    if "risk" in flags and path is not None and not path.endswith(".model"):
        path, files = None, [path, *files]
    elif "risk" not in flags and path is None:
        raise InputError("Give a MODEL and then the loans' files, or the files and --risk COLUMN.")
    reading = options_from(flags, ReadingOptions)
    options = options_from(flags, ValidationOptions, model=path)
    check_results_folder(flags.out, Validation)
    model, recalibrating = load(path), flags.recalibrate is not None
    if recalibrating:
        if model is None:
            raise InputError(
                "--recalibrate needs a MODEL. A column of risks cannot be saved as one."
            )
        check_file(flags.recalibrate, MODEL_FILE)
        model.check_recalibrates()
    other = load(options.against)
    models = [each for each in (model, other) if each is not None]
    loans = read_for_validation(files, reading, options, models)
    histories: dict[str, Any] = {}
    for each in reversed(models):
        histories |= read_histories(options.history, reading, each.inputs)
    with connect(flags):
        options = replace(options, history=histories)
        result = validate_loans(loans, options, model, other, recalibrating)
    text = f"{result}\n\nThe report is {flags.out / 'report.html'}"
    if model is None or not recalibrating:
        result.save(flags.out)
        return text
    with whole_file(flags.recalibrate, MODEL_FILE) as draft:  # so that both are written, or neither
        save_model(model.recalibrated(**result.summary["recalibration"]), draft)
        result.save(flags.out)
    return f"{text}\nThe recalibrated model is {flags.recalibrate}"
