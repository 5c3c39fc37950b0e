from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pytest
from helpers import partitioned

from loan_analytics.cluster.partitions import add_up, tally


class Outcomes(NamedTuple):
    loans: int
    defaults: int


@dataclass(frozen=True)
class Counts:
    by_grade: dict[str, Outcomes]
    by_bin: np.ndarray
    optional: Any = None


def test_a_key_counts_in_whichever_part_it_first_appears():
    grades = pd.Series(list("aaabbcaccd"))
    counts = tally(lambda block: block.value_counts().to_dict(), partitioned(grades))
    assert counts == grades.value_counts().to_dict()
    assert add_up([{}, {"a": 1}, {"b": 2, "a": 3}]) == {"a": 4, "b": 2}


def test_records_add_up_field_by_field():
    first = Counts({"A": Outcomes(3, 1)}, np.array([1, 2]))
    second = Counts({"B": Outcomes(5, 0), "A": Outcomes(2, 2)}, np.array([10, 20]))
    total = add_up([first, second])
    assert total.by_grade == {"A": (5, 3), "B": (5, 0)} and total.by_grade["A"].defaults == 3
    assert total.by_bin.tolist() == [11, 22] and total.optional is None
    assert first.by_bin.tolist() == [1, 2]


def test_a_count_that_only_some_parts_have_is_not_dropped():
    with pytest.raises(TypeError):
        add_up([None, 1])


def test_a_class_may_have_its_own_rule():
    class Highest(NamedTuple):
        value: int

        @classmethod
        def merged(cls, parts):
            return max(parts)

    assert add_up([Highest(2), Highest(5)]).value == 5
