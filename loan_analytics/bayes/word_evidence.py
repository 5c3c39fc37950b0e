"""The log-odds of single words, by a fitted `NaiveBayes`."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import logsumexp

from loan_analytics.bayes.naive_bayes import NaiveBayes
from loan_analytics.bayes.tokens import occurrences, whole_words
from loan_analytics.core.values import TEXT, spell
from loan_analytics.reading.cells import to_pandas

_CELLS = 2**22


def commonest_label(model: NaiveBayes) -> str:
    """Among the training documents: the verdict before any word is seen."""
    return spell(model._counts.documents.idxmax())


def word_verdicts(model: NaiveBayes, further_words: pa.Array) -> pd.DataFrame:
    """The label that each word alone would get, and its log-odds against all the others."""
    known = model._model()
    words = pc.unique(pa.concat_arrays([further_words, known.words]))
    step = max(1, _CELLS // len(model.classes_))
    chosen, log_odds = np.empty(len(words), int), np.empty(len(words))
    for start in range(0, len(words), step):
        part = slice(start, start + step)
        rows = np.arange(len(words[part]))
        alone = occurrences(rows, np.arange(len(rows) + 1), len(rows))
        joint = known.log_joint(whole_words(alone, words[part]))
        chosen[part] = joint.argmax(axis=1)
        best = joint[rows, chosen[part]]
        joint[rows, chosen[part]] = -np.inf
        log_odds[part] = best - logsumexp(joint, axis=1)
    return pd.DataFrame(
        {"word": to_pandas(words, TEXT), "label": model.classes_[chosen], "log_odds": log_odds}
    )


def telling_words(model: NaiveBayes, most: int) -> dict[str, list[str]]:
    """Each label's words that are likeliest under it, against under all the others together."""
    counts, found = model._counts, {}
    totals, everywhere = counts.words_per_label(), counts.pairs.sum(axis=0)
    alpha = model._fitted_with.alpha
    smoothing = alpha * len(counts.words)
    for row, label in enumerate(model._class_names):
        own = counts.pairs[[row]]
        inside = (own.data + alpha) / (totals[row] + smoothing)
        outside = (everywhere[own.indices] - own.data + alpha) / (
            totals.sum() - totals[row] + smoothing
        )
        order = np.argsort(outside / inside, kind="stable")[:most]
        found[label] = counts.words.take(
            own.indices[order[inside[order] > outside[order]]]
        ).to_pylist()
    return found
