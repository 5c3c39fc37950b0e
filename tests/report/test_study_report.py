import re

import numpy as np
import pandas as pd
import pytest

import loan_analytics as la

CARDS = ["scorecard", "fine-scorecard"]


def book(together):
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 3000))
    bad = rng.random(3000) < 1 / (1 + np.exp(1.5 - (a > 0) - (b > 0) - together * a * b))
    days = pd.date_range("2019-01-05", "2020-12-30", 3000)
    return pd.DataFrame({"a": a, "<b>": b, "day": days, "TARGET": bad.astype(int)})


@pytest.fixture(scope="module")
def study():
    return la.run_study(book(2), models=CARDS, whole_points=True, cutoff=0.4, pdo=40, by_time="day")


@pytest.fixture(scope="module")
def page(study, tmp_path_factory):
    study.save(folder := tmp_path_factory.mktemp("report"))
    return (folder / "report.html").read_text("utf-8")


def test_the_finer_card_is_drawn_and_recommended_where_it_is_clearly_better(study, page):
    row = study.tables["comparison"].set_index("model").loc["scorecard"]
    lead = f"{row.auc_difference:.3f} (95% interval {row.difference_low:.3f} to"
    assert study.summary["recommended"] == "fine-scorecard"
    assert f"The simpler scorecard gives up an AUC of {lead}" in page
    assert page.count("<polyline") == 2 and page.count('class="heat"') == 1
    assert "&lt;b&gt;" in page and not re.search(r"\bnan\b", re.sub('src=".*?"', "", page), re.I)


def test_the_simpler_card_is_recommended_within_noise():
    study = la.run_study(book(0), models=CARDS[::-1])
    aucs = [study.summary["models"][name]["auc"] for name in CARDS]
    assert study.summary["recommended"] == "scorecard" and abs(aucs[0] - aucs[1]) < 0.02


def test_the_printed_card_is_the_model(study, page):
    printed = page.split("The card: scorecard")[1].split("Its regression")[0]
    card = study.tables["scorecard"]
    lines = re.findall(r'<td class="text">([^<]*)</td><td class="points">(-?\d+)<', printed)
    expected = zip(
        card["bin"].str.replace("<", "&lt;"), card["points"].astype(int).astype(str), strict=True
    )
    assert sorted(lines) == sorted(expected)
    assert "every 40 more double the odds" in printed


def test_the_first_screen_and_the_dates(study, page):
    opening, policy = page.split("<h2>")[0], study.summary["policy"]
    assert f"Score ≥ {policy['points']}<" in opening and f"{policy['approval_rate']:.1%}" in opening
    assert "2019-01-05 to 2020-08" in page and "to 2020-12-30" in page
