"""What a model file's values must be. It is checked on loading, so that scoring need not look.

A layout is a dict of layouts for the fields that a dict has, a list of one layout for each item, or
a test. A missing field and a wrong length come to light when the estimator restores itself.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from loan_analytics.binning.rules import DERIVATIONS
from loan_analytics.histories.aggregates import AGGREGATES

Test = Callable[[Any], Any]

_HUGE = 1e100  # no sum of smaller numbers overflows


def check_values(options: dict[str, Any], state: dict[str, Any]) -> None:
    """Raise ValueError, with the place of the first value that makes no sense."""
    _check(options, dict.fromkeys(["base_score", "base_odds", "pdo"], _numbers), "options")
    _check(state, _STATE, "state")
    if state.get("columns") is not None and len(state["columns"]) != state["width"]:
        raise ValueError("state.columns are not as many as state.width")
    if "minimum" in state and (state["minimum"] > state["maximum"]).any():
        raise ValueError("state.minimum is above state.maximum")
    for part in (state, state.get("repayment", {})):
        if "binning" in part:
            _check_bins(part, state)


def _check_bins(part: dict[str, Any], state: dict[str, Any]) -> None:
    """All its bins must read the model's columns, and each column in one way."""
    own, terms = part["binning"]["columns"], part.get("terms", [])
    others = [bins for term in terms for bins in term.get("bins", [])]
    columns = set(state["columns"] or (f"x{place}" for place in range(state["width"])))
    readings = {bins["name"]: _reading(bins) for bins in own}
    if len(readings) < len(own):
        raise ValueError("a column is binned twice")
    for bins in own + others:
        inputs = (bins.get("derived") or {}).get("inputs", [bins["name"]])
        if not columns.issuperset(inputs) or readings.get(bins["name"]) != _reading(bins):
            raise ValueError(f"the bins of {bins['name']!r} do not fit the model's columns")
        if bins["edges"] is not None and not np.isfinite(np.array(bins["specials"], float)).all():
            raise ValueError(f"a special code of {bins['name']!r} is no number")
    distinct = {repr(term.get("bins", term.get("column"))) for term in terms}
    if "terms" in part and not 0 < len(distinct) == len(terms):
        raise ValueError("it has no terms, or one twice")


def _reading(bins: dict[str, Any]) -> tuple[bool, Any]:
    derived = bins.get("derived") or {}
    return bins["edges"] is None, derived.get("inputs")


def _check(value: Any, layout: Any, place: str) -> None:
    if isinstance(layout, dict) and isinstance(value, dict):
        for key in layout.keys() & value.keys():
            _check(value[key], layout[key], f"{place}.{key}")
    elif isinstance(layout, list) and isinstance(value, list):
        for number, item in enumerate(value):
            _check(item, layout[0], f"{place}[{number}]")
    elif not (callable(layout) and layout(value)):
        raise ValueError(f"{place} has a value of the wrong type, size or order")


def _optional(layout: Any) -> Test:
    def passes(value: Any) -> bool:
        try:
            _check(value, layout, "")
        except ValueError:
            return value is None
        return True

    return passes


def _each(layout: Any) -> Test:
    """A dict whose values all have this layout."""
    return lambda value: type(value) is dict and _optional([layout])(list(value.values()))


def _a(*types: type) -> Test:
    return lambda value: type(value) in types


def _numbers(value: Any, low: float = -_HUGE, high: float = _HUGE) -> bool:
    """A number, an array or nested lists. NaN lies in no range."""
    if isinstance(value, list):
        return all(_numbers(each, low, high) for each in value)
    if isinstance(value, np.ndarray):
        return value.dtype.kind in "iuf" and bool(((value >= low) & (value <= high)).all())
    return type(value) in (int, float) and low <= value <= high


def _counts(value: Any) -> bool:
    return _numbers(value, 0) and np.sum(value) > 0


def _whole(value: Any) -> bool:
    return type(value) is int and 0 <= value < 2**20


def _share(value: Any) -> bool:
    return type(value) in (int, float) and not (value < 0 or value > 1)  # NaN if it is not known


def _names(value: Any) -> bool:
    return type(value) is list and all(map(_a(str), value)) and len(set(value)) == len(value)


def _edges(value: Any) -> bool:
    most = np.finfo(float).max
    return np.ndim(value) == 1 and _numbers(value, -most, most) and sorted(set(value)) == value


def _groups(value: Any) -> bool:
    lists = type(value) is list and all(map(_a(list), value))
    return lists and _names([category for group in value for category in group])


def _classes(value: Any) -> bool:
    return len(value) > 1 and (value[:-1] < value[1:]).all()


def _risks(value: Any) -> bool:
    """Ascending risks, and the goods and bads at each."""
    risks = value[0]
    return _numbers(risks, 0, 1) and (np.diff(risks) >= 0).all() and _counts(value[1:])


def _extremes(value: Any) -> bool:
    return value.dtype.kind == "f" and not np.isinf(value).any()  # NaN for a column of blanks


def _pairs(test: Test) -> Test:
    """Names with a value each, as a list that keeps their order."""
    return lambda pairs: _names([name for name, _ in pairs]) and all(test(v) for _, v in pairs)


_CODES = _each([_a(str)])
_STYLE = {"day_first": _optional(_a(bool)), "last_year": lambda year: _whole(year) and year < 9999}
_BINS = {
    "name": _a(str),
    "edges": _optional(_edges),
    "groups": _groups,
    "specials": _names,
    "blank_joins": _a(bool),
    "derived": _optional({"inputs": [_a(str)], "codes": _CODES, "styles": [_STYLE]}),
}
_COLUMN = _BINS | {
    "counts": _counts,
    "rows": _counts,
    "woe": _numbers,
    "iv": _numbers,
    "reason": _optional(_a(str)),
    "reasons": _each(_a(str)),
    "rare": _optional([_a(str)]),
}
_BINNING = {"classes": _classes, "columns": [_COLUMN]}
_HAZARD = {"binning": _BINNING, "points": _numbers, "baseline": lambda rates: _numbers(rates, 0)}
_HISTORY = {
    **dict.fromkeys(["application_key", "key"], _a(str)),
    **dict.fromkeys(["time", "as_of"], _optional(_a(str))),
    "as_of_style": _optional(_STYLE),
    "dates": _each(_STYLE),
    "rules": _each(lambda rule: len(rule) == 3 and rule[0] in DERIVATIONS),
    "special_codes": _CODES,
    "unit": ["", "days", "months"].__contains__,
    "text": _names,
    "features": [
        {
            "name": _a(str),
            "aggregate": AGGREGATES.__contains__,
            **dict.fromkeys(["column", "category"], _optional(_a(str))),
            "window": _optional(_counts),
        }
    ],
}
_STATE = {
    "columns": _optional(_names),
    "width": _whole,
    "reading": {"special_codes": _CODES, "id": _optional(_a(str)), "histories": _each(_HISTORY)},
    "classes": _classes,
    "policy": {"grades": _pairs(_share)},
    "development": {
        "auc": _optional(_share),
        "auc_standard_error": _optional(_share),
        "grade_mix": _pairs(_share),
    },
    # Models on bins
    "binning": _BINNING,
    "risks": _risks,
    "fates": _pairs(_a(str)),
    "intercept": _numbers,
    "terms": [{"table": _numbers, "column": _whole, "bins": [_BINS], "counts": _counts}],
    "in_points": _a(bool),
    "regression": _pairs(lambda row: len(row) == 3 and all(map(_optional(_a(int, float)), row))),
    "weights": _numbers,
    "calibration": _numbers,
    "default": _HAZARD,
    "repayment": _HAZARD,
    "evidence": [_whole],
    # The scaler, and naive Bayes on texts
    "minimum": _extremes,
    "maximum": _extremes,
    "documents": _counts,
    "counts": _counts,
    "words": lambda words: _names(words.tolist()),
}
