"""The decorator for every Numba kernel."""

from collections.abc import Callable
from typing import Any

from numba import njit


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use, to run without the GIL. The machine code is kept if it can be."""
    try:
        return njit(nogil=True, cache=True)(function)
    except RuntimeError:  # neither the package's folder nor a home folder is writable
        return njit(nogil=True)(function)


@kernel
def start_numba() -> None:
    """Start Numba now, since it takes half a second to set itself up for the first kernel."""
