from argparse import ArgumentParser, Namespace

from loan_analytics.cli.commands.run import add_study_flags, read_study
from loan_analytics.cli.session import connect
from loan_analytics.lifetime.options import LifetimeOptions

SUMMARY = "fit and test a model of default and repayment in each month of a loan's life"
WORKERS_IMPORT = "loan_analytics.lifetime.tables"


def add_flags(parser: ArgumentParser) -> None:
    add_study_flags(parser, LifetimeOptions)


def files_read(flags: Namespace) -> list[str] | None:
    return None if flags.config or "labels" in flags else flags.files


def run(flags: Namespace) -> str:
    from loan_analytics.lifetime.job import MODEL, Lifetime, study_lifetimes
    from loan_analytics.report.result import check_results_folder

    check_results_folder(flags.out, Lifetime)
    loans, options, _ = read_study(flags, LifetimeOptions)
    with connect(flags):
        result = study_lifetimes(loans, options)
    result.save(flags.out)
    return (
        f"{result}\n\nThe report is {flags.out / 'report.html'}\nThe model is {flags.out / MODEL}"
    )
