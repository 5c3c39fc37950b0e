"""Count a table's rows, outcomes and weekdays in one pass, as the commands report them."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.book.counts import WEEKDAY_COLUMN, by_weekday, count_days, count_values
from loan_analytics.book.labels import Outcomes
from loan_analytics.cluster.partitions import Rows, tally
from loan_analytics.columns import BLANK, find_column, match_column
from loan_analytics.errors import InputError


@dataclass(frozen=True)
class Census:
    rows: int
    default_counts: dict[str, int]
    weekday_counts: dict[str, int]
    left_out: dict[str, int]  # the rows with no outcome, by their label
    notes: list[str]

    def fields(self) -> dict[str, Any]:
        names = ["rows", "default_counts", "weekday_counts"] + ["left_out"] * bool(self.left_out)
        return {name: getattr(self, name) for name in names}


def find_weekday(columns: Any, name: str | None) -> Any:
    return match_column(columns, WEEKDAY_COLUMN) if name is None else find_column(columns, name)


def take_census(loans: Rows, target: str, weekday: str | None, outcomes: Outcomes) -> Census:
    used = loans[list(dict.fromkeys(name for name in (target, weekday) if name is not None))]
    labels, days = tally(partial(_count_block, target, weekday), used)
    if labels.empty:
        raise InputError("The table has no rows.")
    written = labels.drop("", errors="ignore").sort_values(ascending=False, kind="stable")
    outcomes.check_found(list(written.index), target)
    meanings = outcomes.read(list(written.index), target)
    blank = {BLANK: int(labels[""])} if "" in labels else {}
    left_out = {label: int(rows) for label, rows in written[np.isnan(meanings)].items()} | blank
    notes, weekdays = [], {}
    if left_out:
        which = ", ".join(f"{label} {rows:,}" for label, rows in list(left_out.items())[:10])
        notes.append(
            f"{sum(left_out.values()):,} row(s) have no outcome and are left out: {which}."
        )
    if weekday is None:
        notes.append(
            "The table has no weekday column, so no weekday counts. Name one with --weekday."
        )
    else:
        counted = by_weekday(weekday, days)
        weekdays = dict(zip(counted.index.fillna(BLANK), counted.tolist(), strict=True))
    defaults = {str(label): int(written[meanings == label].sum()) for label in (0, 1)} | blank
    return Census(int(labels.sum()), defaults, weekdays, left_out, notes)


def _count_block(target: str, weekday: str | None, block: pd.DataFrame) -> tuple[pd.Series, Any]:
    return count_values(block[target]), 0 if weekday is None else count_days(block[weekday])
