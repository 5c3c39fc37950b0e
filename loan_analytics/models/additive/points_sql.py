"""A table of points as one SQL expression."""

from collections.abc import Iterable

import numpy as np

from loan_analytics.binning.bins import Bins
from loan_analytics.models.additive.terms import Sum
from loan_analytics.values.numbers import numeric_codes

# Databases limit how deep an expression nests, and each + is one level.
_TERMS_PER_GROUP = 50


def sum_of_cases(points: Sum, blanks: dict[str, list[str]]) -> str:
    terms = [
        _case(term.bins[0], term.table, blanks.get(term.name, []))
        if term.varies
        else _number(term.table[0])
        for term in points.terms
        if term.table.any()
    ] or ["0e0"]
    groups = [terms[i : i + _TERMS_PER_GROUP] for i in range(0, len(terms), _TERMS_PER_GROUP)]
    return "(" + "\n+ ".join("(" + "\n+ ".join(group) + ")" for group in groups) + ")"


def _case(bins: Bins, points: np.ndarray, blanks: list[str]) -> str:
    value = '"' + bins.name.replace('"', '""') + '"'
    tests = [(f"{value} IS NULL", points[-1])]
    specials = zip(bins.specials, points[bins.first_special : -1], strict=True)
    if bins.edges is None:
        value = f"TRIM(CAST({value} AS VARCHAR))"
        tests += [(f"{value} IN ({_texts(['', *blanks])})", points[-1])]
        tests += [(f"{value} = {_texts([code])}", earned) for code, earned in specials]
        tests += [
            (f"{value} IN ({_texts(g)})", p) for g, p in zip(bins.groups, points, strict=False)
        ]
    else:
        tests += [(f"{value} = {_number(code)}", points[-1]) for code in numeric_codes(blanks)]
        tests += [(f"{value} = {_number(float(code))}", earned) for code, earned in specials]
        tests += [(f"{value} < {_number(e)}", p) for e, p in zip(bins.edges, points, strict=False)]
    branches = "".join(f"\n  WHEN {test} THEN {_number(earned)}" for test, earned in tests)
    return f"CASE{branches}\n  ELSE {_number(points[bins.first_special - 1])} END"


def _number(value: float) -> str:
    """With an exponent, which makes it a double and not a decimal."""
    text = repr(float(value))
    return text if "e" in text else f"{text}e0"


def _texts(values: Iterable[str]) -> str:
    return ", ".join("'" + value.replace("'", "''") + "'" for value in values)
