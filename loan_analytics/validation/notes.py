"""What a validation's reader must know about its input."""

import numpy as np
import pandas as pd

from loan_analytics.core.columns import BLANK
from loan_analytics.core.errors import InputError, nearest
from loan_analytics.core.values import key_of, merge_spellings
from loan_analytics.counts.labels import Outcomes
from loan_analytics.validation.cohort import FEWEST_OF_EACH, IMMATURE_SHARE, Cohort

_NAMED = 6


def label_doubts(
    labels: pd.Series, outcomes: Outcomes, target: str | None, whole: Cohort
) -> list[str]:
    """A named label that no row has is a typo, unless the loans are too young or few to show it."""
    if target is None:
        return ["The table has no label, so only stability is judged. Name one with --target."]
    written = list(labels.drop("", errors="ignore").index)
    try:
        outcomes.check_found(written, target)
    except InputError as error:
        named = (*outcomes.bad, *outcomes.good)
        others = [each for each in written if key_of(each) not in map(key_of, named)]
        absent = [each for each in named if key_of(each) not in map(key_of, written)]
        too_early = whole.immature or whole.outcomes * whole.risk < FEWEST_OF_EACH
        if not too_early or any(nearest(each, others) for each in absent):
            raise
        if written:
            return [str(error)]
    return (
        []
        if whole.outcomes
        else [f"No loan has an outcome in {target!r}, so only stability is judged."]
    )


def unrated(rows: int, column: str | None) -> list[str]:
    return [f"{rows:,} row(s) have a blank in {column!r} and are left out."] if rows else []


def about_labels(labels: pd.Series, outcomes: Outcomes, target: str | None) -> list[str]:
    if labels.empty:
        return []
    labels = merge_spellings(labels).sort_values(ascending=False, kind="stable")
    meanings, notes = outcomes.read(list(labels.index), target), []
    if len(waiting := labels[np.isnan(meanings)]):
        notes.append(
            f"{waiting.sum():,} loan(s) have no outcome, and count for stability alone: "
            f"{_listed(waiting)}."
        )
    if outcomes.bad and not outcomes.good and len(repaid := labels[meanings == 0]) > 1:
        notes.append(
            f"These all count as repaid: {_listed(repaid)}. If some are still open, name the "
            "others with --good."
        )
    return notes


def _listed(labels: pd.Series) -> str:
    return ", ".join(f"{label or BLANK} {rows:,}" for label, rows in labels[:_NAMED].items())


def about_periods(periods: list[Cohort], whole: Cohort, column: str | None) -> list[str]:
    notes = [
        f"{each.loans:,} loan(s) have no date in {column!r}. They count overall, and as {BLANK}."
        for each in periods
        if each.name == BLANK
    ]
    immature = [each.name for each in periods if each.immature]
    if immature and whole.outcomes:
        earlier = f" and {len(immature) - _NAMED} earlier" if len(immature) > _NAMED else ""
        which = ", ".join(immature[-_NAMED:]) + earlier if column else "the whole table"
        notes.append(
            f"Immature: {which}. Over {IMMATURE_SHARE:.0%} of the loans there have no outcome "
            "yet, so the default rate is biased."
        )
    return notes
