"""The options of `score`."""

from dataclasses import dataclass
from typing import Any

from loan_analytics.core.options import RISK, Options, column, option
from loan_analytics.histories.options import HISTORIES


@dataclass(frozen=True, kw_only=True)
class ScoringOptions(Options):
    cutoff: float | None = option(None, RISK, "decline above this risk (default: the stored one)")
    id: str | None = option(None, column(), "the id column (default: the one of the training run)")
    history: Any = option(None, HISTORIES, "the rows of a history that the model uses; repeatable")
