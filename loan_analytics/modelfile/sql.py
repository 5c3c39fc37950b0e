"""A card as one query. We write standard SQL, and sqlglot puts it in the dialect."""

import sqlglot
from sqlglot import exp

from loan_analytics.errors import InputError
from loan_analytics.models.additive.bins_sql import (
    DIRECT,
    NO_NUMBER,
    BinTests,
    Engine,
    number,
    quoted,
    texts,
)
from loan_analytics.models.additive.card import LEAST_SHORTFALL, REASONS, Card
from loan_analytics.models.additive.points_sql import added, case_of, unless
from loan_analytics.models.policy import Policy
from loan_analytics.models.predictor import Predictor

_ISO_DATE = "TIME_TO_STR(CAST({} AS DATE), '%Y-%m-%d')"
_ENGINES = {
    "duckdb": Engine(),
    "postgres": Engine(),
    "sqlite": Engine(number=DIRECT, misread=NO_NUMBER),
    "mysql": Engine(
        text="CAST({} AS CHAR)",
        bytewise="CAST({} AS BINARY)",
        misread="REGEXP_INSTR({text}, '^([0-9.e+-]*%?|true|false)$') = 0",
    ),
    "tsql": Engine(
        "CAST({} AS NVARCHAR(4000))", "{} COLLATE Latin1_General_100_BIN2", _ISO_DATE, DIRECT
    ),
    "snowflake": Engine(iso_date=_ISO_DATE, number=DIRECT),
    "bigquery": Engine(),
    "spark": Engine(misread=NO_NUMBER),
    "oracle": Engine("CAST({} AS VARCHAR(4000))", iso_date=_ISO_DATE, number=DIRECT),
}
# These would paste each step into the next, at a cost that multiplies. A LIMIT keeps steps apart.
_MERGES_STEPS = ("postgres", "sqlite", "mysql", "tsql", "oracle")
_NO_LIMIT = f" LIMIT {2**63 - 1}"
_MOST_ARGUMENTS = 100
# A database's last bits may differ from ours, and a risk on a limit must still be within it.
_SLACK = 1 + 1e-12


def query_of(model: Predictor, card: Card, dialect: str, table: str) -> str:
    id, results = model.inputs.id, _results(card, model.policy)
    if id is not None and id.lower() in results:
        raise InputError(f"The id column cannot be called {id!r}, as a result is.")
    own_id = [] if id is None else ["applicant"]

    values: dict[str, str] = {}
    tests = BinTests(
        model.inputs.special_codes,
        _ENGINES[dialect],
        keep=lambda value: values.setdefault(value, f"value_{len(values) + 1}"),
        prefix="a.",  # SQLite takes a bare name that it cannot find for a text
    )
    terms = [term for term in card.points.terms if term.table.any()]
    earned = {term.bins: f"points_{n}" for n, term in enumerate(terms, 1)}
    cases = [f"CAST({case_of(t, tests)} AS DOUBLE) AS {earned[t.bins]}" for t in terms]
    levels = {term.bins: number(card.level(term)) for term in terms if term.varies}
    lost = [
        " + ".join(
            f"({levels[t.bins]} - {earned[t.bins]})" + " / 2" * (len(t.bins) - 1) for t in shares
        )
        for shares in card.shortfalls.values()
    ]
    steps = [
        [
            *([] if id is None else [f"a.{quoted(id)} AS applicant"]),
            f"{unless(tests.faults, '0')} AS readable",
            *(f"{value} AS {name}" for value, name in values.items()),
        ],
        [*own_id, "readable", *cases],
        [
            *own_id,
            f"readable + {added(list(earned.values()))} AS points",
            *(f"{each} AS lost_{n}" for n, each in enumerate(lost, 1)),
        ],
        *_ranking(len(lost)),
    ]
    line = card.scale.log_odds_of(card.points)
    steps[-1].append(f"1 / (1 + EXP({number(-line.offset)} + {number(-line.slope)} * points)) risk")
    shown = [f"{value} AS {quoted(name)}" for name, value in results.items()]
    shown = shown if id is None else [f"applicant AS {quoted(id)}", *shown]
    return _in_dialect(_chained(steps, shown, table, dialect in _MERGES_STEPS), dialect)


def _ranking(reasons: int) -> list[list[str]]:
    """For each rank, a step finds the most points lost, and the next the first to lose so many."""
    steps: list[list[str]] = []
    for rank in range(1, min(reasons, len(REASONS)) + 1):
        taken = ", ".join(f"place_{earlier}" for earlier in range(1, rank))
        left = {
            n: f"CASE WHEN {n} IN ({taken}) THEN 0 ELSE lost_{n} END" if taken else f"lost_{n}"
            for n in range(1, reasons + 1)
        }
        none = f"WHEN points IS NULL OR most_{rank} <= {number(LEAST_SHORTFALL)} THEN 0"
        first = " ".join(f"WHEN {each} = most_{rank} THEN {n}" for n, each in left.items())
        steps += [
            ["a.*", f"{_greatest(list(left.values()))} AS most_{rank}"],
            ["a.*", f"CASE {none} {first} END AS place_{rank}"],
        ]
    return steps or [["a.*"]]


def _greatest(values: list[str]) -> str:
    if len(values) > _MOST_ARGUMENTS:
        values = [*values[: _MOST_ARGUMENTS - 1], _greatest(values[_MOST_ARGUMENTS - 1 :])]
    return values[0] if len(values) == 1 else f"GREATEST({', '.join(values)})"


def _results(card: Card, policy: Policy) -> dict[str, str]:
    results = {"risk": "risk", "points": "points"}
    words = " ".join(f"WHEN {n} THEN {texts([w])}" for n, w in enumerate(card.shortfalls, 1))
    for rank, name in enumerate(REASONS, 1):
        possible = rank <= len(card.shortfalls)
        results[name] = f"CASE place_{rank} {words} END" if possible else "NULLIF('-', '-')"
    if policy.cutoff is not None:
        results["decision"] = _banded({"approve": policy.cutoff, "decline": 1})
    if policy.grades:
        results["grade"] = _banded(policy.grades)
    return results


def _banded(highest: dict[str, float]) -> str:
    bands = (f"WHEN risk <= {number(r * _SLACK)} THEN {texts([n])}" for n, r in highest.items())
    return f"CASE {' '.join(bands)} END"


def _chained(steps: list[list[str]], shown: list[str], table: str, apart: bool) -> str:
    source, named = ".".join(map(quoted, table.split("."))), []
    for n, columns in enumerate(steps, 1):
        step = f"SELECT {', '.join(columns)} FROM {source} AS a{_NO_LIMIT * apart}"
        source = f"scoring_step_{n}"
        named.append(f"{source} AS ({step})")
    return f"WITH {', '.join(named)} SELECT {', '.join(shown)} FROM {source}"


def _in_dialect(query: str, dialect: str) -> str:
    tree = sqlglot.parse_one(query)
    for greatest in tree.find_all(exp.Greatest):  # none is NULL, and minding that is costly
        greatest.set("ignore_nulls", False)
    if dialect == "tsql":  # whose plain literals lose what is outside the server's code page
        for literal in [each for each in tree.find_all(exp.Literal) if not each.name.isascii()]:
            literal.replace(exp.National(this=literal.name))
    return tree.sql(dialect, copy=False, pretty=True, unsupported_level=sqlglot.ErrorLevel.RAISE)
