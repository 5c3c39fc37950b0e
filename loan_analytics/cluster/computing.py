"""Run graphs and share objects, outlasting the loss of workers. All of it works with no client."""

import asyncio
import queue
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from itertools import count
from operator import itemgetter
from typing import Any, Generic, TypeVar
from weakref import WeakKeyDictionary, WeakSet

import dask
import dask.base
import distributed
import pandas as pd
from dask.callbacks import Callback, add_callbacks
from dask.system import CPU_COUNT
from distributed import Client, Future, KilledWorker
from distributed.comm import CommClosedError

from loan_analytics.cluster.connection import (
    blaming_a_lost_scheduler,
    check_versions,
    is_lost,
    watched,
)
from loan_analytics.cluster.dask_internals import copy_origin, from_partitions, untuned
from loan_analytics.core import progress
from loan_analytics.core.errors import ClusterError, InputWarning
from loan_analytics.core.notes import LOG, Note, Notes, Severity, collect_notes, current_notes
from loan_analytics.core.output import Spool

T = TypeVar("T")

ATTEMPTS = 5
_LOSSES = (CancelledError, asyncio.CancelledError, KilledWorker, CommClosedError)


_start_cluster: ContextVar[Callable[[], Any] | None] = ContextVar("start_cluster", default=None)


@contextmanager
def starting_when_needed(start: Callable[[], Any]) -> Iterator[None]:
    """Call `start` before the block's first computation, so that mistakes show before that."""
    token = _start_cluster.set(start)
    try:
        yield
    finally:
        _start_cluster.reset(token)


def current_client() -> Client | None:
    """Give the client that `.compute()` would use now."""
    if start := _start_cluster.get():
        _start_cluster.set(None)
        start()
    client = getattr(dask.base.get_scheduler(), "__self__", None)
    if not isinstance(client, Client):
        return None
    if client not in _subscribed:
        _subscribed.add(client)
        client.subscribe_topic(_TOPIC, _deliver_notes)
    return client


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
        """Give what `map_partitions` takes for the value. It dies with its workers, so ask anew."""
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


def cores() -> int:
    """Count the tasks that can run at once."""
    client = current_client()
    return sum(watched(client, client.nthreads).values()) if client else CPU_COUNT


def results_of(build: Callable[[], list[Any]]) -> Iterator[tuple[Future, Any]]:
    """Compute delayed objects on the cluster, and yield each one's future and value in order."""
    return _results(current_client(), build)


def compute(build: Callable[[], Any]) -> Any:
    """Compute the collection that `build` returns, building it anew if shared data is lost."""
    client = current_client()
    if client is None:
        with _LocalProgress():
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
        with _LocalProgress():
            parts = dask.compute(*_partitions(build))
        yield from parts


def collect(build: Callable[[], Any]) -> Any:
    """Join the partitions of `stream` on the client, and not on a worker."""
    return concat_filled(list(stream(build)))


def concat_filled(parts: list[Any]) -> Any:
    """Stack pandas objects, without letting an empty one change the types."""
    return pd.concat([part for part in parts if len(part)] or parts[:1])


def persist(*frames: Any) -> tuple[Any, ...]:
    """Keep frames in the workers' memory. The scheduler recomputes the parts that it loses."""
    if client := current_client():
        with blaming_a_lost_scheduler(client):
            watched(client, partial(_first_worker, client))
    if client is None and len(frames) == 1:
        kept = (from_partitions(list(stream(lambda: frames[0])), frames[0]),)
    else:  # fusing each of several frames would repeat the steps that they share
        kept = dask.persist(*map(untuned if len(frames) > 1 else _fused, frames))
    for frame, persisted in zip(frames, kept, strict=True):
        copy_origin(frame, persisted)
    return kept


def _fused(frame: Any) -> Any:
    """Fuse the steps over a partition, which `Client.compute` and `dask.persist` do not."""
    return untuned(untuned(frame).optimize())  # they optimise it once more


def _partitions(build: Callable[[], Any]) -> list[Any]:
    return untuned(build()).to_delayed()


def _results(
    client: Client, build: Callable[[], list[Any]], priority: Any = 0
) -> Iterator[tuple[Future, Any]]:
    """Give each collection's future and value, in order."""
    done = 0
    with blaming_a_lost_scheduler(client):
        for attempt in count(1):
            try:
                watched(client, partial(_first_worker, client))
                waiting = client.compute(build()[done:], priority=priority)[::-1]
                with _cluster_progress(client):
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


class _LocalProgress(Callback):
    """Counts the tasks of a pass that runs on dask's own threads."""

    def __enter__(self) -> None:
        self._stack = ExitStack()
        if progress.is_shown():  # dask's callbacks are shared by all threads, so add none idly
            self._stack.enter_context(add_callbacks(self))

    def __exit__(self, *error: Any) -> None:
        self._stack.close()

    def _start_state(self, graph: Any, state: Any) -> None:
        tasks = len(state["ready"]) + len(state["waiting"])
        self._tell = self._stack.enter_context(progress.counting_tasks(tasks))

    def _posttask(self, key: Any, result: Any, graph: Any, state: Any, worker: Any) -> None:
        self._tell(len(state["finished"]))


@contextmanager
def _cluster_progress(client: Client) -> Iterator[None]:
    """Count a pass in hundredths, by the tasks that the scheduler still has to run."""

    async def poll(tell: Callable[[int], None]) -> None:
        most = 1
        with suppress(OSError):
            while True:
                left = await client.run_on_scheduler(_tasks_left)
                tell(100 - 100 * left // (most := max(most, left)) if left else 0)
                await asyncio.sleep(0.3)

    with ExitStack() as stack:
        if progress.is_shown():
            polling = poll(stack.enter_context(progress.counting_tasks(100)))
            stack.callback(
                asyncio.run_coroutine_threadsafe(polling, client.loop.asyncio_loop).cancel
            )
        yield


def _tasks_left(dask_scheduler: Any) -> int:
    groups = dask_scheduler.task_groups.values()
    return sum(
        each.states[state] for each in groups for state in ("waiting", "queued", "processing")
    )


def _earliest_first(key: Any) -> int:
    """Put the first partitions first. Else dask may finish them last, while the rest pile up."""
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


# Bytes that only the client has. A worker asks for them through the scheduler, when it needs them.
#
# So they need no cluster when they are made, fill nobody's memory, and outlast the loss of a
# worker.

_PATIENCE = 300  # seconds
_awaited: dict[str, queue.SimpleQueue[bytes]] = {}


def lend(name: str, read: Callable[[int, int], Any]) -> None:
    """Answer the workers' requests for `name` with `read(offset, size)`, while the client lives.

    Any of this process's clients may be the one that sends the graph, so all of them listen.
    """
    for client in list(Client._instances):
        # In a client's own thread, its scheduler is passing on what has been lent already.
        if client.status == "running" and not client.asynchronous:
            client.subscribe_topic(name, partial(client.loop.add_callback, _answer, client, read))


def borrow(name: str, offset: int, size: int) -> bytes:
    """Fetch, within a task, these bytes of what the client lends."""
    ticket = uuid.uuid4().hex
    answers = _awaited[ticket] = queue.SimpleQueue[bytes]()
    try:
        worker = distributed.get_worker()
        worker.log_event(name, [worker.address, ticket, offset, size])
        return answers.get(timeout=_PATIENCE)
    except (ValueError, queue.Empty):
        raise ClusterError(
            "The rows are kept by the process that read them, which does not answer. Read them "
            "again."
        ) from None
    finally:
        del _awaited[ticket]


async def _answer(client: Any, read: Callable[[int, int], Any], event: tuple[float, Any]) -> None:
    _, (address, ticket, offset, size) = event
    data = await asyncio.to_thread(read, offset, size)
    # If the worker has died, the scheduler gives its task to another, which asks again.
    await client.run(_deliver, ticket, data, workers=[address], on_error="ignore")


def _deliver(ticket: str, data: bytes) -> None:
    if answers := _awaited.get(ticket):
        answers.put(data)


# Bring the notes that a block step says on a worker back to whoever built the step.

_TOPIC = "loan-analytics-notes"
_addresses: WeakKeyDictionary[Notes, str] = WeakKeyDictionary()
_subscribed: WeakSet[distributed.Client] = WeakSet()


def return_address() -> str | None:
    """Name the notes that the client is collecting, if it is."""
    notes = current_notes.get()
    return None if notes is None else _addresses.setdefault(notes, uuid.uuid4().hex)


@contextmanager
def relaying_notes(address: str | None) -> Iterator[None]:
    """Send a worker's notes as events, which reach the client before the block's result."""
    try:
        worker = distributed.get_worker()
    except ValueError:
        worker = None
    if worker is None:  # dask's own threads share the caller's collection
        yield
        return
    with collect_notes() as notes:
        yield
    for note in notes:
        if address is None and note.severity == Severity.WARNING:
            distributed.warn(InputWarning(str(note), note.code))
        else:
            worker.log_event(_TOPIC, [address, str(note), note.severity.value, note.code])


def _deliver_notes(event: tuple[float, Any]) -> None:
    _, (address, text, severity, code) = event
    if address is None:
        LOG.warning(text)
    for reference in _addresses.keyrefs():
        notes = reference()
        if notes is not None and _addresses[notes] == address:
            notes.add(Note(text, Severity(severity), code))


def workers_reach(path: Any) -> bool:
    """Tell whether there are workers, and all of them can list the top of this object store."""
    client = current_client()
    answers = client.run(_reaches, path, on_error="return") if client else {}
    return bool(answers) and all(answer is True for answer in answers.values())


def _reaches(path: Any) -> bool:
    return path.protocol != "memory" and path.fs.exists(path.anchor)
