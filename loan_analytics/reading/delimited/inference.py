"""Decide each column's type, and each file's decimal mark, from a sample."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.core.columns import named_like_id
from loan_analytics.core.errors import InputError, listing
from loan_analytics.reading.cells import Format
from loan_analytics.reading.delimited.evidence import Evidence, Survey, Trait

# With this share of numbers, the rest are faults; with less, the column is text.
_MOSTLY = 0.99
_DOUBTFUL = 0.7
_MARKS = {int(Trait.POINT): ".", int(Trait.COMMA): ","}
_EITHER_MARK = np.uint16(Trait.POINT | Trait.COMMA)


def declared_kind(column: str, dtype: Any) -> str:
    if isinstance(dtype, str) and dtype in ("text", "id", "date-dmy", "date-mdy"):
        return dtype
    try:
        parsed = pd.api.types.pandas_dtype(dtype)
        if pd.api.types.is_string_dtype(parsed) or parsed.name == "category":
            return "text"
        return {"i": "int", "u": "int", "f": "float"}[parsed.kind]
    except (TypeError, KeyError):
        kinds = listing(["text", "float", "int", "id", "date-dmy", "date-mdy"])
        raise InputError(
            f"dtypes (--type): the type of {column!r} must be one of {kinds}, not {dtype!r}."
        ) from None


def choose_kind(name: str, seen: Evidence, complete: bool, is_id: bool) -> str:
    """One type for all files. Unless the samples are `complete`, leave room for surprises."""
    filled, traits = seen.numbers + seen.words, seen.traits
    digits_only = Trait.NOT_DIGITS not in traits
    if not seen.numbers or seen.numbers < (filled if is_id else _MOSTLY * filled):
        return "text"
    if Trait.LEADING_ZERO in traits or (Trait.OVER_18_DIGITS in traits and digits_only):
        return "text"
    if Trait.FRACTION in traits:
        return "text" if is_id else "float"
    flag = Trait.ZERO in traits and Trait.ONE in traits and Trait.OTHER_NUMBER not in traits
    long = Trait.OVER_15_DIGITS in traits
    if is_id or flag or long or named_like_id(name) or (complete and digits_only):
        return "whole" if complete and filled == seen.rows else "int"
    return "float"


def note_on_text(name: str, seen: Evidence) -> list[str]:
    """For a column that is text only because of a few of its values."""
    if seen.stray is None or seen.numbers < _DOUBTFUL * (seen.numbers + seen.words):
        return []
    return [
        f"Column {name!r} is read as text, because it has {seen.stray[:80]!r} among its numbers. "
        "Correct that or, if it means no value, declare it with special_codes (--special-code)."
    ]


def note_on_errors(columns: dict[str, Evidence], complete: bool) -> list[str]:
    affected = {name: seen for name, seen in columns.items() if seen.errors}
    if not affected:
        return []
    rows = next(iter(affected.values())).rows
    return [
        f"{sum(seen.errors for seen in affected.values()):,} spreadsheet error(s) like #DIV/0! "
        + ("" if complete else f"in a sample of {rows:,} rows ")
        + f"are read as blanks. They are in {listing(affected)}."
    ]


def choose_formats(
    columns: dict[str, Format], survey: Survey, given: list[str | None], separators: list[str]
) -> list[dict[str, Format]]:
    """How to read each column of each file, which may have a `given` decimal mark.

    Otherwise the column's own marks count first, then the file's, then those of all the files that
    have its separator. Files that are read alike share one result.
    """
    traits = np.array(survey.traits)
    everywhere = [Trait(each) for each in np.bitwise_or.reduce(traits).tolist()]
    numeric = np.array([form.kind in ("float", "int", "whole") for form in columns.values()])
    marks = (traits & _EITHER_MARK) * numeric
    marks[(marks == 0) & (traits & np.uint16(Trait.POINT_CURRENCY) > 0) & numeric] = Trait.POINT
    in_file = np.bitwise_or.reduce(marks, axis=1, keepdims=True)
    seps = np.array(separators)
    in_all = {sep: np.bitwise_or.reduce(in_file[seps == sep], axis=None) for sep in set(separators)}
    for wider in in_file, np.array([[in_all[sep]] for sep in separators]):
        marks = np.where(np.isin(marks, list(_MARKS)), marks, wider)

    alike: dict[tuple[Any, ...], dict[str, Format]] = {}
    keys = [(own.tobytes(), *rest) for own, *rest in zip(marks, given, separators, strict=True)]
    for key, own, decimal, sep in zip(keys, marks, given, separators, strict=True):
        if key not in alike:
            alike[key] = {
                name: _number_format(form, everywhere[i], decimal or _MARKS.get(own[i]), sep)
                if numeric[i]
                else form
                for i, (name, form) in enumerate(columns.items())
            }
    return [alike[key] for key in keys]


def _number_format(form: Format, traits: Trait, mark: str | None, sep: str) -> Format:
    doubtful = "" if mark else "," if sep == "," else ".,"
    direct = "string"
    if form.kind != "float":
        if not traits & (Trait.DRESSED | Trait.NOT_DIGITS | Trait.OTHER_NUMBER):
            direct = "int64"  # flags; an id goes as text, where a leading zero shows
    elif Trait.DRESSED not in traits and mark != "," and "." not in doubtful:
        direct = "float64"
    return replace(form, decimal=mark or ".", doubtful=doubtful, direct=direct)
