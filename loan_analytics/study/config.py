"""Read a study's file. Every mistake names its key. It imports nothing slow."""

import re
import tomllib
from pathlib import Path
from typing import Any

from loan_analytics.core.errors import InputError, listing, nearest
from loan_analytics.core.notes import warn
from loan_analytics.core.options import TABLE, Options, Stored
from loan_analytics.core.overwriting import will_read
from loan_analytics.histories.options import HistoryTable
from loan_analytics.reading.options import ReadingOptions
from loan_analytics.study.options import StudyOptions

# A study as one TOML file. Its keys follow from the descriptions of the options.

READING, RULES, HISTORY = "reading", "rules", "history"  # its tables


_MOST_BYTES = 16 * 2**20
_FLAGS_ONLY = ["config", "excel", "file", "files", "out", "scheduler", "workers"]
_STUDY, _READING = ({o.name for o in each.described()} for each in (StudyOptions, ReadingOptions))
_TOO_LOW = "belongs above the first line in [brackets]. Move it up."


def read_config(
    path: Path, description: type[StudyOptions] = StudyOptions
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The study's options and those for reading, each checked by itself."""
    will_read(path)
    try:
        study = _parsed(path)
        reading = study.pop(READING, {})
        _check_type(READING, reading, TABLE)
        _check_places(study.get(RULES))
        _leave_out_others(study, description)
        _check(study, description, "")
        _check(reading, ReadingOptions, f"{READING}.")
        for name, table in study.get(HISTORY, {}).items():
            _check_type(f"{HISTORY}.{name}", table, TABLE)
            _check(table, HistoryTable, f"{HISTORY}.{name}.")
            _check(table.get(READING, {}), ReadingOptions, f"{HISTORY}.{name}.{READING}.")
            HistoryTable(**table)
    except InputError as error:
        raise InputError(f"In {path}: {error}") from None
    return study, reading


def _leave_out_others(study: dict[str, Any], description: type[Options]) -> None:
    """So that the file of a `run` serves a command that has only some of its options."""
    offered = {each.name for each in description.described()}
    others = {o.name: o.default for o in StudyOptions.described() if o.name not in offered}
    if given := [key for key in others if key in study and study.pop(key) != others[key]]:
        warn(f"The config's {listing(given, len(given))} apply to `run` alone, and are ignored.")


def _parsed(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(_MOST_BYTES + 1)
    except OSError as error:
        raise InputError(f"{error.strerror}. --config takes a TOML file.") from None
    if len(content) > _MOST_BYTES:
        raise InputError("It is over 16 MiB. --config takes a TOML file, not the loans.")
    try:
        text = content.decode("utf-8-sig")
        return tomllib.loads(text)
    except UnicodeDecodeError:
        raise InputError("It is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        at = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(at[1]) - 1] if at else text.rstrip().rpartition("\n")[2]
        remedy = (
            "It is there already: join the two."
            if str(error).startswith("Cannot")
            else 'Write key = value, with text in straight "quotes" and lists in [brackets].'
        )
        raise InputError(f"{error}: {line.strip()[:80]!r}. {remedy}") from None
    except RecursionError:
        raise InputError("Its brackets nest too deeply to be a study's options.") from None


def _check_places(rules: Any) -> None:
    """A line that is added at the end of the file falls into the last column's rule."""
    for name, rule in rules.items() if isinstance(rules, dict) else ():
        for key in _STUDY.intersection(rule) if isinstance(rule, dict) else ():
            raise InputError(f"{key}, which is under [{RULES}.{name}], {_TOO_LOW}")


def _check(given: dict[str, Any], description: type[Options], table: str) -> None:
    known = {each.name: each for each in description.described()}
    for key, value in given.items():
        if key not in known:
            raise InputError(f"The key {table + key!r} {_advice(key, list(known))}")
        _check_type(table + key, value, known[key].form.stored)
        known[key].form.clean(table + key, value)


def _advice(key: str, known: list[str]) -> str:
    if key in _STUDY:
        return _TOO_LOW
    if key in _READING:
        where = f"in its {READING} = {{ … }}" if READING in known else f"under [{READING}]"
        return f"belongs {where}. Move it there."
    if key in _FLAGS_ONLY:
        return "belongs on the command line. Remove it."
    hint = nearest(key, [*known, READING]) or f" The keys are {listing(known, len(known))}."
    return f"is unknown.{hint}"


def _check_type(key: str, value: Any, stored: Stored) -> None:
    if type(value) not in stored.types:
        raise InputError(f"{key} must be {stored.words}, not {value!r:.80}.")
    for item in value if isinstance(value, list) else ():
        if type(item) not in stored.items:
            raise InputError(
                f"{key} cannot have {item!r:.80} in its list. Put each item in quotes."
            )
