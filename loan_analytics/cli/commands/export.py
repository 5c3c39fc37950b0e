from argparse import ArgumentParser, Namespace
from pathlib import Path

from loan_analytics.cli.flags import add_options, options_from
from loan_analytics.errors import InputError
from loan_analytics.modelfile.export_options import ExportOptions

SUMMARY = "write a saved card as an SQL query or as PMML"
WORKERS_IMPORT = None


def add_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL", help="such as out/models/scorecard.model")
    add("--out", type=Path, required=True, metavar="FILE", help="a .sql or .pmml file")
    add_options(parser, ExportOptions)


def run(flags: Namespace) -> None:
    from loan_analytics.modelfile.export import export_model
    from loan_analytics.modelfile.saving import load_model

    options, model = options_from(flags, ExportOptions), load_model(flags.model)
    if flags.out.exists() and flags.out.samefile(flags.model):
        raise InputError(f"--out would overwrite the input {flags.out}. Choose another file.")
    export_model(model, flags.out, **vars(options))
    print(f"Exported {flags.model} into {flags.out}")
