"""The order that some categories show by their names alone."""

import re
from itertools import pairwise
from string import ascii_lowercase

from loan_analytics.core.values import key_of

_GRADE = re.compile(r"(([a-h])\2{0,2})([1-9]?)([+-]?)")
_NUMBER = re.compile(r"((?:(?<![\w%])-)?\d+(?:,\d{3})*(?:\.\d+)?)(k?)")
_THOUSANDS_DOT = re.compile(r"(?<=\d)(?<!\b0)\.(?=\d{3}(?!\d))")
_BELOW = re.compile(r"[<≤]|\b(less|fewer|under|below|up to)\b")
_ABOVE = re.compile(r"[>≥+]|\b(more|over|above|plus|at least)\b")
_LINKS = re.compile(r"\b(than|to|or|and|from|between|inf|x)\b")
_TIME = re.compile(
    r"(?<![a-z])(?:(d)(?:ays?)?|(w)(?:eek|k)s?|(m)(?:onth|o|th)s?|(y)(?:ear|r)?s?)\b"
)
_DAYS = (1, 7, 365 / 12, 365)  # in each unit of _TIME


def evident_order(categories: list[str]) -> list[str]:
    """Those that are amounts or grades, in order; none unless most are.

    >>> evident_order(["10+ years", "Retired", "1 year", "6 months", "< 6 months"])
    ['< 6 months', '6 months', '1 year', '10+ years']
    >>> evident_order(["B1", "A2", "A1"]), evident_order(["Type 1", "Type 2"])
    (['A1', 'A2', 'B1'], [])
    """
    keys = {category: key_of(category) for category in categories}
    order = _amounts(keys) or _grades(keys)
    # 1.500 may be a rate or an amount, so the order must hold either way.
    whole = {category: _THOUSANDS_DOT.sub("", key) for category, key in keys.items()}
    if whole != keys and order != _amounts(whole):
        return []
    return order if len(order) > max(1, len(categories) / 2) else []


def _amounts(keys: dict[str, str]) -> list[str]:
    """Numbers with a unit of time, a bound or a range. Bare ones may be codes."""
    keys = {category: key for category, key in keys.items() if _NUMBER.search(key)}
    text = " ".join(keys.values())
    has_ranges = any(len(_NUMBER.findall(key)) == 2 for key in keys.values())
    if not has_ranges and not any(sign.search(text) for sign in (_BELOW, _ABOVE, _TIME)):
        return []
    mixed_units = len({unit.lastindex for unit in _TIME.finditer(text)}) > 1
    # Any other word must be in them all, as a unit is.
    if len(set(map(_other_words, keys.values()))) > 1:
        return []
    spans = {category: _span(key, mixed_units) for category, key in keys.items()}
    order = sorted(spans, key=spans.__getitem__)
    ends = [end for category in order for end in spans[category]]
    return order if all(a <= b for a, b in pairwise(ends)) else []  # no ranges overlap


def _other_words(key: str) -> tuple[str, ...]:
    """By their first letters, so that a plural is no other word."""
    for known in (_BELOW, _ABOVE, _TIME, _NUMBER, _LINKS):
        key = known.sub(" ", key)
    return tuple(dict.fromkeys(word[:3] for word in re.findall(r"[^\W\d]+", key)))


def _span(key: str, in_days: bool) -> list[tuple[float, int]]:
    """Its one or two ends. Each is a number, and -1 or 1 for just below or above that."""
    numbers = []
    for number in _NUMBER.finditer(key):
        value = float(number[1].replace(",", "")) * (1000 if number[2] else 1)
        if in_days and (unit := _TIME.search(key, number.end())) and unit.lastindex:
            value *= _DAYS[unit.lastindex - 1]
        numbers.append(round(value, 6))
    if len(numbers) > 1:
        return [(numbers[0], 1), (numbers[-1], -1)]
    return [(numbers[0], -1 if _BELOW.search(key) else 1 if _ABOVE.search(key) else 0)]


def _grades(keys: dict[str, str]) -> list[str]:
    """Letters from A on, without a gap: A to G, A1 to G5, or AAA, AA+, AA and so on."""
    ranks = {}
    for category, key in keys.items():
        if grade := _GRADE.fullmatch(key):
            letters, letter, digit, sign = grade.groups()
            ranks[category] = letter, -len(letters), digit, ["+", "", "-"].index(sign)
    used = "".join(sorted({rank[0] for rank in ranks.values()}))
    is_scale = len(used) > 1 and len(ranks) > 2 and ascii_lowercase.startswith(used)
    return sorted(ranks, key=ranks.__getitem__) if is_scale else []
