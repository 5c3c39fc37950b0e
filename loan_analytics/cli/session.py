"""The cluster of a command. It imports nothing slow."""

import logging
import os
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import loan_analytics as la
from loan_analytics.errors import check_whole


def starts_a_cluster(flags: Namespace) -> bool:
    if not flags.command.WORKERS_IMPORT:  # such a command has no cluster flags
        return False
    joins = flags.scheduler or (os.environ.get("DASK_SCHEDULER_ADDRESS") and not flags.workers)
    return not joins


@contextmanager
def connect(flags: Namespace) -> Iterator[None]:
    from loan_analytics.cluster.watching import blaming_a_lost_scheduler

    local: dict[str, Any] = {}
    if flags.workers is not None:
        check_whole("--workers", flags.workers, 1)
        local["n_workers"] = flags.workers
    if flags.verbose and starts_a_cluster(flags):
        local["silence_logs"] = logging.INFO
    with la.connect(flags.scheduler, **local) as client, blaming_a_lost_scheduler(client):
        yield
