import dask.dataframe as dd
import pandas as pd
import pytest

import loan_analytics as la
from loan_analytics.cluster.computing import persist
from loan_analytics.cluster.dask_internals import origin_of

EXTRA = pd.DataFrame({"ref": [1, 2, 3], "extra": 1.0})


@pytest.fixture
def read(write):
    return la.read_loans(write("ref,days,y\n1,5,0\n2,999,1\n3,7,0\n"))


STEPS = {
    "merge": lambda frame: frame.merge(EXTRA, on="ref"),
    "merge from the right": lambda frame: dd.from_pandas(EXTRA, 2).merge(frame, on="ref"),
    "join": lambda frame: frame.join(EXTRA[["extra"]]),
    "concat": lambda frame: dd.concat([dd.from_pandas(EXTRA, 1), frame]),
    "filter": lambda frame: (joined := frame.merge(EXTRA, on="ref"))[joined.extra > 0],
    "split": lambda frame: la.train_test_split(frame.merge(EXTRA, on="ref"), key="ref")[0],
    "label": lambda frame: la.label_defaults(frame.merge(EXTRA, on="ref"), target="y", bad=1),
    "persist, then merge": lambda frame: frame.persist().merge(EXTRA, on="ref"),
}


@pytest.mark.parametrize("step", STEPS)
def test_the_origin_outlives(read, step):
    origin = origin_of(STEPS[step](read))
    assert origin == origin_of(read) and origin["files"]


def test_several_sources_are_merged(read, write):
    other = la.read_loans(write("ref,days\n4,-1\n", "b.csv"))
    origin = origin_of(dd.concat([read, other, read]))
    assert origin["files"] == origin_of(read)["files"] + origin_of(other)["files"]
    assert origin_of(EXTRA) == {} and "synthetic" in origin_of(
        la.make_loans(5).head(2, compute=False)
    )


def test_our_own_persist_keeps_the_origin_of_a_join(read):
    assert origin_of(persist(read.merge(EXTRA, on="ref"))[0]) == origin_of(read)
