"""What the command says of a batch, from the counts of its blocks."""

from typing import Any

import pandas as pd

from loan_analytics.evaluation.stability import SHIFTED
from loan_analytics.jobs.scoring.blocks import Scorer

# A small batch differs from any population by chance, so PSI may exceed its limit by this / rows.
_CHANCE_PSI = 50
_MOST_NAMED = 10


def batch_notes(scorer: Scorer, counts: dict[str, Any], rows: int) -> list[str]:
    units = scorer.notes_on_units(counts["units"])
    return [*units, *_unfamiliar(scorer, counts, rows), *_drift(scorer, counts, rows)]


def _unfamiliar(scorer: Scorer, counts: dict[str, Any], rows: int) -> list[str]:
    if not counts["unfamiliar rows"]:
        return []
    found = pd.Series(counts["unfamiliar"], [column.bins.name for column in scorer.familiar])
    most = found[found > 0].nlargest(_MOST_NAMED)
    return [
        f"{counts['unfamiliar rows']:,} of {rows:,} applications have an unfamiliar value, which "
        "is a category that training never saw, or a blank where it had next to none. Their risks "
        "may be off: see the column `unfamiliar`. Rows by column: "
        f"{', '.join(f'{name} {count:,}' for name, count in most.items())}."
    ]


def _drift(scorer: Scorer, counts: dict[str, Any], rows: int) -> list[str]:
    columns = scorer.baseline.column_psi(counts["columns"])
    overall = pd.Series({"the score": scorer.baseline.risk_psi(counts["risks"])})
    drift = pd.concat([overall, columns])
    shifted = drift[drift > SHIFTED + _CHANCE_PSI / rows].nlargest(_MOST_NAMED)
    if shifted.empty:
        return []
    where = ", ".join(f"{name} {psi:.2f}" for name, psi in shifted.items())
    return [
        f"These applicants have drifted from the training rows, so their risks may be off. "
        f"PSI above {SHIFTED}: {where}."
    ]
