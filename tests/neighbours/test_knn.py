import pickle

import dask
import numpy as np
import pandas as pd
import pytest
from helpers import brute_force, cuts, partitioned
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import neighbors, preprocessing
from sklearn.pipeline import make_pipeline

import loan_analytics as la
from loan_analytics.neighbours import nearest

SHAPES = {
    "noise": lambda rng, shape: rng.normal(size=shape),
    "flags": lambda rng, shape: (rng.random(shape) < 0.1) * 1.0,
    "grid": lambda rng, shape: rng.integers(3, size=shape) / 10,
    "skewed": lambda rng, shape: rng.lognormal(0, 12, shape),
    "far away": lambda rng, shape: 1e9 + rng.integers(5, size=shape),
    "two clusters": lambda rng, shape: (
        1e7 * rng.integers(2, size=(shape[0], 1)) + rng.random(shape)
    ),
    "tiny": lambda rng, shape: 1e-170 * rng.integers(3, size=shape),
    "identical": lambda rng, shape: np.ones(shape),
}


@settings(max_examples=40)
@pytest.mark.parametrize("path", ["walk", "dense"])
@pytest.mark.parametrize("kind", SHAPES)
@given(
    seed=st.integers(0, 99),
    rows=st.sampled_from([2, 65, 700, 1500]),
    width=st.sampled_from([1, 3, 20]),
    k=st.sampled_from([1, 5, 130, 1500]),
    shards=st.sampled_from([1, 3]),
)
def test_neighbours_equal_brute_force(monkeypatch, path, kind, seed, rows, width, k, shards):
    monkeypatch.setattr(nearest, "_DENSE_ADVANTAGE", 0 if path == "walk" else 1e9)
    points = SHAPES[kind](np.random.default_rng(seed), (rows + 130, width))
    train, queries, k = points[:rows], points[rows:], min(k, rows)
    with dask.config.set({"loan-analytics.shard-size": 8 * width * -(-rows // shards)}):
        model = la.KNNClassifier(k).fit(train, np.arange(rows) % 2)
    distances, found = model.kneighbors(queries)
    expected_distances, expected = brute_force(train, queries, k)
    np.testing.assert_array_equal(found, expected)
    np.testing.assert_array_equal(distances, expected_distances)


def test_large_values_do_not_cancel():
    model = la.KNNClassifier(1).fit([[1e9 + 3], [1e9 + 1]], ["far", "near"])
    assert model.predict([[1e9]]).tolist() == ["near"]


@settings(max_examples=15)
@pytest.mark.parametrize("weights", ["uniform", "distance"])
@given(shares=cuts)
def test_votes_equal_scikit_learn(weights, shares):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(300, 3)), columns=list("abc"))
    y = pd.Series(rng.choice(["late", "paid", "sold"], 300))
    expected = neighbors.KNeighborsClassifier(4, weights=weights, algorithm="kd_tree").fit(
        X[:200], y[:200]
    )
    model = la.KNNClassifier(4, weights=weights)
    model.fit(partitioned(X[:200], shares), partitioned(y[:200], shares))
    queries = partitioned(X[150:][["c", "a", "b"]], shares)
    probabilities = model.predict_proba(queries).compute()
    assert list(probabilities) == ["late", "paid", "sold"] and probabilities.index.equals(
        X.index[150:]
    )
    np.testing.assert_allclose(probabilities, expected.predict_proba(X[150:]))
    assert model.predict(queries).compute().tolist() == expected.predict(X[150:]).tolist()
    assert model.score(queries, y[150:].to_numpy()) == expected.score(X[150:], y[150:])


def test_blanks_take_the_training_mean_and_all_blank_columns_count_for_nothing():
    X = pd.DataFrame({"a": [0, 10, np.nan], "b": np.nan})
    model = la.KNNClassifier(3).fit(X, [0, 1, 1])
    distances, rows = model.kneighbors(pd.DataFrame({"a": [np.nan], "b": [1e9]}))
    assert distances.tolist() == [[0, 5, 5]] and rows.tolist() == [[2, 0, 1]]


@pytest.mark.parametrize("shard_size", ["300kB", "1GB"])
def test_on_a_cluster(client, xy, shard_size):
    X, y = xy[0].select_dtypes("number").fillna(0), xy[1]
    with dask.config.set({"loan-analytics.shard-size": shard_size}):
        model = la.KNNClassifier().fit(partitioned(X[:3000]), partitioned(y[:3000]))
    model = pickle.loads(pickle.dumps(model))
    pairs = model.kneighbors(partitioned(X[3000:])).compute()
    distances, rows = brute_force(X[:3000].to_numpy(float), X[3000:].to_numpy(float), 5)
    assert pairs.index.equals(X.index[3000:].repeat(5))
    np.testing.assert_array_equal(pairs["neighbor"], rows.ravel())
    np.testing.assert_array_equal(pairs["distance"], distances.ravel())


@pytest.mark.parametrize("shard_size", ["300kB", "1GB"])
def test_where_the_trees_are_built_changes_no_bit(scheduler, xy, shard_size):
    X, y = xy[0].select_dtypes("number"), xy[1]
    queries = X[:300].mask(np.random.default_rng(0).random(X[:300].shape) < 0.1)
    with la.connect(scheduler), dask.config.set({"loan-analytics.shard-size": shard_size}):
        here = la.KNNClassifier().fit(X, y)
        there = la.KNNClassifier().fit(partitioned(X, [0.1, 0.7]), partitioned(y, [0.1, 0.7]))
        there.predict(partitioned(queries)).compute()
    for model in there, pickle.loads(pickle.dumps(there)):
        np.testing.assert_array_equal(model.kneighbors(queries), here.kneighbors(queries))


@pytest.mark.filterwarnings("ignore:All-NaN")
@given(cuts)
def test_scaling_equals_scikit_learn(xy, shares):
    X = xy[0].select_dtypes("number").assign(blank=np.nan)
    expected = preprocessing.MinMaxScaler().fit(X[:3000])
    scaler = la.MinMaxScaler().fit(partitioned(X[:3000], shares))
    np.testing.assert_array_equal(scaler.data_min_, expected.data_min_)
    np.testing.assert_array_equal(scaler.data_max_, expected.data_max_)
    np.testing.assert_array_equal(
        scaler.transform(partitioned(X, shares)).compute(), expected.transform(X)
    )


def test_a_pipeline_stays_lazy(xy, computes):
    X, y = partitioned(xy[0].select_dtypes("number")), partitioned(xy[1])
    model = make_pipeline(la.MinMaxScaler(), la.KNNClassifier()).set_output(transform="pandas")
    model.fit(X, y)
    assert len(computes) == 2
    lazy = [model.predict(X), model.predict_proba(X), model[0].transform(X)]
    assert len(computes) == 2 and all(map(dask.is_dask_collection, lazy))
    assert isinstance(model[0].transform(xy[0]), pd.DataFrame)


@pytest.mark.parametrize(
    ("k", "a", "y", "message"),
    [
        (4, [1, 2, 3], [0, 1, 1], "only 3 training rows"),
        (0, [1, 2, 3], [0, 1, 1], "at least 1"),
        (1, [1, np.inf, 3], [0, 1, 1], "'a' holds an infinite"),
        (1, ["1", "x", "3"], [0, 1, 1], "'a' must hold numbers"),
        (1, [1, 2, 3], [1, 1, 1], "one class"),
        (1, [1, 2, 3], [0, 1, None], "blank label"),
        (1, [1, 2, 3], [0, 1], "3 rows but 2"),
        (1, [], [], "no rows"),
    ],
)
def test_bad_input(k, a, y, message):
    with pytest.raises(la.InputError, match=message):
        la.KNNClassifier(k).fit(partitioned(pd.DataFrame({"a": a})), pd.Series(y))


def test_labels_that_are_partitioned_apart_are_refused(xy):
    X, y = xy[0][["AMT_CREDIT"]], xy[1]
    with pytest.raises(la.InputError, match="do not line up"):
        la.KNNClassifier().fit(partitioned(X, [0.5]), partitioned(y, [0.4]))


@pytest.mark.parametrize("shares", [[0.1, 0.1, 0.9], []])
def test_a_sharded_fit_sends_no_rows_from_the_client(client, monkeypatch, shares):
    rng = np.random.default_rng(0)
    X, y = pd.DataFrame(rng.random((500, 3))).mask(lambda x: x > 0.9), rng.integers(2, size=500)
    with dask.config.set({"loan-analytics.shard-size": 8 * 3 * 70}):
        local = la.KNNClassifier().fit(X, y)
        with monkeypatch.context() as patch:
            patch.setattr("loan_analytics.neighbours.search.Shards.collect", None)
            patch.setattr(client, "scatter", None)
            sharded = la.KNNClassifier().fit(partitioned(X, shares), y)
    assert len(sharded._shards.held) == 8
    np.testing.assert_array_equal(sharded.kneighbors(X), local.kneighbors(X))
    found = sharded.predict_proba(partitioned(X)).compute()
    np.testing.assert_array_equal(found, local.predict_proba(X))
