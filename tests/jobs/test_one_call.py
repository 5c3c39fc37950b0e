"""Every job takes paths or a frame, and a config, and gives the one `Result`."""

import json

import pandas as pd
import pytest
from helpers import ROOT, refused
from matplotlib.figure import Figure

import loan_analytics as la

DATA, LIFETIME = ROOT / "data", ROOT / "tests" / "saved" / "version-2-lifetime"
JOBS = {
    "run_study": (DATA / "sample.csv", {"models": "scorecard", "features": ["DAYS_BIRTH"]}),
    "validate": (DATA / "sample.csv", {"risk": "REGION_POPULATION_RELATIVE"}),
    "run_portfolio": (
        DATA / "tape.csv",
        {"id": "loan_id", "month": "month", "status": "status", "bad_from": 3, "closed": "C"},
    ),
    "run_lifetime": (DATA / "sample.csv", {"age": "CNT_CHILDREN", "features": ["DAYS_BIRTH"]}),
    "run_forecast": (LIFETIME / "rows.csv", {"age": 3, "balance": 9, "remaining": 24, "lgd": 0.4}),
    "run_bayes": (DATA / "sample.csv", {"text": "NAME_EDUCATION_TYPE", "test_size": 0.2}),
}


@pytest.mark.parametrize("name", JOBS)
def test_a_path_a_frame_and_a_config_give_the_same(name, write, tmp_path):
    job, (path, options) = getattr(la, name), JOBS[name]
    model = [LIFETIME / "lifetime-scorecard.model"] * (name == "run_forecast")
    config = write("\n".join(f"{key} = {json.dumps(value)}" for key, value in options.items()), "c")
    result = job(*model, path, config=config)
    assert type(result) is la.Result and all(note.code is not None for note in result.notes)
    assert job(*model, pd.read_csv(path), **options).summary == result.summary
    for chart in result.figures():
        axes = Figure().subplots()
        assert result.plot(chart, ax=axes) is axes and axes.has_data()
    result.save(tmp_path / "out", excel=True)
    assert json.loads((tmp_path / "out" / "summary.json").read_text()) == result.summary
    assert list(pd.read_excel(tmp_path / "out" / "tables.xlsx", None)) == list(result.tables)


def test_a_wrong_option_is_named_with_a_hint():
    with refused("bad-option", "`modles` is unknown. Did you mean 'models'"):
        la.run_study("absent.csv", modles="knn")
