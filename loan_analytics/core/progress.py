"""Show the step under way, on a terminal or in a notebook, and nowhere else; and print notes."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_QUIET_SECONDS = 0.5
_showing = threading.Lock()


def tell(note: str) -> None:
    """Print a note wherever errors go, on a line of its own."""
    print("\n" * _showing.locked() + f"Note: {note}", file=sys.stderr, flush=True)


@contextmanager
def step(title: str) -> Iterator[None]:
    """Count the seconds of a step that takes a while. Steps inside a step stay silent."""
    watched = sys.stderr.isatty() or "ipykernel" in type(sys.stderr).__module__
    if not watched or not _showing.acquire(blocking=False):
        yield
        return
    started, done, stream = time.monotonic(), threading.Event(), sys.stderr

    def show(end: str) -> None:
        print(f"\r{title}: {time.monotonic() - started:.1f} s", end=end, file=stream, flush=True)

    def tick() -> None:
        while not done.wait(_QUIET_SECONDS):
            show("")

    ticker = threading.Thread(target=tick, daemon=True)
    ticker.start()
    try:
        yield
    finally:
        done.set()
        ticker.join()
        _showing.release()
        if time.monotonic() - started >= _QUIET_SECONDS:
            show("\n")
