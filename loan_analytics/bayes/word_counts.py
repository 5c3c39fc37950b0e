"""Cut texts and binned rows into words, count them by label, and fit naive Bayes on the counts."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import coo_array, csr_array

from loan_analytics.cluster.computing import concat_filled
from loan_analytics.core.columns import LABEL
from loan_analytics.core.values import TEXT
from loan_analytics.counts.labels import class_codes, count_classes
from loan_analytics.models.binned_rows import bin_numbers
from loan_analytics.split import draws

# Cut texts into words with Arrow kernels.

TOKENS = ["words", "commas", "characters"]
_CODE_BITS = 21
_COMPILED_FROM_BYTES = 2**22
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
    numbers, firsts, pieces = _cut(text, tokens == "commas")
    if tokens == "commas":
        inner = pc.split_pattern(pieces, "，")
        words, min_length = pc.utf8_trim_whitespace(inner.values), 1
    else:  # as the pattern \b\w\w+\b
        inner = pc.split_pattern_regex(_lower(pieces), r"[^\pL\pN_]+")
        words, min_length = inner.values, 2
    kept = pc.utf8_length(words).to_numpy() >= min_length
    words = words.filter(kept).dictionary_encode()
    starts = np.append(0, np.cumsum(kept))[inner.offsets.to_numpy()]
    return BagOfWords(
        occurrences(numbers, firsts, len(pieces)),
        occurrences(words.indices.to_numpy(), starts, len(words.dictionary)),
        words.dictionary,
    )


def _cut(text: pa.Array, at_commas: bool) -> tuple[np.ndarray, np.ndarray, pa.Array]:
    if text.nbytes >= _COMPILED_FROM_BYTES:
        from loan_analytics.bayes.pieces import numbered_pieces

        return numbered_pieces(text, b"," if at_commas else b" \t\n\r")
    split = pc.split_pattern(text, ",") if at_commas else pc.ascii_split_whitespace(text)
    pieces = split.values.dictionary_encode()
    return pieces.indices.to_numpy(), split.offsets.to_numpy(), pieces.dictionary


def occurrences(columns: np.ndarray, starts: np.ndarray, width: int) -> csr_array:
    """Make a matrix with a 1 for each entry, so that repeats add up in any product."""
    return csr_array((np.ones(len(columns)), columns, starts), shape=(len(starts) - 1, width))


def whole_words(pieces: csr_array, words: pa.Array) -> BagOfWords:
    """Make a bag whose pieces are its words."""
    size = len(words)
    return BagOfWords(pieces, occurrences(np.arange(size), np.arange(size + 1), size), words)


def _lower(text: pa.Array) -> pa.Array:
    """Lower the case as `str.lower` does. Arrow differs on a dotted capital I and a final sigma."""
    special = pc.match_substring_regex(text, "[İΣ]")
    by_python = pa.array([each.lower() for each in text.filter(special).to_pylist()], text.type)
    return pc.replace_with_mask(pc.utf8_lower(text), special, by_python)


def _characters(text: pa.Array) -> BagOfWords:
    """Cut texts into characters and pairs, as CountVectorizer's "char" analyzer does."""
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


_SLICE_BYTES = 2**23
_SLICE_DOCUMENTS = 200_000
_DENSE_CELLS = 2**23


@dataclass(frozen=True, eq=False)
class WordCounts:
    """Sparse: memory follows the (label, word) pairs that occur."""

    documents: pd.Series  # label to count
    words: pa.Array
    pairs: csr_array  # labels × words

    @classmethod
    def from_bag(cls, bag: BagOfWords, labels: pd.Series) -> "WordCounts":
        documents = count_classes(labels)
        codes = class_codes(labels, documents.index.to_numpy())
        by_label = occurrences(codes, np.arange(len(codes) + 1, dtype=np.int32), len(documents))
        return cls(documents, bag.words, by_label.T.tocsr() @ bag.pieces @ bag.piece_words)

    @classmethod
    def merged(cls, parts: list["WordCounts"]) -> "WordCounts":
        words = pa.concat_arrays([part.words for part in parts]).dictionary_encode()
        stacked = concat_filled([part.documents for part in parts])
        documents = stacked.groupby(level=0, sort=False).sum()
        places = np.split(words.indices.to_numpy(), np.cumsum([len(p.words) for p in parts]))
        entries = []
        for part, word_places in zip(parts, places, strict=False):
            own = part.pairs.tocoo()
            label_places = documents.index.get_indexer(part.documents.index).astype(np.int32)
            entries.append((own.data, label_places[own.row], word_places[own.col]))
        counts, rows, columns = map(np.concatenate, zip(*entries, strict=True))
        shape = (len(documents), len(words.dictionary))
        return cls(documents, words.dictionary, coo_array((counts, (rows, columns)), shape).tocsr())

    def in_order(self, classes: np.ndarray) -> "WordCounts":
        """Put the labels in the order of `classes` and sort the words, however they were met."""
        rows = self.documents.index.get_indexer(pd.Index(classes.tolist(), dtype=object))
        order = pc.array_sort_indices(self.words).to_numpy().astype(np.int64)
        pairs = self.pairs[rows][:, order]
        pairs.sort_indices()
        return WordCounts(self.documents.iloc[rows], self.words.take(order), pairs)

    def words_per_label(self) -> np.ndarray:
        return self.pairs.sum(axis=1)


@dataclass(frozen=True, eq=False)
class WordModel:
    """ln P(word | label) is `log_absent`, plus `log_ratios` where the pair occurs."""

    words: pa.Array
    log_ratios: csr_array  # words × labels
    log_absent: np.ndarray  # ln P(word | label) for a count of 0
    log_prior: np.ndarray
    smooth_unknown: bool

    @classmethod
    def from_counts(cls, counts: WordCounts, alpha: float, prior: str, unknown: str) -> "WordModel":
        totals = counts.words_per_label()
        shares = {"documents": counts.documents, "words": totals, "uniform": np.ones(len(totals))}
        weights = np.asarray(shares[prior], dtype=float)
        log_ratios = counts.pairs.T.tocsr(copy=True)
        log_ratios.data = np.log1p(log_ratios.data / alpha)
        with np.errstate(divide="ignore"):
            log_prior = np.log(weights / weights.sum())
        log_absent = np.log(alpha / (totals + alpha * len(counts.words)))
        return cls(counts.words, log_ratios, log_absent, log_prior, unknown == "smooth")

    def __sizeof__(self) -> int:
        return self.words.nbytes + 12 * self.log_ratios.nnz

    def log_joint(self, bag: BagOfWords) -> np.ndarray:
        """Give ln P(document, label), as documents × labels."""
        places = pc.index_in(bag.words, self.words)
        known = places.is_valid().to_numpy(zero_copy_only=False)
        starts = np.append(0, np.cumsum(known))
        per_piece = bag.piece_words @ occurrences(
            places.drop_null().to_numpy(), starts, len(self.words)
        )
        log_ratios = per_piece @ self.log_ratios
        if log_ratios.shape[0] * log_ratios.shape[1] <= _DENSE_CELLS:
            joint = bag.pieces @ log_ratios.toarray()
        else:
            joint = (bag.pieces @ log_ratios).toarray()
        lengths = bag.pieces @ (bag.piece_words if self.smooth_unknown else per_piece).sum(axis=1)
        joint += np.outer(lengths, self.log_absent)
        joint += self.log_prior
        return joint


def count_block(tokens: str, block: pd.DataFrame) -> WordCounts:
    return WordCounts.merged(
        [
            WordCounts.from_bag(tokenise(block["text"].iloc[part], tokens), block[LABEL].iloc[part])
            for part in _slices(block["text"])
        ]
    )


def probabilities(
    tokens: str, names: list[str], texts: pd.Series, model: WordModel
) -> pd.DataFrame:
    found = np.empty((len(texts), len(names)))
    for part in _slices(texts):
        joint = model.log_joint(tokenise(texts.iloc[part], tokens))
        joint -= joint.max(axis=1, keepdims=True)
        np.exp(joint, out=joint)
        np.divide(joint, joint.sum(axis=1, keepdims=True), out=found[part])
    return pd.DataFrame(found, index=texts.index, columns=names, copy=False)


def _slices(texts: pd.Series) -> Iterator[slice]:
    """Bound the memory that tokens take, however large the partition."""
    size = max(1, texts.memory_usage(index=False, deep=True))
    step = len(texts) // (1 + max(len(texts) // _SLICE_DOCUMENTS, size // _SLICE_BYTES)) + 1
    return (slice(start, start + step) for start in range(0, len(texts) or 1, step))


# The block steps of `BinnedBayes`, in which each `column=bin` is a word.

FOLDS = 5
_FOLD = "__fold__"
_FOLD_SEED = 0xF01D


def as_words(
    kept: list[int], firsts: np.ndarray, block: pd.DataFrame, positions: np.ndarray
) -> pd.DataFrame:
    """Give each row's word numbers, label and fold. `firsts` is each column's first word."""
    numbers = block.iloc[:, kept].to_numpy(dtype=np.int32) + firsts.astype(np.int32)
    words = pd.DataFrame(numbers, index=block.index, columns=block.columns[kept])
    folds = (draws(positions, _FOLD_SEED) * FOLDS).astype(np.int8)
    return words.assign(**{LABEL: block[LABEL].to_numpy(), _FOLD: folds})


def count_by_fold(words: pa.Array, block: pd.DataFrame) -> WordCounts:
    """Count the words under the label 2 * fold + outcome."""
    numbers = bin_numbers(block, block.shape[1] - 2).T
    starts = np.arange(len(block) + 1) * numbers.shape[1]
    bag = whole_words(occurrences(numbers.ravel(), starts, len(words)), words)
    return WordCounts.from_bag(bag, 2 * block[_FOLD] + block[LABEL])


def held_out_evidence(tables: np.ndarray, block: pd.DataFrame) -> np.ndarray:
    """Give each row's summed log-odds, from the table that was counted without its fold."""
    folds = block[_FOLD].to_numpy()
    return tables[folds, bin_numbers(block, block.shape[1] - 2)].sum(axis=0)
