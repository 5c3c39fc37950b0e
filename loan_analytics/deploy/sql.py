"""A card as one query: steps that read the raw values, then the card, then what follows from it."""

import math
from collections.abc import Iterator
from dataclasses import replace
from datetime import date, timedelta
from itertools import count, product
from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.binning.bins import BinNumbers, Bins, Derived
from loan_analytics.core.errors import InputError
from loan_analytics.core.values import blank_out, numeric_codes, spell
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
from loan_analytics.jobs.scoring import Scorer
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
    own = _with_short_features(dialect_named(dialect), model.inputs)
    shown = ", ".join(own.write(quoted(name)) for name in [id, *results] if name is not None)
    steps, table = history_steps(model.inputs, own, table)
    steps.append(scoring_steps(model, card, own, table, id, after_histories=bool(steps)))
    return "WITH" + ",\n".join(steps) + f"\nSELECT {shown} FROM scoring_results"


def _with_short_features(dialect: Dialect, inputs: Inputs) -> Dialect:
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
    """The steps of a WITH, from `table` to `scoring_results`."""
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
    """A CASE for each term; their sum; and the points lost for each reason."""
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


# A query that scores made-up rows, and returns those on which a database disagrees with us.

Row = dict[str, Any]

_OPENING = """\
-- Checks an exported card on made-up rows. It reads no table, and writes nothing.
-- It returns the rows on which this database disagrees with loan-analytics: there should be none.
"""
_ROW = "check_row"
_START = date(2000, 1, 15)
_MOST_IN_A_UNION = 200  # SQLite takes 500


def check_query_of(model: Predictor, card: Card, dialect: str) -> str:
    own, rows = dialect_named(dialect), _made_up(model, card)
    answers = _answers(model, rows)
    table = pd.concat([rows, answers.add_prefix("expected_")], axis=1)
    table.insert(0, _ROW, range(1, len(table) + 1))
    shown = ", ".join(f"s.{quoted(name)} AS {quoted(f'found_{name}')}" for name in answers)
    same = " AND ".join(_is_same(name, answers[name].dtype.kind == "f") for name in answers)
    last = (
        f"SELECT m.*, {shown} FROM {quoted('made_up')} AS m LEFT JOIN scoring_results AS s "
        f"ON s.{quoted(_ROW)} = m.{quoted(_ROW)} WHERE CASE WHEN {same} THEN 0 ELSE 1 END = 1"
    )
    selects = _selects(table, own, " FROM DUAL" if dialect == "oracle" else "")
    return (
        f"{_OPENING}WITH {own.write(quoted('made_up'))} AS (\n{selects}),\n"
        f"{scoring_steps(model, card, own, 'made_up', _ROW)}\n{own.write(last)}"
    )


def _made_up(model: Predictor, card: Card) -> pd.DataFrame:
    """Terms on different columns share rows. A column is blank once its cases have run out."""
    rows: dict[int, Row] = {0: {}}
    filled = dict.fromkeys(model.inputs.columns, 0)
    doubts = InputCheck(model.baseline.columns).terms if model.policy.cutoff is not None else []
    for term in [term for term in [*card.points.terms, *doubts] if term.varies]:
        inputs = [name for bins in term.bins for name in bins.inputs]
        cases = product(*(list(_cases(bins, model.inputs.special_codes)) for bins in term.bins))
        for place, parts in enumerate(cases, max(filled[name] for name in inputs)):
            for part in parts:
                rows.setdefault(place, {}).update(part)
        filled |= dict.fromkeys(inputs, place + 1)
    table = pd.DataFrame(list(rows.values()), columns=model.inputs.columns, dtype=object)
    for name in [bins.name for bins in card.points.bins if bins.edges is None]:
        table[name] = table[name].map(spell, na_action="ignore")
    return table


def _cases(bins: Bins, codes: dict[str, list[str]]) -> Iterator[Row]:
    """Raw values for the blank, every category and code, and both sides of every edge."""
    yield dict.fromkeys(bins.inputs)
    if bins.edges is None:
        known = [*bins.by_spelling, *codes.get(bins.name, [])]
        others = [f" {spelling.upper()} " for spelling in known[:1]] + ["", "N/A", "never seen"]
        yield from ({bins.name: text} for text in [*known, *others])
        return
    edges = bins.edges.tolist()
    if bins.derived and bins.derived.styles:  # time comes in whole days or months
        edges = [math.ceil(edge) for edge in edges]
        below = [edge - 1 for edge in edges]
    else:  # not the very next double, which a database may parse as the edge
        below = [edge - 1e-12 * max(abs(edge), 1e-3) for edge in edges]
    for value in [*map(float, bins.specials), *(below + edges or [1.0])]:
        yield _giving(value, bins.derived) if bins.derived else {bins.name: value}
    if bins.derived is None:
        yield from ({bins.name: code} for code in numeric_codes(codes.get(bins.name, [])).tolist())
    elif bins.derived.how == "ratio":
        yield dict(zip(bins.inputs, (1.0, 0.0), strict=True))


def _giving(value: float, derived: Derived) -> Row:
    """Two inputs from which this value is derived."""
    first, second = derived.inputs
    if derived.how == "days":
        return {first: _START, second: _START + timedelta(value)}
    if derived.how == "months":
        years, month = divmod(int(value), 12)
        return {first: _START, second: _START.replace(_START.year + years, month + 1)}
    codes = numeric_codes(derived.codes.get(second, []))
    plain = next(2.0**n for n in count() if 2.0**n not in codes)
    return {first: value * plain if derived.how == "ratio" else value + plain, second: plain}


def _answers(model: Predictor, rows: pd.DataFrame) -> pd.DataFrame:
    found = BinNumbers(blank_out(rows, model.inputs.special_codes))
    return pd.DataFrame(Scorer(model).results(found)).drop(columns="unfamiliar")


def _is_same(name: str, is_number: bool) -> str:
    found, expected = f"s.{quoted(name)}", f"m.{quoted(f'expected_{name}')}"
    if is_number:
        return f"ABS({found} - {expected}) <= 1e-9 * (1 + ABS({expected}))"
    return f"COALESCE({found}, '-') = COALESCE({expected}, '-')"


def _selects(table: pd.DataFrame, dialect: Dialect, no_table: str) -> str:
    """A line for each row. In each group, the first gives the columns' names and types."""
    columns = [_literals(column, dialect) for _, column in table.items()]
    groups = []
    for start in range(0, len(table), _MOST_IN_A_UNION):
        lines = []
        for row in range(start, min(start + _MOST_IN_A_UNION, len(table))):
            cells = [
                f"{cast.format(raw=values[row])} AS {dialect.write(quoted(name))}"
                if row == start
                else values[row]
                for name, (cast, values) in zip(table, columns, strict=True)
            ]
            lines.append(f"SELECT {', '.join(cells)}{no_table}")
        groups.append("SELECT * FROM (\n  " + "\n  UNION ALL ".join(lines) + f") rows_{start}")
    return "\nUNION ALL ".join(groups)


def _literals(column: pd.Series, dialect: Dialect) -> tuple[str, list[str]]:
    """The cast to a column's type, and its values."""
    first = next(iter(column.dropna()), "")
    if isinstance(first, date):
        dates = ("NULL" if pd.isna(day) else f"'{day}'" for day in column)
        return "{raw}", [dialect.write(f"CAST({day} AS DATE)") for day in dates]
    if isinstance(first, str):
        return dialect.text, ["NULL" if pd.isna(v) else dialect.write(literal(v)) for v in column]
    cast = f"CAST({{raw}} AS {dialect.double})"
    return cast, ["NULL" if pd.isna(value) else number(value) for value in column]
