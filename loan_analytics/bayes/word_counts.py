"""Counts grouped by label and word, and the naive Bayes model that follows from them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import coo_array, csr_array

from loan_analytics.bayes.tokens import BagOfWords, occurrences, tokenise
from loan_analytics.cluster.computing import concat_filled
from loan_analytics.core.columns import LABEL
from loan_analytics.counts.labels import class_codes, count_classes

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
        """With labels as in `classes` and words sorted, whatever order they were met in."""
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
        """ln P(document, label), as documents × labels."""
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
    step = max(1, min(_SLICE_DOCUMENTS, len(texts) * _SLICE_BYTES // size + 1))
    return (slice(start, start + step) for start in range(0, len(texts) or 1, step))
