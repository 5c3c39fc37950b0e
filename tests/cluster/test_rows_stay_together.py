"""Rows, their labels and their side of a split, where dask reorders or regroups them."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from helpers import partitioned

import loan_analytics as la
from loan_analytics.cluster.alignment import with_column

ROWS = 600
RATE = np.random.default_rng(1).integers(50, 250, ROWS) / 10
TABLE = pd.DataFrame({"ref": range(ROWS), "rate": RATE, "kind": np.resize(list("abc"), ROWS)})
TABLE["TARGET"] = (np.random.default_rng(2).random(ROWS) < RATE / 30).astype(int)
MIXED = TABLE.sample(frac=1, random_state=0)


def restless(frame):
    """In a new order on each computation, as a shuffle may be on a busy cluster."""
    return frame.map_partitions(lambda block: block.sample(frac=1), meta=frame._meta)


def joined():
    right = dd.from_pandas(MIXED[["ref"]].assign(extra=1.0), 3, sort=False)
    return dd.from_pandas(TABLE, 4).merge(right, on="ref", shuffle_method="tasks")


SHUFFLED = {
    "merge": lambda: restless(joined()),
    "shuffle": lambda: restless(dd.from_pandas(TABLE, 4).shuffle("kind")),
    "drop_duplicates": lambda: restless(dd.from_pandas(TABLE, 4).drop_duplicates()),
    "sort": lambda: restless(dd.from_pandas(TABLE, 4).sort_values("kind")),
    "set_index": lambda: restless(dd.from_pandas(TABLE, 4).set_index("rate", drop=False)),
}


@pytest.mark.parametrize("how", SHUFFLED)
@pytest.mark.parametrize("options", [{}, {"stratify": "TARGET"}], ids=str)
def test_a_split_after_a_shuffle_puts_no_row_on_both_sides(how, options):
    train, test = la.train_test_split(SHUFFLED[how](), **options)
    assert sorted([*train["ref"].compute(), *test["ref"].compute()]) == list(range(ROWS))


@pytest.mark.parametrize("id", [None, "ref"])
def test_a_joined_table_gives_the_same_study_each_time(client, id):
    one, other = (la.run_study(restless(joined()), models=["scorecard"], id=id) for _ in range(2))
    assert one.summary == other.summary and one.summary["rows"] == ROWS
    assert one.predictions.equals(other.predictions)


def assert_paired(rows, values):
    (paired,) = dask.compute(with_column(rows, "given", values))
    assert len(paired) == ROWS and (paired["given"] == paired["ref"]).all()


def test_values_meet_rows_by_index_where_both_have_the_same():
    assert_paired(dd.from_pandas(MIXED, 3), MIXED["ref"])  # which sorts
    assert_paired(partitioned(MIXED), TABLE["ref"])
    assert_paired(MIXED, dd.from_pandas(MIXED["ref"], 3))
    assert_paired(restless(partitioned(MIXED).set_index("ref", drop=False)), MIXED["ref"])


def test_values_meet_rows_by_position_otherwise():
    assert_paired(partitioned(MIXED), MIXED["ref"].to_numpy())
    assert_paired(MIXED.reset_index(drop=True), partitioned(MIXED)["ref"])
    assert_paired(partitioned(MIXED.set_index("kind")), MIXED.set_index("kind")["ref"])
    assert_paired(partitioned(MIXED.set_axis(range(0, 2 * ROWS, 2))), MIXED["ref"])
    assert_paired(MIXED, MIXED["ref"].sort_index())  # the same index, so by that
    assert_paired((both := joined())[["ref", "rate"]], both["ref"])


def test_values_that_cannot_be_matched_are_refused():
    table, repeated = joined(), MIXED.set_index("kind")
    for rows, values in [
        (table, TABLE["ref"].to_numpy()),
        (table, table["ref"].compute()),
        (table.compute(), table["ref"]),
        (table.persist(), table["ref"]),
        (dd.from_pandas(repeated, 2), repeated["ref"]),
    ]:
        with pytest.raises(la.InputError, match="one frame"):
            with_column(rows, "given", values)


def risks(model):
    return model.predict_proba(TABLE)[:, 1]


def test_fit_and_evaluate_take_pandas_labels_for_dask_rows():
    expected = la.Scorecard().fit(TABLE[["rate"]], TABLE["TARGET"])
    rows = dd.from_pandas(MIXED, 3)
    model = la.Scorecard().fit(rows[["rate"]], MIXED["TARGET"])
    assert risks(model) == pytest.approx(risks(expected))
    auc = la.evaluate(MIXED["TARGET"], model.predict_proba(rows)["1"]).auc
    assert auc == pytest.approx(la.evaluate(TABLE["TARGET"], risks(model)).auc)


@pytest.mark.parametrize("options", [{}, {"filesystem": "arrow"}], ids=str)
def test_fit_on_dasks_own_parquet_reader(client, tmp_path, options):
    wide = TABLE.assign(**{f"note{i}": "x" * 40 for i in range(6)})
    dd.from_pandas(wide, npartitions=6).to_parquet(tmp_path)
    book = dd.read_parquet(tmp_path, columns=["rate", "ref", "TARGET"], **options)
    same = book.compute()  # one reader lists the files in no set order
    for kind in la.Scorecard, la.BinnedBayes:
        expected = kind().fit(same[["rate"]], same["TARGET"])
        assert risks(kind().fit(book[["rate"]], book["TARGET"])) == pytest.approx(risks(expected))
    tested = la.train_test_split(book)[1]["ref"].compute()
    assert tested.tolist() == la.train_test_split(same)[1]["ref"].tolist()
