"""The command line: flags in, text out."""

import atexit
import gc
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

from loan_analytics.cli.flags import build_parser
from loan_analytics.cli.session import starts_a_cluster
from loan_analytics.cluster.head_start import head_start
from loan_analytics.core import progress
from loan_analytics.core.errors import ClusterError, InputError
from loan_analytics.core.notes import collect_notes
from loan_analytics.core.overwriting import job_files
from loan_analytics.core.stopping import stoppable
from loan_analytics.reading.options import without_passwords


def main(argv: Sequence[str] | None = None) -> int:
    """Exit status: 0, 2 for a user's mistake, 1 for a failed cluster or disk, 130 if stopped."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a terminal that lacks a character
    flags = build_parser().parse_args(argv)
    try:
        with ExitStack() as undo:
            if argv is None:
                undo.enter_context(stoppable())
                _tune_process(flags)
            if not flags.verbose:
                _quieten_libraries(undo)
            _run(flags)
    except (InputError, ClusterError, OSError) as error:
        if isinstance(error, BrokenPipeError) and _reader_has_left():  # as `| head` does
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 1
        if flags.verbose:
            print(without_passwords(traceback.format_exc()), end="", file=sys.stderr)
        message = without_passwords(" ".join(str(error).splitlines()))
        print(f"loan-analytics: error: {message}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        with suppress(OSError):  # after a hang-up there is no terminal
            print("\nloan-analytics: stopped.", file=sys.stderr)
        return 130
    return 0


def _run(flags: Namespace) -> None:
    with collect_notes() as notes, job_files():
        text = flags.command.run(flags)
    for note in notes.texts:
        progress.tell(note)
    if text is not None:
        print(text)
    sys.stdout.flush()


def _reader_has_left() -> bool:
    """Whether standard output is the pipe that broke, and not one to a worker or a server."""
    with suppress(OSError, ValueError, AttributeError):  # it may be no real file
        watch = select.poll()
        watch.register(sys.stdout, select.POLLERR | select.POLLHUP)
        return bool(watch.poll(0))
    return False


def _quieten_libraries(undo: ExitStack) -> None:
    """What concerns the user comes as a note or as an exception, never as a log or a warning."""
    undo.enter_context(warnings.catch_warnings(action="ignore"))
    undo.callback(logging.disable, logging.root.manager.disable)
    logging.disable()


def _tune_process(flags: Namespace) -> None:
    """When the process is ours alone, set it up for one short job."""
    if not flags.verbose:
        logging.disable()  # dask logs from other threads too, also after the command has ended
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)  # spares a last collection, which takes a second
    if starts_a_cluster(flags):
        head_start([flags.command.WORKERS_IMPORT])
