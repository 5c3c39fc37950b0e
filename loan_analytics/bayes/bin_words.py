"""The block steps of `BinnedBayes`, in which each `column=bin` is a word."""

import numpy as np
import pandas as pd
import pyarrow as pa

from loan_analytics.bayes.tokens import occurrences, whole_words
from loan_analytics.bayes.word_counts import WordCounts
from loan_analytics.core.columns import LABEL
from loan_analytics.models.binned_rows import bin_numbers
from loan_analytics.split.hashing import draws

FOLDS = 5
_FOLD = "__fold__"
_FOLD_SEED = 0xF01D


def as_words(
    kept: list[int], firsts: np.ndarray, block: pd.DataFrame, positions: np.ndarray
) -> pd.DataFrame:
    """Each row's word numbers, its label and its fold. `firsts` is each column's first word."""
    numbers = block.iloc[:, kept].to_numpy(dtype=np.int32) + firsts.astype(np.int32)
    words = pd.DataFrame(numbers, index=block.index, columns=block.columns[kept])
    folds = (draws(positions, _FOLD_SEED) * FOLDS).astype(np.int8)
    return words.assign(**{LABEL: block[LABEL].to_numpy(), _FOLD: folds})


def count_by_fold(words: pa.Array, block: pd.DataFrame) -> WordCounts:
    """Counts under the label 2 * fold + outcome."""
    numbers = bin_numbers(block, block.shape[1] - 2).T
    starts = np.arange(len(block) + 1) * numbers.shape[1]
    bag = whole_words(occurrences(numbers.ravel(), starts, len(words)), words)
    return WordCounts.from_bag(bag, 2 * block[_FOLD] + block[LABEL])


def held_out_evidence(tables: np.ndarray, block: pd.DataFrame) -> np.ndarray:
    """Each row's summed log-odds, from the table that was counted without its fold."""
    folds = block[_FOLD].to_numpy()
    return tables[folds, bin_numbers(block, block.shape[1] - 2)].sum(axis=0)
