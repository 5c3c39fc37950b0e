import io
import json
import pickle
import zipfile

import dask
import numpy as np
import pandas as pd
import pytest
from helpers import ROOT
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import loan_analytics as la
from loan_analytics.models.fitted import Fitted

SAVED = ROOT / "tests" / "saved" / "version-1"
NUMBERS = ["DAYS_BIRTH", "DAYS_EMPLOYED", "DEF_30_CNT_SOCIAL_CIRCLE"]
MIXED = [*NUMBERS, "ORGANIZATION_TYPE"]
RULES = {
    "share": {"ratio": ("DAYS_EMPLOYED", "DAYS_BIRTH"), "keep": True, "reason": "New in the job"},
    "DAYS_BIRTH": {"edges": np.array([-20_000, -15_000]), "blank": "worst"},
}
KINDS = {
    "scaler": (la.MinMaxScaler, NUMBERS),
    "binner": (lambda: la.WoEBinner(edges={"DAYS_BIRTH": np.array([-15_000])}), MIXED),
    "knn": (lambda: la.KNNClassifier(3, weights="distance"), NUMBERS),
    "pipeline": (lambda: make_pipeline(la.MinMaxScaler(), la.KNNClassifier()), NUMBERS),
    "scorecard": (lambda: la.Scorecard(special_codes={"DAYS_EMPLOYED": 365243}), MIXED),
    "whole": (lambda: la.Scorecard(whole_points=True, rules=RULES), MIXED),
    "risk-knn": (lambda: la.RiskKNN(rules=RULES), MIXED),
    "binned-bayes": (la.BinnedBayes, MIXED),
    "naive-bayes": (la.NaiveBayes, "ORGANIZATION_TYPE"),
}


def outputs(model, X):
    return model.predict_proba(X) if hasattr(model, "predict_proba") else model.transform(X)


@pytest.mark.parametrize("kind", KINDS)
def test_a_loaded_model_is_identical(xy, tmp_path, kind):
    make, columns = KINDS[kind]
    X, y = xy[0][columns], xy[1]
    with dask.config.set({"loan-analytics.shard-size": "30kB"}):
        model = make().fit(X, y)
    la.save_model(model, tmp_path / "m.model")
    loaded = la.load_model(tmp_path / "m.model")
    np.testing.assert_array_equal(outputs(loaded, X), outputs(model, X))
    for method in ("similar_loans", "reasons"):
        if hasattr(model, method):
            pd.testing.assert_frame_equal(getattr(loaded, method)(X), getattr(model, method)(X))
    if hasattr(model, "table"):
        pd.testing.assert_frame_equal(loaded.table(), model.table())
    if hasattr(model, "coefficients"):
        pd.testing.assert_frame_equal(loaded.coefficients(), model.coefficients())


def test_a_policy_is_saved_with_the_model_and_stays_with_it(xy, tmp_path):
    model = make_pipeline(la.WoEBinner(), la.Scorecard()).fit(xy[0][NUMBERS], xy[1])
    la.save_model(model, tmp_path / "a", grades={"C": 1, "A": 0.1, "B": 0.2})
    la.save_model(la.load_model(tmp_path / "a"), tmp_path / "b", cutoff=0.2)
    policy = Fitted(la.load_model(tmp_path / "b")).policy
    assert list(policy.grades_of([0, 0.1, 0.11, 0.2, 1])) == list("AABBC")
    assert list(policy.decisions([0.2, 0.21], np.zeros(2, bool))) == ["approve", "decline"]
    assert Fitted(model).policy.grades is None
    for grades, message in [
        ({"A": 0.5}, "highest risk is 1"),
        ({"A": 1, "B": 1}, "their own"),
        ([1], "dictionary"),
    ]:
        with pytest.raises(la.InputError, match=message):
            la.save_model(model, tmp_path / "c", grades=grades)


@pytest.mark.parametrize("labels", [["é", "b"], [True, False], [2.0, 1.0], [-1, 2**60]])
def test_any_labels(tmp_path, labels):
    la.save_model(la.KNNClassifier(1).fit([[0], [1]], labels), tmp_path / "m")
    predicted = la.load_model(tmp_path / "m").predict([[0], [1]]).tolist()
    assert list(map(repr, predicted)) == list(map(repr, labels))


def rewritten(tmp_path, change, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(SAVED / "knn.model") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    document = json.loads(members["model.json"])
    change(document, members)
    with zipfile.ZipFile(tmp_path / "m", "w", compression) as archive:
        for name, data in (members | {"model.json": json.dumps(document)}).items():
            archive.writestr(name, data)
    return tmp_path / "m"


def npy(array=None, **header):
    data = io.BytesIO()
    if header:
        np.lib.format.write_array_header_1_0(data, header | {"fortran_order": False})
    else:
        np.save(data, array)
    return data.getvalue()


@pytest.mark.parametrize(
    "change",
    [
        lambda document, members: members.update({"0.npy": npy(np.array([{}], dtype=object))}),
        lambda document, members: members.update({"0.npy": npy(descr="<f8", shape=(10**12,))}),
        lambda document, members: members.pop("1.npy"),
        lambda document, members: document["model"].update(kind="os.system"),
        lambda document, members: document["model"]["state"].update(width=7),
        lambda document, members: document["model"]["state"]["training"]["rows"]["$parts"].extend(
            ["3.npy"] * 9
        ),
    ],
)
def test_doctored_files_are_refused(tmp_path, change):
    with pytest.raises(la.InputError, match="damaged"):
        la.load_model(rewritten(tmp_path, change))


def test_damaged_packed_and_newer_files_are_refused(tmp_path, write):
    whole = (SAVED / "knn.model").read_bytes()
    flipped = whole[:2000] + bytes([whole[2000] ^ 1]) + whole[2001:]
    for data in (b"", whole[:-30], flipped, pickle.dumps({})):
        with pytest.raises(la.InputError, match="damaged"):
            la.load_model(write(data))
    with pytest.raises(la.InputError, match="unpack"):
        la.load_model(rewritten(tmp_path, lambda *_: None, zipfile.ZIP_DEFLATED))
    with pytest.raises(la.InputError, match=r"version 4.*Upgrade"):
        la.load_model(rewritten(tmp_path, lambda document, _: document.update(version=4)))
    with pytest.raises(la.InputError, match=r"'Forest', which is newer.*Upgrade"):
        la.load_model(rewritten(tmp_path, lambda doc, _: doc["model"].update(kind="Forest")))
    with pytest.raises(la.InputError, match=r"'metric', which is newer.*Upgrade"):
        la.load_model(rewritten(tmp_path, lambda doc, _: doc["model"]["options"].update(metric=1)))


def test_what_cannot_be_saved_leaves_nothing(tmp_path):
    with pytest.raises(la.InputError, match="not fitted"):
        la.save_model(la.Scorecard(), tmp_path / "m")
    with pytest.raises(la.InputError, match="StandardScaler"):
        la.save_model(make_pipeline(StandardScaler()), tmp_path / "m")
    assert not list(tmp_path.iterdir())
