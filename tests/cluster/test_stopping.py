"""A command that is stopped, or cannot write, leaves nothing behind."""

import gzip
import os
import pty
import signal
import subprocess
import sys
import time

import psutil
import pytest
from helpers import ROOT
from waiting import has_ended, until

from loan_analytics.core.output import whole_folder

COMMAND = [sys.executable, "-m", "loan_analytics"]
SAVED = ROOT / "tests" / "saved" / "version-1-coded"


def test_a_hang_up_leaves_no_draft_and_no_unpacked_copy(tmp_path):
    header, rows = (SAVED / "rows.csv").read_bytes().split(b"\n", 1)
    (tmp_path / "in.csv.gz").write_bytes(gzip.compress(header + b"\n" + rows * 300, 1))
    out, temporary = tmp_path / "out", tmp_path / "tmp"
    out.mkdir(), temporary.mkdir()
    command = [*COMMAND, "score", SAVED / "run-scorecard.model", "in.csv.gz", "--out=out/s.csv"]
    ours, theirs = pty.openpty()
    process = psutil.Popen(
        [*command, "--blocksize=50kB", "--workers=1"],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(temporary)},
        stderr=theirs,
        start_new_session=True,
    )
    until(lambda: list(out.iterdir()))
    family = process.children(recursive=True)
    os.close(ours), os.close(theirs)
    for _ in range(2):  # from the terminal, and from the shell
        os.killpg(process.pid, signal.SIGHUP)
        time.sleep(0.02)
    assert process.wait(60) == 130
    assert until(lambda: all(map(has_ended, family)), 20)
    assert not list(out.iterdir())
    assert not [path for path in temporary.rglob("*") if path.is_file() and path.stat().st_size]


def an_earlier_study(folder):
    with whole_folder(folder, "study") as draft:
        (draft / "summary.json").write_text("earlier")
    return {path.name: path.read_text() for path in folder.iterdir()}


@pytest.mark.parametrize("wait", [0, 3])
def test_ctrl_c_leaves_no_process_and_the_earlier_result(tmp_path, wait):
    before = an_earlier_study(tmp_path)
    command = [*COMMAND, "demo", "--out", tmp_path]
    process = psutil.Popen(command, start_new_session=True, stderr=subprocess.PIPE, text=True)
    until(lambda: len(process.children(recursive=True)) >= 2)
    time.sleep(wait)
    family = process.children(recursive=True)
    os.killpg(process.pid, signal.SIGINT)  # as a terminal does
    errors = process.communicate(timeout=60)[1]
    assert process.returncode == 130 and errors.strip() == "loan-analytics: stopped."
    assert until(lambda: all(map(has_ended, family)), 20)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == before


def test_a_full_disk_leaves_the_earlier_result(scheduler, loans_csv, tmp_path):
    before = an_earlier_study(tmp_path)
    # A limit on the size of files makes writes fail part way, as a full disk does.
    limited = "import resource as r, runpy; r.setrlimit(r.RLIMIT_FSIZE, (10**6, 10**6))\n"
    limited += "runpy.run_module('loan_analytics')"
    command = [sys.executable, "-c", limited, "run", loans_csv, "--out", tmp_path, "--model=knn"]
    result = subprocess.run([*command, "--scheduler", scheduler], capture_output=True, text=True)
    assert (
        result.returncode == 1 and result.stderr.count("\n") == 1 and "too large" in result.stderr
    )
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
@pytest.mark.parametrize(
    "place",
    [
        "exec('stop()')",  # as dataclasses and named tuples are made
        "type('A', (), {'field': type('Field', (), {'__set_name__': stop})()})",
        "try: stop()\n    except BaseException: raise ImportError('as C extensions do')",
        "try: stop()\n    except BaseException: raise OSError('from the cleaning')",
        "try: stop()\n    except BaseException: pass\n    work()",
        "try: stop()\n    except BaseException: pass\n    raise ImportError('with no cause')",
        "type('A', (), {'__del__': stop})()\n    work()",
    ],
)
def test_a_stop_ends_alike_wherever_it_falls(tmp_path, name, place):
    (tmp_path / "stopped.py").write_text(
        "import signal, time\n"
        "from loan_analytics.cli import main\n"
        "from loan_analytics.cli.commands import COMMANDS\n"
        f"def stop(*_): signal.raise_signal(signal.{name})\n"
        "def work(): [time.sleep(0.01) for _ in range(1000)]\n"
        f"def run(*given):\n    {place}\n"
        "COMMANDS['export'] = COMMANDS['export']._replace(run=run)\n"
        "raise SystemExit(main())\n"
    )
    command = [sys.executable, "-m", "stopped", "export", "a.model", "--out=a.sql"]
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (result.returncode, result.stderr.strip()) == (130, "loan-analytics: stopped.")
