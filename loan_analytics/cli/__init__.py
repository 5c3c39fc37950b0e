"""The command line: flags in, text out."""

import atexit
import gc
import glob
import io
import logging
import os
import select
import sys
import traceback
import warnings
from argparse import Namespace
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import Any

import loan_analytics as la
from loan_analytics.cli.commands import COMMANDS
from loan_analytics.cli.flags import build_parser, options_from, with_flags
from loan_analytics.cluster.head_start import head_start
from loan_analytics.core import progress
from loan_analytics.core.columns import as_list
from loan_analytics.core.errors import ClusterError, InputError, check_whole
from loan_analytics.core.notes import collect_notes
from loan_analytics.core.options import Options
from loan_analytics.core.overwriting import job_files
from loan_analytics.core.stopping import stoppable, uninterrupted
from loan_analytics.core.urls import without_secrets

# Up to this much text is one partition, which workers could not share.
_SMALL_BYTES = 32_000_000


def main(argv: Sequence[str] | None = None) -> int:
    """Exit status: 0, 2 for a user's mistake, 1 for a failed cluster or disk, 130 if stopped."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a terminal that lacks a character
    flags = Namespace(verbose=False, command=COMMANDS["demo"])
    try:
        flags = build_parser().parse_args(argv)
        with ExitStack() as undo:
            if argv is None:
                undo.enter_context(stoppable())
                _tune_process(flags)
            if not flags.verbose:
                _quieten_libraries(undo)
            _run(flags, own_process=argv is None)
    except (InputError, ClusterError, OSError) as error:
        if isinstance(error, BrokenPipeError) and _reader_has_left():  # as `| head` does
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 1
        if flags.verbose:
            print(without_secrets(traceback.format_exc()), end="", file=sys.stderr)
        message = without_secrets(with_flags(" ".join(str(error).splitlines()), flags.command))
        print(f"loan-analytics: error: {message}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        with suppress(OSError):  # after a hang-up there is no terminal
            print("\nloan-analytics: stopped.", file=sys.stderr)
        return 130
    return 0


def _run(flags: Namespace, own_process: bool) -> None:
    with collect_notes() as notes, job_files(), ExitStack() as cluster:
        options = options_from(flags)
        if flags.command.workers_import:
            _prepare_cluster(flags, options, cluster, own_process)
        text = flags.command.run(flags, options)
    for note in notes.texts:
        progress.tell(with_flags(note.with_examples, flags.command), note.severity)
    if text:
        print(with_flags(text, flags.command))
    sys.stdout.flush()


def _prepare_cluster(
    flags: Namespace, options: Options, stack: ExitStack, own_process: bool
) -> None:
    """Let the workers import at once, but start or join their cluster only when it is needed."""
    local: dict[str, Any] = {} if flags.workers is None else {"n_workers": flags.workers}
    if local:
        check_whole("--workers", flags.workers, 1)
    joins = flags.scheduler or (os.environ.get("DASK_SCHEDULER_ADDRESS") and not local)
    small = not joins and not local and _is_small(flags, options)
    if own_process and not joins and not small:
        head_start([f"loan_analytics.{name}" for name in flags.command.workers_import])

    import dask
    from threadpoolctl import threadpool_limits

    from loan_analytics.cluster.computing import starting_when_needed
    from loan_analytics.cluster.connection import blaming_a_lost_scheduler

    def start() -> None:
        if small and not dask.config.get("scheduler-address", None):
            # dask's threads do the work, with BLAS as on a worker, so that sums have the same bits.
            stack.enter_context(threadpool_limits(1, "blas"))
            return
        if flags.verbose and not joins:
            local["silence_logs"] = logging.INFO
        with uninterrupted():  # dask cannot close a cluster that has half started
            client = stack.enter_context(la.connect(flags.scheduler, **local))
        stack.enter_context(blaming_a_lost_scheduler(client))

    stack.enter_context(starting_when_needed(start))


def _is_small(flags: Namespace, options: Options) -> bool:
    """Tell whether all the tables that the command reads are files that make one partition."""
    files = [*flags.files, *as_list(flags.model)]
    for name in "labels", "predict":
        files += as_list(getattr(options, name, None))
    for history in getattr(options, "history", {}).values():
        files += as_list(history["files"] if isinstance(history, dict) else history)
    found = [_files_at(os.fspath(each)) for each in files]
    sizes = (os.path.getsize(path) for paths in found for path in paths)
    return bool(flags.files) and all(found) and sum(sizes) <= _SMALL_BYTES


def _files_at(place: str) -> list[str]:
    """List the local files that a name, a folder or a pattern stands for."""
    pattern = os.path.join(glob.escape(place), "**") if os.path.isdir(place) else place
    paths = [place] if os.path.isfile(place) else glob.iglob(pattern, recursive=True)
    return list(filter(os.path.isfile, paths))


def _reader_has_left() -> bool:
    """Tell whether standard output is the pipe that broke, and not one to a worker or a server."""
    with suppress(OSError, ValueError, AttributeError):  # it may be no real file
        watch = select.poll()
        watch.register(sys.stdout, select.POLLERR | select.POLLHUP)
        return bool(watch.poll(0))
    return False


def _quieten_libraries(undo: ExitStack) -> None:
    """Silence the libraries: what concerns the user comes as a note or as an exception."""
    undo.enter_context(warnings.catch_warnings(action="ignore"))
    undo.callback(logging.disable, logging.root.manager.disable)
    logging.disable()


def _tune_process(flags: Namespace) -> None:
    """Set the process up for one short job, when it is ours alone."""
    if not flags.verbose:
        logging.disable()  # dask logs from other threads too, also after the command has ended
    if flags.no_progress:
        os.environ["LOAN_ANALYTICS_PROGRESS"] = "0"
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)  # spares a last collection, which takes a second
