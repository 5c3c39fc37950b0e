import io
import sys

import pytest
from tqdm import tqdm

import loan_analytics as la
from loan_analytics.core import progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


def shown_on(stream, work, monkeypatch):
    # A bar with no delay is drawn at once, however soon the work ends.
    monkeypatch.setattr("tqdm.tqdm", lambda **options: tqdm(**options | {"delay": 0}))
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 1e-3)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", stream)
        work()
    return {line.partition(":")[0] for line in stream.getvalue().split("\r") if line.strip()}


@pytest.mark.parametrize(
    ("estimator", "title"),
    [
        (la.MinMaxScaler, "Finding the ranges"),
        (la.WoEBinner, "Binning"),
        (la.KNNClassifier, "Indexing the training rows"),
        (la.Scorecard, "Fitting Scorecard"),
        (la.RiskKNN, "Fitting RiskKNN"),
        (la.BinnedBayes, "Fitting BinnedBayes"),
    ],
)
def test_a_fit_shows_one_step_on_a_terminal_and_none_in_a_log(estimator, title, monkeypatch):
    loans = la.make_loans(3000).compute()

    def fit():
        estimator().fit(loans[["AMT_CREDIT", "DAYS_BIRTH"]], loans["TARGET"])

    assert shown_on(Terminal(), fit, monkeypatch) == {title}
    assert shown_on(io.StringIO(), fit, monkeypatch) == set()
