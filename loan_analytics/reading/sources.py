"""One input file: its bytes, and whether it is still the file that was planned."""

import importlib
import socket
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from fsspec.implementations.local import LocalFileSystem

from loan_analytics.core.errors import InputError, listing
from loan_analytics.core.notes import Notes, collect_notes, pass_on
from loan_analytics.reading.copies import Copy, Scratch, changed

_SIGNS_OF_CHANGE = ("mtime", "ino", "created", "Last-Modified", "LastModified", "last_modified")


@dataclass(frozen=True, eq=False)
class Source:
    name: str  # for messages
    filesystem: Any
    path: str
    ending: str  # tells the format; for a table that is a folder, its marker
    size: int
    version: dict[str, Any]  # changes when the file does
    member: str | None  # of a zip archive or a workbook
    root_length: int  # how much of the path the user wrote out
    scratch: Scratch  # for a copy, if it needs one
    download: Copy | None = None  # from a server that sends only whole files
    host: str = field(default_factory=socket.gethostname)
    found_at: float = field(default_factory=time.time)

    @property
    def is_folder(self) -> bool:
        return not self.version

    @property
    def is_local(self) -> bool:
        return isinstance(self.filesystem, LocalFileSystem)

    def open(self) -> Any:
        if self.download is not None:
            return self.download.open()
        with self._reachable():
            return self.filesystem.open(self.path, "rb")

    def read(self, start: int, end: int) -> bytes:
        if self.download is not None:
            return self.download.read(start, end)
        with self._reachable():
            if self.is_local:  # fsspec takes longer to open a small file than to read it
                with open(self.path, "rb") as file:
                    file.seek(start)
                    return file.read(end - start)
            return self.filesystem.cat_file(self.path, start=start, end=end)

    def check_unchanged(self) -> None:
        """Call after reading: then all that was read is of one version."""
        if self.download is not None or not self.version:  # a copy, or a query's rows
            return
        try:
            self.filesystem.invalidate_cache()
            now = version_of(self.filesystem.info(self.path))
        except FileNotFoundError:
            return  # a read that needed the file has said so
        if now != self.version and not self._is_replica(now):
            raise changed(self.name)

    def choose_member(self, names: list[str], scheme: str, what: str) -> str | None:
        """The member to read, or None if there is none."""
        if self.member in names or not names:
            return self.member if names else None
        if self.member is None and len(names) == 1:
            return names[0]
        raise InputError(
            f"{self.name} holds these {what}: {listing(names, 20)}. Choose one by writing the path "
            f"as {scheme}://{names[-1]}::{self.name}"
        )

    def library(self, module: str, extra: str) -> Any:
        """Import what this file's format needs."""
        try:
            return importlib.import_module(module)
        except ImportError:
            raise InputError(
                f"Reading {self.name} needs {module}. Install it, or this package's {extra} extra, "
                "wherever the file is read."
            ) from None

    def _is_replica(self, now: dict[str, Any]) -> bool:
        """Another machine may hold its own copy at the path, with other times and numbers."""
        return (
            self.is_local
            and socket.gethostname() != self.host
            and now["size"] == self.size
            and (now["mtime"] == self.version["mtime"] or now["created"] < self.found_at)
        )

    @contextmanager
    def _reachable(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise InputError(
                f"{self.name} has gone, or a worker cannot see it. On a cluster, every worker "
                "needs the input at the same path or URL."
            ) from None
        except PermissionError:
            raise InputError(f"Cannot read {self.name}: permission denied.") from None


def map_sources(work: Callable[[Any], Any], items: list[Any], sources: list[Source]) -> list[Any]:
    """`work` for each source's item. Threads hide the wait for a network, but only slow a disk."""
    if all(source.is_local for source in sources):
        return list(map(work, items))
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(partial(_with_notes, work), items))
    for _, notes in results:
        pass_on(notes)
    return [result for result, _ in results]


def _with_notes(work: Callable[[Any], Any], item: Any) -> tuple[Any, Notes]:
    with collect_notes() as notes:
        return work(item), notes


def version_of(details: dict[str, Any]) -> dict[str, Any]:
    """The part of a file system's details that changes with the file."""
    tags = [key for key in details if key.lower() == "etag"]
    return {key: details.get(key) for key in ("size", *(tags or _SIGNS_OF_CHANGE))}
