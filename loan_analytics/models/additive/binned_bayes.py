"""`BinnedBayes`."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.sparse import csr_array

from loan_analytics.cluster.computing import persist
from loan_analytics.cluster.partitions import is_lazy, meta_of, tally, with_positions
from loan_analytics.evaluation.risk_counts import RiskCounts
from loan_analytics.models.additive.bin_words import (
    FOLDS,
    as_words,
    count_by_fold,
    held_out_evidence,
)
from loan_analytics.models.additive.model import AdditiveModel
from loan_analytics.models.binned_rows import BinnedRows
from loan_analytics.models.logistic import fit_line, newton_sums
from loan_analytics.models.text.word_counts import WordCounts, WordModel

LEAST_INFORMATION = 0.01
MOST_CORRELATION = 0.6


class BinnedBayes(AdditiveModel):
    """Naive Bayes with each `column=bin` as a word, calibrated on rows that it did not count.

    It leaves out columns that tell little, and any that largely repeats a stronger one.

    Parameters
    ----------
    edges, special_codes : as for `WoEBinner`.
    """

    def __init__(
        self, *, edges: dict[str, Any] | None = None, special_codes: dict[str, Any] | None = None
    ) -> None:
        self.edges = edges
        self.special_codes = special_codes

    def _learn(self, rows: BinnedRows) -> RiskCounts:
        intercept = rows.prior_log_odds
        tables = [np.zeros(len(bins)) for bins in rows.binning.bins]
        if kept := _distinct_columns(rows):
            bins = [rows.binning.bins[rows.used[place]] for place in kept]
            words = [f"{each.name}={number}" for each in bins for number in range(len(each))]
            vocabulary = pa.array(words, pa.large_string())
            firsts = np.cumsum([0, *map(len, bins)])
            spell = partial(as_words, kept, firsts[:-1])
            documents = with_positions(spell, rows.codes, spell(meta_of(rows.codes), np.arange(0)))
            documents = persist(documents)[0] if is_lazy(documents) else documents

            counts = tally(partial(count_by_fold, vocabulary), documents)
            held_out = np.array([_log_odds(counts, without=fold) for fold in range(FOLDS)])
            evidence = partial(held_out_evidence, held_out)
            intercept, slope = fit_line(documents, evidence, rows.prior_log_odds)
            own = np.split(slope * _log_odds(counts, without=None), firsts[1:-1])
            for place, table in zip(kept, own, strict=True):
                tables[rows.used[place]] = table
        self._sum = rows.sum_of(float(intercept), tables)
        return rows.count_risks(self._sum)


def _distinct_columns(rows: BinnedRows) -> list[int]:
    """Places in `rows.used`, strongest first."""
    # At zero, the Hessian holds the sums of products that correlations are made of.
    origin = np.zeros(len(rows.used) + 1)
    products = tally(partial(newton_sums, rows.design(), origin), rows.codes)[2]
    means = products[0, 1:] / products[0, 0]
    covariances = products[1:, 1:] / products[0, 0] - np.outer(means, means)
    spreads = np.sqrt(covariances.diagonal().clip(0))
    alike = np.abs(covariances) > MOST_CORRELATION * np.outer(spreads, spreads)
    information = rows.binning.information_values().to_numpy()[rows.used]
    kept: list[int] = []
    for place in np.argsort(-information, kind="stable").tolist():
        if (information[place] >= LEAST_INFORMATION or not kept) and not alike[place, kept].any():
            kept.append(place)
    return kept


def _log_odds(counts: WordCounts, without: int | None) -> np.ndarray:
    """ln P(word | default) - ln P(word | repaid), leaving one fold out. An unmet word gives 0."""
    folds, outcomes = np.divmod(counts.documents.index.to_numpy(dtype=int), 2)
    pooling = np.array([(outcomes == outcome) & (folds != without) for outcome in (0, 1)], float)
    pairs = csr_array(pooling) @ counts.pairs
    model = WordModel.of(
        WordCounts(pd.Series([1, 1]), counts.words, pairs), 1.0, "uniform", "ignore"
    )
    log_probabilities = model.boosts.toarray() + model.absent
    return np.where(pairs.sum(axis=0) > 0, log_probabilities[:, 1] - log_probabilities[:, 0], 0)
