"""The classes of a label that an estimator is fitted on."""

import numpy as np
import pandas as pd

from loan_analytics.errors import InputError, listing

_BLANK_LABELS = (
    "Some rows have a blank label (y contains NaN). Leave them out first, with label_defaults or "
    "dropna."
)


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
