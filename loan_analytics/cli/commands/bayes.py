import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from loan_analytics.cli.flags import add_options, options_from
from loan_analytics.cli.session import connect, tell
from loan_analytics.jobs.text.options import TextOptions
from loan_analytics.reading.options import ReadingOptions

SUMMARY = "naive Bayes on texts"
WORKERS_IMPORT = "loan_analytics.reading.loans"


def add_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("train", metavar="TRAIN", help="lines of label:word,word,…; a table; or a saved .model")
    add("--out", type=Path, metavar="DIR", help="write each stage, and the model, here")
    add_options(parser, TextOptions, ReadingOptions)


def run(flags: Namespace) -> None:
    from loan_analytics.jobs.text.recipe import TextStudy

    reading, options = options_from(flags, ReadingOptions), options_from(flags, TextOptions)
    study = TextStudy(flags.train, flags.out, reading, options)
    with connect(flags):
        summary = study.run()
        tell(study.notes)
        print(summary)
        if flags.out is None:
            study.write_verdicts(sys.stdout)
        else:
            print(f"\nThe stages and the model are in {flags.out}")
