"""The command `portfolio`, from files as lenders keep them to its results."""

import json
import os
import subprocess
import sys
from functools import partial

import pandas as pd
import pytest
from helpers import ROOT, partitioned
from simulated_tape import Simulation, make_tape

import loan_analytics as la
from loan_analytics.cluster import by_key
from loan_analytics.tapes import scan, tables
from loan_analytics.tapes.tape import Tape

COLUMNS = {"id": "loan_id", "month": "month", "status": "status"}
FLAGS = [*(f"--{role}={name}" for role, name in COLUMNS.items()), "--bad-from=3", "--closed=C"]
TABLES = ["labels.parquet", "tables/vintages.csv", "tables/roll_rates.csv", "summary.json"]


@pytest.fixture(scope="module")
def rows():
    return make_tape(400, months=18)


def test_files_by_month_by_vintage_or_in_no_order_give_the_same(rows, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(by_key, "_ROWS_PER_TASK", 500)
    starts = rows.groupby("loan_id")["month"].transform("min")
    for name in ("month", "vintage", "none"):
        (tmp_path / name).mkdir()
    for month, part in rows.groupby("month"):
        part.to_csv(tmp_path / "month" / f"{month}.csv", index=False)
    for year, part in rows.groupby(starts // 100):
        part.to_parquet(tmp_path / "vintage" / f"{year}.parquet")
    rows.sample(frac=1, random_state=0).to_csv(tmp_path / "none" / "t.txt", sep="|", index=False)

    results = []
    for name in ("month", "vintage", "none"):
        out = tmp_path / f"out-{name}"
        status, printed, errors = cli("portfolio", tmp_path / name, "--out", out, *FLAGS)
        assert (status, errors) == (0, "") and f"{len(rows):,} rows: 400 loans" in printed
        results.append([(out / table).read_bytes() for table in TABLES])
    assert results[0] == results[1] == results[2]

    tape = Tape(rows, **COLUMNS, bad_from=3, closed="C")
    labels, summary = tape.labels().compute(), json.loads(results[0][-1])
    pd.testing.assert_frame_equal(pd.read_parquet(out / TABLES[0]), labels)
    pd.testing.assert_frame_equal(pd.read_csv(out / TABLES[1]), tape.vintages())
    pd.testing.assert_frame_equal(
        pd.read_csv(out / TABLES[2], dtype={"from": str}), tape.roll_rates()
    )
    assert (summary["labels"], summary["defaults"]) == (len(labels), labels["TARGET"].sum())
    assert summary["labels"] + summary["too_young"] + summary["vanished"] == 400
    assert summary["statuses"] == rows["status"].value_counts().to_dict()


def test_typos_and_strange_statuses_are_reported_as_text(cli, write, tmp_path):
    path = write("1|201501|0\n1|201502|=<b>\n1|201502|=<b>\n1|201504|Lost\n2|201501|0\n", "t.txt")
    flags = ["--no-header", "--id=column_1", "--month=column_2", "--status=column_3"]
    assert (
        "No row is a default" in cli("portfolio", path, "--out", tmp_path, *flags, "--bad=Lsot")[2]
    )
    status, _, errors = cli("portfolio", path, "--out", tmp_path, *flags, "--bad=Lost")
    report = (tmp_path / "report.html").read_text("utf-8")
    summary = json.loads((tmp_path / "summary.json").read_text("utf-8"))
    assert status == 0 and summary["unnamed_statuses"] == {"=<b>": 1}
    for note in ("No loan has a label", "count once: 1.", "is counted: 1."):
        assert note in errors and note in report
    assert "'=<b>' (1)" in errors and "=<b>" not in report and "=&lt;b&gt;" in report
    assert "0,'=<b>,1," in (tmp_path / "tables" / "roll_rates.csv").read_text("utf-8")
    assert list(pd.read_parquet(tmp_path / "labels.parquet")) == ["column_1", "start", "TARGET"]


def test_a_contradiction_leaves_no_results(cli, write, tmp_path):
    path = write("loan_id,month,status\n7,201501,0\n7,201501,C\n")
    status, _, errors = cli("portfolio", path, "--out", tmp_path / "out", *FLAGS)
    assert status == 2 and "loan 7 in month 2015-01 has status '0' and status 'C'" in errors
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("numbers", "bad_from", "expected"),
    [
        (range(-1, 40), 3, ["-1", "0", "1", "2", "3", "4", "5", "6 or more"]),
        (range(200), 100, ["0", "1 to 29", "30 to 59", "60 to 89", "90 to 99", "100 to 119"]),
    ],
)
def test_many_statuses_are_drawn_in_bands(numbers, bad_from, expected):
    rows = pd.DataFrame({"loan_id": 1, "month": range(len(numbers)), "status": numbers})
    bands = tables.bands(Tape(rows, **COLUMNS, bad_from=bad_from)._scan())
    assert bands["band"].tolist()[: len(expected)] == expected and set(bands["loans"]) == {1}


def test_from_a_tape_to_a_study_in_two_commands_the_first_on_its_own_cluster(cli, tmp_path):
    call = [sys.executable, "-m", "loan_analytics", "portfolio", ROOT / "data" / "tape.csv"]
    done = subprocess.run([*call, "--out", tmp_path, *FLAGS], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "") and "600 loans" in done.stdout
    assert (tmp_path / "report.html").read_text("utf-8").count("<img") == 3

    flags = ["--labels", tmp_path / "labels.parquet", "--by-time=start", "--model=scorecard"]
    applications = ROOT / "data" / "applications.csv"
    status, _, errors = cli("run", applications, *flags, "--out", tmp_path / "study")
    tape, study = (json.loads((tmp_path / f / "summary.json").read_text()) for f in (".", "study"))
    assert status == 0 and f"No label matches {600 - tape['labels']} of the 600" in errors
    assert study["default_counts"]["1"] == tape["defaults"]
    assert study["models"]["scorecard"]["auc"] > 0.7
    report = (tmp_path / "study" / "report.html").read_text("utf-8")
    for words in ("status is 3 or more", "age of 12 months", f"{tape['too_young']} too young"):
        assert words in errors and words in report


def test_the_tiny_tape_is_what_its_readme_says():
    made = Simulation(600, 30)
    assert made.rows().to_csv(index=False) == (ROOT / "data" / "tape.csv").read_text("utf-8")


@pytest.mark.usefixtures("forked_workers")
def test_results_outlast_the_death_of_workers(rows, tmp_path, monkeypatch):
    def die_once(mark, work, *arguments):
        try:
            mark.touch(exist_ok=False)
        except FileExistsError:
            return work(*arguments)
        os._exit(1)

    def results(tape):
        return tape.labels(6).compute(), tape.vintages(), tape.roll_rates()

    calm = results(Tape(rows, **COLUMNS, bad_from=3, closed="C"))
    monkeypatch.setattr(by_key, "_ROWS_PER_TASK", 500)
    # One dies when the loans' rows have met, and one when only the loans are left.
    monkeypatch.setattr(
        scan, "follow_loans", partial(die_once, tmp_path / "died", scan.follow_loans)
    )
    with la.connect(n_workers=2) as client:
        tape = Tape(partitioned(rows.sort_values("month")), **COLUMNS, bad_from=3, closed="C")
        tape.roll_rates()
        holder = max(client.has_what().items(), key=lambda pair: len(pair[1]))[0]
        client.restart_workers([holder])
        rough = results(tape)
    assert (tmp_path / "died").exists()
    for one, other in zip(calm, rough, strict=True):
        pd.testing.assert_frame_equal(one, other)
    pd.testing.assert_frame_equal(tape.labels(6).compute(), calm[0])  # with that cluster gone


@pytest.mark.parametrize(
    ("every", "options", "expected"),
    [
        (4, {"by_time": "as_of", "test_from": "2016-03-01"}, None),
        (2, {"by_time": "as_of", "test_from": "2016-03-01"}, "overlapping-windows"),
        (4, {}, "grouped"),
        (4, {"group": "loan_id"}, None),
        (4, {"id": "loan_id"}, None),
    ],
)
@pytest.mark.usefixtures("blank_charts")
def test_a_study_of_snapshots_mends_a_split_that_would_flatter(rows, every, options, expected):
    snapshots = Tape(rows, **COLUMNS, bad_from=2, closed="C").snapshots(4, every)
    snapshots = snapshots if options else snapshots.compute()
    study = la.run_study(snapshots, models="scorecard", features=["age", "status"], **options)
    assert {note.code for note in study.notes} & {"overlapping-windows", "grouped"} == {
        expected
    } - {None}
    assert "within the 4 months from as_of on" in " ".join(study.summary["notes"])


@pytest.mark.parametrize(
    ("written", "header", "windows"),
    [("%Y%m", True, [3, 12]), ("%Y-%m", True, [3, 12]), ("%m/%d/%Y", False, [92, 366])],
)
@pytest.mark.usefixtures("blank_charts")
def test_from_a_tape_to_behavioural_scores_in_three_commands(
    rows, written, header, windows, cli, tmp_path
):
    months = pd.to_datetime(rows["month"].astype(str), format="%Y%m").dt.strftime(written)
    rows = rows[list(COLUMNS.values())].assign(month=months, owed=99.5)
    rows.to_csv(tape := tmp_path / "tape.csv", index=False, header=header)
    book, study, scores = tmp_path / "book", tmp_path / "study", tmp_path / "scores.csv"
    flags = [*FLAGS, "--months=4", "--every=4", "--balance=owed", "--bands", "1,3"]
    if not header:
        flags += [f"--{role}=column_{n}" for n, role in enumerate([*COLUMNS, "balance"], 1)]
        flags += ["--no-header"]
    assert cli("portfolio", tape, "--out", book, *flags)[0] == 0
    assert f"windows = {windows}" in (book / "behaviour.toml").read_text()
    flags = ["--config", book / "behaviour.toml", "--model=scorecard", "--out", study]
    status, _, errors = cli("run", book / "snapshots.parquet", *flags)
    assert status == 0 and "within the 4 months" in errors and "flatters" not in errors
    flags = ["--history", f"tape={tape}", "--out", scores]
    assert cli("score", study / "models/scorecard.model", book / "open.parquet", *flags)[0] == 0

    dates = pd.read_parquet(book / "snapshots.parquet")["as_of"]
    summary = json.loads((study / "summary.json").read_text("utf-8"))
    assert summary["test_rows"] == (dates == "2016-03-01").sum()
    assert summary["models"]["scorecard"]["auc"] > 0.7
    assert len(pd.read_csv(scores)) == len(pd.read_parquet(book / "open.parquet")) > 100
