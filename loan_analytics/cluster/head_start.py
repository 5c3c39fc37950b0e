"""Let a command's workers fork from one process that imports for all, while the client does too.

It imports nothing slow itself.
"""

import multiprocessing
import os
import signal
import sys

# By default, dask's workers return each freed array to the system, and fault the next one in anew.
ALLOCATOR = {"MALLOC_TRIM_THRESHOLD_": str(2**27), "MALLOC_MMAP_THRESHOLD_": str(2**25)}
_ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")


def head_start(modules: list[str]) -> None:
    """Call before dask is imported. Forking is safe only on Linux; elsewhere this does nothing."""
    if sys.platform != "linux":
        return
    from multiprocessing import forkserver, resource_tracker

    os.environ.setdefault("DASK_DISTRIBUTED__WORKER__MULTIPROCESSING_METHOD", "forkserver")
    multiprocessing.set_forkserver_preload(modules)
    # Workers inherit deafness to Ctrl-C: the client hears it, and closes them.
    resource_tracker.ensure_running()  # first, because starting it unblocks the signal
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    saved = {name: os.environ.get(name) for name in ALLOCATOR | _ONE_THREAD}
    try:
        os.environ.update(ALLOCATOR | _ONE_THREAD)
        forkserver.ensure_running()
    finally:
        restore_environment(saved)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])


def restore_environment(saved: dict[str, str | None]) -> None:
    for name, value in saved.items():
        os.environ.pop(name, None)
        if value is not None:
            os.environ[name] = value
