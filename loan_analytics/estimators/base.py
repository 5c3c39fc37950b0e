"""What all estimators share: take dask, pandas or NumPy input, and match columns by name.

Only the public classes derive from scikit-learn's. The modules of their bases, such as this one,
import it where they call it, so that a saved card scores without it.
"""

import inspect
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from inspect import signature
from numbers import Integral
from types import SimpleNamespace
from typing import Any, TypeVar

import dask.array
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa

from loan_analytics.cluster.alignment import with_column
from loan_analytics.cluster.partitions import Rows, is_lazy, meta_of, tally, transform_blocks
from loan_analytics.core.columns import LABEL, by_column, check_names, find_columns
from loan_analytics.core.errors import InputError
from loan_analytics.core.values import (
    TEXT,
    CodesByColumn,
    Numerals,
    as_written,
    blank_out,
    check_one_mark,
    decimal_marks,
    is_numeric,
    key_of,
    spell,
    to_categories,
    words_of,
)
from loan_analytics.estimators.inputs import HistoryDefinition, Inputs
from loan_analytics.reading.dates import looks_like_date

# What only a whole training column shows about the values that stand in it.


def blank_words(
    frame: Rows, codes: CodesByColumn, features: Collection[str]
) -> tuple[Rows, CodesByColumn]:
    """Make blanks of the codes that are words, except in `features` that hold categories.

    Such a word would make categories of numbers or dates. Returns the frame, in which those
    features are numbers again, and the words that it lost.
    """
    words = {name: own for name, own in words_of(codes).items() if name in frame.columns}
    texts = {name: words[name] for name in _text_columns(frame, list(words))}
    if not texts:
        return frame, words
    found = tally(partial(_count_misfits, texts), frame[list(texts)])
    numbers = [name for name in texts if name in features and not found[name]["numbers"]]
    for name in texts:
        if name in features and all(found[name].values()):
            del words[name]
    check_decimal_marks(frame, numbers)
    return transform_blocks(partial(_blanked, words, numbers), frame), words


def check_decimal_marks(frame: Rows, names: list[str]) -> None:
    """Require one decimal mark, in all partitions, of any of these columns that is text."""
    if getattr(frame, "npartitions", 1) > 1 and (texts := _text_columns(frame, names)):
        for name, marks in tally(_find_marks, frame[texts], _joined_marks).items():
            check_one_mark(marks, name)


def _text_columns(frame: Rows, names: list[str]) -> list[str]:
    dtypes = meta_of(frame).dtypes
    return [name for name in names if not is_numeric(dtypes[name])]


def _count_misfits(words: CodesByColumn, block: pd.DataFrame) -> dict[str, dict[str, int]]:
    """Tell for each column whether its other values fail to be numbers, and to be dates."""
    found = {}
    for name, column in blank_out(block, words).items():
        spellings = [each for each in to_categories(column)[1] if key_of(each)]
        found[name] = {
            "numbers": int(Numerals.from_texts(spellings) == Numerals.WORDS),
            "dates": int(not looks_like_date(pd.Series(spellings, dtype=TEXT)).all()),
        }
    return found


def _blanked(words: CodesByColumn, numbers: list[str], block: pd.DataFrame) -> pd.DataFrame:
    blanked = blank_out(block, words)
    for name in numbers:
        blanked[name] = as_written(blanked[name])
    return blanked


def _find_marks(block: pd.DataFrame) -> dict[str, dict[str, str]]:
    return {name: decimal_marks(to_categories(column)[1]) for name, column in block.items()}


def _joined_marks(parts: list[dict[str, dict[str, str]]]) -> dict[str, dict[str, str]]:
    return {n: {mark: text for part in parts for mark, text in part[n].items()} for n in parts[0]}


# Explain a parameter once, and show it in the `help()` of each estimator that takes it.

_Class = TypeVar("_Class", bound=type)
_SECTION = re.compile(r"(?<=^Parameters\n-{10}\n)(.+\n?)+", re.MULTILINE)
_ENTRY = re.compile(r"^(\S.*?) :.*\n?(?: .*\n?)*", re.MULTILINE)


def parameters_from(source: type) -> Callable[[_Class], _Class]:
    """Decorate a class with the numpydoc entries of `source`, for parameters that have none."""

    def complete(cls: _Class) -> _Class:
        docstring = inspect.cleandoc(cls.__doc__ or "")
        entries = _entries(source) | _entries(cls)
        wanted = [entries[name] for name in inspect.signature(cls).parameters if name in entries]
        cls.__doc__ = _SECTION.sub(lambda _: "".join(dict.fromkeys(wanted)), docstring)
        return cls

    return complete


def _entries(cls: type) -> dict[str, str]:
    section = _SECTION.search(inspect.cleandoc(cls.__doc__ or "") + "\n")
    entries = {}
    for entry in _ENTRY.finditer(section[0] if section else ""):
        for name in entry[1].split(", "):
            entries[name] = entry[0]
    return entries


class TableEstimator:
    _takes_text = False

    n_features_in_: int
    feature_names_in_: np.ndarray
    _codes_as_blanks: dict[str, list[str]]  # special codes that are read as blanks
    _id: str | None = None
    _fitted_with: SimpleNamespace  # see `options_of`
    _histories: Mapping[str, HistoryDefinition] = {}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.allow_nan = True
        tags.input_tags.string = self._takes_text
        return tags

    @property
    def _columns(self) -> list[str]:
        if hasattr(self, "feature_names_in_"):
            return list(self.feature_names_in_)
        return _numbered(self.n_features_in_)

    def _learn_columns(self, X: Any, blank_codes: Any = None) -> Rows:
        """Record the training columns and the codes that are blanks in them, and return them."""
        frame = self._as_frame(X)
        if not len(frame.columns):
            raise InputError("There are no columns to learn from.")
        if frame.columns.has_duplicates:
            raise InputError("Some columns have the same name. Give each only once.")
        named = _is_named(frame)
        columns = list(frame.columns) if named else _numbered(len(frame.columns))
        codes = by_column("special_codes", blank_codes, columns)
        codes = {name: list(map(spell, own)) for name, own in codes.items()}
        record_inputs(self, Inputs(columns, special_codes=codes, named=named))
        frame = self._in_order(frame, columns)
        if not self._takes_text:
            check_decimal_marks(frame, columns)
        return frame

    def _needed(self) -> list[str]:
        """Give the training columns that make a difference to the result."""
        return self._columns

    def _inputs(self) -> Inputs:
        return self._inputs_for(self._needed())

    def _inputs_for(self, columns: list[str]) -> Inputs:
        codes = {
            name: self._codes_as_blanks[name] for name in columns if name in self._codes_as_blanks
        }
        named = hasattr(self, "feature_names_in_")
        histories = {name: each.within(columns) for name, each in self._histories.items()}
        histories = {name: each for name, each in histories.items() if each.features}
        return Inputs(columns, special_codes=codes, id=self._id, named=named, histories=histories)

    def _match_columns(self, X: Any, names: list[str] | None = None) -> Rows:
        """Pick these training columns of `X`, or the needed ones, under their training names."""
        check_is_fitted(self)
        return self._in_order(self._as_frame(X), self._needed() if names is None else names)

    def _in_order(self, frame: Rows, names: list[str]) -> Rows:
        if hasattr(self, "feature_names_in_") and _is_named(frame):
            found = find_columns(frame.columns, names)
        elif len(frame.columns) == self.n_features_in_:
            by_position = dict(zip(self._columns, frame.columns, strict=True))
            found = [by_position[name] for name in names]
        else:
            raise InputError(
                f"X has {len(frame.columns)} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        frame = frame[found or list(frame.columns[:1])]  # dask loses the rows of no columns
        if len(frame.columns) > max(1, len(names)):
            raise InputError("Some columns have the same name. Give each only once.")
        if found != names:
            frame = frame.rename(columns=dict(zip(found, names, strict=True)))
        if codes := self._inputs_for(names).special_codes:
            frame = transform_blocks(partial(blank_out, codes=codes), frame)
        return frame

    def _as_frame(self, X: Any) -> Rows:
        if isinstance(X, dask.array.Array):
            X = dd.from_dask_array(X)
        if isinstance(X, dd.DataFrame):
            return X
        if isinstance(X, dd.Series):
            raise InputError("X must be a table. For one column, write frame[['NAME']].")
        if not isinstance(X, pd.DataFrame | pd.Series) and hasattr(X, "__arrow_c_stream__"):
            with as_input_errors():  # Polars, Arrow and the like, whose names must be kept
                X = pa.table(X).to_pandas(ignore_metadata=True)
        elif isinstance(X, np.ndarray) and X.dtype.names:
            X = pd.DataFrame(X)
        if not isinstance(X, pd.DataFrame):
            from sklearn.utils.validation import check_array

            with as_input_errors():
                dtype = None if self._takes_text else "numeric"
                X = pd.DataFrame(check_array(X, dtype=dtype, ensure_all_finite=False), copy=False)
        return X.infer_objects()

    def _state(self) -> dict[str, Any]:
        """Give the plain values and arrays that `save_model` stores. Subclasses add their own."""
        names = self._columns if hasattr(self, "feature_names_in_") else None
        reading: dict[str, Any] = {"special_codes": self._codes_as_blanks, "id": self._id}
        if histories := self._inputs_for(self._needed()).histories:
            reading["histories"] = {name: asdict(each) for name, each in histories.items()}
        return {"columns": names, "width": self.n_features_in_, "reading": reading}

    def _restore(self, state: dict[str, Any]) -> None:
        self._fitted_with = options_of(self)
        self.n_features_in_ = int(state["width"])
        self._codes_as_blanks = state["reading"]["special_codes"]
        self._id = state["reading"].get("id")
        histories = state["reading"].get("histories", {})
        self._histories = {n: HistoryDefinition.restore(each) for n, each in histories.items()}
        if state["columns"] is not None:
            self.feature_names_in_ = np.asarray(state["columns"], dtype=object)


def check_is_fitted(estimator: Any) -> None:
    """Raise scikit-learn's error if it is not. One that can say that it is spares the import."""
    if not (hasattr(estimator, "__sklearn_is_fitted__") and estimator.__sklearn_is_fitted__()):
        from sklearn.utils import validation

        validation.check_is_fitted(estimator)


def record_inputs(estimator: TableEstimator, inputs: Inputs) -> None:
    """Set an estimator's training columns, and how new rows are to be read.

    `fit` learns them from its table. A job that read the table itself knows more, such as the id.
    """
    estimator.n_features_in_ = len(inputs.columns)
    estimator.__dict__.pop("feature_names_in_", None)
    if inputs.named:
        estimator.feature_names_in_ = np.asarray(inputs.columns, dtype=object)
    codes = inputs.special_codes
    estimator._codes_as_blanks = {name: codes[name] for name in inputs.columns if name in codes}
    estimator._id, estimator._histories = inputs.id, inputs.histories
    estimator._fitted_with = options_of(estimator)


def options_of(estimator: Any) -> SimpleNamespace:
    """Copy the options, which a fit keeps so that `set_params` waits for the next fit."""
    names = signature(type(estimator)).parameters
    return SimpleNamespace(**{name: getattr(estimator, name) for name in names})


def with_labels(frame: Rows, y: Any, name: str = LABEL) -> Rows:
    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")
    if isinstance(y, dask.array.Array):
        y = dd.from_dask_array(y)
    if isinstance(y, dd.DataFrame):
        raise InputError("y must be one column, such as frame['TARGET'].")
    if not is_lazy(y) and not isinstance(y, pd.Series):
        from sklearn.utils.validation import column_or_1d

        with as_input_errors():
            y = column_or_1d(y, warn=True)
    return with_column(frame, name, y)


@contextmanager
def as_input_errors() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InputError(str(error)) from None


def _numbered(width: int) -> list[str]:
    return [f"x{position}" for position in range(width)]


def _is_named(frame: Rows) -> bool:
    """Tell whether the columns are named, and not just numbered."""
    if len(frame.columns) and all(isinstance(name, Integral) for name in frame.columns):
        return False
    check_names(frame.columns)
    return True
