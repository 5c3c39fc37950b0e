"""Bytes that only the client has. A worker asks for them through the scheduler, when it needs them.

So they need no cluster when they are made, fill nobody's memory, and outlast the loss of a worker.
"""

import asyncio
import queue
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import distributed

from loan_analytics.cluster.computing import current_client
from loan_analytics.core.errors import ClusterError

_PATIENCE = 300  # seconds
_awaited: dict[str, queue.SimpleQueue[bytes]] = {}


def lend(name: str, read: Callable[[int, int], Any]) -> None:
    """Answer the workers' requests for `name` with `read(offset, size)`, while the client lives."""
    with suppress(RuntimeError):
        asyncio.get_running_loop()
        return  # a scheduler in the client's process is passing on what the client has lent
    if client := current_client():
        client.subscribe_topic(name, partial(client.loop.add_callback, _answer, client, read))


def borrow(name: str, offset: int, size: int) -> bytes:
    """In a task: these bytes of what the client lends."""
    ticket = uuid.uuid4().hex
    answers = _awaited[ticket] = queue.SimpleQueue[bytes]()
    try:
        worker = distributed.get_worker()
        worker.log_event(name, [worker.address, ticket, offset, size])
        return answers.get(timeout=_PATIENCE)
    except (ValueError, queue.Empty):
        raise ClusterError(
            "The rows are kept by the process that read them, which does not answer. Read them "
            "again."
        ) from None
    finally:
        del _awaited[ticket]


async def _answer(client: Any, read: Callable[[int, int], Any], event: tuple[float, Any]) -> None:
    _, (address, ticket, offset, size) = event
    data = await asyncio.to_thread(read, offset, size)
    # If the worker has died, the scheduler gives its task to another, which asks again.
    await client.run(_deliver, ticket, data, workers=[address], on_error="ignore")


def _deliver(ticket: str, data: bytes) -> None:
    if answers := _awaited.get(ticket):
        answers.put(data)
