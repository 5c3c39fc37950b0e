import numpy as np
import pandas as pd
import pytest
from helpers import REAL, cuts, needs_real_data, partitioned
from hypothesis import given, settings
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import loan_analytics as la
from loan_analytics.core.errors import InputError
from loan_analytics.scorecards import fine_scorecard as scorecard


def book(rows, seed=0):
    """A wave in `age`, a line in `debt`, and two pairs: `debt` with `income`, and with `home`."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, 4)), columns=["age", "debt", "income", "noise"])
    X["home"] = rng.choice(["own", "rent", "other"], rows)
    log_odds = np.sin(3 * X.age) + X.debt * (0.5 + X.income + (X.home == "rent")) - X.income / 2 - 1
    X.loc[rng.random(rows) < 0.05, "income"] = np.nan
    return X, pd.Series(rng.random(rows) < expit(log_odds)).astype(int)


def risks(model, X):
    return model.predict_proba(X)[:, 1]


def pairs_of(model):
    return {name for name in model.table()["column"] if " × " in name}


@pytest.fixture(scope="module")
def train():
    return book(6000)


@pytest.fixture(scope="module")
def fresh():
    return book(6000, seed=1)


@pytest.fixture(scope="module")
def model(train):
    return la.FineScorecard().fit(*train)


def test_it_finds_the_curve_and_the_pairs_and_no_more(model, train, fresh):
    assert pairs_of(model) == {"debt × income", "debt × home"}
    assert model.points(fresh[0])["noise"].eq(0).all()
    models = [la.Scorecard().fit(*train), la.FineScorecard(pairs=0).fit(*train), model]
    plain, curves, full = (roc_auc_score(fresh[1], risks(each, fresh[0])) for each in models)
    assert plain + 0.01 < curves < full - 0.03


def test_pairs_is_a_limit(train):
    assert pairs_of(la.FineScorecard(pairs=1).fit(*train)) == {"debt × income"}


def test_columns_that_matter_only_together_are_found():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(3000, 8)), columns=list("abcdefgh"))
    y = rng.random(len(X)) < expit(np.sign(X.c * X.f) - 1)
    assert pairs_of(la.FineScorecard().fit(X, y)) == {"c × f"}


@pytest.mark.parametrize("seed", range(4))
def test_an_additive_book_gets_no_pair_and_loses_nothing_on_1000_rows(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(6000, 12))).add_prefix("x")
    y = rng.random(len(X)) < expit(X @ np.linspace(0, 0.6, 12) - 1.5)
    plain, fine = (each.fit(X[:1000], y[:1000]) for each in (la.Scorecard(), la.FineScorecard()))
    assert not pairs_of(fine)
    aucs = [roc_auc_score(y[1000:], risks(each, X[1000:])) for each in (plain, fine)]
    assert aucs[1] > aucs[0] - 0.002


def test_points_add_up_to_the_score_and_the_mean_risk_is_the_default_rate(model, train):
    X, y = train
    risk = risks(model, X)
    score = 600 + 20 * np.log2((1 - risk) / risk / 50)
    np.testing.assert_allclose(model.points(X).sum(axis=1), score)
    assert risk.mean() == pytest.approx(y.mean(), abs=2e-5)


def test_the_table_counts_the_rows_that_earn_each_entry(model, train):
    points = model.points(train[0])
    for name, lines in model.table().groupby("column"):
        found = train[1].groupby(points[name]).agg(["size", "sum"])
        told = lines[lines["count"] > 0].groupby("points")[["count", "defaults"]].sum()
        np.testing.assert_array_equal(told.reset_index(), found.reset_index())


def test_pairs_are_centred(model):
    lines = model.table().query("column == 'debt × income' and count > 0")
    sides = lines["bin"].str.split(" × ", expand=True)
    mean = np.average(lines["points"], weights=lines["count"])
    for side in (0, 1):
        excess = ((lines["points"] - mean) * lines["count"]).groupby(sides[side]).sum()
        assert len(excess) >= 12
        np.testing.assert_allclose(excess, 0, atol=1e-5)


def test_a_pair_shares_its_shortfall_between_its_columns(model, train):
    points = model.points(train[0])
    lost = points.mean() - points
    for pair in pairs_of(model):
        half = lost.pop(pair) / 2
        for name in pair.split(" × "):
            lost[name] += half
    short = lost.max(axis=1) > 1e-6
    first = model.reasons(train[0])["reason_1"]
    assert first[short].tolist() == lost.idxmax(axis=1)[short].tolist()


@pytest.mark.parametrize("whole_points", [False, True])
@pytest.mark.parametrize("trend", ["rising", "falling", "peak", "valley"])
def test_a_trend_holds_whatever_the_other_columns_are(train, trend, whole_points):
    X, y = train
    rules = {"debt": {"trend": trend}, "income": {"trend": "falling"}}
    model = la.FineScorecard(rules=rules, whole_points=whole_points).fit(X, y)
    assert trend == "falling" or "debt × income" in pairs_of(model)
    grid = np.linspace(-3, 3, 150)
    for name, rule in rules.items():
        rows = X.iloc[np.repeat(np.arange(300), len(grid))].assign(**{name: np.tile(grid, 300)})
        own = -model.points(rows[: len(grid)])[name].to_numpy()
        steps = np.diff(np.vstack([own, risks(model, rows).reshape(300, -1)]))
        steps *= 1 if rule["trend"] in ("rising", "peak") else -1
        up, down = (np.flatnonzero(each.any(axis=0)) for each in (steps > 0, steps < 0))
        if rule["trend"] in ("rising", "falling"):
            assert not len(down)
        else:
            assert up.max(initial=-1) < down.min(initial=len(grid))


def test_whole_points_are_the_model(train, model):
    X, y = train
    whole = la.FineScorecard(whole_points=True).fit(X, y)
    points = whole.points(X)
    assert (points == points.round()).all(axis=None)
    np.testing.assert_allclose(
        risks(whole, X), 1 / (1 + 50 * 2 ** ((points.sum(axis=1) - 600) / 20))
    )
    assert np.abs(points.sum(axis=1) - model.points(X).sum(axis=1)).max() < 4
    assert risks(whole, X).mean() == pytest.approx(y.mean(), rel=0.015)


@pytest.mark.parametrize("name", ["income", "home"])
def test_a_blank_that_earns_the_worst_never_lowers_the_risk(train, name):
    X, y = train
    model = la.FineScorecard(rules={name: {"blank": "worst"}}).fit(X, y)
    blanked = X.assign(**{name: X[name].where(X.index < 0)})
    assert (risks(model, blanked) >= risks(model, X)).all()
    assert model.points(blanked)[name].eq(model.points(X)[name].min()).all()


def test_a_neutral_blank_and_an_unseen_category_earn_only_their_share_of_the_base(train):
    X, y = train
    model = la.FineScorecard(rules={"income": {"blank": "neutral"}}).fit(X, y)
    points = model.points(X[:50].assign(income=np.nan, home="castle"))
    assert np.ptp(points[["income", "home", "debt × income", "debt × home"]].to_numpy()) == 0


def test_max_columns_counts_the_columns_of_pairs_too(train):
    model = la.FineScorecard(max_columns=2, rules={"income": {"keep": True}}).fit(*train)
    points = model.points(train[0])
    assert list(points.columns[points.nunique() > 1]) == ["debt", "income", "debt × income"]


def test_it_keeps_its_finer_bins_and_takes_derived_columns_and_special_codes(train):
    X, y = train
    X = X.assign(debt=X.debt.mask(X.index % 20 == 0, 999), age=X.age + X.noise)
    rules = {"debt": {"edges": [0]}, "real": {"difference": ["age", "noise"]}}
    model = la.FineScorecard(rules=rules, special_codes={"debt": [999]}).fit(X, y)
    assert model.points(X)[["debt", "real"]].nunique().min() > 20
    assert "999 (special)" in model.table().query("column == 'debt'")["bin"].tolist()


def test_a_weight_counts_as_so_many_rows(train):
    X, y = train
    weights = np.random.default_rng(0).integers(0, 4, len(y))
    weighed = la.FineScorecard().fit(X, y, weights)
    repeated = la.FineScorecard().fit(X.loc[X.index.repeat(weights)], y.repeat(weights))
    np.testing.assert_allclose(risks(weighed, X), risks(repeated, X), atol=1e-8)


@pytest.mark.parametrize("weight", [50, 50.5, 1e-3])
def test_sampling_weights_are_no_evidence_for_more_pairs(train, weight):
    X, y = train
    weights = weight * np.where(y, 1, 4)
    model = la.FineScorecard().fit(X, y, weights)
    assert pairs_of(model) == {"debt × income", "debt × home"}
    mean = np.average(risks(model, X), weights=weights)
    assert mean == pytest.approx(np.average(y, weights=weights), rel=1e-4)


@settings(max_examples=4)
@given(cuts)
def test_partitioning_does_not_matter(model, train, shares):
    rows = partitioned(train[0].assign(y=train[1]).sort_values("debt"), shares)
    again = la.FineScorecard().fit(rows.drop(columns="y"), rows["y"])
    pd.testing.assert_frame_equal(again.table(), model.table(), atol=1e-6)


def test_on_a_cluster(client, model, train):
    rows = partitioned(train[0].assign(y=train[1]))
    points = la.FineScorecard().fit(rows.drop(columns="y"), rows["y"]).points(rows).compute()
    np.testing.assert_allclose(points, model.points(train[0]), atol=1e-6)


def test_columns_beyond_the_limit_keep_their_plain_tables(train, monkeypatch):
    monkeypatch.setattr(scorecard, "MAX_COLUMNS", 1)
    X, y = train
    plain, fine = (each.fit(X, y).points(X) for each in (la.Scorecard(), la.FineScorecard()))
    assert list((fine - plain).std().loc[lambda spread: spread > 1e-9].index) == ["debt"]


@pytest.mark.parametrize(
    "column",
    [np.ones(400), np.arange(400.0), [np.nan, 1] * 200, list(map("n{}".format, range(400)))],
)
def test_columns_that_say_nothing_or_everything(column):
    X, y = pd.DataFrame({"a": column, "b": column}), (np.arange(400) >= 300).astype(int)
    assert risks(la.FineScorecard().fit(X, y), X).mean() == pytest.approx(0.25, abs=1e-4)


@pytest.mark.parametrize("pairs", [-1, 2.5, "10", 51])
def test_a_bad_number_of_pairs_is_refused(train, pairs):
    with pytest.raises(InputError, match="pairs"):
        la.FineScorecard(pairs=pairs).fit(*train)


@needs_real_data
@pytest.mark.parametrize(
    ("file", "target", "least"),
    [("hmeq.csv", "BAD", 0.94), ("taiwan.csv", "default_payment_next_month", 0.781)],
)
def test_five_fold_auc(file, target, least):
    loans = pd.read_csv(REAL / file)
    X, y = loans.drop(columns=[target, "ID"], errors="ignore"), loans[target]
    tests = [np.arange(len(y)) % 5 == fold for fold in range(5)]
    aucs = [roc_auc_score(y[t], risks(la.FineScorecard().fit(X[~t], y[~t]), X[t])) for t in tests]
    assert np.mean(aucs) >= least


def test_a_saved_model_is_the_same_card(model, fresh, tmp_path):
    la.save_model(model, tmp_path / "fine.model")
    loaded = la.load_model(tmp_path / "fine.model")
    np.testing.assert_array_equal(risks(loaded, fresh[0]), risks(model, fresh[0]))
    pd.testing.assert_frame_equal(loaded.table(), model.table())
    pd.testing.assert_frame_equal(loaded.reasons(fresh[0]), model.reasons(fresh[0]))
