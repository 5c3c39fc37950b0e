"""Scenarios, exposures, stages and the provision."""

import numpy as np
import pandas as pd
import pytest
from helpers import cuts, partitioned, refused
from hypothesis import given, settings
from simulated_economy import scenario

import loan_analytics as la

TERMS = {name: name for name in ("age", "balance", "remaining", "rate")} | {"as_of": "2025-12"}
FUTURES = {"scenarios": {"calm": scenario(0), "slump": scenario(4)}}
FUTURES["weights"] = {"calm": 0.7, "slump": 0.3}
ONE = pd.DataFrame({"home": ["own"]})


def test_example_8_of_ifrs_9(flat):
    terms = {"age": 0, "balance": 1e6, "remaining": 120, "amortisation": 0, "lgd": 0.25}
    found = la.forecast(flat(0.0004), ONE, **terms, risk_12=0.005, days_past_due=0).iloc[0]
    assert found[["risk_12", "stage", "provision"]].tolist() == pytest.approx([0.005, 1, 1250])


@pytest.mark.filterwarnings("ignore:In the scenario")
def test_losses_are_weighted_as_the_transition_group_of_ifrs_9_asks(cyclical):
    """Losses of 30, 70 and 170, at 20%, 50% and 30%, need 92. The mean path would give less."""
    loan = pd.DataFrame({"bureau_score": [660], "secured": "no"})
    terms = {"age": 12, "remaining": 1, "lgd": 1, "as_of": "2025-12"}

    def loss_at(level, balance=1):
        path = {"only": scenario(0).assign(unemployment=level)}
        return la.forecast(cyclical, loan, **terms, balance=balance, scenarios=path).iloc[0, 3]

    slope = np.log(loss_at(6) / loss_at(5))
    levels = {str(loss): 6.9 + np.log(loss / 70) / slope for loss in (30, 70, 170)}
    futures = {name: scenario(0).assign(unemployment=level) for name, level in levels.items()}
    terms |= {"scenarios": futures, "weights": {"30": 0.2, "70": 0.5, "170": 0.3}}
    terms["balance"] = 70 / la.forecast(cyclical, loan, **terms, balance=1)["loss_lifetime_70"][0]
    found = la.forecast(cyclical, loan, **terms).filter(like="loss_lifetime")
    assert found.iloc[0].tolist() == pytest.approx([92, 30, 70, 170])


@pytest.mark.parametrize(
    ("terms", "owed"),
    [
        ({}, 1200 - 100 * np.arange(12)),
        ({"amortisation": 0}, np.full(12, 1200)),
        ({"amortisation": 120}, 1200 - 10 * np.arange(12)),
        ({"limit": 2000, "ccf": 0.5}, np.full(12, 1600)),
        ({"limit": 1000, "ccf": 0.5}, np.full(12, 1200)),
    ],
)
def test_exposures_of_balloons_interest_only_and_credit_lines(flat, terms, owed):
    found = la.forecast(flat(0.01, 0.02), ONE, age=5, balance=1200, remaining=12, lgd=0.4, **terms)
    assert found["loss_lifetime"][0] == pytest.approx(0.4 * 0.01 * 0.97 ** np.arange(12) @ owed)


def test_stages(flat):
    loans = ONE.loc[[0] * 6].reset_index(drop=True)
    loans["late"], loans["pd"] = [0, 29, 30, 90, 0, 0], [None] * 4 + [0.015, 0.2]
    terms = {"age": 5, "balance": 1000, "remaining": 36, "lgd": 0.4}
    found = la.forecast(flat(0.001), loans, **terms, days_past_due="late", risk_12="pd")
    assert found["stage"].tolist() == [1, 1, 2, 3, 1, 2]
    assert found["risk_12"].tolist() == pytest.approx([1 - 0.999**12] * 4 + [0.015, 0.2])
    needed = found["loss_12"].where(found["stage"] == 1, found["loss_lifetime"])
    assert found["provision"].tolist() == needed.mask(found["stage"] == 3, 400).tolist()


def test_a_driver_follows_its_scenario_and_then_returns_to_its_mean(cyclical, still_open):
    path = {"slump": scenario(0).assign(unemployment=9.0)[:4]}
    found = la.run_forecast(cyclical, still_open, **TERMS, scenarios=path, reversion=10)
    mean = cyclical._hazards.economy.drivers[0].mean
    wanted = [4.5, *[9] * 12, *np.linspace(9, mean, 11)[1:], mean, mean]
    assert found.tables["paths"]["value"][:25].tolist() == pytest.approx(wanted)


def test_an_effect_is_bounded_beyond_the_range_seen(cyclical, still_open):
    def loss(level):
        path = {"slump": scenario(0).assign(unemployment=level)}
        with pytest.warns(la.InputWarning, match="beyond"):
            return la.forecast(cyclical, still_open, **TERMS, scenarios=path)["loss_12"].sum()

    assert loss(10) < loss(15) == loss(30)


@settings(max_examples=5)
@given(shares=cuts)
def test_scenarios_are_weighted_whatever_the_partitions(cyclical, still_open, shares):
    found = la.forecast(cyclical, partitioned(still_open, shares), **TERMS, **FUTURES).compute()
    calm, slump = (
        la.forecast(cyclical, still_open, **TERMS, scenarios={name: rows})
        for name, rows in FUTURES["scenarios"].items()
    )
    pd.testing.assert_frame_equal(
        found.iloc[:, :4], 0.7 * calm.iloc[:, :4] + 0.3 * slump.iloc[:, :4]
    )
    assert (found["loss_lifetime_slump"] > found["loss_lifetime_calm"]).all()


def test_dates_stand_for_ages_and_a_saved_model_forecasts_alike(cyclical, still_open, tmp_path):
    now = pd.Period("2025-12")
    dated = still_open.assign(
        age=[str(now - n) for n in still_open["age"]],
        remaining=[str(now + n) for n in still_open["remaining"]],
    )
    la.save_model(cyclical, tmp_path / "a.model")
    pd.testing.assert_frame_equal(
        la.forecast(la.load_model(tmp_path / "a.model"), dated, **TERMS, **FUTURES),
        la.forecast(cyclical, still_open, **TERMS, **FUTURES),
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"scenarios": {"late": scenario(1)[2:]}}, "months between"),
        ({"scenarios": {"holed": scenario(1).drop(4)}}, "2027-01"),
        ({"scenarios": {"shares": scenario(1).assign(unemployment=0.05)}}, "same units"),
        (FUTURES | {"weights": {"calm": 0.7, "slump": 0.4}}, "add up to 1"),
        (FUTURES | {"weights": {"calm": 1}}, "slump"),
        ({"as_of": None}, "as_of"),
        ({"as_of": "2030-01"}, "2030-01"),
        ({"limit": 100}, "ccf"),
    ],
)
def test_refusals(cyclical, still_open, change, message):
    with pytest.raises(la.InputError, match=message):
        la.forecast(cyclical, still_open, **TERMS | change)


def test_a_book_with_ended_loans_is_refused(dated_book):
    options = {"target": "outcome", "bad": "default", "good": "repaid", "start": "start"}
    book = dated_book[:2000].drop(columns=["exposure", "lost"])
    (model,) = la.run_lifetime(book, **options, end="end").models.values()
    with refused("ended-loans"):
        la.run_forecast(model, book, age=1, balance=1, remaining=1, lgd=1)


@pytest.mark.parametrize("late", [{}, {"days_past_due": "days_past_due"}])
def test_the_lenders_own_stages_are_segments_like_any_others(cyclical, still_open, late):
    book = still_open.assign(stage=np.arange(len(still_open)) % 3 + 1)
    tables = la.run_forecast(cyclical, book, **TERMS, **late, by="stage").tables
    loans = la.forecast(cyclical, book, **TERMS, **late)
    assert tables["segments"]["loans"].tolist() == book.groupby("stage").size().tolist()
    assert ("stages" in tables) == bool(late)
    if late:
        assert tables["stages"]["loans"].tolist() == loans.groupby("stage").size().tolist()


def test_a_file_has_the_segments_of_its_frame(cyclical, still_open, tmp_path):
    book = still_open.assign(ltv=np.linspace(0, 1, len(still_open)).round(4))
    book.to_csv(tmp_path / "book.csv", index=False)
    found = [
        la.run_forecast(cyclical, source, **TERMS, by=["ltv", "remaining"]).tables["segments"]
        for source in (book, tmp_path / "book.csv")
    ]
    pd.testing.assert_frame_equal(*found)
    assert found[0].groupby("column").size().between(5, 12).all()
    many = pd.concat([book] * 4, ignore_index=True).assign(note=lambda rows: rows.index.map(hex))
    with pytest.raises(la.InputError, match="too many for `by`"):
        la.run_forecast(cyclical, many, **TERMS, by="note")


def test_the_report_adds_up(cyclical, still_open, client, blank_charts, tmp_path):
    options = TERMS | FUTURES | {"days_past_due": "days_past_due"}
    found = la.run_forecast(cyclical, partitioned(still_open), **options, by="secured")
    loans = la.forecast(cyclical, still_open, **options)
    total, tables = loans["provision"].sum(), found.tables
    assert found.summary["coverage"] == pytest.approx(total / still_open["balance"].sum())
    assert tables["stages"]["provision"].sum() == pytest.approx(total)
    assert tables["scenarios"]["provision"] @ tables["scenarios"]["weight"] == pytest.approx(total)
    assert tables["segments"].set_index("segment")["provision"].to_dict() == pytest.approx(
        loans["provision"].groupby(still_open["secured"]).sum().to_dict()
    )
    found.save(tmp_path / "out")
    pd.testing.assert_frame_equal(
        pd.read_parquet(tmp_path / "out/loans.parquet")[loans.columns], loans
    )
    assert f"{total:,.0f}" in (tmp_path / "out/report.html").read_text("utf-8")
