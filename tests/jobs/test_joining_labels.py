"""Labels from another table, joined to the applications by id."""

import dask
import numpy as np
import pandas as pd
import pytest
from helpers import cuts, partitioned
from hypothesis import given, settings
from hypothesis import strategies as st

from loan_analytics.core.errors import InputError
from loan_analytics.core.notes import collect_notes
from loan_analytics.jobs.inputs import join_labels
from loan_analytics.study.options import StudyOptions

LOANS = pd.DataFrame({"loan": ["007", "8", "x1", None], "income": [1.0, 2, 3, 4]})
LABELS = pd.DataFrame({"loan": ["X1", "7", "9"], "start": [3, 4, 5], "TARGET": [0, 1, 1]})


@pytest.fixture(autouse=True)
def in_this_thread():
    with dask.config.set(scheduler="sync"):
        yield


def join(loans, labels, **options):
    with collect_notes() as notes:
        return join_labels(loans, labels, **options), notes.texts


@settings(max_examples=10)
@given(seed=st.integers(0, 999), shares=cuts)
def test_the_join_is_that_of_pandas(seed, shares):
    random = np.random.default_rng(seed)
    loans = pd.DataFrame({"id": random.integers(0, 60, 50), "income": random.random(50)})
    labels = pd.DataFrame({"id": random.permutation(60)[:40], "TARGET": random.integers(0, 2, 40)})
    padded = labels.assign(id=labels["id"].map("{:04}".format))
    joined, notes = join(partitioned(loans, shares), partitioned(padded))
    found = joined.rows.compute()
    expected = loans.merge(labels, how="left").astype({"TARGET": "Int64"})
    pd.testing.assert_frame_equal(found, expected, check_index_type=False)
    assert f"matches {expected['TARGET'].isna().sum()} of the 50 applications" in notes[0]
    assert f"matches {(~labels['id'].isin(loans['id'])).sum()} of the 40 labels" in notes[1]


@pytest.mark.parametrize("name", ["labels.csv", "labels.parquet"])
def test_labels_from_a_file_with_another_name_for_the_id(name, tmp_path, client):
    labels = LABELS.rename(columns={"loan": "column_1"})
    getattr(labels, f"to_{name[7:]}")(tmp_path / name, index=False)
    joined, notes = join(partitioned(LOANS), tmp_path / name, id="LOAN")
    assert joined.rows.compute()["TARGET"].fillna("-").tolist() == ["1", "-", "0", "-"]
    assert [note.examples for note in notes] == ["'8'", "'9'"]


@pytest.mark.parametrize(
    ("options", "joined", "feature"),
    [
        ({}, False, False),
        ({"by_time": "start"}, True, False),
        ({"rates_by": ["income,Start"]}, True, False),
        ({"features": ["start"]}, True, True),
    ],
)
def test_start_is_a_feature_only_on_request(options, joined, feature):
    options = StudyOptions(**options)
    labelled, _ = join(LOANS, LABELS, with_start=options.names_column("start"))
    options, columns = options.with_labels(labelled), list(labelled.rows.columns)
    assert ("start" in columns, options.id) == (joined, "loan")
    assert ("start" in options.located(columns).candidates(columns)) == feature


def test_an_old_label_is_replaced():
    joined, notes = join(LOANS.assign(target=0), LABELS)
    assert list(joined.rows.columns) == ["loan", "income", "TARGET"] and "replaced" in notes[0]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (LABELS.assign(loan=["07", "7", "9"]), "more than one label .* '07', '7'"),
        (LABELS.assign(loan=["7", None, "9"]), "blank in 1 of the labels"),
        (LABELS.assign(loan=[1, 2, 3]), "No application has a label"),
        (LABELS[:0], "No application has a label"),
        (LABELS.drop(columns="TARGET"), "no column 'TARGET'"),
        (LABELS.rename(columns={"loan": "account"}), "Name the applications' id"),
        (LABELS.assign(other=0), "their id is unclear"),
    ],
)
def test_refusals(labels, message):
    with pytest.raises(InputError, match=message):
        join(LOANS, labels)
