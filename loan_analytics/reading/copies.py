"""Temporary copies of input that cannot be read in place.

They lie in files that have no name, so nothing is left behind however the process ends. On Linux,
workers on the client's machine read the client's copy. Any other worker makes its own.
"""

import io
import os
import tempfile
import threading
import weakref
import zlib
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import IO, Any, NamedTuple, TypeVar

from loan_analytics.core.errors import InputError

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
        """None if the file is out of this process's reach."""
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
    """What `build` gives, built once while it is among the few that this process used last."""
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
