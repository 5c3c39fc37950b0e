"""A change in dask's private expressions must stop the work, and never switch a guard off."""

import pickle
from functools import partial
from weakref import WeakValueDictionary

import dask.dataframe as dd
import pandas as pd
import pytest
from dask.dataframe.dask_expr import _expr, _merge, _shuffle

import loan_analytics as la
from loan_analytics.cluster import dask_internals
from loan_analytics.cluster.computing import compute, persist, stream
from loan_analytics.cluster.partitions import as_lazy
from loan_analytics.core.errors import ClusterError

TABLE = pd.DataFrame({"ref": range(8), "rate": range(8), "TARGET": [0, 1] * 4})


@pytest.fixture
def first_use():
    dask_internals.check_assumptions.cache_clear()
    yield
    dask_internals.check_assumptions.cache_clear()


@pytest.mark.parametrize(
    "kind",
    [
        _shuffle.TaskShuffle,
        _shuffle.DiskShuffle,
        _shuffle.P2PShuffle,
        _shuffle.SortValues,
        _merge.HashJoinP2P,
        _expr._DelayedExpr,
    ],
    ids=lambda kind: kind.__name__,
)
def test_a_renamed_class_is_an_error_each_time(first_use, request, kind):
    request.addfinalizer(partial(setattr, kind, "__name__", kind.__name__))
    kind.__name__ = "Renamed"
    for _ in range(2):
        with pytest.raises(ClusterError, match="cannot work safely with dask"):
            la.train_test_split(dd.from_pandas(TABLE, 2).shuffle("ref"))


def test_tuning_that_cannot_be_kept_off_is_an_error(first_use, monkeypatch):
    monkeypatch.delattr(dask_internals._Untuned, "rewrite")
    with pytest.raises(ClusterError, match="tuning"):
        la.MinMaxScaler().fit(dd.from_pandas(TABLE, 2))


def lengths(frame):
    return [len(block) for block in stream(lambda: frame)]


@pytest.mark.parametrize("on_cluster", [False, True])
def test_parquet_files_stay_apart_whichever_columns_are_used(request, tmp_path, on_cluster):
    if on_cluster:
        request.getfixturevalue("client")
    dd.from_pandas(TABLE.assign(a=1, b=2, c=3), 4).to_parquet(tmp_path)
    narrow = dd.read_parquet(tmp_path)[["ref"]] + 0
    assert narrow.optimize().npartitions < 4  # as dask would have it
    assert compute(lambda: narrow.map_partitions(len)).tolist() == [2, 2, 2, 2]
    assert lengths(narrow) == lengths(*persist(narrow)) == [2, 2, 2, 2]
    assert lengths(persist(narrow, narrow + 1)[1]) == [2, 2, 2, 2]


def test_objects_are_not_turned_into_text():
    mixed = pd.DataFrame({"value": [1, "a", 2.5]})
    assert as_lazy(mixed).compute()["value"].tolist() == [1, "a", 2.5]


@pytest.mark.parametrize("by_the_scheduler", [False, True])
def test_another_thread_may_drop_a_step_while_it_is_made_again(monkeypatch, by_the_scheduler):
    frame = dd.from_pandas(TABLE, 2)
    held = []

    class DropsWhatItFinds(WeakValueDictionary):
        def __contains__(self, name):
            found = super().__contains__(name)
            held.clear()
            return found

    monkeypatch.setattr(_expr.Abs, "_instances", DropsWhatItFinds(), raising=False)
    held.append(_expr.Abs(frame.expr))
    name, sent = held[0]._name, pickle.dumps(held[0])
    again = pickle.loads(sent) if by_the_scheduler else _expr.Abs(frame.expr)
    assert (again._name, held) == (name, [])
