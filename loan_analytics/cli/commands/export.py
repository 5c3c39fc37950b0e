from argparse import ArgumentParser, Namespace
from pathlib import Path

from loan_analytics.cli.flags import add_options, options_from
from loan_analytics.deploy.options import ExportOptions

SUMMARY = "write a saved card as an SQL query or as PMML"
WORKERS_IMPORT = None


def add_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL", help="such as out/models/scorecard.model")
    add("--out", type=Path, required=True, metavar="FILE", help="a .sql or .pmml file")
    add("--check", type=Path, metavar="FILE", help="also write a query that tests your database")
    add_options(parser, ExportOptions)


def run(flags: Namespace) -> str:
    from loan_analytics.deploy.export import export_model
    from loan_analytics.modelfile.saving import load_for_scoring

    options, model = options_from(flags, ExportOptions), load_for_scoring(flags.model)
    export_model(model, flags.out, check=flags.check, **vars(options))
    advice = f"\nRun {flags.check} on your database: it should return no rows."
    return f"Exported {flags.model} into {flags.out}{advice if flags.check else ''}"
