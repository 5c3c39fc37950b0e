"""The command line: flags in, text out."""

import atexit
import gc
import io
import logging
import os
import signal
import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence
from contextlib import ExitStack

from loan_analytics.cli.flags import build_parser
from loan_analytics.cluster.head_start import head_start
from loan_analytics.errors import ClusterError, InputError


def main(argv: Sequence[str] | None = None) -> int:
    """Exit status: 0, 2 for a user's mistake, 1 for a failed cluster or disk, 130 if stopped."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a terminal that lacks a character
    flags = build_parser().parse_args(argv)
    try:
        if argv is None:
            _tune_process(flags)
        with warnings.catch_warnings(), ExitStack() as undo:
            # The commands print their own notes, and errors come back as exceptions.
            warnings.simplefilter("ignore")
            undo.callback(logging.disable, logging.root.manager.disable)
            logging.disable()
            flags.command.run(flags)
            sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (InputError, ClusterError, OSError) as error:
        print(f"loan-analytics: error: {' '.join(str(error).splitlines())}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        print("\nloan-analytics: stopped.", file=sys.stderr)
        return 130
    return 0


def _tune_process(flags: Namespace) -> None:
    """When the process is ours alone, set it up for one short job."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)  # spares a last collection, which takes a second
    if flags.command.WORKERS_IMPORT and not flags.scheduler:
        head_start([flags.command.WORKERS_IMPORT])
