"""Give a worker's freed memory back to the system."""

import ctypes
import platform

import pyarrow as pa


def release_memory() -> None:
    """Both allocators keep what is freed, and a worker that seems to be full stops working."""
    pa.default_memory_pool().release_unused()
    if platform.libc_ver()[0] == "glibc":  # where NumPy's arrays live
        ctypes.CDLL(None).malloc_trim(0)
