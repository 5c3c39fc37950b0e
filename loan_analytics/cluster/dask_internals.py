"""All that the package knows of dask's private expressions.

A lazy frame is a tree of steps, which we recognise by the names of their classes. If dask renamed
one, the guard against shuffled rows would pass everything, so `check_assumptions` runs first.
"""

import uuid
from collections import UserDict
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, ClassVar

import dask
import dask.dataframe as dd
import pandas as pd
from dask.dataframe.dask_expr import new_collection
from dask.dataframe.dask_expr._expr import Expr, MapPartitions
from dask.dataframe.dask_expr._util import _BackendData
from dask.dataframe.dask_expr.io import FromGraph, FromMapProjectable, FromPandas
from dask.dataframe.dask_expr.io.parquet import ReadParquet

from loan_analytics.core.columns import ORIGIN
from loan_analytics.core.errors import ClusterError

_DELAYED = {"_DelayedExpr", "DelayedsExpr"}


def is_shuffled(frame: Any) -> bool:
    check_assumptions()
    return _is_shuffled(frame)


def is_sorted(frame: Any) -> bool:
    """Tell whether the frame's order was asked for, and so must stay."""
    check_assumptions()
    return frame.known_divisions or _has_sort(frame)


def inputs_shuffled_differently(pairing: Any) -> bool:
    """Tell whether different shuffles have ordered the two frames that the last step takes."""
    if not is_shuffled(pairing):
        return False
    one, other = untuned(pairing).optimize(fuse=False).expr.dependencies()
    return _shuffles(one) != _shuffles(other)


def uses_dask_parquet_reader(frame: Any) -> bool:
    return any(isinstance(step, ReadParquet) for step in _steps(frame.expr))


def untuned(frame: Any) -> Any:
    """Keep dask's next optimisation from changing the partitions that the frame claims.

    Tuning joins the files of dask's Parquet reader by the columns in use, which would give X other
    partitions than y. dask's own switch for it would hold for every thread of the process.
    """
    check_assumptions()
    return new_collection(_Untuned(frame.expr))


def from_pandas(data: Any, npartitions: int = 1) -> Any:
    """Make a lazy frame without sorting it, and without turning columns of objects into text."""
    source = FromPandas(
        _BackendData(data.copy()),
        npartitions=npartitions,
        sort=False,
        pyarrow_strings_enabled=False,
    )
    return new_collection(source)


def from_map(
    read: Callable[..., Any], *arguments: Sequence[Any], meta: Any, divisions: tuple[Any, ...]
) -> Any:
    """Make a lazy frame from a `read` that takes `columns`, without converting its text."""
    source = FromMapProjectable(
        func=read,
        iterables=list(arguments),
        columns=None,
        args=[],
        kwargs={},
        columns_arg_required=True,
        user_meta=meta,
        enforce_metadata=False,
        user_divisions=divisions,
        label=None,
    )
    return new_collection(source)


class _Partitions(UserDict[tuple[str, int], Any]):
    """dask would pickle and hash every partition of a plain dict, in several of its steps."""

    def __dask_tokenize__(self) -> Any:
        return list(self)


def from_partitions(parts: Sequence[Any], like: Any) -> Any:
    """Make a lazy frame of the computed partitions of another."""
    name = uuid.uuid4().hex
    layer = _Partitions({(name, place): part for place, part in enumerate(parts)})
    return new_collection(FromGraph(layer, like._meta, like.divisions, list(layer), "kept"))


@cache
def check_assumptions() -> None:
    """Build tiny frames, and see that their steps are recognised. Nothing is computed."""
    try:
        failed = [what for what, holds in _assumptions().items() if not holds]
    except Exception as error:
        raise _unsupported(f"its expressions have changed ({error!r})") from error
    if failed:
        raise _unsupported(f"it does not recognise {', '.join(failed)}")


def _assumptions() -> dict[str, bool]:
    frame = from_pandas(pd.DataFrame({"a": [0, 1], "b": [0, 1]}), npartitions=2)
    column = frame["a"]
    merged = frame.merge(frame, on="b", shuffle_method="p2p", broadcast=False)
    with_delayed = frame.map_partitions(max, dask.delayed(0), meta=frame._meta)
    tunable = _Tunable(frame.expr)

    return {
        "a frame without a shuffle": not _is_shuffled(column) and not _has_sort(column),
        "a shuffle by tasks": _is_shuffled(frame.shuffle("a", shuffle_method="tasks")),
        "a shuffle on disk": _is_shuffled(frame.shuffle("a", shuffle_method="disk")),
        "a shuffle between workers": _is_shuffled(frame.shuffle("a", shuffle_method="p2p")),
        "the shuffle in a merge": _is_shuffled(merged),
        "a sort": _has_sort(frame.sort_values("a")),
        "a delayed argument": len(_inputs(with_delayed.expr)) == 1,
        "tuning": _kind(tunable.optimize()) != _kind(_Untuned(tunable).optimize()),
    }


def _unsupported(reason: str) -> ClusterError:
    return ClusterError(
        f"This release of loan_analytics cannot work safely with dask {dask.__version__}: "
        f"{reason}. Upgrade loan_analytics, or install an earlier dask."
    )


def _kind(expression: Any) -> str:
    return type(expression).__name__


def _inputs(expression: Any) -> list[Any]:
    return [each for each in expression.dependencies() if _kind(each) not in _DELAYED]


def _steps(last: Any) -> list[Any]:
    """List each step in the making of a lazy frame once, after its inputs."""
    steps: dict[str, Any] = {}
    waiting = [last]
    while waiting:
        if needed := [each for each in _inputs(waiting[-1]) if each._name not in steps]:
            waiting.extend(reversed(needed))
        else:
            done = waiting.pop()
            steps[done._name] = done
    return list(steps.values())


def _is_shuffled(frame: Any) -> bool:
    # Only the lowered plan shows whether a merge, a groupby or drop_duplicates shuffles.
    return bool(_shuffles(frame.expr.lower_completely()))


def _shuffles(plan: Any) -> set[str]:
    kinds = {step._name: _kind(step) for step in _steps(plan)}
    return {name for name, kind in kinds.items() if "Shuffle" in kind or "P2P" in kind}


def _has_sort(frame: Any) -> bool:
    return any(_kind(step) == "SortValues" for step in _steps(frame.expr))


class _Wrapper(Expr):
    _parameters: ClassVar = ["frame"]

    @property
    def _meta(self) -> Any:
        return self.frame._meta

    def _divisions(self) -> Any:
        return self.frame.divisions


class _Untuned(_Wrapper):
    """Hides the steps below it from tuning, and drops out in the optimiser's next stage."""

    def rewrite(self, kind: str, rewritten: Any) -> Any:
        return self

    def _lower(self) -> Any:
        return self.frame


class _Tunable(_Wrapper):
    """Drops out if it is tuned, which shows whether `_Untuned` works."""

    def _tune_down(self) -> Any:
        return self.frame


def _new_expression(kind: type, /, *operands: Any, **named: Any) -> Any:
    """dask asks its weak cache for an equal expression, and only then takes it out.

    In between, another thread may drop it: a local scheduler shares the cache with its client.
    """
    try:
        return _cached_or_new(kind, *operands, **named)
    except KeyError:
        return _cached_or_new(kind, *operands, **named)


_cached_or_new = dask.SingletonExpr.__new__
dask.SingletonExpr.__new__ = staticmethod(_new_expression)


# How a frame was read. dask drops `attrs` in a merge, so we walk back to the frame's sources.


class Origin(dict[str, Any]):
    """Never changed once made, so that pandas need not copy it for each column that it touches."""

    def __deepcopy__(self, memo: Any) -> "Origin":
        return self


def origin_of(frame: Any) -> Origin:
    """Tell where a frame came from: its `files`, `notes`, `options`, `synthetic` and `labels`.

    A key is absent where no source has it.
    """
    if not isinstance(frame, dd.DataFrame | dd.Series):
        return Origin(_stored_origin(frame))
    origin = Origin()
    for step in _steps(frame.expr):
        if not _inputs(step) or isinstance(step, MapPartitions):
            _add_source(origin, _stored_origin(step._meta))
    return origin


def meta_with_origin(frame: Any) -> Any:
    """Make an empty pandas object like `frame` that keeps its origin, as its values do."""
    meta = (frame._meta if isinstance(frame, dd.DataFrame | dd.Series) else frame).iloc[:0]
    if origin := origin_of(frame):
        meta.attrs = meta.attrs | {ORIGIN: origin}
    return meta


def copy_origin(frame: Any, persisted: Any) -> None:
    """Pass the origin on to a persisted frame, which knows nothing of the steps that made it."""
    persisted._meta.attrs = persisted._meta.attrs | {ORIGIN: origin_of(frame)}


def _stored_origin(data: Any) -> dict[str, Any]:
    attrs = getattr(data, "attrs", None)
    return attrs.get(ORIGIN, {}) if isinstance(attrs, dict) else {}


def _add_source(origin: Origin, source: dict[str, Any]) -> None:
    """Merge a source's facts. Lists are joined without repeats; otherwise the first stays."""
    for key, value in source.items():
        if isinstance(value, list):
            known = origin.setdefault(key, [])
            seen = set(map(repr, known))
            known.extend(each for each in value if repr(each) not in seen)
        else:
            origin.setdefault(key, value)
