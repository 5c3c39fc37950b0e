"""The command line: flags in, text out."""

import atexit
import gc
import io
import logging
import os
import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence
from contextlib import ExitStack, suppress

from loan_analytics import progress
from loan_analytics.cli.flags import build_parser
from loan_analytics.cluster.head_start import head_start
from loan_analytics.errors import ClusterError, InputError
from loan_analytics.notes import collect_notes
from loan_analytics.stopping import stoppable


def main(argv: Sequence[str] | None = None) -> int:
    """Exit status: 0, 2 for a user's mistake, 1 for a failed cluster or disk, 130 if stopped."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a terminal that lacks a character
    flags = build_parser().parse_args(argv)
    try:
        with warnings.catch_warnings(), ExitStack() as undo:
            if argv is None:
                undo.enter_context(stoppable())
                _tune_process(flags)
            # The commands print their own notes, and errors come back as exceptions.
            warnings.simplefilter("ignore")
            undo.callback(logging.disable, logging.root.manager.disable)
            logging.disable()
            with collect_notes() as notes:
                flags.command.run(flags)
            for note in notes:
                progress.tell(note.text)
            sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (InputError, ClusterError, OSError) as error:
        print(f"loan-analytics: error: {' '.join(str(error).splitlines())}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        with suppress(OSError):  # after a hang-up there is no terminal
            print("\nloan-analytics: stopped.", file=sys.stderr)
        return 130
    return 0


def _tune_process(flags: Namespace) -> None:
    """When the process is ours alone, set it up for one short job."""
    # dask logs from other threads too, also after the command has ended.
    logging.disable()
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)  # spares a last collection, which takes a second
    if _starts_a_cluster(flags):
        head_start([flags.command.WORKERS_IMPORT])


def _starts_a_cluster(flags: Namespace) -> bool:
    if not flags.command.WORKERS_IMPORT:  # such a command has no cluster flags
        return False
    joins = flags.scheduler or (os.environ.get("DASK_SCHEDULER_ADDRESS") and not flags.workers)
    return not joins
