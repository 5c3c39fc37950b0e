"""What the package raises, and the checks on options that raise it."""

import difflib
import math
from collections.abc import Iterable, Sequence
from numbers import Integral, Real
from typing import Any

from loan_analytics.core.urls import without_secrets


class InputError(ValueError):
    """A fault in the data or the options. The message gives the cause and the remedy.

    It is a `ValueError`. A lazy frame may raise it only when it is computed, since most rows are
    not read before then.

    Parameters
    ----------
    message : str
        The cause and the remedy. Its wording may change between releases.
    code : str
        The kind of fault, such as "missing-column". It stays the same, so programs may test it.

    Examples
    --------
    >>> from loan_analytics import make_loans
    >>> try:
    ...     make_loans(0)
    ... except InputError as error:
    ...     print(error)
    n_rows must be a whole number of at least 1, not 0.
    """

    def __init__(self, message: str, code: str = "") -> None:
        super().__init__(without_secrets(message))
        self.code = code

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.code), vars(self)  # as it comes back from a worker


class MissingColumn(InputError):
    def __init__(self, message: str, column: Any = None) -> None:
        super().__init__(message, "missing-column")
        self.column = column


class NoRows(InputError):
    """A file has only its header."""


class ClusterError(RuntimeError):
    """The cluster could not finish the work."""


class InputWarning(UserWarning):
    """Something in the input deserves a second look.

    Parameters
    ----------
    message : str
        What was noticed. Its wording may change between releases.
    code : str
        The kind of doubt, such as "drift". It stays the same, so programs may test it.
    """

    def __init__(self, message: str, code: str = "") -> None:
        super().__init__(message)
        self.code = code


def listing(values: Iterable[Any], limit: int = 8) -> str:
    """Quote a few of the values for a message."""
    texts = [repr(str(value)[:80]) for value in values]
    more = f" and {len(texts) - limit:,} more" if len(texts) > limit else ""
    return ", ".join(texts[:limit]) + more


def joined(names: list[str]) -> str:
    """Join names as a sentence does: a, b and c."""
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def nearest(name: Any, candidates: Iterable[Any], cutoff: float = 0.6) -> str:
    """Give ' Did you mean …?' if a candidate is close to `name`, and otherwise nothing."""
    folded = {str(candidate).casefold(): str(candidate) for candidate in candidates}
    close = difflib.get_close_matches(str(name).casefold(), folded, n=1, cutoff=cutoff)
    return f" Did you mean {folded[close[0]]!r}?" if close else ""


def check_choice(option: str, value: Any, choices: Sequence[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        hint = nearest(value, choices)
        raise InputError(f"{option} must be one of {listing(choices, 20)}, not {value!r}.{hint}")


def check_switch(option: str, value: Any) -> None:
    if value not in (True, False):
        raise InputError(f"{option} must be true or false, not {value!r}.")


def check_whole(option: str, value: Any, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{option} must be a whole number of at least {least}, not {value!r}.")


def check_between(option: str, value: Any, low: float, high: float = math.inf) -> None:
    """Require low < value < high."""
    if not isinstance(value, Real) or not low < float(value) < high:
        span = f"above {low:g}" if high == math.inf else f"between {low:g} and {high:g}"
        wanted = "a finite number" if low == -math.inf else f"a number {span}"
        raise InputError(f"{option} must be {wanted}, not {value!r}.")


def check_share(option: str, value: Any) -> None:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise InputError(f"{option} must be a risk from 0 to 1, not {value!r}.")


def check_amounts(gain: float | None, loss: float | None) -> None:
    if (gain is None) != (loss is None):
        raise InputError("Give both the gain on a good loan and the loss on a bad one, or neither.")
    if gain is not None:
        check_between("gain", gain, 0)
        check_between("loss", loss, 0)


def check_one_split(stratify: Any, by_time: Any, test_from: Any) -> None:
    if stratify and by_time is not None:
        raise InputError("A split follows `stratify` or `by_time`, and not both.")
    if test_from is not None and by_time is None:
        raise InputError("`test_from` needs a column of dates: `by_time`.")


def refuse(*faults: str | None, code: str) -> None:
    """Raise one error for all the faults, so that one more try is enough. Empty ones are none."""
    if found := [fault for fault in faults if fault]:
        raise InputError(" ".join(found), code)
