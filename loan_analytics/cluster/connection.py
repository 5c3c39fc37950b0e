"""Start a local cluster or join a running one, check its release, and watch it while waiting."""

import asyncio
import ctypes
import logging
import multiprocessing
import os
import platform
import sys
import threading
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import dask
import pyarrow as pa
from dask.system import CPU_COUNT
from distributed import Client, Nanny

import loan_analytics
from loan_analytics.cluster.head_start import ALLOCATOR, SAFE_PATH, restore_environment
from loan_analytics.core.errors import ClusterError, InputError, check_whole, listing
from loan_analytics.core.notes import remark
from loan_analytics.core.progress import tell


def release_memory() -> None:
    """Free what the allocators keep, since a worker that seems to be full stops working."""
    pa.default_memory_pool().release_unused()
    if platform.libc_ver()[0] == "glibc":  # where NumPy's arrays live
        ctypes.CDLL(None).malloc_trim(0)


# Check that a cluster runs the same release of this package as the client.

_checked: WeakKeyDictionary[Client, set[str]] = WeakKeyDictionary()


async def check_versions(client: Client, workers: Iterable[str]) -> None:
    """Ask the scheduler and each worker, once each."""

    # Defined here so that it travels by value, to processes that may lack the package.
    def installed() -> str | None:
        try:
            return __import__("loan_analytics").__version__
        except ImportError:
            return None

    checked = _checked.setdefault(client, set())
    versions = {}
    if not checked:
        versions["scheduler"] = await client.run_on_scheduler(installed)
    if new := [address for address in workers if address not in checked]:
        # A worker that dies meanwhile is no version problem.
        versions |= await client.run(installed, workers=new, on_error="ignore")
    wanted = loan_analytics.__version__
    for name, version in versions.items():
        if version != wanted:
            has = f"has loan_analytics {version}" if version else "cannot import loan_analytics"
            who = "The scheduler" if name == "scheduler" else f"Worker {name}"
            raise InputError(
                f"{who} {has}, but this client has {wanted}. Install {wanted} on the scheduler "
                "and on every worker, and restart them."
            )
    checked.update(versions)


# Wait on a cluster: say what for when that takes long, and give up on one that is gone.

T = TypeVar("T")

_TIMEOUT_SETTING = "loan-analytics.worker-timeout"
_TIMEOUT_SECONDS = 120
_QUIET_SECONDS = 10
_POLL_SECONDS = 1
_LOST = "The connection to the scheduler was lost. Check that it still runs, and try again."
_told: WeakKeyDictionary[Client, set[str]] = WeakKeyDictionary()


def watched(client: Client, start: Callable[[], Awaitable[T]]) -> T:
    """Wait for the result of the coroutine that `start` returns."""
    return client.sync(_Watch(client).over, start)


@contextmanager
def blaming_a_lost_scheduler(client: Client) -> Iterator[None]:
    """Name a lost scheduler as the cause, which dask shows as any of many errors."""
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


_CONNECT_SECONDS = 5
# Each process costs about 300 MB of imports, and the kernels release the GIL.
_MOST_PROCESSES = 8
# The scheduler looks this often for workers that have been silent this long, and restarts them.
_WORKER_TTL = "25s"
_TTL_SETTING = "distributed.scheduler.worker-ttl"
_ROUTES_SETTING = "distributed.scheduler.http.routes"
_LOCAL_SETTINGS = {
    "scheduler-address": None,
    # Sampling profilers take the GIL from short tasks, and only the dashboard reads them.
    "distributed.worker.profile.enabled": False,
    # So do these, which by default wake every process fifty times a second.
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.system-monitor.interval": "1s",
} | {f"distributed.nanny.pre-spawn-environ.{name}": value for name, value in ALLOCATOR.items()}
# A cluster takes those settings only from the process. Two starts at once would not undo them.
_starting = threading.Lock()


def connect(address: str | None = None, **cluster_options: Any) -> Client:
    """Start a local cluster, or join a running one. All later work runs there.

    Parameters
    ----------
    address : str, optional
        A scheduler's address, such as "tcp://host:8786". Without one, a local cluster starts that
        listens on loopback only and closes with the client. Given no argument at all, dask's own
        setting DASK_SCHEDULER_ADDRESS is followed, if there is one.
    **cluster_options
        Passed to `distributed.LocalCluster`, such as `n_workers` or `memory_limit`. They cannot go
        with an address.

    Returns
    -------
    distributed.Client
        dask's default client until it is closed. Use it in a `with` block.

    Raises
    ------
    InputError
        If no scheduler answers, or the cluster runs another release of this package.

    Examples
    --------
    >>> with connect(n_workers=1) as client:
    ...     len(client.nthreads())
    1
    """
    remedy = "Check the address, such as tcp://host:8786, and that `dask scheduler` runs there."
    if address is None and not cluster_options:
        address = dask.config.get("scheduler-address", None) or None
        remedy = (
            "That address is from DASK_SCHEDULER_ADDRESS, or dask's configuration. To work on this "
            "machine, unset it, or give `n_workers`."
        )
    if address is None:
        return _start(cluster_options)
    if cluster_options:
        raise InputError(
            f"{listing(cluster_options)} can only shape a local cluster. Give an address or these "
            "options, not both."
        )
    try:
        client = _client(address, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(f"No scheduler answers at {address}. {remedy}") from error

    async def check() -> None:
        await check_versions(client, await client.nthreads())

    try:
        watched(client, check)
    except BaseException:
        client.close()
        raise
    return client


def _client(address: str | None, **options: Any) -> Client:
    """Connect, and close a client that fails: dask makes it the default before it connects."""
    client = Client.__new__(Client)
    try:
        Client.__init__(client, address, **options)
    except Exception:
        with suppress(Exception):
            client.close()
        raise
    return client


def _start(options: dict[str, Any]) -> Client:
    if getattr(multiprocessing.current_process(), "_inheriting", False):
        raise RuntimeError('Put the code that calls connect() under `if __name__ == "__main__":`.')
    defaults: dict[str, Any] = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "silence_logs": logging.CRITICAL,
    }
    if (options.get("dashboard_address") or "ipykernel" in sys.modules) and not find_spec("bokeh"):
        remark("To see the cluster's dashboard, first run: pip install bokeh", code="no-dashboard")
    if options.get("n_workers") is not None:
        check_whole("`n_workers`", options["n_workers"], 0)
    # A scheduler appends to this list, so it gets a copy.
    settings = _LOCAL_SETTINGS | {_ROUTES_SETTING: list(dask.config.get(_ROUTES_SETTING))}
    if not options.get("processes", True):
        defaults["protocol"] = "tcp://"  # with dask's choice for threads, `host` is an error
    else:
        as_shipped = dask.config.merge(*dask.config.defaults)
        if dask.config.get(_TTL_SETTING) == dask.config.get(_TTL_SETTING, config=as_shipped):
            settings[_TTL_SETTING] = _WORKER_TTL
        defaults["worker_class"] = _ScriptFreeNanny
        if "threads_per_worker" not in options:
            defaults["n_workers"] = min(CPU_COUNT, _MOST_PROCESSES)
    with _starting, dask.config.set(settings):
        return _client(None, direct_to_workers=True, **(defaults | options))


class _ScriptFreeNanny(Nanny):
    """Starts workers that do not run the user's script again, so it needs no `__main__` guard."""

    async def instantiate(self) -> Any:
        with _spawning(self.pre_spawn_env):
            return await super().instantiate()


_spawns = 0
_before_spawning: dict[str, Any] = {}


@contextmanager
def _spawning(limits: Iterable[str]) -> Iterator[None]:
    """Hide the main script from new processes, and undo the thread limits set for them."""
    global _spawns
    main = sys.modules["__main__"]
    if _spawns == 0:
        _before_spawning["environ"] = {name: os.environ.get(name) for name in (*limits, *SAFE_PATH)}
        os.environ.update(SAFE_PATH)
        _before_spawning["spec"] = getattr(main, "__spec__", None)
        # multiprocessing never re-imports a main module that goes by this name.
        main.__spec__ = ModuleSpec("__main__", None)
    _spawns += 1
    try:
        yield
    finally:
        _spawns -= 1
        if _spawns == 0:
            main.__spec__ = _before_spawning["spec"]
            restore_environment(_before_spawning["environ"])
