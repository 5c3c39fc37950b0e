from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

from loan_analytics.cli.flags import add_files, add_options, options_from
from loan_analytics.cli.session import connect
from loan_analytics.histories.options import with_files
from loan_analytics.models.kinds import STUDIED
from loan_analytics.reading.options import ReadingOptions
from loan_analytics.study.config import read_config
from loan_analytics.study.options import StudyOptions

SUMMARY = "count, split, fit and evaluate models, and report"
WORKERS_IMPORT = "loan_analytics.cli.warm_worker"


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--excel", action="store_true", help="also write the tables as a workbook")
    add_study_flags(parser, StudyOptions)


def add_study_flags(parser: ArgumentParser, description: type[StudyOptions]) -> None:
    add_files(parser)
    parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="the folder for the results"
    )
    parser.add_argument(
        "--config", type=Path, metavar="FILE", help="options and rules as TOML; flags override it"
    )
    add_options(parser, description, ReadingOptions)


def files_read(flags: Namespace) -> list[str] | None:
    """None if it may join other tables to them."""
    if flags.config and not flags.config.is_file():  # a pipe can be read only once
        return None
    stored = read_config(flags.config)[0] if flags.config else {}
    return None if "labels" in flags or stored.keys() & {"labels", "history"} else flags.files


def read_study(
    flags: Namespace, description: type[StudyOptions]
) -> tuple[Any, Any, ReadingOptions]:
    """The loans, and the options that the flags and any config file give."""
    stored, stored_reading = read_config(flags.config, description) if flags.config else ({}, {})
    flags.history = with_files(stored.get("history", {}), getattr(flags, "history", []))
    options = options_from(flags, description, **stored)
    reading = options_from(flags, ReadingOptions, **stored_reading)

    from loan_analytics.study.inputs import open_histories, read_for_study

    loans, options = read_for_study(flags.files, reading, options)
    return loans, replace(options, history=open_histories(options.history, reading)), reading


def run(flags: Namespace) -> str:
    if flags.excel:
        from loan_analytics.report.result import check_workbooks

        check_workbooks()
    loans, options, reading = read_study(flags, StudyOptions)
    return study(
        flags, loans, options, files=flags.files, blocksize=reading.blocksize, excel=flags.excel
    )


def study(flags: Namespace, loans: Any, options: StudyOptions, **typed: Any) -> str:
    from loan_analytics.report.result import check_results_folder
    from loan_analytics.study.job import study_loans  # while the workers import too
    from loan_analytics.study.result import Invocation, Study

    invocation = Invocation(**typed)
    unwritten = [
        f"models/{name}.model" for name, kind in STUDIED.items() if kind not in options.kinds
    ]
    unwritten += [] if invocation.excel else ["tables.xlsx"]
    check_results_folder(flags.out, Study, without=unwritten)
    with connect(flags):
        result = study_loans(loans, options, invocation)
    result.save(flags.out)
    return (
        f"{result}\n\nThe report is {flags.out / 'report.html'}\n"
        f"To change the study, edit {flags.out / 'config.toml'} and pass it to `run --config`."
    )
