"""Run graphs and share objects, outlasting the loss of workers. All of it works with no client."""

import asyncio
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from functools import partial
from itertools import count
from operator import itemgetter
from typing import Any, Generic, TypeVar

import dask
import dask.base
import pandas as pd
from distributed import Client, Future, KilledWorker
from distributed.comm import CommClosedError

from loan_analytics.cluster.dask_internals import untuned
from loan_analytics.cluster.origins import copy_origin
from loan_analytics.cluster.versions import check_versions
from loan_analytics.cluster.watching import blaming_a_lost_scheduler, is_lost, watched
from loan_analytics.core.errors import ClusterError
from loan_analytics.core.spool import Spool

T = TypeVar("T")

ATTEMPTS = 5
_LOSSES = (CancelledError, asyncio.CancelledError, KilledWorker, CommClosedError)


def current_client() -> Client | None:
    """The client that `.compute()` would use now."""
    owner = getattr(dask.base.get_scheduler(), "__self__", None)
    return owner if isinstance(owner, Client) else None


class Shared(Generic[T]):
    """A value that the client holds, and that the workers keep once sent, while this lives."""

    def __init__(self, value: T, on_disk: bool = False, sent: Future | None = None) -> None:
        self._held = Spool([value]) if on_disk else [value]
        self._sent = sent

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_sent": None}

    def value(self) -> T:
        return self._held[0]

    def stand_in(self, everywhere: bool = True) -> Any:
        """To pass straight to `map_partitions`. It dies with its workers, so ask for each use."""
        client = current_client()
        for _ in range(ATTEMPTS if client else 0):
            try:
                with blaming_a_lost_scheduler(client):
                    if (sent := self._send(client, everywhere)) is not None:
                        return sent
                break
            except (OSError, KeyError, *_LOSSES):
                self._sent = None
                time.sleep(0.3)  # a worker died as we sent; let the scheduler notice
        return dask.delayed(self.value(), traverse=False)

    def free_workers(self) -> None:
        self._sent = None

    def _send(self, client: Client, everywhere: bool) -> Future | None:
        sent = self._sent
        if sent is None or not watched(client, partial(_is_kept, client, sent)):
            sent = self._sent = watched(client, partial(_scatter, client, self.value()))
        if sent is not None and everywhere:
            # From worker to worker, and each time, since dask drops all idle copies but one.
            watched(client, partial(client.replicate, [sent], asynchronous=True))
        return sent


def share(value: Any) -> Any:
    """Send `value` to every worker for one use, and return its stand-in."""
    return Shared(value).stand_in()


def make_shared(make: Callable[[Any], T], inputs: Callable[[], Iterable[Any]]) -> list[Shared[T]]:
    """Apply `make` to each input on a worker, which keeps the result, as the client's disk does."""

    def build() -> list[Any]:
        return [dask.delayed(make)(Shared(each).stand_in(everywhere=False)) for each in inputs()]

    return [Shared(value, True, sent) for sent, value in _results(current_client(), build)]


def compute(build: Callable[[], Any]) -> Any:
    """Compute the collection that `build` returns, building it anew if shared data is lost."""
    client = current_client()
    if client is None:
        return untuned(build()).compute()
    ((_, result),) = _results(client, lambda: [_fused(build())])
    return result


def stream(build: Callable[[], Any]) -> Iterator[Any]:
    """Yield the partitions of the frame that `build` returns, in order, holding one at a time.

    After a loss the frame is built anew, and goes on from the partition that was due.
    """
    if client := current_client():
        yield from map(
            itemgetter(1), _results(client, partial(_partitions, build), _earliest_first)
        )
    else:
        yield from dask.compute(*_partitions(build))


def collect(build: Callable[[], Any]) -> Any:
    """The partitions of `stream`, joined on the client and not on a worker."""
    return concat_filled(list(stream(build)))


def concat_filled(parts: list[Any]) -> Any:
    """Stack pandas objects, without letting an empty one change the types."""
    return pd.concat([part for part in parts if len(part)] or parts[:1])


def persist(*frames: Any) -> tuple[Any, ...]:
    """Keep frames in the workers' memory. The scheduler recomputes the parts that it loses."""
    if client := current_client():
        with blaming_a_lost_scheduler(client):
            watched(client, partial(_first_worker, client))
    # Fusing each of several frames would repeat the steps that they share.
    kept = dask.persist(*map(untuned if len(frames) > 1 else _fused, frames))
    for frame, persisted in zip(frames, kept, strict=True):
        copy_origin(frame, persisted)
    return kept


def _fused(frame: Any) -> Any:
    """`Client.compute` and `dask.persist` leave each step over a partition as a task of its own."""
    return untuned(untuned(frame).optimize())  # they optimise it once more


def _partitions(build: Callable[[], Any]) -> list[Any]:
    return untuned(build()).to_delayed()


def _results(
    client: Client, build: Callable[[], list[Any]], priority: Any = 0
) -> Iterator[tuple[Future, Any]]:
    """Each collection's future and value, in order."""
    done = 0
    with blaming_a_lost_scheduler(client):
        for attempt in count(1):
            try:
                watched(client, partial(_first_worker, client))
                waiting = client.compute(build()[done:], priority=priority)[::-1]
                while waiting:
                    due = waiting.pop()
                    yield due, watched(client, partial(client.gather, due, asynchronous=True))
                    done += 1
                return
            except _LOSSES as loss:
                waiting = []
                if is_lost(client):
                    raise
                _give_up_or_pause(attempt, loss)


def _earliest_first(key: Any) -> int:
    """Left to itself, dask may finish the first partition last, while the others pile up."""
    return -key[-1] if isinstance(key, tuple) and isinstance(key[-1], int) else 0


async def _first_worker(client: Client) -> None:
    if not (workers := await client.nthreads()):
        # An adaptive cluster starts workers only while a task waits.
        demand = client.submit(int, pure=False)
        while not (workers := await client.nthreads()):
            await asyncio.sleep(0.1)
        demand.release()
    await check_versions(client, workers)


async def _is_kept(client: Client, sent: Future) -> bool:
    return sent.client is client and any((await client.who_has([sent])).values())


async def _scatter(client: Client, value: Any) -> Future | None:
    if not await client.nthreads():
        return None
    return (await client.scatter([value], hash=False, timeout=2))[0]


def _give_up_or_pause(attempt: int, loss: BaseException) -> None:
    if attempt >= ATTEMPTS:
        raise ClusterError(
            f"Workers died or lost their data {ATTEMPTS} times in one step. If they run out of "
            "memory, give them more, or read with a smaller blocksize. A lazy prediction made "
            "before a worker died must be made again."
        ) from loss
    time.sleep(0.2 * (attempt - 1))
