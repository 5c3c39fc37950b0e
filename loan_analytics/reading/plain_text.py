"""Any source of text as plain UTF-8 bytes that can be read at any offset.

A plain UTF-8 file is read in place. Any other is unpacked to a temporary copy, once.
"""

import codecs
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, pairwise
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from loan_analytics.core.errors import InputError
from loan_analytics.core.progress import step
from loan_analytics.reading.formats import PLAIN, format_of, refuse_other_than_text
from loan_analytics.reading.sources import Copy, Source, changed, share_count

MAX_ROW_BYTES = 4 * 2**20
TOO_LONG = (
    f"the row is longer than the limit of {MAX_ROW_BYTES // 2**20} MiB. Check for a quote that "
    "is never closed, and that this is a text table."
)

_CHUNK = 2**18
_SIGNATURE_BYTES = 512
_HEAD_BYTES = 2**17
_in_use: WeakValueDictionary[tuple[Any, ...], Copy] = WeakValueDictionary()


@dataclass(frozen=True)
class Text:
    source: Source
    size: int
    first_byte: int  # after any byte order mark
    copy: Copy | None
    head: bytes = b""  # the first bytes, while the layout is being found

    def read(self, start: int, end: int) -> bytes:
        end = min(end, self.size)
        if start >= end:
            return b""
        if end <= len(self.head):
            return self.head[start:end]
        data = (self.copy or self.source).read(start, end)
        if len(data) != end - start:
            raise changed(self.source.name)
        return data

    def without_head(self) -> "Text":
        return replace(self, head=b"")

    def ranges(self, start: int, end: int, blocksize: int) -> list[tuple[int, int]]:
        """Cut into equal ranges."""
        count = max(1, min(share_count(end - start, blocksize), end - start))
        return list(pairwise(start + (end - start) * i // count for i in range(count + 1)))

    def line_at(self, offset: int) -> int:
        """Find the line that holds this byte. It reads all before it, so it is for messages."""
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


def encoding_named(encoding: str) -> str:
    try:
        return codecs.lookup(encoding).name.removesuffix("-sig")
    except (LookupError, TypeError):
        raise InputError(f"Unknown encoding {encoding!r}. Try cp1252 or utf-16.") from None


def open_text(source: Source, encoding: str, mark: str = ".") -> Text:
    """Open a source as text. A workbook's numbers get the decimal `mark` of its text cells."""
    if not source.size:
        return Text(source, 0, 0, None)
    if encoding == "utf-8" and format_of(source) is PLAIN:
        copy, size = None, source.size
        head = source.read(0, min(size, _HEAD_BYTES))
        refuse_other_than_text(source, head[:_SIGNATURE_BYTES], in_utf8=True)
    else:
        key = (source.filesystem, source.path, source.member, str(source.version), encoding, mark)
        with step(f"Unpacking {source.name}"):
            make = partial(_as_utf8, source, encoding, mark)
            copy = _in_use[key] = _in_use.get(key) or Copy.create(source.name, make, source.scratch)
        size, head = copy.extent.size, copy.read(0, _HEAD_BYTES)
    return Text(source, size, len(codecs.BOM_UTF8) * head.startswith(codecs.BOM_UTF8), copy, head)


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


def _undecodable(encoding: str) -> str:
    return (
        f"the text is not {encoding}. Name its encoding with `encoding`, such as cp1252 or utf-16."
    )


def _as_utf8(source: Source, encoding: str, mark: str) -> Iterator[bytes]:
    unbroken = 0
    for text in _unpack(source, encoding, mark):
        last_break = max(text.rfind("\n"), text.rfind("\r"))
        unbroken = unbroken + len(text) if last_break < 0 else len(text) - last_break - 1
        if unbroken > MAX_ROW_BYTES:
            raise InputError(f"{source.name}: {TOO_LONG}")
        yield text.encode()


def _unpack(source: Source, encoding: str, mark: str) -> Iterator[str]:
    form = format_of(source)
    try:
        with source.open() as raw:
            if form.as_csv:
                yield from form.as_csv(source, raw, mark)
            elif form.unpack:
                stream = form.unpack(source, raw)
                head = stream.read(_SIGNATURE_BYTES)
                refuse_other_than_text(source, head, encoding == "utf-8")
                chunks = chain([head], iter(partial(stream.read, _CHUNK), b""))
                yield from codecs.iterdecode(chunks, encoding)
    except UnicodeError:
        raise InputError(f"{source.name}: {_undecodable(encoding)}") from None
    except (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as e:
        raise InputError(f"Cannot unpack {source.name}; is it damaged or cut off? ({e})") from e
