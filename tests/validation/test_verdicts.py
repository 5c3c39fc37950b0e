"""The verdicts are right for few loans and for very many."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from loan_analytics import validate


def make_book(rows, *, times=1.0, slope=1.0, mean=0.0, year=2020, seed=0):
    """In truth the mean risk is `times` as high, and the log-odds spread `slope` times as far."""
    random = np.random.default_rng(seed)
    spread = random.normal(mean, 1, rows)
    risk, true = expit(-2.5 + spread), expit(-2.5 + slope * spread)
    true *= times * risk.mean() / true.mean()
    return pd.DataFrame({"pd": risk, "TARGET": 1.0 * (random.random(rows) < true), "year": year})


def judged(*books):
    loans = pd.concat(books, ignore_index=True)
    return validate(loans, risk="pd", by_time="year", period="year").summary


def test_a_trivial_gap_in_very_many_loans_is_green():
    found = judged(
        make_book(200_000, times=1.04), make_book(200_000, times=1.04, mean=0.05, year=2021)
    )
    assert max(found["jeffreys_p"], found["hosmer_lemeshow_p"]) < 1e-6
    assert set(found["verdicts"].values()) == {"green"}


def test_a_sound_model_on_few_loans_is_neither_red_nor_sure():
    colours = [judged(make_book(150, seed=seed))["verdicts"] for seed in range(20)]
    calibration = [each["calibration"] for each in colours]
    assert calibration.count("red") <= 1 and "green" not in calibration
    assert "red" not in [each["ranking"] for each in colours]
    assert set(judged(make_book(20))["verdicts"].values()) == {None}


@pytest.mark.parametrize(
    ("fault", "question", "colour", "words"),
    [
        ({"times": 1.15}, "calibration", "amber", "More loans default"),
        ({"times": 1.4}, "calibration", "red", "More loans default"),
        ({"times": 0.6}, "calibration", "red", "Fewer loans default"),
        ({"times": 0.01}, "calibration", "red", "in percent?"),
        ({"slope": 0.4}, "calibration", "red", "grades are off"),
        ({"slope": 0.28}, "ranking", "amber", "ranks weakly"),
        ({"slope": 0}, "ranking", "red", "hardly tells"),
        ({"slope": -1}, "ranking", "red", "backwards"),
    ],
)
def test_a_real_fault_is_named(fault, question, colour, words):
    found = judged(make_book(40_000, **fault))
    assert found["verdicts"][question] == colour and words in found["reasons"][question]


@pytest.mark.parametrize(
    ("fault", "question", "colour"),
    [
        ({"times": 1.6}, "calibration", "red"),
        ({"times": 0.3}, "calibration", "amber"),
        ({"slope": 0.4}, "ranking", "red"),
        ({"mean": 0.8}, "stability", "red"),
    ],
)
def test_a_long_record_does_not_hide_the_latest_period(fault, question, colour):
    past = [make_book(15_000, year=year, seed=year) for year in (2018, 2019)]
    found = judged(*past, make_book(2000, **fault))
    assert found["verdicts"][question] == colour and "in 2020." in found["reasons"][question]


def young(book):
    """Defaults show early, while most good loans are still open."""
    return book.assign(TARGET=book["TARGET"].where((book["TARGET"] == 1) | (book.index % 4 == 0)))


def test_immature_periods_do_not_sway_the_verdict():
    found = judged(make_book(10_000, year=2019, seed=1), young(make_book(10_000)))
    assert found["immature_periods"] == ["2020"] and found["rate"] > 1.2 * found["risk"]
    assert found["verdicts"]["calibration"] == "green"


def test_an_immature_period_that_is_already_past_its_risk_does():
    found = judged(make_book(10_000, year=2019, seed=1), young(make_book(10_000, times=1.5)))
    assert found["verdicts"]["calibration"] == "red"
    assert "already defaulted in 2020" in found["reasons"]["calibration"]


def test_immature_loans_alone_are_red_only_if_no_outcome_could_save_them():
    assert judged(young(make_book(10_000)))["verdicts"]["calibration"] == "amber"
    assert judged(young(make_book(10_000, times=1.5)))["verdicts"]["calibration"] == "red"
