"""Wait on a cluster: say what for when that takes long, and give up on one that is gone."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import dask
from distributed import Client

from loan_analytics.cluster.memory import release_memory
from loan_analytics.core.errors import ClusterError, InputError
from loan_analytics.core.progress import tell

T = TypeVar("T")

_TIMEOUT_SETTING = "loan-analytics.worker-timeout"
_TIMEOUT_SECONDS = 120
_QUIET_SECONDS = 10
_POLL_SECONDS = 1
_LOST = "The connection to the scheduler was lost. Check that it still runs, and try again."
_told: WeakKeyDictionary[Client, set[str]] = WeakKeyDictionary()


def watched(client: Client, start: Callable[[], Awaitable[T]]) -> T:
    """The result of the coroutine that `start` returns."""
    return client.sync(_Watch(client).over, start)


@contextmanager
def blaming_a_lost_scheduler(client: Client) -> Iterator[None]:
    """dask shows that loss as any of many errors, depending on the call that meets it."""
    try:
        yield
    except (InputError, ClusterError):
        raise
    except (Exception, asyncio.CancelledError) as error:
        if is_lost(client):
            raise ClusterError(_LOST) from error
        raise


def is_lost(client: Client) -> bool:
    time.sleep(0.2)  # one call can fail before the client notices
    return client.status != "running" or client.scheduler_comm.comm.closed()


class _Watch:
    def __init__(self, client: Client) -> None:
        setting = dask.config.get(_TIMEOUT_SETTING, _TIMEOUT_SECONDS)
        self._client, self._patience = client, dask.utils.parse_timedelta(setting)
        self._scheduler_heard = self._had_worker = time.monotonic()
        # Each worker's last heartbeat by the scheduler's clock, and when we first saw that by ours.
        self._beats: dict[str, tuple[float, float]] = {}
        self._paused: list[str] = []

    async def over(self, start: Callable[[], Awaitable[T]]) -> T:
        work, asking, freeing = asyncio.ensure_future(start()), None, None
        try:
            while not (await asyncio.wait([work], timeout=_POLL_SECONDS))[0]:
                if self._client.status != "running":
                    raise ClusterError(_LOST)
                if asking is None or asking.done():
                    asking = asyncio.ensure_future(self._client.scheduler.identity(n_workers=-1))
                    asking.add_done_callback(self._hear)
                if self._paused and (freeing is None or freeing.done()):
                    freeing = asyncio.ensure_future(self._free_paused())
                self._check()
            return work.result()
        finally:
            for task in filter(None, (work, asking, freeing)):
                task.cancel()

    async def _free_paused(self) -> None:
        """A worker that has spilled all its data can still seem full, and would never resume."""
        with suppress(OSError):  # it may have died meanwhile
            await self._client.run(release_memory, workers=self._paused, on_error="ignore")

    def _hear(self, answer: "asyncio.Future[Any]") -> None:
        if answer.cancelled() or answer.exception():
            return
        self._scheduler_heard = now = time.monotonic()
        workers = answer.result()["workers"]
        self._paused = [name for name, each in workers.items() if each["status"] == "paused"]
        beats = {name: each["last_seen"] for name, each in workers.items()}
        same = {name: seen for name, seen in self._beats.items() if seen[0] == beats.get(name)}
        self._beats = {name: (beat, now) for name, beat in beats.items()} | same
        if beats:
            self._had_worker = now

    def _check(self) -> None:
        heard = self._scheduler_heard
        if time.monotonic() - heard > _QUIET_SECONDS:
            self._tell(f"Waiting for the scheduler, silent for {_QUIET_SECONDS} seconds.")
        if heard - self._had_worker > self._patience:
            raise ClusterError(
                f"The cluster has had no worker for {self._patience:g} seconds. Start one with "
                "`dask worker`, or raise DASK_LOAN_ANALYTICS__WORKER_TIMEOUT."
            )
        if heard - self._had_worker > _QUIET_SECONDS:
            self._tell(f"Waiting up to {self._patience:g} seconds for a worker to join.")
        for name, (_, since) in self._beats.items():
            if heard - since > _QUIET_SECONDS:
                self._tell(
                    f"Waiting for worker {name}, silent for {_QUIET_SECONDS} seconds. If it stays "
                    "so, the scheduler will drop it and redo its work."
                )

    def _tell(self, message: str) -> None:
        told = _told.setdefault(self._client, set())
        if message not in told:
            told.add(message)
            tell(message)
