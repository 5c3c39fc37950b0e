"""Decide each column's type, and each file's decimal mark, from a sample."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from loan_analytics.columns import named_like_id
from loan_analytics.errors import InputError, listing
from loan_analytics.reading.cells import NUMBER, Format, matches, undressed

_PLAIN = r"^-?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
# With this share of numbers, the rest are faults; with less, the column is text.
_MOSTLY = 0.99
_DOUBTFUL = 0.7


@dataclass(frozen=True)
class Evidence:
    """What a sample of one column of one file shows."""

    rows: int
    filled: int
    numbers: int
    marks: frozenset[str]  # decimal marks that some value proves
    plain: bool  # Arrow can parse every value unaided
    whole: bool
    digits_only: bool
    leading_zeros: bool
    most_digits: int
    zeros: bool
    ones: bool
    others: bool  # numbers besides 0 and 1
    stray: str | None  # a value that is no number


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
        raise InputError(f"The type of {column!r} must be one of {kinds}, not {dtype!r}.") from None


def examine(values: pa.Array, blanks: tuple[str, ...]) -> Evidence:
    counted = pc.value_counts(values.drop_null())
    raw, times = counted.field("values"), counted.field("counts").to_numpy()
    plain = bool(matches(raw, _PLAIN).all())
    text = raw if plain else undressed(raw, blanks)
    filled = text.is_valid().to_numpy(zero_copy_only=False)
    text, times = text.filter(filled), times[filled]
    with_point = np.ones(len(text), bool) if plain else matches(text, NUMBER["."])
    with_comma = matches(text, NUMBER[","])
    marks = {"."} if (with_point & ~with_comma).any() else set()
    marks |= {","} if (with_comma & ~with_point).any() else set()
    if not plain and matches(raw, r"^\W*[$£₹]").any() and not marks:
        marks = {"."}
    numbers = text.filter(with_point | with_comma)
    integers = numbers.filter(matches(numbers, r"^-?\d+$"))
    zero, one = (matches(numbers, form) for form in (r"^(0|0?[.,]00?)$", r"^1([.,]00?)?$"))
    return Evidence(
        rows=len(values),
        filled=int(times.sum()),
        numbers=int(times[with_point | with_comma].sum()),
        marks=frozenset(marks),
        plain=plain,
        whole=len(integers) == len(numbers) or bool(matches(numbers, r"^-?\d*([.,]00?)?$").all()),
        digits_only=len(integers) == len(numbers),
        leading_zeros=bool(matches(integers, r"^0\d").any()),
        most_digits=pc.max(pc.utf8_length(pc.utf8_ltrim(integers, "-"))).as_py() or 0,
        stray=next((value.as_py() for value in text.filter(~(with_point | with_comma))), None),
        zeros=bool(zero.any()),
        ones=bool(one.any()),
        others=not (zero | one).all(),
    )


def choose_kind(name: str, samples: list[Evidence], complete: bool, is_id: bool) -> str:
    """One type for all files. Unless the samples are `complete`, leave room for surprises."""
    filled, numbers = sum(s.filled for s in samples), sum(s.numbers for s in samples)
    digits = max(s.most_digits for s in samples)
    digits_only = all(s.digits_only for s in samples)
    if not numbers or numbers < (filled if is_id else _MOSTLY * filled):
        return "text"
    if any(s.leading_zeros for s in samples) or (digits > 18 and digits_only):
        return "text"
    if not all(s.whole for s in samples):
        return "text" if is_id else "float"
    both = any(s.zeros for s in samples) and any(s.ones for s in samples)
    flag = both and not any(s.others for s in samples)
    if is_id or flag or digits > 15 or named_like_id(name) or (complete and digits_only):
        return "whole" if complete and filled == sum(s.rows for s in samples) else "int"
    return "float"


def doubt_about_text(name: str, samples: list[Evidence]) -> str | None:
    """A note for a column that is text only because of a few of its values."""
    stray = next((s.stray for s in samples if s.stray is not None), None)
    if stray is None or sum(s.numbers for s in samples) < _DOUBTFUL * sum(
        s.filled for s in samples
    ):
        return None
    return (
        f"Column {name!r} is read as text, because it has {stray[:80]!r} among its numbers. "
        "Correct that or, if it means no value, declare it with special_codes (--special-code)."
    )


def choose_formats(
    samples: dict[str, Evidence],
    kinds: dict[str, str],
    declared: set[str],
    blanks: dict[str, tuple[str, ...]],
    decimal: str | None,
    sep: str,
) -> dict[str, Format]:
    """How to read each column of one file. A column's own marks count first, then the file's."""
    numeric = [name for name in samples if kinds[name] in ("float", "int", "whole")]
    file_marks = frozenset().union(*(samples[name].marks for name in numeric))
    formats = {name: Format(kinds[name]) for name in samples}
    for name in numeric:
        sample = samples[name]
        proven = [marks for marks in (sample.marks, file_marks) if len(marks) == 1]
        mark = decimal or (min(proven[0]) if proven else ".")
        doubtful = "" if decimal or proven else "," if sep == "," else ".,"
        direct = "string"
        if sample.plain and kinds[name] == "float" and mark == "." and "." not in doubtful:
            direct = "float64"
        elif sample.plain and sample.digits_only and not sample.others and kinds[name] != "float":
            direct = "int64"  # flags; an id goes as text, where a leading zero shows
        formats[name] = Format(
            kinds[name], mark, doubtful, name in declared, direct, blanks.get(name, ())
        )
    return formats
