"""A study of files, as `run` starts it."""

from dataclasses import replace
from typing import Any

from loan_analytics.cluster.partitions import Rows
from loan_analytics.jobs.inputs import read_labelled
from loan_analytics.jobs.study.options import StudyOptions
from loan_analytics.reading.options import ReadingOptions
from loan_analytics.values.numbers import numeric_codes


def read_for_study(
    paths: Any, reading: ReadingOptions, options: StudyOptions
) -> tuple[Rows, StudyOptions]:
    """A special code that is no number would make its column text, so it is read as a blank."""
    words: dict[str, list[Any]] = {}
    numbers: dict[str, list[Any]] = {}
    for column, codes in options.special_codes.items():
        for code in codes:
            (numbers if len(numeric_codes([code])) else words).setdefault(column, []).append(code)
    loans = read_labelled(paths, reading, options, special_codes=words)
    return loans, replace(options, special_codes=numbers).located(list(loans.columns))
