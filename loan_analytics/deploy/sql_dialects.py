"""How each database reads raw values. sqlglot translates the rest, which is standard SQL."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, count
from typing import NamedTuple

import sqlglot
from sqlglot import exp

from loan_analytics.deploy.sql_bins import Dialect, quoted

_DIGITS = "REPLACE({text}, '%', '')"
_NUMBER = "'^[+-]?([0-9]+[.]?[0-9]*|[.][0-9]+)(e[+-]?[0-9]+)?%?$'"
_IS_NULL = "{number} IS NULL"


def _as_shown(double: str, single: str) -> str:
    """A float32 as the decimal that it shows: the shortest one that rounds to it."""
    rounded = [f"ROUND({double}, {n} - FLOOR(LOG10(ABS({double}))))" for n in (5, 6, 7, 8)]
    tries = (f"WHEN CAST({each} AS {single}) = {double} THEN {each}" for each in rounded)
    return f"CASE {' '.join(tries)} ELSE {double} END"


# These two print six digits of a float32, and T-SQL no more of a double.
_MYSQL_TEXT = f"CAST({_DIGITS} AS DOUBLE)"
_MYSQL_NUMBER = (
    f"CASE WHEN CHARSET({{raw}}) <> 'binary' OR {_MYSQL_TEXT} = {{raw}} THEN {_MYSQL_TEXT} "
    f"ELSE {_as_shown('CAST({raw} AS DOUBLE)', 'FLOAT')} END"
)
_TSQL_TEXT, _TSQL_RAW = f"TRY_CAST(NULLIF({_DIGITS}, '') AS FLOAT)", "TRY_CAST({raw} AS FLOAT)"
_TSQL_NUMBER = (
    f"CASE WHEN DATALENGTH({{raw}}) = 4 AND {_TSQL_TEXT} <> {_TSQL_RAW} "
    f"THEN {_as_shown(_TSQL_RAW, 'REAL')} ELSE COALESCE({_TSQL_RAW}, {_TSQL_TEXT}) END"
)
_ORACLE_TEXT = "CAST({raw} AS VARCHAR2(4000))"

_DIALECTS = {
    "duckdb": Dialect(),
    "postgres": Dialect(date="TO_JSON({raw}) #>> '{{}}'", merges_steps=True),
    "sqlite": Dialect(
        number="CAST({raw} AS REAL)",
        # Compared with a number, a text becomes one only if all of it is.
        misread="CAST({raw} AS REAL) <> {raw} AND CAST({raw} AS REAL) <> RTRIM({text}, '%')",
        merges_steps=True,
    ),
    "mysql": Dialect(
        text="CAST(COALESCE({raw}, NULL) AS CHAR)",  # COALESCE turns a BIT's bytes into digits
        number=_MYSQL_NUMBER,
        misread=f"REGEXP_INSTR({{text}}, {_NUMBER}) = 0",
        bytewise="CAST({} AS BINARY)",
        double="DOUBLE",
        merges_steps=True,
    ),
    "tsql": Dialect(
        text="CAST({raw} AS NVARCHAR(4000)) COLLATE Latin1_General_100_BIN2",
        date="CONVERT(NVARCHAR(4000), {raw}, 126)",
        number=_TSQL_NUMBER,
        misread=_IS_NULL,
        double="FLOAT",
        merges_steps=True,
    ),
    "snowflake": Dialect(
        date="COALESCE(TO_CHAR(AS_DATE(TO_VARIANT({raw})), 'YYYY-MM-DD'), CAST({raw} AS VARCHAR))",
        number=f"COALESCE(AS_DOUBLE(TO_VARIANT({{raw}})), TRY_TO_DOUBLE({_DIGITS}))",
        misread=_IS_NULL,
    ),
    "bigquery": Dialect(
        text="CAST({raw} AS STRING)", number=f"CAST({_DIGITS} AS FLOAT64)", double="FLOAT64"
    ),
    "spark": Dialect(
        text="CAST({raw} AS STRING)",
        number=f"TRY_CAST({_DIGITS} AS DOUBLE)",
        misread=f"NOT {{text}} RLIKE {_NUMBER} AND {{text}} NOT IN ('infinity', '-infinity')",
        double="DOUBLE",
    ),
    "oracle": Dialect(
        text=_ORACLE_TEXT,
        # Types 1 and 96 are text.
        date=f"CASE WHEN REGEXP_LIKE(DUMP({{raw}}), '^Typ=(1|96) ') THEN {_ORACLE_TEXT} "
        "ELSE TO_CHAR(CAST({raw} AS DATE), 'YYYY-MM-DD HH24:MI:SS') END",
        number=f"CAST({_DIGITS} AS BINARY_DOUBLE DEFAULT NULL ON CONVERSION ERROR)",
        misread=_IS_NULL,
        double="BINARY_DOUBLE",
        merges_steps=True,
    ),
}


def dialect_named(name: str) -> Dialect:
    return replace(_DIALECTS[name], write=partial(_translated, name))


def _translated(dialect: str, sql: str) -> str:
    tree = sqlglot.parse_one(sql)
    for greatest in tree.find_all(exp.Greatest):  # none is NULL, and minding that is costly
        greatest.set("ignore_nulls", False)
    if dialect == "tsql":
        tree = tree.transform(_national)
    return tree.sql(dialect, copy=False, unsupported_level=sqlglot.ErrorLevel.RAISE)


def _national(node: exp.Expression) -> exp.Expression:
    """T-SQL's plain literals lose what is outside the server's code page."""
    is_wide = isinstance(node, exp.Literal) and not node.name.isascii()
    return exp.National(this=node.name) if is_wide else node


# The steps of a WITH, each of which reads the one before.

LINE = "\n    "


class QueryStep(NamedTuple):
    name: str
    comment: str
    columns: list[str]


class Names:
    """A name for each piece of SQL, from its kind and its column, which every database takes."""

    def __init__(self) -> None:
        self._names: dict[str, dict[str, str]] = {}

    def keep(self, kind: str, column: str, sql: str) -> str:
        names = self._names.setdefault(kind, {})
        if sql not in names:
            stem = "_".join([kind, *(re.findall("[a-z0-9]+", column.lower()) or ["column"])])[:50]
            choices = chain([stem], (f"{stem}_{n}" for n in count(2)))
            names[sql] = next(name for name in choices if name not in names.values())
        return names[sql]

    def columns(self, *kinds: str) -> list[str]:
        named = (self._names.get(kind, {}) for kind in kinds)
        return [f"{sql} AS {name}" for names in named for sql, name in names.items()]


def chained(
    steps: Sequence[QueryStep], table: str, dialect: Dialect, prefix: str = "scoring"
) -> str:
    source, written = ".".join(map(quoted, table.split("."))), []
    for step in steps:
        # Steps that are pasted into each other have a cost that multiplies.
        limit = f"LIMIT {2**63 - 1}" if dialect.merges_steps else ""
        select, rest = dialect.write(f"SELECT * FROM {source} AS a {limit}").split(" * ", 1)
        source, comment = f"{prefix}_{step.name}", step.comment and f"\n-- {step.comment}\n"
        if len(step.columns) == 1 and "\n" not in step.columns[0]:
            written.append(f"{comment}{source} AS ({select} {step.columns[0]} {rest})")
        else:
            columns = f",{LINE}".join(step.columns)
            written.append(f"{comment}{source} AS ({select}{LINE}{columns}\n  {rest})")
    return ",\n".join(written)
