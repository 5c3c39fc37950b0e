"""Tell ids and dates that pass for ordinary columns, by their names and some of their values."""

import re

import numpy as np
import pandas as pd

from loan_analytics.core.columns import named_like_id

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
# Where years lie, and Excel's days and Unix time in seconds and milliseconds since about 1980.
_RANGES = [(1950, 2050), (29_000, 50_000), (3e8, 2.1e9), (3e11, 2.1e12)]
_FEWEST_VALUES = 10
_MOST = 0.9  # of the values: the rest may be codes, such as 0 or 999999


def names_borrowers(name: str) -> bool:
    return _BORROWER.fullmatch(name) is not None


def may_be_id(name: str) -> bool:
    return named_like_id(name) or names_borrowers(name)


def may_number_loans(name: str, values: np.ndarray) -> bool:
    """Whether these distinct numbers may be serial numbers. A "loan" may also be its amount."""
    if len(values) < _FEWEST_VALUES or not _RECORD.fullmatch(name):
        return False
    return bool(not (values % 1).any() and (values % 5).any() and values.min() >= 10_000)


def spell_dates(values: np.ndarray) -> bool:
    """Whether these distinct numbers are dates such as 930705. Few amounts are, by chance."""
    if len(values) < _FEWEST_VALUES or (values % 1).any() or not 1e4 < np.median(values) < 1e14:
        return False
    digits = pd.Series(values).map("{:.0f}".format)
    for form, length in _DIGITS.items():
        padded = digits[digits.str.len() <= length].str.zfill(length)
        years = pd.to_datetime(padded, format=form, errors="coerce").dt.year
        if years.between(1900, 2099).sum() >= _MOST * len(values):
            return True
    return False


def may_count_time(name: str, values: np.ndarray) -> bool:
    """Whether these distinct numbers may be years, or days or seconds since some fixed day."""
    if len(values) < 2:
        return False
    if _DATE_WORD.search(name):
        return bool(np.median(values) >= 1000)
    inside = (np.mean((low <= values) & (values <= high)) for low, high in _RANGES)
    return bool(max(inside) >= _MOST and not (values % 1).any())
