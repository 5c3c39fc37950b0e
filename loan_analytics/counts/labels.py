"""What a label's values mean: default or repaid, and the classes that an estimator learns."""

import re
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.cluster.computing import compute
from loan_analytics.cluster.partitions import Table, as_lazy, is_lazy, transform_blocks
from loan_analytics.core.columns import as_list, find_column
from loan_analytics.core.errors import InputError, listing, nearest
from loan_analytics.core.notes import warn
from loan_analytics.core.values import key_of, numeric_codes, spell, to_categories

_BLANK_LABELS = (
    "Some rows have a blank label (y contains NaN). Leave them out first, with label_defaults or "
    "dropna."
)
_DIGITS = re.compile(r"\d+")
_YES = frozenset({"1", "yes", "t", "y"})
_NO = frozenset({"0", "no", "f", "n"})


@dataclass(frozen=True)
class Outcomes:
    """Which values of a label mean what. With none named, they must spell 0 and 1."""

    bad: tuple[str, ...] = ()
    good: tuple[str, ...] = ()

    @classmethod
    def from_options(cls, bad: Any, good: Any) -> "Outcomes":
        outcomes = cls(*(tuple(map(spell, as_list(values))) for values in (bad, good)))
        if both := _keys(outcomes.bad) & _keys(outcomes.good):
            raise InputError(f"{listing(both)} cannot be both bad and good.")
        return outcomes

    def read(self, spellings: list[str], column: Hashable) -> np.ndarray:
        """1, 0 or NaN (neither) for each distinct value."""
        keys = [_key(spelling) for spelling in spellings]
        bad, good = _keys(self.bad), _keys(self.good)
        if not bad and not good:
            bad, good = _YES, _NO
            known = {*bad, *good, ""}
            if others := [spelling for spelling in spellings if _key(spelling) not in known]:
                raise InputError(
                    f"The label {column!r} has {listing(others)}, but must be 0 (repaid) or 1 "
                    "(default). Say what its values mean with `bad` and `good`, or label_defaults."
                )
        rest = np.nan if bad and good else float(not bad)
        meanings = {"": np.nan} | dict.fromkeys(bad, 1.0) | dict.fromkeys(good, 0.0)
        return np.array([meanings.get(key, rest) for key in keys], float)

    def of_rows(self, column: pd.Series) -> np.ndarray:
        codes, spellings = to_categories(column)
        return np.append(self.read(spellings, column.name), np.nan)[codes]

    def check_found(self, spellings: list[str], column: Hashable) -> None:
        """A named value that no row has is most likely mistyped."""
        for values in (self.bad, self.good):
            absent = [value for value in values if _key(value) not in _keys(spellings)]
            others = [s for s in spellings if _key(s) not in _keys((*self.bad, *self.good))]
            for value in absent:
                if len(absent) == len(values) or nearest(value, others):
                    raise InputError(
                        f"No row has {value!r} in {column!r}.{nearest(value, others)} "
                        f"Its values are {listing(spellings)}."
                    )


def spells_binary(value: Any) -> bool:
    return _key(spell(value)) in _YES | _NO


def label_defaults(loans: Table, *, target: str, bad: Any, good: Any = None) -> Table:
    """Turn a column of outcomes into 1 for a default and 0 for a repaid loan.

    Parameters
    ----------
    loans : dask or pandas DataFrame
        The loans, with their outcomes.
    target : str
        The column of outcomes.
    bad : value or list of values
        The outcomes that are defaults. Values match in any letter case.
    good : value or list of values, optional
        The outcomes that are repayments. If given, loans that are neither bad nor good are left
        out. By default, all that is not bad is good.

    Returns
    -------
    dask or pandas DataFrame
        The loans that have an outcome, with `target` as 0 or 1. It is lazy if `loans` is. Loans
        with a blank outcome are always left out. An outcome that seems mistyped gets a warning.

    Examples
    --------
    >>> loans = pd.DataFrame({"status": ["Paid", "lost", "Current"]})
    >>> label_defaults(loans, target="status", bad="Lost", good="Paid")["status"].tolist()
    [0, 1]
    """
    frame = as_lazy(loans)
    target = find_column(frame.columns, target)
    read = partial(_as_numbers, Outcomes.from_options(bad, good), frame.npartitions == 1)
    labels = transform_blocks(read, frame[target])
    labelled = frame.assign(**{target: labels}).dropna(subset=[target]).astype({target: "int64"})
    return labelled if is_lazy(loans) else compute(lambda: labelled)


def count_classes(labels: pd.Series, weights: np.ndarray | None = None) -> pd.Series:
    codes, distinct = pd.factorize(labels)
    if (codes < 0).any():
        raise InputError(_BLANK_LABELS)
    counts = np.bincount(codes, weights, minlength=len(distinct))
    return pd.Series(counts, index=pd.Index(distinct.tolist(), dtype=object))[counts > 0]


def sorted_classes(counts: pd.Series) -> np.ndarray:
    """Check that there is something to tell apart, and return scikit-learn's `classes_`."""
    if counts.empty:
        raise InputError("There are no rows to learn from (0 samples, or all weights are zero).")
    try:
        values = sorted(counts.index)
    except TypeError:
        raise InputError(f"The label mixes types: {listing(counts.index)}.") from None
    classes = np.array(values, dtype=object if isinstance(values[0], str) else None)
    if (
        classes.dtype.kind == "f"
        and not (np.isfinite(classes) & (classes == classes.round())).all()
    ):
        raise InputError(
            f"Unknown label type: continuous. The label has values such as {listing(classes, 3)}; "
            "it must hold classes."
        )
    if len(classes) < 2:
        raise InputError(
            f"The training rows have one class only, {listing(classes)}. A model needs examples "
            "of at least two."
        )
    return classes


def class_codes(labels: pd.Series, classes: np.ndarray) -> np.ndarray:
    """Each row's place in `classes`, or -1."""
    codes, distinct = pd.factorize(labels)
    if (codes < 0).any():
        raise InputError(_BLANK_LABELS)
    places = {label: place for place, label in enumerate(classes.tolist())}
    return np.array([places.get(label, -1) for label in distinct.tolist()], np.int32)[codes]


def _as_numbers(outcomes: Outcomes, is_whole: bool, column: pd.Series) -> pd.Series:
    spellings, named = to_categories(column)[1], (*outcomes.bad, *outcomes.good)
    others = [each for each in spellings if _key(each) not in _keys(named)]
    for value in named:
        # A partition may well lack an outcome, so there only a likely typing error counts.
        alike = [each for each in others if _DIGITS.findall(each) == _DIGITS.findall(value)]
        hint = nearest(value, alike, cutoff=0.8)
        if _key(value) not in _keys(spellings) and (hint or (is_whole and others)):
            rows = "No row has" if is_whole else "Some partitions have no row with"
            warn(f"{rows} {value!r} in {column.name!r}.{hint}")
    return pd.Series(outcomes.of_rows(column), index=column.index, name=column.name)


def _key(spelling: str) -> str:
    """A label may be written with a decimal comma, or in scientific notation."""
    numbers = numeric_codes([spelling.replace(",", ".")])
    return spell(numbers[0]) if len(numbers) else key_of(spelling)


def _keys(spellings: Iterable[str]) -> frozenset[str]:
    return frozenset(map(_key, spellings))
