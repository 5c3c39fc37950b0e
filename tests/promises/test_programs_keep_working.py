"""Each JSON file here records what a commit or version offered. Add new ones; never edit one."""

import json
from pathlib import Path

import pytest
import surface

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
