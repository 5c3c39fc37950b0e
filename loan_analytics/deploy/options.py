"""The options of `score`."""

from dataclasses import dataclass
from typing import Any

from loan_analytics.core.errors import InputError
from loan_analytics.core.options import RISK, Form, Options, choice, column, option
from loan_analytics.histories.options import HISTORIES


@dataclass(frozen=True, kw_only=True)
class ScoringOptions(Options):
    cutoff: float | None = option(None, RISK, "decline above this risk (default: the stored one)")
    id: str | None = option(None, column(), "the id column (default: the one of the training run)")
    history: Any = option(None, HISTORIES, "the rows of a history that the model uses; repeatable")


# The options of `export`. It imports nothing slow.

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
