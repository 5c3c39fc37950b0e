import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from helpers import INPUTS

import loan_analytics as la
from loan_analytics.cli import main


def test_help_imports_nothing_slow():
    code = "import sys, loan_analytics.cli as c; c.build_parser()\n"
    code += "print({'numpy', 'dask'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_counts(cli, write):
    status, printed, notes = cli("counts", INPUTS / "same-title-and-totals.csv")
    assert (status, printed) == (0, "0\t9\n1\t3\nTUESDAY\t5\nMONDAY\t4\nFRIDAY\t2\nSUNDAY\t1\n")
    assert "title line" in notes and "total line" in notes
    path = write("status,day\nLost,Mon\npaid,\n,Mon\nCurrent,Tue\n")
    printed = cli(
        "counts", path, "--json", "--target=status", "--bad=lost", "--good=Paid", "--weekday=DAY"
    )[1]
    assert json.loads(printed) == {
        "rows": 4,
        "default_counts": {"0": 1, "1": 1, "(blank)": 1},
        "weekday_counts": {"MONDAY": 2, "TUESDAY": 1, "(blank)": 1},
        "left_out": {"Current": 1, "(blank)": 1},
    }


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--target", "TARGT"], "Did you mean 'TARGET'"),
        (["--target", "FLAG_MOBIL"], "one class"),
        (["--target", "CNT_CHILDREN"], "--bad and --good"),
        (["--target", "CODE_GENDER", "--bad", "X"], "No row has 'X'"),
        (["--features", "AMT_CREDT"], "Did you mean 'AMT_CREDIT'"),
        (["--features", "TARGET"], "is the label"),
        (["--neighbors", 99_999], "training rows"),
        (["--neighbors", "many"], "valid integer"),
        (["--test-size", 20], "less than 1"),
        (["--model", "forest"], "'scorecard'"),
        (["--gain", 1], "both"),
        (["--stratify", "--by-time", "DAYS_BIRTH"], "not both"),
        (["--encoding", "klingon"], "Unknown encoding"),
    ],
)
def test_mistakes_get_one_line_and_leave_nothing(cli, loans_csv, tmp_path, flags, message):
    status, printed, error = cli("run", loans_csv, "--out", tmp_path / "out", *flags)
    assert (status, printed) == (2, "") and message in error and error.count("\n") == 1
    assert not (tmp_path / "out").exists()


def test_a_fault_in_the_rows_gets_one_line(cli, loans, tmp_path):
    loans.replace({"WEEKDAY_APPR_PROCESS_START": {"SUNDAY": "Funday"}}).to_csv(tmp_path / "t.csv")
    status, _, error = cli("run", tmp_path / "t.csv", "--out", tmp_path / "out")
    assert status == 2 and "'Funday'" in error and error.count("\n") == 1


def test_an_unreachable_scheduler(capsys, monkeypatch):
    monkeypatch.setattr("loan_analytics.cluster.connection._CONNECT_SECONDS", 0.3)
    assert main(["counts", str(INPUTS / "clean.csv"), "--scheduler", "tcp://127.0.0.1:1"]) == 2
    assert "No scheduler answers at tcp://127.0.0.1:1" in capsys.readouterr().err


@pytest.fixture(scope="module")
def trained(loans, scheduler, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    table = loans.rename(columns={"SK_ID_CURR": "ref"}).astype({"ref": str})
    table["ref"] = "=" + table["ref"]
    table["band"] = np.where(
        table["DAYS_BIRTH"] < -20_000, "A", np.where(table["DAYS_BIRTH"] < -14_000, "1.50", "2.0")
    )
    table.to_csv(folder / "loans.csv", index=False)
    flags = [
        "--id",
        "ref",
        "--special-code",
        "DAYS_EMPLOYED=365243",
        "--drop",
        "DAYS_BIRTH,FLAG_MOBIL",
    ]
    flags += [f"--model={name}" for name in ("knn", "binned-bayes", "scorecard", "risk-knn")]
    flags += ["--scheduler", scheduler, "--out", str(folder)]
    assert main(["run", str(folder / "loans.csv"), *flags]) == 0
    return folder, table


@pytest.mark.parametrize("name", ["knn", "binned-bayes", "scorecard", "risk-knn"])
def test_score_repeats_the_runs_risks(cli, trained, tmp_path, name):
    folder, table = trained
    new = table[table["band"] != "A"].drop(columns="TARGET").iloc[::-1, ::-1]
    new.rename(columns=str.lower).to_csv(tmp_path / "new.csv", index=False, sep=";")
    model, out = folder / "models" / f"{name}.model", tmp_path / "scores.parquet"
    assert cli("score", model, tmp_path / "new.csv", "--out", out, "--blocksize", "200kB")[0] == 0
    scores = pd.read_parquet(out).set_index("ref")
    expected = pd.read_parquet(folder / "predictions.parquet").set_index("ref")[name]
    expected = expected[expected.index.isin(new["ref"])]
    assert scores.index.tolist() == new["ref"].tolist()
    assert scores["risk"][expected.index].tolist() == expected.tolist()


def test_score_with_points_decisions_and_drift(cli, trained, tmp_path):
    folder, table = trained
    model, out, new = (
        folder / "models" / "scorecard.model",
        tmp_path / "scores.csv",
        tmp_path / "new.csv",
    )
    status, _, notes = cli("score", model, folder / "loans.csv", "--out", out, "--cutoff", 0.1)
    assert status == 0 and "drifted" not in notes and "training range" not in notes
    scores = pd.read_csv(out)
    assert list(scores) == [
        "ref",
        "risk",
        "points",
        *(f"reason_{n}" for n in range(1, 5)),
        "decision",
        "unfamiliar",
    ]
    assert scores["ref"].tolist() == ("'" + table["ref"]).tolist()
    assert ((scores["decision"] == "decline") == (scores["risk"] > 0.1)).all()
    np.testing.assert_allclose(scores["points"], la.load_model(model).points(table).sum(axis=1))

    table.drop(columns="ref").assign(AMT_CREDIT=table["AMT_CREDIT"] * 3).to_csv(new, index=False)
    assert (
        "drifted" in (notes := cli("score", model, new, "--out", out)[2]) and "AMT_CREDIT" in notes
    )
    assert pd.read_csv(out)["row"].tolist() == list(range(len(table)))

    before = out.read_bytes()
    table.assign(AMT_CREDIT=table["AMT_CREDIT"] * 100).to_csv(new, index=False)
    assert "'AMT_CREDIT' is far off" in cli("score", model, new, "--out", out)[2]
    table.drop(columns=["AMT_CREDIT", "band"]).to_csv(new, index=False)
    status, _, error = cli("score", model, new, "--out", out)
    assert status == 2 and "'AMT_CREDIT', 'band'" in error and out.read_bytes() == before
    assert "overwrite" in cli("score", model, new, "--out", new)[2]
