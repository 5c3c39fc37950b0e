"""A scheduler and workers in processes of their own, as on a real cluster."""

import json
import os
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest
from waiting import has_ended, until

# Runs `dask` for each line of its input, in a fork, which spares each run seconds of imports.
LAUNCHER = """
import json, os, signal, sys, tempfile
import dask.cli, distributed.cli.dask_scheduler, distributed.cli.dask_worker
import loan_analytics.cli.warm_worker, sklearn.base

signal.signal(signal.SIGCHLD, signal.SIG_IGN)
for line in sys.stdin:
    folder, environment, arguments = json.loads(line)
    if child := os.fork():
        print(child, flush=True)
        continue
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.dup2(2, 1)
    os.chdir(folder)
    os.environ.update(environment, TMPDIR=folder)
    tempfile.tempdir, sys.argv = None, ["dask", *arguments]
    dask.cli.run_cli()
"""
LOOPBACK = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]


class Cluster:
    """`dask scheduler` and `dask worker` on loopback, each with a temporary folder of its own."""

    def __init__(self, launcher, folder):
        self.launcher, self.folder, self.started, self.workers = launcher, folder, [], []
        file = folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port=0", f"--scheduler-file={file}")
        until(lambda: file.exists() and file.read_text().strip().endswith("}"))
        self.address = json.loads(file.read_text())["address"]

    def _start(self, *arguments):
        own = self.folder / f"process-{len(self.started)}"
        own.mkdir()
        order = [str(own), dict(os.environ), [*arguments, *LOOPBACK]]
        print(json.dumps(order), file=self.launcher.stdin, flush=True)
        self.started.append(psutil.Process(int(self.launcher.stdout.readline())))
        return self.started[-1]

    def add_worker(self, *flags):
        worker = self._start("worker", self.address, "--nthreads=1", "--no-nanny", *flags)
        self.workers.append(worker)

    def replace_workers(self, count):
        self.kill(*self.workers[:count])
        del self.workers[:count]
        for _ in range(count):
            self.add_worker()

    def kill(self, *processes):
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        until(lambda: all(map(has_ended, processes)))


@pytest.fixture(scope="session")
def launcher():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    frugal = {
        "OMP_NUM_THREADS": "1",
        # By default these wake every process fifty times a second or more.
        "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
        "DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL": "500ms",
    }
    command = [sys.executable, "-c", LAUNCHER]
    with subprocess.Popen(command, env=os.environ | frugal, text=True, **pipes) as process:
        yield process


@pytest.fixture
def cluster(launcher, tmp_path_factory):
    cluster = Cluster(launcher, tmp_path_factory.mktemp("cluster"))
    yield cluster
    cluster.kill(*cluster.started)
