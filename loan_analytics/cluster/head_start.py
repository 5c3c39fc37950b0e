"""Let a command's workers fork from one process that imports for all, while the client does too.

It imports nothing slow itself.
"""

import multiprocessing
import os
import signal
import sys

# By default, dask's workers return each freed array to the system, and fault the next one in anew.
ALLOCATOR = {"MALLOC_TRIM_THRESHOLD_": str(2**27), "MALLOC_MMAP_THRESHOLD_": str(2**25)}
# A new process would otherwise import from the working folder, ahead of Python's own modules.
SAFE_PATH = {"PYTHONSAFEPATH": "1"}
_ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")


def head_start(modules: list[str]) -> None:
    """Call before dask is imported. Forking is safe only on Linux; elsewhere this does nothing."""
    if sys.platform != "linux":
        return
    from multiprocessing import forkserver, resource_tracker

    multiprocessing.set_forkserver_preload(modules)
    # That process imports before it is told our path.
    settings = ALLOCATOR | _ONE_THREAD | SAFE_PATH | {"PYTHONPATH": os.pathsep.join(sys.path)}
    saved = {name: os.environ.get(name) for name in settings}
    os.environ.update(settings)
    # Workers inherit deafness to Ctrl-C and a hang-up: the client hears those, and closes them.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])
    try:
        resource_tracker.ensure_running()  # first, because starting it unblocks Ctrl-C
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        forkserver.ensure_running()
        os.environ.setdefault("DASK_DISTRIBUTED__WORKER__MULTIPROCESSING_METHOD", "forkserver")
    except OSError:
        pass  # TMPDIR is too long for a socket's name, or takes none: workers start the slow way
    finally:
        restore_environment(saved)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def restore_environment(saved: dict[str, str | None]) -> None:
    for name, value in saved.items():
        os.environ.pop(name, None)
        if value is not None:
            os.environ[name] = value
