"""Start a local cluster, or join a running one."""

import logging
import multiprocessing
import os
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib.machinery import ModuleSpec
from typing import Any

import dask
from dask.system import CPU_COUNT
from distributed import Client, Nanny

from loan_analytics.cluster.head_start import ALLOCATOR, SAFE_PATH, restore_environment
from loan_analytics.cluster.versions import check_versions
from loan_analytics.cluster.watching import watched
from loan_analytics.core.errors import InputError, check_whole, listing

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
            "machine, unset it, or give n_workers (--workers)."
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
    """dask makes a client its default before it connects, so one that fails must be closed."""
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
    if options.get("n_workers") is not None:
        check_whole("n_workers (--workers)", options["n_workers"], 0)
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
