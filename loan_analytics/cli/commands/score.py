from argparse import ArgumentParser, Namespace
from pathlib import Path

from loan_analytics.cli.flags import add_files, add_options, options_from
from loan_analytics.cli.session import connect
from loan_analytics.core.errors import InputError
from loan_analytics.deploy.options import ScoringOptions
from loan_analytics.reading.options import ReadingOptions

SUMMARY = "score new applications with a saved model"
WORKERS_IMPORT = "loan_analytics.cli.warm_scorer"


def add_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL", help="such as out/models/scorecard.model")
    add_files(parser)
    add("--out", type=Path, required=True, metavar="FILE", help="a .csv, .tsv or .parquet file")
    add_options(parser, ScoringOptions, ReadingOptions)


def files_read(flags: Namespace) -> list[str]:
    return [flags.model, *flags.files, *(file for _, file in getattr(flags, "history", []))]


def run(flags: Namespace) -> str:
    from loan_analytics.core.overwriting import check_file
    from loan_analytics.deploy.score_files import SCORES_FILE, Scores, read_applications
    from loan_analytics.jobs.inputs import read_histories, with_features
    from loan_analytics.modelfile.saving import load_for_scoring
    from loan_analytics.models.fitted import Fitted

    reading, options = options_from(flags, ReadingOptions), options_from(flags, ScoringOptions)
    model, out = Fitted(load_for_scoring(flags.model)), flags.out
    if out.suffix.lower() not in (".csv", ".tsv", ".parquet"):
        raise InputError(f"--out must end in .csv, .tsv or .parquet, unlike {out}.")
    check_file(out, SCORES_FILE)
    loans, options = read_applications(flags.files, reading, options, model.inputs)
    histories = read_histories(options.history, reading, model.inputs)
    with connect(flags):
        result = Scores(with_features(loans, model.inputs, histories), options, model)
        result.save(out)
    return f"{result} into {out}"
