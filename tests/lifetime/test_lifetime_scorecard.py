import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from simulated_lifetimes import FEATURES, loan_months, simulate, true_risks
from sklearn.linear_model import PoissonRegressor
from sklearn.metrics import roc_auc_score

import loan_analytics as la

TERMS = {"age": "age", "balance": "owed", "remaining": "left", "lgd": 0.45, "rate": "rate"}


def fit(loans, **options):
    model = la.LifetimeScorecard(**options)
    return model.fit(loans[FEATURES], loans["TARGET"], age=loans["age"], entry=loans["entry"])


@pytest.fixture(scope="module")
def past():
    return simulate(20_000, late=0.6)


@pytest.fixture(scope="module")
def model(past):
    return fit(past)


@pytest.fixture
def open_loans(past):
    return past[:6].assign(owed=[900, 0, 50.5, 1e6, 7, 80], left=[1, 5, 12, 360, 30, 13])


def test_it_finds_the_true_curves(model):
    new = simulate(5000, seed=1, late=0)
    for age, risks in model.cumulative_risk(new, [6, 12, 24, 48]).items():
        truth = true_risks(new, age)
        assert risks.mean() == pytest.approx(truth.mean(), rel=0.06)
        assert np.corrcoef(risks, truth)[0, 1] > 0.95
    later = model.cumulative_risk(new, 12, age=20)[12]
    assert later.mean() == pytest.approx(true_risks(new, 32, 21).mean(), rel=0.06)


def test_it_ranks_as_well_as_a_card_for_one_horizon(past, model):
    new = simulate(5000, seed=2, late=0)

    def labelled(loans, age):
        loans = loans[(loans["entry"] == 0) & ((loans["age"] >= age) | loans["TARGET"].notna())]
        return loans[FEATURES], ((loans["TARGET"] == 1) & (loans["age"] <= age)).astype(int)

    for age in (6, 24):
        card, (X, y) = la.Scorecard().fit(*labelled(past, age)), labelled(new, age)
        ours = roc_auc_score(y, model.cumulative_risk(X, age)[age])
        assert ours > roc_auc_score(y, card.predict_proba(X)[:, 1]) - 0.015


@pytest.mark.parametrize(("card", "label"), [("default", 1), ("repayment", 0)])
def test_points_match_a_regression_on_loan_months(card, label):
    loans = simulate(1500, seed=3)
    edges = {"score": [0], "rate": [0.1]}
    table = fit(loans, edges=edges, penalty=1e-6, rules={"home": {"groups": [["own"], ["rent"]]}})
    table = table.table().query("card == @card and count > 0 and column != 'noise'")
    ours = table.groupby("column")["points"].agg(lambda p: p.iloc[0] - p.iloc[1]) * np.log(2) / 20

    months = loan_months(loans)
    events = months["TARGET"] == label
    assert table.groupby("column")["events"].sum().eq(events.sum()).all()
    months, events = (each[months["age"].isin(months["age"][events])] for each in (months, events))
    X = pd.DataFrame({"home": months["home"] == "rent"})
    X = X.assign(rate=months["rate"] >= 0.1, score=months["score"] >= 0)[ours.index[ours != 0]]
    ages = pd.get_dummies(months["age"], drop_first=True)  # which makes it Cox's, by Breslow's ties
    oracle = PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-10)
    oracle.fit(np.hstack([X, ages]), events)
    np.testing.assert_allclose(ours[ours != 0], oracle.coef_[: X.shape[1]], atol=1e-4)
    assert X.shape[1] >= 2


def test_bins_follow_the_time_at_risk_and_not_who_defaulted():
    loans = simulate(12_000, late=0)
    young = loans["noise"] < 0.5  # seen for a few months only, so that few have defaulted
    loans.loc[young & (loans["age"] > 5), ["age", "TARGET"]] = 5, np.nan
    rates = loans["TARGET"].eq(1).groupby(young).mean()
    assert rates[False] > 3 * rates[True]
    card = fit(loans, edges={"noise": [0.5]}).table().query("card == 'default'")
    assert card.query("column == 'noise'")["woe"].abs().max() < 0.15


def test_partitions_and_forms_of_input_change_nothing(client):
    loans = simulate(2500)
    expected = fit(loans).cumulative_risk(loans, [24, 3], age="age")
    lazy = dd.from_pandas(loans, 3)
    model = la.LifetimeScorecard()
    model.fit(lazy[[*FEATURES, "age"]], lazy["TARGET"], age="age", entry=loans["entry"].to_numpy())
    found = model.cumulative_risk(lazy, [24, 3], age=lazy["age"]).compute()
    pd.testing.assert_frame_equal(found, expected, atol=1e-6)


def test_no_curve_falls_or_passes_one():
    loans = simulate(3000)
    loans.loc[loans["score"] < -1.5, ["entry", "age", "TARGET"]] = 0, 1, 1
    loans.loc[loans["age"] >= 36, ["age", "TARGET"]] = 36, 0  # all that are left mature
    risks = fit(loans).cumulative_risk(loans[:300], range(1201)).to_numpy()
    assert (np.diff(risks) >= 0).all() and risks.min() >= 0 and 0.9 < risks.max() <= 1


def test_options_shape_the_cards(past):
    rules = {"both": {"difference": ["score", "rate"], "trend": "falling", "keep": True}}
    table = fit(past[:4000], rules=rules, max_columns=1, whole_points=True).table()
    used = table[table["points"] != 0].groupby("card")["column"].unique().map(list).to_dict()
    assert used == {"default": ["both"], "repayment": ["rate"]}
    assert (table["points"] % 1 == 0).all()


def test_a_book_without_repayments_or_defaults(past, tmp_path):
    loans = past[:2000]
    with pytest.warns(UserWarning, match="No loan was repaid"):
        model = fit(loans.assign(TARGET=loans["TARGET"].replace(0, np.nan)))
    la.save_model(model, tmp_path / "m.model")
    assert set(la.load_model(tmp_path / "m.model").table()["card"]) == {"default"}
    with pytest.raises(la.InputError, match="0 of the 2,000 loans defaulted"):
        fit(loans.assign(TARGET=0))


def test_it_saves_and_loads(model, past, tmp_path):
    la.save_model(model, tmp_path / "m.model")
    loaded = la.load_model(tmp_path / "m.model")
    pd.testing.assert_frame_equal(loaded.table(), model.table())
    assert loaded.cumulative_risk(past, [9, 99]).equals(model.cumulative_risk(past, [9, 99]))


def test_what_it_cannot_do_is_refused_by_name(model, past, tmp_path):
    for attempt in (
        lambda: la.score(model, past),
        lambda: la.validate(past, model=model),
        lambda: la.recalibrate(model, past, past["TARGET"]),
        lambda: la.export_model(model, tmp_path / "card.sql"),
        lambda: la.save_model(model, tmp_path / "m.model", cutoff=0.1),
    ):
        with pytest.raises(la.InputError, match="LifetimeScorecard"):
            attempt()
    with pytest.raises(la.InputError, match="A Scorecard gives no risk month by month"):
        la.forecast(la.Scorecard(), past, **TERMS)


@pytest.mark.parametrize("rate", ["rate", 0])
def test_a_forecast_is_the_sum_over_a_schedule(model, open_loans, rate):
    found = la.forecast(model, dd.from_pandas(open_loans, 2), **TERMS | {"rate": rate}).compute()
    curves = model.cumulative_risk(open_loans, range(361), age="age")
    for loan in open_loans.itertuples():
        interest, owed, losses = loan.rate / 12 if rate else 0, loan.owed, []
        payment = owed / sum((1 + interest) ** -k for k in range(1, loan.left + 1))
        risks = curves.loc[loan.Index, : loan.left].to_numpy()
        for month, chance in enumerate(np.diff(risks), 1):
            losses.append(chance * 0.45 * owed / (1 + interest) ** month)
            owed = owed * (1 + interest) - payment
        expected = [risks[:13][-1], risks[-1], sum(losses[:12]), sum(losses)]
        np.testing.assert_allclose(found.loc[loan.Index], expected, rtol=1e-9)


def test_stress_multiplies_the_hazard_of_default(model, open_loans):
    plain, stressed = (la.forecast(model, open_loans, **TERMS, stress=s) for s in (1, 2))
    ratios = stressed["risk_lifetime"] / plain["risk_lifetime"]
    assert ratios[0] == pytest.approx(2) and ratios[1:].between(1, 1.999).all()


@pytest.mark.parametrize(
    ("option", "value"),
    [
        *[("lgd", 45), ("lgd", -0.1), ("rate", 7), ("balance", -1), ("balance", np.inf)],
        *[("remaining", np.nan), ("remaining", 2.5), ("remaining", 10**9), ("age", -1)],
    ],
)
def test_an_impossible_term_is_refused_by_name(model, open_loans, option, value):
    with pytest.raises(la.InputError, match=f"{option} must be"):
        la.forecast(model, open_loans, **TERMS | {option: value})
    with pytest.raises(la.InputError, match="the column 'odd' has"):
        la.forecast(model, open_loans.assign(odd=[0] * 5 + [value]), **TERMS | {option: "odd"})
