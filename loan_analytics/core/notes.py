"""The one channel for what a user should be told about the data. It imports nothing slow.

Code says a note with `warn` or `remark`. Inside `collect_notes` it is kept, for a job's result.
Anywhere else a warning becomes an `InputWarning`, and a remark goes to the log. Each thread has its
own collection, and `cluster/computing.py` brings the workers' notes back to it.
"""

import inspect
import logging
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from enum import StrEnum
from typing import Self

from loan_analytics.core.errors import InputWarning, listing
from loan_analytics.core.urls import without_secrets

LOG = logging.getLogger("loan_analytics")
_QUOTED = r"(?<!\w)'[^']*'"


class Severity(StrEnum):
    WARNING = "Warning"  # it puts a result in doubt, so a report shows it first
    REMARK = "Note"  # it says how the input was treated


class Note(str):
    """One thing that the user is told: a text, with a `severity` and a `code`.

    The code, such as "drift", stays the same when the wording changes. Any `examples` name
    applicants, so they are shown on a terminal and never written to a file.
    """

    severity: Severity
    code: str
    examples: str

    def __new__(
        cls, text: str, severity: Severity = Severity.REMARK, code: str = "", examples: str = ""
    ) -> Self:
        note = super().__new__(cls, without_secrets(text))
        note.severity, note.code, note.examples = severity, code, examples
        return note

    @property
    def with_examples(self) -> str:
        return f"{self} For example: {self.examples}." if self.examples else str(self)


def _merged(notes: list[Note]) -> list[Note]:
    """Make one note of three or more that differ only in their names and numbers."""
    alike: dict[str, list[Note]] = {}
    for note in notes:
        pattern = re.sub(rf"{_QUOTED}(, {_QUOTED}| with {_QUOTED})*|\d[\d,.]*", "", note)
        alike.setdefault(pattern, []).append(note)
    merged = []
    for first, *others in alike.values():
        names = [found[0][1:-1] for each in others if (found := re.search(_QUOTED, each))]
        if len(names) < 2 or len(set(names)) < len(others):
            merged += [first, *others]
        else:
            text = f"{first} The like holds for {listing(names, 50)}."
            merged.append(Note(text, first.severity, first.code))
    return merged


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
        return _merged([note for note in self if note.severity == Severity.WARNING])

    @property
    def remarks(self) -> list[Note]:
        return _merged([note for note in self if note.severity == Severity.REMARK])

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


def remark(*texts: str | None, code: str = "", examples: str = "") -> None:
    """Say how the input was treated. An empty text says nothing."""
    pass_on(Note(text, Severity.REMARK, code, examples) for text in texts if text)


def pass_on(notes: Iterable[Note]) -> None:
    collection = current_notes.get()
    for note in notes:
        if collection is not None:
            collection.add(note)
        elif note.severity == Severity.REMARK:
            LOG.warning(note.with_examples)  # the least level that Python prints unasked
        else:
            warnings.warn(InputWarning(note.with_examples, note.code), stacklevel=_callers_level())


def _callers_level() -> int:
    """Give the `stacklevel` of the user's own line."""
    frame, level = inspect.currentframe(), 0
    while frame and frame.f_globals.get("__name__", "").startswith("loan_analytics."):
        frame, level = frame.f_back, level + 1
    return level
