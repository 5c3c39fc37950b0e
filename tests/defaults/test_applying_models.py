"""Every job that applies a model reads and checks its input as the study did."""

import contextlib
import json
import os
import re
import signal
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from helpers import command

import loan_analytics as la

pytestmark = pytest.mark.filterwarnings("ignore::loan_analytics.InputWarning")

PROGRAM = [sys.executable, "-m", "loan_analytics"]
PORTFOLIO = "--id loan --month month --status status --bad-from 3 --months 6"
TERMS = "--id id --age age --balance amount --remaining 24 --lgd 0.45"


def succeed(line, *more):
    done = command(line, *more)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return done


def summary(folder):
    return json.loads(Path(folder, "summary.json").read_text())


def mentions(text, pattern):
    return re.search(pattern, str(text), re.IGNORECASE) is not None


def refused(done, pattern):
    return done.returncode == 2 and mentions(done.stderr, pattern)


def outcome(work):
    """Its result and no words, or None and the words of its refusal. A warning is no fix."""
    try:
        return work(), ""
    except la.InputError as error:
        return None, str(error)


def outcomes(log_odds):
    return (np.random.default_rng(1).random(len(log_odds)) < 1 / (1 + np.exp(-log_odds))) * 1


def days(start, offsets):
    return (pd.Timestamp(start) + pd.to_timedelta(offsets, unit="D")).strftime("%Y-%m-%d")


def tape(loans=400):
    """Thirty months. A loan stays on the tape until it defaults."""
    random, rows = np.random.default_rng(0), []
    for loan in range(1, loans + 1):
        status, slips = 0, random.choice([0.03, 0.25])
        for month in range(random.integers(0, 12), 30):
            rows.append((loan, 202101 + month // 12 * 100 + month % 12, status))
            if status == 3:
                break
            status = status + 1 if random.random() < (0.45 if status else slips) else 0
    return pd.DataFrame(rows, columns=["loan", "month", "status"])


def lifetimes(rows=1200):
    random = np.random.default_rng(0)
    share = random.uniform(0.05, 0.6, rows).round(3)
    default = random.geometric(0.002 * np.exp(5 * share))
    repayment, seen = random.geometric(0.02, rows), random.integers(1, 48, rows)
    age = np.minimum.reduce([default, repayment, seen])
    label = np.where(default == age, 1, np.where(repayment == age, 0, np.nan))
    columns = {"debt_share": share, "amount": 1000.0, "age": age, "TARGET": label}
    return pd.DataFrame({"id": range(rows)} | columns)


def open_book():
    """It saves a lifetime model, and gives the loans that are still open."""
    past = lifetimes()
    model = la.LifetimeScorecard().fit(past[["debt_share"]], past.TARGET, age=past.age)
    la.save_model(model, "life.model")
    return past[past.TARGET.isna()].drop(columns="TARGET")


def applications_and_history(rows=700):
    random = np.random.default_rng(0)
    strain = random.normal(size=rows)
    own = np.repeat(np.arange(rows), random.integers(1, 6, rows))
    unpaid = strain[own] + random.normal(0, 0.5, len(own)) > 0.6
    history = {
        "customer": own + 1,
        "opened": days("2023-01-01", random.integers(0, 400, len(own))),
        "state": np.where(unpaid, "impayé", "réglé"),
        "ratio": (random.uniform(1, 2, len(own)) + (strain[own] > 0)).round(3),
    }
    applications = {
        "customer": np.arange(rows) + 1,
        "applied": days("2024-03-01", random.integers(0, 200, rows)),
        "town": random.choice(["Orléans", "Nîmes"], rows),
        "TARGET": outcomes(1.5 * strain - 1.5),
    }
    return pd.DataFrame(applications), pd.DataFrame(history)


def study_of_files(top="", of_history=""):
    """Of a.csv and h.csv. It gives the test rows' risks."""
    Path("study.toml").write_text(
        f'id = "customer"\nmodels = ["scorecard"]\n{top}\n[history.earlier]\nfiles = ["h.csv"]\n'
        f'key = "customer"\ntime = "opened"\nas_of = "applied"\n{of_history}\n'
    )
    succeed("run a.csv --config study.toml --out study")
    return pd.read_parquet("study/predictions.parquet").set_index("customer").scorecard


def score_files(flags=""):
    model = "study/models/scorecard.model"
    done = command(f"score {model} a.csv --history earlier=h.csv --out scores.csv {flags}")
    return done, None if done.returncode else pd.read_csv("scores.csv").set_index("customer").risk


def features(rows, applications, **options):
    history = la.History(pd.DataFrame(rows), **options)
    return outcome(lambda: history.features(pd.DataFrame(applications)))


# Wrong numbers


def test_numbers_in_a_sqlite_table_of_text_are_not_categories():
    """SQLite's own `.import` of a CSV file makes every column TEXT."""
    bureau = np.random.default_rng(0).integers(450, 850, 3000)
    loans = pd.DataFrame({"bureau": bureau, "TARGET": outcomes((560 - bureau) / 90)})
    loans.to_csv("loans.csv", index=False)
    with contextlib.closing(sqlite3.connect("book.db")) as database:
        loans.astype(str).to_sql("loans", database, index=False)
    succeed("run loans.csv --model scorecard --out file")
    query = "--query", "SELECT * FROM loans"
    done = command("run sqlite:///book.db --model scorecard --workers 1 --out base", *query)
    if not refused(done, "bureau"):
        base, file = (summary(each)["models"]["scorecard"]["auc"] for each in ("base", "file"))
        assert base == pytest.approx(file, abs=0.005)


def test_a_history_is_scored_in_the_encoding_in_which_it_was_learnt():
    """The applications' --encoding garbles a history in UTF-8, whose shares then become 0."""
    applications, history = applications_and_history()
    applications.to_csv("a.csv", index=False, encoding="cp1252")
    history.drop(columns="ratio").to_csv("h.csv", index=False, encoding="utf-8")
    tested = study_of_files('[reading]\nencoding = "cp1252"', 'reading.encoding = "utf-8"')[:40]
    batch = applications[applications.customer.isin(tested.index)]
    batch.to_csv("a.csv", index=False, encoding="cp1252")
    done, risks = score_files("--encoding cp1252")
    if not refused(done, "encoding|utf-?8"):
        assert risks[tested.index].tolist() == pytest.approx(tested.tolist())


def test_forecast_does_not_count_a_repeated_loan_twice():
    book = open_book()
    book.to_csv("june.csv", index=False)
    book.to_csv("june-copy.csv", index=False)
    done = command(f"forecast life.model june.csv june-copy.csv {TERMS} --out out")
    if not refused(done, "repeat|twice|duplicate|more than on|several"):
        assert summary("out")["balance"] == book.amount.sum()


def test_forecast_does_not_take_loans_that_have_ended_for_open():
    book = open_book()
    lifetimes().to_csv("all.csv", index=False)
    done = command(f"forecast life.model all.csv {TERMS} --out out")
    if not refused(done, "TARGET|outcome|ended|label"):
        assert summary("out")["loans"] == len(book)


def test_forecast_refuses_a_column_in_other_units():
    book = open_book()
    book.assign(debt_share=100 * book.debt_share).to_csv("book.csv", index=False)
    done = command(f"forecast life.model book.csv {TERMS} --out out")
    assert refused(done, "debt_share"), done.stdout


def test_a_history_value_that_training_never_saw_is_unfamiliar():
    """A new code for an unpaid loan takes the risk from 0.45 to 0.26."""
    applications, history = applications_and_history()
    earlier = la.History(history, key="customer", time="opened", as_of="applied", columns=["state"])
    study = la.run_study(applications, id="customer", models="scorecard", history={"e": earlier})
    applicant = pd.DataFrame({"customer": [1], "applied": "2024-06-01", "town": "Nîmes"})
    rows = pd.DataFrame({"customer": 1, "opened": ["2023-05-01", "2023-09-01"], "state": "IMP"})
    card = study.models["scorecard"]
    scores, said = outcome(lambda: la.score(card, applicant, history={"e": rows}))
    assert "state" in said or scores.unfamiliar.notna().all(), scores.risk.tolist()


def test_a_rival_model_that_knows_none_of_a_columns_values_is_not_beaten_in_silence():
    random = np.random.default_rng(0)
    x, rents = random.normal(size=1500), random.random(1500) < 0.5
    then = pd.DataFrame({"x": x, "home": np.where(rents, "rent", "own")})
    y = outcomes(0.5 * x + 2 * rents - 2.5)
    champion = la.Scorecard().fit(then, y)
    now = then.assign(home=np.where(rents, "R", "O"))
    challenger = la.Scorecard().fit(now, y)  # the same card, but for the codes
    result, said = outcome(
        lambda: la.validate(now.assign(TARGET=y), model=challenger, against=champion).summary
    )
    assert "home" in said + str(result and result["notes"]), result["against"]


def test_rows_that_a_tape_counts_once_count_once_in_its_behavioural_card():
    """Two extracts that overlap by a year."""
    rows = tape()
    rows.to_csv("tape.csv", index=False)
    succeed(f"portfolio tape.csv {PORTFOLIO} --every 6 --out book")
    succeed("run book/snapshots.parquet --config book/behaviour.toml --model scorecard --out card")
    pd.concat([rows, rows[rows.month >= 202207]]).to_csv("overlapping.csv", index=False)
    line = "score card/models/scorecard.model book/open.parquet"
    line += " --history tape={0}.csv --out {0}.tsv"
    succeed(line.format("tape"))
    done = command(line.format("overlapping"))
    if not refused(done, "repeat|twice|duplicate|identical"):
        once, twice = (pd.read_csv(f"{n}.tsv", sep="\t").risk for n in ("tape", "overlapping"))
        assert (once - twice).abs().max() < 1e-9


def test_a_tape_in_place_of_the_loans_does_not_multiply_the_book():
    book = open_book()
    book[["id", "age", "amount"]].to_parquet("open.parquet", index=False)
    book.loc[book.index.repeat(12), ["id", "debt_share"]].to_csv("tape.csv", index=False)
    done = command(f"forecast life.model tape.csv --labels open.parquet {TERMS} --out out")
    if not refused(done, "repeat|twice|duplicate|more than on|several"):
        assert summary("out")["loans"] == len(book)


def test_score_takes_the_history_that_the_study_took():
    applications, history = applications_and_history()
    given = {"e": la.History(history, key="customer", time="opened", as_of="applied")}
    card = la.run_study(applications, id="customer", models="scorecard", history=given).models[
        "scorecard"
    ]
    by_rows = la.score(card, applications, history={"e": history})
    assert la.score(card, applications, history=given).risk.equals(by_rows.risk)


def test_a_quarterly_tape_has_roll_rates():
    rows = tape()
    rows = rows[rows.month % 100 % 3 == 0]
    rates = la.Tape(rows, id="loan", month="month", status="status", bad_from=3).roll_rates()
    assert rates["loans"].sum() == len(rows) - rows.loan.nunique()


# Files that are lost, and hangs


def test_portfolio_keeps_a_behaviour_config_that_was_edited():
    tape(60).to_csv("tape.csv", index=False)
    succeed(f"portfolio tape.csv {PORTFOLIO} --every 6 --out out")
    with Path("out/behaviour.toml").open("a") as file:
        file.write('\n[rules.status]\nreason = "Payments are overdue"\n')
    command(f"portfolio tape.csv {PORTFOLIO} --out out")
    assert any("overdue" in each.read_text() for each in Path("out").rglob("*.toml"))


@pytest.mark.skipif(os.name != "posix", reason="it needs signals")
@pytest.mark.parametrize("stop", ["SIGINT", "SIGTERM"])
def test_a_slow_sqlite_query_can_be_stopped(stop):
    with contextlib.closing(sqlite3.connect("book.db")) as database:
        pd.DataFrame({"k": range(4000)}).to_sql("t", database, index=False)
    query = "SELECT count(*) AS TARGET FROM t a, t b, t c WHERE a.k + b.k + c.k < 0"
    process = subprocess.Popen(
        [*PROGRAM, "counts", "sqlite:///book.db", "--query", query, "--workers", "1"],
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        watched, deadline = psutil.Process(process.pid), time.monotonic() + 120
        while not any(each.path.endswith("book.db") for each in watched.open_files()):
            assert time.monotonic() < deadline
            time.sleep(0.1)
        time.sleep(1)
        process.send_signal(getattr(signal, stop))
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(15)
        assert process.returncode == 130
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


# Dead ends: the flag that the error advises does not reach a history


@pytest.mark.parametrize(
    ("written", "reading", "advised"),
    [
        ({"sep": ";", "decimal": ",", "float_format": "%.3f"}, 'decimal = ","', "--decimal ,"),
        ({"header": False}, 'header = ["customer", "opened", "state", "ratio"]', "--no-header"),
    ],
    ids=["decimal", "header"],
)
def test_score_reads_the_very_history_file_that_the_study_read(written, reading, advised):
    applications, history = applications_and_history()
    applications.to_csv("a.csv", index=False)
    history.to_csv("h.csv", index=False, **written)
    tested = study_of_files(of_history=f"reading.{reading}")
    done, risks = score_files()
    if done.returncode:
        done, risks = score_files(advised)
    assert done.returncode == 0, done.stderr
    assert risks[tested.index].tolist() == pytest.approx(tested.tolist())


def test_score_reads_a_history_that_a_spreadsheet_saved_with_the_day_first():
    """Days above 12 show the order."""
    applications, history = applications_and_history()
    applications.to_csv("a.csv", index=False)
    history.to_csv("h.csv", index=False)
    tested = study_of_files()
    day_first = pd.to_datetime(history.opened).dt.strftime("%d/%m/%Y")
    history.assign(opened=day_first).to_csv("h.csv", index=False)
    done, risks = score_files()
    if done.returncode:
        done, risks = score_files("--type opened=date-dmy")
    assert done.returncode == 0, done.stderr
    assert risks[tested.index].tolist() == pytest.approx(tested.tolist())


# Refusals that miss the cause, and tracebacks


def test_one_amount_that_looks_like_a_month_does_not_make_a_column_dates():
    rows = {"customer": range(500), "opened": "2023-05-01", "overdue": [200_010.0] + [0.0] * 499}
    applications = {"customer": range(500), "applied": "2024-01-01"}
    found, said = features(rows, applications, key="customer", time="opened", as_of="applied")
    assert found is not None, said
    assert found.overdue_max.max() == 200_010


def test_lifetime_says_that_all_loans_are_open():
    """It calls them repaid, and advises another split."""
    lifetimes().assign(TARGET=np.nan).to_csv("book.csv", index=False)
    done = command("lifetime book.csv --id id --age age --out out")
    assert done.returncode == 2
    assert mentions(done.stderr, "open|blank|label|TARGET|ended"), done.stderr


def test_a_history_with_two_columns_of_one_name_gives_no_traceback():
    rows = pd.DataFrame([[1, -5, 2.0, 3.0]], columns=["customer", "day", "amount", "amount"])
    book = pd.DataFrame({"customer": [1]})
    found, said = outcome(lambda: la.History(rows, key="customer", time="day").features(book))
    assert found is not None or "amount" in said


def test_forecast_gives_no_traceback_for_the_largest_number_as_a_balance():
    """Some systems write it for "unknown"."""
    book = open_book()
    book.loc[book.index[:2], "amount"] = sys.float_info.max
    book.to_csv("book.csv", index=False)
    done = command(f"forecast life.model book.csv {TERMS} --out out")
    assert done.returncode in (0, 2), done.stderr[-200:]
