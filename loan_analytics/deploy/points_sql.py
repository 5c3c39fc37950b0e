"""A table of points as standard SQL."""

from collections.abc import Iterable

import numpy as np

from loan_analytics.deploy.sql_bins import BinTests, Tests, number
from loan_analytics.models.terms import AdditiveModel, Term

# Databases limit how deep an expression nests, and each + is one level.
_TERMS_PER_GROUP = 50


def sum_of_cases(points: AdditiveModel, blanks: dict[str, list[str]]) -> str:
    """One expression. It is NULL for a row with a value that the database would misread."""
    tests = BinTests(blanks)
    total = added([case_of(term, tests) for term in points.terms if term.table.any()], "\n+ ")
    return f"({unless(tests.faults, total)})"


def case_of(term: Term, tests: BinTests, line: str = "\n") -> str:
    """A line for each bin. `line` starts one, with any indent."""
    return _case(term.table, [tests[bins] for bins in term.bins] if term.varies else [], line)


def added(terms: list[str], plus: str = " + ") -> str:
    groups = [terms[i : i + _TERMS_PER_GROUP] for i in range(0, len(terms), _TERMS_PER_GROUP)]
    return plus.join(f"({plus.join(group)})" for group in groups) or "0e0"


def unless(faults: Iterable[str], value: str, line: str = "\n") -> str:
    branches = "".join(f"{line}  WHEN {fault} THEN NULL" for fault in faults)
    return f"CASE{branches}{line}  ELSE {value} END" if branches else value


def _case(table: np.ndarray, tests: list[Tests], line: str) -> str:
    """A pair is a CASE on its second column within each branch of one on its first."""
    if not np.ptp(table):
        return number(table.flat[0])
    line += "  "
    branches = (
        (f"WHEN {test} THEN " if test else "ELSE ") + _case(table[place], tests[1:], line)
        for test, place in tests[0]
    )
    return f"CASE{line}{line.join(branches)} END"
