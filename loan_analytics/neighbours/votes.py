"""The block steps of the kNN models: from neighbours to class shares, risks and past loans."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from loan_analytics.core.columns import LABEL, POSITION
from loan_analytics.neighbours.search import as_pairs
from loan_analytics.neighbours.shards import compact_columns
from loan_analytics.split.hashing import draws


def training_block(block: pd.DataFrame) -> tuple[list[np.ndarray], pd.Series]:
    return compact_columns(block.drop(columns=LABEL)), block[LABEL].reset_index(drop=True)


def class_shares(
    names: list[str], by_distance: bool, index: pd.Index, distances: np.ndarray, rows: np.ndarray,
    labels: np.ndarray,
) -> pd.DataFrame:  # fmt: skip
    weights = None
    if by_distance:
        # Where some neighbours coincide with the query, they alone vote.
        coincide = distances == 0
        inverse = 1 / np.where(coincide, 1, distances)
        weights = np.where(coincide[:, :1], coincide, inverse).ravel()
    cells = (np.arange(len(rows))[:, None] * len(names) + labels[rows]).ravel()
    votes = np.bincount(cells, weights, len(rows) * len(names)).reshape(len(rows), len(names))
    return pd.DataFrame(votes / votes.sum(axis=1, keepdims=True), index=index, columns=names)


def defaults_among(
    ks: np.ndarray, index: pd.Index, _: np.ndarray, rows: np.ndarray, labels: np.ndarray
) -> pd.DataFrame:
    """The defaults among the nearest, for each number of neighbours."""
    return pd.DataFrame(np.cumsum(labels[rows], axis=1, dtype=np.int32)[:, ks - 1], index=index)


def neighbour_log_odds(defaults: np.ndarray, k: int) -> np.ndarray:
    return np.log((defaults + 0.5) / (k - defaults + 0.5))


def calibrated_risk(
    names: list[str], calibration: np.ndarray, index: pd.Index, _: np.ndarray, rows: np.ndarray,
    labels: np.ndarray,
) -> pd.DataFrame:  # fmt: skip
    k = rows.shape[1]
    risk = expit(calibration[0] + calibration[1] * neighbour_log_odds(np.arange(k + 1), k))[
        labels[rows].sum(1)
    ]
    return pd.DataFrame(np.column_stack([1 - risk, risk]), index=index, columns=names)


def past_loans(
    index: pd.Index, distances: np.ndarray, rows: np.ndarray, loans: Any
) -> pd.DataFrame:
    pairs = as_pairs(index, distances, rows, None)[["rank", "distance"]]
    return pd.concat([pairs, loans.iloc[rows.ravel()].set_axis(pairs.index)], axis=1)


def bernoulli_sample(
    share: float, seed: int, block: pd.DataFrame, positions: np.ndarray
) -> pd.DataFrame:
    kept = draws(positions, seed) < share
    return block[kept].assign(**{POSITION: positions[kept]})
