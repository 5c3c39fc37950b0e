"""Accuracy and F1 for any number of labels, from counts of (label, prediction) pairs."""

from dataclasses import dataclass

import pandas as pd

from loan_analytics.core.errors import InputError
from loan_analytics.core.values import to_text


@dataclass(frozen=True)
class ClassificationScores:
    """How predictions compare with known labels."""

    documents: int
    accuracy: float
    majority_label: str  # of the training documents
    baseline_accuracy: float  # of always answering that
    f1: pd.Series  # for each label

    @classmethod
    def from_pairs(cls, pairs: pd.Series, majority_label: str) -> "ClassificationScores":
        if not pairs.sum():
            raise InputError("There is no labelled document to test on. Use a larger --test-size.")
        actual, called = (pairs.groupby(level=level).sum() for level in (0, 1))
        right = pairs[[label == guess for label, guess in pairs.index]].droplevel(1)
        return cls(
            documents=int(pairs.sum()),
            accuracy=right.sum() / pairs.sum(),
            majority_label=majority_label,
            baseline_accuracy=actual.get(majority_label, 0) / pairs.sum(),
            f1=(2 * right).div(actual.add(called, fill_value=0), fill_value=0),
        )


def count_pairs(block: pd.DataFrame) -> pd.Series:
    texts = {name: to_text(column).array for name, column in block.items()}
    return pd.DataFrame(texts).groupby(["label", "predicted"]).size()
