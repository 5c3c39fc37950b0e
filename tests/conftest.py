import gc
import logging
import os
import signal
from unittest import mock

import dask
import distributed  # noqa: F401  (first imported inside `config.set`, it would lose its defaults)
import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, settings
from threadpoolctl import threadpool_limits

import loan_analytics as la
from loan_analytics.cluster.head_start import ALLOCATOR, head_start
from loan_analytics.core.notes import current_notes
from loan_analytics.reading.sources import Source

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=30,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_configure():
    """Set up this process, and those that it starts, for sharing few cores."""
    # Idle BLAS threads spin, on the cores that other tests need.
    os.environ.update(ALLOCATOR, OPENBLAS_NUM_THREADS="1")
    threadpool_limits(1, "blas")
    gc.set_threshold(100_000)
    # A shell starts a background job deaf to Ctrl-C, which the commands under test would inherit.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_finish():
    gc.freeze()  # the modules stay, so no garbage collection need search them


@pytest.fixture(scope="session")
def fork_settings():
    """dask's settings for forking workers from one process, which has done their imports."""
    with mock.patch.dict(os.environ):
        head_start(["loan_analytics.cli.warm_worker"])
        method = os.environ.get("DASK_DISTRIBUTED__WORKER__MULTIPROCESSING_METHOD", "spawn")
    return {"distributed.worker.multiprocessing-method": method}


@pytest.fixture
def forked_workers(fork_settings):
    """For a test that needs a cluster of its own: `la.connect()` starts one at little cost."""
    with dask.config.set(fork_settings):
        yield


@pytest.fixture(scope="session")
def scheduler(fork_settings):
    """The address of one multi-process cluster that the tests share."""
    with dask.config.set(fork_settings):
        client = la.connect(n_workers=2, set_as_default=False)
    with client:
        yield client.scheduler.address


@pytest.fixture(autouse=True)
def no_client_is_left_behind():
    """Blame the test that leaves one, and spare those that follow."""
    yield
    left = dask.config.config.pop("scheduler", None)
    assert left is None
    assert current_notes.get() is None and not logging.root.manager.disable


@pytest.fixture
def client(scheduler):
    with la.connect(scheduler) as client:
        yield client


@pytest.fixture(scope="session")
def loans():
    return la.make_loans(4000, seed=1).compute(scheduler="sync")


@pytest.fixture(scope="session")
def xy(loans):
    return loans.drop(columns=["SK_ID_CURR", "TARGET"]), loans["TARGET"]


@pytest.fixture
def book():
    """A few columns of each type, each with a strong link to default."""
    rng, rows = np.random.default_rng(1), 4000
    table = pd.DataFrame(
        {
            "rate": rng.integers(50, 250, rows) / 10,
            "employed": rng.integers(0, 9000, rows).astype(float),
            "home": rng.choice(["Rent", "Own", "Hypothèque"], rows),
            "branch": rng.choice(["01", "02", "03"], rows),
            "guarantor": rng.random(rows) < 0.4,
        }
    )
    odds = (table["rate"] - 15) / 5 - table["employed"] / 4000 - table["guarantor"]
    odds += table["home"].map({"Rent": 1, "Own": 0, "Hypothèque": -1}) + (table["branch"] == "03")
    return table, pd.Series(rng.random(rows) < 1 / (1 + np.exp(-odds))).astype(int)


@pytest.fixture(scope="session")
def loans_csv(loans, tmp_path_factory):
    path = tmp_path_factory.mktemp("loans") / "loans.csv"
    loans.to_csv(path, index=False)
    return path


@pytest.fixture
def write(tmp_path):
    def write(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def blank_charts(monkeypatch):
    """For a test that saves reports and never looks at them: rendering is half a small job."""
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *args, **kwargs: None)


@pytest.fixture
def computes():
    """A list that gains an entry for each compute."""
    calls = []

    def counting(*args, **kwargs):
        calls.append(1)
        return dask.get(*args, **kwargs)

    with dask.config.set(scheduler=counting):
        yield calls


@pytest.fixture
def reads(monkeypatch):
    """A list that gains the length of each read from a file, in this process."""
    lengths, read = [], Source.read

    def counting(*args, **kwargs):
        lengths.append(len(data := read(*args, **kwargs)))
        return data

    monkeypatch.setattr(Source, "read", counting)
    return lengths


@pytest.fixture
def cli(scheduler, capsys):
    """Run a command in this process, on the shared cluster: exit status, output and errors."""
    from loan_analytics.cli import main

    def run(*arguments):
        cluster = [] if arguments[0] == "export" else ["--scheduler", scheduler]
        try:
            status = main([*map(str, arguments), *cluster])
        except SystemExit as stop:
            status = stop.code
        return (status, *capsys.readouterr())

    return run
