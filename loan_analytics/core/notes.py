"""The one channel for what a user should be told about the data. It imports nothing slow.

Code says a note with `warn` or `remark`. Inside `collect_notes` it is kept, for a job's result.
Anywhere else it becomes an `InputWarning`. Each thread has its own collection, and
`cluster/computing.py` brings the workers' notes back to it.
"""

import inspect
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from enum import StrEnum
from typing import Self

from loan_analytics.core.errors import InputWarning


class Severity(StrEnum):
    WARNING = "Warning"  # it puts a result in doubt, so a report shows it first
    REMARK = "Note"  # it says how the input was treated


class Note(str):
    """One thing that the user is told: a text, with a `severity` and a `code`.

    The code, such as "drift", stays the same when the wording changes.
    """

    severity: Severity
    code: str

    def __new__(cls, text: str, severity: Severity = Severity.REMARK, code: str = "") -> Self:
        note = super().__new__(cls, text)
        note.severity, note.code = severity, code
        return note


class Notes:
    """Notes in the order in which they were first said, each once."""

    def __init__(self) -> None:
        self._notes: dict[Note, None] = {}
        self.files_read: set[str] = set()  # by the job, whose results must not replace them

    def add(self, note: Note) -> None:
        self._notes[note] = None

    def __iter__(self) -> Iterator[Note]:
        return iter(list(self._notes))

    @property
    def warnings(self) -> list[Note]:
        return [note for note in self if note.severity == Severity.WARNING]

    @property
    def remarks(self) -> list[Note]:
        return [note for note in self if note.severity == Severity.REMARK]

    @property
    def texts(self) -> list[Note]:
        """Give all the notes, with the warnings first."""
        return self.warnings + self.remarks


current_notes: ContextVar[Notes | None] = ContextVar("current_notes", default=None)


@contextmanager
def collect_notes() -> Iterator[Notes]:
    """Keep the block's notes. They go no further, unless they are given to `pass_on`."""
    notes = Notes()
    token = current_notes.set(notes)
    try:
        yield notes
    finally:
        current_notes.reset(token)


def warn(*texts: str | None, code: str = "") -> None:
    """Say something that puts a result in doubt. An empty text says nothing."""
    pass_on(Note(text, Severity.WARNING, code) for text in texts if text)


def remark(*texts: str | None, code: str = "") -> None:
    """Say how the input was treated. An empty text says nothing."""
    pass_on(Note(text, Severity.REMARK, code) for text in texts if text)


def pass_on(notes: Iterable[Note]) -> None:
    collection = current_notes.get()
    for note in notes:
        if collection is None:
            warnings.warn(InputWarning(note, note.code), stacklevel=_callers_level())
        else:
            collection.add(note)


def _callers_level() -> int:
    """The `stacklevel` of the user's own line."""
    frame, level = inspect.currentframe(), 0
    while frame and frame.f_globals.get("__name__", "").startswith("loan_analytics."):
        frame, level = frame.f_back, level + 1
    return level
