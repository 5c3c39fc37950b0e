"""kNN fit plus predict against scikit-learn and faiss, with a check that the distances agree."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from harness import FILE, OURS, in_fresh_process, loan_file, main, report, timed

CHECKED = 200


def scaled(file: str) -> tuple[Any, Any, Any]:
    import loan_analytics as la

    train, test = la.train_test_split(la.read_loans(file), key="SK_ID_CURR")
    X = train.drop(columns=["SK_ID_CURR", "TARGET"]).select_dtypes("number")
    scaler = la.MinMaxScaler().fit(X)
    return scaler.transform(X), train["TARGET"], scaler.transform(test)


def on_cluster(file: str, k: int, workers: int | None = None) -> tuple[float, Any]:
    import dask
    import distributed

    import loan_analytics as la

    sizing = {"n_workers": workers, "threads_per_worker": 1} if workers else {}
    with la.connect(**sizing):
        X, y, queries = dask.persist(*scaled(file))
        model = la.KNNClassifier(k)
        distributed.wait([X, y, queries])
        few = slice(4)  # all of the full size
        seconds, _ = timed(
            lambda: model.fit(X, y).predict(queries).compute(),
            lambda: (
                model.fit(X.partitions[few], y.partitions[few])
                .predict(queries.partitions[few])
                .compute()
            ),
        )
        return seconds, model.kneighbors(queries.head(CHECKED))[0].tolist()


def in_process(arrays: str, k: int, library: str) -> tuple[float, Any]:
    if library == OURS:
        from loan_analytics import KNNClassifier as Classifier
    else:
        from sklearn.neighbors import KNeighborsClassifier as Classifier

    X, y, queries = np.load(arrays).values()
    if library == OURS:
        X, queries = pd.DataFrame(X), pd.DataFrame(queries)
    model = Classifier(k)
    seconds, _ = timed(
        lambda: model.fit(X, y).predict(queries), lambda: model.fit(X, y).predict(queries[:CHECKED])
    )
    return seconds, model.kneighbors(queries[:CHECKED])[0].tolist()


def with_faiss(arrays: str, k: int) -> tuple[float, Any]:
    import faiss

    X, y, queries = np.load(arrays).values()

    def classify(rows: np.ndarray) -> np.ndarray:
        index = faiss.IndexFlatL2(X.shape[1])
        index.add(X.astype(np.float32))
        return y[index.search(rows.astype(np.float32), k)[1]].mean(axis=1) > 0.5

    return timed(lambda: classify(queries), lambda: classify(queries[:CHECKED]))[0], None


def save_arrays(file: str, space: str, arrays: str) -> tuple[float, Any]:
    """Returns the shape, and for RiskKNN its k."""
    import loan_analytics as la

    k = None
    if space == "noise":
        noise = np.random.default_rng(0).normal(size=(50_000, 48))
        X, y, queries = noise[:40_000], noise[:40_000, 0] > 0, noise[40_000:]
    elif space == "risk":
        train, test = la.train_test_split(la.read_loans(file).compute(), key="SK_ID_CURR")
        model = la.RiskKNN().fit(train.drop(columns=["SK_ID_CURR", "TARGET"]), train["TARGET"])
        place, k = model._embedding(model._binning), model.n_neighbors_
        X, y, queries = place(model._loans), model._labels, place(test)
    else:
        X, y, queries = (part.compute() for part in scaled(file))
        X, queries = X.fillna(X.mean()), queries.fillna(X.mean())
    np.savez(arrays, np.ascontiguousarray(X), np.asarray(y, int), np.ascontiguousarray(queries))
    return 0, (f"{len(X):,} x {X.shape[1]}, {len(queries):,} queries", k)


def benchmark(file: Path | None, cases: str) -> None:
    with loan_file(file) as (path, name), tempfile.TemporaryDirectory() as folder:
        arrays = Path(folder) / "arrays.npz"
        for case in cases.split(","):
            if case == "workers":
                two, one = (in_fresh_process(on_cluster, path, 5, count) for count in (2, 1))
                assert one["result"] == two["result"]
                report(f"kNN, k=5, two workers: {name}", {OURS: two, "one worker": one})
                continue
            space = case if case in ("noise", "risk") else "scaled"
            shape, k = in_fresh_process(save_arrays, path, space, arrays)["result"]
            k = k or (100 if case == "k100" else 5)
            clustered = case in ("k5", "k100")
            runs = {OURS: in_fresh_process(in_process, arrays, k, OURS)}
            if clustered:
                runs = {OURS: in_fresh_process(on_cluster, path, k), "ours in process": runs[OURS]}
            runs |= {
                "scikit-learn": in_fresh_process(in_process, arrays, k, "sklearn"),
                "faiss flat (float32)": in_fresh_process(with_faiss, arrays, k),
            }
            # scikit-learn's matrix product limits how closely the two can agree.
            np.testing.assert_allclose(
                runs[OURS]["result"], runs["scikit-learn"]["result"], atol=1e-6
            )
            source = {"noise": "Gaussian noise", "risk": f"RiskKNN's space on {name}"}.get(
                case, name
            )
            where = "warm cluster" if clustered else "in process"
            report(f"kNN, k={k}, {where}: {source}, {shape}; distances agree", runs)


if __name__ == "__main__":
    main(benchmark, file=FILE, cases={"default": "k5,k100,noise,risk"})
