"""Spread work over threads. The kernels release the GIL."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any, TypeVar

T = TypeVar("T")

_SMALLEST_CHUNK = 64


def chunks_of(size: int, most: int) -> list[slice]:
    count = max(1, min(most, size // _SMALLEST_CHUNK))
    return [slice(a, b) for a, b in pairwise(size * i // count for i in range(count + 1))]


def in_threads(work: Callable[[Any], T], items: Sequence[Any], threads: int) -> list[T]:
    if len(items) == 1 or threads == 1:
        return list(map(work, items))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, items))
