from argparse import ArgumentParser, Namespace
from pathlib import Path

from loan_analytics.cli.flags import add_files, add_options, options_from
from loan_analytics.cli.session import connect, tell
from loan_analytics.jobs.scoring.options import ScoringOptions
from loan_analytics.reading.options import ReadingOptions

SUMMARY = "score new applications with a saved model"
WORKERS_IMPORT = "loan_analytics.jobs.scoring.warm_worker"


def add_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL", help="such as out/models/scorecard.model")
    add_files(parser)
    add("--out", type=Path, required=True, metavar="FILE", help="a .csv, .tsv or .parquet file")
    add_options(parser, ScoringOptions, ReadingOptions)


def run(flags: Namespace) -> None:
    from loan_analytics.jobs.scoring.recipe import Scoring

    reading, options = options_from(flags, ReadingOptions), options_from(flags, ScoringOptions)
    scoring = Scoring(flags.model, flags.files, flags.out, reading, options)
    with connect(flags):
        rows, notes = scoring.run()
    tell(notes)
    print(f"Scored {rows:,} applications into {flags.out}")
