import gc
import pickle
import weakref
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from applicants import CODES, FEATURES, POLICY, applicants, card_of, history
from helpers import partitioned, refused
from sklearn.pipeline import make_pipeline

import loan_analytics as la
from loan_analytics import score
from loan_analytics.binning.bins import BinNumbers
from loan_analytics.core.notes import collect_notes
from loan_analytics.deploy.options import ScoringOptions
from loan_analytics.deploy.score import score_files
from loan_analytics.models.fitted import Fitted
from loan_analytics.models.input_check import Units

NUMBERS = ["rate", "employed", "guarantor"]


def records(frame):
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


@pytest.mark.parametrize("kind", ["plain", "whole", "fine"])
def test_a_dict_and_both_frames_get_the_same_bits(kind):
    card = card_of(kind)
    new = applicants(card, seed=1)
    scores = score(card, new)
    assert list(scores)[-3:] == ["decision", "grade", "unfamiliar"]
    assert scores["risk"].tolist() == card.predict_proba(new)[:, 1].tolist()
    assert scores.filter(like="reason").equals(card.reasons(new))
    np.testing.assert_allclose(scores["points"], card.points(new).sum(axis=1))
    grades = pd.cut(scores["risk"], [0, *POLICY.grades.values()], labels=list(POLICY.grades))
    assert scores["grade"].tolist() == grades.tolist()
    pd.testing.assert_frame_equal(score(card, partitioned(new)).compute(), scores, check_exact=True)
    assert [score(card, row) for row in records(new)] == records(scores)
    assert [score(card, row) for row in new.to_dict("records")] == records(scores)


@pytest.mark.parametrize(
    "model",
    [
        la.BinnedBayes(),
        la.RiskKNN(),
        la.KNNClassifier(),
        make_pipeline(la.MinMaxScaler(), la.KNNClassifier()),
        make_pipeline(la.WoEBinner(), la.Scorecard()),
    ],
    ids=["bayes", "risk-knn", "knn", "scaled-knn", "binned-card"],
)
def test_every_kind_of_model(model, book, client):
    X, y = book[0][NUMBERS][:600], book[1][:600]
    model.fit(X, y)
    new = X[:30].assign(rate=X["rate"][:30].mask(X.index[:30] == 2))
    scores = score(model, new, cutoff=0.3)
    assert scores["risk"].tolist() == model.predict_proba(new)[:, 1].tolist()
    assert scores["unfamiliar"].dropna().to_dict() == {2: "rate"}
    lazy = score(model, partitioned(new), cutoff=0.3)
    assert lazy.dtypes.equals(scores.dtypes)
    pd.testing.assert_frame_equal(lazy.compute(), scores, check_exact=True)
    assert [score(model, row, cutoff=0.3) for row in records(new[:3])] == records(scores[:3])
    with refused("other-units", "'rate'"):
        score(model, X[:30].assign(rate=X["rate"][:30] * 100))


def test_raw_values_mean_what_they_do_in_a_file():
    card, row = card_of("plain"), records(history()[0][:1])[0]
    row |= {"rate": 9.9, "income": 1200.0, "guarantor": True, "branch": "03", "home": "Rent"}
    row |= {"opened": "2015-03-25", "employed": None}
    for name, others in {
        "rate": ["9.90%", np.float32(9.9), Decimal("9.9")],
        "income": ["$1,200", 1200],
        "guarantor": ["TRUE", 1, np.True_],
        "branch": [3, 3.0, " 03"],
        "home": ["RENT\u00a0"],
        "opened": ["25 Mar 2015", pd.Timestamp("2015-03-25 23:00"), 20150325],
        "employed": [np.nan, pd.NA, "n/a", CODES["employed"], str(CODES["employed"])],
    }.items():
        for value in others:
            assert score(card, row | {name: value}) == score(card, row), value
            assert records(score(card, pd.DataFrame([row | {name: value}]))) == [score(card, row)]
    assert score(card, {name.upper(): value for name, value in row.items()}) == score(card, row)
    assert score(card, pd.Series(row))["risk"] == score(card, row)["risk"]
    with pytest.raises(la.InputError, match=r"'rate' must hold numbers.*'high'"):
        score(card, row | {"rate": "high"})
    del row["rate"]
    for lacking in row, defaultdict(float, row):
        with pytest.raises(la.InputError, match="lacks these columns: 'rate'"):
            score(card, lacking)


def test_unfamiliar_values(book):
    X, y = book[0].assign(idle="x"), book[1]
    X.loc[:2, "home"], X.loc[:2, "rate"], X.loc[:3, "employed"] = "Boat", np.nan, np.nan
    card = la.Scorecard().fit(X, y)
    new = X[10:15].drop(columns="idle").assign(home=["BOAT", "Tent", None, "Own", "Tent"])
    new.loc[13, "employed"] = new.loc[14, "rate"] = np.nan
    expected = [None, "home", "home", None, "rate, home"]
    assert [row["unfamiliar"] for row in records(score(card, new))] == expected
    assert [score(card, row)["unfamiliar"] for row in records(new)] == expected


def test_a_changed_model_gives_its_new_answer(book):
    X, y = book
    card, row = la.Scorecard().fit(X, y), records(X[:1])[0]
    saved, before = pickle.dumps(card), score(card, row)
    assert len(pickle.dumps(card)) < 2 * len(saved) and score(pickle.loads(saved), row) == before
    assert score(card.set_params(base_score=700), row) == before
    moved = score(card.fit(X, y), row)
    assert moved["points"] == pytest.approx(before["points"] + 100)
    for changed in Fitted(card).recalibrated(1, 1), card.fit(X[:900], y[:900]):
        assert score(changed, row)["risk"] == changed.predict_proba(X[:1])[0, 1] != before["risk"]
    alive = weakref.ref(card)
    del card, changed
    gc.collect()
    assert alive() is None


def test_many_threads_share_a_model():
    card = pickle.loads(pickle.dumps(card_of("plain")))
    new = applicants(card, seed=2)
    with ThreadPoolExecutor(8) as threads:
        found = list(threads.map(lambda row: score(card, row), records(new)))
    assert found == records(score(card, new))


def test_mistakes():
    card = card_of("plain")
    for arguments, message in [
        (("card.model", {}), "load_model"),
        ((card, [{}]), "DataFrame"),
        ((la.MinMaxScaler(), {}), "gives no risk"),
    ]:
        with pytest.raises(la.InputError, match=message):
            score(*arguments)
    with pytest.raises(la.InputError, match="cutoff must be a risk"):
        score(card, {}, cutoff=25)


@pytest.mark.parametrize(("learnt", "given"), [(0.01, 1), (1, 0.01), (-1, -100)])
def test_other_units_refuse_a_batch_and_refer_one_row(book, learnt, given):
    X, y = book[0][["rate"]], book[1]
    card = la.Scorecard().fit(X * learnt, y)
    with refused("other-units", "'rate'"):
        score(card, X[:10] * given)
    assert set(score(card, X[:3] * given, cutoff=0.5)["decision"]) == {"refer"}
    assert score(card, {"rate": 13.5 * given}, cutoff=0.5)["decision"] == "refer"


@pytest.mark.parametrize("zeros", [0, 0.5, 0.85])
@pytest.mark.parametrize("shares", [[0.5], [0.9], [0.1, 0.3], [0.2, 0.5, 0.9]])
def test_heavy_tails_hardly_ever_alarm(zeros, shares):
    rng = np.random.default_rng(0)
    amounts = np.exp(rng.normal(7, 2, 6000)) * (rng.random(6000) >= zeros)
    edges = np.quantile(amounts[amounts > 0], shares)
    card = la.Scorecard(edges={"x": edges}).fit(
        pd.DataFrame({"x": amounts}), pd.Series(amounts > edges[0], name="bad")
    )
    (column,) = Fitted(card).baseline.columns
    units = Units.from_column(column)
    for size in 10, 30, 6000:
        batches = (BinNumbers(pd.DataFrame({"x": each})) for each in amounts.reshape(-1, size))
        assert np.mean([bool(units.fault(units.count(each))) for each in batches]) <= 0.005


def score_file(folder, file, **reading):
    return score_files(folder / "m", file, folder / "out.csv", ScoringOptions.given(reading))


def run(model, text, tmp_path, **reading):
    la.save_model(model, tmp_path / "m")
    (tmp_path / "new.csv").write_text(text)
    with collect_notes() as notes:
        score_file(tmp_path, tmp_path / "new.csv", **reading)
    return pd.read_csv(tmp_path / "out.csv", engine="pyarrow"), notes.texts


def test_the_command_reads_columns_as_the_model_learnt_them(book, tmp_path):
    card = la.Scorecard().fit(book[0].assign(idle=1.0), book[1])
    lines = ["rate;employed;home;branch;guarantor;idle", *["8,70%;03000;own;3;TRUE;1"] * 3]
    lines += ["12,5;4.500;Tent;1;false;oops"]
    scores, notes = run(card, "\n".join(lines), tmp_path)
    clean = [[8.7, 3000, "Own", "03", True]] * 3 + [[12.5, 4500, "Tent", "01", False]]
    expected = card.predict_proba(pd.DataFrame(clean, columns=book[0].columns))[:, 1]
    assert scores["risk"].tolist() == expected.tolist()
    assert len(notes) == 1 and "1 of 4 rows" in notes[0] and "home 1" in notes[0]


def test_the_command_notices_percents_for_fractions(book, tmp_path):
    card = la.Scorecard().fit(book[0][["rate"]] / 100, book[1])
    with refused("other-units", "'rate'"):
        run(card, "rate,n\n" + "13.5%,1\n7.9%,2\n" * 5, tmp_path)


def test_the_command_writes_what_the_function_gives(tmp_path):
    card, new = card_of("fine"), history()[0][FEATURES][:200]
    scores = run(card, new.to_csv(index=False), tmp_path, blocksize="5kB", sep=",")[0]
    assert records(scores.drop(columns="row")) == records(score(card, new))


@pytest.mark.parametrize("kind", [la.Scorecard, la.KNNClassifier])
def test_the_input_is_read_once(kind, xy, loans_csv, tmp_path, reads, computes):
    la.save_model(kind().fit(xy[0][["DAYS_BIRTH", "AMT_CREDIT"]], xy[1]), tmp_path / "m")
    assert score_file(tmp_path, loans_csv, blocksize="600kB") == 4000
    whole_blocks = [length for length in reads if length > 300_000]  # planning reads samples
    assert len(computes) == 1 and len(whole_blocks) > 1
    assert sum(whole_blocks[-len(whole_blocks) // 2 :]) <= 1.1 * loans_csv.stat().st_size
