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
from contextlib import AbstractContextManager, nullcontext

from loan_analytics.cli.flags import build_parser
from loan_analytics.cluster.head_start import head_start
from loan_analytics.errors import ClusterError, InputError


def main(argv: Sequence[str] | None = None) -> int:
    """Exit status: 0, 2 for a user's mistake, 1 for a failed cluster or disk, 130 if stopped."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a terminal that lacks a character
    flags = build_parser().parse_args(argv)
    try:
        with _tuned_process(flags) if argv is None else nullcontext(), warnings.catch_warnings():
            # The commands print their own notes, and errors come back as exceptions.
            warnings.simplefilter("ignore")
            from loan_analytics.cli import commands  # slow, so not before --help

            for name in ("distributed", "tornado", "asyncio", "matplotlib"):
                logging.getLogger(name).setLevel(logging.CRITICAL + 1)
            getattr(commands, flags.command)(flags)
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


def _tuned_process(flags: Namespace) -> AbstractContextManager[None]:
    """When the process is ours alone, set it up for one short job."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)  # spares a last collection, which takes a second
    models = flags.command in ("run", "demo", "score")
    preload = "loan_analytics.cli.warm_worker" if models else "loan_analytics.reading.loans"
    return nullcontext() if flags.scheduler else head_start([preload])
