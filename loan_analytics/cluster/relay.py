"""Bring the notes that a block step says on a worker back to whoever built the step."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

import distributed

from loan_analytics.cluster.computing import current_client
from loan_analytics.core.errors import InputWarning
from loan_analytics.core.notes import Note, Notes, Severity, collect_notes, current_notes

_TOPIC = "loan-analytics-notes"
_addresses: WeakKeyDictionary[Notes, str] = WeakKeyDictionary()
_subscribed: WeakSet[distributed.Client] = WeakSet()


def return_address() -> str | None:
    """On the client: a name for the notes that are being collected, if any are."""
    notes = current_notes.get()
    if notes is None:
        return None
    client = current_client()
    if client is not None and client not in _subscribed:
        _subscribed.add(client)
        client.subscribe_topic(_TOPIC, _deliver_notes)
    return _addresses.setdefault(notes, uuid.uuid4().hex)


@contextmanager
def relaying_notes(address: str | None) -> Iterator[None]:
    """On a worker, send the block's notes as events, which reach the client before its result."""
    try:
        worker = distributed.get_worker()
    except ValueError:
        worker = None
    if worker is None:  # dask's own threads share the caller's collection
        yield
        return
    with collect_notes() as notes:
        yield
    for note in notes:
        if address is None:
            distributed.warn(note.text, InputWarning)
        else:
            worker.log_event(_TOPIC, [address, note.text, note.severity.value])


def _deliver_notes(event: tuple[float, Any]) -> None:
    _, (address, text, severity) = event
    for reference in _addresses.keyrefs():
        notes = reference()
        if notes is not None and _addresses[notes] == address:
            notes.add(Note(text, Severity(severity)))
