"""A card as one query: steps that read the raw values, then the card, then what follows from it."""

import re
from collections.abc import Sequence
from itertools import chain, count
from typing import NamedTuple

import numpy as np

from loan_analytics.errors import InputError
from loan_analytics.modelfile.sql_dialects import dialect_named
from loan_analytics.models.additive.bins_sql import BinTests, Dialect, literal, number, quoted
from loan_analytics.models.additive.card import LEAST_SHORTFALL, REASONS, Card
from loan_analytics.models.additive.points_sql import added, case_of, unless
from loan_analytics.models.policy import Policy
from loan_analytics.models.predictor import Predictor

_LINE = "\n    "
_MOST_ARGUMENTS = 100
# A database's last bits may differ from ours, and a risk on a limit must still be within it.
_SLACK = 1 + 1e-12


class Step(NamedTuple):
    name: str
    comment: str
    columns: list[str]


class _Names:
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


def query_of(model: Predictor, card: Card, dialect: str, table: str) -> str:
    id, results = model.inputs.id, _results(card, model.policy)
    if id is not None and id.lower() in results:
        raise InputError(f"The id column cannot be called {id!r}, as a result is.")
    own = dialect_named(dialect)
    shown = ", ".join(own.write(quoted(name)) for name in [id, *results] if name is not None)
    return f"WITH{scoring_steps(model, card, own, table, id)}\nSELECT {shown} FROM scoring_results"


def scoring_steps(
    model: Predictor, card: Card, dialect: Dialect, table: str, id: str | None
) -> str:
    """The steps of a WITH, from `table` to `scoring_results`."""
    write, names = dialect.write, _Names()
    tests = BinTests(model.inputs.special_codes, dialect, names.keep)
    cases, total, lost = _card(card, tests, dialect, names)
    own_id = [] if id is None else ["applicant"]
    raw_id = [] if id is None else [write(f"a.{quoted(id)} AS applicant")]
    readable = f"{unless(tests.faults, '0', _LINE)} AS readable"
    line = card.scale.log_odds_of(card.points)
    risk = f"1 / (1 + EXP({number(-line.offset)} + {number(-line.slope)} * points)) AS risk"
    results = {} if id is None else {id: "applicant"}
    results |= _results(card, model.policy)
    steps = [
        Step(
            "raw",
            "Reading: each column as text, trimmed and in lower case",
            [*raw_id, *names.columns("raw", "text")] or ["1 AS applicant"],
        ),
        Step(
            "values",
            "Reading: a blank becomes NULL, and a numeral such as 03 or 3.0 becomes '3.'. "
            "A row that cannot be read gets no results",
            [*own_id, *names.columns("value", "numeral", "yyyy", "mm", "dd"), readable],
        ),
        Step("derived", "Columns worked out from two others", ["a.*", *names.columns("derived")]),
        Step("card", "THE CARD: the first line that fits counts", ["a.*", *cases]),
        Step("points", "The score, and the points lost for each reason", [*own_id, total, *lost]),
        Step("risk", "The probability of default", ["a.*", risk]),
        *_ranking(len(lost), dialect),
        Step("results", "Results", [write(f"{sql} AS {quoted(n)}") for n, sql in results.items()]),
    ]
    return _chained([step for step in steps if step.columns != ["a.*"]], table, dialect)


def _card(
    card: Card, tests: BinTests, dialect: Dialect, names: _Names
) -> tuple[list[str], str, list[str]]:
    """A CASE for each term; their sum; and the points lost for each reason."""
    earned = {}
    for term in card.points.terms:
        if term.table.any():
            case = f"CAST({case_of(term, tests, _LINE)} AS {dialect.double})"
            earned[term.bins] = term, names.keep("points", term.name, case)
    lost = []
    for n, shares in enumerate(card.shortfalls.values(), 1):
        parts = []
        for share in shares:
            term, name = earned[share.bins]
            part = f"({number(card.level(term))} - {name})" + " / 2" * (len(term.bins) - 1)
            if not np.array_equal(share.table, (card.level(term) - term.table) / len(term.bins)):
                part = case_of(share, tests, _LINE)  # since some bins have another reason
            parts.append(part)
        lost.append(f"CAST({' + '.join(parts)} AS {dialect.double}) AS lost_{n}")
    total = f"readable + {added([name for _, name in earned.values()])} AS points"
    return names.columns("points"), total, lost


def _ranking(reasons: int, dialect: Dialect) -> list[Step]:
    """For each rank, a step finds the most points lost, and the next the first to lose so many."""
    steps = []
    for rank in range(1, min(reasons, len(REASONS)) + 1):
        taken = ", ".join(f"place_{earlier}" for earlier in range(1, rank))
        left = {
            n: f"CASE WHEN {n} IN ({taken}) THEN 0 ELSE lost_{n} END" if taken else f"lost_{n}"
            for n in range(1, reasons + 1)
        }
        most = dialect.write(f"{_greatest(list(left.values()))} AS most_{rank}")
        none = f"WHEN points IS NULL OR most_{rank} <= {number(LEAST_SHORTFALL)} THEN 0"
        first = " ".join(f"WHEN {each} = most_{rank} THEN {n}" for n, each in left.items())
        steps += [
            Step(f"most_{rank}", f"Reason {rank}", [f"a.*, {most}"]),
            Step(f"place_{rank}", "", [f"a.*, CASE {none} {first} END AS place_{rank}"]),
        ]
    return steps


def _greatest(values: list[str]) -> str:
    if len(values) > _MOST_ARGUMENTS:
        values = [*values[: _MOST_ARGUMENTS - 1], _greatest(values[_MOST_ARGUMENTS - 1 :])]
    return values[0] if len(values) == 1 else f"GREATEST({', '.join(values)})"


def _results(card: Card, policy: Policy) -> dict[str, str]:
    results = {"risk": "risk", "points": "points"}
    words = " ".join(f"WHEN {n} THEN {literal(w)}" for n, w in enumerate(card.shortfalls, 1))
    for rank, name in enumerate(REASONS, 1):
        possible = rank <= len(card.shortfalls)
        results[name] = f"CASE place_{rank} {words} END" if possible else "NULLIF('-', '-')"
    if policy.cutoff is not None:
        results["decision"] = _banded({"approve": policy.cutoff, "decline": 1})
    if policy.grades:
        results["grade"] = _banded(policy.grades)
    return results


def _banded(highest: dict[str, float]) -> str:
    bands = (f"WHEN risk <= {number(r * _SLACK)} THEN {literal(n)}" for n, r in highest.items())
    return f"CASE {' '.join(bands)} END"


def _chained(steps: Sequence[Step], table: str, dialect: Dialect) -> str:
    source, written = ".".join(map(quoted, table.split("."))), []
    for step in steps:
        # Steps that are pasted into each other have a cost that multiplies.
        limit = f"LIMIT {2**63 - 1}" if dialect.merges_steps else ""
        select, rest = dialect.write(f"SELECT * FROM {source} AS a {limit}").split(" * ", 1)
        source, comment = f"scoring_{step.name}", step.comment and f"\n-- {step.comment}\n"
        if len(step.columns) == 1 and "\n" not in step.columns[0]:
            written.append(f"{comment}{source} AS ({select} {step.columns[0]} {rest})")
        else:
            columns = f",{_LINE}".join(step.columns)
            written.append(f"{comment}{source} AS ({select}{_LINE}{columns}\n  {rest})")
    return ",\n".join(written)
