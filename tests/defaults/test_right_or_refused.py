"""Default settings give the right result, or a refusal that names the cause."""

import contextlib
import re
import sqlite3
import tomllib
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import REAL

import loan_analytics as la

pytestmark = pytest.mark.filterwarnings("ignore::loan_analytics.InputWarning")


@contextlib.contextmanager
def or_refused_naming(*causes):
    try:
        yield
    except la.InputError as error:
        assert any(
            re.search(rf"\b{re.escape(cause)}", str(error), re.IGNORECASE) for cause in causes
        ), error


def real(name, **options):
    if not (REAL / name).exists():
        pytest.skip(f"{name} is not in the folder of real data")
    return la.read_loans(REAL / name, **options).compute()


def rng():
    return np.random.default_rng(0)


def outcomes(log_odds):
    return (
        np.random.default_rng(1).random(len(log_odds)) < 1 / (1 + np.exp(-np.asarray(log_odds)))
    ) * 1


def loans(rows=2000):
    debt = rng().normal(size=rows).round(3)
    return pd.DataFrame({"debt": debt, "TARGET": outcomes(debt - 1.5)})


def study(table, models="scorecard", **options):
    return la.run_study(table, models=models, **options)


def auc(result, model="scorecard"):
    return result.summary["models"][model]["auc"]


def on_both_sides(result, column):
    """The values that are among a study's test rows and among the others. Its id is `row`."""
    tested = column.index.isin(result.predictions["row"])
    return set(column[tested]) & set(column[~tested])


def contents(path):
    if not zipfile.is_zipfile(path):
        return Path(path).read_bytes()
    with zipfile.ZipFile(path) as archive:
        return b"".join(map(archive.read, archive.namelist()))


def files_with(pattern, folder):
    """From each file's name to the number of different matches in it, if there are any."""
    files = [path for path in Path(folder).rglob("*") if path.is_file()]
    found = {path.name: len(set(re.findall(pattern, contents(path)))) for path in files}
    return {name: count for name, count in found.items() if count}


# Personal data


@pytest.mark.parametrize("made_by", ["study", "fit"])
def test_a_saved_card_holds_no_applicants_email(made_by):
    """The column earns no points. The file is the one that goes to production and to validators."""
    table = loans().assign(email=[f"person{n}@example.org" for n in rng().integers(0, 600, 2000)])
    with or_refused_naming("email"):
        if made_by == "study":
            study(table).save("out")
        else:
            Path("out").mkdir()
            la.save_model(
                la.Scorecard().fit(table[["debt", "email"]], table.TARGET), "out/card.model"
            )
        assert not files_with(rb"person\d+@", "out")


def test_a_study_that_names_no_model_saves_no_applicants_rows():
    la.run_study(loans(600)).save("out")
    models = {path.name: la.load_model(path) for path in Path("out").rglob("*.model")}
    last_steps = {
        name: model[-1] if hasattr(model, "steps") else model for name, model in models.items()
    }
    assert not [
        name for name, step in last_steps.items() if isinstance(step, la.KNNClassifier | la.RiskKNN)
    ]


def test_the_report_names_no_applicant():
    table = loans(600).assign(ssn=[f"900-00-{n:04}" for n in range(600)])
    study(table[["ssn", "debt"]], id="ssn", labels=table[["ssn", "TARGET"]][:550]).save("out")
    assert not {"report.html", "summary.json"} & set(files_with(rb"900-00-\d{4}", "out"))


@pytest.mark.parametrize("name", ["CODE_GENDER", "race"])
def test_a_protected_trait_earns_no_points_unasked(name):
    table, is_first = loans(), rng().random(2000) < 0.5
    values = ["Black", "White"] if name == "race" else ["F", "M"]
    table = table.assign(
        **{name: np.where(is_first, *values)}, TARGET=outcomes(table.debt - 1 - is_first)
    )
    with or_refused_naming(name):
        risks = la.score(
            study(table).models["scorecard"], pd.DataFrame({"debt": 0.0, name: values})
        ).risk
        assert risks[0] == risks[1]


# Labels


@pytest.mark.parametrize("bad, good", [("Bad", "Good"), ("Charged Off", "Fully Paid")])
def test_a_card_does_not_take_the_good_word_for_the_default(bad, good):
    table = loans()
    with or_refused_naming(bad, good):
        card = la.Scorecard().fit(table[["debt"]], table.TARGET.map({1: bad, 0: good}))
        assert la.score(card, table).risk.mean() == pytest.approx(table.TARGET.mean(), abs=0.02)


def test_a_label_called_repaid_is_not_learnt_as_the_default():
    table = loans()
    with or_refused_naming("repaid"):
        result = study(table[["debt"]].assign(repaid=1 - table.TARGET), target="repaid")
        assert result.predictions["scorecard"].mean() < 0.5


def statuses():
    """Half of the loans are still running."""
    table = loans()
    status = table.TARGET.map({1: "Charged Off", 0: "Fully Paid"}).mask(
        table.index % 2 == 0, "Current"
    )
    return table[["debt"]].assign(status=status), table.TARGET[1::2].mean()


@pytest.mark.parametrize(
    "named", [{"bad": "Charged Off"}, {"good": "Fully Paid"}], ids=["bad alone", "good alone"]
)
def test_a_study_gives_running_loans_no_outcome(named):
    table, rate = statuses()
    with or_refused_naming("Current"):
        counts = study(table, target="status", **named).summary["default_counts"]
        assert counts["1"] / (counts["0"] + counts["1"]) == pytest.approx(rate)


def test_label_defaults_gives_running_loans_no_outcome():
    table, rate = statuses()
    with or_refused_naming("Current"):
        assert la.label_defaults(
            table, target="status", bad="Charged Off"
        ).status.mean() == pytest.approx(rate)


def test_a_mistyped_outcome_does_not_make_every_loan_repaid():
    table = pd.DataFrame({"status": ["Charged Off", "Paid"] * 50})
    with or_refused_naming("Charged Of"):
        assert la.label_defaults(table, target="status", bad="Charged Of").status.mean() == 0.5


# Decisions


def priced_loans():
    rate = rng().uniform(6, 28, 3000).round(2)
    table = pd.DataFrame({"rate": rate, "grade": pd.cut(rate, 4, labels=[*"ABCD"]).astype(str)})
    return table.assign(TARGET=outcomes(rate / 6 - 4.5))


def test_score_approves_nobody_for_a_rate_in_other_units():
    table = priced_loans()
    card = study(table, features=["rate"], cutoff=0.2).models["scorecard"]
    declined = table[la.score(card, table).decision == "decline"]
    with or_refused_naming("rate"):
        assert (
            la.score(card, declined.assign(rate=declined.rate / 100)).decision == "approve"
        ).sum() == 0


@pytest.mark.parametrize("grade", ["D2", None], ids=["never seen", "never blank"])
def test_score_does_not_approve_on_a_value_that_it_knows_nothing_of(grade):
    """Grade D is declined, and the card has no other column."""
    card = study(priced_loans(), features=["grade"], cutoff=0.3).models["scorecard"]
    assert la.score(card, {"grade": "D"})["decision"] == "decline"
    with or_refused_naming("grade"):
        assert la.score(card, {"grade": grade})["decision"] != "approve"


def test_an_export_does_not_approve_on_a_value_that_it_knows_nothing_of():
    card = study(priced_loans(), features=["grade"], cutoff=0.3).models["scorecard"]
    la.export_model(card, "card.sql", dialect="sqlite")
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        pd.DataFrame({"grade": ["D", "D2"]}).to_sql("applications", database)
        decisions = pd.read_sql(Path("card.sql").read_text("utf-8"), database).decision.tolist()
    assert decisions == ["decline", "refer"]


def test_a_special_code_means_the_same_after_a_merge_is_computed():
    random = rng()
    days, retired = -random.integers(1, 8000, 3000), random.random(3000) < 0.2
    table = pd.DataFrame({"id": range(3000), "days": np.where(retired, 365243, days)})
    table.assign(TARGET=outcomes(np.where(retired, -3.5, days / 3000))).to_csv("a.csv", index=False)
    lazy = la.read_loans("a.csv", special_codes={"days": 365243}).merge(
        table[["id"]].assign(z=1), on="id"
    )
    with or_refused_naming("days"):
        cards = [la.Scorecard().fit(each[["days"]], each.TARGET) for each in (lazy, lazy.compute())]
        from_lazy, from_computed = (la.score(card, {"days": 365243})["risk"] for card in cards)
        assert from_computed == pytest.approx(from_lazy) and from_lazy < 0.1


def test_a_year_on_the_card_does_not_make_new_applicants_look_safe():
    """Young loans have had less time to default. No year's borrowers are safer."""
    random = rng()
    year, debt = random.integers(2012, 2020, 4000), random.normal(size=4000)
    seen = outcomes(debt * 0.6 - 1.2) * (random.random(4000) < (2020 - year) / 8)
    table = pd.DataFrame({"issue_year": year, "debt": debt, "TARGET": seen})
    with or_refused_naming("issue_year"):
        card = study(table).models["scorecard"]
        assert la.score(card, table.assign(issue_year=2021)).risk.mean() > 0.8 * seen.mean()


# Studies that flatter


def test_no_card_is_recommended_that_reads_the_outcome():
    table = real("lending-club-151.csv")
    with or_refused_naming("recoveries", "last_fico_range_high"):
        result = study(table, target="loan_status", bad="Charged Off", good="Fully Paid")
        assert auc(result) < 0.9


def test_repeated_rows_do_not_flatter_the_auc():
    """The label is noise, so every honest AUC is 0.5."""
    people = pd.DataFrame(rng().normal(size=(600, 6)).round(3)).add_prefix("c")
    table = pd.concat([people.assign(TARGET=outcomes(np.full(600, -1)))] * 4, ignore_index=True)
    with or_refused_naming("group", "twin", "repeat", "duplicate"):
        assert auc(study(table, models="knn"), "knn") < 0.65


def test_a_customer_is_on_one_side_of_a_random_split():
    table = loans().assign(row=range(2000), customer_id=1000 + rng().integers(0, 400, 2000))
    with or_refused_naming("customer_id"):
        assert len(on_both_sides(study(table, id="row"), table.customer_id)) == 0


def test_two_spellings_of_an_id_are_on_one_side():
    """Joins and tapes already take them for one id."""
    ids = [f"AB{n}" for n in range(300)]
    table = pd.DataFrame({"client": ids + [each.lower() for each in ids]})
    with or_refused_naming("client"):
        train, test = la.train_test_split(table, key="client")
        assert len(set(train.client.str.lower()) & set(test.client.str.lower())) == 0


def test_bins_that_saw_the_test_rows_do_not_flatter_the_auc():
    table = pd.DataFrame(rng().normal(size=(1500, 20)).round(3)).add_prefix("c")
    table["TARGET"] = outcomes(table.c0 * 0.5 - 1.5)
    study(table).save("out")
    config = tomllib.loads(Path("out/config.toml").read_text("utf-8"))
    config.pop("reading", None)
    with or_refused_naming("bins", "edges", "learnt_on"):
        assert auc(la.run_study(table, **config | {"seed": 1})) <= auc(study(table, seed=1)) + 0.005


def snapshots():
    """Every third month, with windows of twelve."""
    return tape(book(300, months=36)).snapshots(months=12, every=3).compute().reset_index(drop=True)


def test_a_loans_snapshots_are_on_one_side_of_a_random_split():
    rows = snapshots()
    with or_refused_naming("snapshot", "as_of"):
        result = study(rows.assign(row=rows.index), id="row")
        went_by_time = rows.as_of[result.predictions["row"]].min() > rows.as_of.min()
        assert went_by_time or len(on_both_sides(result, rows["id"])) == 0


def test_no_training_window_reaches_into_the_test_dates():
    rows = snapshots()
    over_by_then = rows.as_of + pd.DateOffset(months=12) <= rows.as_of.max()
    with or_refused_naming("window", "overlap", "every"):
        result = study(rows, by_time="as_of", test_from=str(rows.as_of.max().date()))
        assert result.summary["train_rows"] <= over_by_then.sum()


def applications():
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng().integers(0, 300, 2000), "D")
    return loans().assign(customer=range(2000), applied=days + pd.Timedelta(hours=10))


def payments(table, days_later):
    """Only a row from after the application knows the outcome."""
    rows = pd.DataFrame({"customer": table.customer, "paid_on": table.applied.dt.normalize()})
    before = rows.assign(
        paid_on=rows.paid_on - pd.Timedelta(days=40), late=rng().poisson(3, len(rows))
    )
    after = rows.assign(
        paid_on=rows.paid_on + pd.Timedelta(days=days_later),
        late=rng().poisson(3 + 4 * table.TARGET),
    )
    return pd.concat([before, after], ignore_index=True)


@pytest.mark.parametrize("given", [{}, {"as_of": "applied"}], ids=["no time", "as_of and no time"])
def test_a_history_with_dates_does_not_look_into_the_future(given):
    table = applications()
    with or_refused_naming("paid_on", "time"):
        history = la.History(payments(table, 40), key="customer", **given)
        assert (
            auc(study(table, id="customer", history={"h": history}))
            < auc(study(table, id="customer")) + 0.03
        )


def test_a_row_dated_by_the_day_is_not_known_at_ten_that_morning():
    """It may be the very loan that was applied for."""
    table = applications()
    with or_refused_naming("paid_on", "applied"):
        history = la.History(payments(table, 0), key="customer", time="paid_on", as_of="applied")
        assert (
            auc(study(table, id="customer", history={"h": history}))
            < auc(study(table, id="customer")) + 0.03
        )


@pytest.mark.parametrize(
    "earlier",
    ["2024-02-01T09:00:00-05:00", "2024-02-01T09:00:00+00:00"],
    ids=["two zones", "mixed"],
)
def test_times_that_state_their_zones_are_compared_as_instants(earlier):
    """09:00 in New York is two hours after the application."""
    table = pd.DataFrame({"customer": [1], "applied": ["2024-03-01T12:00:00+00:00"]})
    rows = pd.DataFrame(
        {"customer": 1, "at": [earlier, "2024-03-01T09:00:00-05:00"], "late": [0, 90]}
    )
    with or_refused_naming("zone", "offset"):
        assert la.History(rows, key="customer", time="at", as_of="applied").features(table)[
            "count"
        ].tolist() == [1]


# Tapes


def book(count=1500, months=30, oldest=0, early=0.01, later=0.01):
    """A loan's rows end with its default. The monthly hazard is `early` up to the age of six."""
    random, ages = rng(), np.arange(months + oldest)
    starts = random.integers(-oldest, months, count)
    ends = (random.random((count, len(ages))) < np.where(ages <= 6, early, later)) & (ages > 0)
    end = np.where(ends.any(axis=1), ends.argmax(axis=1), len(ages))
    rows = pd.DataFrame({"id": np.repeat(range(count), len(ages)), "age": np.tile(ages, count)})
    rows = rows.assign(began=starts[rows.id], status=np.where(rows.age == end[rows.id], 3, 0))
    rows = rows[(rows.age <= end[rows.id]) & (rows.began + rows.age < months)]

    def month(n):
        return (2022 + n // 12) * 100 + n % 12 + 1

    return rows.assign(month=month(rows.began + rows.age), began=month(rows.began)).reset_index(
        drop=True
    )


def tape(rows, **options):
    return la.Tape(rows, id="id", month="month", status="status", **{"bad_from": 3} | options)


def rate(rows, **options):
    return tape(rows, **options).labels(months=12).compute().TARGET.mean()


def test_repaid_loans_that_leave_the_tape_do_not_inflate_the_default_rate():
    rows = real(
        "mortgage-tape.txt", header=False, dtypes={"column_11": "text", "column_13": "text"}
    )
    named = {"id": "column_1", "month": "column_2", "status": "column_11", "bad_from": 3}
    true = (
        la.Tape(rows, **named, exit="column_13", exit_bad=["03", "09"])
        .labels(60)
        .compute()
        .TARGET.mean()
    )
    with or_refused_naming("closed", "exit", "vanish"):
        assert la.Tape(rows, **named).labels(60).compute().TARGET.mean() == pytest.approx(
            true, rel=0.2
        )


def test_loans_that_are_running_when_the_tape_opens_do_not_count_as_new():
    """Its first month has about forty times the new loans of any other."""
    whole = book(3000, oldest=48, early=0.03, later=0.002)
    with or_refused_naming("start"):
        assert rate(whole[whole.month >= 202201]) == pytest.approx(rate(whole), rel=0.2)


def test_survivors_that_join_within_their_window_do_not_lower_the_default_rate():
    whole = book(4000, months=18, oldest=12, early=0.03, later=0.002)
    with or_refused_naming("start", "began", "join"):
        assert rate(whole[whole.month >= 202201], start="began") == pytest.approx(
            rate(whole), rel=0.2
        )


@pytest.mark.parametrize("worst", ["120+", "Charged Off"])
def test_a_status_beyond_the_last_number_is_not_a_good_loan(worst):
    rows = book()
    written = (rows.status * 30).astype(str).mask((rows.status == 3) & (rows.id % 3 > 0), worst)
    with or_refused_naming(worst):
        labels = tape(rows.assign(status=written), bad_from=90).labels(months=12).compute()
        assert labels.TARGET.mean() == pytest.approx(rate(rows))


@pytest.mark.parametrize(
    "written, options, cause",
    [
        ("Charged Off", {"bad": "Charged Of", "bad_from": None}, "Charged Of"),
        (3, {"bad_from": 90}, "90"),
    ],
    ids=["mistyped", "days for months"],
)
def test_a_definition_that_fits_no_row_does_not_give_a_book_without_defaults(
    written, options, cause
):
    rows = book()
    with or_refused_naming(cause):
        assert rate(rows.assign(status=rows.status.map({0: 0, 3: written})), **options) > 0


def test_a_last_month_that_has_barely_begun_does_not_empty_the_open_book():
    rows = book()
    partial = rows[(rows.month < 202406) | (rows.id % 20 == 0)]
    with or_refused_naming("2024-06", "202406", "last month"):
        assert len(tape(partial).open_loans().compute()) > 0.9 * len(
            tape(rows).open_loans().compute()
        )


def test_quarters_written_as_20221_are_not_counted_as_months():
    random, quarters = rng(), np.tile(range(16), 1000)
    rows = pd.DataFrame({"id": np.repeat(range(1000), 16)})
    ages = quarters - random.integers(0, 8, 1000)[rows.id]
    rows["status"] = np.where(ages >= random.geometric(0.05, 1000)[rows.id], 3, 0)
    years, parts = 2022 + quarters // 4, quarters % 4 + 1
    true = rate(rows.assign(month=years * 100 + parts * 3)[ages >= 0])
    with or_refused_naming("2022", "quarter"):
        assert rate(rows.assign(month=years * 10 + parts)[ages >= 0]) == pytest.approx(true)


def test_a_balance_that_is_cleared_at_write_off_is_still_lost():
    rows = book()
    rows["owed"] = np.where(rows.status == 3, 0, 1000)
    with or_refused_naming("owed", "balance"):
        cohort = tape(rows, balance="owed").vintages("year").query("age == 12").iloc[0]
        assert cohort["balance_rate"] == pytest.approx(cohort["rate"])


def test_a_zero_for_no_exit_does_not_close_every_loan():
    rows = book()
    with or_refused_naming("reason", "exit"):
        assert len(tape(rows.assign(reason=0), exit="reason").open_loans().compute()) == len(
            tape(rows).open_loans().compute()
        )


# Lifetimes and losses


def lifetimes():
    table = real("auto-lifetimes.csv")
    return table.assign(
        TARGET=table.outcome.map({"default": 1, "repaid": 0}), remaining=table.term - table.age
    )


def lifetime_card(table, *more, **options):
    return la.LifetimeScorecard().fit(
        table[["bureau_score", "rate", *more]], table.TARGET, age=table.age, **options
    )


def test_a_column_called_entry_is_not_ignored():
    table = lifetimes()
    assert la.default_curve(table).equals(la.default_curve(table, entry="entry"))


def test_a_column_that_tells_when_a_loan_ended_does_not_set_its_risk():
    table, leak = lifetimes(), "remaining"
    new = table.assign(age=0, remaining=table.term)
    true = lifetime_card(table, entry=table.entry).cumulative_risk(new, [24])[24].mean()
    with or_refused_naming(leak):
        found = lifetime_card(table, leak, entry=table.entry).cumulative_risk(new, [24])[24].mean()
        assert found == pytest.approx(true, rel=0.3)


def test_a_balance_that_is_past_its_term_is_not_free_of_risk():
    table = lifetimes()
    card, overdue = lifetime_card(table, entry=table.entry), table[:5].assign(remaining=0)
    with or_refused_naming("remaining"):
        losses = la.forecast(card, overdue, age=60, balance=10_000, remaining="remaining", lgd=0.45)
        assert (losses.loss_lifetime > 0).all()


# Reading


def test_a_percent_sign_is_not_lost_beside_fractions():
    pd.DataFrame({"rate": ["0.9%", "0.009", "13.5%", "0.135"], "n": 1}).to_csv("a.csv", index=False)
    with or_refused_naming("rate"):
        rates = la.read_loans("a.csv").compute().rate.tolist()
        assert rates[0] == pytest.approx(rates[1])


def test_forecast_does_not_discount_at_90_percent_for_a_rate_of_point_9():
    table = lifetimes()
    card, terms = (
        lifetime_card(table, entry=table.entry),
        {"age": 20, "balance": 10_000, "remaining": 48, "lgd": 0.45},
    )
    table[["bureau_score", "rate"]].assign(apr="0.9%").to_csv("a.csv", index=False)
    true = la.forecast(card, table, **terms, rate=0.009).loss_lifetime.sum()
    with or_refused_naming("apr"):
        found = (
            la.forecast(card, la.read_loans("a.csv"), **terms, rate="apr")
            .loss_lifetime.sum()
            .compute()
        )
        assert found == pytest.approx(true)


def incomes():
    income = rng().choice(np.arange(10_000, 200_000), 1500, replace=False)
    return pd.DataFrame(
        {"income": income, "TARGET": outcomes(1 - income / 40_000), "noise": loans(1500).debt}
    )


def test_a_few_words_do_not_cost_the_card_its_best_column():
    """With under 1% of words, this is already refused."""
    table = incomes()
    table.assign(income=table.income.astype(str).mask(table.index % 50 == 0, "unknown")).to_csv(
        "a.csv", index=False
    )
    with or_refused_naming("income"):
        assert auc(study(la.read_loans("a.csv"))) == pytest.approx(auc(study(table)), abs=0.03)


def test_sorting_by_a_column_does_not_take_it_off_the_card():
    table = incomes().assign(loan=range(1500))
    by_income = table.sort_values("income", ignore_index=True)
    assert auc(study(by_income, id="loan")) == pytest.approx(auc(study(table, id="loan")))


def test_a_folder_gives_all_its_tables():
    Path("in").mkdir()
    loans(100).to_csv("in/2022.csv", index=False)
    loans(100).to_feather("in/2023.feather")
    with or_refused_naming("2023.feather"):
        assert len(la.read_loans("in").compute()) == 200


def test_formulas_that_were_never_worked_out_are_not_blanks():
    pytest.importorskip("openpyxl")
    pd.DataFrame({"debt": [10, 20], "twice": ["=A2*2", "=A3*2"]}).to_excel(
        "a.xlsx", index=False, engine="openpyxl"
    )
    with or_refused_naming("twice"):
        assert la.read_loans("a.xlsx").compute().twice.tolist() == [20, 40]
