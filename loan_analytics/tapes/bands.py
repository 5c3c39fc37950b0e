"""Group a tape's statuses into bands, such as 30 to 59 days late."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from loan_analytics.core.values import spell

_MOST_NUMBERS = 10
_DAYS_FROM, _DAYS = 15, 30  # a threshold this high counts days late, not months


def usual_edges(numbers: np.ndarray, bad: np.ndarray, bad_from: float | None) -> list[float]:
    """For ascending statuses that are too many to show. No band mixes bad numbers with others."""
    if len(numbers) <= _MOST_NUMBERS:
        return []
    step = _DAYS if (bad_from or 0) >= _DAYS_FROM else 1
    top = max(6, math.ceil((bad_from or 0) / step))
    edges = {-2, -1, 0, 1, *range(step, top * step + 1, step)}
    turns = numbers[1:][bad[1:] != bad[:-1]]
    return sorted(edges.union(turns if bad_from is None else [*turns[turns < bad_from], bad_from]))


def band_names(numbers: np.ndarray, edges: Sequence[float]) -> np.ndarray:
    """The band of each status, given each band's lowest number."""
    whole = all(number % 1 == 0 for number in (*numbers, *edges))
    below = numbers[numbers < edges[0]]
    names = [spell(float(below[0])) if len(below) == 1 else f"under {spell(float(edges[0]))}"]
    for low, high in pairwise(map(float, edges)):
        if not whole:
            names.append(f"{spell(low)} to under {spell(high)}")
        else:
            names.append(spell(low) if high == low + 1 else f"{spell(low)} to {spell(high - 1)}")
    names.append(f"{spell(float(edges[-1]))} or more")
    return np.array(names, object)[np.searchsorted(edges, numbers, "right")]
