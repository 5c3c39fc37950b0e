"""Read a column's values as numbers, as categories or as special codes.

A value has a spelling, to show, and a key, to compare by.
"""

import math
import re
import unicodedata
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal
from enum import IntEnum
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from loan_analytics.core.errors import InputError

# Numbers as people write them: the grammar, for one text or for an Arrow array of them.

# The words that stand for no value.

SPREADSHEET_ERRORS = [
    "#DIV/0!",
    "#NAME?",
    "#NULL!",
    "#NUM!",
    "#REF!",
    "#VALUE!",
    "#SPILL!",
    "#CALC!",
]
# "None" is missing here: it is a real category in columns such as home ownership.
BLANKS = ["", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "NULL", "null", "\\N"]
BLANKS += SPREADSHEET_ERRORS

# These two are in lower case.
BLANK_WORDS = frozenset(blank.lower() for blank in BLANKS)
BLANK_NUMBERS = BLANK_WORDS | {"none", "n.a.", "?", ".", "-", "--", "–", "—"}


CURRENCY = "[$€£¥₹]"
_SPACE = "[ \u00a0\u202f]"
_DRESSING = rf"^\+|^{CURRENCY}{_SPACE}*|{_SPACE}*({CURRENCY}|%)$"


def _number_pattern(decimal: str, group: str) -> str:
    whole = rf"[1-9]\d{{0,2}}(([{group}'’]|{_SPACE})\d{{3}})+|[1-9]\d?(,\d\d)+,\d{{3}}|\d+"
    fraction = rf"[{decimal}]\d"
    return rf"^-?((({whole})({fraction}*)?|{fraction}+)([eE][+-]?\d+)?|(?i:inf|infinity))$"


NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
TRUTHS = {"true": 1, "false": 0}
# Such as a code 007 or a month 01.2020, which a number would spoil. 000 is only a padded zero.
LEADING_ZERO = r"^0+[1-9]\d*$|^0[1-9]\.(19|20)\d\d$"
BARE_FRACTION = r"^\s*-?0?[.,]\d*[1-9]\d*\s*$"
POINT_CURRENCY = r"^\W*[$£₹]"  # written with a decimal point wherever they are used

_UNDRESSING = [
    (r"^\((.+)\)$", r"-\1"),
    (rf"^-{CURRENCY}{_SPACE}*", "-"),
    (_DRESSING, ""),
    (r"^(.*\d)-$", r"-\1"),
]
_STEPS = [(re.compile(pattern), replacement) for pattern, replacement in _UNDRESSING]
_FORMS = {mark: re.compile(pattern) for mark, pattern in NUMBER.items()}
_GROUPING = {mark: re.compile(rf"[^\w+\-{mark}]") for mark in NUMBER}
_PLAIN = re.compile(r"-?(?:0+|[1-9]\d{0,14})(\.\d+(?:e-?\d+)?)?")
_CODE = re.compile(r"[\d\s+\-eE]+")
_USUAL = re.compile(r"\$?(-?\d+(?:\.\d+)?)%?")


class Numerals(IntEnum):
    """What some texts look like. The greatest of several such findings holds for them all."""

    WHOLE = 0
    FRACTIONS = 1
    QUANTITIES = 2  # with a currency, a percent sign or marks between thousands
    WORDS = 3  # or codes with leading zeros

    @classmethod
    def from_texts(cls, texts: list[str]) -> "Numerals":
        found = cls.WHOLE
        for text in texts:
            if plain := _PLAIN.fullmatch(text):
                found = max(found, cls.FRACTIONS if plain[1] else cls.WHOLE)
                continue
            try:
                number = read_number(text)
            except ValueError:
                return cls.WORDS
            if _CODE.fullmatch(text) or text.strip().lower() in TRUTHS:
                return cls.WORDS
            found = max(found, cls.QUANTITIES if math.isfinite(number) else cls.WHOLE)
        return found


def read_number(raw: str) -> float:
    """Read a text as a number, or NaN. Raise ValueError if it is no number, or is ambiguous.

    >>> [read_number(text) for text in ("83.70%", "$1,200", "(1.200,5)", "TRUE")]
    [83.7, 1200.0, -1200.5, 1.0]
    """
    if usual := _USUAL.fullmatch(raw):
        return float(usual[1])
    text = raw.strip().replace("−", "-")
    if (word := text.lower()) in BLANK_NUMBERS or word in TRUTHS:
        return float(TRUTHS.get(word, math.nan))
    for pattern, replacement in _STEPS:
        text = pattern.sub(replacement, text)
    readings = [
        float(_GROUPING[mark].sub("", text).replace(",", "."))
        for mark, form in _FORMS.items()
        if form.match(text)
    ]
    if not readings:
        raise ValueError("which is no number")
    has_point = re.match(POINT_CURRENCY, raw) or ("," not in text and "€" not in raw)
    if readings[0] != readings[-1] and not has_point:
        raise ValueError("whose mark could separate thousands or decimals")
    return readings[0]


def decimal_marks(texts: list[str]) -> dict[str, str]:
    """Give a text for each decimal mark with which `read_number` would read any of these."""
    raw = pa.array(texts, pa.string())
    text = undressed(raw, ())
    point, comma = matches(text, NUMBER["."]), matches(text, NUMBER[","])
    read_with = {".": point & (~comma | matches(text, r"\.")), ",": comma & ~point}
    return {mark: texts[which.argmax()] for mark, which in read_with.items() if which.any()}


def undressed(values: pa.Array, blanks: tuple[str, ...]) -> pa.Array:
    """Strip currency, percent and spaces, put any minus first, and make blanks null."""
    text = pc.replace_substring(pc.utf8_trim_whitespace(values), "−", "-")
    blank = pc.or_(
        pc.is_in(pc.utf8_lower(text), pa.array(BLANK_NUMBERS)),
        pc.is_in(text, pa.array(blanks, pa.string())),
    )
    for pattern, replacement in _UNDRESSING:
        text = pc.replace_substring_regex(text, pattern, replacement)
    return pc.if_else(blank, None, text)


def matches(text: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(text, pattern).fill_null(False).to_numpy(zero_copy_only=False)


TEXT = pd.StringDtype("pyarrow", na_value=np.nan)

_NUMERAL = re.compile(r"([+-]?)(?=\.?[0-9])0*([0-9]*?)(?:\.([0-9]*?)0*)?")
_INVISIBLE = dict.fromkeys(map(ord, "\u00ad\u200b\u200e\u200f\u2060\ufeff"))
_WORDS = dict.fromkeys(BLANK_WORDS, "") | {word: str(value) for word, value in TRUTHS.items()}
# ASCII words with a digit, which need only lower case to be a key, or else their zeros trimmed.
_SIMPLE = r"^([0-9]|[A-Za-z][A-Za-z_/-]*[0-9])[A-Za-z0-9_/-]*$"


def spell(value: Any) -> str:
    """Spell a value as it is shown: 3, 3.0 and ' 3' are all '3'."""
    if isinstance(value, float | np.floating) and value.is_integer() and abs(float(value)) < 2**53:
        return str(int(value))
    return (format(value, "f") if isinstance(value, Decimal) else str(value)).strip(" ")


def key_of(value: Any) -> str:
    """Give the text that all forms of one value share, which is empty for a blank.

    Letter case, kinds and runs of spaces, Unicode forms and idle zeros make no difference.

    >>> [key_of(value) for value in ("03", 3.0, "3.50", True, "TRUE", " Own  Home", "N/A")]
    ['3', '3', '3.5', '1', '1', 'own home', '']
    """
    if value is None or value is pd.NaT:
        return ""
    text = spell(value)
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text.translate(_INVISIBLE))
        text = unicodedata.normalize("NFKC", text.casefold())
    text = " ".join(text.lower().split())
    if numeral := _NUMERAL.fullmatch(text):
        sign, whole, fraction = numeral.groups()
        digits = (whole or "0") + (f".{fraction}" if fraction else "")
        return digits if sign != "-" or digits == "0" else f"-{digits}"
    return _WORDS.get(text, text)


def factorize(column: pd.Series) -> tuple[np.ndarray, pd.Index]:
    try:
        return pd.factorize(column)
    except (TypeError, NotImplementedError):  # lists and the like
        return pd.factorize(column.astype(object).map(str, na_action="ignore"))


def scalars(distinct: pd.Index) -> list[Any]:
    """List the values. pandas' `tolist` would widen a float32, and so change its digits."""
    if isinstance(distinct, pd.CategoricalIndex):
        distinct = distinct.categories.take(distinct.codes)
    if distinct.dtype.kind == "f" and distinct.dtype.itemsize < 8:
        return list(distinct.to_numpy(dtype=np.float32))
    return distinct.tolist()


def to_categories(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Give each row's index into a list of distinct spellings, or -1 for a blank.

    No block can know which spelling of a value the whole table prefers, so count by spelling, and
    end with `merge_spellings`.
    """
    codes, distinct = factorize(column)
    spellings = np.array([spell(value) or None for value in scalars(distinct)], dtype=object)
    merged, names = pd.factorize(spellings)
    return np.append(merged, -1)[codes], list(names)


def to_text(column: pd.Series) -> pd.Series:
    """Give the values as `to_categories` spells them."""
    codes, spellings = to_categories(column)
    values = pd.array(spellings, dtype=TEXT).take(codes, allow_fill=True)
    return pd.Series(values, index=column.index, name=column.name)


def to_keys(column: pd.Series) -> pd.Series:
    """Give `key_of` for each row, with blanks left blank. It is quick on columns of ids."""
    codes, distinct = factorize(column)
    if distinct.dtype.kind in "iu":
        keys = pa.array(distinct).cast(pa.large_string())
    else:
        spelt = distinct if distinct.dtype == TEXT else list(map(spell, scalars(distinct)))
        text = pa.array(spelt, pa.large_string())
        text = text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text
        keys = pc.if_else(
            pc.ascii_is_decimal(text), pc.ascii_ltrim(text, "0"), pc.ascii_lower(text)
        )
        others = ~matches(text, _SIMPLE) | matches(keys, "^$")
        exact = [key_of(each) or None for each in text.filter(others).to_pylist()]
        keys = pc.replace_with_mask(keys, others, pa.array(exact, keys.type))
    values = pd.array(keys, dtype=TEXT).take(codes, allow_fill=True)
    return pd.Series(values, index=column.index, name=column.name)


def usual_spellings(rows: pd.Series) -> dict[str, str]:
    """Map each spelling to the commonest one of the same value, given the rows of each."""
    usual = {"": ""}
    ranked = sorted(zip(-rows.to_numpy(), rows.index, strict=True))
    return {spelling: usual.setdefault(key_of(spelling), spelling) for _, spelling in ranked}


def merge_spellings(counts: Any) -> Any:
    """Add up the lines of one value, in a Series or a frame whose first column counts the rows."""
    usual = usual_spellings(counts if counts.ndim == 1 else counts.iloc[:, 0])
    return counts.groupby(pd.Index([usual[each] for each in counts.index], dtype=TEXT)).sum()


# A column as numbers.

_DAY = pd.Timedelta(days=1)


def is_numeric(dtype: Any) -> bool:
    """Tell whether a column holds numbers. Booleans count, and so do durations, as days."""
    real = pd.api.types.is_numeric_dtype(dtype) and not pd.api.types.is_complex_dtype(dtype)
    return real or dtype.kind == "m"


def number_of(value: Any, column: Any) -> float:
    """Read one value as `as_written` does. A blank gives NaN."""
    try:
        if isinstance(value, str):
            return read_number(value)
        if isinstance(value, np.float32 | np.float16):
            return float(str(value))
        if value is None or value is pd.NA or value is pd.NaT:
            return math.nan
        if isinstance(value, timedelta | np.timedelta64):
            return math.nan if pd.isna(value) else pd.Timedelta(value) / _DAY
        return float(value)
    except (TypeError, ValueError, OverflowError) as error:
        why = error if isinstance(value, str) else "which is no number"
        raise InputError(
            f"Column {column!r} must hold numbers, but has {str(value)[:80]!r}, {why}. Correct it, "
            "or leave the column out."
        ) from None


def to_floats(column: pd.Series) -> np.ndarray:
    """Give the values as float64, with NaN for blanks."""
    kind = column.dtype.kind
    if isinstance(column.dtype, np.dtype) and kind in "biuf":
        return column.to_numpy(dtype=np.float64)
    if kind in "biuf":
        return column.to_numpy(dtype=np.float64, na_value=np.nan)
    if kind == "m":
        return (column / _DAY).to_numpy(dtype=np.float64, na_value=np.nan)
    codes, distinct = factorize(column)
    numbers = None
    if isinstance(column.dtype, pd.StringDtype):
        with suppress(pa.ArrowInvalid):  # plain numbers need no look at each
            numbers = np.asarray(pa.array(distinct).cast(pa.float64()))
    if numbers is None:
        values = scalars(distinct)
        numbers = np.array([number_of(value, column.name) for value in values], float)
        texts = [value for value in values if isinstance(value, str)]
        if any("," in text or text.count(".") > 1 for text in texts):
            check_one_mark(decimal_marks(texts), column.name)
    return np.append(numbers, np.nan)[codes]


def check_one_mark(marks: dict[str, str], column: Any) -> None:
    """Refuse mixed decimal marks: beside 850,25 a 1.200 is not 1.2, but alone it would be."""
    if len(marks) > 1:
        raise InputError(
            f"Column {column!r} has {marks[','][:80]!r}, with a decimal comma, and "
            f"{marks['.'][:80]!r}, which by itself has a decimal point. Turn the column into "
            "numbers first, as read_loans does with its decimal and special_codes options."
        )


def as_written(column: pd.Series) -> np.ndarray:
    """Give floats, in which a float32 is the decimal that it shows: 9.9, and not 9.8999996."""
    values = to_floats(column)
    if column.dtype.kind != "f" or column.dtype.itemsize >= 8:
        return values
    if len(rough := np.flatnonzero(~is_short(values))):
        narrow = values[rough].astype(f"f{column.dtype.itemsize}")
        shown = pa.array(narrow if narrow.itemsize == 4 else narrow.astype(str)).cast(pa.string())
        values[rough] = shown.cast(pa.float64()).to_numpy()
    return values


def to_fractions(column: pd.Series) -> np.ndarray:
    """Read shares, of which 0.9% is 0.009."""
    if is_numeric(column.dtype):
        return as_written(column)
    text = column.astype(TEXT).str.replace(",", ".", regex=False)  # a share has no thousands
    return as_written(text) / np.where(text.str.contains("%", regex=False, na=False), 100, 1)


def is_short(values: np.ndarray) -> np.ndarray:
    """Tell which are blanks, or half or whole numbers that a float32 both holds and shows."""
    doubled = 2 * values
    return ((doubled == np.rint(doubled)) & (np.abs(values) < 2**23)) | np.isnan(values)


def to_finite(column: pd.Series) -> np.ndarray:
    """Give the values as floats, and refuse those that no distance or range can be taken of."""
    values = to_floats(column)
    if not _in_range(values):
        raise InputError(
            f"Column {column.name!r} holds an infinite value (inf, or beyond 1e150). "
            "Make it blank, or leave the column out."
        )
    return values


def to_matrix(frame: pd.DataFrame) -> np.ndarray:
    """Apply `to_finite` to all columns. The result may be a view of the frame."""
    if (frame.dtypes == np.float64).all() and _in_range(values := frame.to_numpy()):
        return values
    return np.array([to_finite(column) for _, column in frame.items()]).T


def _in_range(values: np.ndarray) -> bool:
    lowest, highest = (f.reduce(values, axis=None, initial=0) for f in (np.fmin, np.fmax))
    return bool(lowest >= -1e150 and highest <= 1e150)


def numeric_codes(codes: Iterable[Any]) -> np.ndarray:
    """Pick the values that are numbers, in order."""
    numbers = []
    for code in codes:
        with suppress(InputError):
            numbers.append(number_of(code, None))
    return np.unique([number for number in numbers if not math.isnan(number)]).astype(float)


# Numbers that have a meaning, and so a range: a loan's age, its balance, a rate.

MOST_MONTHS = 1200


class Quantity(NamedTuple):
    option: str  # through which the user gives it
    words: str  # what it must be
    lowest: float
    highest: float
    whole: bool = False
    fraction: bool = False
    may_be_blank: bool = False

    @classmethod
    def months(cls, option: str, lowest: int = 0) -> "Quantity":
        words = f"a whole number of months from {lowest} to {MOST_MONTHS}"
        return cls(option, words, lowest, MOST_MONTHS, whole=True)

    def of_column(self, column: pd.Series) -> pd.Series:
        """Read a column as numbers. A blank, or any value out of range, is refused."""
        if column.dtype.kind == "m":  # its days would pass for months
            raise InputError(f"{self.option} must be {self.words}, but {column.name!r} has days.")
        if self.whole and not is_numeric(column.dtype):
            column = column.astype(TEXT).str.replace(r"(?i)\s*months?\s*$", "", regex=True)
        values = to_fractions(column) if self.fraction else as_written(column)
        if not (fits := self._fits(values) | (self.may_be_blank & np.isnan(values))).all():
            value = values[fits.argmin()]
            where = "it" if column.name is None else f"the column {column.name!r}"
            raise InputError(
                f"`{self.option}` must be {self.words} for every loan, but {where} has "
                f"{'a blank' if np.isnan(value) else spell(value)}. Correct it, or leave out "
                "those loans."
            )
        return pd.Series(values.astype(np.int16 if self.whole else float), column.index)

    def of_number(self, value: Any) -> Any:
        if (
            isinstance(value, bool)
            or not isinstance(value, Real | Decimal)
            or not self._fits(float(value))
        ):
            raise InputError(f"{self.option} must be {self.words}, not {value}.")
        return np.int16(float(value)) if self.whole else float(value)

    def _fits(self, values: Any) -> Any:
        fits = (values >= self.lowest) & (values <= self.highest)
        return fits & (values == np.floor(values)) if self.whole else fits


# Special codes: values that stand for "no value".

CodesByColumn = dict[str, list[Any]]


def blank_out(frame: pd.DataFrame, codes: Mapping[Any, Any]) -> pd.DataFrame:
    """Turn special codes into blanks."""
    frame = frame.copy(deep=False)
    for name in frame.columns.intersection(list(codes)):
        column = frame[name]
        if is_numeric(column.dtype):
            values = as_written(column)
            frame[name] = np.where(np.isin(values, numeric_codes(codes[name])), np.nan, values)
        else:
            rows, spellings = to_categories(column)
            keys, numbers = set(map(key_of, codes[name])), set(numeric_codes(codes[name]))
            special = [
                key_of(each) in keys or bool(numbers and numbers & set(numeric_codes([each])))
                for each in spellings
            ]
            frame[name] = column.mask(np.array([*special, False])[rows])
    return frame


def words_of(codes: Mapping[Any, Any]) -> CodesByColumn:
    """Give the codes that are no numbers."""
    words = {n: [spell(c) for c in own if not len(numeric_codes([c]))] for n, own in codes.items()}
    return {name: own for name, own in words.items() if own}


def joined_codes(one: Mapping[Any, Any], other: Mapping[Any, Any]) -> CodesByColumn:
    return {n: list(dict.fromkeys([*one.get(n, []), *other.get(n, [])])) for n in {**one, **other}}


def without_words(codes: Mapping[Any, Any], words: Mapping[Any, Any]) -> CodesByColumn:
    """Give the codes that are left to get bins of their own."""
    left = {n: [c for c in own if spell(c) not in words.get(n, [])] for n, own in codes.items()}
    return {name: own for name, own in left.items() if own}
