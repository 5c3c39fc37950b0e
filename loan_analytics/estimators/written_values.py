"""What only a whole training column shows about the values that stand in it."""

from collections.abc import Collection
from functools import partial
from typing import Any

import pandas as pd

from loan_analytics.cluster.partitions import Rows, meta_of, tally, transform_blocks
from loan_analytics.core.dates import looks_like_date
from loan_analytics.core.errors import listing
from loan_analytics.core.notes import warn
from loan_analytics.core.numbers import as_written, check_one_mark, is_numeric, numeric_codes
from loan_analytics.core.numerals import Numerals, decimal_marks
from loan_analytics.core.special_codes import blank_out
from loan_analytics.core.values import TEXT, key_of, spell, to_categories

Codes = dict[str, list[Any]]


def codes_still_blank(frame: Rows, codes: Codes) -> Codes:
    """Of the codes that reading made blank, those of the columns that have not changed since."""
    held = {name: own for name, own in codes.items() if name in frame.columns}
    found = tally(partial(_count_codes, held), frame[list(held)]) if held else {}
    if changed := [name for name in found if found[name]]:
        warn(
            f"The special codes that {listing(changed)} had on reading no longer apply: such "
            "values are there again, so the column has changed. If they are still codes, give them "
            "to the model or the study as special_codes."
        )
    return {name: own for name, own in codes.items() if name not in changed}


def words_of(codes: Codes) -> Codes:
    """The codes that are no numbers."""
    words = {n: [spell(c) for c in own if not len(numeric_codes([c]))] for n, own in codes.items()}
    return {name: own for name, own in words.items() if own}


def joined_codes(one: Codes, other: Codes) -> Codes:
    return {n: list(dict.fromkeys([*one.get(n, []), *other.get(n, [])])) for n in one | other}


def without_words(codes: Codes, words: Codes) -> Codes:
    """The codes that are left to get bins of their own."""
    left = {n: [c for c in own if spell(c) not in words.get(n, [])] for n, own in codes.items()}
    return {name: own for name, own in left.items() if own}


def blank_words(frame: Rows, codes: Codes, features: Collection[str]) -> tuple[Rows, Codes]:
    """Make blanks of the codes that are words, except in `features` that hold categories.

    Such a word would make categories of numbers or dates. Returns the frame, in which those
    features are numbers again, and the words that it lost.
    """
    words = {name: own for name, own in words_of(codes).items() if name in frame.columns}
    texts = {name: words[name] for name in _text_columns(frame, list(words))}
    if not texts:
        return frame, words
    found = tally(partial(_count_misfits, texts), frame[list(texts)])
    numbers = [name for name in texts if name in features and not found[name]["numbers"]]
    for name in texts:
        if name in features and all(found[name].values()):
            del words[name]
    check_decimal_marks(frame, numbers)
    return transform_blocks(partial(_blanked, words, numbers), frame), words


def check_decimal_marks(frame: Rows, names: list[str]) -> None:
    """Of these columns of numbers, any that is text must have one mark in all its partitions."""
    if getattr(frame, "npartitions", 1) > 1 and (texts := _text_columns(frame, names)):
        for name, marks in tally(_find_marks, frame[texts], _joined_marks).items():
            check_one_mark(marks, name)


def _text_columns(frame: Rows, names: list[str]) -> list[str]:
    dtypes = meta_of(frame).dtypes
    return [name for name in names if not is_numeric(dtypes[name])]


def _count_codes(codes: Codes, block: pd.DataFrame) -> dict[str, int]:
    return (block.count() - blank_out(block, codes).count()).to_dict()


def _count_misfits(words: Codes, block: pd.DataFrame) -> dict[str, dict[str, int]]:
    """For each column, whether its other values fail to be numbers, and to be dates."""
    found = {}
    for name, column in blank_out(block, words).items():
        spellings = [each for each in to_categories(column)[1] if key_of(each)]
        found[name] = {
            "numbers": int(Numerals.from_texts(spellings) == Numerals.WORDS),
            "dates": int(not looks_like_date(pd.Series(spellings, dtype=TEXT)).all()),
        }
    return found


def _blanked(words: Codes, numbers: list[str], block: pd.DataFrame) -> pd.DataFrame:
    blanked = blank_out(block, words)
    for name in numbers:
        blanked[name] = as_written(blanked[name])
    blanked.attrs = block.attrs
    return blanked


def _find_marks(block: pd.DataFrame) -> dict[str, dict[str, str]]:
    return {name: decimal_marks(to_categories(column)[1]) for name, column in block.items()}


def _joined_marks(parts: list[dict[str, dict[str, str]]]) -> dict[str, dict[str, str]]:
    return {n: {mark: text for part in parts for mark, text in part[n].items()} for n in parts[0]}
