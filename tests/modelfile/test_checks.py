"""A file that loads gives sound scores, and a fitted model stays as it was fitted."""

import json
import math
import zipfile

import pandas as pd
import pytest

import loan_analytics as la

ODD_VALUES = [None, "x", math.nan, math.inf, -1, 1e308, True, [], {}, [None]]


def edited(source, target, place, change):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        holder = document = json.loads(old.read("model.json"))
        for key in ("model", *place[:-1]):
            holder = holder[key]
        holder[place[-1]] = change(holder[place[-1]])
        for name in old.namelist():
            new.writestr(name, json.dumps(document) if name == "model.json" else old.read(name))
    return target


def places(value, above=()):
    """Every field, and the first item of every list."""
    items = value.items() if isinstance(value, dict) else []
    for key, inner in list(enumerate(value))[:1] if isinstance(value, list) else items:
        yield (*above, key)
        yield from places(inner, (*above, key))


@pytest.fixture
def card(book, tmp_path):
    X, y = book
    model = la.Scorecard(special_codes={"rate": 5}).fit(X[["rate", "home"]], y)
    la.save_model(model, tmp_path / "a.model", cutoff=0.2, grades={"A": 0.3, "B": 1})
    return tmp_path / "a.model"


@pytest.mark.parametrize(
    ("place", "change"),
    [
        (("state", "terms", 0, "table", 0), lambda _: None),
        (("state", "terms", 0, "table", 0), str),
        (("state", "binning", "columns", 0, "edges"), lambda edges: edges[::-1]),
        (("state", "binning", "columns", 0, "specials"), lambda _: ["word"]),
        (("state", "binning", "columns", 1, "groups"), lambda groups: groups[:1] * len(groups)),
        (("state", "terms"), lambda terms: terms + terms),
        (("options", "pdo"), lambda _: 0),
    ],
)
def test_a_model_that_makes_no_sense_is_refused(card, tmp_path, place, change):
    with pytest.raises(la.InputError, match="damaged"):
        la.load_model(edited(card, tmp_path / "b.model", place, change))


@pytest.mark.filterwarnings("ignore::loan_analytics.core.errors.InputWarning")
def test_whatever_loads_scores_a_dict_and_a_frame_alike(card, book, tmp_path):
    rows, loaded = book[0][:2], 0
    for place in places(json.loads(zipfile.ZipFile(card).read("model.json"))["model"]):
        for odd in ODD_VALUES:
            try:
                model = la.load_model(edited(card, tmp_path / "b", place, lambda _, v=odd: v))
            except la.InputError:
                continue
            loaded += 1
            one, both = la.score(model, rows.iloc[0].to_dict()), la.score(model, rows)
            assert 0 <= one["risk"] == both["risk"][0] <= 1, (place, odd)
            assert math.isfinite(one["points"]), (place, odd)
    assert loaded


@pytest.mark.parametrize(
    ("model", "changes"),
    [
        (la.Scorecard(whole_points=True), {"pdo": 40, "base_odds": 9, "whole_points": False}),
        (la.Scorecard(), {"base_score": 0, "reasons_against": "best", "penalty": "nonsense"}),
        (la.KNNClassifier(), {"n_neighbors": 1, "weights": "distance"}),
        (la.NaiveBayes(), {"alpha": 900, "tokens": "characters", "prior": "uniform"}),
    ],
)
def test_set_params_changes_nothing_until_the_next_fit(book, tmp_path, model, changes):
    X = book[0]["home"] if isinstance(model, la.NaiveBayes) else book[0][["rate", "employed"]]

    def results(fitted):
        if isinstance(fitted, la.Scorecard):
            return la.score(fitted, X)
        return pd.DataFrame(fitted.predict_proba(X))

    before = results(model.fit(X, book[1]))
    la.save_model(model.set_params(**changes), tmp_path / "a.model")
    assert results(model).equals(before)
    assert results(la.load_model(tmp_path / "a.model")).equals(before)
    if "penalty" not in changes:
        assert not results(model.fit(X, book[1])).equals(before)
