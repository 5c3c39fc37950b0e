"""The shapes that all work over partitions takes. Each accepts a pandas object as one partition."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import fields, is_dataclass
from functools import partial
from typing import Any, TypeAlias, TypeVar

import dask.dataframe as dd
import numpy as np
import pandas as pd

from loan_analytics.cluster import dask_internals
from loan_analytics.cluster.computing import (
    compute,
    concat_filled,
    relaying_notes,
    return_address,
    stream,
)
from loan_analytics.cluster.dask_internals import meta_with_origin
from loan_analytics.core.errors import InputError

T = TypeVar("T")

_FAN_IN = 8
_BOX = pd.Series([], dtype=object)


Lazy: TypeAlias = dd.DataFrame | dd.Series
Rows: TypeAlias = dd.DataFrame | dd.Series | pd.DataFrame | pd.Series
# For a function that gives a dask frame for a dask frame, and a pandas one for a pandas one.
Table = TypeVar("Table", dd.DataFrame, pd.DataFrame)


def is_lazy(data: Any) -> bool:
    return isinstance(data, dd.DataFrame | dd.Series)


def as_lazy(data: Rows) -> Lazy:
    if isinstance(data, pd.DataFrame | pd.Series):
        return dask_internals.from_pandas(data)
    if not is_lazy(data):
        raise InputError(
            f"Expected a dask or pandas DataFrame, not {type(data).__name__}. "
            "read_loans(path) gives one."
        )
    return data


def meta_of(data: Rows) -> Any:
    """Make an empty pandas object with the same columns and types."""
    return data._meta if is_lazy(data) else data.iloc[:0]


def from_blocks(
    blocks: Sequence[Callable[[list[Any]], pd.DataFrame]],
    meta: pd.DataFrame,
    starts: Sequence[int],
) -> Rows:
    """Make a lazy frame whose partitions are `block(columns)`, given only the columns in use.

    `starts` holds the first index label of each block, and then one past the last label of all.
    """
    steps = [_BlockFunction(block) for block in blocks]
    return dask_internals.from_map(_read, steps, starts[:-1], meta=meta, divisions=tuple(starts))


def map_blocks(function: Callable[..., Any], data: Rows, *others: Any, meta: Any) -> Rows:
    """Apply `function(block, *others)` to each partition.

    `others` are frames partitioned like `data`, or results of `share`. Bind any other argument
    with `functools.partial`.
    """
    if not is_lazy(data):
        return function(data, *others)
    return dd.map_partitions(
        _BlockFunction(function), data, *others, meta=meta, enforce_metadata=False
    )


def transform_blocks(function: Callable[[Any], Any], data: Rows) -> Rows:
    """Map over the partitions a function that shows its result's types on an empty block."""
    if not is_lazy(data):
        return function(data)
    return map_blocks(function, data, meta=function(meta_with_origin(data)))


def map_objects(function: Callable[..., Any], data: Rows, *others: Any) -> Lazy:
    """Map a function whose results are no frames: each partition becomes a box of one object."""
    return as_lazy(map_blocks(partial(_boxed, function), as_lazy(data), *others, meta=_BOX))


def with_task_boundary(boxes: Any) -> Lazy:
    """Keep the steps before and after in separate tasks, which may run on different workers."""
    # dask fuses any chain of steps over single partitions, and an overlap does not count as one.
    return boxes.map_overlap(_BlockFunction(unchanged), 0, 0, meta=_BOX, enforce_metadata=False)


def unboxing(function: Callable[..., T]) -> Callable[..., T]:
    """Let a block step take the object in a box as its first argument."""
    return partial(_unboxed, function)


def stream_objects(function: Callable[..., T], build: Callable[[], Rows]) -> Iterator[T]:
    """Yield `function(block)` for each partition of the frame that `build` returns."""
    return (box.iloc[0] for box in stream(lambda: map_objects(function, build())))


def tally(
    count: Callable[..., T],
    data: Rows | Callable[[], Rows],
    merge: Callable[[list[T]], T] | None = None,
) -> T:
    """Count in each partition, and add the counts up in a tree, in partition order.

    Pass a lazy prediction as a function that makes it, so that it can be made anew after a loss.
    """
    if not is_lazy(data) and not callable(data):
        return count(data)
    build = data if callable(data) else lambda: data
    return compute(lambda: _tree(count, build(), merge or add_up)).iloc[0]


def lazy_tally(count: Callable[..., T], data: Rows, finish: Callable[[T], Any], meta: Any) -> Rows:
    """Count as `tally` does, but stay lazy, and end in the pandas object that `finish` makes."""
    return map_blocks(unboxing(finish), _tree(count, as_lazy(data), add_up), meta=meta)


def add_up(parts: list[Any]) -> Any:
    """Add up counts of one kind.

    Dicts and pandas objects add up by key, over the keys of all parts. Tuples, lists and
    dataclasses add up field by field. A class that needs another rule defines `merged(parts)`.
    """
    first = parts[0]
    kind = type(first)
    if hasattr(kind, "merged"):
        return kind.merged(parts)
    if all(part is None for part in parts):
        return None
    if isinstance(first, pd.Series | pd.DataFrame):
        stacked = concat_filled(parts)
        return stacked.groupby(level=list(range(stacked.index.nlevels)), dropna=False).sum()
    if isinstance(first, dict):
        keys = dict.fromkeys(key for part in parts for key in part)
        return {key: add_up([part[key] for part in parts if key in part]) for key in keys}
    if is_dataclass(first):
        names = [field.name for field in fields(first)]
        return kind(**{name: add_up([getattr(part, name) for part in parts]) for name in names})
    if isinstance(first, tuple | list):
        sums = [add_up(list(values)) for values in zip(*parts, strict=True)]
        return kind(*sums) if hasattr(kind, "_fields") else kind(sums)
    return sum(parts[1:], first)


def unchanged(block: T) -> T:
    """Pass on what is counted already, as the `count` of a `tally`."""
    return block


def _tree(count: Callable[..., Any], data: Rows, merge: Any) -> Rows:
    boxes = map_objects(count, data)
    merging = _BlockFunction(partial(_merged, merge))
    return boxes.reduction(merging, merging, merging, meta=_BOX, split_every=_FAN_IN)


def _boxed(count: Callable[..., Any], *blocks: Any) -> pd.Series:
    """Wrap any result in a one-row Series, which dask knows how to pass up a tree."""
    box = np.empty(1, dtype=object)
    box[0] = count(*blocks)
    return pd.Series(box, dtype=object)


def _merged(merge: Callable[[list[Any]], Any], boxes: Any) -> pd.Series:
    parts = boxes.to_numpy().ravel()
    if len(parts) < 2:  # dask also calls this with no rows, to learn its type
        return pd.Series(parts, dtype=object)
    return _boxed(merge, list(parts))


def _unboxed(function: Callable[..., Any], box: pd.Series, *others: Any) -> Any:
    return function(box.iloc[0], *others)


def _read(block: "_BlockFunction", start: int, columns: list[Any]) -> pd.DataFrame:
    frame = block(list(columns))
    frame.index = pd.RangeIndex(start, start + len(frame))
    return frame


class _BlockFunction:
    """Keeps dask from searching and hashing all that a function has bound, and relays its notes."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._token = uuid.uuid4().hex
        self._notes_address = return_address()
        while isinstance(function, partial):  # name the task after the step, not its wrappers
            wraps = function.func in (_boxed, _unboxed)
            function = function.args[0] if wraps else function.func
        self.__name__ = function.__name__.strip("_")

    def __dask_tokenize__(self) -> str:
        return self._token

    def __call__(self, *blocks: Any) -> Any:
        with relaying_notes(self._notes_address):
            return self._function(*blocks)


def with_columns(block: pd.DataFrame, columns: dict[str, Any]) -> pd.DataFrame:
    """Add or replace columns, as `assign` does, but without its warning on a wide block."""
    others = block.drop(columns=list(columns), errors="ignore")
    return pd.concat([others, pd.DataFrame(columns, block.index)], axis=1)
