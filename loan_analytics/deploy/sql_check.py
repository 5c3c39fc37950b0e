"""A query that scores made-up rows, and returns those on which a database disagrees with us."""

import math
from collections.abc import Iterator
from datetime import date, timedelta
from itertools import count, product
from typing import Any

import pandas as pd

from loan_analytics.binning.bins import BinNumbers, Bins, Derived
from loan_analytics.core.columns import as_list
from loan_analytics.core.values import blank_out, numeric_codes, spell
from loan_analytics.deploy.one_applicant import RowHistory
from loan_analytics.deploy.sql import scoring_steps, with_short_features
from loan_analytics.deploy.sql_bins import (
    Dialect,
    dialect_named,
    literal,
    number,
    quoted,
)
from loan_analytics.deploy.sql_history import history_steps
from loan_analytics.estimators.inputs import HistoryDefinition, Inputs
from loan_analytics.jobs.scoring import Scorer
from loan_analytics.models.cards import Card
from loan_analytics.models.fitted import Predictor
from loan_analytics.models.input_check import InputCheck

Row = dict[str, Any]

_OPENING = """\
-- Checks an exported card on made-up rows. It reads no table, and writes nothing.
-- It returns the rows on which this database disagrees with loan-analytics: there should be none.
"""
_ROW = "check_row"
_START = date(2000, 1, 15)
_MOST_IN_A_UNION = 200  # SQLite takes 500


def check_query_of(model: Predictor, card: Card, dialect: str) -> str:
    own, rows = with_short_features(dialect_named(dialect), model.inputs), _made_up(model, card)
    answers = _answers(model, rows)
    table = pd.concat([rows, answers.add_prefix("expected_")], axis=1)
    table.insert(0, _ROW, range(1, len(table) + 1))
    tables, steps = {"made_up": table}, list[str]()
    compared = [("s", "m", name, f"expected_{name}", answers[name]) for name in answers]
    joins = {"s": "scoring_results"}
    for place, history in enumerate(model.inputs.histories.values(), 1):
        applications, past = f"made_up_applications_{place}", f"made_up_history_{place}"
        tables[applications], tables[past] = _made_up_history(history, len(table))
        inputs = Inputs([], id=_ROW, histories={past: history})
        written, joins[f"h{place}"] = history_steps(inputs, own, applications, place)
        steps, joins[f"e{place}"] = steps + written, quoted(applications)
        compared += [
            (f"h{place}", f"e{place}", name, name, tables[applications][name])
            for name in history.names
        ]
    shown = ", ".join(
        f"{by}.{quoted(name)} AS {quoted(f'found_{name}' if by == 's' else f'feature_{place}')}"
        for place, (by, _, name, _, _) in enumerate(compared, 1 - answers.shape[1])
    )
    same = " AND ".join(
        _is_same(f"{by}.{quoted(name)}", f"{of}.{quoted(expected)}", column.dtype.kind == "f")
        for by, of, name, expected, column in compared
    )
    joined = " ".join(
        f"LEFT JOIN {step} AS {n} ON {n}.{quoted(_ROW)} = m.{quoted(_ROW)}"
        for n, step in joins.items()
    )
    last = f"SELECT m.*, {shown} FROM {quoted('made_up')} AS m {joined} "
    last += f"WHERE CASE WHEN {same} THEN 0 ELSE 1 END = 1"
    no_table = " FROM DUAL" if dialect == "oracle" else ""
    given = [
        f"{own.write(quoted(n))} AS (\n{_selects(t, own, no_table)})" for n, t in tables.items()
    ]
    steps = [*given, *steps, scoring_steps(model, card, own, "made_up", _ROW)]
    return f"{_OPENING}WITH " + ",\n".join(steps) + f"\n{own.write(last)}"


def _made_up_history(history: HistoryDefinition, most: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Give applications with their features, and rows on both sides of their date and windows.

    The first application has no rows, and each of the others has more than the one before.
    """
    windows = {each.window for each in history.features if each.window is not None}
    ages = sorted({-1, 0, 1, 2, *windows, *(window + 1 for window in windows)}, reverse=True)
    values: dict[str, list[Any]] = {name: [0.0, 3.0, 12.5, None, 7.0] for name in history.columns}
    for name in history.text:
        named = [each.category for each in history.features if each.column == name]
        values[name] = [*history.known.get(name, [*filter(None, named), "other", "2"]), None]

    def before(age: float) -> Any:
        if history.as_of_style is None:
            return -float(age)
        unit = "months" if history.unit == "months" else "days"
        return (_START - pd.DateOffset(**{unit: int(age)})).date()

    applications, rows = [], []
    for key in range(1, min(most, len(ages) + 1) + 1):
        own = [
            {name: each[(key + place) % len(each)] for name, each in values.items()}
            | {name: before(age - place * n) for n, name in enumerate(history.dates, 1)}
            | dict.fromkeys(as_list(history.time), before(age))
            | dict.fromkeys(history.keys, str(key))
            for place, age in enumerate(ages[: key - 1 if history.time else min(1, key - 1)])
        ]
        applicant: Row = dict.fromkeys(history.application_columns, str(key))
        applicant |= dict.fromkeys(as_list(history.as_of), before(0))
        applications.append({_ROW: key} | applicant | RowHistory("", history)(applicant, own))
        rows += own
    return pd.DataFrame(applications), pd.DataFrame(rows)


def _made_up(model: Predictor, card: Card) -> pd.DataFrame:
    """Make up rows, which terms on different columns share. Spent columns are left blank."""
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
    """List raw values for the blank, every category and code, and both sides of every edge."""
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
    """Find two inputs from which this value is derived."""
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


def _is_same(found: str, expected: str, is_number: bool) -> str:
    same = f"{found} = {expected}"
    if is_number:
        same = f"ABS({found} - {expected}) <= 1e-9 * (1 + ABS({expected}))"
    return f"({same} OR {found} IS NULL AND {expected} IS NULL)"


def _selects(table: pd.DataFrame, dialect: Dialect, no_table: str) -> str:
    """Write a line for each row. In each group, the first gives the columns' names and types."""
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
    """Give the cast to a column's type, and its values."""
    first = next(iter(column.dropna()), 0.0 if column.dtype.kind == "f" else "")
    if isinstance(first, date):
        dates = ("NULL" if pd.isna(day) else f"'{day}'" for day in column)
        return "{raw}", [dialect.write(f"CAST({day} AS DATE)") for day in dates]
    if isinstance(first, str):
        return dialect.text, ["NULL" if pd.isna(v) else dialect.write(literal(v)) for v in column]
    cast = f"CAST({{raw}} AS {dialect.double})"
    return cast, ["NULL" if pd.isna(value) else number(value) for value in column]
