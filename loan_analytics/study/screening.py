"""Say which columns no model should get: ids, dates, free text and leaks."""

import re
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from itertools import filterfalse
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import ndtr, ndtri

from loan_analytics.binning.bins import BinnedColumn, Binning
from loan_analytics.cluster.partitions import Rows, add_up, tally
from loan_analytics.core.columns import named_like_id
from loan_analytics.core.errors import InputError, listing
from loan_analytics.core.notes import remark
from loan_analytics.core.values import TEXT, blank_out, is_numeric, key_of, to_floats
from loan_analytics.counts.sketches import CategorySketch
from loan_analytics.evaluation.risk_counts import RiskCounts
from loan_analytics.models.binned_rows import (
    PENALTY,
    BinnedRows,
    Regression,
    fit_quadratic,
    newton_sums,
)
from loan_analytics.reading.dates import are_compact_dates, looks_like_date

# Tell ids and dates that pass for ordinary columns, by their names and some of their values.

_BORROWER = re.compile(
    r"(customer|cust|client|borrower|applicant|person|obligor|debtor|ssn"
    r"|(member|user|account|acct)(?=.))"
    r"[\W_]*(id|no|nr|num|number|ref|key|code|name)?",
    re.IGNORECASE,
)
_RECORD = re.compile(r"(?i)(loan|application|contract|account|case)[\W_]*(no|nr|num|number|ref)?")
_DATE_WORD = re.compile(r"(?i:(^|[\W_])(dt|datum|fecha|d|at|on)$|^dt[\W_]|(?<!up)date|timestamp)")
# How a date is written in digits alone, with their number.
_DIGITS = {"%y%m%d": 6, "%d%m%y": 6, "%m%d%y": 6, "%m%Y": 6, "%d%m%Y": 8, "%m%d%Y": 8}
_DIGITS |= {"%Y%m%d": 8, "%Y%m": 6, "%Y%m%d%H%M%S": 14}
# Where Excel's days lie, and Unix time in seconds and milliseconds, since about 1980.
_RANGES = [(29_000, 50_000), (3e8, 2.1e9), (3e11, 2.1e12)]
_FEWEST_VALUES = 10
_MOST = 0.9  # of the values: the rest may be codes, such as 0 or 999999


def names_borrowers(name: str) -> bool:
    return _BORROWER.fullmatch(name) is not None


def may_be_id(name: str) -> bool:
    return named_like_id(name) or names_borrowers(name)


def may_number_loans(name: str, values: np.ndarray) -> bool:
    """Tell whether distinct numbers may be serial numbers. A "loan" may also be its amount."""
    if len(values) < _FEWEST_VALUES or not _RECORD.fullmatch(name):
        return False
    return bool(not (values % 1).any() and (values % 5).any() and values.min() >= 10_000)


def spell_dates(values: np.ndarray) -> bool:
    """Tell whether distinct numbers are dates such as 930705. Few amounts are, by chance."""
    if len(values) < _FEWEST_VALUES or (values % 1).any() or not 1e4 < np.median(values) < 1e14:
        return False
    digits = pd.Series(values).map("{:.0f}".format)
    for form, length in _DIGITS.items():
        padded = digits[digits.str.len() <= length].str.zfill(length)
        years = pd.to_datetime(padded, format=form, errors="coerce").dt.year
        if years.between(1900, 2099).sum() >= _MOST * len(values):
            return True
    return False


def counts_time(name: str, values: np.ndarray) -> bool:
    """Tell whether these distinct numbers are years or, by their name, dates."""
    if len(values) < 2:
        return False
    if _DATE_WORD.search(name) and np.median(values) >= 1000:
        return True
    return bool(np.mean((values >= 1950) & (values <= 2050)) >= _MOST and not (values % 1).any())


def may_count_time(values: np.ndarray) -> bool:
    """Tell whether these distinct numbers may be Excel's days or Unix time, and not amounts."""
    inside = (np.mean((low <= values) & (values <= high)) for low, high in _RANGES)
    return len(values) > 1 and bool(max(inside) >= _MOST and not (values % 1).any())


# Find columns that predict the outcome too well to have been known at application.

_LEAST_ROWS_TO_JUDGE = 50
_FEWEST_OF_EACH, _PERFECT = 25, 0.99  # with fewer of either outcome, only so high an AUC tells
_LEAKY_AUC, _LEAKY_INFORMATION = 0.9, 3.0  # of one column
_TOO_GOOD, _PLAUSIBLE = 0.95, 0.85  # the AUC of a regression on all, in training and on new rows
# Columns with less information than this, added up, cannot reach that AUC.
_LEAST_INFORMATION = 3.0
_ONE_BY_ONE = 16  # columns are taken away singly, and later ones in growing batches


def leaks_in(binning: Binning, binned: Callable[[], BinnedRows] | None = None) -> dict[str, str]:
    """Give the evidence against each column that knows the outcome, alone or with others."""
    if (binning.totals * binning.effective_per_weight).sum() < _LEAST_ROWS_TO_JUDGE:
        return {}
    information = sum(column.iv.sum() for column in binning.columns if column.admitted)
    is_sure = (binning.totals * binning.effective_per_weight).min() >= _FEWEST_OF_EACH
    together = is_sure and information >= _LEAST_INFORMATION
    found = _leaks_together(binned()) if binned and together else {}
    for column in binning.columns:
        auc, information = _auc_alone(column), column.iv.sum()
        if auc >= _PERFECT or (
            is_sure and (auc >= _LEAKY_AUC or information >= _LEAKY_INFORMATION)
        ):
            found[column.bins.name] = (
                f"alone, an AUC of {auc:.2f} and an information value of {information:.1f}"
            )
    return found


def refuse_leaks(leaks: dict[str, str], allowed: Callable[[str], bool]) -> None:
    by_evidence: dict[str, list[str]] = {}
    for name in filterfalse(allowed, leaks):
        by_evidence.setdefault(leaks[name], []).append(name)
    if found := [f"{listing(names, len(names))} ({why})" for why, names in by_evidence.items()]:
        raise InputError(
            f"These columns predict the outcome too well to have been known beforehand: "
            f"{'; '.join(found)}. Leave them out with `drop`. If one was known, name it in "
            "`features`, or give it the rule keep = true.",
            "leak",
        )
    if leaks:
        remark(
            f"{listing(leaks)} all but give the outcome away, and are taken as known beforehand."
        )


def _auc_alone(column: BinnedColumn) -> float:
    labels = np.repeat([0, 1], len(column.woe))
    return RiskCounts.from_risks(np.tile(-column.woe, 2), labels, column.counts.T.ravel()).auc()


def _on_new_rows(auc: float, columns: list[BinnedColumn], binning: Binning) -> float:
    """Take from a training AUC what so many bins would gain from noise, for normal scores.

    Without this, a small table's honest columns would be blamed for its overfitting.
    """
    freedom = sum(column.counts.any(axis=1).sum() - 1 for column in columns)
    from_noise = freedom * (1 / (binning.totals * binning.effective_per_weight)).sum()
    return float(ndtr(np.sqrt(max(0, ndtri(auc) ** 2 - from_noise / 2))))


def _least_squares(rows: BinnedRows) -> Callable[[list[int]], dict[int, float]]:
    """Fit any places from one pass of sums. It ranks loans much as a logistic regression does."""
    design, origin = rows.design(range(len(rows.used))), np.zeros(len(rows.used) + 1)
    _, gradient, hessian = tally(partial(newton_sums, design, origin), rows.codes)
    hessian, linear_term = Regression(origin, hessian, -gradient).profiled()

    def fit(places: list[int]) -> dict[int, float]:
        own = hessian[np.ix_(places, places)] + PENALTY * np.eye(len(places))
        return dict(zip(places, fit_quadratic(own, linear_term[places]), strict=True))

    return fit


def _leaks_together(rows: BinnedRows) -> dict[str, str]:
    """Take away the columns that carry most, as few as leave the rest plausible."""
    intercept, *coefficients = rows.regress(PENALTY).point
    auc = rows.count_risks(rows.sum_of(intercept, dict(enumerate(coefficients)))).auc()
    if auc < _TOO_GOOD:
        return {}
    fit = _least_squares(rows)
    # An honest column can be as informative as a leak, but has less extreme bins.
    strengths = [column.iv.sum() * np.abs(column.woe).max() for column in rows.used]
    order: list[int] = []
    while rest := [place for place in range(len(rows.used)) if place not in order]:
        carried = {place: c * strengths[place] for place, c in fit(rest).items()}
        order += sorted(rest, key=lambda place: -carried[place])[: 1 + len(order) // _ONE_BY_ONE]

    @cache
    def auc_without(first: int) -> float:
        if first == len(order):
            return 0.5
        fitted = fit(order[first:])
        in_use = [rows.used[place] for place in fitted if fitted[place] > 0]
        auc = rows.count_risks(rows.sum_of(rows.prior_log_odds, fitted)).auc()
        return _on_new_rows(auc, in_use, rows.binning)

    taken = bisect_left(
        range(len(order)), True, 1, key=lambda first: auc_without(first) < _PLAUSIBLE
    )
    carriers = [rows.used[place].bins.name for place in order[:taken]]
    why = f"together, an AUC of {auc:.2f}, where the others would give {auc_without(taken):.2f}"
    return dict.fromkeys(carriers, why)


_LEAST_DATE = 190_000
_SAMPLED, _LONGEST_STEP = 64, 10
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
    checksum: int  # of its numbers, in any order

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
        dates, sample, checksum = numeric, np.zeros(0), 0
        if numeric and len(column):
            values = to_floats(column)
            if (np.diff(values) > 0).all() and (values == np.floor(values)).all():
                ascent = values[0], values[-1]
            sample = _thinned(values[:: 1 + len(values) // _SAMPLED**2])
            checksum = int(pd.util.hash_array(values).sum())
            least = np.fmin.reduce(values)
            dates = bool(
                np.isnan(least) or (least > _LEAST_DATE and are_compact_dates(pd.unique(values)))
            )
        categories = (
            CategorySketch.from_column(column, None, codes)
            if not numeric or may_be_id(str(column.name))
            else None
        )
        if categories is not None and categories.counts is not None and not numeric:
            blanks += int(categories.counts[[not key_of(c) for c in categories.counts.index]].sum())
        repeats = (
            int(column.dropna().duplicated().sum()) if names_borrowers(str(column.name)) else 0
        )
        return cls(
            len(column), blanks, specials, categories, ascent, dates, sample, repeats, checksum
        )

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
        repeats, checksum = sum(p.repeats for p in parts), sum(p.checksum for p in parts) % 2**64
        return cls(rows, blanks, specials, categories, ascent, dates, sample, repeats, checksum)

    @property
    def variety(self) -> int:
        """The rough number of different values, up to a few dozen."""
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
    """Map each unusable column to the reason for leaving it out."""
    reasons = {name: _fault(name, dtypes[name], found) for name, found in profiles.items()}
    return {name: reason for name, reason in reasons.items() if reason}


def borrower_among(rows: Rows) -> str | None:
    """Pick, of some columns that are named like borrowers' ids, the one that repeats most."""
    repeats = {name: found.rows_per_id for name, found in profile(rows, {}).items()}
    return max(
        (n for n in repeats if repeats[n] > 1 + _REPEATS), key=repeats.__getitem__, default=None
    )


def tell_of_lookalikes(profiles: dict[str, Profile], in_use: list[str]) -> None:
    """Name the columns that may be ids or dates."""
    repeating = [n for n, found in profiles.items() if found.rows_per_id > 1 + _REPEATS]
    ids = [n for n in repeating if may_be_id(n) or profiles[n].rows_per_id < _FEW_ROWS_EACH]
    if ids := [name for name in ids if name in in_use]:
        remark(
            f"The model uses {listing(ids)}, whose many values may be ids. If they name borrowers, "
            "keep each on one side with `group`, which also leaves the column out."
        )
    if serials := [n for n in profiles if n in in_use and may_number_loans(n, profiles[n].sample)]:
        remark(f"The model uses {listing(serials)}, which may be an id. If so, name it with `id`.")
    if times := [n for n in profiles if n in in_use and may_count_time(profiles[n].sample)]:
        remark(
            f"The model uses {listing(times)}, whose numbers may be {DATES}. If so, leave them out "
            "with `drop`, or derive an age in the rules."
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
    if counts_time(name, found.sample):
        return DATES
    if is_numeric(dtype):
        # An amount by which the table is sorted rises too, but in long steps.
        dense = found.ascent is not None and np.ptp(found.ascent) <= _LONGEST_STEP * found.rows
        counts_rows = dense and found.rows >= _LEAST_ROWS_TO_JUDGE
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
