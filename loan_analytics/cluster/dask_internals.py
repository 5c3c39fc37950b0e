"""All that the package knows of dask's private expressions.

A lazy frame is a tree of steps, which we recognise by the names of their classes. If dask renamed
one, the guard against shuffled rows would pass everything, so `check_assumptions` runs first.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, ClassVar

import dask
import dask.dataframe as dd
import pandas as pd
from dask.dataframe.dask_expr import new_collection
from dask.dataframe.dask_expr._expr import Binop, Expr
from dask.dataframe.dask_expr._util import _BackendData
from dask.dataframe.dask_expr.io import FromMapProjectable, FromPandas
from dask.dataframe.dask_expr.io.parquet import ReadParquet

from loan_analytics.core.columns import READING
from loan_analytics.core.errors import ClusterError

_DELAYED = {"_DelayedExpr", "DelayedsExpr"}
_RENAMING = {"RenameFrame", "RenameSeries", "ColumnsSetter", "AddPrefix", "AddSuffix", "ToFrame"}


@dataclass(frozen=True)
class Step:
    """One step in the making of a lazy frame."""

    name: str
    inputs: list[str]  # the names of the steps that it takes; none for a source
    expression: Any = field(repr=False)

    @property
    def meta(self) -> Any:
        """An empty pandas object like the step's result."""
        return self.expression._meta

    def calls(self, kind: type) -> bool:
        """Whether it applies a function of this class."""
        return any(isinstance(operand, kind) for operand in self.expression.operands)

    def new_names(self, position: int, column: Any) -> list[Any]:
        """What the result calls a column of the input at `position`: nothing if it is dropped.

        Nor if arithmetic or a comparison makes other values of it.
        """
        step, kind = self.expression, _kind(self.expression)
        source = _inputs(step)[position]
        names = [column]
        if kind in _RENAMING:
            pairs = zip(source.columns, step.columns, strict=False)
            names = [new for old, new in pairs if old == column]
        elif kind == "Merge" and column not in step.columns:
            names = [f"{column}{step.suffixes[position]}"]
        elif kind == "Assign" and position == 0:
            names = [] if column in step.keys else names
        elif kind == "Assign":  # under its own name again, or a copy under another
            assigned = [n for n, value in zip(step.keys, step.vals, strict=True) if value is source]
            names = [name for name in assigned if name == column or _kind(source) == "Projection"]
        elif isinstance(step, Binop):
            names = []
        return [name for name in names if name in step.columns]


def steps_of(frame: Any) -> list[Step]:
    """Each step of a lazy frame once, after its inputs."""
    check_assumptions()
    return _steps(frame.expr)


def is_shuffled(frame: Any) -> bool:
    check_assumptions()
    return _is_shuffled(frame)


def is_sorted(frame: Any) -> bool:
    """Whether its order was asked for, and so must stay."""
    check_assumptions()
    return frame.known_divisions or _has_sort(frame)


def inputs_shuffled_differently(pairing: Any) -> bool:
    """Whether different shuffles have put in order the two frames that the last step takes."""
    if not is_shuffled(pairing):
        return False
    one, other = untuned(pairing).optimize(fuse=False).expr.dependencies()
    return _shuffles(one) != _shuffles(other)


def uses_dask_parquet_reader(frame: Any) -> bool:
    return any(isinstance(step.expression, ReadParquet) for step in steps_of(frame))


def untuned(frame: Any) -> Any:
    """The same frame, which dask's next optimisation leaves with the partitions that it claims.

    Tuning joins the files of dask's Parquet reader by the columns in use, which would give X other
    partitions than y. dask's own switch for it would hold for every thread of the process.
    """
    check_assumptions()
    return new_collection(_Untuned(frame.expr))


def from_pandas(data: Any, npartitions: int = 1) -> Any:
    """As dask's, without sorting, and without turning columns of objects into text."""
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
    """As dask's, for a `read` that takes `columns`, and without converting its text."""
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
    relabelled = frame.copy()
    relabelled.columns = ["c", "b"]
    tunable = _Tunable(frame.expr)

    def names_of_a(result: Any, position: int = 0) -> list[Any]:
        return _steps(result.expr)[-1].new_names(position, "a")

    return {
        "a frame without a shuffle": not _is_shuffled(column) and not _has_sort(column),
        "a shuffle by tasks": _is_shuffled(frame.shuffle("a", shuffle_method="tasks")),
        "a shuffle on disk": _is_shuffled(frame.shuffle("a", shuffle_method="disk")),
        "a shuffle between workers": _is_shuffled(frame.shuffle("a", shuffle_method="p2p")),
        "the shuffle in a merge": _is_shuffled(merged),
        "a sort": _has_sort(frame.sort_values("a")),
        "a merge": names_of_a(merged) == ["a_x"],
        "a renamed column": names_of_a(frame.rename(columns={"a": "c"})) == ["c"],
        "a renamed series": names_of_a(column.rename("c")) == ["c"],
        "new column names": names_of_a(relabelled) == ["c"],
        "a prefix": names_of_a(frame.add_prefix("c")) == ["ca"],
        "a suffix": names_of_a(frame.add_suffix("c")) == ["ac"],
        "a series as a frame": names_of_a(column.to_frame("c")) == ["c"],
        "a copied column": names_of_a(frame.assign(c=column), 1) == ["c"],
        "a replaced column": names_of_a(frame.assign(a=0)) == names_of_a(column * 2) == [],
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


def _steps(last: Any) -> list[Step]:
    steps: dict[str, Step] = {}
    waiting = [last]
    while waiting:
        inputs = _inputs(waiting[-1])
        if needed := [each for each in inputs if each._name not in steps]:
            waiting.extend(reversed(needed))
        else:
            done = waiting.pop()
            steps[done._name] = Step(done._name, [each._name for each in inputs], done)
    return list(steps.values())


def _is_shuffled(frame: Any) -> bool:
    # Only the lowered plan shows whether a merge, a groupby or drop_duplicates shuffles.
    return bool(_shuffles(frame.expr.lower_completely()))


def _shuffles(plan: Any) -> set[str]:
    kinds = {step.name: _kind(step.expression) for step in _steps(plan)}
    return {name for name, kind in kinds.items() if "Shuffle" in kind or "P2P" in kind}


def _has_sort(frame: Any) -> bool:
    return any(_kind(step.expression) == "SortValues" for step in _steps(frame.expr))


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

SpecialCodes = dict[Any, list[str]]


class Origin(dict[str, Any]):
    """Never changed once made, so that pandas need not copy it for each column that it touches."""

    def __deepcopy__(self, memo: Any) -> "Origin":
        return self


class StatesOrigin:
    """A function for `map_partitions` whose `meta` says which special codes its result has."""


def origin_of(frame: Any) -> Origin:
    """The `files`, `notes`, `options`, `synthetic`, `labels` and `special_codes` of a frame.

    A key is absent where no source has it. Special codes go by the columns' present names.
    """
    if not isinstance(frame, dd.DataFrame | dd.Series):
        return Origin(_stored_origin(frame))
    steps = steps_of(frame)
    origin = Origin()
    codes: dict[str, SpecialCodes] = {}
    for step in steps:
        codes[step.name] = _special_codes(step, codes)
        if not step.inputs or step.calls(StatesOrigin):
            _add_source(origin, _stored_origin(step.meta))
    origin.pop("special_codes", None)
    if found := codes[steps[-1].name]:
        origin["special_codes"] = found
    return origin


def meta_with_origin(frame: Any) -> Any:
    """An empty pandas object like `frame` that holds its origin, for a step that keeps values."""
    meta = (frame._meta if isinstance(frame, dd.DataFrame | dd.Series) else frame).iloc[:0]
    if origin := origin_of(frame):
        meta.attrs = meta.attrs | {READING: origin}
    return meta


def copy_origin(frame: Any, persisted: Any) -> None:
    """A persisted frame is a new source, which knows nothing of the steps that made it."""
    persisted._meta.attrs = persisted._meta.attrs | {READING: origin_of(frame)}


def _stored_origin(data: Any) -> dict[str, Any]:
    attrs = getattr(data, "attrs", None)
    return attrs.get(READING, {}) if isinstance(attrs, dict) else {}


def _add_source(origin: Origin, source: dict[str, Any]) -> None:
    """Lists are joined without repeats. Of anything else, the first source's stays."""
    for key, value in source.items():
        if isinstance(value, list):
            known = origin.setdefault(key, [])
            seen = set(map(repr, known))
            known.extend(each for each in value if repr(each) not in seen)
        else:
            origin.setdefault(key, value)


def _special_codes(step: Step, earlier: dict[str, SpecialCodes]) -> SpecialCodes:
    """The special codes of a step's columns, given those of the steps before it."""
    if not step.inputs or step.calls(StatesOrigin):
        return _stored_origin(step.meta).get("special_codes", {})
    found: SpecialCodes = {}
    for position, source in enumerate(step.inputs):
        for column, codes in earlier[source].items():
            for name in step.new_names(position, column):
                found[name] = list(dict.fromkeys(found.get(name, []) + codes))
    return found
