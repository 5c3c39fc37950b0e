"""Any source as plain UTF-8 bytes that can be read at any offset.

A plain UTF-8 file is read in place. Any other is unpacked to a temporary file, once. Workers on
the client's machine read the client's copy; the others unpack their own, so no folder is shared.
"""

import codecs
import io
import lzma
import os
import tempfile
import threading
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import pairwise
from typing import IO, Any

import fsspec
import numpy as np
import pandas as pd

from loan_analytics.errors import InputError, listing
from loan_analytics.progress import step
from loan_analytics.reading.sources import Source

MAX_ROW_BYTES = 4 * 2**20
TOO_LONG = (
    f"the row is longer than the limit of {MAX_ROW_BYTES // 2**20} MiB. Check for a quote that "
    "is never closed, and that this is a text table."
)

_CHUNK = 2**18
_PACKED = {".gz": "gzip", ".bz2": "bz2", ".xz": "xz"}
_copies: dict[tuple[Any, ...], tuple[str, Any]] = {}
_copying = threading.RLock()


@dataclass(frozen=True)
class Text:
    source: Source
    encoding: str
    size: int
    copy: str | None  # the path of the client's unpacked copy

    def read(self, start: int, end: int) -> bytes:
        end = min(end, self.size)
        if start >= end:
            return b""
        if self.copy is None:
            try:
                data = self.source.filesystem.cat_file(self.source.path, start=start, end=end)
            except (FileNotFoundError, PermissionError):
                self.source.open()  # raises the message
                raise
        elif os.access(self.copy, os.R_OK) and os.name == "posix":
            with open(self.copy, "rb") as file:
                data = _read_at(file, start, end)
        else:
            with _copying:
                data = _read_at(_copy_of(self.source, self.encoding, named=False), start, end)
        if len(data) != end - start:
            raise InputError(f"{self.source.name} changed while in use. Read it again.")
        return data

    def first_byte(self) -> int:
        return len(codecs.BOM_UTF8) if self.read(0, 3) == codecs.BOM_UTF8 else 0

    def ranges(self, start: int, end: int, blocksize: int) -> list[tuple[int, int]]:
        """Cut into equal ranges: one, or an even number, which workers share more evenly."""
        count = max(1, -(-(end - start) // blocksize))
        count = min(count + count % 2, end - start) if count > 1 else 1
        return list(pairwise(start + (end - start) * i // count for i in range(count + 1)))

    def line_at(self, offset: int) -> int:
        """The number of the line that holds this byte. It reads all before it: for messages."""
        line, after_return = 1, False
        for start in range(0, offset, MAX_ROW_BYTES):
            chunk = self.read(start, min(offset, start + MAX_ROW_BYTES))
            line += count_line_ends(chunk) - (after_return and chunk.startswith(b"\n"))
            after_return = chunk.endswith(b"\r")
        return line

    def fault(self, offset: int, message: str) -> InputError:
        return InputError(f"{self.source.name}, line {self.line_at(offset)}: {message}")

    def decode(self, data: bytes, offset: int) -> str:
        try:
            return data.decode()
        except UnicodeDecodeError as error:
            raise self.fault(offset + error.start, _undecodable("UTF-8")) from None


def open_text(source: Source, encoding: str) -> Text:
    try:
        encoding = codecs.lookup(encoding).name.removesuffix("-sig")
    except (LookupError, TypeError):
        raise InputError(f"Unknown encoding {encoding!r}. Try cp1252 or utf-16.") from None
    if source.suffix in (".xls", ".ods"):
        raise InputError(f"Cannot read {source.name}. Save it as xlsx or CSV.")
    if encoding == "utf-8" and source.suffix not in (*_PACKED, ".zip", ".xlsx"):
        return Text(source, encoding, source.size, None)
    with _copying, step(f"Unpacking {source.name}"):
        copy = _copy_of(source, encoding, named=True)
        return Text(source, encoding, copy.seek(0, os.SEEK_END), str(copy.name))


def count_line_ends(data: bytes) -> int:
    values = np.frombuffer(data, np.uint8)
    returns = b"\r" in data
    total = 0
    for start in range(0, len(values), _CHUNK):  # pieces that stay in cache
        piece = values[start : start + _CHUNK + 1]
        feeds = piece == 10
        total += int(np.count_nonzero(feeds[:_CHUNK]))
        if returns:
            lone = piece == 13
            lone[:-1] &= ~feeds[1:]
            total += int(np.count_nonzero(lone[:_CHUNK]))
    return total


def _read_at(file: IO[bytes], start: int, end: int) -> bytes:
    file.seek(start)
    return file.read(end - start)


def _undecodable(encoding: str) -> str:
    return (
        f"the text is not {encoding}. Name its encoding with the encoding option (--encoding), "
        "such as cp1252 or utf-16."
    )


def _copy_of(source: Source, encoding: str, named: bool) -> Any:
    """This process's unpacked copy. A worker's has no name, so it goes even if that is killed."""
    key = (source.filesystem.protocol, source.path, source.member, encoding)
    if key in _copies and _copies[key][0] == source.version:
        return _copies[key][1]
    with ExitStack() as on_failure:
        create: Any = tempfile.NamedTemporaryFile if named else tempfile.TemporaryFile
        copy = on_failure.enter_context(create(prefix="loan-analytics-"))
        unbroken = 0
        for text in _unpack(source, encoding):
            last_break = max(text.rfind("\n"), text.rfind("\r"))
            unbroken = unbroken + len(text) if last_break < 0 else len(text) - last_break - 1
            if unbroken > MAX_ROW_BYTES:
                raise InputError(f"{source.name}: {TOO_LONG}")
            copy.write(text.encode())
        copy.flush()
        on_failure.pop_all()
    if key in _copies:
        _copies[key][1].close()
    _copies[key] = (source.version, copy)
    return copy


def _unpack(source: Source, encoding: str) -> Iterator[str]:
    try:
        with source.open() as raw:
            if source.suffix == ".xlsx":
                yield _sheet_as_csv(source, raw)
                return
            if source.suffix == ".zip":
                stream = _open_member(source, zipfile.ZipFile(raw))
            else:
                stream = fsspec.compression.compr[_PACKED.get(source.suffix)](raw, mode="rb")
            with io.TextIOWrapper(stream, encoding=encoding, newline="") as decoded:
                yield from iter(lambda: decoded.read(_CHUNK), "")
    except UnicodeError:
        raise InputError(f"{source.name}: {_undecodable(encoding)}") from None
    except (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as e:
        raise InputError(f"Cannot unpack {source.name}; is it damaged or cut off? ({e})") from e


def _open_member(source: Source, archive: zipfile.ZipFile) -> IO[bytes]:
    names = [
        entry.filename
        for entry in archive.infolist()
        if not entry.is_dir() and not os.path.basename(entry.filename).startswith(".")
    ]
    return archive.open(_choose(source, names, "zip", "files"))


def _sheet_as_csv(source: Source, raw: Any) -> str:
    try:
        sheets = pd.read_excel(
            raw, sheet_name=None, header=None, dtype=object, na_filter=False, engine="openpyxl"
        )
    except ImportError:
        raise InputError(
            f"Reading {source.name} needs openpyxl. Install it, or this package's excel extra."
        ) from None
    except (KeyError, ValueError, SyntaxError) as error:
        raise InputError(f"{source.name} is not a readable workbook ({error}).") from error
    filled = [name for name, sheet in sheets.items() if len(sheet)]
    return sheets[_choose(source, filled, "sheet", "sheets")].to_csv(header=False, index=False)


def _choose(source: Source, names: list[str], scheme: str, what: str) -> str:
    if not names:
        raise InputError(f"{source.name} is empty.")
    if source.member in names or (source.member is None and len(names) == 1):
        return source.member or names[0]
    raise InputError(
        f"{source.name} holds these {what}: {listing(names, 20)}. Choose one by writing the path "
        f"as {scheme}://{names[-1]}::{source.name}"
    )
