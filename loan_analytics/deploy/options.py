"""The options of `score` and `export`."""

from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator

from loan_analytics.core.options import Column, Options, Risk, Typed, option
from loan_analytics.histories.options import Histories
from loan_analytics.jobs.options import JobOptions

DialectName = Literal[
    "duckdb", "postgres", "sqlite", "mysql", "tsql", "snowflake", "bigquery", "spark", "oracle"
]
DIALECTS = get_args(DialectName)


class ScoringOptions(JobOptions):
    cutoff: Risk | None = option(None, "decline above this risk (default: the stored one)")
    id: Column | None = option(None, "the id column (default: the one of the training run)")
    history: Histories = option({}, "the rows of a history that the model uses")


def _table_name(name: str) -> str:
    if not all(name.split(".")):
        raise ValueError("must be a name, such as 'loans' or 'risk.loans'")
    return name


class ExportOptions(Options):
    dialect: DialectName = option("duckdb", f"the dialect of SQL: {', '.join(DIALECTS)}")
    table: Annotated[str, AfterValidator(_table_name), Typed("NAME")] = option(
        "applications", "the table or view that the query reads"
    )
    check: Annotated[Any, Typed("FILE")] = option(None, "also write a query to test your database")
