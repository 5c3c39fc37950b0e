import math
import unicodedata
from datetime import timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import loan_analytics as la
from loan_analytics.core.columns import find_columns, match_column
from loan_analytics.core.values import TEXT, as_written, key_of, merge_spellings, number_of, to_keys

ONE_VALUE = [
    [True, np.True_, "TRUE", " true", 1, 1.0, "01", "+1.00", Decimal("1.0")],
    [0, "0", "000", "-0.0", ".00", False],
    [3.5, "03.50", np.float32(3.5), "３.５"],
    [30, "30", "30.0", Decimal("3E+1")],
    [0.1, np.float32(0.1), ".1"],
    [
        "Prêt immo",
        unicodedata.normalize("NFD", "PRÊT IMMO"),
        "prêt\u00a0 immo\t",
        "\ufeffPrêt immo",
    ],
    ["Straße", "STRASSE"],
    ["12345678901234567890123"],
    ["12345678901234567890124"],
    ["None"],
    [None, np.nan, pd.NA, pd.NaT, " ", "\u00a0", "N/A", "#DIV/0!"],
]


def test_the_forms_of_a_value_share_a_key_that_no_other_has():
    keys = [set(map(key_of, forms)) for forms in ONE_VALUE]
    assert [len(each) for each in keys] == [1] * len(keys)
    assert len(set.union(*keys)) == len(keys) and keys[-1] == {""}


@settings(max_examples=200)
@given(st.lists(st.one_of(st.none(), st.text("01.-aAÉ Nn_", max_size=4)), max_size=8))
def test_a_column_has_the_keys_of_its_values(values):
    for dtype in (object, TEXT):
        assert to_keys(pd.Series(values, dtype=dtype)).fillna("").tolist() == [*map(key_of, values)]


def test_spellings_merge_under_the_commonest():
    counts = pd.Series({"rent": 1, "Rent": 5, "RENT ": 2, "N/A": 1, "Own": 1})
    assert merge_spellings(counts).to_dict() == {"": 1, "Own": 1, "Rent": 8}


@pytest.mark.parametrize(
    "column",
    [
        pd.Series([9.9, 1200, None]),
        pd.Series([9.9, 1200, None], dtype="float32"),
        pd.Series([9.9, 1200, None], dtype="Float32"),
        pd.Series([9.9, 1200, None], dtype="float32").astype("category"),
        pd.Series([9.9, 1200, None], dtype="float[pyarrow]"),
        pd.Series(["9.9", "1200", None], dtype=TEXT),
        pd.Series(["9.90%", "$1,200", "#DIV/0!"]),
        pd.Series(["9,9 €", "1 200", " "]),
        pd.Series([Decimal("9.9"), Decimal(1200), Decimal("NaN")]),
        pd.Series([Decimal("9.9"), Decimal(1200), None], dtype=pd.ArrowDtype(pa.decimal128(38, 9))),
        pd.Series([timedelta(days=9.9), timedelta(days=1200), None]),
    ],
    ids=lambda column: str(column.dtype),
)
def test_numbers_of_any_type_alone_or_in_a_column(column):
    np.testing.assert_array_equal(as_written(column), [9.9, 1200, math.nan])
    assert number_of(column.iloc[1], "x") == 1200


@given(st.floats(width=32, allow_nan=False))
def test_a_float32_is_the_decimal_that_it_shows(value):
    assert as_written(pd.Series([value], dtype="float32"))[0] == float(str(np.float32(value)))


@pytest.mark.parametrize(
    ("value", "why"), [("1,200", "thousands"), ("1.200 €", "thousands"), ("ten", "no number")]
)
def test_what_is_not_surely_a_number_is_refused(value, why):
    with pytest.raises(la.InputError, match=f"'x' must hold numbers.*{why}"):
        as_written(pd.Series(["1", value], name="x"))


def test_names_match_where_that_is_unambiguous():
    assert match_column(["Bad Flag", "x"], "bad_flag") == "Bad Flag"
    assert match_column(["Bad Flag", "BAD_FLAG"], "bad_flag") == "BAD_FLAG"
    assert match_column(["Bad Flag", "BadFlag"], "bad_flag") is None
    with pytest.raises(la.InputError, match="lacks these columns: 'a_b'"):
        find_columns(["ab"], ["ab", "a_b"])
