"""Each command as a user types it: in a process of its own, with no --scheduler."""

import pkgutil
import subprocess
import sys

import pytest
from helpers import INPUTS, ROOT

from loan_analytics.cli import commands

SAVED = ROOT / "tests" / "saved" / "version-1-coded"
CASES = {
    "counts": ([INPUTS / "clean.csv"], "TUESDAY\t5"),
    "run": ([ROOT / "data" / "sample.csv", "--out=out", "--model=scorecard"], "2,000 rows"),
    "demo": ([], "SYNTHETIC"),
    "score": ([SAVED / "run-knn.model", SAVED / "rows.csv", "--out=scores.csv"], "Scored 60"),
    "bayes": ([INPUTS / "clean.csv", "--text=WEEKDAY_APPR_PROCESS_START"], "Distinct words: 4"),
    "export": ([SAVED / "run-scorecard.model", "--out=card.sql", "--dialect=sqlite"], "Exported"),
}
RUN_BY_THEIR_OWN_TESTS = {"portfolio", "validate"}
COMMANDS = {each.name for each in pkgutil.iter_modules(commands.__path__)}


@pytest.mark.parametrize("command", sorted(COMMANDS - RUN_BY_THEIR_OWN_TESTS))
def test_a_command_runs_in_a_process_of_its_own(command, tmp_path):
    arguments, printed = CASES[command]
    call = [sys.executable, "-m", "loan_analytics", command, *arguments]
    done = subprocess.run(call, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and printed in done.stdout, done.stderr
    assert all(line.startswith("Note: ") for line in done.stderr.splitlines())
    if command == "demo":
        assert "Synthetic data" in (tmp_path / "demo-out" / "report.html").read_text("utf-8")
