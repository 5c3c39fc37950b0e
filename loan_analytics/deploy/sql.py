"""A card as one query: steps that read the raw values, then the card, then what follows from it."""

from dataclasses import replace

import numpy as np

from loan_analytics.core.errors import InputError
from loan_analytics.deploy.sql_bins import (
    LINE,
    BinTests,
    Dialect,
    Names,
    QueryStep,
    added,
    case_of,
    chained,
    dialect_named,
    literal,
    number,
    quoted,
    unless,
)
from loan_analytics.deploy.sql_history import FAULTS, history_steps
from loan_analytics.estimators.inputs import Inputs
from loan_analytics.models.cards import LEAST_SHORTFALL, REASONS, Card
from loan_analytics.models.fitted import Predictor
from loan_analytics.models.input_check import InputCheck
from loan_analytics.models.policy import Policy

_MOST_ARGUMENTS = 100
# A database's last bits may differ from ours, and a risk on a limit must still be within it.
_SLACK = 1 + 1e-12


def query_of(model: Predictor, card: Card, dialect: str, table: str) -> str:
    id, results = model.inputs.id, _results(card, model.policy)
    if id is not None and id.lower() in results:
        raise InputError(f"The id column cannot be called {id!r}, as a result is.")
    own = with_short_features(dialect_named(dialect), model.inputs)
    shown = ", ".join(own.write(quoted(name)) for name in [id, *results] if name is not None)
    steps, table = history_steps(model.inputs, own, table)
    steps.append(scoring_steps(model, card, own, table, id, after_histories=bool(steps)))
    return "WITH" + ",\n".join(steps) + f"\nSELECT {shown} FROM scoring_results"


def with_short_features(dialect: Dialect, inputs: Inputs) -> Dialect:
    """Number the features with long names, which PostgreSQL would cut to 63 bytes."""
    names = [name for history in inputs.histories.values() for name in history.names]
    short = {n: f"long_feature_{place}" for place, n in enumerate(names, 1) if len(n.encode()) > 63}

    def write(sql: str) -> str:
        for name in short:
            sql = sql.replace(quoted(name), quoted(short[name]))
        return dialect.write(sql)

    return replace(dialect, write=write)


def scoring_steps(
    model: Predictor,
    card: Card,
    dialect: Dialect,
    table: str,
    id: str | None,
    after_histories: bool = False,
) -> str:
    """Write the steps of a WITH, from `table` to `scoring_results`."""
    write, names = dialect.write, Names()
    tests = BinTests(model.inputs.special_codes, dialect, names.keep)
    cases, total, lost = _card(card, tests, dialect, names)
    doubts = InputCheck(model.baseline.columns).terms if model.policy.cutoff is not None else []
    flags = [names.keep("unfamiliar", term.name, case_of(term, tests, LINE)) for term in doubts]
    if after_histories:
        tests.faults[f"{names.keep('raw', FAULTS, f'a.{FAULTS}')} > 0"] = None
    own_id = [] if id is None else ["applicant"]
    raw_id = [] if id is None else [write(f"a.{quoted(id)} AS applicant")]
    readable = f"{unless(tests.faults, '0', LINE)} AS readable"
    line = card.scale.log_odds_of(card.points)
    risk = f"1 / (1 + EXP({number(-line.offset)} + {number(-line.slope)} * points)) AS risk"
    results = {} if id is None else {id: "applicant"}
    results |= _results(card, model.policy)
    steps = [
        QueryStep(
            "raw",
            "Reading: each column as text, trimmed and in lower case",
            [*raw_id, *names.columns("raw", "text")] or ["1 AS applicant"],
        ),
        QueryStep(
            "values",
            "Reading: a blank becomes NULL, and a numeral such as 03 or 3.0 becomes '3.'. "
            "A row that cannot be read gets no results",
            [*own_id, *names.columns("value", "numeral", "yyyy", "mm", "dd"), readable],
        ),
        QueryStep(
            "derived", "Columns worked out from two others", ["a.*", *names.columns("derived")]
        ),
        QueryStep("card", "THE CARD: the first line that fits counts", ["a.*", *cases]),
        QueryStep(
            "doubts", "1 for a value that training never saw", ["a.*", *names.columns("unfamiliar")]
        ),
        QueryStep(
            "points",
            "The score, and the points lost for each reason",
            [*own_id, total, *lost, f"{added(flags)} AS doubts"],
        ),
        QueryStep("risk", "The probability of default", ["a.*", risk]),
        *_ranking(len(lost), dialect),
        QueryStep(
            "results", "Results", [write(f"{sql} AS {quoted(n)}") for n, sql in results.items()]
        ),
    ]
    return chained([step for step in steps if step.columns != ["a.*"]], table, dialect)


def _card(
    card: Card, tests: BinTests, dialect: Dialect, names: Names
) -> tuple[list[str], str, list[str]]:
    """Write a CASE for each term, their sum, and the points lost for each reason."""
    earned = {}
    for term in card.points.terms:
        if term.table.any():
            case = f"CAST({case_of(term, tests, LINE)} AS {dialect.double})"
            earned[term.bins] = term, names.keep("points", term.name, case)
    lost = []
    for n, shares in enumerate(card.shortfalls.values(), 1):
        parts = []
        for share in shares:
            term, name = earned[share.bins]
            part = f"({number(card.level(term))} - {name})" + " / 2" * (len(term.bins) - 1)
            if not np.array_equal(share.table, (card.level(term) - term.table) / len(term.bins)):
                part = case_of(share, tests, LINE)  # since some bins have another reason
            parts.append(part)
        lost.append(f"CAST({' + '.join(parts)} AS {dialect.double}) AS lost_{n}")
    total = f"readable + {added([name for _, name in earned.values()])} AS points"
    return names.columns("points"), total, lost


def _ranking(reasons: int, dialect: Dialect) -> list[QueryStep]:
    """Write two steps for each rank: the most points lost, and the first reason to lose them."""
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
            QueryStep(f"most_{rank}", f"Reason {rank}", [f"a.*, {most}"]),
            QueryStep(f"place_{rank}", "", [f"a.*, CASE {none} {first} END AS place_{rank}"]),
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
        decided = _banded({"approve": policy.cutoff, "decline": 1})
        results["decision"] = f"CASE WHEN doubts > 0 AND risk >= 0 THEN 'refer' ELSE {decided} END"
    if policy.grades:
        results["grade"] = _banded(policy.grades)
    return results


def _banded(highest: dict[str, float]) -> str:
    bands = (f"WHEN risk <= {number(r * _SLACK)} THEN {literal(n)}" for n, r in highest.items())
    return f"CASE {' '.join(bands)} END"
