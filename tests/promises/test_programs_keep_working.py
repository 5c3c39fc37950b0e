"""Each JSON file here records what a commit or version offered. Add new ones; never edit one."""

import json
from pathlib import Path

import pandas as pd
import pytest
import surface
from helpers import ROOT
from pandas.testing import assert_frame_equal

import loan_analytics as la

RELEASES = [json.loads(path.read_text()) for path in sorted(Path(__file__).parent.glob("*.json"))]


def positional(parameters):
    return [each for each in parameters if each[1] == "POSITIONAL_OR_KEYWORD"]


@pytest.mark.parametrize("release", RELEASES)
def test_every_call_still_binds_as_it_did(release):
    today = surface.signatures()
    for name, then in release["signatures"].items():
        now = today[name]
        assert all(each in now for each in then), name
        assert positional(now)[: len(positional(then))] == positional(then), name
        assert all(default is not None for *_, default in (p for p in now if p not in then)), name


@pytest.mark.parametrize("release", RELEASES)
def test_every_flag_still_takes_what_it_did(release):
    today = surface.flags()
    for command, then in release["flags"].items():
        assert then.items() <= today[command].items(), command


@pytest.mark.parametrize("release", [each for each in RELEASES if "defaults" in each])
def test_every_flag_keeps_its_default(release):
    today = surface.defaults()
    for command, then in release["defaults"].items():
        assert then.items() <= today[command].items(), command


def test_results_keep_their_members_files_keys_and_columns(cli, tmp_path):
    today = surface.results(tmp_path, cli)
    for release in RELEASES:
        for name, then in release.get("results", {}).items():
            assert not set(then) - set(today[name]), name
            if name.endswith((".csv", ".parquet")):  # new columns go after the old ones
                assert today[name][: len(then)] == then, name


def test_the_command_and_the_function_give_the_same_study(cli, tmp_path):
    sample, typed, called = ROOT / "data" / "sample.csv", tmp_path / "typed", tmp_path / "called"
    flags = "--model scorecard --model knn --special-code DAYS_EMPLOYED=365243 --cutoff 0.1"
    assert cli("run", sample, *flags.split(), "--out", typed)[0] == 0
    options = {"special_codes": {"DAYS_EMPLOYED": 365243}, "cutoff": 0.1}
    la.run_study(la.read_loans(sample), models=["scorecard", "knn"], **options).save(called)
    assert (typed / "summary.json").read_text() == (called / "summary.json").read_text()
    for table in (typed / "tables").iterdir():
        assert table.read_text() == (called / "tables" / table.name).read_text(), table.name
    assert_frame_equal(
        *(pd.read_parquet(each / "predictions.parquet") for each in (typed, called)),
        check_dtype=False,
    )
