"""How a frame was read. dask drops `attrs` in a merge, so we walk back to the frame's sources."""

from typing import Any

import dask.dataframe as dd

from loan_analytics.cluster.dask_internals import Step, steps_of
from loan_analytics.core.columns import READING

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
