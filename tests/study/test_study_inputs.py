"""Tables that once misled a study."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from helpers import refused

import loan_analytics as la


@pytest.fixture(scope="module")
def book():
    rng = np.random.default_rng(0)
    rate = rng.uniform(0, 100, 1500).round(1)
    bad = (rng.random(1500) < rate / 200).astype(int)
    return pd.DataFrame({"ref": rng.permutation(1500), "rate": rate, "TARGET": bad})


def run(table, **options):
    return la.run_study(table, **{"id": "ref", "models": "scorecard"} | options)


def test_compact_dates_and_lists_are_no_features(book, tmp_path):
    days = 20200101 + np.arange(len(book)) % 28
    book.assign(day=days, tags=[["a", "b"]] * len(book)).to_parquet(tmp_path / "a.parquet")
    study = run(la.read_loans(tmp_path / "a.parquet"))
    assert list(study.models["scorecard"].feature_names_in_) == ["rate"]
    assert "'day' (dates" in str(study.summary["notes"])


def test_numbers_as_text_and_decimals_give_the_same_risks(book):
    plain = run(book).predictions
    for written in (book["rate"].map("{:.2f}%".format), book["rate"].astype(str).map(Decimal)):
        assert run(book.assign(rate=written)).predictions.equals(plain)


def test_infinite_ratios_stop_no_model(book):
    study = run(book.assign(rate=book["rate"].mask(book["rate"] > 99, np.inf)), models=None)
    assert all(result["auc"] > 0.55 for result in study.summary["models"].values())
    assert "infinite values in 'rate'" in str(study.summary["notes"])


def test_a_leak_spread_over_columns_is_refused(book):
    paid = np.random.default_rng(3).normal(-1.5 * book["TARGET"], size=(5, len(book)))
    with refused("leak", "paid"):
        run(book.assign(**{f"paid{n}": each for n, each in enumerate(paid)}))


def test_overfitting_is_warned_of(book):
    noise = np.random.default_rng(1).integers(0, 8, (25, 400))
    table = book[:400].assign(**{f"x{n}": each for n, each in enumerate(noise)})
    rules = {name: {"edges": range(1, 8)} for name in table.columns[3:]}
    study = run(table, rules=rules, test_size=0.4)
    train, test = (
        study.summary["train_auc"]["scorecard"],
        study.summary["models"]["scorecard"]["auc"],
    )
    assert f"scorecard ({train:.2f} against {test:.2f})" in study.summary["warnings"][0]


def test_later_loans_that_default_more_and_a_better_benchmark_are_warned_of(book):
    later = book.index >= 1000
    worse = book["TARGET"].mask(later & (book["ref"] % 3 == 0), 1)
    table = book.assign(TARGET=worse, month=later * 1, bureau=worse + book["rate"] / 80)
    options = {"by_time": "month", "test_from": 1, "benchmark": "bureau", "cutoff": 0.9}
    warned = " ".join(run(table, **options, gain=1, loss=9).summary["warnings"])
    assert "are too low: it expects" in warned and f"{worse[later].mean():.1%} did" in warned
    assert "worse than bureau" in warned and "lose money" in warned


def test_constant_columns_recommend_nothing(book, tmp_path):
    study = run(book.assign(rate=1, kind="a"), models=None)
    study.save(tmp_path)
    said = " ".join(repr(study).split()) + (tmp_path / "report.html").read_text("utf-8")
    assert study.summary["recommended"] is None
    assert "No model is recommended" in said and "ranks applicants best" not in said


def test_one_id_on_every_row_is_named(book):
    with pytest.raises(la.InputError, match=r"the id 'ref' has only 1 value\."):
        run(book.assign(ref="A"))


def test_a_wide_table_gives_no_performance_warning(book):
    wide = pd.concat(
        [book[:300], *(book["rate"][:300].rename(f"x{n}") for n in range(110))], axis=1
    )
    assert run(wide, id=None).summary["rows"] == 300  # warnings are errors


def test_a_derived_column_can_be_dropped_and_its_inputs_too(book):
    table, rules = book.assign(one=1), {"same": {"ratio": ["rate", "one"]}}
    through = run(table, rules=rules, drop=["rate", "one"]).tables["columns"].set_index("column")
    assert through["left_out"]["rate"] == "dropped on request; counts only through same"
    study = run(table, rules=rules, drop="Same")
    assert study.tables["coefficients"]["column"].tolist() == ["rate"]


def test_labels_from_another_file(cli, book, tmp_path):
    book.drop(columns="TARGET").to_csv(tmp_path / "loans.csv", index=False)
    book[["ref", "TARGET"]][:100:-1].to_parquet(tmp_path / "labels.parquet")
    flags = ["--labels", tmp_path / "labels.parquet", "--model", "scorecard", "--out", tmp_path]
    status, _, notes = cli("run", tmp_path / "loans.csv", *flags)
    assert status == 0 and "No label matches 101 of the 1,500" in notes
    risks = pd.read_parquet(tmp_path / "predictions.parquet")["scorecard"]
    np.testing.assert_allclose(risks, run(book[101:]).predictions["scorecard"])
    assert f'labels = "{tmp_path}' in (tmp_path / "config.toml").read_text("utf-8")
