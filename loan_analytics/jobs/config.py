"""Write a job's options as a config file, laid out for a person to edit."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np
import tomlkit

from loan_analytics.binning.rules import Rule
from loan_analytics.core.columns import as_list
from loan_analytics.core.options import Option, Typed
from loan_analytics.core.urls import is_url, public_url
from loan_analytics.jobs.options import READING, JobOptions
from loan_analytics.reading.options import ReadingOptions

_WIDTH, _HELP_AT = 100, 36
_TABLES = ["economy", "history", "rules"]  # which come last
_FIRST_GROUPS = ["columns", "split", "models", "cards", "decisions"]
_OPENING = """\
# A study of loan-analytics. Edit it, and run it again:
#
#     loan-analytics {command} FILE --config config.toml --out DIR
#
# To set an option that starts with #, remove the # and fill in its value. Each run writes this
# file anew in its DIR, so keep comments of your own in a copy."""
_ON_RULES = """\
# Rules: the bins of each column on the card. Change its edges or groups, or delete that line to
# have them learnt again. Under [rules."*"], the limits, blank and other hold for all columns.
#
""" + "\n".join(f"#     {name:14}{each.help}" for name, each in Rule.described().items())


def config_text(options: JobOptions, command: str) -> str:
    parts, values = [_OPENING.format(command=command)], dict(options)
    groups: dict[str, list[Option]] = {group: [] for group in _FIRST_GROUPS}
    for name, each in options.described().items():
        if name not in _TABLES:
            groups.setdefault(each.group or "other", []).append(each)
    parts += [_lines(f"# {name.title()}", own, values) for name, own in groups.items() if own]
    # What reading leaves to its defaults stays open. Storage options hold secrets.
    own = [each for name, each in ReadingOptions.described().items() if name != "storage_options"]
    parts.append(_lines(f"[{READING}]", own, options.reading.changes()))
    for name in _TABLES:
        parts += [_ON_RULES] * (name == "rules") + [*_tables(name, values.get(name) or {})]
    return "\n\n".join(parts) + "\n"


def text_writer(text: str) -> Callable[[Path], int]:
    return partial(Path.write_text, data=text, encoding="utf-8")


def _tables(title: str, tables: Mapping[str, Any]) -> Iterator[str]:
    for name, table in tables.items():
        lines = [_line(key, value) for key, value in table.items() if value is not None]
        yield "\n".join([f"[{title}.{tomlkit.key(name).as_string()}]", *lines])


def _lines(title: str, options: list[Option], values: dict[str, Any]) -> str:
    """Write each option with its help. One that says nothing is a comment, ready to be filled."""
    lines = [title]
    for each in options:
        value = values.get(each.name)
        value = "all" if value is None and each.name == "max_index_rows" else value
        if as_list(value):
            line = _line(each.name, value)
        elif each.flag:
            line = f"# {each.name} = {_sample(each.typed)}"
        else:
            continue
        lines.append(f"{line:{_HELP_AT}}  # {each.help}" if "\n" not in line else line)
    return "\n".join(lines)


def _sample(typed: Typed) -> str:
    if "=" in typed.placeholder:
        return f"{{ {typed.placeholder.replace('=', ' = ')} }}"
    if typed.type_name in ("int", "float") or not typed.placeholder:
        return typed.placeholder or "true"
    return f'["{typed.placeholder}"]' if typed.several else f'"{typed.placeholder}"'


def _line(key: str, value: Any) -> str:
    item = _item(value)
    if isinstance(item, tomlkit.items.Array) and len(key + item.as_string()) > _WIDTH - 3:
        item.multiline(True)
    return f"{key} = {item.as_string()}"


def _item(value: Any) -> Any:
    if isinstance(value, Mapping):
        table = tomlkit.inline_table()
        table.update({str(key): _item(each) for key, each in value.items()})
        return table
    if isinstance(value, bool | np.bool_):
        return tomlkit.item(bool(value))
    if isinstance(value, Real):
        whole = isinstance(value, Integral) or (abs(float(value)) < 2**53 and not float(value) % 1)
        return tomlkit.item(int(value) if whole else float(value))  # type: ignore[call-overload]
    if isinstance(value, str) or not isinstance(value, Iterable):
        return tomlkit.item(public_url(value) if is_url(value) else str(value))
    array = tomlkit.array()
    array.extend(map(_item, value))
    return array
