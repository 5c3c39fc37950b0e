"""All that a study's report shows, already computed."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

from loan_analytics.binning.bins import Bins
from loan_analytics.counts.census import Census
from loan_analytics.evaluation.metrics import Evaluation
from loan_analytics.jobs.findings_against import AUCDifference, Comparison
from loan_analytics.models.cards import Card
from loan_analytics.report.findings import Findings


@dataclass(frozen=True, eq=False)
class ModelResult:
    """One model on the test rows."""

    evaluation: Evaluation  # at a threshold of 0.5
    at_cutoff: Evaluation  # at the policy's cut-off, or at one chosen on the training rows
    train_auc: float
    mean_risk: float
    psi: float
    effect: dict[str, Any]  # of the cut-off; "before" is with everyone approved
    cutoffs: pd.DataFrame
    grades: pd.DataFrame  # or else deciles of the training rows
    card: Card | None
    complexity: int  # 0 for the plainest card


@dataclass(frozen=True)
class Recommendation:
    basis: str  # what it rests on, in words, where that is not all the test rows
    beats_chance: bool  # any model
    ranking: list[str]  # by AUC
    recommended: str
    card: str | None  # the plainest
    behind: dict[str, AUCDifference]  # of the best model over each other
    finer: dict[str, AUCDifference]  # of each other card over the plainest


@dataclass(frozen=True, eq=False)
class Benchmark:
    figures: dict[str, float]  # on the test rows that have it
    rows: int
    direction: str
    difference: AUCDifference  # of the recommended model
    swaps: pd.DataFrame


@dataclass(frozen=True, kw_only=True, eq=False)
class StudyFindings(Findings):
    census: Census
    sides: pd.DataFrame  # the rows, defaults and rate of "training" and "test"
    dates: dict[str, list[str]]  # a column's span on each side
    results: dict[str, ModelResult]
    choice: Recommendation
    folds: pd.DataFrame  # each model's AUC, in a row for each fold, if any
    benchmarks: dict[str, Benchmark]
    against: Comparison | None
    cells: dict[tuple[Bins, ...], np.ndarray]  # as a term's `counts`, for the test rows
    tables: dict[str, pd.DataFrame]
    feature_words: dict[str, str]  # what each feature of a history is

    @property
    def train_rows(self) -> int:
        return int(self.sides["count"]["training"])

    @property
    def test_rows(self) -> int:
        return int(self.sides["count"]["test"])

    @property
    def shown(self) -> str:
        """The model whose policy the report shows."""
        return self.choice.recommended

    @property
    def result(self) -> ModelResult:
        return self.results[self.shown]

    @property
    def beats_chance(self) -> bool:
        return self.choice.beats_chance

    @cached_property
    def columns_in_use(self) -> list[str]:
        """Of the model that is shown."""
        table = self.tables["columns"]
        return list(table["column"][[self.shown in each.split() for each in table["used_by"]]])

    @property
    def points(self) -> float | None:
        """The lowest score that is approved."""
        return points_at(self.result.card, self.result.at_cutoff.threshold)

    def rows_of(self, table: str, **where: str) -> pd.DataFrame:
        rows = self.tables[table]
        for column, value in where.items():
            rows = rows[rows[column] == value]
        return rows


def is_whole(card: Card) -> bool:
    return not any((term.table % 1).any() for term in card.points.terms)


def points_at(card: Card | None, risk: float) -> float | None:
    """The lowest score whose risk is at most this, if there is one."""
    if card is None or not 0 < risk < 1:
        return None
    score = float(card.scale.score_at(logit(risk)))
    return math.ceil(score - 1e-9) if is_whole(card) else score


def card_columns(card: Card) -> list[str]:
    return list(dict.fromkeys(bins.name for bins in card.points.bins))
