"""Find a column by name. It imports nothing slow."""

import re
import unicodedata
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from functools import lru_cache
from typing import Any

from loan_analytics.core.errors import InputError, MissingColumn, listing, nearest

BLANK = "(blank)"
ID_COLUMN, WEEKDAY_COLUMN = "SK_ID_CURR", "WEEKDAY_APPR_PROCESS_START"
NAME_TARGET = "Name the label's column with `target`."
# Names for columns that travel beside the features.
ID = "__id__"
LABEL, WEIGHT, POSITION = "__label__", "__weight__", "__position__"
ENTRY, AGE, TIME_AT_RISK = "__entry__", "__age__", "__time_at_risk__"
FIRST_MONTH, TERM = "__first_month__", "__term__"  # a loan's month at age 0, and its months in all
OTHER_RISK = "__other_risk__"  # by the model that ours is compared with
# Where a frame's `attrs` tell how it was read: its files, options and notes.
ORIGIN = "loan_analytics"
LABELS = "labels"  # the key, in a frame's origin, of what its labels mean
START, AS_OF, TARGET = "start", "as_of", "TARGET"  # the columns of a tape's labels
STORED_LABELS = "loan_analytics.labels."  # how those keys start in a Parquet file's metadata

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|key)$|^(sk_)?id[\W_])|[a-z](Id|ID)$")


def match_column(columns: Iterable[Hashable], name: Hashable) -> Any:
    """Find the column `name`, or the only one that differs in case, spaces or underscores."""
    columns = list(columns)
    if name in columns:
        return name
    for fold in (_caseless, _bare):
        wanted = fold(str(name))
        if alike := [column for column in columns if fold(str(column)) == wanted]:
            return alike[0] if len(alike) == 1 else None
    return None


@lru_cache(2**16)
def _caseless(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()


@lru_cache(2**16)
def _bare(name: str) -> str:
    return re.sub(r"[\s_]+", "", _caseless(name))


def check_names(columns: Iterable[Hashable]) -> None:
    if others := [name for name in columns if not isinstance(name, str)]:
        raise InputError(
            f"Every column needs a name that is one text, unlike {listing(others, 3)}. Rename "
            "them, as with frame.columns = frame.columns.map(str)."
        )


def find_column(columns: Iterable[Hashable], name: Hashable, remedy: str = "") -> Any:
    columns = list(columns)
    found = match_column(columns, name)
    if found is None:
        hint = nearest(name, columns) or f" The columns are {listing(columns)}."
        raise MissingColumn(f"There is no column {name!r}.{hint} {remedy}".strip(), name)
    return found


def find_columns(columns: Iterable[Hashable], names: Iterable[Hashable]) -> list[Any]:
    """Find several columns, with one error for all that are missing."""
    columns = list(columns)
    exact = set(columns)
    found = {name: name if name in exact else match_column(columns, name) for name in names}
    claims = Counter(found.values())  # one column cannot stand for two
    missing = [
        n for n, column in found.items() if column is None or (column != n and claims[column] > 1)
    ]
    if missing:
        hint = nearest(missing[0], exact - set(found.values()))
        raise InputError(f"The table lacks these columns: {listing(missing, 200)}.{hint}")
    return list(found.values())


def as_list(values: Any) -> list[Any]:
    """Let an option take one value or several."""
    if values is None:
        return []
    several = isinstance(values, Iterable) and not isinstance(values, str | bytes)
    return list(values) if several and getattr(values, "ndim", None) != 0 else [values]


def by_column(option: str, given: Any, columns: Iterable[Hashable]) -> dict[Any, list[Any]]:
    """Put an option that maps columns to values under the table's own names."""
    if given is not None and not isinstance(given, Mapping):
        raise InputError(
            f"{option} must map columns to values, as in {{'age': [999]}}, not be {given!r}."
        )
    return {find_column(columns, name): as_list(values) for name, values in (given or {}).items()}


def named_like_id(name: Hashable) -> bool:
    return _ID_NAME.search(str(name)) is not None


def words_in(name: Any) -> str:
    """Split a name such as CODE_GENDER or codeGender into words in lower case."""
    return " ".join(re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", str(name)))).lower()


def companions(columns: Iterable[Any]) -> list[str]:
    """Pick the columns that travel beside the features."""
    return [n for n in columns if isinstance(n, str) and n.startswith("__") and n.endswith("__")]
