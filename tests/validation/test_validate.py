"""`validate` against pandas, scikit-learn and SciPy."""

import json
from dataclasses import asdict

import dask
import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, cuts, partitioned
from hypothesis import given, settings
from scipy import stats
from scipy.special import expit
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

import loan_analytics as la
from loan_analytics import validate
from loan_analytics.cluster.partitions import from_blocks
from loan_analytics.models.fitted import Fitted
from loan_analytics.models.policy import DevelopmentMetrics, Policy
from loan_analytics.validation.blocks import stand_ins

FEATURES = ["a", "b", "home"]
SAVED = ROOT / "tests" / "saved" / "version-1-coded"


@pytest.fixture(autouse=True)
def in_this_thread():
    with dask.config.set(scheduler="sync"):
        yield


def make_book(rows, seed=0, drift=0.0):
    random = np.random.default_rng(seed)
    days = random.integers(0, 365, rows)
    a, b = random.normal(drift * days / 365, 1), random.normal(size=rows)
    home = random.choice(["own", "rent"], rows)
    risk = expit(-2 + a + 0.3 * b + 1.2 * (a > 0) * (b > 0) + 0.4 * (home == "rent"))
    return pd.DataFrame(
        {
            "a": a,
            "b": b,
            "home": home,
            "pd": risk,
            "rating": np.array(["AA", "A", "B"])[np.searchsorted([0.1, 0.3], risk)],
            "day": pd.Timestamp("2021-01-01") + pd.to_timedelta(days, "D"),
            "TARGET": (random.random(rows) < risk).astype(float),
        }
    )


@pytest.fixture(scope="module")
def book():
    book = make_book(3000, drift=1.0)
    book.loc[(book["day"] >= "2021-10") & (book.index % 2 == 0), "TARGET"] = np.nan
    return book


@pytest.fixture(scope="module")
def train():
    return make_book(4000, seed=1)


def quarters(book):
    return book.groupby(book["day"].dt.to_period("Q").astype(str))


@settings(max_examples=4)
@given(cuts)
def test_a_column_of_risks_agrees_with_the_oracles(book, shares):
    result = validate(partitioned(book, shares), risk="PD", grade="rating", by_time="day")
    known, periods = book.dropna(), result.tables["periods"].set_index("period")
    assert list(periods.index) == ["2021Q1", "2021Q2", "2021Q3", "2021Q4"]
    assert list(periods["immature"]) == [False, False, False, True]
    first = np.quantile(quarters(book).get_group("2021Q1")["pd"], np.arange(1, 10) / 10)
    for name, rows in quarters(book):
        y, risks = rows.dropna()["TARGET"], rows.dropna()["pd"]
        p = stats.beta.cdf(risks.mean(), y.sum() + 0.5, len(y) - y.sum() + 0.5)
        wanted = [len(rows), len(y), y.sum(), y.mean(), risks.mean(), roc_auc_score(y, risks), p]
        assert list(periods.loc[name].drop("psi")[:7]) == pytest.approx(wanted)
        mix = np.bincount(np.searchsorted(first, rows["pd"])) / len(rows)
        assert periods.loc[name, "psi"] == pytest.approx((mix - 0.1) @ np.log(mix * 10), abs=0.02)

    grades, by_grade = result.tables["grades"], known.groupby("rating")
    assert list(grades["grade"]) == ["AA", "A", "B"]
    n, d, risk = (
        line[grades["grade"]].to_numpy()
        for line in (by_grade.size(), by_grade["TARGET"].sum(), by_grade["pd"].mean())
    )
    tests = [stats.beta.cdf(risk, d + 0.5, n - d + 0.5), stats.binom.sf(d - 1, n, risk)]
    np.testing.assert_allclose(grades.iloc[:, 1:7].T, [n, d, d / n, risk, *tests])
    squares = (book["rating"].value_counts(normalize=True) ** 2).sum()
    wanted = asdict(la.evaluate(known["TARGET"], known["pd"])) | {
        "hosmer_lemeshow_p": stats.chi2.sf(
            ((d - n * risk) ** 2 / (n * risk * (1 - risk))).sum(), 3
        ),
        "herfindahl": 1 + np.log(squares) / np.log(3),
        "auc_error": 0,
    }
    assert {name: result.summary[name] for name in wanted} == pytest.approx(wanted)
    assert "auc_p" not in result.summary


def test_without_grades_it_uses_tenths(book):
    known = book.dropna()
    deciles, grades = (
        la.evaluate(known["TARGET"], known["pd"]).calibration(),
        validate(book, risk="pd").tables["grades"],
    )
    np.testing.assert_allclose(
        grades[["loans", "rate", "risk"]], deciles[["count", "rate", "mean_risk"]]
    )


def test_past_its_cells_the_auc_is_within_the_stated_bound():
    book = make_book(80_000)
    result = validate(partitioned(book), risk="pd", by_time="day")
    found, exact = result.summary, la.evaluate(book["TARGET"], book["pd"])
    assert abs(found["auc"] - exact.auc) <= found["auc_error"] < 1e-4 and found["auc_error"]
    assert (found["brier"], found["recall"]) == pytest.approx((exact.brier, exact.recall), 1e-12)
    aucs = [roc_auc_score(rows["TARGET"], rows["pd"]) for _, rows in quarters(book)]
    assert list(result.tables["periods"]["auc"]) == pytest.approx(aucs, abs=2e-4)


@pytest.mark.parametrize(
    "model",
    [
        la.Scorecard(),
        la.Scorecard(whole_points=True, rules={"gap": {"difference": ["a", "b"], "keep": True}}),
        la.FineScorecard(pairs=1),
    ],
    ids=["plain", "derived", "pairs"],
)
def test_the_shifts_of_a_card_add_up_to_that_of_its_score(model, train, book):
    card = model.fit(train[FEATURES], train["TARGET"])
    before = card.points(train).mean()
    assert any("×" in name for name in before.index) == isinstance(card, la.FineScorecard)
    tables = validate(partitioned(book), model=card, by_time="day").tables
    for (name, rows), period in zip(quarters(book), tables["periods"].itertuples(), strict=True):
        own = tables["columns"].groupby("period").get_group(name).set_index("column")
        shifts, psi = card.points(rows).mean() - before, la.stability(card, rows)
        assert [own["points_shift"].sum(), period.points_shift] == pytest.approx([shifts.sum()] * 2)
        assert own["points_shift"]["home"] == pytest.approx(shifts["home"])
        assert [period.psi, *own["psi"]] == pytest.approx(list(psi[["score", *own.index]]))


def test_a_weighted_card_is_measured_against_its_weighted_training_rows(train):
    weights = np.where(train["TARGET"], 1, 3)
    card = la.Scorecard().fit(train[FEATURES], train["TARGET"], sample_weight=weights)
    period = validate(train.loc[train.index.repeat(weights)], model=card).tables["periods"]
    assert list(period.loc[0, ["psi", "points_shift"]]) == pytest.approx([0, 0], abs=1e-9)


@pytest.mark.parametrize(
    "model",
    [la.BinnedBayes(), la.RiskKNN(20), make_pipeline(la.MinMaxScaler(), la.KNNClassifier(9))],
    ids=["bayes", "risk-knn", "pipeline"],
)
def test_models_that_are_no_cards(model, train, book, client):
    known = book.dropna()
    model.fit(train[["a", "b"]], train["TARGET"].astype(int))
    auc = roc_auc_score(known["TARGET"], model.predict_proba(known[["a", "b"]])[:, 1])
    for loans in (partitioned(book), book):
        result = validate(loans, model=model)
        assert result.summary["auc"] == pytest.approx(auc)
        psi = [result.summary["psi"], *result.tables["columns"]["psi"]]
        assert psi == pytest.approx(list(la.stability(model, book[["a", "b"]])))
        assert list(result.tables["columns"]["column"]) == ["a", "b"]


@pytest.mark.parametrize("name", ["run-scorecard", "run-knn", "run-risk-knn", "run-binned-bayes"])
def test_a_file_of_format_1_gives_its_old_risks(name):
    model = SAVED / f"{name}.model"
    inputs = Fitted(la.load_model(model)).inputs
    loans = la.read_loans(SAVED / "rows.csv", dtypes=dict.fromkeys(inputs.text, "text"))
    risks = pd.read_csv(SAVED / f"{name}.scores.csv")["risk"]
    assert validate(loans, model=model, target=None).summary["risk"] == pytest.approx(risks.mean())


def test_a_model_brings_its_grades_and_its_development(train, book):
    card = la.Scorecard().fit(train[FEATURES], train["TARGET"])
    policy = Policy(grades={"low": 0.15, "high": 0.999, "lost": 1})
    built = DevelopmentMetrics(0.86, {"low": 0.6, "high": 0.4})
    result = validate(book, model=Fitted(card).with_policy(policy=policy, development=built))
    risks, known = card.predict_proba(book)[:, 1], book["TARGET"].notna()
    grades, now = result.tables["grades"], la.evaluate(book["TARGET"][known], risks[known])
    assert list(grades["share"]) == pytest.approx(
        [np.mean(risks <= 0.15), np.mean(risks > 0.15), 0]
    )
    assert list(grades["development_share"]) == [0.6, 0.4, 0] and grades.iloc[2, 3:7].isna().all()
    error = (now.auc_high - now.auc) / stats.norm.ppf(0.975)
    assert result.summary["auc_p"] == pytest.approx(stats.norm.sf((0.86 - now.auc) / error))
    assert "worse than when it was built" in result.summary["reasons"]["ranking"]
    lucky = validate(
        book, model=Fitted(card).with_policy(development=DevelopmentMetrics(0.86, None, 0.05))
    )
    assert "worse" not in lucky.summary["reasons"]["ranking"]


@pytest.mark.parametrize(
    "model", [None, la.Scorecard(), la.RiskKNN(9)], ids=["risk", "card", "knn"]
)
def test_the_input_is_read_once_and_only_the_columns_in_use(model, train):
    asked = []

    def block(columns):
        asked.append(columns)
        return train[columns].copy()

    loans = from_blocks([block, block], train[:0], [0, 4000, 8000])
    subject = {"model": model.fit(train[FEATURES], train["TARGET"])} if model else {"risk": "pd"}
    assert validate(loans, grade="rating", by_time="day", **subject).summary["loans"] == 8000
    assert len(asked) == 2 and ("pd" if model else "a") not in asked[0]


FORMS = ["%d/%m/%Y", "%m/%d/%y %H:%M", "%b-%y", "%Y-%m-%dT%H:%M:%S", "%Y%m%d"]


@pytest.mark.parametrize(
    ("form", "period"),
    [*((form, "quarter") for form in FORMS), (FORMS[0], "month"), (FORMS[1], "year")],
)
def test_dates_are_read_by_the_whole_column(form, period):
    days = pd.Series(pd.date_range("1998-11-01", "2001-02-01", freq="77h"))
    days = days.iloc[np.argsort(days.dt.day)]  # the first blocks cannot tell day from month
    loans = pd.DataFrame({"day": days.dt.strftime(form), "pd": 0.1}).reset_index(drop=True)
    loans["day"] = loans["day"].astype(float if form == "%Y%m%d" else str).where(loans.index > 0)
    result = validate(partitioned(loans, [0.2, 0.5]), risk="pd", by_time="day", period=period)
    wanted = days[1:].dt.to_period(period[0].upper()).astype(str).value_counts().sort_index()
    found = result.tables["periods"][["period", "loans"]].to_numpy().tolist()
    assert found == [*map(list, wanted.items()), ["(blank)", 1]]


def test_a_block_keeps_few_keys_however_many_its_times():
    times = pd.Series(pd.date_range("2020-01-01", "2020-12-31", freq="3h").strftime(FORMS[1]))
    assert len(stand_ins(times, "quarter")[1]) == 4 + 1


def test_small_periods_give_blanks_and_say_why(tmp_path):
    sizes = {"2020-01": (400, 40), "2020-04": (5, 1), "2020-07": (200, 0), "2020-10": (150, None)}
    parts = [
        pd.DataFrame(
            {"day": day, "TARGET": np.nan if bad is None else np.arange(n) < bad}, range(n)
        )
        for day, (n, bad) in sizes.items()
    ]
    loans = pd.concat([part.astype({"TARGET": float}) for part in parts])
    result = validate(loans.assign(pd=np.linspace(0.05, 0.15, 755)), risk="pd", by_time="day")
    periods = result.tables["periods"]
    blanks = periods[["rate", "auc", "psi", "jeffreys_p"]].isna().astype(int).to_numpy().tolist()
    assert blanks == [[0, 0, 0, 0], [0, 1, 1, 1], [0, 1, 0, 0], [1, 1, 0, 1]]
    for note, why in zip(
        periods["note"][1:], ["too few", "no defaults", "no outcomes"], strict=True
    ):
        assert why in note
    result.save(tmp_path)
    assert json.loads((tmp_path / "summary.json").read_text()) == result.summary


def test_no_label_gives_stability_alone(book, tmp_path):
    result = validate(book.drop(columns="TARGET"), risk="pd", by_time="day")
    assert result.summary["verdicts"] == {"ranking": None, "calibration": None, "stability": "red"}
    assert result.summary["auc"] is None and "no label" in result.summary["notes"][0]
    assert list(result.figures()) == ["calibration", "stability"]
    young = validate(book.assign(TARGET="Current"), risk="pd", bad="Lost", good="Paid")
    young.save(tmp_path)
    assert young.summary["outcomes"] == 0 and "No row has 'Lost'" in young.summary["notes"][0]


def test_spellings_of_a_grade_are_one_grade_and_blanks_are_told():
    loans = pd.DataFrame({"g": ["A", " a", "A", None, "B"], "pd": [0.1, 0.1, 0.1, 0, np.nan]})
    result = validate(partitioned(loans), risk="pd", grade="g")
    assert result.tables["grades"][["grade", "share"]].to_numpy().tolist() == [
        ["A", 0.75],
        ["(blank)", 0.25],
    ]
    assert "1 row(s) have a blank in 'pd'" in " ".join(result.summary["notes"])


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"pd": lambda b: 100 * b["pd"]}, {}, "in percent: divide"),
        ({"pd": -1.5}, {}, "from 0 to 1, but has -1.5. Turn log-odds"),
        ({"pd": 620}, {}, "Turn a score"),
        ({"pd": "high"}, {}, "'pd' must hold numbers"),
        ({"pd": np.nan}, {}, "Every row has a blank"),
        ({"day": "01/02/2020"}, {"by_time": "day"}, "ambiguous"),
        ({}, {"by_time": "home"}, "'own' in 'home' is not a date"),
        ({}, {"grade": "a"}, "more than 200 grades"),
        ({}, {"target": "TARGT"}, "Did you mean 'TARGET'"),
        ({}, {"target": "home"}, "must be 0"),
        ({}, {"target": "home", "bad": "rnet", "good": "own"}, "Did you mean 'rent'"),
        ({}, {"target": "home", "bad": "Lost"}, "also has 'own', 'rent'"),
        ({}, {"period": "year"}, "needs `by_time`"),
        ({}, {"risk": None}, "either a model"),
        ({}, {"model": "card.model"}, "one thing"),
    ],
)
def test_bad_input_is_named(change, options, message, book):
    with pytest.raises(la.InputError, match=message):
        validate(book.assign(**change), **{"risk": "pd"} | options)


def test_no_rows(book):
    with pytest.raises(la.InputError, match="no rows"):
        validate(book[:0], risk="pd", by_time="day", grade="rating")
