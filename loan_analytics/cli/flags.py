"""The commands and their flags. It imports nothing slow."""

import argparse
from pathlib import Path
from typing import Any, NoReturn

import loan_analytics


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        # An abbreviation that works today would break when a flag is added.
        super().__init__(allow_abbrev=False, **settings)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"loan-analytics: error: {message}. See `{self.prog} --help`.\n")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="loan-analytics", description="Loan-default counts, models and scores.")
    parser.add_argument("--version", action="version", version=loan_analytics.__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    table: list[Any] = [
        ("counts", "count defaults, and applications per weekday", _counts, _columns, _reading),
        ("run", "count, split, fit and evaluate models, and report", _run, _columns, _reading),
        ("demo", "run on synthetic loans", _demo),
        ("score", "score new applications with a saved model", _score, _reading),
        ("bayes", "naive Bayes on texts", _bayes, _reading),
    ]
    for name, summary, *adders in table:
        command = commands.add_parser(name, help=summary, description=summary.capitalize() + ".")
        for add_flags in (*adders, _cluster):
            add_flags(command)
    return parser


def _pair(text: str) -> tuple[str, str]:
    column, equals, value = text.rpartition("=")
    if not equals or not column or not value:
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form COLUMN=VALUE")
    return column, value


def _cap(text: str) -> int | None:
    if text != "all" and not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is neither a number of rows nor 'all'")
    return None if text == "all" else int(text)


def _files(parser: Any) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="a file, folder, glob or URL")


def _counts(parser: Any) -> None:
    _files(parser)
    parser.add_argument("--json", action="store_true", help="print JSON, not key<TAB>count lines")


def _run(parser: Any) -> None:
    _files(parser)
    add = parser.add_argument
    add("--out", type=Path, required=True, metavar="DIR", help="the folder for the results")
    add("--keep-stages", action="store_true", help="also write each stage of the knn job")
    add = parser.add_argument_group("models").add_argument
    add(
        "--model",
        action="append",
        dest="models",
        metavar="NAME",
        help="knn, binned-bayes, scorecard or risk-knn; repeatable (default: all)",
    )
    add("--neighbors", type=int, default=5, metavar="K", help="for knn (default: 5)")
    add(
        "--max-index-rows",
        type=_cap,
        default=50_000,
        metavar="N",
        help="the most rows that risk-knn indexes, or 'all' (default: 50000)",
    )
    several = {"action": "extend", "nargs": "+", "metavar": "COLUMN"}
    add("--features", **several, help="use only these columns")
    add("--drop", **several, help="leave these columns out")
    add("--protected", **several, help="leave these out, and report results by their groups")
    add(
        "--special-code",
        type=_pair,
        action="append",
        default=[],
        metavar="COLUMN=VALUE",
        help="a value that is a code, not a quantity; repeatable",
    )
    add = parser.add_argument_group("split").add_argument
    add("--test-size", type=float, default=0.2, metavar="SHARE", help="(default: 0.2)")
    add("--seed", type=int, default=47, help="(default: 47)")
    add("--stratify", action="store_true", help="give both sides the same default rate")
    add("--by-time", metavar="COLUMN", help="train on the earliest rows")
    add = parser.add_argument_group("decisions").add_argument
    add("--gain", type=float, metavar="AMOUNT", help="the gain on a good loan")
    add("--loss", type=float, metavar="AMOUNT", help="the loss on a bad one")
    add("--rates-by", **several, help="report default rates by these columns")


def _demo(parser: Any) -> None:
    parser.add_argument(
        "--out", type=Path, default=Path("demo-out"), metavar="DIR", help="(default: demo-out)"
    )


def _score(parser: Any) -> None:
    add = parser.add_argument
    add(
        "model",
        type=Path,
        metavar="MODEL",
        help="a saved model, such as out/models/scorecard.model",
    )
    _files(parser)
    add("--out", type=Path, required=True, metavar="FILE", help="a .csv, .tsv or .parquet file")
    add("--cutoff", type=float, metavar="RISK", help="add a decision: decline above this risk")
    add("--id", metavar="COLUMN", help="the id column (default: the one of the training run)")


def _bayes(parser: Any) -> None:
    add = parser.add_argument
    add("train", metavar="TRAIN", help="lines of label:word,word,…; a table; or a saved .model")
    add("--predict", metavar="FILE", help="one document a line or, with --text, a table")
    add("--out", type=Path, metavar="DIR", help="write each stage, and the model, here")
    add("--text", metavar="COLUMN", help="the input is a table, with texts in this column")
    add("--target", metavar="COLUMN", help="the table's label column (default: TARGET)")
    add(
        "--test-size", type=float, metavar="SHARE", help="hold out this share, such as 0.2, to test"
    )
    add("--seed", type=int, default=47, help="for --test-size (default: 47)")
    add("--per-word", action="store_true", help="give the label that each word alone would get")
    add = parser.add_argument_group("model").add_argument
    add("--tokens", help="commas (default for lines), words (default for tables) or characters")
    add("--alpha", type=float, help="smoothing (default: 1)")
    add("--prior", help="documents (default), words or uniform")
    add("--unknown", help="ignore (default) or smooth a word that training never saw")


def _columns(parser: Any) -> None:
    add = parser.add_argument_group("columns").add_argument
    add("--target", default="TARGET", metavar="COLUMN", help="the label (default: TARGET)")
    add("--bad", action="append", metavar="VALUE", help="a label that means default; repeatable")
    add("--good", action="append", metavar="VALUE", help="a label that means repaid; repeatable")
    add("--id", metavar="COLUMN", help="a loan or borrower id (default: SK_ID_CURR, if there)")
    add(
        "--weekday",
        metavar="COLUMN",
        help="weekdays or dates (default: WEEKDAY_APPR_PROCESS_START)",
    )


def _reading(parser: Any) -> None:
    add = parser.add_argument_group("reading").add_argument
    add(
        "--sep",
        type=lambda text: text.replace(r"\t", "\t"),
        help=r"the separator, such as ';' or '\t'",
    )
    add("--decimal", metavar="MARK", help="the decimal mark: '.' or ','")
    add("--encoding", default="utf-8", help="such as cp1252 (default: utf-8)")
    add(
        "--header",
        action=argparse.BooleanOptionalAction,
        help="whether the first row holds names; without, they are column_1, column_2, …",
    )
    add(
        "--type",
        type=_pair,
        action="append",
        default=[],
        metavar="COLUMN=TYPE",
        help="text, float, int, id, date-dmy or date-mdy; repeatable",
    )
    add("--blocksize", default="32MB", metavar="SIZE", help="text per partition (default: 32MB)")


def _cluster(parser: Any) -> None:
    add = parser.add_argument_group("cluster").add_mutually_exclusive_group().add_argument
    add("--scheduler", metavar="ADDRESS", help="use this cluster, such as tcp://host:8786")
    add("--workers", type=int, metavar="N", help="processes of the local cluster (default: cores)")
