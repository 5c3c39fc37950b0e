"""Find test rows that equal a training row in every column, as one borrower's accounts do.

Coarse columns give such twins by chance. To tell how many, the columns are cut into two halves,
which are taken as independent: a row with a twins in one half and b in the other, among n training
rows, can expect a * b / n whole ones. That allows for any dependence within a half.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from loan_analytics.cluster.alignment import row_hashes
from loan_analytics.cluster.partitions import stream_objects, tally
from loan_analytics.errors import joined
from loan_analytics.evaluation.scored import ScoredLoans, count_scores
from loan_analytics.jobs.study.holdout import Column, Holdout
from loan_analytics.jobs.study.loading import Subset

_MOST_ROWS = 2**16  # test rows that are looked at, evenly spread
_LEAST_TWINS, _LEAST_SHARE = 10, 0.05  # beyond those of chance
_FAR_MORE = 3
_FEWEST_OF_EACH = 5


@dataclass(frozen=True, eq=False)
class Twins:
    share: float  # of the test rows
    by_chance: float
    others: ScoredLoans  # the test rows that have none, with each model's risks
    models: list[str]

    def batches(self, *models: str) -> Iterator[ScoredLoans]:
        scores = [self.others.scores[self.models.index(name)] for name in models]
        yield ScoredLoans(scores, self.others.labels, self.others.weights)

    @property
    def others_suffice(self) -> bool:
        return bool(np.bincount(self.others.labels, minlength=2).min() >= _FEWEST_OF_EACH)

    def warning(self) -> str:
        without = "Too few test rows have no twin for an AUC, so the simplest model is taken."
        if self.others_suffice:
            aucs = []
            for name in self.models:
                counts = count_scores(self.batches(name))
                low, high = counts.auc_interval()
                aucs.append(f"{counts.auc():.2f} for {name} ({low:.2f} to {high:.2f})")
            without = (
                f"On {len(self.others.labels):,} test rows with no twin, the AUC is "
                f"{joined(aucs)}, and the choice of model rests on those."
            )
        return (
            f"{self.share:.0%} of the test rows have a twin among the training rows, equal in "
            f"every column, where chance would give {self.by_chance:.0%}. Borrowers probably have "
            f"several rows, which flatters every AUC shown. {without} Keep a borrower's rows "
            "together with --group COLUMN, or remove the repeats."
        )


def find_twins(
    names: list[str], train: Subset, holdout: Holdout, risks: dict[str, Column], sizes: pd.Series
) -> Twins | None:
    """None, unless they are far more than chance would give. `sizes` are each side's rows."""
    if len(names) < 2:
        return None
    stride = -(-int(sizes["test"]) // _MOST_ROWS)
    parts = list(stream_objects(partial(_hashes, stride), lambda: holdout.rows[names]))
    sought = np.hstack(parts)
    whole, first, second = tally(partial(_count_matches, sought), train[names])
    by_chance = -np.expm1(-first * second / sizes["training"]).sum()
    twins, rows = np.count_nonzero(whole), len(whole)
    if twins < _FAR_MORE * by_chance or twins - by_chance < max(_LEAST_TWINS, _LEAST_SHARE * rows):
        return None
    others = holdout.sample(stride, *risks.values()).where(whole == 0).without_zero_weights()
    return Twins(twins / rows, by_chance / rows, others, list(risks))


def _hashes(stride: int, block: pd.DataFrame) -> np.ndarray:
    """A line for the whole of each row, and one for each half."""
    rows, middle = block.iloc[::stride], block.shape[1] // 2
    first, second = row_hashes(rows.iloc[:, :middle]), row_hashes(rows.iloc[:, middle:])
    return np.array([pd.util.hash_array(first) ^ second, first, second])


def _count_matches(sought: np.ndarray, block: pd.DataFrame) -> np.ndarray:
    """How many of the block's rows share each of these hashes."""
    lines = zip(_hashes(1, block), sought, strict=True)
    return np.array(
        [pd.Series(own).value_counts().reindex(line, fill_value=0) for own, line in lines], float
    )
