"""Each command as a user types it: in a process of its own, with no --scheduler."""

import os
import subprocess
import sys
from contextlib import ExitStack

import pytest
from helpers import INPUTS, ROOT

from loan_analytics.cli import _prepare_cluster, main
from loan_analytics.cli.commands import COMMANDS
from loan_analytics.cli.flags import build_parser, options_from

SAVED = ROOT / "tests" / "saved" / "version-1-coded"
LIFETIME = SAVED.with_name("version-2-lifetime")
TERMS = ["--age=3", "--balance=100", "--remaining=24", "--lgd=0.4", "--rate=rate", "--out=out"]
OFFER = ["--amount=100", "--term=24", "--cost-of-funds=0.05", "--lgd=0.4", "--out=out"]
CASES = {
    "counts": ([INPUTS / "clean.csv"], "TUESDAY\t5"),
    "run": ([ROOT / "data" / "sample.csv", "--out=out", "--model=scorecard"], "2,000 rows"),
    "demo": ([], "SYNTHETIC"),
    "score": ([SAVED / "run-knn.model", SAVED / "rows.csv", "--out=scores.csv"], "Scored 60"),
    "bayes": ([INPUTS / "clean.csv", "--text=WEEKDAY_APPR_PROCESS_START"], "Distinct words: 4"),
    "export": ([SAVED / "run-scorecard.model", "--out=card.sql", "--dialect=sqlite"], "Exported"),
    "lifetime": ([ROOT / "data" / "sample.csv", "--age=CNT_CHILDREN", "--out=out"], "test loans"),
    "forecast": ([LIFETIME / "lifetime-scorecard.model", LIFETIME / "rows.csv", *TERMS], "1,200"),
    "price": ([LIFETIME / "lifetime-scorecard.model", LIFETIME / "rows.csv", *OFFER], "1,200"),
}
RUN_BY_THEIR_OWN_TESTS = {"portfolio", "validate"}


@pytest.mark.parametrize("command", sorted(COMMANDS.keys() - RUN_BY_THEIR_OWN_TESTS))
def test_a_command_runs_in_a_process_of_its_own(command, tmp_path):
    arguments, printed = CASES[command]
    call = [sys.executable, "-m", "loan_analytics", command, *arguments]
    done = subprocess.run(call, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and printed in done.stdout, done.stderr
    assert all(line.startswith(("Note: ", "Warning: ")) for line in done.stderr.splitlines())
    if command == "demo":
        assert "Synthetic data" in (tmp_path / "demo-out" / "report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("arguments", "starts"),
    [
        ("run small.csv", False),
        ("run small.csv --config=plain.toml", False),
        ("run small.csv --config=joins.toml", True),
        ("run small.csv --labels=large.csv", True),
        ("run small.csv --workers=1", True),
        ("run small.csv large.csv", True),
        ("run .", True),
        ("score plain.toml small.csv", False),
        ("score plain.toml small.csv --history=earlier=large.csv", True),
    ],
)
def test_only_small_files_need_no_cluster(arguments, starts, write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (
        write("a", "small.csv"),
        write("seed = 1", "plain.toml"),
        write("labels = 'large.csv'", "joins.toml"),
    )
    os.truncate(write("", "large.csv"), 10**8)
    started = []
    monkeypatch.setattr("loan_analytics.cli.head_start", started.append)
    flags = build_parser().parse_args([*arguments.split(), "--out=out"])
    with ExitStack() as stack:
        _prepare_cluster(flags, options_from(flags), stack, own_process=True)
    assert bool(started) == starts


@pytest.mark.usefixtures("blank_charts")
def test_a_small_study_is_the_same_with_no_cluster(cli, loans_csv, tmp_path, monkeypatch):
    study = ["run", str(loans_csv), "--model=scorecard", "--out"]
    assert cli(*study, tmp_path / "with")[0] == 0
    monkeypatch.setattr("loan_analytics.connect", None)
    assert main([*study, str(tmp_path / "without")]) == 0
    for name in "summary.json", "predictions.parquet", "models/scorecard.model":
        assert (tmp_path / "with" / name).read_bytes() == (tmp_path / "without" / name).read_bytes()
