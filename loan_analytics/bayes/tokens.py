"""Cut texts into words with Arrow kernels."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from loan_analytics.core.values import TEXT

TOKENS = ["words", "commas", "characters"]
_CODE_BITS = 21
_WHITESPACE = r"[\s\pZ\x0b\x1c-\x1f\x85]"


@dataclass(frozen=True, eq=False)
class BagOfWords:
    """The document-term matrix, as the product `pieces @ piece_words`.

    Texts are first cut cheaply into pieces. The costly work then falls on distinct pieces alone.
    """

    pieces: csr_array  # documents × distinct pieces
    piece_words: csr_array  # distinct pieces × words
    words: pa.Array


def tokenise(texts: pd.Series, tokens: str) -> BagOfWords:
    text = pa.array(texts.astype(TEXT), pa.large_string()).fill_null("")
    if isinstance(text, pa.ChunkedArray):
        text = text.combine_chunks()
    if tokens == "characters":
        return _characters(text)
    split = pc.split_pattern(text, ",") if tokens == "commas" else pc.ascii_split_whitespace(text)
    pieces = split.values.dictionary_encode()
    if tokens == "commas":
        inner = pc.split_pattern(pieces.dictionary, "，")
        words, min_length = pc.utf8_trim_whitespace(inner.values), 1
    else:  # as the pattern \b\w\w+\b
        inner = pc.split_pattern_regex(_lower(pieces.dictionary), r"[^\pL\pN_]+")
        words, min_length = inner.values, 2
    kept = pc.utf8_length(words).to_numpy() >= min_length
    words = words.filter(kept).dictionary_encode()
    starts = np.append(0, np.cumsum(kept))[inner.offsets.to_numpy()]
    return BagOfWords(
        occurrences(pieces.indices.to_numpy(), split.offsets.to_numpy(), len(pieces.dictionary)),
        occurrences(words.indices.to_numpy(), starts, len(words.dictionary)),
        words.dictionary,
    )


def occurrences(columns: np.ndarray, starts: np.ndarray, width: int) -> csr_array:
    """A matrix with a 1 for each entry; repeats add up in any product."""
    return csr_array((np.ones(len(columns)), columns, starts), shape=(len(starts) - 1, width))


def whole_words(pieces: csr_array, words: pa.Array) -> BagOfWords:
    """A bag whose pieces are its words."""
    size = len(words)
    return BagOfWords(pieces, occurrences(np.arange(size), np.arange(size + 1), size), words)


def _lower(text: pa.Array) -> pa.Array:
    """As `str.lower`, which differs from Arrow on a dotted capital I and on a final sigma."""
    special = pc.match_substring_regex(text, "[İΣ]")
    by_python = pa.array([each.lower() for each in text.filter(special).to_pylist()], text.type)
    return pc.replace_with_mask(pc.utf8_lower(text), special, by_python)


def _characters(text: pa.Array) -> BagOfWords:
    """Single characters and pairs, as CountVectorizer(analyzer="char", ngram_range=(1, 2))."""
    text = pc.replace_substring_regex(_lower(text), f"{_WHITESPACE}{{2,}}", " ")
    text = pc.if_else(pc.utf8_is_space(text), "", text)
    lengths = pc.utf8_length(text).to_numpy()
    joined = "".join(text.to_pylist()).encode("utf-32-le")
    points = np.frombuffer(joined, "<u4").astype(np.int64) + 1
    ends = np.cumsum(lengths)
    keys = np.column_stack([points, points | (np.roll(points, -1) << _CODE_BITS)])
    kept = np.ones(keys.shape, bool)
    kept[ends[lengths > 0] - 1, 1] = False  # no pair spans two documents
    encoded = pa.array(keys[kept]).dictionary_encode()
    distinct = encoded.dictionary.to_numpy()
    letters = np.column_stack([distinct % 2**_CODE_BITS, distinct >> _CODE_BITS])
    # NumPy would take U+0000 for padding, so it reads as U+FFFD.
    letters = np.where(letters == 1, 0xFFFD, np.maximum(letters - 1, 0)).astype("<u4")
    words = pa.array(letters.view("<U2").ravel()).cast(pa.large_string()).dictionary_encode()
    starts = np.append(0, np.cumsum(np.maximum(2 * lengths - 1, 0)))
    columns = words.indices.to_numpy()[encoded.indices.to_numpy()]
    return whole_words(occurrences(columns, starts, len(words.dictionary)), words.dictionary)
