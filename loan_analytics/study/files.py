"""A study of files, as `run` starts it."""

from dataclasses import replace
from typing import Any

from loan_analytics.cluster.origins import Origin
from loan_analytics.cluster.partitions import Rows
from loan_analytics.core.columns import find_column
from loan_analytics.core.numbers import is_numeric
from loan_analytics.estimators.written_values import (
    blank_words,
    codes_still_blank,
    joined_codes,
    without_words,
    words_of,
)
from loan_analytics.jobs.inputs import first_look, read_labelled
from loan_analytics.reading.loans import read_table
from loan_analytics.reading.options import ReadingOptions
from loan_analytics.study.options import StudyOptions


def read_for_study(
    paths: Any, reading: ReadingOptions, options: StudyOptions
) -> tuple[Rows, StudyOptions]:
    """Reading must know of a code that is a word among numbers, or it takes it for a fault."""
    if words := words_of(options.special_codes):
        trial = replace(reading, special_codes=joined_codes(reading.special_codes, words))
        table = first_look(paths, trial)  # while it lives, an archive is not unpacked again
        types = {name: table.dtypes[find_column(table.columns, name)] for name in words}
        words = {name: own for name, own in words.items() if is_numeric(types[name])}
        reading = replace(reading, special_codes=joined_codes(reading.special_codes, words))
    if options.labels is not None:  # the columns are known only once they are joined
        dtypes = {} if options.id is None else {options.id: "id"}
        return read_table(paths, reading, dtypes=dtypes), options
    loans = read_labelled(paths, reading, options)
    return loans, options if options.history else options.located(list(loans.columns))


def settle_codes(
    loans: Rows, options: StudyOptions, origin: Origin, is_as_read: bool
) -> tuple[Rows, StudyOptions, Origin]:
    """Afterwards `origin` has the codes that are blanks, and `options` those that get bins."""
    blanked = origin.get("special_codes", {})
    if not is_as_read:
        blanked = codes_still_blank(loans, blanked)
    loans, words = blank_words(loans, options.special_codes, options.candidates(loans.columns))
    options = replace(options, special_codes=without_words(options.special_codes, words))
    return loans, options, Origin(origin | {"special_codes": joined_codes(blanked, words)})


def reading_of(origin: dict[str, Any]) -> ReadingOptions:
    """How to read the study's table again."""
    known = {each.name for each in ReadingOptions.described()}
    given = {name: value for name, value in origin.get("options", {}).items() if name in known}
    given["header"] = given.get("header", "infer") or False
    return ReadingOptions(**given, special_codes=origin.get("special_codes"))
