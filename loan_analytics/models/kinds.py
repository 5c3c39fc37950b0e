"""The one table of model kinds. It imports nothing slow."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

import loan_analytics


@dataclass(frozen=True)
class Kind:
    class_name: str  # public, and its name in a model file
    name: str = ""  # in a study; none for what a study does not compare
    binned: bool = True  # it learns from the study's bins, and not from scaled numbers
    options: dict[str, str] = field(default_factory=dict)  # its parameter to the study's option
    exports: tuple[str, ...] = ()
    weighs: bool = False  # it takes sampling weights
    holds_rows: bool = False  # of the training applicants, so a study saves it only when named
    # For a card: its parameters that `CardModel` lacks, which only fitting needs.
    beyond_card: tuple[str, ...] | None = None

    @property
    def estimator(self) -> Any:
        return getattr(loan_analytics, self.class_name)

    def build(self, study_options: Any) -> Any:
        return self.estimator(**{own: getattr(study_options, n) for own, n in self.options.items()})


_POINTS = ["max_columns", "whole_points", "base_score", "pdo"]
_CARD = [*_POINTS, "reasons_against", "base_odds"]
_card = partial(Kind, options={name: name for name in _CARD}, exports=("sql", "pmml"), weighs=True)
_KINDS = [
    Kind(
        "KNNClassifier", "knn", binned=False, options={"n_neighbors": "neighbors"}, holds_rows=True
    ),
    Kind("BinnedBayes", "binned-bayes"),
    _card("Scorecard", "scorecard", beyond_card=()),
    Kind(
        "RiskKNN",
        "risk-knn",
        options={"max_rows": "max_index_rows", "seed": "seed"},
        holds_rows=True,
    ),
    _card("FineScorecard", "fine-scorecard", beyond_card=("pairs",)),
    Kind("LifetimeScorecard", options={name: name for name in _POINTS}),
    Kind("LossScorecard"),
    Kind("MinMaxScaler"),
    Kind("WoEBinner"),
    Kind("NaiveBayes"),
]
BY_CLASS = {kind.class_name: kind for kind in _KINDS}
STUDIED = {kind.name: kind for kind in _KINDS if kind.name}


ModelName = Literal["knn", "binned-bayes", "scorecard", "risk-knn", "fine-scorecard"]
