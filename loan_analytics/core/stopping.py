"""Ctrl-C, a hang-up and a request to end all stop a command in the same way."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_STOPS = [each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP")]


class _Stopped(KeyboardInterrupt):
    """A plain KeyboardInterrupt inside exec() ends Python by signal, even if it is caught."""


@contextmanager
def stoppable() -> Iterator[None]:
    """End the block with a KeyboardInterrupt on a stop. The handlers outlast the block."""
    heard = False

    def stop(number: int, frame: object) -> None:
        nonlocal heard
        heard = True
        # A hang-up often comes twice, which must not cut the cleaning short. A second Ctrl-C may.
        if number != signal.SIGINT:
            signal.signal(number, signal.SIG_IGN)
        raise _Stopped

    for number in _STOPS:
        if signal.getsignal(number) != signal.SIG_IGN:  # as nohup leaves it
            signal.signal(number, stop)
    try:
        yield
    except Exception as error:
        if heard:  # an import or a class statement may turn the stop into another error
            raise _Stopped from error
        raise


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold Ctrl-C, a hang-up and a request to end back until the block ends."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    held: list[int] = []
    previous = {each: signal.signal(each, lambda n, _: held.append(n)) for each in _STOPS}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
    if held:
        signal.raise_signal(held[0])
