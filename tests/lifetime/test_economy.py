"""Drivers, their fit beside the cards, back-tests and the loss given default."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from helpers import ROOT, partitioned, refused
from simulated_economy import EFFECTS, MONTHS, ages_of, make_book, samples, unemployment

import loan_analytics as la

DATED = {"id": "loan_id", "target": "outcome", "bad": "default", "good": "repaid"}
DATED |= {"start": "start", "end": "end", "term": "term"}
LOSSES = {"exposure": "exposure", "lost": "lost"}
PEAKS = {"north": 50, "south": 100}


def jobs(rows=None, **options):
    options = {"date": "date", "value": "unemployment", "trend": "rising"} | options
    return {"jobs": la.Driver(unemployment() if rows is None else rows, **options)}


def by_region():
    return pd.concat(unemployment(peak).assign(area=name) for name, peak in PEAKS.items())


def effects(book, economy, columns=("bureau_score",), **options):
    table = book[[*columns, "start", "end"]]
    y = book["outcome"].eq("default").astype(float).mask(book["outcome"] == "open")
    model = la.LifetimeScorecard(**options)
    model.fit(table, y, start="start", end="end", economy=economy)
    return model._hazards.economy.table().set_index("card")


@pytest.fixture(scope="module")
def small():
    return make_book(4000, seed=2)


@pytest.fixture(scope="module")
def studied(dated_book):
    return la.run_lifetime(dated_book, **DATED, **LOSSES, economy=jobs(), backtest="2021-06")


def test_a_simulated_book_gives_back_its_coefficients(studied):
    found = studied.tables["drivers"].set_index("card")
    for card, truth in EFFECTS.items():
        assert abs(found["coefficient"][card] - truth) < 3 * found["standard_error"][card] < 0.1
    assert found[["low", "high"]].iloc[0].tolist() == [4.5, 9.5]


def test_regions_meet_their_own_recessions():
    book = make_book(10_000, seed=3, peaks=PEAKS)
    regional = jobs(by_region(), region={"region": "area"})
    found = effects(book, regional, ["bureau_score", "region"]).loc["default"]
    assert abs(found["coefficient"] - EFFECTS["default"]) < 3 * found["standard_error"] < 0.06
    with refused("missing-region", "west"):
        effects(book.replace("south", "west"), regional, ["bureau_score", "region"])


@pytest.mark.parametrize(("form", "lag"), [("level", 0), ("change", 0), ("since_start", 3)])
def test_the_fit_is_that_of_statsmodels_on_loans_expanded_into_months(small, form, lag):
    book = small.assign(weak=np.where(small["bureau_score"] < 650, "yes", "no"), age=ages_of(small))
    months = book.loc[book.index.repeat(book["age"] + 1)]
    age = months.groupby(level=0).cumcount().to_numpy()
    start = MONTHS.astype(str).get_indexer(months["start"]) - lag
    level = unemployment()["unemployment"].to_numpy()
    now = level[start + age]
    values = {"level": now, "change": now - level[start + age - 12]}
    values["since_start"] = np.log(now / level[start])
    event = ((months["outcome"] == "default") & (months["age"] == age)).to_numpy()
    cells = pd.DataFrame({"age": age, "weak": months["weak"].to_numpy() == "yes", "event": event})
    cells = cells.assign(driver=values[form])[np.isin(age, age[event])]
    cells = cells.groupby(["age", "weak", "driver"])["event"].agg(["sum", "size"]).reset_index()
    # A Poisson model with an effect for each age has Cox's coefficients.
    X = cells[["driver", "weak"]].join(pd.get_dummies(cells["age"])).to_numpy(float)
    oracle = sm.GLM(cells["sum"], X, sm.families.Poisson(), exposure=cells["size"]).fit()

    found = effects(book, jobs(form=form, lag=lag), ["weak"], penalty=1e-6).loc["default"]
    assert found["coefficient"] == pytest.approx(oracle.params.iloc[0], rel=0.03)  # it is shrunk
    assert abs(found["coefficient"]) < abs(oracle.params.iloc[0])
    assert found["standard_error"] == pytest.approx(oracle.bse.iloc[0], rel=0.03)


def test_partitions_and_a_cluster_change_nothing(small, client):
    pd.testing.assert_frame_equal(effects(partitioned(small), jobs()), effects(small, jobs()))


def test_a_driver_against_its_trend_gets_no_effect(small):
    with pytest.warns(la.InputWarning, match="'jobs'"):
        found = effects(small, jobs(trend="falling"))
    assert found["coefficient"]["default"] == 0


@pytest.mark.parametrize("spelling", ["%YQ%q", "%Y Q%q", "first", "last"])
def test_a_quarterly_value_holds_for_its_calendar_quarter(small, spelling):
    rows, quarters = unemployment()[::3], MONTHS[::3].asfreq("Q")
    monthly = unemployment().assign(unemployment=rows["unemployment"].repeat(3).to_numpy())
    days = {"first": quarters.start_time, "last": quarters.end_time.normalize()}
    dates = days[spelling] if spelling in days else quarters.strftime(spelling)
    pd.testing.assert_frame_equal(
        effects(small, jobs(rows.assign(date=dates))), effects(small, jobs(monthly))
    )


def test_a_file_as_fred_gives_it_may_lack_a_month(small, write):
    rows = unemployment().assign(date=MONTHS.start_time).astype({"unemployment": str})
    rows.loc[20, "unemployment"] = "."
    found = effects(small, jobs(write(rows.to_csv(index=False))))
    pd.testing.assert_frame_equal(found, effects(small, jobs()))


def test_a_driver_must_cover_the_loans(small):
    with refused("scenario-gap", "2020-"):
        effects(small, jobs(unemployment().drop(range(72, 84))))
    with refused("scenario-gap", "2018-01"):
        effects(small, jobs(unemployment()[48:]))
    with refused("bad-option", "start"):
        la.LifetimeScorecard().fit(small[["amount"]], small["term"] > 40, age=3, economy=jobs())


def test_the_years_count_every_default_and_follow_the_recession(studied, dated_book):
    years = studied.tables["years"].set_index("year")
    ends = dated_book["end"][dated_book["outcome"] == "default"].str[:4].astype(int)
    assert years["defaults"].to_dict() == ends.value_counts().to_dict()
    calm = la.run_lifetime(dated_book, **DATED, **LOSSES).summary["yearly_error"]
    assert studied.summary["yearly_error"] < 0.07 < 0.15 < calm


def test_a_backtest_counts_the_loans_then_open(studied, dated_book):
    then = dated_book.query("start <= '2021-06' < end")
    ends = then["end"][then["outcome"] == "default"]
    table = studied.tables["backtest"]
    assert table["loans"].tolist() == [len(then)] * 3
    assert table["defaults"].tolist() == [(ends <= f"{y}-06").sum() for y in (2022, 2023, 2024)]
    misses = table.filter(like="predicted").sub(table["defaults"], axis=0).abs().sum()
    assert misses["predicted"] < 0.1 * table["defaults"].sum() < misses.iloc[1]


def test_a_backtest_knows_nothing_of_what_came_and_a_miss_is_a_warning(small):
    later = (small["end"] > "2022-12") & (small["outcome"] == "repaid")
    worse = small.assign(outcome=small["outcome"].mask(later, "default"))
    options = DATED | {"economy": jobs(), "backtest": "2022-12", "features": ["bureau_score"]}
    before, after = (la.run_lifetime(book, **options) for book in (small, worse))
    predicted = (each.tables["backtest"].filter(like="predicted") for each in (before, after))
    pd.testing.assert_frame_equal(*predicted)
    assert [n.severity for n in after.notes if n.code == "backtest"] == ["Warning"]


def test_a_loss_card_is_a_fractional_logit_with_the_right_mean():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"secured": rng.choice(["yes", "no"], 2000), "kind": ["a", "b"] * 1000})
    dummies = sm.add_constant(pd.get_dummies(X, drop_first=True).astype(float))
    mean = 1 / (1 + np.exp(-dummies @ [0.3, -1.5, 0.8]))
    y, weights = rng.beta(2 * mean, 2 - 2 * mean), rng.integers(1, 9, len(X))
    oracle = sm.GLM(y, dummies, sm.families.Binomial(), var_weights=weights).fit().predict()
    card = la.LossScorecard(penalty=1e-6).fit(partitioned(X), y, sample_weight=weights)
    np.testing.assert_allclose(card.predict(X), oracle, atol=2e-3)
    assert set(card.table()["column"]) == set(X)
    beyond = 1.5 * y - 0.1
    assert la.LossScorecard().fit(X, beyond).predict(X).mean() == pytest.approx(beyond.mean())
    with refused("other-units"):
        la.LossScorecard().fit(X, 100 * y)


def test_workouts_that_close_early_do_not_lower_the_loss(small):
    """Of the last five years' defaults, only those that lost little have closed."""
    share = np.where(small["loan_id"] % 2, 0.1, 0.8)
    lost = (small["exposure"] * share).mask((small["end"] > "2021") & (share > 0.5))
    options = DATED | LOSSES | {"features": ["bureau_score"]}
    found = la.run_lifetime(small.assign(lost=lost), **options)
    (model,) = found.models.values()
    terms = {"age": 1, "balance": 1, "remaining": 1, "days_past_due": 90}
    assert lost.sum() / small["exposure"][lost.notna()].sum() < 0.36
    assert la.forecast(model, small, **terms)["provision"].mean() == pytest.approx(0.45, abs=0.04)
    assert "open-workouts" in [note.code for note in found.notes]


@pytest.mark.parametrize(
    "slip",
    [
        {"lost": lambda loans: loans["lost"] / loans["exposure"]},
        {"lost": lambda loans: -loans["lost"]},
        {"exposure": lambda loans: loans["exposure"] / 1000},
        {"term": lambda loans: loans["term"] // 12},
    ],
)
def test_losses_and_terms_in_other_units_are_refused(small, slip):
    with refused("other-units"):
        la.run_lifetime(small.assign(**slip), **DATED, **LOSSES, features=["bureau_score"])


def test_the_samples_are_what_their_simulation_gives():
    for name, text in samples().items():
        assert (ROOT / "data" / name).read_text("utf-8") == text
