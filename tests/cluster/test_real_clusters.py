"""Schedulers and workers started separately, as on a real cluster, and what goes wrong there."""

import gc
import gzip
import json
import os
import re
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress

import dask
import pandas as pd
import psutil
import pytest
from distributed import Client, get_task_stream
from helpers import ROOT, partitioned

import loan_analytics as la
from loan_analytics.cli import main
from loan_analytics.cluster import computing
from loan_analytics.errors import ClusterError
from loan_analytics.models.neighbours import search as neighbours

COMMAND = [sys.executable, "-m", "loan_analytics"]
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return result


class Cluster:
    """`dask scheduler` and `dask worker` on loopback, each with a temporary folder of its own."""

    def __init__(self, folder):
        self.folder, self.started, self.workers = folder, [], []
        file = folder / "scheduler.json"
        self._start("scheduler", "--port=0", f"--scheduler-file={file}")
        until(lambda: file.exists() and file.read_text().strip().endswith("}"))
        self.address = json.loads(file.read_text())["address"]

    def _start(self, *arguments, **environment):
        own = self.folder / f"process-{len(self.started)}"
        own.mkdir()
        command = [sys.executable, "-m", "dask", *arguments, "--host=127.0.0.1", "--no-dashboard"]
        command.append("--dashboard-address=127.0.0.1:0")
        environment = os.environ | {"TMPDIR": str(own)} | environment
        self.started.append(subprocess.Popen(command, cwd=own, env=environment, **QUIET))
        return self.started[-1]

    def add_worker(self, **environment):
        self.workers.append(
            self._start("worker", self.address, "--nthreads=1", "--no-nanny", **environment)
        )

    def replace_workers(self, count):
        for worker in self.workers[:count]:
            worker.kill()
            worker.wait()
            self.workers.remove(worker)
            self.add_worker()

    def close(self):
        for process in self.started:
            process.kill()
            process.wait()


@pytest.fixture
def cluster(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("cluster"))
    yield cluster
    cluster.close()


def after_calls(monkeypatch, owner, name, calls, action):
    """Run `action` after the function's calls with these numbers. Returns those still due."""
    original, made, due = getattr(owner, name), [], dict(calls)

    def wrapped(*args, **kwargs):
        result = original(*args, **kwargs)
        made.append(1)
        if len(made) in due:
            action(due.pop(len(made)))
        return result

    monkeypatch.setattr(owner, name, wrapped)
    return due


def test_run_and_score_outlast_killed_workers(cluster, loans_csv, tmp_path, monkeypatch):
    packed = tmp_path / "loans.csv.gz"
    packed.write_bytes(gzip.compress(loans_csv.read_bytes()))
    shared = ["--scheduler", cluster.address, "--blocksize", "300kB"]

    def job(name, *command):
        assert main([*map(str, command), str(packed), "--out", str(tmp_path / name), *shared]) == 0

    cluster.add_worker()  # the job starts before either has joined
    cluster.add_worker()
    job("calm", "run")
    model = tmp_path / "calm" / "models" / "knn.model"
    job("calm.csv", "score", model)

    # Kill one or both between steps, and both just after the training array is scattered.
    with monkeypatch.context() as patch:
        due = [
            after_calls(
                patch,
                computing,
                "_gather",
                {1: 2, 5: 1, 11: 2, 24: 1, 33: 2},
                cluster.replace_workers,
            ),
            after_calls(patch, neighbours, "share", {1: 2}, cluster.replace_workers),
        ]
        job("rough", "run")
    due.append(after_calls(monkeypatch, neighbours, "share", {2: 2}, cluster.replace_workers))
    due.append(after_calls(monkeypatch, computing, "_gather", {2: 2}, cluster.replace_workers))
    job("rough.csv", "score", model)

    assert not any(due)
    for name in ("/summary.json", "/predictions.parquet", "/models/knn.model", ".csv"):
        assert (tmp_path / f"rough{name}").read_bytes() == (tmp_path / f"calm{name}").read_bytes()


def test_no_workers_late_workers_and_a_death_in_mid_task(cluster, xy):
    X, y = xy[0].select_dtypes("number"), xy[1]
    model = la.KNNClassifier().fit(X, y)
    expected = model.score(X, y)
    with Client(cluster.address) as client:
        with (
            dask.config.set({"loan-analytics.worker-timeout": 1}),
            pytest.raises(ClusterError, match="no worker"),
        ):
            model.score(partitioned(X), partitioned(y))
        made_early = model.predict(partitioned(X))
        cluster.add_worker()
        assert (made_early.compute() == y).mean() == expected

        shares = [n / 40 for n in range(1, 40)]
        slow = partitioned(X, shares).map_partitions(
            lambda block: time.sleep(0.4) or block, meta=X[:0]
        )
        threading.Timer(1, cluster.add_worker).start()
        with get_task_stream(client) as tasks:
            assert model.score(slow, partitioned(y, shares)) == expected
        assert len({task["worker"] for task in tasks.data if "last_shard" in str(task["key"])}) == 2

        killer = threading.Timer(2, cluster.replace_workers, [2])
        killer.start()
        assert model.score(slow, partitioned(y, shares)) == expected
        killer.join()


def test_retries_are_bounded(cluster, xy, monkeypatch):
    monkeypatch.setattr(computing, "ATTEMPTS", 2)
    X, y = xy[0][["AMT_CREDIT"]], xy[1]
    model = la.KNNClassifier().fit(X, y)
    cluster.add_worker()
    with la.connect(cluster.address):
        due = after_calls(monkeypatch, neighbours, "share", {2: 1, 4: 1}, cluster.replace_workers)
        with pytest.raises(ClusterError, match="2 times"):
            model.score(partitioned(X), partitioned(y))
    assert not due


@pytest.mark.parametrize(
    ("source", "message"),
    [("__version__ = '0.0.1'", "has loan_analytics 0.0.1"), ("raise ImportError", "cannot import")],
)
def test_a_worker_with_another_version(cluster, tmp_path, source, message):
    (tmp_path / "loan_analytics.py").write_text(source)
    cluster.add_worker(PYTHONPATH=str(tmp_path))
    with Client(cluster.address), pytest.raises(la.InputError, match=f"Worker .* {message}"):
        la.run_study(la.make_loans(100))


def test_the_script_in_the_docs_reads_from_s3(cluster, loans_csv, tmp_path, monkeypatch):
    import s3fs
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    settings = {
        "AWS_ENDPOINT_URL": "http://{}:{}".format(*server.get_host_and_port()),
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_PROXY": "127.0.0.1",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    try:
        cluster.add_worker()
        storage = s3fs.S3FileSystem(skip_instance_cache=True)
        storage.mkdir("book")
        storage.put(str(loans_csv), "book/loans.csv")
        script = re.search(
            r"```python\n(.*?)```", (ROOT / "docs" / "clusters.md").read_text(), re.S
        )[1]
        (tmp_path / "job.py").write_text(script)
        subprocess.run(
            [sys.executable, "job.py", cluster.address, "s3://book/*.csv"], cwd=tmp_path, check=True
        )
        assert json.loads((tmp_path / "out" / "summary.json").read_text())["rows"] == 4000

        storage.pipe("book/loans.gz", gzip.compress(loans_csv.read_bytes()))
        options = {"key": "dummy", "secret": "dummy", "endpoint_url": settings["AWS_ENDPOINT_URL"]}
        with la.connect(cluster.address):
            loans = la.read_loans("s3://book/loans.gz", storage_options=options, blocksize="300kB")
            assert loans["AMT_CREDIT"].sum().compute() == pd.read_csv(loans_csv)["AMT_CREDIT"].sum()
            with pytest.raises(la.InputError, match="No such file"):
                la.read_loans("s3://book/other.csv", storage_options=options)
    finally:
        server.stop()


def test_repeating_a_cell_leaves_nothing_on_the_workers(client, loans):
    def held():
        return sum(client.run(lambda dask_worker: len(dask_worker.data)).values())

    lazy = partitioned(loans[["AMT_CREDIT", "DAYS_BIRTH", "TARGET"]], [0.5])
    X, y = lazy.drop(columns="TARGET"), lazy["TARGET"]
    gc.collect()
    gc.disable()  # nothing may wait for a cycle collection
    try:
        for _ in range(20):
            risk = la.KNNClassifier().fit(X, y).predict_proba(X)["1"]
            la.evaluate(y, risk)
        del risk
        study = la.run_study(lazy)
        assert until(lambda: held() == 0, 10) and study.summary["rows"] == 4000
    finally:
        gc.enable()


def test_a_script_needs_no_main_guard_and_listens_on_loopback(tmp_path):
    (tmp_path / "job.py").write_text(
        """
import os, psutil
import loan_analytics as la
print("started", flush=True)
before = os.environ.get("OMP_NUM_THREADS")
with la.connect(n_workers=1) as client:
    client.restart()
    print(la.default_counts(la.make_loans(50)).compute().sum())
    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    print({c.laddr.ip for p in family for c in p.net_connections() if c.status == "LISTEN"})
print(before == os.environ.get("OMP_NUM_THREADS"), client.cluster.status.name)
"""
    )
    printed = subprocess.check_output(
        [sys.executable, "job.py"], cwd=tmp_path, text=True, timeout=120
    )
    assert printed.splitlines() == ["started", "50", "{'127.0.0.1'}", "True closed"]


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


@pytest.mark.parametrize("wait", [0, 3])
def test_ctrl_c_leaves_no_process_and_the_earlier_result(tmp_path, wait):
    (tmp_path / "summary.json").write_text("earlier")
    command = [*COMMAND, "demo", "--out", tmp_path]
    process = psutil.Popen(command, start_new_session=True, stderr=subprocess.PIPE, text=True)
    until(lambda: len(process.children(recursive=True)) >= 2)
    time.sleep(wait)
    family = process.children(recursive=True)
    os.killpg(process.pid, signal.SIGINT)  # as a terminal does
    errors = process.communicate(timeout=60)[1]
    assert process.returncode == 130 and errors.strip() == "loan-analytics: stopped."
    assert until(lambda: all(map(has_ended, family)), 20)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [
        ("summary.json", "earlier")
    ]


def test_a_full_disk_leaves_the_earlier_result(scheduler, loans_csv, tmp_path):
    (tmp_path / "summary.json").write_text("earlier")
    # A limit on the size of files makes writes fail part way, as a full disk does.
    limited = "import resource as r, runpy; r.setrlimit(r.RLIMIT_FSIZE, (10**6, 10**6))\n"
    limited += "runpy.run_module('loan_analytics')"
    command = [sys.executable, "-c", limited, "run", loans_csv, "--out", tmp_path, "--model=knn"]
    result = subprocess.run([*command, "--scheduler", scheduler], capture_output=True, text=True)
    assert (
        result.returncode == 1 and result.stderr.count("\n") == 1 and "too large" in result.stderr
    )
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [
        ("summary.json", "earlier")
    ]
