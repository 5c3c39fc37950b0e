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
    assert "What was decided" in opening and "On what evidence" in opening


def test_classification_figures_are_in_the_appendix(page):
    body, appendix = re.sub('src=".*?"', "", page).split(">Appendix<")
    for word in ("Accuracy", "Precision", "F1", "Versions"):
        assert word in appendix and word not in body


@pytest.fixture(scope="module")
def shaky(tmp_path_factory):
    """`fad` matters only early on, `vip` hardly ever defaults, and `noise` never matters."""
    rng, loans = np.random.default_rng(1), book(0)
    fad, vip = rng.choice(["in", "out"], 3000), rng.random(3000) < 0.06
    early = loans.index < 2400
    defaulted = (loans["TARGET"] == 1) | (early & (fad == "in") & (rng.random(3000) < 0.4))
    defaulted = np.where(vip, loans.index == vip.argmax(), defaulted).astype(int)
    loans = loans.assign(fad=fad, vip=vip.astype(int), noise="same", TARGET=defaulted)
    study = la.run_study(loans, models="scorecard", by_time="day")
    study.save(folder := tmp_path_factory.mktemp("shaky"))
    return study, (folder / "report.html").read_text("utf-8")


def test_weak_points_are_flagged(shaky, page):
    study, flagged = shaky
    loans = study.tables["scorecard"].query("column == 'vip' and defaults == 1")["count"].item()
    opening = flagged.split("<h2>")[0]
    assert f"vip ≥ 1, with 1 in {loans} loans" in opening and f"† 1 in {loans}<" in flagged
    assert "do not follow the training rates in &#39;fad&#39;:" in opening
    assert flagged.count("Its test rates do not follow") == 1 and "do not follow" not in page


def test_without_a_policy_the_cover_offers_cutoffs(shaky):
    study, page = shaky
    opening = page.split("<h2>")[0]
    offered = re.findall(r"<tr><td>[\d.]+</td><td>([\d.]+)%</td><td>(\d+)</td>", opening)
    risks = study.predictions["scorecard"]
    assert len(offered) > 1 and "No cut-off" in opening and "F1" not in opening
    for risk, approved in offered:
        assert 0.6 * len(risks) < int(approved) <= (risks <= (float(risk) + 0.05) / 100).sum()
        assert (risks < (float(risk) - 0.05) / 100).sum() < int(approved)


def test_the_cards_table_has_only_its_own_columns(shaky):
    tables = shaky[0].tables
    assert set(tables["scorecard"]["column"]) == set(tables["coefficients"]["column"])
    assert set(tables["bins"]["column"]) - set(tables["scorecard"]["column"]) == {"noise"}
