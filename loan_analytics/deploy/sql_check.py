"""A query that scores made-up rows, and returns those on which a database disagrees with us."""

import math
from collections.abc import Iterator
from datetime import date, timedelta
from itertools import count, product
from typing import Any

import pandas as pd

from loan_analytics.binning.bins import BinNumbers, Bins
from loan_analytics.binning.derived import Derived
from loan_analytics.core.numbers import numeric_codes
from loan_analytics.core.special_codes import blank_out
from loan_analytics.core.values import spell
from loan_analytics.deploy.sql import scoring_steps
from loan_analytics.deploy.sql_bins import Dialect, literal, number, quoted
from loan_analytics.deploy.sql_dialects import dialect_named
from loan_analytics.models.cards import Card
from loan_analytics.models.predictor import Predictor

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
    for term in [term for term in card.points.terms if term.varies]:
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
    answers = model.results(BinNumbers(blank_out(rows, model.inputs.special_codes)))
    if model.policy.cutoff is not None:
        answers["decision"] = model.policy.decisions(answers["risk"])
    if model.policy.grades:
        answers["grade"] = model.policy.grades_of(answers["risk"])
    return pd.DataFrame(answers)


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
