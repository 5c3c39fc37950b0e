from argparse import ArgumentParser, Namespace
from pathlib import Path

import loan_analytics as la
from loan_analytics.cli.commands.run import study
from loan_analytics.study.options import StudyOptions

SUMMARY = "run on synthetic loans"
WORKERS_IMPORT = "loan_analytics.cli.warm_worker"

_ROWS = 30_000
_OPTIONS = StudyOptions(
    protected="CODE_GENDER",
    special_codes={"DAYS_EMPLOYED": 365243},
    rates_by=["NAME_EDUCATION_TYPE", "AMT_CREDIT"],
)


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--out", type=Path, default=Path("demo-out"), metavar="DIR", help="(default: demo-out)"
    )


def run(flags: Namespace) -> str:
    return study(flags, la.make_loans(_ROWS), _OPTIONS, name="demo")
