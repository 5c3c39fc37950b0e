"""What samples of text files show of their columns. Each distinct value is looked at once."""

from enum import IntFlag, auto
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from loan_analytics.core.blanks import SPREADSHEET_ERRORS
from loan_analytics.core.dates import DateClues
from loan_analytics.core.numerals import (
    LEADING_ZERO,
    NUMBER,
    POINT_CURRENCY,
    TRUTHS,
    matches,
    undressed,
)
from loan_analytics.core.values import TEXT

_PLAIN = r"^-?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"


class Trait(IntFlag):
    """Of a value, or of some value in a column."""

    NUMBER = auto()
    WORD = auto()  # neither a number nor a blank
    TRUTH = auto()  # a word that can stand for 1 or 0
    ERROR = auto()  # of a spreadsheet
    DRESSED = auto()  # Arrow cannot parse it unaided
    POINT = auto()  # it proves the decimal mark
    COMMA = auto()
    POINT_CURRENCY = auto()
    FRACTION = auto()
    NOT_DIGITS = auto()
    LEADING_ZERO = auto()
    OVER_15_DIGITS = auto()
    OVER_18_DIGITS = auto()
    ZERO = auto()
    ONE = auto()
    OTHER_NUMBER = auto()


_COUNTED = (Trait.NUMBER, Trait.WORD, Trait.TRUTH, Trait.ERROR)


class Evidence(NamedTuple):
    """Of one column, in all files."""

    rows: int
    numbers: int
    words: int
    errors: int
    traits: Trait
    stray: str | None  # the first of the words


class Survey:
    """Gathers the evidence of all columns, a few files at a time."""

    def __init__(
        self, names: list[str], blanks: dict[str, tuple[str, ...]], dates: list[str]
    ) -> None:
        self.names, self._blanks, self._dates = names, blanks, dates
        self.rows = 0
        self.traits: list[np.ndarray] = []  # for each file, of each column
        self.date_clues: dict[str, DateClues] = {}
        self._counts = np.zeros((len(_COUNTED), len(names)), int)
        self._strays: dict[int, str] = {}

    def add(self, samples: list[pa.Table]) -> None:
        """Each holds one file's columns as text, in the order of `names`."""
        table = pa.concat_tables(samples).combine_chunks()
        columns = dict(zip(self.names, table.columns, strict=True))
        for name in self._dates:
            clues = DateClues.from_column(pd.Series(columns[name], dtype=TEXT))
            self.date_clues[name] = DateClues.merged([self.date_clues.get(name, clues), clues])
        for name, codes in self._blanks.items():
            special = pc.is_in(pc.utf8_trim_whitespace(columns[name]), pa.array(codes, pa.string()))
            columns[name] = pc.if_else(special, "?", columns[name])  # a blank among numbers
        chunks = [chunk for column in columns.values() for chunk in column.chunks]
        cells = pa.chunked_array(chunks, pa.string()).combine_chunks().dictionary_encode()
        distinct = np.append(_traits(cells.dictionary), np.uint16(0))
        codes = cells.indices.fill_null(-1).to_numpy().reshape(len(columns), len(table))
        traits = distinct[codes]

        self.rows += len(table)
        for counts, trait in zip(self._counts, _COUNTED, strict=True):
            counts += np.count_nonzero(traits & np.uint16(trait), axis=1)
        ends = np.cumsum([len(each) for each in samples])
        self.traits += [
            np.bitwise_or.reduce(t, axis=1) for t in np.split(traits, ends[:-1], axis=1)
        ]
        words = (traits & np.uint16(Trait.WORD)) > 0
        for column in set(np.flatnonzero(words.any(axis=1)).tolist()) - self._strays.keys():
            word = cells.dictionary[codes[column, words[column].argmax()]]
            self._strays[column] = word.as_py().strip()

    def evidence(self) -> dict[str, Evidence]:
        found = {}
        for column, bits in enumerate(np.bitwise_or.reduce(self.traits).tolist()):
            numbers, words, truths, errors = self._counts[:, column].tolist()
            traits, stray = Trait(bits), self._strays.get(column)
            if numbers and 0 < truths == words and Trait.OTHER_NUMBER not in traits:  # a flag
                numbers, words, stray = numbers + truths, 0, None
                traits |= Trait.ZERO | Trait.ONE
            found[self.names[column]] = Evidence(self.rows, numbers, words, errors, traits, stray)
        return found


def _traits(raw: pa.Array) -> np.ndarray:
    error = pc.is_in(raw, pa.array(SPREADSHEET_ERRORS)).to_numpy(zero_copy_only=False)
    plain = matches(raw, _PLAIN)
    dressed = raw.filter(~plain)
    text = pc.replace_with_mask(raw, pa.array(~plain), undressed(dressed, ()))
    with_point, currency = plain.copy(), np.zeros(len(raw), bool)
    with_point[~plain] = matches(text.filter(~plain), NUMBER["."])
    currency[~plain] = matches(dressed, POINT_CURRENCY)
    with_comma = matches(text, NUMBER[","])
    number = with_point | with_comma
    integer = matches(text, r"^-?\d+$")
    digits = integer * pc.binary_length(pc.ascii_ltrim(text, "-")).fill_null(0).to_numpy()
    zero, one = (matches(text, form) for form in (r"^(0+|0?[.,]00?)$", r"^1([.,]00?)?$"))
    found = {
        Trait.NUMBER: number,
        Trait.WORD: text.is_valid().to_numpy(zero_copy_only=False) & ~number,
        Trait.TRUTH: matches(text, f"(?i)^({'|'.join(TRUTHS)})$"),
        Trait.ERROR: error,
        Trait.DRESSED: ~plain & ~error,
        Trait.POINT: with_point & ~with_comma,
        Trait.COMMA: with_comma & ~with_point,
        Trait.POINT_CURRENCY: currency,
        Trait.FRACTION: number & ~matches(text, r"^-?\d*([.,]00?)?$"),
        Trait.NOT_DIGITS: number & ~integer,
        Trait.LEADING_ZERO: matches(text, LEADING_ZERO),
        Trait.OVER_15_DIGITS: digits > 15,
        Trait.OVER_18_DIGITS: digits > 18,
        Trait.ZERO: zero,
        Trait.ONE: one,
        Trait.OTHER_NUMBER: number & ~zero & ~one,
    }
    return np.bitwise_or.reduce([which * np.uint16(trait) for trait, which in found.items()])
