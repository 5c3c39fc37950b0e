"""The test rows' outcomes and risks. The client keeps them on disk, and sees a batch at a time."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.cluster.computing import concat_filled, stream
from loan_analytics.cluster.partitions import stream_objects
from loan_analytics.core.spool import Spool
from loan_analytics.evaluation.scored import ScoredLoans
from loan_analytics.models.fitted import Fitted
from loan_analytics.study.counting import ColumnRoles
from loan_analytics.study.loading import Subset

BATCH_ROWS = 2**19

Column = Spool[np.ndarray]  # an array for each partition of the test rows


@dataclass(frozen=True, eq=False)
class Holdout:
    rows: Subset
    roles: ColumnRoles
    outcomes: Spool[pd.DataFrame]  # what `roles` reads, under each row's id

    @classmethod
    def from_rows(cls, rows: Subset, roles: ColumnRoles) -> "Holdout":
        return cls(rows, roles, Spool(stream(lambda: roles.narrowed(rows))))

    def risks(self, model: Fitted) -> Column:
        predict = partial(model.risks, self.rows[model.inputs.columns or [self.roles.target]])
        return Spool(block.to_numpy() for block in stream(predict))

    def column(self, function: Callable[[pd.Series], np.ndarray], name: str) -> Column:
        return Spool(stream_objects(function, lambda: self.rows[name]))

    def batches(self, *columns: Column) -> Iterator[ScoredLoans]:
        roles = self.roles
        for known, scores in _batches(self.outcomes, columns):
            yield ScoredLoans(
                scores, roles.labels(known), roles.weights(known), roles.exposures(known)
            )

    def sample(self, stride: int, *columns: Column) -> ScoredLoans:
        """Of each partition, the first row and every `stride` rows from there."""
        known = concat_filled([block.iloc[::stride].copy() for block in self.outcomes])
        scores = [np.concatenate([part[::stride].copy() for part in each]) for each in columns]
        return ScoredLoans(scores, self.roles.labels(known), self.roles.weights(known))


@dataclass(frozen=True, eq=False)
class Tested:
    """Each model's risks for rows that it did not learn from."""

    holdout: Holdout
    risks: Mapping[str, Column]

    def batches(self, *models: str) -> Iterator[ScoredLoans]:
        return self.holdout.batches(*(self.risks[name] for name in models))


@dataclass(frozen=True, eq=False)
class Predictions:
    """Each test row's id, label and risks. It needs no cluster."""

    outcomes: Spool[pd.DataFrame]
    id: str
    target: str
    risks: Mapping[str, Column]

    def blocks(self) -> Iterator[pd.DataFrame]:
        for known, risks in _batches(self.outcomes, list(self.risks.values())):
            columns = {self.id: known.index, self.target: known[self.target].to_numpy()}
            yield pd.DataFrame(columns | dict(zip(self.risks, risks, strict=True)), copy=False)


def _batches(
    outcomes: Spool[pd.DataFrame], columns: Sequence[Column]
) -> Iterator[tuple[pd.DataFrame, list[np.ndarray]]]:
    """Partitions joined to about `BATCH_ROWS`, so that small ones cost no more than large ones."""

    def joined(parts: list[Any]) -> tuple[pd.DataFrame, list[np.ndarray]]:
        known, *others = zip(*parts, strict=True)
        return concat_filled(list(known)), list(map(np.concatenate, others))

    parts, rows = [], 0
    for part in zip(outcomes, *columns, strict=True):
        parts.append(part)
        rows += len(part[0])
        if rows >= BATCH_ROWS:
            yield joined(parts)
            parts, rows = [], 0
    if rows:
        yield joined(parts)
