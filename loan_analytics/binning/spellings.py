"""A column's categories, for a system that has only lower case and trimming to compare text by."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass

from loan_analytics.binning.bins import Bins
from loan_analytics.core.blanks import BLANK_WORDS
from loan_analytics.core.numbers import numeric_codes
from loan_analytics.core.numerals import TRUTHS
from loan_analytics.core.values import key_of, spell

HARD_SPACE = "\u00a0"
DOTTED_I = "İ"  # its lower case has two characters, of which some systems keep the first
_NUMERAL = re.compile(r"-?[0-9]+(\.[0-9]+)?")


@dataclass(frozen=True)
class Spellings:
    """Each maps a bin to its texts. They are tried in this order, and what is left is "other"."""

    exact: dict[int, list[str]]  # trimmed: format 1 could give two spellings of a value a bin each
    words: dict[int, list[str]]  # in lower case, and then `tidy_spaces`
    numerals: dict[int, list[str]]  # the same, and then `canonical_numeral`

    @classmethod
    def from_bins(cls, bins: Bins, codes: Iterable[str]) -> "Spellings":
        """`codes` are read as blanks."""
        codes = [*codes, *map(spell, numeric_codes(codes))]
        by_key = bins.by_key | dict.fromkeys(map(key_of, codes), len(bins) - 1)
        exact = {s: n for s, n in bins.by_spelling.items() if n != bins.by_key[key_of(s)]}
        numerals = {
            canonical_numeral(key): n for key, n in by_key.items() if _NUMERAL.fullmatch(key)
        }
        words = {".": bins.ordinary} if "." in numerals else {}  # which would pass for a zero
        for spelling in [*bins.by_spelling, *codes, *sorted(BLANK_WORDS), *TRUTHS]:
            if (number := by_key.get(key_of(spelling))) is not None:
                forms = lower_forms(spelling)
                words |= {
                    f: number
                    for f in forms
                    if not f.isdigit() or canonical_numeral(f) not in numerals
                }
        return cls(*map(_by_bin, (exact, words, numerals)))


def lower_forms(spelling: str) -> list[str]:
    """What its usual forms may become, since some systems lower the case of A to Z alone."""
    forms = [spelling, key_of(spelling), spelling.upper(), spelling.title(), spelling.capitalize()]
    forms += [unicodedata.normalize("NFD", spelling)]
    forms = [form.replace(DOTTED_I, DOTTED_I.lower()) for form in forms]
    lowered = (
        each
        for form in forms
        for each in (
            form.lower(),
            "".join(letter.lower()[0] for letter in form),
            "".join(letter.lower() if letter.isascii() else letter for letter in form),
        )
    )
    return [form for form in dict.fromkeys(map(tidy_spaces, lowered)) if key_of(form) == forms[1]]


def tidy_spaces(text: str) -> str:
    return text.replace(HARD_SPACE, " ").replace("  ", " ").replace("  ", " ").strip(" ")


def canonical_numeral(text: str) -> str:
    """With a point and no idle zeros, so that 03, 3 and 3.0 are all '3.'."""
    return (text if "." in text else f"{text}.").strip("0")


def _by_bin(numbers: dict[str, int]) -> dict[int, list[str]]:
    found: dict[int, list[str]] = {}
    for text, number in numbers.items():
        found.setdefault(number, []).append(text)
    return found
