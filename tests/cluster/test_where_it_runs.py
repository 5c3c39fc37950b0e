"""Local clusters, in the places and set-ups where people put them."""

import json
import os
import subprocess
import sys
from pathlib import Path

import dask
import psutil
import pytest
from distributed import Client, LocalCluster
from helpers import INPUTS

import loan_analytics as la

LOANS = la.make_loans(100)


def counted():
    return la.default_rates(LOANS, "TARGET")["count"].sum()


def test_a_cluster_of_threads_listens_on_loopback():
    with la.connect(processes=False):
        assert counted() == 100
        listening = [each for each in psutil.Process().net_connections() if each.status == "LISTEN"]
        assert {each.laddr.ip for each in listening} == {"127.0.0.1"}


def test_a_cluster_that_scales_up_from_no_workers():
    options = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=0, processes=False, **options) as cluster, Client(cluster):
        cluster.adapt(minimum=0, maximum=1, interval="100ms", wait_count=30)
        with dask.config.set({"loan-analytics.worker-timeout": 30}):
            assert la.run_study(la.make_loans(500), models=["scorecard"]).summary["rows"] == 500


def test_dasks_own_setting_names_the_scheduler(scheduler):
    with dask.config.set({"scheduler-address": scheduler}):
        with la.connect() as client:
            assert client.scheduler.address == scheduler
        with la.connect(n_workers=0) as client:
            assert client.scheduler.address != scheduler
    with (
        dask.config.set({"scheduler-address": "nonsense://"}),
        pytest.raises(la.InputError, match="DASK_SCHEDULER_ADDRESS"),
    ):
        la.connect()


def test_a_failed_connection_leaves_dask_as_it_was(scheduler):
    with pytest.raises(la.InputError) as held:  # as a notebook holds its last error
        la.connect("nonsense://")
    with la.connect(scheduler):
        pass
    assert held and dask.config.get("scheduler", None) is None and counted() == 100


def test_our_own_cluster_replaces_a_frozen_worker(forked_workers):
    setting = "distributed.scheduler.worker-ttl"
    with la.connect(n_workers=0) as client:
        # It looks once in each such period, and a worker then has four seconds to end.
        assert 2 * client.cluster.scheduler.worker_ttl + 4 < 60
    # dask then looks each second, though it allows five of silence.
    with dask.config.set({setting: "1s"}), la.connect(n_workers=1) as client:
        (frozen,) = client.run(os.getpid).values()
        psutil.Process(frozen).suspend()
        assert counted() == 100 and not psutil.pid_exists(frozen)


CONSOLE_SCRIPT = [Path(sys.executable).with_name("loan-analytics")]


@pytest.mark.parametrize(
    ("command", "length"), [(CONSOLE_SCRIPT, 100), ([sys.executable, "-m", "loan_analytics"], 1)]
)
def test_stray_scripts_and_a_long_temporary_path(command, length, tmp_path, tmp_path_factory):
    """The length decides how workers start: a socket's name is short."""
    for name in "numbers", "random", "pickle", "pandas":
        (tmp_path / f"{name}.py").write_text("open('ran', 'w')")
    long = {"TMPDIR": str(tmp_path_factory.mktemp("x" * length))} if length > 1 else {}
    done = subprocess.run(
        [*command, "counts", INPUTS / "clean.csv", "--json", "--workers=1"],
        cwd=tmp_path,
        env=os.environ | long,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and json.loads(done.stdout)["rows"], done.stderr
    assert not (tmp_path / "ran").exists()


def test_kernels_run_where_no_cache_can_be_written(tmp_path):
    # A file in place of each folder stops root too.
    for name in "__pycache__", "home":
        (tmp_path / name).touch()
    (tmp_path / "job.py").write_text(
        "from loan_analytics.core.compiled import kernel\nprint(kernel(lambda x: x + 1)(1))"
    )
    homeless = {name: str(tmp_path / "home") for name in ("HOME", "XDG_CACHE_HOME")}
    environment = os.environ | homeless | {"NUMBA_CACHE_DIR": ""}
    assert subprocess.check_output([sys.executable, tmp_path / "job.py"], env=environment) == b"2\n"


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
