"""The SQL that reads raw values in each dialect, bins them, and adds up their points."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, count
from typing import NamedTuple

import numpy as np
import sqlglot
from sqlglot import exp

from loan_analytics.binning.bins import DOTTED_I, HARD_SPACE, Bins, Derived, Spellings, lower_forms
from loan_analytics.core.values import numeric_codes
from loan_analytics.models.cards import Term

# A test and its bin. The first that holds counts, and the last has no test.
Tests = list[tuple[str, int]]

# Among numbers and dates. DuckDB would turn a longer list into a join for every column.
_BLANKS = ["", "nan", "na", "n/a"]
_DATE_PARTS = {"yyyy": "1, 4", "mm": "6, 2", "dd": "9, 2"}
_MOST_IN_A_LIST = 1000  # Oracle's limit


@dataclass(frozen=True)
class Dialect:
    """How a database reads values, in its own SQL. `{text}` is trimmed and in lower case."""

    text: str = "CAST({raw} AS VARCHAR)"
    date: str = ""  # in place of `text`, where that may not write a date as YYYY-MM-DD
    # Through its text, a boolean can be cast and a float32 is the decimal that it shows.
    # Some print too few of a double's digits for that.
    number: str = "CAST(REPLACE({text}, '%', '') AS DOUBLE PRECISION)"
    misread: str = ""  # for one that casts any text to a number: the test that it is none
    bytewise: str = "{}"  # makes a comparison mind accents
    double: str = "DOUBLE PRECISION"
    merges_steps: bool = False  # pastes each step of a query into the next, unless it has a LIMIT
    write: Callable[[str], str] = str  # translates standard SQL


class BinTests(dict[Bins, Tests]):
    """Each column's tests, written when first asked for.

    `keep(kind, column, sql)` gives a value a name, so that it is worked out once.
    """

    def __init__(
        self, codes: dict[str, list[str]], dialect: Dialect, keep: Callable[[str, str, str], str]
    ) -> None:
        self._codes, self._dialect, self._keep, self._write = codes, dialect, keep, dialect.write
        self.faults: dict[str, None] = {}  # the tests for a value that cannot be read

    def __missing__(self, bins: Bins) -> Tests:
        self[bins] = self._of_text(bins) if bins.edges is None else self._of_number(bins)
        return self[bins]

    def _of_text(self, bins: Bins) -> Tests:
        name, bytewise = bins.name, self._dialect.bytewise.format
        known = Spellings.from_bins(bins, self._codes.get(name, []))
        text = self._dialect.text.format(raw=self._raw(name))
        tests = []
        for n, spellings in known.exact.items():
            spelt = self._keep("raw", name, bytewise(f"TRIM({text})"))
            tests.append((self._is_in(self._keep("value", name, spelt), spellings), n))
        word = self._keep("text", name, bytewise(self._as_key(text)))
        blank = f"{word} IS NULL OR {self._is_in(word, known.words[len(bins) - 1])}"
        blank, value = self._unless_blank("value", name, blank, word)
        by_bin: dict[int, list[str]] = {len(bins) - 1: [blank]}
        for n, words in known.words.items():
            by_bin.setdefault(n, [self._is_in(value, words)])
        with_point = f"CASE WHEN {word} LIKE '%.%' THEN NULLIF({word}, '.') ELSE {word} || '.' END"
        for n, numerals in known.numerals.items():
            numeral = self._keep("numeral", name, self._write(f"TRIM({with_point}, '0')"))
            by_bin.setdefault(n, []).append(self._is_in(numeral, numerals))
        tests += [(" OR ".join(each), n) for n, each in by_bin.items()]
        return [*tests, ("", bins.ordinary)]

    def _as_key(self, text: str) -> str:
        """Write SQL for a text in which case and spaces make no difference."""
        for old, new in (HARD_SPACE, " "), (DOTTED_I, DOTTED_I.lower()), ("  ", " "), ("  ", " "):
            text = f"REPLACE({text}, {self._texts([old])}, {self._texts([new])})"
        return f"TRIM(LOWER({text}))"

    def _of_number(self, bins: Bins) -> Tests:
        edges = [] if bins.edges is None else bins.edges.tolist()
        if bins.derived:
            blank, value = self._derived(bins.name, bins.derived)
        else:
            blank, value = self._number(bins.name, [])
        specials = enumerate(bins.specials, bins.first_special)
        return [
            (blank, len(bins) - 1),
            *((f"{value} = {number(float(code))}", n) for n, code in specials),
            *((f"{value} < {number(edge)}", n) for n, edge in enumerate(edges)),
            ("", len(edges)),
        ]

    def _number(self, name: str, codes: list[str]) -> tuple[str, str]:
        """Write the test for a blank, and the value if it is none."""
        codes, dialect = [*self._codes.get(name, []), *codes], self._dialect
        raw, text = self._raw(name), self._text(name, dialect.text)
        if "{raw}" in dialect.number:
            raw = self._keep("raw", name, raw)
        value = dialect.number.format(raw=raw, text=text)
        value = f"CASE {text} WHEN 'true' THEN 1 WHEN 'false' THEN 0 ELSE {value} END"
        blank = self._is_blank(f"NULLIF({text}, '-nan')", codes)
        if misread := dialect.misread.format(raw=raw, text=text, number=value):
            readable = f"{blank} OR {text} IN ('true', 'false')"
            self.faults[f"CASE WHEN {readable} THEN 0 WHEN {misread} THEN 1 END = 1"] = None
        if numbers := ", ".join(map(number, numeric_codes(codes))):  # OR might cast a blank word
            blank = f"CASE WHEN {blank} THEN 1 WHEN {value} IN ({numbers}) THEN 1 ELSE 0 END = 1"
        return self._unless_blank("value", name, blank, value)

    def _derived(self, name: str, derived: Derived) -> tuple[str, str]:
        inputs = [(each, derived.codes.get(each, [])) for each in derived.inputs]
        if derived.styles:
            start, end = (self._date(each, codes, derived.how) for each, codes in inputs)
            value = f"({end} - {start})"
            value = value if derived.how == "days" else _whole(value, 32)
            value = self._keep("derived", name, self._write(value))
            return f"{value} IS NULL", value
        a, b = (self._number(each, codes)[1] for each, codes in inputs)
        value = f"({a} / NULLIF({b}, 0))" if derived.how == "ratio" else f"({a} - {b})"
        blank = f"COALESCE(LOWER({self._dialect.text.format(raw=value)}), 'nan') LIKE '%nan'"
        return self._unless_blank("derived", name, blank, value)

    def _date(self, name: str, codes: list[str], how: str) -> str:
        """Write a date as days or, for months, with 32 to every month. That needs no dialect."""
        text = self._text(name, self._dialect.date or self._dialect.text)
        start = self._write(f"SUBSTR({text}, 1, 10)")
        blank = self._is_blank(start, [*self._codes.get(name, []), *codes])
        year, month, day = (f"CAST(SUBSTR({text}, {at}) AS INTEGER)" for at in _DATE_PARTS.values())
        digits = f"CAST(REPLACE(SUBSTR({text}, 1, 10), '-', '') AS INTEGER)"
        shaped = f"REPLACE({text}, 't', ' ') || ' ' LIKE '____-__-__ %'"
        is_leap = f"{year} % 4 = 0 AND ({year} % 100 > 0 OR {year} % 400 = 0)"
        last_day = f"CASE WHEN {month} IN (4, 6, 9, 11) THEN 30 WHEN {month} <> 2 THEN 31"
        last_day += f" WHEN {is_leap} THEN 29 ELSE 28 END"
        exists = f"{digits} > 9999999 AND {month} BETWEEN 1 AND 12"
        exists += f" AND {day} BETWEEN 1 AND {last_day}"
        fault = self._write(f"CASE WHEN NOT ({shaped}) THEN 1 WHEN {exists} THEN 0 ELSE 1 END")
        self.faults[f"CASE WHEN {blank} THEN 0 ELSE {fault} END = 1"] = None
        no_date = f"{blank} OR NOT ({self._write(shaped)})"
        year, month, day = (
            self._keep(kind, name, _null_if(no_date, self._write(part)))
            for kind, part in zip(_DATE_PARTS, (year, month, day), strict=True)
        )
        if how == "months":
            return f"(384 * {year} + 32 * {month} + {day})"
        # In years that start in March, so that a leap day comes last.
        year = f"({year} - CASE WHEN {month} < 3 THEN 1 ELSE 0 END)"
        leaps = f"{_whole(year, 4)} - {_whole(year, 100)} + {_whole(year, 400)}"
        return f"(365 * {year} + {leaps} + {_whole(f'153 * (({month} + 9) % 12) + 2', 5)} + {day})"

    def _unless_blank(self, kind: str, name: str, blank: str, value: str) -> tuple[str, str]:
        """Make a blank NULL once and for all. Give the test for that, and the value."""
        value = self._keep(kind, name, _null_if(blank, value))
        return f"{value} IS NULL", value

    def _is_blank(self, text: str, codes: list[str]) -> str:
        words = (form for code in codes for form in lower_forms(code))
        return self._is_in(f"COALESCE({text}, 'nan')", list(dict.fromkeys([*_BLANKS, *words])))

    def _is_in(self, value: str, words: list[str]) -> str:
        lists = (words[at : at + _MOST_IN_A_LIST] for at in range(0, len(words), _MOST_IN_A_LIST))
        return " OR ".join(f"{value} IN ({self._texts(each)})" for each in lists)

    def _texts(self, values: Iterable[str]) -> str:
        return ", ".join(self._write(literal(value)) for value in values)

    def _raw(self, name: str) -> str:
        """Name a column with its table, since SQLite takes an unknown bare name for a text."""
        return self._write(f"a.{quoted(name)}")

    def _text(self, name: str, form: str) -> str:
        return self._keep("text", name, f"TRIM(LOWER({form.format(raw=self._raw(name))}))")


def _null_if(test: str, value: str) -> str:
    return f"CASE WHEN {test} THEN NULL ELSE {value} END"


def _whole(value: str, divisor: int) -> str:
    return f"FLOOR(({value}) / {divisor}e0)"


def number(value: float) -> str:
    """Write a number with an exponent, which makes it a double and not a decimal."""
    digits = repr(float(value)).removesuffix(".0")
    return digits if "e" in digits else f"{digits}e0"


def literal(value: str) -> str:
    return "'" + value.replace("'", "''") + "'"


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


# A table of points as standard SQL.

# Databases limit how deep an expression nests, and each + is one level.
_TERMS_PER_GROUP = 50


def case_of(term: Term, tests: BinTests, line: str = "\n") -> str:
    """Write a CASE with a line for each bin. `line` starts one, with any indent."""
    return _case(term.table, [tests[bins] for bins in term.bins] if term.varies else [], line)


def added(terms: list[str], plus: str = " + ") -> str:
    groups = [terms[i : i + _TERMS_PER_GROUP] for i in range(0, len(terms), _TERMS_PER_GROUP)]
    return plus.join(f"({plus.join(group)})" for group in groups) or "0e0"


def unless(faults: Iterable[str], value: str, line: str = "\n") -> str:
    branches = "".join(f"{line}  WHEN {fault} THEN NULL" for fault in faults)
    return f"CASE{branches}{line}  ELSE {value} END" if branches else value


def _case(table: np.ndarray, tests: list[Tests], line: str) -> str:
    """Write a term's CASE. A pair's has a CASE on its second column within each branch."""
    if not np.ptp(table):
        return number(table.flat[0])
    line += "  "
    branches = (
        (f"WHEN {test} THEN " if test else "ELSE ") + _case(table[place], tests[1:], line)
        for test, place in tests[0]
    )
    return f"CASE{line}{line.join(branches)} END"


# How each database reads raw values. sqlglot translates the rest, which is standard SQL.

_DIGITS = "REPLACE({text}, '%', '')"
_NUMBER = "'^[+-]?([0-9]+[.]?[0-9]*|[.][0-9]+)(e[+-]?[0-9]+)?%?$'"
_IS_NULL = "{number} IS NULL"


def _as_shown(double: str, single: str) -> str:
    """Write a float32 as the decimal that it shows: the shortest one that rounds to it."""
    rounded = [f"ROUND({double}, {n} - FLOOR(LOG10(ABS({double}))))" for n in (5, 6, 7, 8)]
    tries = (f"WHEN CAST({each} AS {single}) = {double} THEN {each}" for each in rounded)
    return f"CASE {' '.join(tries)} ELSE {double} END"


# These two print six digits of a float32, and T-SQL no more of a double.
_MYSQL_TEXT = f"CAST({_DIGITS} AS DOUBLE)"
_MYSQL_NUMBER = (  # MySQL's COALESCE widens a float32, so its digits are taken from the raw value
    f"CASE WHEN CHARSET({{raw}}) <> 'binary' OR CAST(CAST({{raw}} AS CHAR) AS DOUBLE) = {{raw}} "
    f"THEN {_MYSQL_TEXT} ELSE {_as_shown('CAST({raw} AS DOUBLE)', 'FLOAT')} END"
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
    """Mark T-SQL's literals as Unicode, or they lose what is outside the server's code page."""
    is_wide = isinstance(node, exp.Literal) and not node.name.isascii()
    return exp.National(this=node.name) if is_wide else node


# The steps of a WITH, each of which reads the one before.

LINE = "\n    "


class StepName(str):
    """The name of an earlier step, which, unlike a table's, is never quoted."""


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
    source = table if isinstance(table, StepName) else ".".join(map(quoted, table.split(".")))
    written = []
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
