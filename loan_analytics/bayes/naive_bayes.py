"""`NaiveBayes`."""

from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array
from scipy.special import logsumexp
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from loan_analytics.bayes.word_counts import (
    TOKENS,
    WordCounts,
    WordModel,
    count_block,
    occurrences,
    probabilities,
    whole_words,
)
from loan_analytics.cluster.computing import share
from loan_analytics.cluster.partitions import Rows, is_lazy, map_blocks, meta_of, tally
from loan_analytics.core.errors import InputError, check_between, check_choice
from loan_analytics.core.progress import step
from loan_analytics.core.values import TEXT, spell
from loan_analytics.counts.labels import sorted_classes
from loan_analytics.estimators.base import options_of, with_labels
from loan_analytics.models.risk_model import Classifier
from loan_analytics.reading.cells import to_pandas


class NaiveBayes(Classifier, ClassifierMixin, BaseEstimator):
    """Multinomial naive Bayes on texts. The defaults equal CountVectorizer with MultinomialNB.

    Parameters
    ----------
    alpha : float, default 1.0
        Additive smoothing: P(word | label) = (count + alpha) / (words under the label + alpha * V).
    tokens : {"words", "commas", "characters"}, default "words"
        What counts as a word: two or more letters or digits, in lower case; what stands between
        commas; or single characters and pairs, as for Chinese.
    prior : {"documents", "words", "uniform"}, default "documents"
        A label's prior is its share of the documents, its share of the words, or the same for all.
    unknown : {"ignore", "smooth"}, default "ignore"
        Whether a word that training never saw is left out, or smoothed as one with a count of 0.

    Attributes
    ----------
    classes_ : np.ndarray
        The labels, sorted.
    words_per_label_ : pd.Series
        The number of words under each label.
    vocabulary_size_ : int
        V, the number of distinct words.

    Examples
    --------
    >>> model = NaiveBayes().fit(["paid early", "paid late"], ["good", "bad"])
    >>> model.predict(["late again"]).tolist()
    ['bad']
    """

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        tokens: str = "words",
        prior: str = "documents",
        unknown: str = "ignore",
    ) -> None:
        self.alpha = alpha
        self.tokens = tokens
        self.prior = prior
        self.unknown = unknown

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        return tags

    def fit(self, texts: Any, labels: Any) -> Self:
        """Count the words under each label, in one pass.

        Parameters
        ----------
        texts : pd.Series | dd.Series | list[str]
            One text for each document. A blank has no words.
        labels : pd.Series | dd.Series | array-like
            Each document's label.

        Returns
        -------
        NaiveBayes
            Itself, fitted.

        Examples
        --------
        >>> NaiveBayes().fit(["paid early", "paid late"], ["good", "bad"]).vocabulary_size_
        3
        """
        self._check_options()
        rows = with_labels(_as_series(texts).to_frame("text"), labels)
        with step("Counting words"):
            counts = tally(partial(count_block, self.tokens), rows)
        classes = sorted_classes(counts.documents)
        if not len(counts.words):
            others = " or ".join(repr(other) for other in TOKENS if other != self.tokens)
            raise InputError(
                f"The vocabulary is empty: tokens={self.tokens!r} finds no word in the texts. "
                f"Try `tokens` of {others}."
            )
        self._set_counts(classes, counts.in_order(classes))
        return self

    def word_probabilities(self) -> pd.DataFrame:
        """Give P(word | label) for every pair that occurs in training.

        Returns
        -------
        pd.DataFrame
            `label`, `word`, `count` and `probability`. Each label ends with a row whose word is
            blank: the probability of a word absent from it.

        Examples
        --------
        >>> model = NaiveBayes().fit(["paid early", "paid late"], ["good", "bad"])
        >>> model.word_probabilities().head(2)
          label  word  count  probability
        0   bad  late      1          0.4
        1   bad  paid      1          0.4
        """
        check_is_fitted(self)
        pairs, labels = self._counts.pairs.tocoo(), np.arange(len(self.classes_))
        rows = np.append(pairs.row, labels)
        order = np.argsort(rows, kind="stable")
        rows, counts = rows[order], np.append(pairs.data, 0 * labels)[order]
        places = np.append(pairs.col, np.full(len(labels), -1))[order]
        alpha = self._fitted_with.alpha
        denominators = self.words_per_label_.to_numpy() + alpha * self.vocabulary_size_
        return pd.DataFrame(
            {
                "label": self.words_per_label_.index.take(rows),
                "word": to_pandas(self._counts.words.take(pa.array(places, mask=places < 0)), TEXT),
                "count": counts.astype(np.int64),
                "probability": (counts + alpha) / denominators[rows],
            }
        )

    def _probabilities(self, X: Any) -> Rows:
        texts, model = _as_series(X), self._model()
        kernel = partial(probabilities, self._fitted_with.tokens, self._class_names)
        if not is_lazy(texts):
            return kernel(texts, model)
        meta = pd.DataFrame(index=meta_of(texts).index, columns=self._class_names, dtype=float)
        return map_blocks(kernel, texts, share(model), meta=meta)

    def _model(self) -> WordModel:
        check_is_fitted(self)
        options = self._fitted_with
        return WordModel.from_counts(self._counts, options.alpha, options.prior, options.unknown)

    def _check_options(self) -> None:
        check_between("alpha", self.alpha, 0)
        check_choice("tokens", self.tokens, TOKENS)
        check_choice("prior", self.prior, ["documents", "words", "uniform"])
        check_choice("unknown", self.unknown, ["ignore", "smooth"])

    def _set_counts(self, classes: np.ndarray, counts: WordCounts) -> None:
        self.classes_, self._counts, self._fitted_with = classes, counts, options_of(self)
        labels = pd.Index(classes.tolist(), name="label")
        self.words_per_label_ = pd.Series(counts.words_per_label(), labels, np.int64, "words")
        self.vocabulary_size_ = len(counts.words)

    def _state(self) -> dict[str, Any]:
        pairs = self._counts.pairs
        return {
            "classes": self.classes_,
            "documents": self._counts.documents.to_numpy(),
            "words": self._counts.words.to_numpy(zero_copy_only=False),
            "label_starts": pairs.indptr,
            "word_numbers": pairs.indices,
            "counts": pairs.data,
        }

    def _restore(self, state: dict[str, Any]) -> None:
        self._check_options()
        classes, words = state["classes"], pa.array(state["words"], pa.large_string())
        entries = (state["counts"].astype(float), state["word_numbers"], state["label_starts"])
        pairs = csr_array(entries, shape=(len(classes), len(words)))
        pairs.check_format(full_check=True)
        documents = pd.Series(state["documents"], pd.Index(classes.tolist(), dtype=object))
        self._set_counts(classes, WordCounts(documents, words, pairs))


def _as_series(texts: Any) -> Rows:
    if isinstance(texts, str) or getattr(texts, "ndim", 1) != 1:
        raise InputError("Give the texts as one column or a list, such as documents['text'].")
    if is_lazy(texts) or isinstance(texts, pd.Series):
        return texts
    return pd.Series(list(texts), dtype=object)


# The log-odds of single words, by a fitted `NaiveBayes`.

_CELLS = 2**22


def commonest_label(model: NaiveBayes) -> str:
    """Give the training documents' commonest label: the verdict before any word is seen."""
    return spell(model._counts.documents.idxmax())


def word_verdicts(model: NaiveBayes, further_words: pa.Array) -> pd.DataFrame:
    """Give the label that each word alone would get, and its log-odds against all the others."""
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
    """List each label's words that are likeliest under it, against all the others together."""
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
