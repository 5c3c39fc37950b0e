"""No job destroys an input, a user's file, or the results of another kind of job."""

import os
from pathlib import Path

import pandas as pd
import pytest

import loan_analytics as la

pytestmark = pytest.mark.usefixtures("blank_charts")

RUN = "--model scorecard --features DAYS_BIRTH"
TAPE = "--id id --month m --status s --bad-from 3"


@pytest.fixture(scope="module")
def table(loans):
    return loans[["SK_ID_CURR", "DAYS_BIRTH", "TARGET"]]


@pytest.fixture(scope="module")
def study(table):
    return la.run_study(table, models="scorecard")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, table, study):
    monkeypatch.chdir(tmp_path)
    table.to_csv("loans.csv", index=False)
    tape = pd.DataFrame(
        {"id": sorted([*range(9)] * 15), "m": [*range(15)] * 9, "s": [0, 1, 3] * 45}
    )
    tape.to_parquet("labels.parquet")
    Path("texts.txt").write_text("bad:late,again\ngood:paid\n")
    la.save_model(study.models["scorecard"], "a.model")


def contents():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.fixture
def refuses(cli, monkeypatch):
    def refuses(line, words, early=True):
        before = contents()
        with monkeypatch.context() as patch:
            if early:
                patch.setattr(la, "connect", None)
            status, _, errors = cli(*line.split())
        assert status == 2 and words in errors and contents() == before, errors

    return refuses


def test_an_input_that_is_named_like_an_output_stays(refuses, cli, table):
    table[:500].to_excel("tables.xlsx", index=False)
    refuses(f"run tables.xlsx {RUN} --excel --out .", "tables.xlsx")
    refuses(f"portfolio labels.parquet {TAPE} --out .", "labels.parquet")
    assert cli(*f"run tables.xlsx {RUN} --out .".split())[0] == 0
    assert len(pd.read_excel("tables.xlsx")) == 500


@pytest.mark.parametrize("given", ["in", "in/*.csv", "soft.csv", "hard.csv", "alias/../in/a.csv"])
def test_scores_never_replace_their_input(refuses, given):
    Path("in").mkdir()
    Path("in/a.csv").write_text("id,risk,unfamiliar\n1,0.5,\n")  # which other scores may replace
    os.symlink("in/a.csv", "soft.csv")
    os.symlink("in", "alias")
    os.link("in/a.csv", "hard.csv")
    refuses(f"score a.model {given} --out alias/a.csv", "the input")


@pytest.mark.parametrize(
    ("line", "name"),
    [
        (f"run loans.csv {RUN} --out out", "out/report.html"),
        (f"run loans.csv {RUN} --config out/config.toml --out out", "out/config.toml"),
        ("validate a.model loans.csv --out out", "out/summary.json"),
        ("validate a.model loans.csv --out out --recalibrate b.model", "b.model"),
        ("bayes texts.txt --out out", "out/predictions.tsv"),
        ("score a.model loans.csv --out mine.csv", "mine.csv"),
        ("score a.model loans.csv --out mine.parquet", "mine.parquet"),
        ("export a.model --out mine.sql", "mine.sql"),
        ("export a.model --out mine.pmml", "mine.pmml"),
    ],
)
def test_a_users_file_stays(refuses, line, name):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text("# id,risk\n")
    refuses(line, Path(name).name)


def test_a_folder_of_results_is_replaced_by_its_own_kind_only(refuses, study):
    study.save("out")
    refuses("validate a.model loans.csv --out out", "another folder")
    refuses(f"portfolio labels.parquet {TAPE} --out out", "another folder")
    refuses("lifetime loans.csv --age DAYS_BIRTH --out out", "another folder")
    refuses(
        "forecast a.model loans.csv --age 1 --balance 1 --remaining 1 --lgd 1 --out out", "another"
    )
    refuses("score a.model loans.csv --out out/predictions.parquet", "not a file of scores")
    refuses("run out/predictions.parquet --out out", "the input")
    refuses("run loans.csv --labels out/predictions.parquet --out out", "the input", early=False)
    refuses("validate a.model loans.csv --out new --recalibrate new/report.html", "is a file for")
    against = "--against out/models/scorecard.model"
    for model in "binned-bayes", "scorecard":  # the one would remove it, and the other replace it
        refuses(f"run loans.csv {against} --model {model} --out out", "the input", early=False)


@pytest.mark.parametrize("name", ["tables/bins.csv", "report.html"])
def test_a_result_that_was_edited_stays(refuses, study, name):
    study.save("out")
    Path("out", name).write_text(Path("out", name).read_text().replace("1", "2", 1))
    refuses(f"run loans.csv {RUN} --out out", "changed since", early=name == "report.html")


def test_an_edited_config_that_goes_unread_is_put_aside(study):
    study.save("out")
    for number in 1, 2:
        Path("out/config.toml").write_text(f"seed = {number}")
        with pytest.warns(UserWarning, match=f"is now out/config.{number}.toml"):
            study.save("out")
    assert [Path(f"out/config.{n}.toml").read_text() for n in (1, 2)] == ["seed = 1", "seed = 2"]


def test_bayes_applies_its_model_in_place_and_tests_on_no_other_label(cli):
    assert cli("bayes", "texts.txt", "--out", "out")[0] == 0
    Path("new.csv").write_text("note,TARGET\nlate,1\npaid,0\n")
    line = "bayes out/bayes.model --text note --predict new.csv --out out"
    status, text, notes = cli(*line.split())
    assert status == 0 and "Accuracy" not in text and "not tested on" in notes
    Path("new.csv").write_text("note,TARGET\nlate,bad\npaid,good\n")
    assert "Accuracy: 1.0000" in cli(*line.split())[1]


def test_python_is_held_to_the_same(study, table):
    study.save("out")
    Path("loans.csv.sql").write_text("SELECT 1")
    card, before = study.models["scorecard"], contents()
    labels = la.read_loans("out/predictions.parquet")
    for attempt in (
        lambda: la.run_study(labels, models="scorecard", seed=1).save("out"),
        lambda: la.run_study(table, labels=labels, models="scorecard", seed=1).save("out"),
        lambda: la.validate(table, model=card).save("out"),
        lambda: la.save_model(card, "loans.csv"),
        lambda: la.export_model(card, "loans.csv.sql"),
    ):
        with pytest.raises(la.InputError, match=r"[Cc]hoose another"):
            attempt()
    assert contents() == before
    la.save_model(la.load_model("a.model"), "a.model", cutoff=0.1)


def test_every_command_runs_again_into_its_own_results(cli):
    lines = [
        f"portfolio labels.parquet {TAPE} --out out/tape",
        f"run loans.csv {RUN} --excel --out out",
        "score out/models/scorecard.model loans.csv --cutoff 0.1 --out out/scores.csv",
        "score out/models/scorecard.model loans.csv --out out/scores.parquet",
        "export out/models/scorecard.model --dialect oracle --out out/card.sql",
        "export out/models/scorecard.model --out out/card.pmml",
        "validate out/models/scorecard.model loans.csv --out out/check --recalibrate out/b.model",
        "bayes texts.txt --out out/texts",
    ]
    assert [cli(*line.split())[0] for line in lines] == [0] * len(lines)
    lines[1] = "run loans.csv --config out/config.toml --out out"
    with Path("out/config.toml").open("a") as file:
        file.write("# edited\n")
    assert [cli(*line.split())[0] for line in lines] == [0] * len(lines)
    assert not Path("out/tables.xlsx").exists() and not Path("out/config.1.toml").exists()
