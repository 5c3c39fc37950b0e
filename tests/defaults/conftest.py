import pytest


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch, forked_workers, blank_charts):
    monkeypatch.chdir(tmp_path)
