"""Compressed text, as a stream of its bytes."""

import bz2
import gzip
import io
import lzma
import os
import zipfile
from typing import IO, Any

import pyarrow as pa

from loan_analytics.reading.sources import Source


def as_it_is(source: Source, raw: IO[bytes]) -> IO[bytes]:
    return raw


def gzip_stream(source: Source, raw: IO[bytes]) -> Any:
    return gzip.open(raw)


def bzip2_stream(source: Source, raw: IO[bytes]) -> IO[bytes]:
    return bz2.open(raw)


def xz_stream(source: Source, raw: IO[bytes]) -> IO[bytes]:
    return lzma.open(raw)


def zstandard_stream(source: Source, raw: IO[bytes]) -> IO[bytes]:
    return pa.CompressedInputStream(raw, "zstd")


def _likeness_to_a_table(entry: zipfile.ZipInfo) -> tuple[bool, int]:
    """Rank an archive's members, for the hint on choosing one, which names the last."""
    return entry.filename.lower().endswith(
        (".csv", ".tsv", ".txt", ".data", ".dat")
    ), entry.file_size


def zip_member(source: Source, raw: IO[bytes]) -> IO[bytes]:
    archive = zipfile.ZipFile(raw)
    names = [
        entry.filename
        for entry in sorted(archive.infolist(), key=_likeness_to_a_table)
        if not entry.is_dir() and not os.path.basename(entry.filename).startswith(".")
    ]
    member = source.choose_member(names, "zip", "files")
    return io.BytesIO() if member is None else archive.open(member)
