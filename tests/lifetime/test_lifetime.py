import json

import numpy as np
import pandas as pd
import pytest
from helpers import REAL, ROOT, needs_real_data, refused, told
from simulated_lifetimes import FEATURES, simulate
from sklearn.metrics import roc_auc_score

import loan_analytics as la
from loan_analytics.lifetime.outlook import hazards_of
from loan_analytics.lifetime.report import LifetimeFindings
from loan_analytics.lifetime.tables import tables_on

pytestmark = pytest.mark.usefixtures("blank_charts")
MODEL = "models/lifetime-scorecard.model"
AGES = ["--age", "age", "--entry", "entry"]
TERMS = {"age": "age", "balance": "balance", "remaining": 30, "lgd": 0.45, "rate": "rate"}
FLAGS = [word for name, value in TERMS.items() for word in (f"--{name}", value)]


def summary_in(folder):
    return json.loads((folder / "summary.json").read_text())


def test_from_one_file_to_a_forecast(cli, tmp_path):
    loans, out, book = simulate(5000), tmp_path / "out", tmp_path / "book"
    words = loans["TARGET"].map({1: "Lost", 0: "Paid"}).fillna("Current")
    loans.assign(TARGET=words).to_csv(tmp_path / "loans.csv", index=False)
    command = ["lifetime", tmp_path / "loans.csv", "--out", out]
    assert "--age" in cli(*command)[2]
    assert "--good" in cli(*command, *AGES, "--bad", "Lost")[2]
    assert cli(*command, *AGES, "--id", "loan", "--bad", "Lost", "--good", "Paid")[0] == 0

    model, summary = la.load_model(out / MODEL), summary_in(out)
    train, test = la.train_test_split(loans, key="loan")
    alike = la.LifetimeScorecard()
    alike.fit(train[FEATURES], train["TARGET"], age=train["age"], entry=train["entry"])
    np.testing.assert_allclose(
        model.cumulative_risk(test, 24), alike.cumulative_risk(test, 24), 1e-6
    )
    assert (summary["open"], summary["warnings"]) == (loans["TARGET"].isna().sum(), [])

    risks, followed = (
        model.cumulative_risk(test, 13, age=test["entry"] - 1)[13],
        test.eval("age - entry"),
    )
    known = (followed >= 12) | test["TARGET"].notna()
    year = next(row for row in summary["horizons"] if row["months"] == 12)
    auc = roc_auc_score(((test["TARGET"] == 1) & (followed <= 12))[known], risks[known])
    assert (year["auc"], year["mean_risk"]) == pytest.approx((auc, risks.mean()))
    curves = pd.read_csv(out / "tables/curves.csv").query("band == 'all'")
    np.testing.assert_allclose(
        curves["incidence"], la.default_curve(test, entry="entry")["incidence"]
    )
    for age in (12, 48):
        mean = model.cumulative_risk(simulate(5000, late=0), age)[age].mean()
        assert curves["predicted"][age] == pytest.approx(mean, rel=0.05)

    assert cli(*command, "--config", out / "config.toml")[0] == 0
    assert summary_in(out)["horizons"] == summary["horizons"]

    still = loans[loans["TARGET"].isna()].assign(balance=1000.0)
    still.loc[still.index[0], "home"] = "boat"
    still.to_csv(tmp_path / "open.csv", index=False)
    command = ["forecast", out / MODEL, tmp_path / "open.csv", *FLAGS, "--out", book]
    assert "the column 'noise'" in cli(*command, "--remaining", "noise")[2] and not book.exists()
    still.assign(risk_12=1).to_csv(tmp_path / "open.csv", index=False)
    assert "cannot be called 'risk_12'" in cli(*command, "--id", "risk_12")[2]
    assert cli(*command, "--blocksize", "20kB")[0] == 0
    with told("unfamiliar"):
        expected = la.forecast(model, still, **TERMS)
    found = pd.read_parquet(book / "loans.parquet")
    np.testing.assert_allclose(found[expected.columns], expected)
    assert found["loan"].astype(int).tolist() == still["loan"].tolist()
    assert found["unfamiliar"].dropna().to_dict() == {0: "home"}
    months, totals = pd.read_csv(book / "tables/months.csv"), summary_in(book)
    assert len(months) == 30 and months["balance"][0] == totals["balance"] == 1000 * len(still)
    sums = [totals[n] for n in ("defaults_12", "defaults_lifetime", "loss_12", "loss_lifetime")]
    np.testing.assert_allclose(sums, expected.sum())
    assert 0 < totals["share_beyond_evidence"] < 0.5
    assert (
        "LifetimeScorecard" in cli("score", out / MODEL, tmp_path / "open.csv", "--out", "x.csv")[2]
    )


@pytest.mark.parametrize("column", ["rate", "lgd"])  # the model uses the first
@pytest.mark.parametrize("in_labels", [False, True])
def test_a_fraction_may_have_a_decimal_comma_or_a_percent_sign(cli, tmp_path, column, in_labels):
    saved = ROOT / "tests/saved/version-2-lifetime"
    loans = pd.read_csv(saved / "rows.csv")[:3].assign(loan=[1, 2, 3], rate=0.009, lgd=[1, 0.5, 0])
    terms = {"age": 3, "balance": 100, "remaining": 24, "lgd": "lgd", "rate": "rate"}
    command = ["forecast", saved / "lifetime-scorecard.model", tmp_path / "loans.csv", "--id=loan"]
    command += [*(f"--{name}={value}" for name, value in terms.items()), "--out", tmp_path / "out"]

    def forecast(table):
        written = {"sep": ";", "decimal": ",", "index": False}
        (loans if in_labels else table).to_csv(tmp_path / "loans.csv", **written)
        table[["loan", column]].to_csv(tmp_path / "open.csv", **written)
        return cli(*command, *(["--labels", tmp_path / "open.csv"] if in_labels else []))

    signed = loans.assign(**{column: [f"{100 * x:g}%".replace(".", ",") for x in loans[column]]})
    expected = la.forecast(la.load_model(command[1]), loans, **terms)
    for table in [loans, signed][: 1 + (in_labels or column == "lgd")]:
        assert forecast(table)[0] == 0
        found = pd.read_parquet(tmp_path / "out/loans.parquet")
        np.testing.assert_allclose(found[expected.columns], expected)


def test_with_labels_and_a_history(cli, tmp_path):
    """The applicants have an `age` of their own, and some have no loan."""
    loans, out, book = simulate(3000), tmp_path / "out", tmp_path / "book"
    loans[["loan", "home", "rate"]].assign(age=40).to_csv(tmp_path / "applied.csv", index=False)
    loans[["loan", "score"]].to_csv(bureau := tmp_path / "bureau.csv", index=False)
    loans = loans[100:]
    loans[["loan", "entry", "age", "TARGET"]].to_parquet(tmp_path / "lifetimes.parquet")
    config = f'neighbors = 9\n[history.bureau]\nfiles = ["{bureau}"]\nkey = "loan"\nlatest = true'
    (tmp_path / "config.toml").write_text(config)
    given = ["--labels", tmp_path / "lifetimes.parquet", "--config", tmp_path / "config.toml"]
    status, _, notes = cli("lifetime", tmp_path / "applied.csv", *given, *AGES, "--out", out)
    assert status == 0 and "'neighbors' are for another job" in notes
    assert summary_in(out)["rows"] == len(loans)

    still = loans[loans["TARGET"].isna()].assign(balance=500.0)
    still[["loan", "age", "balance"]].to_parquet(tmp_path / "open.parquet")
    command = ["forecast", out / MODEL, tmp_path / "applied.csv", *FLAGS, "--out", book]
    command += ["--labels", tmp_path / "open.parquet"]
    assert "needs the history 'bureau'" in cli(*command)[2]
    assert cli(*command, "--history", f"bureau={bureau}")[0] == 0
    model = la.load_model(out / MODEL)
    expected = la.forecast(model, still.rename(columns={"score": "bureau_score"}), **TERMS)
    np.testing.assert_allclose(pd.read_parquet(book / "loans.parquet")[expected.columns], expected)


def test_columns_from_hindsight_are_refused():
    loans = simulate(2000)
    for name, column in [
        ("remaining", 120 - loans["age"]),
        ("owed", 1000 * (loans["TARGET"] != 0)),
    ]:
        with refused("leak", f"'{name}'"):
            la.run_lifetime(loans.assign(**{name: column}), age="age", id="loan")


def test_only_the_right_file_of_a_portfolio_is_taken(cli, tmp_path):
    tape = ["--id", "loan_id", "--month", "month", "--status", "status", "--bad-from", 3]
    tape += ["--closed", "C", "--every", 6]
    assert cli("portfolio", ROOT / "data/tape.csv", *tape, "--out", tmp_path)[0] == 0
    applied, out = tmp_path / "applied.csv", tmp_path / "out"
    pd.read_csv(ROOT / "data/applications.csv").assign(age=40).to_csv(applied, index=False)
    fit = ["lifetime", "--age", "age", "--out", out]
    for wrong in (
        [tmp_path / "snapshots.parquet"],
        [applied, "--labels", tmp_path / "labels.parquet"],
    ):
        assert "give lifetimes.parquet" in cli(*fit, *wrong)[2]
    status, _, notes = cli(*fit, applied, "--labels", tmp_path / "lifetimes.parquet")
    assert status == 0 and "Every loan counts from age 0" not in notes  # as they all should

    terms = ["--age", "age", "--balance", "amount", "--remaining", 24, "--lgd", 0.5]
    forecast = ["forecast", out / MODEL, applied, *terms, "--out", tmp_path / "book", "--labels"]
    assert "give open.parquet" in cli(*forecast, tmp_path / "lifetimes.parquet")[2]
    assert cli(*forecast, tmp_path / "open.parquet")[0] == 0


def test_a_few_new_loans_do_not_set_a_seasoned_pool_s_curve(cli, tmp_path):
    rows = [(n, 0, month, 3 * (n % 10 == 0 and month == 21 + n % 7)) for n in range(300)
            for month in range(20, 30)]  # fmt: skip
    rows += [(300, 20, 20, 0), (300, 20, 21, 3)]
    tape = pd.DataFrame(rows, columns=["loan", "start", "month", "late"])
    tape.to_csv(tmp_path / "tape.csv", index=False)
    roles = {"id": "loan", "month": "month", "status": "late", "start": "start"}
    flags = [word for name, value in roles.items() for word in (f"--{name}", value)]
    _, text, _ = cli("portfolio", tmp_path / "tape.csv", *flags, "--bad-from", 3, "--out", tmp_path)
    assert "from age 20 to 29, 87% have come by age 26" in " ".join(text.split())

    loans = la.Tape(tape, **roles, bad_from=3).lifetimes().compute()
    assert la.default_curve(loans)["incidence"].iloc[-1] == pytest.approx(0.1)


@pytest.mark.parametrize("fades", [False, True])
def test_it_tells_whether_the_score_fades(fades):
    loans = simulate(12_000, late=0)
    if fades:  # from age 12, a loan has the fate of another
        old = loans.index[loans["age"] >= 12]
        loans.loc[old, ["age", "TARGET"]] = loans.loc[old[::-1], ["age", "TARGET"]].to_numpy()
    model = la.LifetimeScorecard().fit(loans[FEATURES], loans["TARGET"], age=loans["age"])
    rows = loans.assign(__entry__=0, __age__=loans["age"], __label__=loans["TARGET"])
    unused = dict.fromkeys(["notes", "options", "origin", "train_rows", "test_rows", "outcomes"])
    found = LifetimeFindings(tables=tables_on(rows, hazards_of(model)), evidence=(0, 0), **unused)
    assert found.fading().startswith(
        "The score's effect fades" if fades else "The test loans show no"
    )


@needs_real_data
def test_the_auto_loans(cli, tmp_path):
    label = {"target": "outcome", "bad": "default", "good": "repaid"}
    loans = la.read_loans(REAL / "auto-lifetimes.csv")
    curve = la.default_curve(loans, entry="entry", **label).iloc[[12, 24, 36, 48]]
    assert curve["at_risk"].tolist() == [1235, 1785, 1407, 1004]
    assert curve["incidence"].round(5).tolist() == [0.01312, 0.02867, 0.04676, 0.09673]
    flags = [word for name, value in label.items() for word in (f"--{name}", value)]
    assert cli("lifetime", REAL / "auto-lifetimes.csv", *AGES, *flags, "--out", tmp_path)[0] == 0
    risks = la.load_model(tmp_path / MODEL).cumulative_risk(loans.compute(), curve["age"]).mean()
    assert risks.between(curve["low"], curve["high"]).all()
