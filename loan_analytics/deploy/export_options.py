"""The options of `export`. It imports nothing slow."""

from dataclasses import dataclass

from loan_analytics.core.errors import InputError
from loan_analytics.core.options import Form, Options, choice, option

DIALECTS = ["duckdb", "postgres", "sqlite", "mysql", "tsql", "snowflake", "bigquery", "spark"]
DIALECTS += ["oracle"]


def _table(label: str, name: str) -> str:
    if not isinstance(name, str) or not all(name.split(".")):
        raise InputError(f"{label} must be a name, such as 'loans' or 'risk.loans', not {name!r}.")
    return name


@dataclass(frozen=True, kw_only=True)
class ExportOptions(Options):
    dialect: str = option("duckdb", choice(*DIALECTS), f"of SQL: {', '.join(DIALECTS)}")
    table: str = option(
        "applications", Form({"metavar": "NAME"}, _table), "the table or view that the query reads"
    )
