"""What a label's values mean: default or repaid, and the classes that an estimator learns."""

import re
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.cluster.computing import compute
from loan_analytics.cluster.partitions import Rows, Table, as_lazy, is_lazy, tally, transform_blocks
from loan_analytics.core.columns import as_list, find_column, words_in
from loan_analytics.core.errors import InputError, listing, nearest
from loan_analytics.core.values import key_of, numeric_codes, spell, to_categories

_BLANK_LABELS = (
    "Some rows have a blank label (y contains NaN). Leave them out first, with label_defaults or "
    "dropna."
)
# The usual words for outcomes, in a label's values or in its name.
_BAD_WORD = re.compile(
    r"(?<!non )(?<!non)(?<!not )(?<!no )\b(bad|default\w*|delinquent|charged? ?off|writ\w+ ?off"
    r"|lost|loss|unpaid|not (fully )?(re)?paid|non ?performing)\b"
)
_GOOD_WORD = re.compile(r"\b(good|(re)?paid|performing|settled|no[nt]? ?default\w*)\b")
_MOSTLY, _ENOUGH_ROWS = 0.6, 200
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
        """Read each distinct value as 1, 0 or NaN (neither)."""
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
        """Refuse a named value that no row has, since it is most likely mistyped."""
        for values in (self.bad, self.good):
            absent = [value for value in values if _key(value) not in _keys(spellings)]
            others = [s for s in spellings if _key(s) not in _keys((*self.bad, *self.good))]
            for value in absent:
                if len(absent) == len(values) or nearest(value, others):
                    raise InputError(
                        f"No row has {value!r} in {column!r}.{nearest(value, others)} "
                        f"Its values are {listing(spellings)}.",
                        "unknown-outcome",
                    )

    def check_complete(self, spellings: list[str], column: Hashable) -> None:
        """With only `bad` or only `good`, an open loan's word must not pass for the other."""
        named = {"", *_keys((*self.bad, *self.good))}
        others = {_key(each): each for each in spellings if _key(each) not in named}
        if bool(self.bad) != bool(self.good) and len(others) > 1:
            raise InputError(
                f"The label {column!r} also has {listing(others.values(), 20)}, and some of those "
                f"loans may still be open. Name the {'repaid' if self.bad else 'defaulted'} ones "
                f"with `{'good' if self.bad else 'bad'}`. Any other value then means no outcome.",
                "unnamed-outcomes",
            )

    def check(self, spellings: list[str], column: Hashable) -> None:
        """Require that the named values fit those of the whole column."""
        self.check_found(spellings, column)
        self.check_complete(spellings, column)


def spells_binary(value: Any) -> bool:
    return _key(spell(value)) in _YES | _NO


def checked_outcomes(labels: Rows, bad: Any, good: Any) -> Outcomes:
    """Give the outcomes that these options name, once they are known to fit the labels."""
    outcomes = Outcomes.from_options(bad, good)
    if outcomes.bad or outcomes.good:
        outcomes.check(sorted(tally(_spellings, labels)), labels.name)
    return outcomes


def _spellings(labels: pd.Series) -> dict[str, int]:
    return dict.fromkeys(to_categories(labels)[1], 1)


def says_default(text: Any) -> bool:
    return _BAD_WORD.search(words_in(text)) is not None


def says_repaid(text: Any) -> bool:
    return _GOOD_WORD.search(words_in(text)) is not None and not says_default(text)


def check_class_order(classes: np.ndarray) -> None:
    """The later of two classes is the default, so their words must not say the opposite."""
    if len(classes) == 2 and says_default(classes[0]) + says_repaid(classes[1]) > says_default(
        classes[1]
    ):
        raise InputError(
            f"Of the labels {listing(classes)}, the later one would count as the default. Turn "
            f"them into 0 and 1 first, with label_defaults(bad={str(classes[0])!r}).",
            "reversed-label",
        )


def check_direction(name: Any, default_rate: float, rows: float, remedy: str) -> None:
    """Refuse a label that seems to mark the good loans, by its name or by how many it marks."""
    if says_repaid(name):
        raise InputError(
            f"By its name, the label {name!r} marks the good loans. {remedy}", "reversed-label"
        )
    only_default = says_default(name) and not _GOOD_WORD.search(words_in(name))
    surely = default_rate - 1 / max(rows, 1) ** 0.5  # less two standard errors
    if rows >= _ENOUGH_ROWS and surely > _MOSTLY and not only_default:
        raise InputError(
            f"{default_rate:.0%} of the loans would count as defaults, so the label {name!r} may "
            f"be the wrong way round. {remedy}",
            "reversed-label",
        )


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
        The outcomes that are repayments. Loans that are neither bad nor good are left out. It
        may be omitted where the column has only one other value.

    Returns
    -------
    dask or pandas DataFrame
        The loans that have an outcome, with `target` as 0 or 1. It is lazy if `loans` is, but for
        one pass that checks the outcomes. Loans with a blank outcome are always left out.

    Examples
    --------
    >>> loans = pd.DataFrame({"status": ["Paid", "lost", "Current"]})
    >>> label_defaults(loans, target="status", bad="Lost", good="Paid")["status"].tolist()
    [0, 1]
    """
    frame = as_lazy(loans)
    target = find_column(frame.columns, target)
    read = partial(_as_numbers, checked_outcomes(frame[target], bad, good))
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
    """Give each row's place in `classes`, or -1."""
    codes, distinct = pd.factorize(labels)
    if (codes < 0).any():
        raise InputError(_BLANK_LABELS)
    places = {label: place for place, label in enumerate(classes.tolist())}
    return np.array([places.get(label, -1) for label in distinct.tolist()], np.int32)[codes]


def _as_numbers(outcomes: Outcomes, column: pd.Series) -> pd.Series:
    return pd.Series(outcomes.of_rows(column), index=column.index, name=column.name)


def _key(spelling: str) -> str:
    """Give a label's key. It may be written with a decimal comma, or in scientific notation."""
    numbers = numeric_codes([spelling.replace(",", ".")])
    return spell(numbers[0]) if len(numbers) else key_of(spelling)


def _keys(spellings: Iterable[str]) -> frozenset[str]:
    return frozenset(map(_key, spellings))
