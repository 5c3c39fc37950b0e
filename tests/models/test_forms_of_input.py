"""The same loans give the same risks, in whatever type, spelling or library they come."""

import unicodedata
from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars
import pyarrow as pa
import pytest
from helpers import partitioned, told

import loan_analytics as la

EDGES = {"rate": [9.9, 14.7, 20.3]}
FORMS = {
    "upper-case booleans": ("guarantor", lambda c: c.map({True: "TRUE", False: "FALSE"})),
    "booleans as numbers": ("guarantor", lambda c: c.astype(int)),
    "codes as integers": ("branch", lambda c: c.astype(int)),
    "codes as floats": ("branch", lambda c: c.astype(float)),
    "lower case": ("home", lambda c: c.str.lower()),
    "hard spaces": ("home", lambda c: c + "\u00a0"),
    "decomposed accents": ("home", lambda c: c.map(lambda t: unicodedata.normalize("NFD", t))),
    "categorical": ("home", lambda c: c.astype("category")),
    "float32": ("rate", lambda c: c.astype("float32")),
    "percent signs": ("rate", lambda c: c.map("{:.2f}%".format)),
    "dollars": ("employed", lambda c: c.map("${:,.0f}".format)),
    "Decimal": ("employed", lambda c: c.map(Decimal)),
    "digits": ("employed", lambda c: c.map("{:.0f}".format)),
    "timedelta": ("employed", lambda c: pd.to_timedelta(c, unit="D")),
}


def risks(model, X):
    return model.predict_proba(X)[:, 1]


@pytest.mark.parametrize("form", FORMS)
def test_a_value_in_another_form_when_scoring_or_fitting(book, form):
    (X, y), (column, change) = book, FORMS[form]
    other = X.assign(**{column: change(X[column])})
    card = la.Scorecard(edges=EDGES).fit(X, y)
    np.testing.assert_array_equal(risks(card, other), risks(card, X))
    refitted = la.Scorecard(edges=EDGES).fit(partitioned(other), partitioned(y))
    np.testing.assert_allclose(risks(refitted, X), risks(card, X), atol=0.03)


def test_decimals_that_dask_turns_into_text(book):
    X, y = book
    lazy = dd.from_pandas(X.assign(rate=X["rate"].astype(str).map(Decimal)), npartitions=2)
    assert la.WoEBinner().fit(lazy, y).table().equals(la.WoEBinner().fit(X, y).table())


def test_two_spellings_in_training_are_merged_and_reported(book):
    X, y = book
    mixed = X.assign(home=X["home"].mask(X.index < 1000, X["home"].str.upper()))
    with told("'home'.*merged.*'RENT' with 'Rent'"):
        binner = la.WoEBinner().fit(partitioned(mixed), partitioned(y))
    assert binner.table().equals(la.WoEBinner().fit(X, y).table())


@pytest.mark.parametrize(
    "convert", [polars.from_pandas, pa.Table.from_pandas, pd.DataFrame.to_records]
)
@pytest.mark.parametrize("kind", [la.Scorecard, la.KNNClassifier])
def test_other_libraries_tables_are_matched_by_name(book, convert, kind):
    X, y = book[0][["rate", "employed"]], book[1]
    expected = risks(kind().fit(X, y), X)
    swapped = convert(X[["employed", "rate"]].rename(columns=str.upper))
    np.testing.assert_array_equal(risks(kind().fit(X, y), swapped), expected)
    np.testing.assert_array_equal(risks(kind().fit(polars.from_pandas(X), y), swapped), expected)


def test_infinities_take_the_end_bins_and_spreadsheet_errors_are_blank(book):
    X, y = book[0][["rate"]].copy(), book[1]
    X.loc[:9, "rate"] = np.inf
    card = la.Scorecard().fit(X, y)
    odd, plain = ([np.inf, -np.inf, "#DIV/0!"], [1e9, -1e9, None])
    assert [*risks(card, pd.DataFrame({"rate": odd}))] == [
        *risks(card, pd.DataFrame({"rate": plain}))
    ]


def test_only_the_columns_that_count_are_needed(book):
    X, y = book
    card = la.Scorecard().fit(X.assign(flat=1), y)
    assert risks(card, X).tolist() == risks(card, X.assign(flat=2)).tolist()
    assert not card.points(X)["flat"].any() and "flat" not in la.stability(card, X)
    with pytest.raises(la.InputError, match="lacks these columns: 'rate'"):
        card.predict_proba(X.drop(columns="rate"))
    flat = la.Scorecard().fit(X[[]].assign(flat=1), y)
    assert flat.predict_proba(partitioned(X))["1"].compute().tolist() == pytest.approx(
        [y.mean()] * len(X)
    )


@pytest.mark.parametrize("names", [["a", 1], pd.MultiIndex.from_tuples([("a", "x"), ("a", "y")])])
def test_mixed_and_nested_names_are_refused(book, names):
    X, y = book[0][["rate", "employed"]], book[1]
    with pytest.raises(la.InputError, match="name that is one text"):
        la.Scorecard().fit(X.set_axis(names, axis=1), y)


def test_codes_in_a_list_name_their_cause(book):
    with pytest.raises(la.InputError, match="special_codes must map"):
        la.Scorecard(special_codes=[999]).fit(*book)
