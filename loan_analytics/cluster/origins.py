"""Recover what the readers noted about a frame. dask drops `attrs` in a merge, but not sources."""

from collections.abc import Iterable
from typing import Any

import dask.dataframe as dd

from loan_analytics.cluster.lineage import inputs_of, steps_of
from loan_analytics.columns import READING
from loan_analytics.errors import listing
from loan_analytics.notes import remark

Codes = dict[Any, list[str]]

_RENAMING = {"RenameFrame", "RenameSeries", "ColumnsSetter", "AddPrefix", "AddSuffix", "ToFrame"}
_ever_coded: set[Any] = set()  # the columns that this process has read with special codes


class Origin(dict[str, Any]):
    """Never changed once made, so that pandas need not copy it for each column that it touches."""

    def __deepcopy__(self, memo: Any) -> "Origin":
        return self


def origin_of(frame: Any) -> Origin:
    """The `files`, `notes`, `options`, `synthetic` and `special_codes` of a frame's sources.

    A key is absent where no source has it. Special codes go by the columns' present names.
    """
    if not isinstance(frame, dd.DataFrame | dd.Series):
        return Origin(_noted(frame))
    origin = Origin()
    codes: dict[str, Codes] = {}
    for step in steps_of(frame.expr):
        codes[step._name] = _codes_of(step, codes)
        if not inputs_of(step):
            _warn_if_untraceable(step)
            for key, value in _noted(step._meta).items():
                known = origin.setdefault(key, [] if isinstance(value, list) else value)
                if isinstance(value, list):
                    seen = set(map(repr, known))
                    known.extend(each for each in value if repr(each) not in seen)
    origin.pop("special_codes", None)
    if found := codes[frame.expr._name]:
        origin["special_codes"] = found
    return origin


def noted_meta(frame: Any) -> Any:
    """An empty pandas object like `frame` that holds its origin, for a step that keeps values."""
    meta = (frame._meta if isinstance(frame, dd.DataFrame | dd.Series) else frame).iloc[:0]
    if origin := origin_of(frame):
        meta.attrs = meta.attrs | {READING: origin}
    return meta


def note_source(meta: Any) -> None:
    _ever_coded.update(_noted(meta).get("special_codes", ()))


def keep_origin(frame: Any, persisted: Any) -> None:
    """A persisted frame is a new source, which knows nothing of the steps that made it."""
    persisted._meta.attrs = persisted._meta.attrs | {READING: origin_of(frame)}


def _warn_if_untraceable(source: Any) -> None:
    persisted = type(source).__name__ == "FromGraph" and READING not in source._meta.attrs
    if persisted and (doubtful := [name for name in source.columns if name in _ever_coded]):
        remark(
            f"Special codes were given for {listing(doubtful)}, but a table that is persisted "
            "after a join no longer tells them, so a model will not read them as blanks in new "
            "rows. Persist before the join, or make the codes blank in new rows too."
        )


def _noted(data: Any) -> dict[str, Any]:
    attrs = getattr(data, "attrs", None)
    return attrs.get(READING, {}) if isinstance(attrs, dict) else {}


def _codes_of(step: Any, codes: dict[str, Codes]) -> Codes:
    """The special codes of a step's columns, given those of the steps before it."""
    inputs, kind = inputs_of(step), type(step).__name__
    # Our own steps say so in their `meta` if they keep values: scaled columns have no codes.
    if not inputs or any(hasattr(operand, "is_block_step") for operand in step.operands):
        return _noted(step._meta).get("special_codes", {})
    found = [codes[each._name] for each in inputs]
    if not any(found):
        return {}
    if kind in _RENAMING:
        names = dict(zip(inputs[0].columns, step.columns, strict=False))
        return {names[name]: values for name, values in found[0].items() if name in names}
    if kind == "Merge":
        found = [
            {name if name in step.columns else f"{name}{suffix}": own[name] for name in own}
            for own, suffix in zip(found, step.suffixes, strict=True)
        ]
    elif kind == "Assign":
        for name, value in zip(step.keys, step.vals, strict=True):
            if type(value).__name__ == "Projection":  # a copy under another name
                found += [{name: values} for values in codes[value._name].values()]
    return _united(found, set(step.columns))


def _united(found: Iterable[Codes], columns: set[Any]) -> Codes:
    united: Codes = {}
    for own in found:
        for name in filter(columns.__contains__, own):
            united[name] = list(dict.fromkeys([*united.get(name, []), *own[name]]))
    return united
