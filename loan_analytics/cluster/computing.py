"""Run graphs and share objects, outlasting the loss of workers. All of it works with no client."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import CancelledError
from itertools import count
from typing import Any, TypeVar

import dask
import dask.base
import pandas as pd
from distributed import Client, KilledWorker
from distributed.comm import CommClosedError

from loan_analytics.cluster.versions import check_versions
from loan_analytics.errors import ClusterError

T = TypeVar("T")

ATTEMPTS = 5
_TIMEOUT_SETTING = "loan-analytics.worker-timeout"
_TIMEOUT_SECONDS = 120
_LOSSES = (CancelledError, asyncio.CancelledError, KilledWorker, CommClosedError)


def current_client() -> Client | None:
    """The client that `.compute()` would use now."""
    owner = getattr(dask.base.get_scheduler(), "__self__", None)
    return owner if isinstance(owner, Client) else None


def share(value: Any, *, everywhere: bool = True) -> Any:
    """Send `value` to the workers, and return a stand-in to pass straight to `map_partitions`.

    The stand-in dies with the workers that hold it, so keep `value` and share it for each use.
    """
    client = current_client()
    for _ in range(ATTEMPTS):
        if client is None or not client.nthreads():
            break
        try:
            return client.scatter([value], hash=False, broadcast=everywhere, timeout=2)[0]
        except (OSError, KeyError, *_LOSSES):
            time.sleep(0.5)  # a worker died as we sent; let the scheduler notice
    return dask.delayed(value, traverse=False)


def compute(build: Callable[[], Any]) -> Any:
    """Compute the collection that `build` returns, building it anew if shared data is lost."""
    client = current_client()
    if client is None:
        return build().compute()
    for attempt in count(1):
        try:
            _await_workers(client)
            return _gather(client, client.compute(build()))
        except _LOSSES as loss:
            _give_up_or_pause(client, attempt, loss)
    raise AssertionError("unreachable")


def stream(build: Callable[[], Any]) -> Iterator[Any]:
    """Yield the partitions of the frame that `build` returns, in order, holding one at a time.

    After a loss the frame is built anew, and goes on from the partition that was due.
    """
    client = current_client()
    if client is None:
        yield from dask.compute(*build().to_delayed())
        return
    done = 0
    for attempt in count(1):
        try:
            _await_workers(client)
            waiting = client.compute(build().to_delayed()[done:])[::-1]
            while waiting:
                yield _gather(client, waiting.pop())
                done += 1
            return
        except _LOSSES as loss:
            waiting = []
            _give_up_or_pause(client, attempt, loss)


def collect(build: Callable[[], Any]) -> Any:
    """The partitions of `stream`, joined on the client and not on a worker."""
    return concat_filled(list(stream(build)))


def concat_filled(parts: list[Any]) -> Any:
    """Stack pandas objects, without letting an empty one change the types."""
    return pd.concat([part for part in parts if len(part)] or parts[:1])


def persist(*frames: Any) -> tuple[Any, ...]:
    """Keep frames in the workers' memory. The scheduler recomputes the parts that it loses."""
    if client := current_client():
        _await_workers(client)
    return dask.persist(*frames)


def _await_workers(client: Client) -> None:
    async def first_worker() -> None:
        while not await client.nthreads(asynchronous=True):
            await asyncio.sleep(0.1)

    _watched(client, first_worker)
    check_versions(client)


def _gather(client: Client, future: Any) -> Any:
    return _watched(client, lambda: client.gather(future, asynchronous=True))


def _watched(client: Client, start: Callable[[], Awaitable[T]]) -> T:
    """Wait for a coroutine, but not for ever on a cluster that has no worker."""
    patience = dask.utils.parse_timedelta(dask.config.get(_TIMEOUT_SETTING, _TIMEOUT_SECONDS))

    async def watch() -> T:
        task = asyncio.ensure_future(start())
        last_seen = time.monotonic()
        try:
            while not (await asyncio.wait([task], timeout=0.5))[0]:
                if await client.nthreads(asynchronous=True):
                    last_seen = time.monotonic()
                elif time.monotonic() - last_seen > patience:
                    raise ClusterError(
                        f"The cluster has had no worker for {patience:g} seconds. Start one with "
                        "`dask worker`, or raise DASK_LOAN_ANALYTICS__WORKER_TIMEOUT."
                    )
            return task.result()
        finally:
            task.cancel()

    return client.sync(watch)


def _give_up_or_pause(client: Client, attempt: int, loss: BaseException) -> None:
    if client.status != "running":
        raise ClusterError("The connection to the scheduler was lost.") from loss
    if attempt >= ATTEMPTS:
        raise ClusterError(
            f"Workers died or lost their data {ATTEMPTS} times in one step. If they run out of "
            "memory, give them more, or read with a smaller blocksize. A lazy prediction made "
            "before a worker died must be made again."
        ) from loss
    time.sleep(0.2 * attempt)
