"""The library shares its process with the user's own code, and leaves its settings alone."""

import copy
import csv
import io
import logging
import os
import random
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd

import loan_analytics as la
from loan_analytics.reading.delimited.records import split_cells

X = np.random.default_rng(0).normal(size=600)
LOANS = pd.DataFrame({"x": X, "TARGET": (X + np.random.default_rng(1).normal(size=600) > 1) * 1})


def process_state():
    handlers = logging.getLogger("distributed").handlers
    return {
        "dask": copy.deepcopy(dask.config.config),
        "environment": dict(os.environ),
        "warnings": list(warnings.filters),
        "logging": [handler.level for handler in handlers],
        "csv": csv.field_size_limit(),
        "main": sys.modules["__main__"].__spec__,
    }


def notes_of_a_study(table):
    return la.run_study(dd.from_pandas(table, 2), models=["scorecard"]).summary["notes"]


def test_studies_in_threads_keep_their_own_notes_and_leave_dask_alone():
    tables = [LOANS.assign(word=["Yes", "YES"] * 300), LOANS]
    alone = [notes_of_a_study(table) for table in tables]
    assert alone[0] != alone[1]
    before = process_state()
    with ThreadPoolExecutor(2) as threads:
        assert list(threads.map(notes_of_a_study, tables * 3)) == alone * 3
    assert process_state() == before


def test_no_setting_of_dask_changes_even_for_a_moment(monkeypatch, write):
    changes = []
    monkeypatch.setattr(dask.config.set, "_assign", lambda self, keys, *_: changes.append(keys))
    loans = la.read_loans(write(LOANS.to_csv(index=False)))
    la.Scorecard().fit(loans[["x"]], loans["TARGET"])
    la.train_test_split(LOANS, stratify="TARGET")
    assert changes == []


def test_a_closed_cluster_leaves_nothing_behind():
    la.connect(n_workers=0).close()  # dask's imports add settings of their own
    before = process_state()
    la.connect(n_workers=1).close()
    assert process_state() == before


def test_a_long_cell_leaves_the_csv_module_alone(write):
    before = csv.field_size_limit()
    long = "a," * before
    loans = la.read_loans(write(f'note,TARGET\n"{long}",1\nb,0\n'))
    assert loans["note"].compute().tolist() == [long, "b"] and csv.field_size_limit() == before


def test_cells_are_split_as_the_csv_module_does():
    rng = random.Random(0)
    for _ in range(5000):
        sep = rng.choice(",\t|^ ]\\")
        row = "".join(rng.choices(['"', '"', sep, "a", " ", '"\n"'], k=rng.randrange(9))) + "\r\n"
        rows = list(csv.reader(io.StringIO(row, newline=""), delimiter=sep))
        if len(rows) == 1:
            assert split_cells(row, sep) == ([cell.strip() for cell in rows[0]] or [""]), row
