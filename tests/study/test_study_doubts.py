"""A study says when its test score is not to be believed."""

import tomllib

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from helpers import REAL, needs_real_data, refused

import loan_analytics as la


def outcomes(log_odds):
    return (np.random.default_rng(1).random(len(log_odds)) < 1 / (1 + np.exp(-log_odds))) * 1


def study(table, models="scorecard", **options):
    return la.run_study(table, models=models, **options)


def warned(result, words):
    return [note for note in result.summary["warnings"] if words in note]


def noted(result, code):
    return [note for note in result.notes if note.code == code]


def on_card(result):
    return set(result.models["scorecard"].coefficients()["column"])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def people(rng):
    table = pd.DataFrame(rng.normal(size=(1200, 6)).round(3)).add_prefix("c")
    table["c5"] = table["c5"].mask(table["c5"] > 1)
    return table.assign(home=rng.choice(["own", "rent"], 1200), TARGET=outcomes(table.c0 - 1))


def test_twins_stay_on_one_side(people, rng, client):
    person = rng.permutation(np.repeat(people.index, rng.choice([1, 1, 9], len(people))))
    table = people.loc[person].reset_index(drop=True)
    result = study(dd.from_pandas(table, 3), ["scorecard", "knn"])
    tested = result.predictions
    assert not np.isin(person[tested["row"]], np.delete(person, tested["row"])).any()
    assert noted(result, "twins") and result.summary["recommended"] == "scorecard"
    assert not noted(study(table.assign(person=person), group="person"), "twins")


def test_twins_of_nearly_every_row(people):
    result = study(pd.concat([people[:500]] * 6, ignore_index=True), ["scorecard", "knn"])
    assert noted(result, "twins") and result.summary["recommended"] == "scorecard"


def test_twins_among_flags_and_a_few_amounts(people, rng):
    flags = pd.DataFrame(rng.random((1200, 3)) < 0.05).add_prefix("flag")
    assert noted(study(pd.concat([flags.join(people[["c0", "c1", "TARGET"]])] * 3)), "twins")


@pytest.mark.parametrize("column", ["c1", "c4"])
def test_twins_that_differ_in_a_column(people, rng, column):
    table = pd.concat([people] * 2, ignore_index=True).assign(**{column: rng.normal(size=2400)})
    (note,) = noted(study(table), "twins")
    assert column in note


@pytest.mark.parametrize("form", ["coarse", "one-hot", "redundant", "regions"])
def test_twins_by_chance_are_no_alarm(rng, form):
    table = pd.DataFrame(rng.integers(0, 4, (4000, 6))).add_prefix("c")
    labels = outcomes(table["c0"] - 2.5)
    if form == "one-hot":
        table = pd.get_dummies(table.astype(str))
    elif form == "redundant":
        table["sub_grade"] = 5 * table["c0"] + rng.integers(0, 5, 4000)
        table = table[["c0", "sub_grade", "c1", "c2"]].assign(rate=table["sub_grade"] / 4)
    elif form == "regions":
        table = (
            pd.DataFrame(rng.normal(size=(100, 6)))
            .add_prefix("r")
            .sample(4000, replace=True, random_state=0)
        )
        table = table.reset_index(drop=True).assign(
            a=rng.normal(size=4000), b=labels + rng.normal(size=4000)
        )
    assert not warned(study(table.assign(TARGET=labels)), "twin")


@pytest.mark.parametrize("partitions", [0, 4])
def test_two_spellings_of_an_id_stay_on_one_side(partitions):
    ids = [f"AB{n}" for n in range(300)]
    table = pd.DataFrame({"id": ids + [f" {each.lower()}" for each in ids]})
    sides = la.train_test_split(
        dd.from_pandas(table, partitions) if partitions else table, key="id"
    )
    train, test = ({each.strip().upper() for each in side["id"]} for side in sides)
    assert 40 < len(test) < 80 and not train & test


@pytest.mark.parametrize(
    ("name", "form", "left_out"),
    [("CustomerId", "C_{}", True), ("borrower no", None, True), ("holder", "C_{}", False)],
)
def test_an_id_of_repeat_customers_is_left_out_or_named(rng, name, form, left_out):
    who, debt = np.r_[rng.integers(0, 6, 400), rng.integers(6, 240, 1100)], rng.normal(size=1500)
    table = pd.DataFrame({name: list(map(form.format, who)) if form else who, "debt": debt})
    result = study(table.assign(TARGET=outcomes(debt - 1.5 + 3 * (who < 6))))
    assert (name not in on_card(result)) == left_out == bool(noted(result, "grouped"))
    assert any(name in note and "`group`" in note for note in result.summary["notes"])


@pytest.mark.parametrize(("step", "named"), [(7, True), (100, False)])
def test_a_loans_number_is_named_but_not_its_amount(rng, step, named):
    order = rng.permutation(1000)
    table = pd.DataFrame({"loan": 50_000 + step * order, "TARGET": outcomes(order / 300 - 3)})
    assert any("may be an id" in note for note in study(table).summary["notes"]) == named


def test_repeat_customers_too_many_to_count(rng):
    table = pd.DataFrame(
        {"client_id": rng.integers(0, 30_000, 20_000), "x": rng.normal(size=20_000)}
    )
    assert noted(study(table.assign(TARGET=outcomes(table["x"] - 1))), "grouped")


def test_dates_held_as_numbers_are_left_out_or_named(rng):
    days = rng.integers(0, 4000, 3000)
    dates = pd.Timestamp("1993-01-01") + pd.to_timedelta(days, "D")
    forms = ["%y%m%d", "%d%m%Y", "%m%Y"]
    digits = {form: np.where(days % 50, dates.strftime(form).astype(int), 0) for form in forms}
    counts = {"excel": days + 40000, "unix": days * 86400 + 10**9, "issue_date": days + 12000}
    counts["fiscal"] = dates.year
    amounts = {"income": 20000 + 11 * days, "price": 100_000 + 100 * days, "days": days}
    table = pd.DataFrame(digits | counts | amounts).assign(TARGET=outcomes(1 - days / 1000))
    rules = {name: {"keep": True} for name in counts | amounts}
    result = study(table, rules=rules)
    (named,) = [note for note in result.summary["notes"] if "numbers may be dates" in note]
    assert on_card(result) == set(rules)
    assert {name for name in table if repr(name) in named} == {"excel", "unix"}
    assert not on_card(study(table)) & {"fiscal", "issue_date", *digits}


def test_a_column_that_only_tells_the_time_is_named_in_a_split_by_time(rng):
    days, debt = rng.integers(0, 3650, 4000), rng.normal(size=4000)
    table = pd.DataFrame({"on": days, "debt": debt, "book": days // 365})
    result = study(table.assign(TARGET=outcomes(debt + days / 1500 - 3)), by_time="on")
    (warning,) = warned(result, "only tell the time")
    assert "'book'" in warning and "debt" not in warning


def test_a_label_that_is_mostly_ones_is_refused(rng):
    savings = rng.normal(size=1000)
    table = pd.DataFrame({"savings": savings, "TARGET": outcomes(1 + savings)})
    with refused("reversed-label", "`bad`"):
        study(table)
    assert study(table, bad=1).summary["default_counts"]["1"] == table["TARGET"].sum()


def test_a_policy_that_earns_less_than_approving_everyone(people):
    strict, chosen = (study(people, gain=1, loss=1, cutoff=risk) for risk in (0.1, 1))
    assert warned(strict, "less than approving everyone") and not chosen.summary["warnings"]


def test_learnt_bins_are_learnt_again_for_other_test_rows(people, tmp_path, blank_charts):
    def config_of(result):
        result.save(tmp_path)
        config = tomllib.loads((tmp_path / "config.toml").read_text("utf-8"))
        return {key: value for key, value in config.items() if key != "reading"}

    config = config_of(study(people, rules={"c1": {"edges": [0]}}))
    again = study(people, **config | {"seed": 1}).tables["scorecard"]
    afresh = study(people, rules={"c1": {"edges": [0]}}, seed=1).tables["scorecard"]
    pd.testing.assert_frame_equal(again, afresh)


def test_many_leaks_take_few_passes(people, rng, computes):
    study(people)
    honest = len(computes)
    paid = rng.normal(-1.5 * people["TARGET"], size=(60, len(people)))
    leaks = pd.DataFrame(paid.T).add_prefix("paid")
    with refused("leak") as caught:
        study(people[["c1", "TARGET"]].join(leaks))
    assert 55 < str(caught.value).count("'paid") <= 60 and len(computes) - honest < 2 * honest


@needs_real_data
def test_people_with_several_cards():
    rows = la.read_loans(REAL / "card-tape.zip").compute()
    tape = la.Tape(rows, id="ID", month="MONTHS_BALANCE", status="STATUS", bad_from=2, closed=["C"])
    loans = la.read_loans(REAL / "card-applications.zip").compute()
    result = study(loans, ["scorecard", "knn"], labels=tape.labels(months=12))
    assert noted(result, "twins") and result.summary["recommended"] != "knn"
