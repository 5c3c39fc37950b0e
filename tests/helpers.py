import io
import os
import re
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import dask
import dask.dataframe as dd
import numpy as np
import pytest
from hypothesis import strategies as st

from loan_analytics import InputError
from loan_analytics.cli import main
from loan_analytics.core.notes import collect_notes

ROOT = Path(__file__).parents[1]
INPUTS = ROOT / "tests" / "inputs"
REAL = ROOT.parent / "shared" / "data"
needs_real_data = pytest.mark.skipif(
    not REAL.is_dir(), reason="the real tables have no open licence, and ../shared/data is absent"
)

# Where to cut, as shares of the rows. Repeats and the ends give empty partitions.
cuts = st.lists(st.sampled_from([0, 0.1, 0.33, 0.5, 0.9, 1]), max_size=4).map(sorted)


def partitioned(frame, shares=(0, 0.3, 0.3, 0.8)):
    bounds = [0, *(int(share * len(frame)) for share in shares), len(frame)]
    parts = [dask.delayed(frame.iloc[start:end]) for start, end in pairwise(bounds)]
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_delayed(parts, meta=frame.iloc[:0])


def brute_force(train, queries, k):
    squares = np.zeros((len(queries), len(train)))
    for column in range(train.shape[1]):
        squares += (queries[:, column, None] - train[:, column]) ** 2
    rows = np.argsort(squares, axis=1, kind="stable")[:, :k]
    return np.sqrt(np.take_along_axis(squares, rows, axis=1)), rows


def port_of(server):
    if not (port := os.environ.get(f"TEST_{server.upper()}_PORT")):
        pytest.skip(f"no {server} server: `.ci/databases` starts one and sets TEST_*_PORT")
    return int(port)


@contextmanager
def refused(code, naming=None):
    """Expect an `InputError` of this kind, whose message names a column, value or line."""
    with pytest.raises(InputError, match=naming) as caught:
        yield caught
    assert caught.value.code == code


@contextmanager
def told(match):
    """Expect a note that matches. Outside a job, a routine one goes to the log."""
    with collect_notes() as notes:
        yield notes
    assert any(re.search(match, note.with_examples) for note in notes), list(notes)


def command(line, *more):
    """Run a command in this process. Small files need no cluster."""
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as errors:
        status = main([*line.split(), *more])
    return SimpleNamespace(returncode=status, stdout=out.getvalue(), stderr=errors.getvalue())
