"""Each `saved/labels-N` holds what a release of `portfolio` wrote for data/tape.csv."""

import pandas as pd
import pytest
from helpers import ROOT

import loan_analytics as la

SAVED = ROOT / "tests" / "saved"


@pytest.mark.parametrize(("folder", "has_definition"), [("labels-1", False), ("labels-2", True)])
def test_labels_join_with_any_definition_that_they_carry(folder, has_definition):
    path = SAVED / folder / "labels.parquet"
    loans = pd.read_csv(ROOT / "data" / "applications.csv")
    summary = la.run_study(loans, labels=path, models="scorecard").summary
    stored = pd.read_parquet(path)["TARGET"]
    assert summary["default_counts"]["1"] == stored.sum()
    assert summary["train_rows"] + summary["test_rows"] == len(stored)
    assert any("its status is 3 or more" in note for note in summary["notes"]) == has_definition


def test_snapshots_keep_their_window():
    snapshots = la.read_loans(SAVED / "labels-2" / "snapshots.parquet")
    options = {"by_time": "as_of", "test_from": "2016-07-01", "features": ["age", "status"]}
    found = la.run_study(snapshots, models="scorecard", **options)
    assert found.summary["train_rows"] == len(snapshots.query("as_of <= '2015-07-01'"))
    assert "overlapping-windows" in [note.code for note in found.notes]
