"""What a model file's values must be. They are checked on loading, so that scoring need not look.

Each kind of model stores some of these fields. One that is missing, or of the wrong length, comes
to light when the estimator restores itself. A field that this release does not know is ignored.
"""

from collections.abc import Callable
from itertools import chain
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from loan_analytics.binning.rules import DERIVATIONS
from loan_analytics.estimators.inputs import AGGREGATES

_HUGE = 1e100  # no sum of smaller numbers overflows


def _such_that(holds: Callable[[Any], Any], kind: Any = Any) -> Any:
    def check(value: Any) -> Any:
        if not holds(value):
            raise ValueError("a value of the wrong type, size or order")
        return value

    return Annotated[kind, AfterValidator(check)]


def _within(value: Any, low: float = -_HUGE, high: float = _HUGE) -> bool:
    """Test a number, an array or nested lists. NaN lies in no range."""
    if isinstance(value, list):
        return all(_within(each, low, high) for each in value)
    if isinstance(value, np.ndarray):
        return value.dtype.kind in "iuf" and bool(((value >= low) & (value <= high)).all())
    return type(value) in (int, float) and low <= value <= high


def _distinct(values: Any) -> bool:
    return len(set(values)) == len(values)


def _by_name(kind: Any) -> Any:
    """Names with a value each are stored as a list of pairs, which keeps their order."""
    return Annotated[dict[str, kind], BeforeValidator(dict)]


_Numbers: Any = _such_that(_within)
_Counts: Any = _such_that(lambda counts: _within(counts, 0) and np.sum(counts) > 0)
_Small: Any = _such_that(lambda number: 0 <= number < 2**20, int)
_Share: Any = _such_that(lambda share: not (share < 0 or share > 1), float)  # NaN if it is unknown
_Names: Any = _such_that(_distinct, list[str])
_Edges: Any = _such_that(lambda e: np.isfinite(e).all() and sorted(set(e)) == e, list[float])
_Groups: Any = _such_that(lambda groups: _distinct([*chain(*groups)]), list[list[str]])
_Classes: Any = _such_that(lambda labels: len(labels) > 1 and (labels[:-1] < labels[1:]).all())
_Extremes: Any = _such_that(lambda ends: ends.dtype.kind == "f" and not np.isinf(ends).any())
# Ascending risks, and then the goods and the bads at each.
_Risks: Any = _such_that(
    lambda rows: (
        _within(rows[0], 0, 1)
        and (np.diff(rows[0]) >= 0).all()
        and _within(rows[1:], 0)
        and rows[1:].sum() > 0
    )
)
_Rates: Any = _such_that(lambda rates: _within(rates, 0))
_Words: Any = _such_that(lambda words: _distinct(words.tolist()) and None not in words)
_Aggregate: Any = _such_that(AGGREGATES.__contains__, str)
_Derivation: Any = _such_that(lambda rule: len(rule) == 3 and rule[0] in DERIVATIONS, list[str])
_Shares: Any = _by_name(_Share)
_Reasons: Any = _by_name(str)
_Regression: Any = _by_name(_such_that(lambda row: len(row) == 3, list[float | None]))
_Codes = dict[str, list[str]]


class _Stored(BaseModel):
    model_config = ConfigDict(strict=True, defer_build=True)


class _DateStyle(_Stored):
    day_first: bool | None
    last_year: Annotated[int, Field(ge=0, lt=9999)]
    utc: bool = False
    whole_days: bool = False
    quarter_end: bool = False
    no_epochs: bool = False


class _Derived(_Stored):
    inputs: list[str]
    codes: _Codes
    styles: list[_DateStyle]


class _Bins(_Stored):
    name: str
    edges: _Edges | None
    groups: _Groups
    specials: _Names
    blank_joins: bool = False
    derived: _Derived | None = None

    @property
    def reading(self) -> tuple[bool, list[str]]:
        """Tell whether it takes text, and from which raw columns."""
        return self.edges is None, self.derived.inputs if self.derived else [self.name]


class _BinnedColumn(_Bins):
    counts: _Counts
    rows: _Counts = None
    woe: _Numbers
    iv: _Numbers
    reason: str | None = None
    reasons: dict[str, str] = {}
    rare: list[str] | None = None
    limits: _Edges = []
    blank_is_ruled: bool = False


class _Binning(_Stored):
    classes: _Classes
    columns: list[_BinnedColumn]


class _Term(_Stored):
    table: _Numbers
    column: _Small = None  # its place in the binning; or else it has bins and counts of its own
    bins: list[_Bins] = []
    counts: _Counts = None


class _Hazard(_Stored):
    binning: _Binning | None = None
    points: _Numbers
    baseline: _Rates


class _Loss(_Stored):
    binning: _Binning
    points: _Numbers
    start: _Numbers
    ceiling: _Rates


class _Maturity(_Stored):
    column: str | None
    edges: _Edges
    baselines: _Rates
    hazard: _Share


class _Driver(_Stored):
    name: str
    regions: _Names
    first: _Small
    levels: _Extremes
    mean: _Numbers
    spread: _Counts
    low: _Numbers
    high: _Numbers


class _Economy(_Stored):
    drivers: list[_Driver]
    coefficients: _Numbers
    errors: _Numbers


class _Feature(_Stored):
    name: str
    aggregate: _Aggregate
    column: str | None
    category: str | None
    window: _Counts | None


class _History(_Stored):
    application_key: str
    key: str
    time: str | None
    as_of: str | None
    as_of_style: _DateStyle | None
    dates: dict[str, _DateStyle]
    rules: dict[str, _Derivation]
    special_codes: _Codes
    unit: Literal["", "days", "months"]
    text: _Names
    features: list[_Feature]
    more_keys: _Names = []
    distinct: bool = False
    known: _Codes = {}
    reading: dict[Literal["encoding", "decimal", "header"], str | bool | list[str]] = {}


class _Reading(_Stored):
    special_codes: _Codes
    id: str | None = None
    histories: dict[str, _History] = {}


class _Development(_Stored):
    auc: _Share | None = None
    auc_standard_error: _Share | None = None
    grade_mix: _Shares = {}


class _Scale(_Stored):
    base_score: _Numbers = None
    base_odds: _Numbers = None
    pdo: _Numbers = None


class _State(_Stored):
    columns: _Names | None = None
    width: _Small = 0
    reading: _Reading | None = None
    classes: _Classes = None
    development: _Development | None = None
    # Models on bins
    binning: _Binning | None = None
    risks: _Risks = None
    fates: _Reasons = {}
    intercept: _Numbers = None
    terms: Annotated[list[_Term], Field(min_length=1)] = []
    in_points: bool = False
    regression: _Regression = {}
    weights: _Numbers = None
    calibration: _Numbers = None
    default: _Hazard | None = None
    repayment: _Hazard | None = None
    evidence: list[_Small] = []
    economy: _Economy | None = None
    maturity: _Maturity | None = None
    loss: _Loss | None = None
    outcomes: list[list[str]] = []
    # The scaler, and naive Bayes on texts
    minimum: _Extremes = None
    maximum: _Extremes = None
    documents: _Counts = None
    counts: _Counts = None
    words: _Words = None


def check_values(options: dict[str, Any], stored: dict[str, Any]) -> None:
    """Raise ValueError, with the place of the first value that makes no sense."""
    _Scale.model_validate(options)
    state = _State.model_validate(stored)
    if state.columns is not None and len(state.columns) != state.width:
        raise ValueError("its columns are not as many as its width")
    if state.minimum is not None and (state.minimum > state.maximum).any():
        raise ValueError("a minimum is above its maximum")
    if not _distinct([repr(term.bins or term.column) for term in state.terms]):
        raise ValueError("it has a term twice")
    columns = set(state.columns or (f"x{place}" for place in range(state.width)))
    _check_bins(state.binning, [bins for term in state.terms for bins in term.bins], columns)
    for card in filter(None, [state.repayment, state.loss]):
        _check_bins(card.binning, [], columns)


def _check_bins(binning: _Binning | None, others: list[_Bins], columns: set[str]) -> None:
    """All its bins must read the model's columns, and each column in one way."""
    own = binning.columns if binning else []
    readings = {bins.name: bins.reading for bins in own}
    if len(readings) < len(own):
        raise ValueError("a column is binned twice")
    for bins in [*own, *others]:
        if not columns.issuperset(bins.reading[1]) or readings.get(bins.name) != bins.reading:
            raise ValueError(f"the bins of {bins.name!r} do not fit the model's columns")
        if bins.edges is not None and not np.isfinite(np.array(bins.specials, float)).all():
            raise ValueError(f"a special code of {bins.name!r} is no number")
