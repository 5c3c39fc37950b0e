"""Turn text, as lenders write it, into numbers, dates and blanks."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from loan_analytics.reading.dates import parse_dates
from loan_analytics.values.categories import TEXT

# "None" is missing here: it is a real category in columns such as home ownership.
BLANKS = ["", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "NULL", "null", "\\N"]
_BLANK_NUMBERS = pa.array(
    [*{blank.lower() for blank in BLANKS}, "none", "n.a.", "?", ".", "-", "--", "–", "—"]
)

# "whole" is for whole numbers that are known to have no blank.
DTYPES: dict[str, Any] = {
    "text": TEXT,
    "float": np.dtype("float64"),
    "int": pd.Int64Dtype(),
    "whole": np.dtype("int64"),
    "date-dmy": np.dtype("datetime64[us]"),
    "date-mdy": np.dtype("datetime64[us]"),
}

_CURRENCY = "[$€£¥₹]"
_SPACE = "[ \u00a0\u202f]"
_DRESSING = rf"^\+|^{_CURRENCY}{_SPACE}*|{_SPACE}*({_CURRENCY}|%)$"


def _number_pattern(decimal: str, group: str) -> str:
    whole = rf"[1-9]\d{{0,2}}(([{group}'’]|{_SPACE})\d{{3}})+|[1-9]\d?(,\d\d)+,\d{{3}}|\d+"
    fraction = rf"[{decimal}]\d"
    return rf"^-?((({whole})({fraction}*)?|{fraction}+)([eE][+-]?\d+)?|(?i:inf|infinity))$"


NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_NUMBER_CELL = re.compile(rf"[-+(]?{_CURRENCY}?[-+]?[.,]?\d[\d.,]*([eE][+-]?\d+)? ?[%)€]?")


class Misfit(Exception):
    """The value at this position does not fit its column."""

    def __init__(self, position: int, reason: str) -> None:
        super().__init__(position, reason)
        self.position, self.reason = position, reason


@dataclass(frozen=True)
class Format:
    """How to read one column of one file."""

    kind: str
    decimal: str = "."
    doubtful: str = ""  # marks that could be decimal or thousands in a value like 1,234
    declared: bool = False
    direct: str = "string"  # the Arrow type that the CSV parser itself can be asked for
    blanks: tuple[str, ...] = ()


def looks_like_number(cell: str) -> bool:
    return _NUMBER_CELL.fullmatch(cell) is not None


def convert(values: pa.Array, form: Format, name: str) -> pa.Array:
    """Bring text, or numbers that Arrow has parsed, to the column's type."""
    if not pa.types.is_string(values.type):
        if pa.types.is_floating(values.type) and not form.declared:
            largest = pc.max(pc.abs(values)).as_py() or 0
            if 2**53 <= largest < np.inf:
                raise Misfit(0, "needs a look at its digits")
        return values
    if form.kind == "text":
        spaces = pc.utf8_is_space(values)
        return pc.if_else(spaces, None, values) if pc.any(spaces).as_py() else values
    if form.kind in ("int", "whole") and _is_bare_integers(values):
        return values.cast(pa.int64())
    encoded = values.dictionary_encode()
    try:
        parse = _dates if form.kind.startswith("date") else _numbers
        return parse(encoded.dictionary, form).take(encoded.indices)
    except Misfit as misfit:
        raise Misfit(
            pc.index(encoded.indices, misfit.position).as_py(),
            f"{encoded.dictionary[misfit.position].as_py()[:80]!r} in column {name!r} "
            + misfit.reason.replace("COLUMN", name),
        ) from None


def to_pandas(values: pa.Array | pa.ChunkedArray, dtype: Any) -> Any:
    if hasattr(dtype, "__from_arrow__"):
        return dtype.__from_arrow__(values)
    array = values.to_numpy(zero_copy_only=False).astype(dtype, copy=False)
    return array if array.flags.writeable else array.copy()


def _is_bare_integers(values: pa.Array) -> bool:
    longest = pc.max(pc.binary_length(values)).as_py() or 0
    return (
        longest <= 18
        and pc.all(pc.ascii_is_decimal(values), min_count=0).as_py()
        and not pc.any(pc.starts_with(values, "0")).as_py()
    )


def _dates(text: pa.Array, form: Format) -> pa.Array:
    dates = parse_dates(pd.Series(text, dtype=TEXT), day_first=form.kind == "date-dmy")
    _refuse(dates.isna().to_numpy() & ~matches(text, r"^\s*$"), "is not a date in that order.")
    return pa.array(dates, pa.timestamp("us"))


def _numbers(raw: pa.Array, form: Format) -> pa.Array:
    text = undressed(raw, form.blanks)
    filled = text.is_valid().to_numpy(zero_copy_only=False)
    set_type = "Correct it, or set the column's type with the dtypes option (--type COLUMN={})."
    set_mark = "Name the decimal mark with the decimal option (--decimal . or --decimal ,)."
    if form.doubtful:
        _refuse(
            matches(text, rf"^-?[1-9]\d{{0,2}}[{form.doubtful}]\d{{3}}$"),
            f"is ambiguous: its mark could separate thousands or decimals. {set_mark}",
        )
    misfits = filled & ~matches(text, NUMBER[form.decimal])
    other_mark = matches(text, NUMBER["," if form.decimal == "." else "."])
    _refuse(misfits & ~other_mark, "is not a number. " + set_type.format("text"))
    _refuse(
        misfits, f"does not have {form.decimal!r} as its decimal mark, as others do. {set_mark}"
    )
    text = pc.replace_substring_regex(text, rf"[^\w+\-{form.decimal}]", "")
    text = pc.replace_substring(text, ",", ".")
    if not form.declared:
        _refuse(matches(text, r"^0\d+$"), "would lose its leading zero. " + set_type.format("text"))
    if form.kind == "float":
        if not form.declared:
            _refuse(matches(text, r"^-?\d{16,}$"), "would be rounded. " + set_type.format("text"))
        return text.cast(pa.float64())
    text = pc.replace_substring_regex(pc.replace_substring_regex(text, r"^\.", "0."), r"\.0*$", "")
    _refuse(filled & ~matches(text, r"^-?\d+$"), "is no whole number. " + set_type.format("float"))
    too_long = np.zeros(len(text), bool)
    for position in np.flatnonzero(matches(text, r"\d{19}")):
        digits = text[position].as_py()
        too_long[position] = len(digits) > 20 or abs(int(digits)) >= 2**63
    _refuse(too_long, "is too long for a number. " + set_type.format("text"))
    return text.cast(pa.int64())


def undressed(values: pa.Array, blanks: tuple[str, ...]) -> pa.Array:
    """Strip currency, percent and spaces, put any minus first, and make blanks null."""
    text = pc.replace_substring(pc.utf8_trim_whitespace(values), "−", "-")
    blank = pc.or_(
        pc.is_in(pc.utf8_lower(text), _BLANK_NUMBERS), pc.is_in(text, pa.array(blanks, pa.string()))
    )
    for pattern, replacement in [
        (r"^\((.+)\)$", r"-\1"),
        (rf"^-{_CURRENCY}{_SPACE}*", "-"),
        (_DRESSING, ""),
        (r"^(.*\d)-$", r"-\1"),
    ]:
        text = pc.replace_substring_regex(text, pattern, replacement)
    return pc.if_else(blank, None, text)


def matches(text: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(text, pattern).fill_null(False).to_numpy(zero_copy_only=False)


def _refuse(faulty: np.ndarray, reason: str) -> None:
    if faulty.any():
        raise Misfit(int(faulty.argmax()), reason)
