"""Read a command's files as its job needs them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from loan_analytics.cluster.origins import origin_of
from loan_analytics.cluster.partitions import Rows
from loan_analytics.core.columns import NAME_TARGET
from loan_analytics.core.errors import InputError, MissingColumn
from loan_analytics.core.notes import Notes, collect_notes, current_notes, pass_on
from loan_analytics.core.overwriting import job_files, will_read
from loan_analytics.jobs.options import CountOptions
from loan_analytics.reading.loans import read_table
from loan_analytics.reading.options import ReadingOptions


def read_labelled(paths: Any, reading: ReadingOptions, options: CountOptions) -> Rows:
    """The label is read as text, so that a stray value gets the message about --bad and --good."""
    dtypes = {options.target: "text"} | ({} if options.id is None else {options.id: "id"})
    try:
        return read_table(paths, reading, dtypes=dtypes)
    except MissingColumn as error:
        if error.column == options.target:
            raise InputError(f"{error} {NAME_TARGET}") from None
        raise


@contextmanager
def job_notes(table: Rows) -> Iterator[Notes]:
    """Collect a job's notes for its result, starting with those on reading its table."""
    with collect_notes() as notes, job_files() as files:
        notes.files_read = files.read
        repeat_reading_notes(table)
        yield notes
    if current_notes.get() is not None:  # a command prints them; in Python the result shows them
        pass_on(notes)


def repeat_reading_notes(table: Rows) -> None:
    """Say again what was said when the table was read, and from where, for a job's result."""
    origin = origin_of(table)
    pass_on(origin.get("notes", []))
    will_read(*origin.get("paths", []))


def first_look(paths: Any, reading: ReadingOptions) -> Rows:
    """A first look at the files, with no notes: those depend on the types that a job then gives."""
    with collect_notes():
        return read_table(paths, reading)
