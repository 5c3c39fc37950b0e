"""The options of `score`."""

from dataclasses import dataclass

from loan_analytics.options import RISK, Options, column, option


@dataclass(frozen=True, kw_only=True)
class ScoringOptions(Options):
    cutoff: float | None = option(None, RISK, "decline above this risk (default: the stored one)")
    id: str | None = option(None, column(), "the id column (default: the one of the training run)")
