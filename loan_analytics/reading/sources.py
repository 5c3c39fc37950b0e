"""One input file's bytes, its temporary copies, and how its pieces become partitions."""

import importlib
import io
import os
import socket
import tempfile
import threading
import time
import weakref
import zlib
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate
from typing import IO, Any, NamedTuple, TypeVar

import pandas as pd
from dask.utils import parse_bytes
from fsspec.implementations.local import LocalFileSystem

from loan_analytics.cluster.partitions import Rows, from_blocks
from loan_analytics.core.columns import find_column, match_column
from loan_analytics.core.errors import InputError, listing
from loan_analytics.core.notes import Notes, collect_notes, pass_on
from loan_analytics.core.urls import public_url

# Temporary copies of input that cannot be read in place.
#
# They lie in files that have no name, so nothing is left behind however the process ends. On Linux,
# workers on the client's machine read the client's copy. Any other worker makes its own.

T = TypeVar("T")

_MOST_KEPT = 8
_kept: dict[Hashable, Any] = {}
_keeping = threading.RLock()


class Extent(NamedTuple):
    offset: int
    size: int
    checksum: int


class Scratch:
    """One file for many copies, closed when the last is dropped. It is pickled as its address."""

    def __init__(self) -> None:
        self.token = os.urandom(16)
        self._address = ""
        self._inode = 0
        self._file: IO[bytes] | None = None
        self._lock = threading.RLock()

    def __getstate__(self) -> tuple[bytes, str, int]:
        return self.token, self._address, self._inode

    def __setstate__(self, state: tuple[bytes, str, int]) -> None:
        self.token, self._address, self._inode = state
        self._file = None

    def append(self, chunks: Iterable[bytes]) -> Extent:
        with self._lock:
            file = self._file or self._create()
            offset, checksum = file.seek(0, os.SEEK_END), 0
            for chunk in chunks:
                file.seek(0, os.SEEK_END)  # making a chunk may have read an earlier copy
                file.write(chunk)
                checksum = zlib.crc32(chunk, checksum)
            file.flush()
            return Extent(offset, file.seek(0, os.SEEK_END) - offset, checksum)

    def read(self, offset: int, size: int) -> bytes | None:
        """Read the file, or give None if it is out of this process's reach."""
        if self._file is not None:
            with self._lock:
                self._file.seek(offset)
                return self._file.read(size)
        with suppress(OSError):
            if os.stat(self._address).st_ino == self._inode:
                with open(self._address, "rb") as file:
                    if file.read(len(self.token)) == self.token:
                        file.seek(offset)
                        return file.read(size)
        return None

    def _create(self) -> IO[bytes]:
        self._file = file = tempfile.TemporaryFile(prefix="loan-analytics-")  # noqa: SIM115
        weakref.finalize(self, file.close)
        file.write(self.token)
        self._address = f"/proc/{os.getpid()}/fd/{file.fileno()}"
        self._inode = os.fstat(file.fileno()).st_ino
        return file


@dataclass(frozen=True, eq=False)
class Copy:
    """The bytes that `make` yields, readable at any offset and in any process."""

    name: str
    make: Callable[[], Iterable[bytes]]
    scratch: Scratch
    extent: Extent

    @classmethod
    def create(cls, name: str, make: Callable[[], Iterable[bytes]], scratch: Scratch) -> "Copy":
        return cls(name, make, scratch, scratch.append(make()))

    def read(self, start: int, end: int) -> bytes:
        size = max(0, min(end, self.extent.size) - start)
        data = self.scratch.read(self.extent.offset + start, size)
        if data is not None:
            return data
        key = (self.scratch.token, self.extent)
        own = kept(key, lambda: Copy.create(self.name, self.make, Scratch()))
        if own.extent[1:] != self.extent[1:]:
            raise changed(self.name)
        return own.read(start, end)

    def open(self) -> IO[bytes]:
        return io.BufferedReader(_CopyReader(self), 2**16)


def kept(key: Hashable, build: Callable[[], T]) -> T:
    """Call `build` once, and keep its result while it is among the few that were used last."""
    with _keeping:
        _kept[key] = value = _kept.pop(key) if key in _kept else build()
        while len(_kept) > _MOST_KEPT:
            del _kept[next(iter(_kept))]
        return value


def changed(name: str) -> InputError:
    return InputError(f"{name} changed while in use. Read it again.")


class _CopyReader(io.RawIOBase):
    def __init__(self, copy: Copy) -> None:
        self._copy, self._position = copy, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._copy.extent.size)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        data = self._copy.read(self._position, self._position + len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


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

    @property
    def location(self) -> str:
        """Give its local path, or its URL without any secret."""
        return (
            self.path if self.is_local else public_url(self.filesystem.unstrip_protocol(self.path))
        )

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
        """Give the member to read, or None if there is none."""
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
    """Call `work` for each source's item. Threads hide a network's wait, but slow a disk."""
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
    """Give the part of a file system's details that changes with the file."""
    tags = [key for key in details if key.lower() == "etag"]
    return {key: details.get(key) for key in ("size", *(tags or _SIGNS_OF_CHANGE))}


# What every format's planner is asked and answers, and how its pieces become partitions.

MAX_COLUMNS = 10_000
WHOLE_FILES = 2**62  # the blocksize that None stands for


class Request(NamedTuple):
    """The checked options of one read."""

    blocksize: int
    encoding: str
    sep: str | None
    decimal: str | None
    header: Any
    kinds: dict[str, str]
    codes: dict[str, list[Any]]

    def wants_numbers(self, column: str) -> bool:
        numeric = [name for name, kind in self.kinds.items() if kind in ("int", "float")]
        return match_column(numeric, column) is not None


class Piece(NamedTuple):
    """A run of one file's rows."""

    source: Source
    size: int  # in bytes of text, or their like
    most_rows: int
    part: Any  # whatever the plan's `read` needs


class Plan(NamedTuple):
    dtypes: dict[str, Any]
    sources: list[Source]
    pieces: list[Piece]
    read: Callable[[list[Any], list[str]], pd.DataFrame]  # these parts, these columns
    labels: dict[str, str] | None = None  # what all the files say that their labels mean
    percents: Sequence[str] = ()  # the columns of numbers that are written with a percent sign


def block_bytes(blocksize: int | str | None) -> int:
    try:
        size = WHOLE_FILES if blocksize is None else parse_bytes(blocksize)
    except (ValueError, AttributeError):
        size = 0
    if size < 1:
        raise InputError(f"blocksize must be a size such as '32MB', not {blocksize!r}.")
    return size


def lazy_frame(plan: Plan, meta: pd.DataFrame, blocksize: int) -> Rows:
    packs = _pack(plan.pieces, blocksize)
    blocks = [partial(_read_pack, plan.read, pack) for pack in packs]
    most_rows = (max(1, sum(piece.most_rows for piece in pack)) for pack in packs)
    return from_blocks(blocks, meta, list(accumulate(most_rows, initial=0)))


def share_count(size: int, blocksize: int) -> int:
    """Choose the number of parts: one, or an even number, which workers share more evenly."""
    count = -(-size // blocksize)
    return count + count % 2 if count > 1 else 1


def match_files(sources: list[Source], headers: Sequence[Iterable[str]]) -> list[dict[str, str]]:
    """Map, for each file, the first file's column names to its own."""
    listed = [tuple(header) for header in headers]
    names = listed[0]
    if not 0 < len(names) <= MAX_COLUMNS:
        raise InputError(
            f"{sources[0].name} has {len(names):,} named columns, not 1 to {MAX_COLUMNS:,}."
        )
    matched: dict[tuple[str, ...], dict[str, Any]] = {}
    for source, own in zip(sources, listed, strict=True):
        if own in matched:
            continue
        spare = set(own).difference(names)
        found = {name: name for name in own if name not in spare}
        found = {name: found.get(name) or match_column(spare, name) for name in names}
        differences = {
            "lacks": [name for name in names if found[name] is None],
            "adds": sorted(spare.difference(found.values())),
        }
        if any(differences.values()) or len(own) != len(names):
            how = " and ".join(f"{verb} {listing(c)}" for verb, c in differences.items() if c)
            raise InputError(
                f"Compared with {sources[0].name}, {source.name} {how or 'has fewer columns'}. "
                "Files that are read together need the same columns."
            )
        matched[own] = found
    return [matched[own] for own in listed]


def under_own_names(options: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
    return {find_column(names, name): value for name, value in options.items()}


def _pack(pieces: list[Piece], blocksize: int) -> list[list[Piece]]:
    """Join the pieces of small files, in order, into about equal partitions."""
    if blocksize == WHOLE_FILES:
        return [[piece] for piece in pieces]
    total = sum(piece.size for piece in pieces)
    enough = total / share_count(total, blocksize)
    packs = [[pieces[0]]]
    size = pieces[0].size
    for piece in pieces[1:]:
        same_file = piece.source is packs[-1][-1].source  # its planner chose to cut here
        if same_file or size >= enough or size + piece.size > blocksize:
            packs.append([])
            size = 0
        packs[-1].append(piece)
        size += piece.size
    return packs


def _read_pack(
    read: Callable[[list[Any], list[str]], pd.DataFrame], pack: list[Piece], columns: list[str]
) -> pd.DataFrame:
    try:
        return read([piece.part for piece in pack], columns)
    finally:  # after a fault too, since a change would be its cause
        for piece in pack:
            piece.source.check_unchanged()
