"""Each `saved/config-N` holds a study's file as a release wrote it, with its rows and risks."""

import tomllib

import openpyxl
import pandas as pd
import pytest
from helpers import ROOT


@pytest.mark.parametrize(
    "folder", sorted((ROOT / "tests" / "saved").glob("config-*")), ids=lambda p: p.name
)
def test_it_gives_the_same_risks(cli, folder, tmp_path):
    flags = ["--config", folder / "config.toml", "--out", tmp_path, "--excel"]
    assert cli("run", folder / "rows.csv", *flags)[0] == 0
    now, then = pd.read_parquet(tmp_path / "predictions.parquet"), pd.read_csv(folder / "risks.csv")
    assert now["ref"].astype(int).tolist() == then["ref"].tolist()
    # A later release may fit a little better, but must read the study as the same one.
    assert now["scorecard"].tolist() == pytest.approx(then["scorecard"].tolist(), abs=0.02)
    stored, written = (
        tomllib.loads((each / "config.toml").read_text("utf-8")) for each in (folder, tmp_path)
    )
    assert stored.items() <= written.items()
    tables = {path.stem for path in (tmp_path / "tables").iterdir()}
    assert set(openpyxl.load_workbook(tmp_path / "tables.xlsx").sheetnames) == tables
