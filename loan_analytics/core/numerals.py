"""Numbers as people write them: the grammar, for one text or for an Arrow array of them."""

import math
import re
from enum import IntEnum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loan_analytics.core.blanks import BLANK_NUMBERS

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
    """NaN for a blank. Raises ValueError, with the fault, for what is no number or is ambiguous.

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
    """A text for each decimal mark with which `read_number` would read any of these."""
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
