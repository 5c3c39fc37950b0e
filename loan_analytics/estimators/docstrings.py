"""Explain a parameter once, and show it in the `help()` of each estimator that takes it."""

import inspect
import re
from collections.abc import Callable
from typing import TypeVar

_Class = TypeVar("_Class", bound=type)
_SECTION = re.compile(r"(?<=^Parameters\n-{10}\n)(.+\n?)+", re.MULTILINE)
_ENTRY = re.compile(r"^(\S.*?) :.*\n?(?: .*\n?)*", re.MULTILINE)


def parameters_from(source: type) -> Callable[[_Class], _Class]:
    """A class decorator: add the numpydoc entries of `source` for parameters that have none."""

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
