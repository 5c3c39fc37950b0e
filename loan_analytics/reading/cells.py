"""Turn text, as lenders write it, into numbers, dates and blanks."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from loan_analytics.core.values import (
    BLANK_NUMBERS,
    CURRENCY,
    NUMBER,
    TEXT,
    TRUTHS,
    matches,
    undressed,
)
from loan_analytics.reading.dates import DateStyle, parse_dates

# "whole" is for whole numbers that are known to have no blank.
DTYPES: dict[str, Any] = {
    "text": TEXT,
    "float": np.dtype("float64"),
    "int": pd.Int64Dtype(),
    "whole": np.dtype("int64"),
    "date-dmy": np.dtype("datetime64[us]"),
    "date-mdy": np.dtype("datetime64[us]"),
}

# pandas works through a frame's columns one by one unless they share an array, and warns at 100.
_MOST_SEPARATE_COLUMNS = 80
_NUMBER_CELL = re.compile(rf"[-+(]?{CURRENCY}?[-+]?[.,]?\d[\d.,]*([eE][+-]?\d+)? ?[%)€]?")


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
    last_year: int = DateStyle.last_year  # of the century that two-digit years fall in
    clash: str = ""  # a pattern for values in other units than the rest: fractions, or percent


def looks_like_number(cell: str) -> bool:
    return _NUMBER_CELL.fullmatch(cell) is not None


def convert(values: Any, form: Format, name: str) -> Any:
    """Bring text, or numbers that Arrow has parsed, to the column's type."""
    if not pa.types.is_string(values.type):
        if pa.types.is_floating(values.type) and not form.declared:
            ends = pc.min_max(values).values()
            if any(abs(end.as_py() or 0) >= 2**53 for end in ends) and _has_long_number(values):
                raise Misfit(0, "needs a look at its digits")
        return values
    if isinstance(values, pa.ChunkedArray):
        values = values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()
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
    if isinstance(dtype, pd.Int64Dtype):  # pandas' own way is slow on a short column
        blanks = values.is_null().to_numpy(zero_copy_only=False)
        filled = values.fill_null(0) if values.null_count else values
        return pd.arrays.IntegerArray(to_pandas(filled, dtype.numpy_dtype), blanks)
    if hasattr(dtype, "__from_arrow__"):
        return dtype.__from_arrow__(values)
    array = values.to_numpy(zero_copy_only=False).astype(dtype, copy=False)
    return array if array.flags.writeable else array.copy()


def to_frame(runs: Mapping[str, Sequence[Any]], dtypes: dict[str, Any], rows: int) -> pd.DataFrame:
    """Make a frame of columns that each come as runs of Arrow values."""
    columns, nothing = {}, {}
    for name, arrays in runs.items():
        dtype = dtypes[name]
        if not arrays:
            if dtype not in nothing:
                nothing[dtype] = pd.Series(dtype=dtype).array
            columns[name] = np.empty(0, dtype) if isinstance(dtype, np.dtype) else nothing[dtype]
        elif len(arrays) == 1:
            columns[name] = to_pandas(arrays[0], dtype)
        else:
            chunks = [chunk for array in arrays for chunk in getattr(array, "chunks", [array])]
            columns[name] = to_pandas(pa.concat_arrays(chunks), dtype)
    index = pd.RangeIndex(rows)
    if len(columns) <= _MOST_SEPARATE_COLUMNS:
        return pd.DataFrame(columns, index=index, copy=False)
    by_type = {name: columns[name] for name in sorted(columns, key=lambda n: dtypes[n].kind)}
    return pd.DataFrame(by_type, index=index, copy=True)[list(columns)]


def _has_long_number(values: Any) -> bool:
    return pc.any(pc.and_(pc.is_finite(values), pc.greater_equal(pc.abs(values), 2.0**53))).as_py()


def _is_bare_integers(values: pa.Array) -> bool:
    longest = pc.max(pc.binary_length(values)).as_py() or 0
    return (
        longest <= 18
        and pc.all(pc.ascii_is_decimal(values), min_count=0).as_py()
        and not pc.any(pc.starts_with(values, "0")).as_py()
    )


def _dates(text: pa.Array, form: Format) -> pa.Array:
    written = pd.Series(text, dtype=TEXT)
    dates = parse_dates(written, form.kind == "date-dmy", form.last_year)
    blank = written.str.strip().str.lower().isin(BLANK_NUMBERS)
    _refuse((dates.isna() & ~blank).to_numpy(), "is not a date in that order.")
    return pa.array(dates, pa.timestamp("us"))


def _numbers(raw: pa.Array, form: Format) -> pa.Array:
    text = undressed(raw, form.blanks)
    if form.declared or form.kind != "float":
        for word, number in TRUTHS.items():
            text = pc.if_else(pc.equal(pc.ascii_lower(text), word), str(number), text)
    filled = text.is_valid().to_numpy(zero_copy_only=False)
    set_type = "Correct it, or set the column's type with `dtypes`, as COLUMN={}."
    set_mark = "Name the decimal mark with `decimal`: '.' or ','."
    if form.doubtful:
        _refuse(
            matches(text, rf"^-?[1-9]\d{{0,2}}[{form.doubtful}]\d{{3}}$"),
            f"is ambiguous: its mark could separate thousands or decimals. {set_mark}",
        )
    if form.clash:
        _refuse(
            matches(raw, form.clash),
            "is unlike others there: some have a percent sign, and some are fractions without. "
            "Write them all one way.",
        )
    misfits = filled & ~matches(text, NUMBER[form.decimal])
    other_mark = matches(text, NUMBER["," if form.decimal == "." else "."])
    as_code = " If it means no value, name it in special_codes, of `run` or of read_loans."
    _refuse(misfits & ~other_mark, "is not a number. " + set_type.format("text") + as_code)
    _refuse(
        misfits, f"does not have {form.decimal!r} as its decimal mark, as others do. {set_mark}"
    )
    text = pc.replace_substring_regex(text, rf"[^\w+\-{form.decimal}]", "")
    text = pc.replace_substring(text, ",", ".")
    if not form.declared:
        _refuse(
            matches(text, r"^0+[1-9]\d*$"),
            "would lose its leading zero. " + set_type.format("text"),
        )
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


def _refuse(faulty: np.ndarray, reason: str) -> None:
    if faulty.any():
        raise Misfit(int(faulty.argmax()), reason)
