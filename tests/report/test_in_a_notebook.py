"""Charts on the user's own axes, displays, other people's models, and types."""

import subprocess
import sys

import matplotlib
import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, partitioned, refused
from matplotlib.figure import Figure
from simulated_tape import make_tape
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score, roc_curve
from sklearn.pipeline import make_pipeline

import loan_analytics as la


@pytest.fixture(scope="module")
def tape():
    rows = make_tape(300)
    return la.Tape(rows, id="loan_id", month="month", status="status", bad_from=3, closed="C")


def drawn(thing, name):
    axes = Figure().subplots()
    assert thing.plot(name, ax=axes) is axes and axes.has_data()
    return axes


@pytest.mark.parametrize("kind", [la.Scorecard, la.FineScorecard, la.WoEBinner])
def test_a_card_draws_and_tabulates_a_column_and_shows_its_bins(book, kind):
    card = kind().fit(book[0].replace("Own", "<b>Own"), book[1])
    lines = card.table("HOME")
    assert set(lines["column"]) == {"home"}
    assert len(drawn(card, "home").patches) >= (lines["count"] > 0).sum()
    shown = card._repr_mimebundle_()["text/html"]
    assert "&lt;b&gt;Own" in shown and "<b>Own" not in shown
    with pytest.raises(la.InputError, match="Did you mean 'home'"):
        card.plot("hom")


def test_an_roc_curve_is_scikit_learns_in_the_users_style(book):
    with matplotlib.rc_context({"lines.linewidth": 7}):
        axes = drawn(la.evaluate(book[1], risks := book[0]["rate"] / 25), "roc")
    curve = max(axes.lines, key=lambda line: len(line.get_xdata()))
    goods, bads, _ = roc_curve(book[1], risks)
    np.testing.assert_allclose(
        curve.get_ydata(), np.interp(curve.get_xdata(), goods, bads), atol=0.02
    )
    assert curve.get_linewidth() == 7
    drawn(la.evaluate(book[1], risks), "calibration")


def test_a_tape_and_a_history_say_what_they_hold(tape):
    for name in "vintages", "roll_rates", "default_rate":
        drawn(tape, name)
    with pytest.raises(la.InputError, match="'roll_rates'"):
        tape.plot("rolls")
    assert "300 loans" in repr(tape)
    assert "'month'" in repr(la.History(make_tape(9), key="loan_id", time="month"))


def test_every_chart_of_a_result_can_be_drawn_alone(book):
    study = la.run_study(book[0].assign(TARGET=book[1]), models="scorecard")
    for name in study.figures():
        drawn(study, name)
    assert "<img" in study._repr_html_() and "--" not in " ".join(study.notes)


def test_anyones_model_or_column_is_validated_and_compared(book):
    (X, y), options = book, {"models": "scorecard", "id": "loan"}
    theirs = make_pipeline(la.WoEBinner(), LogisticRegression()).fit(X[["rate", "home"]], y)
    loans = X.assign(TARGET=y, pd=theirs.predict_proba(X)[:, 1]).reset_index(names="loan")
    auc = roc_auc_score(y, loans["pd"])
    assert la.validate(partitioned(loans), model=theirs).summary["auc"] == pytest.approx(auc)
    for other in theirs, "pd":
        study = la.run_study(loans, **options, against=other, features=list(X))
        rows = loans.loc[study.predictions["loan"]]
        assert study.summary["against"]["auc"] == pytest.approx(
            roc_auc_score(rows["TARGET"], rows["pd"])
        )


def test_an_error_in_anyones_model_names_the_cause(book):
    X, y = book
    theirs = LogisticRegression().fit(X[["rate"]], y)
    with refused("other-types"):
        la.validate(X.assign(TARGET=y, rate="high"), model=theirs)


def test_points_are_judged_for_ranking_and_stability_alone(book):
    loans = pd.DataFrame({"score": 900 - 20 * book[0]["rate"], "TARGET": book[1]})
    found = la.validate(loans, points="score").summary
    assert found["auc"] == pytest.approx(roc_auc_score(book[1], book[0]["rate"]))
    assert (found["verdicts"]["ranking"], found["verdicts"]["calibration"]) == ("green", None)


def test_a_large_pandas_frame_does_not_travel_in_the_graph(client):
    """Dask would warn of a large graph, which fails a test."""
    loans = la.make_loans(40_000).compute(scheduler="sync")
    assert la.run_study(loans, models="scorecard", features="DAYS_BIRTH").summary["rows"] == 40_000


def test_a_type_checker_catches_mistyped_names(tmp_path):
    lines = [
        "import loan_analytics as la",
        "la.run_study('a.csv', models='scorecard', test_size=0.3).tables['bins']",
        "la.run_studdy('a.csv')",
        "la.run_study('a.csv', models='scorcard')",
        "la.run_study('a.csv').sumary",
        "la.load_model('a.model').table(1, 2, 3)",
    ]
    (script := tmp_path / "script.py").write_text("\n".join(lines))
    check = [sys.executable, "-m", "mypy", script]
    errors = subprocess.run(check, cwd=ROOT, capture_output=True, text=True).stdout.splitlines()
    assert {int(line.split(":")[1]) for line in errors if ": error" in line} == {3, 4, 5, 6}
