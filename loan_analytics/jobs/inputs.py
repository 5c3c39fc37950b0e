"""Read a command's files as its job needs them."""

from typing import Any

from loan_analytics.cluster.origins import origin_of
from loan_analytics.cluster.partitions import Rows
from loan_analytics.columns import NAME_TARGET
from loan_analytics.errors import InputError, MissingColumn
from loan_analytics.jobs.options import CountOptions
from loan_analytics.notes import collect_notes, pass_on
from loan_analytics.reading.loans import read_loans
from loan_analytics.reading.options import ReadingOptions


def read(paths: Any, reading: ReadingOptions, **needs: dict[str, Any]) -> Rows:
    """`needs` are the job's `dtypes` and `special_codes`. The user's own come first."""
    merged = {name: needed | getattr(reading, name) for name, needed in needs.items()}
    return read_loans(paths, **vars(reading) | merged)


def read_labelled(
    paths: Any, reading: ReadingOptions, options: CountOptions, **needs: dict[str, Any]
) -> Rows:
    """The label is read as text, so that a stray value gets the message about --bad and --good."""
    dtypes = {options.target: "text"} | ({} if options.id is None else {options.id: "id"})
    try:
        return read(paths, reading, dtypes=dtypes, **needs)
    except MissingColumn as error:
        if error.column == options.target:
            raise InputError(f"{error} {NAME_TARGET}") from None
        raise


def repeat_reading_notes(table: Rows) -> None:
    """Say again what was said when the table was read, so that a job's result holds it."""
    pass_on(origin_of(table).get("notes", []))


def first_look(paths: Any, reading: ReadingOptions) -> Rows:
    """A first look at the files, with no notes: those depend on the types that a job then gives."""
    with collect_notes():
        return read(paths, reading)
