"""What the user is told about a history."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from loan_analytics.core.errors import InputError, listing
from loan_analytics.core.notes import remark, warn
from loan_analytics.core.values import spell
from loan_analytics.estimators.history_definition import HistoryDefinition


@contextmanager
def naming(title: str) -> Iterator[None]:
    """Let an error say which table it is about."""
    try:
        yield
    except InputError as error:
        raise InputError(f"In {title}: {error}") from None


def no_match_error(title: str, history: HistoryDefinition, strangers: list[str]) -> InputError:
    advice = "; to score applicants who have no history, give one with no rows"
    return InputError(
        f"No row of {title} matches an application's {history.application_key!r}. Its "
        f"{history.key!r} has {listing(strangers) or 'no values'}. Check the key"
        f"{advice if history.features else ''}."
    )


def tie_error(ids: list[Any], one: dict[str, Any], other: dict[str, Any]) -> InputError:
    """`one` and `other` are two latest rows of the first id."""
    name = next(name for name in one if spell(one[name]) != spell(other[name]))
    return InputError(
        f"The history has latest rows that differ, for keys such as {listing(map(spell, ids))}: "
        f"the first has {spell(one[name])!r} and {spell(other[name])!r} in {name!r}. Keep one "
        "row for each, or name a time that tells them apart."
    )


def tell(
    title: str,
    history: HistoryDefinition,
    matches: Any,
    counts: dict[str, int],
    applications: int,
    undated: int,
) -> None:
    of_rows = f"of the {matches.rows:,} rows of {title}"
    if history.time is None:
        remark(f"Every row of {title} counts: it has no time, so nothing keeps later rows out.")
    if unmatched := matches.rows - matches.matched:
        remark(
            f"{unmatched:,} {of_rows} have a key that matches no application, such as "
            f"{listing(matches.strangers) or 'a blank'}."
        )
    if counts["late"]:
        say = warn if counts["late"] == matches.matched else remark
        say(f"{counts['late']:,} {of_rows} came too late for any application, and do not count.")
    if counts["undated"]:
        remark(f"{counts['undated']:,} {of_rows} have no {history.time!r}, and do not count.")
    if undated:
        warn(f"{undated:,} applications have no {history.as_of!r}, so none of {title} counts.")
    if counts["without"]:
        remark(f"{counts['without']:,} of {applications:,} applications have no rows in {title}.")
