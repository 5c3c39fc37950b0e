"""The cluster of a command. It imports nothing slow."""

import logging
import os
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import loan_analytics as la
from loan_analytics.core.errors import check_whole
from loan_analytics.core.stopping import uninterrupted

# Up to this much text is one partition, which workers could not share.
_SMALL_BYTES = 32_000_000


def starts_a_cluster(flags: Namespace) -> bool:
    if not flags.command.WORKERS_IMPORT:  # such a command has no cluster flags
        return False
    joins = flags.scheduler or (os.environ.get("DASK_SCHEDULER_ADDRESS") and not flags.workers)
    return not joins and not _is_small(flags)


def _is_small(flags: Namespace) -> bool:
    """Whether all the files that the command reads are small, and no flag asks for a cluster."""
    if flags.scheduler or flags.workers is not None or not hasattr(flags.command, "files_read"):
        return False
    files = flags.command.files_read(flags)
    if files is None or not all(map(os.path.isfile, files)):
        return False
    return sum(map(os.path.getsize, files)) <= _SMALL_BYTES


@contextmanager
def connect(flags: Namespace) -> Iterator[None]:
    import dask
    from threadpoolctl import threadpool_limits

    from loan_analytics.cluster.connection import blaming_a_lost_scheduler

    if _is_small(flags) and not dask.config.get("scheduler-address", None):
        # As on a worker, or sums would differ in their last bits.
        with threadpool_limits(1, "blas"):
            yield  # dask's own threads do the work
        return
    local: dict[str, Any] = {}
    if flags.workers is not None:
        check_whole("--workers", flags.workers, 1)
        local["n_workers"] = flags.workers
    if flags.verbose and starts_a_cluster(flags):
        local["silence_logs"] = logging.INFO
    with ExitStack() as stack:
        with uninterrupted():  # dask cannot close a cluster that has half started
            client = stack.enter_context(la.connect(flags.scheduler, **local))
        with blaming_a_lost_scheduler(client):
            yield
