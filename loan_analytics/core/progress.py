"""Show the step under way and its share done, on a terminal or in a notebook; and print notes."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_QUIET_SECONDS = 0.5
_FORMAT = "{desc}: {percentage:3.0f}%|{bar:25}| {elapsed}"
_showing = threading.Lock()
_tasks = [0, 0]  # of the step under way: those of its finished passes, and of all so far
_running = [0]  # the finished tasks of the pass under way
_displays: dict[int, Any] = {}  # the one display of the notebook's present cell


def tell(note: str, severity: str = "Note") -> None:
    """Print a note wherever errors go, on a line of its own."""
    print("\n" * _showing.locked() + f"{severity}: {note}", file=sys.stderr, flush=True)


def is_shown() -> bool:
    return _showing.locked()


@contextmanager
def counting_tasks(tasks: int) -> Iterator[Callable[[int], None]]:
    """Add a pass of so many tasks to the step. The block says how many are done, as they are."""
    _tasks[1] += tasks
    try:
        yield lambda done: _running.__setitem__(0, min(done, tasks))
    finally:
        _running[0], _tasks[0] = 0, _tasks[0] + tasks


@contextmanager
def step(title: str) -> Iterator[None]:
    """Show a step that takes a while, and clear it at its end. Steps inside a step stay silent."""
    in_notebook = "ipykernel" in type(sys.stderr).__module__
    wanted = os.environ.get("LOAN_ANALYTICS_PROGRESS") != "0" and (
        in_notebook or sys.stderr.isatty()
    )
    if not wanted or not _showing.acquire(blocking=False):
        yield
        return
    from tqdm import tqdm

    _tasks[:], done = [0, 0], threading.Event()
    stream = _NotebookLine() if in_notebook else sys.stderr
    bar = tqdm(
        desc=title,
        total=1,
        file=stream,
        leave=False,
        bar_format=_FORMAT,
        delay=_QUIET_SECONDS / 2,
        miniters=0,
        mininterval=0,
    )

    def tick() -> None:
        while not done.wait(_QUIET_SECONDS):
            # A step's later passes are not known beforehand, so the share waits for them.
            share = (_tasks[0] + _running[0]) / (_tasks[1] + 1)
            bar.update(max(0, min(share, 0.99) - bar.n))

    ticker = threading.Thread(target=tick, daemon=True)
    ticker.start()
    try:
        yield
    finally:
        done.set()
        ticker.join()
        bar.close()
        _showing.release()


class _NotebookLine:
    """A stream that shows its last line in one display, which all the steps of a cell share."""

    encoding = "utf-8"

    def __init__(self) -> None:
        from IPython import get_ipython
        from IPython.display import display

        cell = get_ipython().execution_count
        if cell not in _displays:
            _displays.clear()
            _displays[cell] = display({}, raw=True, display_id=True)
        self._display = _displays[cell]

    def write(self, text: str) -> None:
        self._display.update({"text/plain": text.strip()} if text.strip() else {}, raw=True)

    def flush(self) -> None:
        pass
