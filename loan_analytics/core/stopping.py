"""Ctrl-C, a hang-up and a request to end all stop a command in the same way."""

import signal
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

_STOPS = [each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP")]


class _Stopped(KeyboardInterrupt):
    """A plain KeyboardInterrupt inside exec() ends Python by signal, even if it is caught."""

    def __init__(self, when_dropped: Callable[[], None]) -> None:
        weakref.finalize(self, when_dropped)


@contextmanager
def stoppable() -> Iterator[None]:
    """End the block with a KeyboardInterrupt on a stop. The handlers outlast the block."""
    heard, running = False, True

    def stop(number: int, frame: object) -> None:
        nonlocal heard
        # A hang-up often comes twice, which must not cut the cleaning short. A second Ctrl-C may.
        if not heard or number == signal.SIGINT:
            heard = True
            raise _Stopped(partial(repeat_soon, number))

    def repeat_soon(number: int) -> None:
        if running:  # so a finaliser, a callback or a bare `except` has swallowed the stop
            threading.Timer(0.05, repeat, [number]).start()

    def repeat(number: int) -> None:
        nonlocal heard
        if running:  # unless an error has taken the stop's place, and ended the block
            heard = False
            signal.raise_signal(number)

    for number in _STOPS:
        if signal.getsignal(number) != signal.SIG_IGN:  # as nohup leaves it
            signal.signal(number, stop)
    report = sys.unraisablehook
    sys.unraisablehook = lambda lost: None if lost.exc_type is _Stopped else report(lost)
    try:
        yield
    except Exception as error:
        if heard:  # an import or a class statement may turn the stop into another error
            raise _Stopped(lambda: None) from error
        raise
    finally:
        running = False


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
