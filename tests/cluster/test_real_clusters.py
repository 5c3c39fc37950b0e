"""Schedulers and workers started separately, as on a real cluster, and what goes wrong there."""

import gc
import gzip
import subprocess
import sys
import threading
import time

import dask
import dask.dataframe as dd
import pandas as pd
import pytest
from distributed import Client, get_task_stream
from helpers import partitioned
from waiting import until

import loan_analytics as la
from loan_analytics.cli import main
from loan_analytics.cluster import connection as watching
from loan_analytics.cluster.computing import stream
from loan_analytics.core.errors import ClusterError
from loan_analytics.models.kinds import STUDIED


@pytest.fixture
def graphs(monkeypatch):
    """Counts the graphs that clients submit, and calls `before(scattered)` ahead of each."""

    class Graphs:
        count, scattered = 0, False

        def before(self, scattered):
            pass

    def computing(*args, **kwargs):
        graphs.count += 1
        scattered, graphs.scattered = graphs.scattered, False
        graphs.before(scattered)
        return compute(*args, **kwargs)

    def scattering(*args, **kwargs):
        graphs.scattered = True
        return scatter(*args, **kwargs)

    graphs, compute, scatter = Graphs(), Client.compute, Client.scatter
    monkeypatch.setattr(Client, "compute", computing)
    monkeypatch.setattr(Client, "scatter", scattering)
    return graphs


@pytest.mark.usefixtures("blank_charts")
def test_run_and_score_outlast_killed_workers(cluster, graphs, loans_csv, tmp_path):
    packed = tmp_path / "loans.csv.gz"
    packed.write_bytes(gzip.compress(loans_csv.read_bytes()))
    shared = ["--scheduler", cluster.address, "--blocksize", "600kB"]

    def job(name, *command, kills=()):
        """`kills` maps a graph's number, or "scatter", to the workers to kill just before it."""

        def kill(scattered):
            after_scatter = due.pop("scatter", 0) if scattered else 0
            cluster.replace_workers(max(after_scatter, due.pop(graphs.count, 0)))

        due, graphs.count, graphs.before = dict(kills), 0, kill
        assert main([*map(str, command), str(packed), "--out", str(tmp_path / name), *shared]) == 0
        assert not due
        return graphs.count

    # By default dask blames a task that was waiting on four workers when they died.
    with Client(cluster.address) as client:
        client.run_on_scheduler(
            lambda dask_scheduler: setattr(dask_scheduler, "allowed_failures", 99)
        )
    run = ["run", *(f"--model={name}" for name in STUDIED)]
    cluster.add_worker()  # the job starts before either has joined
    cluster.add_worker()
    steps = job("calm", *run)
    model = tmp_path / "calm" / "models" / "knn.model"
    job("calm.csv", "score", model)

    spread = {2: 2, steps // 6: 1, steps // 3: 2, steps * 2 // 3: 1, steps: 2}
    job("rough", *run, kills=spread | {"scatter": 2})
    job("rough.csv", "score", model, kills={"scatter": 2})
    for name in ("/summary.json", "/predictions.parquet", "/models/knn.model", ".csv"):
        assert (tmp_path / f"rough{name}").read_bytes() == (tmp_path / f"calm{name}").read_bytes()


def test_lost_rows_return_in_their_order_or_are_refused(cluster, graphs, loans):
    def study(step, lost_before):
        def lose(_):
            cluster.replace_workers(int(graphs.count == lost_before))

        table = step(dd.from_pandas(loans.iloc[:1000, [*range(9), -1]], 2))
        restless = table.map_partitions(lambda block: block.sample(frac=1), meta=table._meta)
        graphs.count, graphs.before = 0, lose
        return la.run_study(restless, models=["scorecard"]).predictions

    def shuffled(table):
        return table.shuffle("SK_ID_CURR", shuffle_method="tasks")

    cluster.add_worker()
    with la.connect(cluster.address):
        assert study(shuffled, None).equals(study(shuffled, 8))
        with pytest.raises(ClusterError, match="in another order"):
            study(lambda table: table.sort_values("SK_ID_CURR", shuffle_method="tasks"), 8)


def test_a_stream_goes_on_from_the_partition_that_was_due(cluster, xy):
    X, y = xy[0][["AMT_CREDIT"]], xy[1]
    model = la.KNNClassifier().fit(X, y)
    cluster.add_worker()
    with la.connect(cluster.address) as client:
        client.wait_for_workers(1)
        blocks = stream(lambda: model.predict_proba(partitioned(X, [0.3, 0.6])))
        first = next(blocks)
        cluster.replace_workers(1)
        assert (pd.concat([first, *blocks]).to_numpy() == model.predict_proba(X)).all()


def test_a_stream_computes_partitions_in_their_order(cluster):
    cluster.add_worker()
    stamps = dd.from_map(lambda _: pd.Series([time.monotonic()]), range(30), meta=(None, float))
    with la.connect(cluster.address):
        assert pd.concat(stream(lambda: stamps + 0)).is_monotonic_increasing


def test_no_task_needs_two_shards_at_once(client, xy):
    X, y = xy[0][["AMT_CREDIT", "DAYS_BIRTH"]], xy[1]
    with dask.config.set({"loan-analytics.shard-size": "16kB"}):
        model = la.KNNClassifier().fit(X, y)
    risks = model.predict_proba(dd.from_pandas(X, 2))
    futures = client.compute(risks.to_delayed())
    assert (pd.concat(client.gather(futures)).to_numpy() == model.predict_proba(X)).all()

    def shards_needed(dask_scheduler):
        tasks = dask_scheduler.tasks.values()
        return [sum(str(each.key).startswith("Tree") for each in t.dependencies) for t in tasks]

    needed = client.run_on_scheduler(shards_needed)
    assert max(needed) == 1 and sum(needed) == 4 * 2


@pytest.mark.parametrize(("shard_size", "shards"), [("24kB", 3), ("1GB", 1)])
def test_a_tree_is_sent_again_only_if_it_was_lost(
    cluster, graphs, xy, shard_size, shards, monkeypatch
):
    X, y = xy[0][["AMT_CREDIT", "DAYS_BIRTH"]], xy[1]
    expected = la.KNNClassifier().fit(X, y).predict_proba(X)
    sent, scatter = [], Client.scatter

    def scattering(client, values, **options):
        sent.append(type(values[0]).__name__)
        return scatter(client, values, **options)

    def trees_sent():
        sent.clear()
        risks = pd.concat(stream(lambda: model.predict_proba(partitioned(X))))
        assert (risks.to_numpy() == expected).all()
        return sent.count("Tree")

    monkeypatch.setattr(Client, "scatter", scattering)
    cluster.add_worker()
    with (
        la.connect(cluster.address) as client,
        dask.config.set({"loan-analytics.shard-size": shard_size}),
    ):
        # The second graph, if there is one, builds the trees. It loses its rows.
        graphs.before = lambda _: cluster.replace_workers(int(graphs.count == 2 and shards > 1))
        model = la.KNNClassifier().fit(partitioned(X), partitioned(y))
        assert [trees_sent(), trees_sent()] == [shards == 1, 0]
        lost = set(client.nthreads())
        cluster.replace_workers(1)
        until(lambda: set(client.nthreads()) - lost)  # with no worker, a tree goes in the graph
        assert [trees_sent(), trees_sent()] == [shards, 0]


def test_no_workers_late_workers_and_a_death_in_mid_task(cluster, xy):
    X, y = xy[0].select_dtypes("number"), xy[1]
    model = la.KNNClassifier().fit(X, y)
    expected = model.score(X, y)
    with Client(cluster.address) as client:
        with (
            dask.config.set({"loan-analytics.worker-timeout": 1}),
            pytest.raises(ClusterError, match="no worker"),
        ):
            model.score(partitioned(X), partitioned(y))
        made_early = model.predict(partitioned(X))
        cluster.add_worker()
        assert (made_early.compute() == y).mean() == expected

        shares = [n / 20 for n in range(1, 20)]
        slow = partitioned(X, shares).map_partitions(
            lambda block: time.sleep(0.3) or block, meta=X[:0]
        )
        threading.Timer(1, cluster.add_worker).start()
        with get_task_stream(client) as tasks:
            assert model.score(slow, partitioned(y, shares)) == expected
        assert len({task["worker"] for task in tasks.data if "chunk" in str(task["key"])}) == 2

        killer = threading.Timer(1.5, cluster.replace_workers, [2])
        killer.start()
        assert model.score(slow, partitioned(y, shares)) == expected
        killer.join()


def test_retries_are_bounded(cluster, graphs, xy):
    X, y = xy[0][["AMT_CREDIT"]], xy[1]
    model = la.KNNClassifier().fit(X, y)
    cluster.add_worker()
    graphs.before = lambda scattered: cluster.replace_workers(1)
    with la.connect(cluster.address), pytest.raises(ClusterError, match="5 times"):
        model.score(partitioned(X), partitioned(y))
    assert graphs.count == 5


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("sys.modules['loan_analytics'].__version__ = '0.0.1'", "has loan_analytics 0.0.1"),
        ("sys.modules['loan_analytics'] = None", "cannot import"),
    ],
)
def test_a_worker_with_another_version(cluster, change, message):
    cluster.add_worker("--preload", f"import sys\n{change}")
    with Client(cluster.address), pytest.raises(la.InputError, match=f"Worker .* {message}"):
        la.run_study(la.make_loans(100))


def test_we_say_what_we_wait_for(cluster, loans, capsys, monkeypatch):
    monkeypatch.setattr(watching, "_QUIET_SECONDS", 1.5)
    monkeypatch.setattr(watching, "_POLL_SECONDS", 0.2)
    said = []

    def once_told(words, then):
        def wait():
            try:
                until(lambda: said.append(capsys.readouterr().err) or words in "".join(said), 30)
            finally:
                then()

        (thread := threading.Thread(target=wait)).start()
        assert la.default_rates(partitioned(loans[["TARGET"]]), "TARGET")["count"].sum() == 4000
        thread.join()

    with la.connect(cluster.address):
        once_told("Note: Waiting up to 120 seconds for a worker", cluster.add_worker)
        cluster.workers[0].suspend()
        once_told("Note: Waiting for worker tcp://127.0.0.1", cluster.workers[0].resume)
        cluster.scheduler.suspend()
        once_told("Note: Waiting for the scheduler", cluster.scheduler.resume)


def test_a_lost_scheduler_gives_one_line(cluster, loans_csv, tmp_path):
    cluster.add_worker()
    command = ["run", loans_csv, "--out", tmp_path / "out", "--scheduler", cluster.address]
    with subprocess.Popen(
        [sys.executable, "-m", "loan_analytics", *command], stderr=subprocess.PIPE, text=True
    ) as process:
        with Client(cluster.address) as client:
            until(client.who_has)
        cluster.kill(cluster.scheduler)
        errors = process.communicate(timeout=120)[1]
    assert process.returncode == 1 and not list(tmp_path.iterdir())
    assert errors.count("\n") == 1 and "connection to the scheduler was lost" in errors, errors


def test_repeating_a_cell_leaves_nothing_on_the_workers(client, loans):
    def held():
        return sum(client.run(lambda dask_worker: len(dask_worker.data)).values())

    lazy = partitioned(loans[["AMT_CREDIT", "DAYS_BIRTH", "TARGET"]], [0.5])
    X, y = lazy.drop(columns="TARGET"), lazy["TARGET"]
    la.run_study(lazy.head(500))  # a library's first import leaves a cycle that holds its callers
    gc.collect()
    gc.disable()  # nothing may wait for a cycle collection
    try:
        for _ in range(5):
            risk = la.KNNClassifier().fit(X, y).predict_proba(X)["1"]
            la.evaluate(y, risk)
        del risk
        study = la.run_study(lazy)
        assert until(lambda: held() == 0, 10) and study.summary["rows"] == 4000
    finally:
        gc.enable()
