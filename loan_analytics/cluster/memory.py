"""Give a worker's freed memory back to the system."""

import pyarrow as pa


def release_memory() -> None:
    """Both allocators keep what is freed, and a worker that seems to be full stops working."""
    pa.default_memory_pool().release_unused()
    pa.system_memory_pool().release_unused()
