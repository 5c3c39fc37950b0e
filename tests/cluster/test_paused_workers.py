import dask.dataframe as dd
import pandas as pd
from distributed import Status

import loan_analytics as la
from loan_analytics.cluster import connection as watching
from loan_analytics.cluster.partitions import tally


def test_a_job_that_waits_on_a_paused_worker_frees_its_memory(forked_workers, monkeypatch):
    def pause(dask_worker):
        dask_worker.status = Status.paused
        # So that a failure is no hang.
        dask_worker.loop.call_later(60, setattr, dask_worker, "status", Status.running)

    def resume(dask_worker):
        dask_worker.status, dask_worker.was_freed = Status.running, True

    monkeypatch.setattr(watching, "release_memory", resume)
    with la.connect(n_workers=1, memory_limit=0) as client:  # no limit, so dask never resumes it
        client.run(pause)
        assert tally(len, dd.from_pandas(pd.DataFrame({"x": range(5)}), 2)) == 5
        assert all(client.run(lambda dask_worker: hasattr(dask_worker, "was_freed")).values())
