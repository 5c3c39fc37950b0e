import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from loan_analytics.bayes.options import TextOptions
from loan_analytics.cli.flags import add_options, options_from
from loan_analytics.cli.session import connect
from loan_analytics.reading.options import ReadingOptions

SUMMARY = "naive Bayes on texts"
WORKERS_IMPORT = "loan_analytics.reading.loans"


def add_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("train", metavar="TRAIN", help="lines of label:word,word,…; a table; or a saved .model")
    add("--out", type=Path, metavar="DIR", help="write each stage, and the model, here")
    add_options(parser, TextOptions, ReadingOptions)


def run(flags: Namespace) -> str | None:
    from loan_analytics.bayes.job import FILES, classify_texts, read_texts
    from loan_analytics.core.overwriting import check_folder

    reading, options = options_from(flags, ReadingOptions), options_from(flags, TextOptions)
    texts = read_texts(flags.train, reading, options)
    if flags.out is not None:
        check_folder(flags.out, "bayes", FILES)
    with connect(flags):
        result = classify_texts(texts, options)
        if flags.out is None:
            print(result)
            result.write_predictions(sys.stdout)
            return None
        result.save(flags.out)
    return f"{result}\n\nThe stages and the model are in {flags.out}"
