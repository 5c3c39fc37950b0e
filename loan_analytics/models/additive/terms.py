"""The block steps of models whose log-odds are a sum with one term for each column's bin."""

import numpy as np
import pandas as pd
from scipy.special import expit

from loan_analytics.binning.bins import Bins, look_up
from loan_analytics.columns import TEXT

REASONS = [f"reason_{rank}" for rank in range(1, 5)]


def add_terms(
    start: float, bins: list[Bins], tables: list[np.ndarray], block: pd.DataFrame
) -> np.ndarray:
    """Adds column by column, so that a row gets the same bits alone as in a batch."""
    total = np.full(len(block), start)
    for column, table in zip(bins, tables, strict=True):
        total += table[column.assign(block[column.name])] if np.ptp(table) else table[0]
    return total


def probabilities(
    names: list[str], intercept: float, bins: list[Bins], tables: list[np.ndarray],
    block: pd.DataFrame,
) -> pd.DataFrame:  # fmt: skip
    risk = expit(add_terms(intercept, bins, tables, block))
    return pd.DataFrame(np.column_stack([1 - risk, risk]), index=block.index, columns=names)


def reasons(bins: list[Bins], losses: list[np.ndarray], block: pd.DataFrame) -> pd.DataFrame:
    """The columns on which each row lost most points, worst first."""
    lost = look_up(bins, losses, block).to_numpy(copy=True)
    names = pd.array([column.name for column in bins], dtype=TEXT)
    rows, found = np.arange(len(block)), {}
    for reason in REASONS:
        worst = lost.argmax(axis=1)
        found[reason] = names.take(np.where(lost[rows, worst] > 1e-9, worst, -1), allow_fill=True)
        lost[rows, worst] = 0
    return pd.DataFrame(found, index=block.index)
