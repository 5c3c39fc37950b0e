"""A study of files, as `run` starts it."""

from dataclasses import replace
from typing import Any

from loan_analytics.cluster.partitions import Rows
from loan_analytics.jobs.inputs import read_labelled
from loan_analytics.jobs.study.options import StudyOptions
from loan_analytics.reading.loans import read_table
from loan_analytics.reading.options import ReadingOptions
from loan_analytics.values.numbers import numeric_codes


def read_for_study(
    paths: Any, reading: ReadingOptions, options: StudyOptions
) -> tuple[Rows, StudyOptions]:
    """A special code that is no number would make its column text, so it is read as a blank."""
    words = {column: list(codes) for column, codes in reading.special_codes.items()}
    numbers: dict[str, list[Any]] = {}
    for column, codes in options.special_codes.items():
        for code in codes:
            (numbers if len(numeric_codes([code])) else words).setdefault(column, []).append(code)
    reading, options = (
        replace(reading, special_codes=words),
        replace(options, special_codes=numbers),
    )
    if options.labels is not None:  # the columns are known only once they are joined
        return read_table(
            paths, reading, dtypes={} if options.id is None else {options.id: "id"}
        ), options
    loans = read_labelled(paths, reading, options)
    return loans, options.located(list(loans.columns))


def reading_of(origin: dict[str, Any]) -> ReadingOptions:
    """How to read the study's table again."""
    known = {each.name for each in ReadingOptions.described()}
    given = {name: value for name, value in origin.get("options", {}).items() if name in known}
    given["header"] = given.get("header", "infer") or False
    return ReadingOptions(**given, special_codes=origin.get("special_codes"))
