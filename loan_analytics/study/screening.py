"""Look at each column's training rows, and say which ones no model should get."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from loan_analytics.cluster.partitions import Rows, add_up, tally
from loan_analytics.core.dates import are_compact_dates, looks_like_date
from loan_analytics.core.errors import listing
from loan_analytics.core.notes import remark, warn
from loan_analytics.core.numbers import is_numeric, to_floats
from loan_analytics.core.special_codes import blank_out
from loan_analytics.core.values import TEXT, key_of
from loan_analytics.counts.sketches import CategorySketch
from loan_analytics.study.lookalikes import (
    may_be_id,
    may_count_time,
    may_number_loans,
    names_borrowers,
    spell_dates,
)

_LEAST_ROWS_TO_JUDGE = 50
_LEAST_DATE = 190_000
_SAMPLED = 64
_MANY_IDS, _FEW_ROWS_EACH, _REPEATS = 30, 20, 0.05
DATES = "dates, which new applications will not share"


@dataclass(frozen=True)
class Profile:
    rows: int
    blanks: int
    specials: int
    categories: CategorySketch | None  # of text, and of numbers with a name like an id's
    # The first and last value, while all are whole and each is above the one before.
    ascent: tuple[float, float] | None
    compact_dates: bool  # no number is other than a date like 20200131 or a month like 202001
    sample: np.ndarray  # some of its distinct numbers
    repeats: int  # rows whose id an earlier row of their block has, if its name says borrowers

    @classmethod
    def from_column(cls, column: pd.Series, codes: list[Any]) -> "Profile":
        blanks = int(column.isna().sum())
        specials = 0
        if codes:
            specials = (
                int(blank_out(column.to_frame(), {column.name: codes}).isna().sum().iloc[0])
                - blanks
            )
        numeric, ascent = is_numeric(column.dtype), None
        dates, sample = numeric, np.zeros(0)
        if numeric and len(column):
            values = to_floats(column)
            if (np.diff(values) > 0).all() and (values == np.floor(values)).all():
                ascent = values[0], values[-1]
            sample = _thinned(values[:: 1 + len(values) // _SAMPLED**2])
            least = np.fmin.reduce(values)
            dates = bool(
                np.isnan(least) or (least > _LEAST_DATE and are_compact_dates(pd.unique(values)))
            )
        categories = (
            CategorySketch.from_column(column)
            if not numeric or may_be_id(str(column.name))
            else None
        )
        if categories is not None and categories.counts is not None and not numeric:
            blanks += int(categories.counts[[not key_of(c) for c in categories.counts.index]].sum())
        repeats = (
            int(column.dropna().duplicated().sum()) if names_borrowers(str(column.name)) else 0
        )
        return cls(len(column), blanks, specials, categories, ascent, dates, sample, repeats)

    @classmethod
    def merged(cls, parts: list["Profile"]) -> "Profile":
        parts = [part for part in parts if part.rows] or parts[:1]
        ends = np.array([part.ascent or (np.nan, np.nan) for part in parts])
        ascending = not np.isnan(ends).any() and (ends[1:, 0] > ends[:-1, 1]).all()
        rows, blanks, specials = add_up([(p.rows, p.blanks, p.specials) for p in parts])
        categories = parts[0].categories and add_up([part.categories for part in parts])
        ascent = (ends[0, 0], ends[-1, 1]) if ascending else None
        dates = all(part.compact_dates for part in parts)
        sample = _thinned(np.concatenate([part.sample for part in parts]))
        repeats = sum(part.repeats for part in parts)
        return cls(rows, blanks, specials, categories, ascent, dates, sample, repeats)

    @property
    def variety(self) -> int:
        """About how many different values it has, up to a few dozen."""
        if self.categories is None:
            return len(self.sample)
        counts = self.categories.counts
        return _SAMPLED if counts is None else min(len(counts), _SAMPLED)

    @property
    def rows_per_id(self) -> float:
        """The mean rows of a value, if it has as many values as an id would; otherwise NaN."""
        if self.categories is None:
            return np.nan
        if (counts := self.categories.counts) is None:  # too many to count, so at least this
            return self.rows / (self.rows - self.repeats)
        return counts.mean() if len(counts) > _MANY_IDS else np.nan

    def mostly_distinct(self, least_rows: int) -> bool:
        if self.categories is None:
            return False
        counts = self.categories.counts
        return counts is None or len(counts) > max(least_rows, (self.rows - self.blanks) / 2)


def profile(rows: Rows, codes: dict[str, list[Any]]) -> dict[str, Profile]:
    return tally(partial(_profile_block, codes), rows)


def unusable(dtypes: dict[str, Any], profiles: dict[str, Profile]) -> dict[str, str]:
    """Column to the reason for leaving it out."""
    reasons = {name: _fault(name, dtypes[name], found) for name, found in profiles.items()}
    return {name: reason for name, reason in reasons.items() if reason}


def tell_of_lookalikes(profiles: dict[str, Profile], in_use: list[str], grouped: bool) -> None:
    """Name the columns that may be ids or dates. `grouped` says that --group is given."""
    repeating = [n for n, found in profiles.items() if found.rows_per_id > 1 + _REPEATS]
    if not grouped and (borrowers := list(filter(names_borrowers, repeating))):
        warn(
            f"The ids in {listing(borrowers)} repeat, so one borrower can be in both the training "
            "and the test rows, which flatters the AUC. Keep a borrower on one side with --group."
        )
    ids = [n for n in repeating if may_be_id(n) or profiles[n].rows_per_id < _FEW_ROWS_EACH]
    if ids := [name for name in ids if name in in_use]:
        remark(
            f"The model uses {listing(ids)}, whose many values may be ids. If they name borrowers, "
            "keep each on one side with --group, which also leaves the column out."
        )
    if serials := [n for n in profiles if n in in_use and may_number_loans(n, profiles[n].sample)]:
        remark(f"The model uses {listing(serials)}, which may be an id. If so, name it with --id.")
    if times := [n for n in profiles if n in in_use and may_count_time(n, profiles[n].sample)]:
        remark(
            f"The model uses {listing(times)}, whose numbers may be {DATES}. If so, leave them out "
            "with --drop, or derive an age in the rules."
        )


def _thinned(values: np.ndarray) -> np.ndarray:
    distinct = np.unique(values[np.isfinite(values)])
    return distinct[:: 1 + len(distinct) // _SAMPLED]


def _profile_block(codes: dict[str, list[Any]], block: pd.DataFrame) -> dict[str, Profile]:
    return {
        name: Profile.from_column(column, codes.get(name, [])) for name, column in block.items()
    }


def _fault(name: str, dtype: Any, found: Profile) -> str | None:
    if may_be_id(name) and found.mostly_distinct(0):
        return "looks like an id"
    if names_borrowers(name) and found.rows_per_id >= 1:
        return "looks like an id"
    if isinstance(dtype, pd.ArrowDtype) and pa.types.is_nested(dtype.pyarrow_dtype):
        return "lists or records, which are no single value"
    if (found.compact_dates and found.blanks < found.rows) or spell_dates(found.sample):
        return DATES
    if is_numeric(dtype):
        counts_rows = found.ascent is not None and found.rows >= _LEAST_ROWS_TO_JUDGE
        return "looks like an id: it rises with every row" if counts_rows else None
    counts = found.categories.counts if found.categories else None
    if counts is not None:
        counts = counts[[bool(key_of(category)) for category in counts.index]]
    if pd.api.types.is_datetime64_any_dtype(dtype) or (
        counts is not None
        and len(counts)
        and looks_like_date(pd.Series(counts.index, dtype=TEXT)).all()
    ):
        return DATES
    amounts = found.categories is not None and found.categories.holds_numbers()
    if found.mostly_distinct(_LEAST_ROWS_TO_JUDGE) and not amounts:
        return "free text, or too many different values"
    return None
