"""`BinnedBayes`."""

from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array
from sklearn.base import BaseEstimator, ClassifierMixin

from loan_analytics.bayes.word_counts import (
    FOLDS,
    WordCounts,
    as_words,
    count_by_fold,
    held_out_evidence,
)
from loan_analytics.binning.bins import BinnedColumn, woe_under_rule
from loan_analytics.cluster.alignment import with_positions
from loan_analytics.cluster.computing import persist
from loan_analytics.cluster.partitions import is_lazy, meta_of, tally
from loan_analytics.evaluation.risk_counts import RiskCounts
from loan_analytics.models.binned_rows import NO_LINK, BinnedRows, fit_platt
from loan_analytics.models.risk_model import AdditiveEstimator

LEAST_INFORMATION = 0.01
MOST_CORRELATION = 0.6


class BinnedBayes(AdditiveEstimator, ClassifierMixin, BaseEstimator):
    """Naive Bayes with each `column=bin` as a word, calibrated on rows that it did not count.

    It leaves out columns that tell little, and any that largely repeats a stronger one.

    Parameters
    ----------
    edges : dict, optional
        Column to the numbers at which its bins start, in place of learnt ones.
    special_codes : dict, optional
        Column to the value or values that get a bin of their own, such as 999 for "unknown".
    rules : dict, optional
        Column to its rules, such as ``{"trend": "rising"}``, as for `WoEBinner`.

    Attributes
    ----------
    classes_ : np.ndarray
        The label of repaid loans, and then that of defaults, which is the later in sorted order.
    feature_names_in_ : np.ndarray
        The training columns, if they had names.
    information_values_ : pd.Series
        Each column's information value.

    Examples
    --------
    >>> import pandas as pd
    >>> loans = pd.DataFrame({"home": ["own"] * 100 + ["rent"] * 100})
    >>> model = BinnedBayes().fit(loans, [1] * 10 + [0] * 90 + [1] * 40 + [0] * 60)
    >>> model.predict_proba(pd.DataFrame({"home": ["own", "rent"]}))[:, 1].round(1).tolist()
    [0.1, 0.4]
    """

    def __init__(
        self,
        *,
        edges: dict[str, Any] | None = None,
        special_codes: dict[str, Any] | None = None,
        rules: dict[str, Any] | None = None,
    ) -> None:
        self.edges = edges
        self.special_codes = special_codes
        self.rules = rules

    def _learn(self, rows: BinnedRows) -> RiskCounts:
        intercept, slope = rows.prior_log_odds, 0.0
        kept, passed_over = _distinct_columns(rows)
        if kept:
            columns = [rows.used[place] for place in kept]
            words = [f"{c.bins.name}={number}" for c in columns for number in range(len(c.bins))]
            vocabulary = pa.array(words, pa.large_string())
            firsts = np.cumsum([0, *(len(column.bins) for column in columns)])
            spell = partial(as_words, kept, firsts[:-1])
            documents = with_positions(spell, rows.codes, spell(meta_of(rows.codes), np.arange(0)))
            documents = persist(documents)[0] if is_lazy(documents) else documents

            counts = tally(partial(count_by_fold, vocabulary), documents)
            held_out = np.array([_log_odds(columns, counts, fold) for fold in range(FOLDS)])
            evidence = partial(held_out_evidence, held_out)
            intercept, slope = fit_platt(documents, evidence, rows.prior_log_odds)
        if not slope:
            passed_over |= {rows.used[place].bins.name: NO_LINK for place in kept}
        self._exclusion_reasons |= passed_over
        self._sum = rows.sum_of(intercept, dict.fromkeys(kept, slope))
        return rows.count_risks(self._sum)


def _distinct_columns(rows: BinnedRows) -> tuple[list[int], dict[str, str]]:
    """List the places, strongest first, and say why each other place is passed over."""
    correlated = np.abs(rows.correlations) > MOST_CORRELATION
    information = np.array([column.iv.sum() for column in rows.used])
    names = [column.bins.name for column in rows.used]
    kept, exclusion_reasons = rows.kept, {}
    for place in np.argsort(-information, kind="stable").tolist():
        if place in kept:
            continue
        if twins := [other for other in kept if correlated[place, other]]:
            exclusion_reasons[names[place]] = f"nearly repeats {names[twins[0]]}"
        elif kept and information[place] < LEAST_INFORMATION:
            exclusion_reasons[names[place]] = "tells too little"
        else:
            kept.append(place)
    return kept, exclusion_reasons


def _log_odds(columns: list[BinnedColumn], counts: WordCounts, without: int) -> np.ndarray:
    """Give ln P(word | default) - ln P(word | repaid), under the rules, without one fold."""
    folds, outcomes = np.divmod(counts.documents.index.to_numpy(dtype=int), 2)
    pooling = np.array([(outcomes == outcome) & (folds != without) for outcome in (0, 1)], float)
    pairs = (csr_array(pooling) @ counts.pairs).toarray().T
    parts = np.split(pairs, np.cumsum([len(column.bins) for column in columns])[:-1])
    return -np.concatenate(
        [
            woe_under_rule(c.bins, c.rule, own) + c.shrinkage
            for c, own in zip(columns, parts, strict=True)
        ]
    )
