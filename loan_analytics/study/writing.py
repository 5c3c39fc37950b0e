"""Write a study's file, laid out for a person to edit."""

from collections.abc import Iterable, Iterator, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
import tomlkit

from loan_analytics.core.columns import as_list
from loan_analytics.core.options import Option
from loan_analytics.reading.options import ReadingOptions
from loan_analytics.study.options import StudyOptions
from loan_analytics.study.study_config import HISTORY, READING, RULES

_WIDTH, _HELP_AT = 100, 36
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
# have them learnt again. A group can hold "(blank)". A column can also have:
#
#     order = ["low", "high"]     its categories, of which only neighbours then merge
#     trend = "rising"            of risk as the number grows; or "falling", "peak", "valley"
#     max_bins = 4                limits on learnt bins, with min_share = 0.05, min_defaults = 20
#     blank = "worst"             what a blank earns: "own", "neutral" or "worst"
#     other = "worst"             the same, for a rare or unseen category
#     keep = true                 forces it onto the card
#     reason = "Debts are high"   the words for it among the reasons
#     reasons = {"(blank)" = "No debts are stated"}   the same, for its blank and special codes
#     ratio = ["a", "b"]          defines a new column; or difference, days, months
#
# Under [rules."*"], the limits, blank and other hold for all columns that do not say otherwise."""


def config_text(options: StudyOptions, reading: ReadingOptions, command: str = "run") -> str:
    parts = [_OPENING.format(command=command)]
    groups: dict[str, list[Option]] = {group: [] for group in _FIRST_GROUPS}
    for each in options.described():
        if each.name not in (RULES, HISTORY):  # which come last, as tables
            groups.setdefault(each.group or "other", []).append(each)
    parts += [
        _lines(f"# {name.title()}", own, vars(options)) for name, own in groups.items() if own
    ]
    # What reading leaves to its defaults stays open. Storage options hold secrets.
    own = [each for each in reading.described() if each.name != "storage_options"]
    given = {o.name: v for o in own if (v := getattr(reading, o.name)) != o.default}
    parts += [_lines(f"[{READING}]", own, given), *_tables(HISTORY, options.history)]
    parts += [_ON_RULES, *_tables(RULES, options.rules or {})]
    return "\n\n".join(parts) + "\n"


def _tables(title: str, tables: Mapping[str, Any]) -> Iterator[str]:
    for name, table in tables.items():
        lines = [_line(key, value) for key, value in table.items() if value is not None]
        yield "\n".join([f"[{title}.{tomlkit.key(name).as_string()}]", *lines])


def _lines(title: str, options: list[Option], values: dict[str, Any]) -> str:
    lines = [title]
    for each in options:
        value, stored = values.get(each.name), each.form.stored
        value = stored.none if value is None else value
        if as_list(value):
            line = _line(each.name, value)
        elif each.flag:
            placeholder = each.form.settings.get("metavar", each.name.upper())
            line = f"# {each.name} = {stored.sample.format(placeholder)}"
        else:
            continue
        help = each.help.replace("; repeatable", "")
        lines.append(f"{line:{_HELP_AT}}  # {help}" if "\n" not in line else line)
    return "\n".join(lines)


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
        return tomlkit.item(int(value) if isinstance(value, Integral) else float(value))
    if isinstance(value, str) or not isinstance(value, Iterable):
        return tomlkit.item(str(value))
    array = tomlkit.array()
    array.extend(map(_item, value))
    return array
